"""A text file or a sheet as a grid of cells, all of them still text, and the header that names its columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from deviance.data.files.source import option, shown
from deviance.errors import DataError

HEAD_ROWS = 100


@dataclass(frozen=True)
class Grid:
    path: str
    names: list[str]  # "" where the header has none
    pieces: Callable[[], Iterable[Any]]  # Arrow tables of the rows below the header; at least one
    separator: str | None = None  # None for a sheet
    is_held: bool = True  # whether it is small enough to keep in memory between passes


def tidy(cell: str | None) -> str:
    return unicodedata.normalize("NFC", (cell or "").replace("\xa0", " ").strip())


def header_row(path: str, head: Sequence[Sequence[str]], skip: int | None) -> int:
    """Which of the first rows names the columns. A title or a note fills at most half of them."""
    filled = [[j for j, cell in enumerate(row) if cell] for row in head]
    rows = [at for at, columns in enumerate(filled) if columns and at >= (skip or 0)]
    if not rows:
        raise DataError(f"{shown(path)} is empty{f' below row {skip}' if skip else ''}.")
    if skip is not None:
        return rows[0]
    widest = max(filled, key=len)
    # Beside R's unnamed row names, the header of a single column fills only the last cell.
    at = next(at for at in rows if 2 * len(filled[at]) > len(widest) or filled[at] == widest[1:])
    if all(re.fullmatch(r"[-+]?[\d.,]+", head[at][j]) for j in filled[at]):
        raise DataError(
            f"{shown(path)} has only numbers in row {at + 1}, where the names of the columns should be. Add a row of "
            f"names. If those are the names, say {option('skip', at)}."
        )
    return at
