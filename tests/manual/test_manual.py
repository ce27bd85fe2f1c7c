"""Every page's examples run, in order, and print what the page shows.

All `python` blocks are run. A `text` block after the line `<!-- output -->` must hold what the block before it
prints, and that block may also be `sh` with `deviance` commands. `UPDATE_MANUAL=1 pytest -n0 tests/manual`
rewrites those outputs, and the pictures in docs/images that the examples save.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import deviance as dv
from deviance.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n<!-- output -->\n```text\n(?P<output>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)


def printed_by(example, page, names):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        pd.option_context("display.width", 100, "display.max_columns", None),
    ):
        if example["language"] == "python":
            lines_above = "\n" * example.string.count("\n", 0, example.start("code"))
            exec(compile(lines_above + example["code"], page, "exec"), names)
        elif example["output"] is not None:
            with contextlib.redirect_stderr(out):
                for command in example["code"].splitlines():
                    main(shlex.split(command)[1:])
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_examples_print(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}

    def refreshed(example):
        output = printed_by(example, page, names)
        if example["output"] is None:
            return example[0]
        return f"{text[example.start() : example.start('output')]}{output}```\n"

    fresh = EXAMPLE.sub(refreshed, text)
    if os.environ.get("UPDATE_MANUAL"):
        for picture in re.findall(r"images/([\w-]+\.png)", text):
            if os.path.exists(picture):
                shutil.copy(picture, ROOT / "docs" / "images")
        if fresh != text:
            page.write_text(text := fresh, "utf-8")
    assert text.splitlines() == fresh.splitlines()
    assert text.count("```python") == [found["language"] for found in EXAMPLE.finditer(text)].count("python")


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: deviance\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    assert set(dv.__all__) <= set(listed)


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.stem)
def test_every_page_can_be_found(page):
    name = page.relative_to(ROOT / "docs").as_posix()
    assert name in (ROOT / "mkdocs.yml").read_text("utf-8")
    assert name == "index.md" or f"docs/{name}" in PAGES[0].read_text("utf-8")
