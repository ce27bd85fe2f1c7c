"""Numbers, names and tables as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from math import isfinite, isnan

from deviance.errors import printable

WIDTH = 100


def number(value: float, digits: int = 4) -> str:
    """`digits` significant figures, without an exponent unless the number is very large or small."""
    if not isfinite(value):
        return "NaN" if isnan(value) else f"{value:+}"
    if value == 0:
        return "0"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}" if -4 <= exponent < 9 else f"{value:.{digits - 1}e}"


def pvalue(value: float) -> str:
    return "" if isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Columns padded to line up: the first to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            [name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))]
        ).rstrip()
        for name, *rest in cells
    ]


def wrapped(text: str, first: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )
