"""Text files and sheets as one typed DuckDB relation."""

from __future__ import annotations

import csv
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from deviance.data.files import spelling
from deviance.data.files.grid import Grid, literal
from deviance.data.files.source import DOUBT, Source, blaming, expand, format_of, require_same_columns, shown
from deviance.data.files.spelling import Census, Doubt, Seen
from deviance.data.files.text import require_whole_rows, text_grid
from deviance.errors import warn

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@dataclass(frozen=True)
class Cells:
    """`relation` is lazy. Its columns are c0, c1, ..., since SQL cannot tell `x` from `X` or from its twin."""

    relation: Any
    names: list[str]
    doubts: dict[str, str]  # by name: why a model must not use the column as it is


@contextmanager
def open_cells(source: Source) -> Iterator[Cells]:
    """One pass over the files finds each column's type. The relation can be read until the block ends."""
    with (
        blaming(source.path, duckdb.Error, csv.Error),
        tempfile.TemporaryDirectory(prefix="deviance-") as scratch,
        duckdb.connect(config={**_OFFLINE, "temp_directory": scratch}) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        files = [_File(connection, path, source, scratch) for path in expand(source.path)]
        for file in files:
            file.warn_of_totals(connection)
        yield _typed(connection, files, source)


def cell_batches(source: Source, rows: int) -> Generator[Any, None, None]:
    """Arrow tables under the columns' own names; at least one, even if there are no rows."""
    with open_cells(source) as cells, cells.relation.to_arrow_reader(rows) as reader:
        schema = pa.schema(
            pa.field(name, kind, metadata={DOUBT: cells.doubts[name]} if name in cells.doubts else None)
            for name, kind in zip(cells.names, reader.schema.types, strict=True)
        )
        tables = (pa.Table.from_arrays(batch.columns, schema=schema) for batch in reader)
        yield next(tables, schema.empty_table())
        yield from tables


class _File:
    """A grid, with a count of the ways in which each column's cells are spelt."""

    def __init__(self, connection: Any, path: str, source: Source, scratch: str) -> None:
        with blaming(path, duckdb.Error, csv.Error):
            self.grid = grid = _grid(connection, path, source, scratch)
            width = range(len(grid.names))
            cells = ", ".join(f"c{j}" for j in width)
            counts = connection.execute(
                f"SELECT j, {spelling.spelling('cell', source)}, count(*), min(cell) FROM "
                f"(SELECT j, {spelling.tidied('raw')} AS cell FROM "
                f"(SELECT unnest([{cells}]) AS raw, unnest({list(width)}) AS j FROM {grid.cells})) "
                "GROUP BY ALL ORDER BY ALL"
            ).fetchall()
            if grid.separator:
                require_whole_rows(connection, grid)
        censuses: dict[int, Census] = defaultdict(dict)
        for j, kind, count, example in counts:
            censuses[j][kind] = Seen(count, example)
        used = [j for j in width if grid.names[j] or not spelling.is_empty(censuses[j])]
        self.columns = used if grid.names[used[0]] else used[1:]  # R and pandas leave their row names unnamed
        self.names = [grid.names[j] or f"column{j + 1}" for j in self.columns]
        self.censuses = [censuses[j] for j in self.columns]
        tidied = ", ".join(f"{spelling.tidied(f'c{j}')} AS c{j}" for j in width)
        self.rows = f"(SELECT {tidied} FROM {grid.cells})"
        self.filter = f"WHERE coalesce({cells}) IS NOT NULL" * all("blank" in censuses[j] for j in width)

    def warn_of_totals(self, connection: Any) -> None:
        for name, j, census in zip(self.names, self.columns, self.censuses, strict=True):
            if (seen := census.get("total")) and seen.cells == 1:
                doubt = Doubt(seen.example, "and was read as data. If that row sums up the others, remove it.")
                warn(str(_located(connection, self, name, f"c{j}", doubt)))

    def positions(self, names: list[str]) -> list[int]:
        return list(range(len(names))) if names == self.names else list(map(self.names.index, names))


def _grid(connection: Any, path: str, source: Source, scratch: str) -> Grid:
    if format_of(path) == "text":
        return text_grid(connection, path, source, scratch)
    from deviance.data.files.workbook import sheet_grid

    return sheet_grid(connection, path, source)


def _typed(connection: Any, files: list[_File], source: Source) -> Cells:
    require_same_columns({file.grid.path: file.names for file in files})
    names = files[0].names
    positions = [file.positions(names) for file in files]
    censuses = [
        _merged([file.censuses[at[k]] for file, at in zip(files, positions, strict=True)]) for k in range(len(names))
    ]
    separators = {file.grid.separator for file in files}
    mark = spelling.decimal_mark(censuses, None if len(separators) > 1 else separators.pop())
    readings = [spelling.reading(name, census, source, mark) for name, census in zip(names, censuses, strict=True)]
    selects, doubts = [], {}
    for file, at in zip(files, positions, strict=True):
        cells = [f"c{file.columns[k]}" for k in at]
        typed = (
            f"{reading.sql.format(f'({spelling.cleaned(cell, source)})')} AS c{k}"
            for k, (reading, cell) in enumerate(zip(readings, cells, strict=True))
        )
        selects.append(f"SELECT {', '.join(typed)} FROM {file.rows} {file.filter}")
        for name, reading, cell in zip(names, readings, cells, strict=True):
            if (
                reading.doubt
                and name not in doubts
                and (message := _located(connection, file, name, cell, reading.doubt))
            ):
                doubts[name] = message
    return Cells(connection.sql(" UNION ALL ".join(selects)), names, doubts)


def _merged(censuses: list[Census]) -> Census:
    merged: Census = {}
    for census in censuses:
        for kind, seen in census.items():
            merged[kind] = seen._replace(cells=seen.cells + (merged[kind].cells if kind in merged else 0))
    return merged


def _located(connection: Any, file: _File, name: str, cell: str, doubt: Doubt) -> str | None:
    numbered = f"SELECT row_number() OVER () AS row, {cell} AS cell FROM {file.rows} {file.filter}"
    found = connection.execute(f"SELECT row FROM ({numbered}) WHERE cell = {literal(doubt.example)} LIMIT 1").fetchall()
    place = found and f"In {shown(file.grid.path)}, data row {found[0][0]:,} of column {name!r}"
    return f"{place} holds {doubt.example[:80]!r}, {doubt.reason}" if place else None
