"""One HTML file that needs nothing else: sections of paragraphs, tables, equations and figures."""

from __future__ import annotations

import base64
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from jinja2 import Environment, StrictUndefined

from deviance import __version__
from deviance.data.files.writing import Output
from deviance.present.equation import Equation
from deviance.present.markup import html_table
from deviance.present.plots.style import off_screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SVG_SETTINGS: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "deviance"}
_writing_svg = threading.Lock()


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1024, 0))
        return b"<footer>Made with deviance " in file.read()


REPORT = Output("a report", _is_report)


@contextmanager
def _text_as_text() -> Iterator[None]:
    """Matplotlib has these only as global settings, so threads take turns, and each puts them back."""
    from matplotlib import rcParams

    with _writing_svg, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        before = {name: rcParams[name] for name in _SVG_SETTINGS}
        rcParams.update(_SVG_SETTINGS)
        try:
            yield
        finally:
            rcParams.update(before)


@dataclass(frozen=True)
class Table:
    rows: Sequence[Sequence[str]]  # the first is the heading
    caption: str = ""
    words: int = 1  # how many columns are set to the left


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str

    @staticmethod
    def of(draw: Callable[[], Figure], caption: str) -> Picture:
        return Picture.captioned(lambda: (draw(), caption))

    @staticmethod
    def captioned(draw: Callable[[], tuple[Figure, str]]) -> Picture:
        """Text stays text in the picture, so the browser's fonts supply the letters that Matplotlib's lack."""
        image = io.BytesIO()
        with off_screen():
            figure, caption = draw()
        with _text_as_text():
            figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
        return Picture("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode(), caption)


@dataclass(frozen=True)
class Verdict:
    verdict: str  # "pass", "flag" or "not checked"
    title: str
    sentences: Sequence[str]
    code: str = ""


Item: TypeAlias = str | Table | Facts | Picture | Verdict | Equation  # text is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]

    def html(self) -> str:
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        template = environment.from_string(files(__package__).joinpath("page.html.j2").read_text("utf-8"))
        return template.render(page=self, version=__version__, kind=lambda item: type(item).__name__, table=html_table)

    def write(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> Path:
        html = self.html()
        with REPORT.replacing(path, inputs) as draft:
            draft.write_text(html, "utf-8")
        return Path(path)
