"""Text files and lazy queries. They are run once, into a temporary file that each pass then reads.

That file has no name, so nothing is left behind however the process ends.
"""

from __future__ import annotations

import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deviance.data import files
from deviance.data.files.source import blaming
from deviance.data.partitions import base
from deviance.data.progress import Progress
from deviance.data.table import Table
from deviance.errors import DataError


def _gathered(tables: Iterable[Any]) -> Iterator[Any]:
    """Join small tables, since each piece costs every pass a little."""
    held: list[Any] = []
    for table in filter(len, tables):
        held.append(table)
        if 2 * sum(map(len, held)) >= base.PIECE_ROWS:
            yield pa.concat_tables(held, promote_options="permissive")
            held = []
    if held:
        yield pa.concat_tables(held, promote_options="permissive")


class _Spill:
    """Arrow tables, one after another."""

    def __init__(self, tables: Iterable[Any], expected_rows: int | None) -> None:
        self._file, self._lock = tempfile.TemporaryFile(prefix="deviance-"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._edges, self.sizes = [0], list[int]()
        self.names: list[str] = []
        self.texts: list[str] = []
        with Progress() as progress, blaming("the temporary folder (set TMPDIR to choose another)"):
            progress.begin("Reading the rows", expected_rows)
            for table in _gathered(tables):
                self._append(table)
                progress.advance(table.num_rows)

    def _append(self, table: Any) -> None:
        self.names, self.texts = table.column_names, base.text_columns(table.schema)
        columns = [
            values.cast(pa.large_string()).dictionary_encode() if name in self.texts else values
            for name, values in zip(self.names, table.columns, strict=True)
        ]
        table = pa.table(columns, self.names).unify_dictionaries()
        with pa.ipc.new_stream(self._file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(table)
        self._edges.append(self._file.tell())
        self.sizes.append(table.num_rows)

    def read(self, i: int, columns: Sequence[str]) -> Any:
        with self._lock:
            self._file.seek(self._edges[i])
            stored = self._file.read(self._edges[i + 1] - self._edges[i])
        options = pa.ipc.IpcReadOptions(included_fields=list(map(self.names.index, columns)), use_threads=False)
        return pa.ipc.open_stream(stored, options=options).read_all()

    def checksum(self, column: str) -> int:
        """It depends on the order of the rows, but not on how they are divided."""
        checksum = 0
        for i in range(len(self.sizes)):
            hashes = pd.util.hash_pandas_object(self.read(i, [column])[column].to_pandas(), index=False)
            checksum = zlib.crc32(hashes.to_numpy().tobytes(), checksum)
        return checksum


class SpilledTable(base.PartitionedTable):
    """`run` gives some columns of all rows. If more are needed later it runs again, and must give the same rows."""

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        run: Callable[[list[str]], Iterable[Any]] | None,
        spill: _Spill | None = None,
        doubts: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(names, spill.sizes if spill else [n_rows], doubts)
        self._run, self._spill = run, spill

    def __reduce__(self) -> Any:
        raise DataError("A fit to a large text file or query cannot be pickled. Use save(), or fit to Parquet files.")

    def _stored(self, columns: Collection[str]) -> _Spill:
        old = self._spill.names if self._spill else []
        if self._run and (new := [name for name in columns if name not in old and name in self]):
            spill = _Spill(self._run(old + new), self.n_rows)
            is_same = not self._spill or all(spill.checksum(name) == self._spill.checksum(name) for name in old)
            if sum(spill.sizes) != self.n_rows or not is_same:
                raise DataError(
                    "The query does not give the same rows in the same order each time that it runs. "
                    "Sort it, or write it to a Parquet file and fit that."
                )
            self._spill, self.starts = spill, base.starts_of(spill.sizes)
        assert self._spill is not None
        return self._spill

    def open(self, columns: Collection[str]) -> list[int]:
        self._stored(columns)
        return self.starts

    def without_rows(self, columns: Sequence[str]) -> Table:
        return next(self.pieces(0, columns)).rows(np.zeros(0, dtype=int))

    def pieces(self, partition: int, columns: Sequence[str]) -> Iterator[Table]:
        spill = self._stored(columns)
        yield base.piece_of(spill.read(partition, columns), self.starts[partition], spill.texts)


def from_text(source: files.Source) -> SpilledTable:
    batches = files.read_batches(source, base.PIECE_ROWS)
    first = next(batches)
    spill = _Spill(chain([first], batches), None)
    return SpilledTable(first.column_names, sum(spill.sizes), None, spill, files.doubts_of(first))


def from_lazy_frame(frame: Any, least_cells: int) -> Any:
    import polars as pl

    def run(columns: list[str]) -> Iterator[Any]:
        query = frame.select(pl.selectors.by_name(columns)).cast(
            {pl.Categorical: pl.String}
        )  # only an Enum has an order
        with blaming("the LazyFrame", pl.exceptions.PolarsError):
            yield from (batch.to_arrow() for batch in query.collect_batches(chunk_size=base.PIECE_ROWS))

    with blaming("the LazyFrame", pl.exceptions.PolarsError):
        names, n_rows = frame.collect_schema().names(), frame.select(pl.len()).collect(engine="streaming").item()
        return SpilledTable(names, n_rows, run) if n_rows * len(names) >= least_cells else frame.collect()


def from_relation(relation: Any, least_cells: int) -> Any:
    import duckdb

    reading = partial(blaming, "the DuckDB relation", duckdb.Error)

    def run(columns: list[str]) -> Iterator[Any]:
        with reading():
            query = relation.project(", ".join(f"#{relation.columns.index(name) + 1}" for name in columns))
            yield from (pa.table(batch.columns, columns) for batch in query.to_arrow_reader(base.PIECE_ROWS))

    with reading():
        n_rows, width = relation.shape
        return (
            SpilledTable(relation.columns, n_rows, run) if n_rows * width >= least_cells else relation.to_arrow_table()
        )
