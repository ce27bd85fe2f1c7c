"""The one look of every figure. It is set on the axes themselves, so the user's own settings are left alone."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from deviance.arrays import Array
from deviance.errors import FormulaError, printable

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#222222", "#777777", "#E6E6E6"
COLOUR_MAP = "viridis"
PANEL = (4.6, 3.5)  # inches
MOST_POINTS = 5000

_is_off_screen = ContextVar("is_off_screen", default=False)


@contextmanager
def off_screen() -> Iterator[None]:
    """Within this, figures are unknown to pyplot: they open no window and need no closing."""
    token = _is_off_screen.set(True)
    try:
        yield
    finally:
        _is_off_screen.reset(token)


def new_figure(width: float, height: float) -> Figure:
    if _is_off_screen.get():
        return Figure((width, height), layout="constrained", facecolor="white")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained", facecolor="white")


def panel(
    ax: Axes | None = None, size: tuple[float, float] = (6.0, 4.0), projection: str | None = None
) -> tuple[Figure, Any]:
    """The caller's axes, or new ones, with their figure."""
    if ax is None:
        ax = new_figure(*size).add_subplot(projection=projection)
    elif not isinstance(ax, Axes):
        raise FormulaError(f"ax= takes one Matplotlib Axes, not {type(ax).__name__}.")
    figure: Any = ax.figure
    return figure.figure, _styled(ax)


def panels(count: int, columns: int = 2, size: tuple[float, float] = PANEL) -> tuple[Figure, list[Any]]:
    """A grid of axes, each of the given size."""
    columns = min(columns, count)
    rows = ceil(count / columns)
    figure = new_figure(size[0] * columns, size[1] * rows)
    figure.set_layout_engine("constrained", hspace=0.07, wspace=0.06)
    return figure, [_styled(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]


def _styled(ax: Axes) -> Axes:
    ax.set_prop_cycle(color=COLOURS)
    ax.tick_params(labelsize=9, color=GREY, labelcolor=INK, length=3)
    if ax.name == "rectilinear":
        for side, spine in ax.spines.items():
            spine.set(visible=side in ("left", "bottom"), color=GREY)
        ax.grid(color=PALE, linewidth=0.5)
        ax.set_axisbelow(True)
    return ax


def literal(text: object, width: int = 60) -> str:
    """Text that Matplotlib shows as it is, and never reads as mathematics, in lines of at most `width`."""
    return textwrap.fill(printable(str(text)), width, max_lines=3, placeholder=" …").replace("$", r"\$")


def label(ax: Any, title: str = "", x: str = "", y: str = "") -> None:
    ax.set_title(literal(title), loc="left", fontsize=10.5, fontweight="bold", color=INK)
    ax.set_xlabel(literal(x, 50), fontsize=9.5, color=INK)
    ax.set_ylabel(literal(y, 42), fontsize=9.5, color=INK)


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[object], title: str = "", **options: Any) -> None:
    """Matplotlib would hide a label that starts with an underscore, so the texts are set afterwards."""
    box = ax.legend(
        handles,
        ["-"] * len(handles),
        title=literal(title, 24) or None,
        **{"fontsize": 8.5, "title_fontsize": 8.5, "framealpha": 0.85, "edgecolor": "none", **options},
    )
    for text, name in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(name, 30))


def points(ax: Any, x: Array, y: Array, colour: str = BLUE, among: int | None = None, marker: str = "o") -> Any:
    """Dots that get smaller and fainter as they, or all those they are `among`, get more."""
    crowd = max(among or len(x), 1)
    size, alpha = np.clip(220 / np.sqrt(crowd), 4, 20), np.clip(9 / np.sqrt(crowd), 0.2, 0.7)
    return ax.scatter(x, y, s=size, color=colour, alpha=alpha, marker=marker, linewidths=0, rasterized=crowd > 1000)


def series(j: int) -> dict[str, str]:
    """The colour and the marker of a group. With `dashes`, groups stay distinct in black and white too."""
    return {"color": COLOURS[j % len(COLOURS)], "marker": "os^Dv<>"[j % 7]}


def dashes(j: int) -> str:
    return ("-", "--", "-.", ":")[j % 4]


def remark(ax: Any, text: str) -> None:
    """Small print above a panel."""
    if text:
        title = ax.get_title(loc="left")
        ax.set_title(
            literal(text, 30 if title else 64),
            loc="right" if title else "left",
            fontsize=8,
            fontweight="normal",
            color=GREY,
        )


def footnote(figure: Figure, text: str) -> None:
    if text:
        figure.supxlabel(literal(text, 120), fontsize=8, color=GREY)


def log_axis(ax: Any, which: str) -> None:
    """With ticks as plain numbers, and enough of them over a short range."""
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    steps = (1,) if high > 1000 * low else (1, 2, 5)
    axis.set_major_locator(
        LogLocator(subs=steps, numticks=9) if high > 6 * low else MaxNLocator(6, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())


def band(ax: Any, x: Array, lower: Array, upper: Array, colour: str = BLUE) -> Any:
    return ax.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)


def reference_line(ax: Any, *, x: float | None = None, y: float | None = None) -> None:
    for value, draw in ((x, ax.axvline), (y, ax.axhline)):
        if value is not None:
            draw(value, color=GREY, linewidth=0.9, linestyle="--", zorder=1)
