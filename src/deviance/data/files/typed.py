"""Text files and sheets as typed Arrow tables. One pass finds each column's type, and a second converts it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data import marks
from deviance.data.files import spelling
from deviance.data.files.cells import Cells, SheetCells
from deviance.data.files.compression import text_bytes
from deviance.data.files.grid import Grid, GridRows
from deviance.data.files.source import Piece, Source, format_of, require_same_columns, shown
from deviance.data.files.spelling import Ambiguity, Tally, merged
from deviance.data.files.text import text_grid
from deviance.data.parallel import each
from deviance.data.progress import Progress
from deviance.errors import DataError, warn

# Less text than this stays in memory between the passes, and so is parsed only once.
HELD_BYTES = 64_000_000


class TypedFiles:
    def __init__(self, paths: list[str], source: Source) -> None:
        is_held = text_bytes(paths) < HELD_BYTES
        with Progress() as progress:
            progress.begin("Finding the columns' types", None)
            self._files = files = [_File(_grid(path, source, is_held), source, progress) for path in paths]
        has_row_names = all(file.has_row_names for file in files)
        if any(file.grid.names[file.used[0]] for file in files):  # row names that only some files have are no column
            for file in files:
                file.used = file.used[file.has_row_names :]
        require_same_columns({file.grid.path: file.names for file in files})
        names = files[0].names
        self._places = [file.columns_named(names) for file in files]
        tallies = [
            merged(*(file.tallies[at[k]] for file, at in zip(files, self._places, strict=True)))
            for k in range(len(names))
        ]
        separators = {file.grid.separator for file in files}
        mark = spelling.decimal_mark(tallies, None if len(separators) > 1 else separators.pop())
        self._readings = [
            spelling.reading(name, tally, source, mark) for name, tally in zip(names, tallies, strict=True)
        ]
        self._marks = [
            {marks.AMBIGUOUS: reading.ambiguity.message(name)} if reading.ambiguity else {}
            for name, reading in zip(names, self._readings, strict=True)
        ]
        self._marks[0] |= {marks.ROW_NAMES: ""} if has_row_names else {}

    def pieces(self, rows: int) -> Iterator[Piece]:
        first = self._files[0]
        headings = [first.grid.names[j] for j in first.used]
        for file, at in zip(self._files, self._places, strict=True):
            for texts, columns in file.pieces():
                jobs = [partial(columns[j].values, reading) for j, reading in zip(at, self._readings, strict=True)]
                arrays = _each(len(texts), jobs)
                described = zip(first.names, arrays, self._marks, strict=True)
                schema = pa.schema(pa.field(name, array.type, metadata=marked) for name, array, marked in described)
                values, written = pa.Table.from_arrays(arrays, schema=schema), texts.select(at).rename_columns(headings)
                for start in range(0, max(len(texts), 1), rows):
                    yield Piece(values.slice(start, rows), written.slice(start, rows))


def _grid(path: str, source: Source, is_held: bool) -> Grid:
    if format_of(path) == "workbook":
        from deviance.data.files.workbook import sheet_grid

        return sheet_grid(path, source)
    return text_grid(path, source, is_held)


def _each(n_rows: int, jobs: list[Any]) -> list[Any]:
    return list(each(lambda job: job(), jobs)) if n_rows > 20_000 else [job() for job in jobs]


class _Rows(NamedTuple):
    texts: Any  # an Arrow table
    columns: list[Cells]


class _File:
    """A grid, with a tally of the ways in which each column's cells are spelt."""

    def __init__(self, grid: Grid, source: Source, progress: Progress) -> None:
        self.grid, self._source = grid, source
        self._held = list(self._read()) if grid.is_held else None
        self.tallies: list[Tally] = [{} for _ in grid.names]
        start, repeats = 0, set[int]()
        for texts, columns in self.pieces():
            found = _each(len(texts), [partial(cells.tally, partial(self._place, start)) for cells in columns])
            self.tallies = list(map(merged, self.tallies, found))
            self._require_closed_quotes(columns, start)
            unnamed = (j for j, name in enumerate(grid.names) if not name and j not in repeats)
            repeats.update([j for j in unnamed if _repeats(texts[j])])
            start += len(texts)
            progress.advance(len(texts))
        self.used = [j for j, name in enumerate(grid.names) if name or self.tallies[j]]
        # R and pandas leave their row names unnamed. Labels that repeat, and measurements, are data.
        first = self.used[0]
        is_measured = any(kind.startswith(("decimal", "either")) for kind in self.tallies[first])
        self.has_row_names = not (grid.names[first] or first in repeats or is_measured)
        for name, j in zip(self.names, self.used, strict=True):
            if (seen := self.tallies[j].get("total")) and seen.cells == 1:
                warn(Ambiguity(seen, "and was read as data. If that row sums up the others, remove it.").message(name))

    @property
    def names(self) -> list[str]:
        return [self.grid.names[j] or f"column{j + 1}" for j in self.used]

    def pieces(self) -> Iterator[_Rows]:
        return iter(self._held or self._read())

    def _read(self) -> Iterator[_Rows]:
        for texts, numbers in map(_without_blank_rows, self.grid.pieces()):
            if numbers is None:
                yield _Rows(texts, [Cells(column, self._source) for column in texts.columns])
            else:
                pairs = zip(texts.columns, numbers.columns, strict=True)
                yield _Rows(texts, [SheetCells(*pair, source=self._source) for pair in pairs])

    def _place(self, start: int, row: int) -> str:
        return f"{shown(self.grid.path)}, data row {start + row + 1:,}"

    def _require_closed_quotes(self, columns: list[Cells], start: int) -> None:
        for cells in columns if self.grid.separator else ():
            if found := cells.swallowed_rows(str(self.grid.separator), len(columns)):
                raise DataError(
                    f"In {self._place(start, found[0])} has a cell that runs over whole lines: {found[1][:80]!r}. "
                    "Close or remove the quotation mark at its start. If the text is meant, use a workbook."
                )

    def columns_named(self, names: list[str]) -> list[int]:
        return self.used if names == self.names else [self.used[self.names.index(name)] for name in names]


def _repeats(cells: Any) -> bool:
    """Labels that repeat at all do so early."""
    return bool(pc.count_distinct(head := cells[:100_000]).as_py() < len(head))


def _without_blank_rows(rows: GridRows) -> GridRows:
    is_blank = np.ones(rows.texts.num_rows, dtype=bool)
    for column in rows.texts.columns:
        is_blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True))
        if not is_blank.any():
            return rows
    return GridRows(*(None if table is None else table.filter(~is_blank) for table in rows))
