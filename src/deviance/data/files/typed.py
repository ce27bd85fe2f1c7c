"""Text files and sheets as typed Arrow tables. One pass finds each column's type, and a second converts it."""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data.files import spelling
from deviance.data.files.cells import Cells
from deviance.data.files.grid import Grid
from deviance.data.files.source import DOUBT, Source, blaming, format_of, require_same_columns, shown
from deviance.data.files.spelling import Census, Doubt
from deviance.data.files.text import text_grid
from deviance.data.parallel import each
from deviance.data.progress import Progress
from deviance.errors import DataError, warn

# Less text than this stays in memory between the passes, and so is parsed only once.
HELD_BYTES = 64_000_000
_GZIP_RATIO = 8


def typed_batches(paths: list[str], source: Source, rows: int) -> Generator[Any, None, None]:
    """At least one, even if there are no rows."""
    size = sum(
        os.path.getsize(path) * (_GZIP_RATIO if path.endswith(".gz") else 1) for path in filter(os.path.isfile, paths)
    )
    with Progress() as progress:
        progress.begin("Finding the columns' types", None)
        files = [_File(_grid(path, source, size < HELD_BYTES), source, progress) for path in paths]
    require_same_columns({file.grid.path: file.names for file in files})
    names = files[0].names
    columns = [file.columns_named(names) for file in files]
    censuses = [
        _merged(*(file.censuses[at[k]] for file, at in zip(files, columns, strict=True))) for k in range(len(names))
    ]
    separators = {file.grid.separator for file in files}
    mark = spelling.decimal_mark(censuses, None if len(separators) > 1 else separators.pop())
    readings = [spelling.reading(name, census, source, mark) for name, census in zip(names, censuses, strict=True)]
    doubts = [r.doubt and {DOUBT: r.doubt.message(name)} for name, r in zip(names, readings, strict=True)]
    for file, at in zip(files, columns, strict=True):
        for piece, n in file.pieces():
            arrays = _each(n, [partial(piece[j].values, reading) for j, reading in zip(at, readings, strict=True)])
            fields = (
                pa.field(name, a.type, metadata=doubt) for name, a, doubt in zip(names, arrays, doubts, strict=True)
            )
            table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
            yield from (table.slice(start, rows) for start in range(0, max(n, 1), rows))


def _grid(path: str, source: Source, is_held: bool) -> Grid:
    if format_of(path) == "workbook":
        from deviance.data.files.workbook import sheet_grid

        return sheet_grid(path, source)
    with blaming(path, csv.Error, pa.ArrowException):
        return text_grid(path, source, is_held)


def _each(n_rows: int, jobs: list[Callable[[], Any]]) -> list[Any]:
    return list(each(lambda job: job(), jobs)) if n_rows > 20_000 else [job() for job in jobs]


class _File:
    """A grid, with a count of the ways in which each column's cells are spelt."""

    def __init__(self, grid: Grid, source: Source, progress: Progress) -> None:
        self.grid, self._source = grid, source
        self._held = list(self._read()) if grid.is_held else None
        self.censuses: list[Census] = [{} for _ in grid.names]
        start = 0
        for piece, n in self.pieces():
            found = _each(n, [partial(cells.census, partial(self._place, start)) for cells in piece])
            self.censuses = list(map(_merged, self.censuses, found))
            self._require_closed_quotes(piece, start)
            start += n
            progress.advance(n)
        used = [j for j, name in enumerate(grid.names) if name or self.censuses[j]]
        self._columns = used if grid.names[used[0]] else used[1:]  # R and pandas leave their row names unnamed
        self.names = [grid.names[j] or f"column{j + 1}" for j in self._columns]
        for name, j in zip(self.names, self._columns, strict=True):
            if (seen := self.censuses[j].get("total")) and seen.cells == 1:
                warn(Doubt(seen, "and was read as data. If that row sums up the others, remove it.").message(name))

    def pieces(self) -> Iterator[tuple[list[Cells], int]]:
        """Each with its number of rows."""
        return iter(self._held or self._read())

    def _read(self) -> Iterator[tuple[list[Cells], int]]:
        for table in map(_without_blank_rows, self.grid.pieces()):
            yield [Cells(column, self._source) for column in table.columns], table.num_rows

    def _place(self, start: int, row: int) -> str:
        return f"{shown(self.grid.path)}, data row {start + row + 1:,}"

    def _require_closed_quotes(self, piece: list[Cells], start: int) -> None:
        for cells in piece if self.grid.separator else ():
            if found := cells.swallowed_rows(str(self.grid.separator), len(piece)):
                raise DataError(
                    f"In {self._place(start, found[0])} has a cell that runs over whole lines: {found[1][:80]!r}. "
                    "Close or remove the quotation mark at its start. If the text is meant, use a workbook."
                )

    def columns_named(self, names: list[str]) -> list[int]:
        return self._columns if names == self.names else [self._columns[self.names.index(name)] for name in names]


def _without_blank_rows(table: Any) -> Any:
    is_blank = np.ones(table.num_rows, dtype=bool)
    for column in table.columns:
        is_blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not is_blank.any():
            return table
    return table.filter(~is_blank)


def _merged(*censuses: Census) -> Census:
    merged: Census = {}
    for census in censuses:
        for kind, seen in census.items():
            merged[kind] = merged[kind]._replace(cells=merged[kind].cells + seen.cells) if kind in merged else seen
    return merged
