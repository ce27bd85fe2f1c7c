"""A text file or a sheet as a grid of cells, and the header that names its columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from deviance.data.files.source import option, shown
from deviance.errors import DataError

HEAD_ROWS = 100
is_numeral = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?").fullmatch


class GridRows(NamedTuple):
    """Two Arrow tables: every cell as text, and for a sheet the numbers that text could misrepresent."""

    texts: Any
    numbers: Any = None


@dataclass(frozen=True)
class Grid:
    path: str
    names: list[str]  # "" where the header has none
    pieces: Callable[[], Iterable[GridRows]]  # of the rows below the header; at least one
    separator: str | None = None  # None for a sheet
    is_held: bool = True  # whether it is small enough to keep in memory between passes


def tidy(cell: str | None) -> str:
    return unicodedata.normalize("NFC", (cell or "").replace("\xa0", " ").strip())


def header_row(path: str, head: Sequence[Sequence[str]], skip: int | None) -> int:
    """Which of the first rows names the columns.

    It is the first that fills more than half of them, since titles and notes do not. But if that row is plainly data,
    the row above it is a header that names only some columns.
    """
    filled = [[j for j, cell in enumerate(row) if cell] for row in head]
    rows = [at for at, columns in enumerate(filled) if columns and at >= (skip or 0)]
    if not rows:
        raise DataError(f"{shown(path)} is empty{f' below row {skip}' if skip else ''}.")
    if skip is not None:
        return rows[0]
    widest = max(filled, key=len)
    # Beside R's unnamed row names, the header of a single column fills only the last cell.
    at = next(at for at in rows if 2 * len(filled[at]) > len(widest) or filled[at] == widest[1:])
    if at > rows[0]:
        above = rows[rows.index(at) - 1]
        if any(_is_data(head[at:], j) for j in filled[above] if j in filled[at]):
            at = above
    if all(is_numeral(head[at][j]) for j in filled[at]):
        raise DataError(
            f"{shown(path)} has only numbers in row {at + 1}, where the names of the columns should be. Add a row of "
            f"names. If those are the names, say {option('skip', at)}."
        )
    return at


def _is_data(rows: Sequence[Sequence[str]], j: int) -> bool:
    """Whether the first row's cell in column j is a number or a date, or comes again in another kind of row."""
    first = rows[0]
    return bool(is_numeral(re.sub(r"(?<=\d)[-/: ]", "", first[j]))) or any(
        row[j : j + 1] == first[j : j + 1] and row != first for row in rows[1:]
    )
