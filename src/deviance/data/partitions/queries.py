"""Large text files, Polars' lazy frames and DuckDB's relations. Each is run into a temporary file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from deviance.data import marks
from deviance.data.files.reading import Files, read_pieces
from deviance.data.files.source import Source, blaming
from deviance.data.partitions import base
from deviance.data.partitions.stored import Spill, Store, StoredTable
from deviance.data.progress import Progress
from deviance.data.table import ArrowTable
from deviance.errors import DataError


class _Query(StoredTable):
    def __init__(
        self, names: Sequence[str], n_rows: int, run: Callable[[list[str]], tuple[Store, Collection[str]]]
    ) -> None:
        super().__init__(names, n_rows)
        self._run = run

    def __reduce__(self) -> Any:
        raise DataError("A fit to a large text file or query cannot be pickled. Use save(), or fit to Parquet files.")

    def run(self, columns: list[str]) -> tuple[Store, Collection[str]]:
        return self._run(columns)


def _spilled(tables: Iterable[Any], expected_rows: int | None) -> Spill:
    spill = Spill()
    with Progress() as progress:
        progress.begin("Reading the rows", expected_rows)
        for rank, table in enumerate(_gathered(tables)):
            spill.put((rank, 0), ArrowTable(table))
            progress.advance(table.num_rows)
    return spill


def _gathered(tables: Iterable[Any]) -> Iterator[Any]:
    """Join small Arrow tables and split large ones: each piece costs every pass a little, and must fit in memory."""
    held: list[Any] = []
    for table in tables:
        for start in range(0, max(len(table), 1), base.PIECE_ROWS):
            held.append(table.slice(start, base.PIECE_ROWS))
            if 2 * sum(map(len, held)) >= base.PIECE_ROWS:
                yield pa.concat_tables(held, promote_options="permissive")
                held = []
    if held:
        yield pa.concat_tables(held, promote_options="permissive")


def from_text(files: Files, source: Source) -> StoredTable:
    tables = (piece.values for piece in read_pieces(files, source, base.PIECE_ROWS))
    first = next(tables)
    spill = _spilled(chain([first], tables), None)
    names = first.column_names
    table = _Query(names, sum(outline.n_rows for outline in spill.outlines), lambda columns: (spill, names))
    table.row_name_columns = marks.marked_with(first.schema, marks.ROW_NAMES)
    return table


def from_lazy_frame(frame: Any, least_cells: int) -> Any:
    import polars as pl

    reading = partial(blaming, "the LazyFrame", pl.exceptions.PolarsError)

    def run(columns: list[str]) -> tuple[Store, Collection[str]]:
        with reading():
            batches = frame.select(pl.selectors.by_name(columns)).collect_batches(chunk_size=base.PIECE_ROWS)
            return _spilled((batch.to_arrow() for batch in batches), n_rows), columns

    with reading():
        names, n_rows = frame.collect_schema().names(), frame.select(pl.len()).collect(engine="streaming").item()
        return _Query(names, n_rows, run) if n_rows * len(names) >= least_cells else frame.collect()


def from_relation(relation: Any, least_cells: int) -> Any:
    import duckdb

    reading = partial(blaming, "the DuckDB relation", duckdb.Error)

    def run(columns: list[str]) -> tuple[Store, Collection[str]]:
        with reading():
            query = relation.project(", ".join(f"#{relation.columns.index(name) + 1}" for name in columns))
            batches = pa.RecordBatchReader.from_stream(query)
            return _spilled((_with_enums(pa.table(batch.columns, columns)) for batch in batches), n_rows), columns

    with reading():
        n_rows, width = relation.shape
        is_large = n_rows * width >= least_cells
        return _Query(relation.columns, n_rows, run) if is_large else _with_enums(pa.table(relation))


def _with_enums(table: Any) -> Any:
    """DuckDB makes dictionaries only of its ENUM types, whose order is declared."""
    fields = (marks.marked(f, marks.DECLARED) if pa.types.is_dictionary(f.type) else f for f in table.schema)
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
