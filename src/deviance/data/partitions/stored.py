"""The result of a query, converted once and then stored, so that every pass sees the same rows in the same order."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from deviance.data import parallel
from deviance.data.columns import Column, Factor
from deviance.data.files.source import blaming
from deviance.data.partitions import base
from deviance.data.table import Table
from deviance.errors import DataError

R = TypeVar("R")
# Each column, or the reason why no model can use it.
Converted: TypeAlias = dict[str, Column | str]


class Outline(NamedTuple):
    """A piece's number of rows, and for each column the sums of h and of i h, where h is the hash of row i."""

    n_rows: int
    sums: dict[str, tuple[int, int]]


def converted(table: Table) -> tuple[Converted, Outline]:
    columns: Converted = {}
    sums = {}
    for name in table.names:
        try:
            column = columns[name] = table.column(name)
        except DataError as refusal:
            columns[name] = str(refusal)
            continue
        hashes = _hashes(column)
        sums[name] = int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))
    return columns, Outline(table.n_rows, sums)


def _hashes(column: Column) -> np.ndarray[tuple[int], np.dtype[np.uint64]]:
    """Zero where a value is missing."""
    if isinstance(column, Factor):
        return np.append(pd.util.hash_array(np.array(column.levels, dtype=object)), np.uint64(0))[column.codes]
    return np.where(np.isnan(column), np.uint64(0), pd.util.hash_array(np.asarray(column)) + np.uint64(1))


def checksum(outlines: Sequence[Outline], name: str) -> int:
    """It depends on the order of the rows, but not on how they are divided."""
    starts = base.starts_of(outline.n_rows for outline in outlines)
    sums = (outline.sums.get(name, (0, 0)) for outline in outlines)
    return sum((start + 1) * plain + ranked for start, (plain, ranked) in zip(starts, sums, strict=False)) % 2**64


def piece_of(columns: Converted, names: Collection[str], rows: slice, start: int) -> Table:
    """Some `rows` of a stored piece whose first row is at `start`."""
    chosen = {}
    for name in names:
        if isinstance(column := columns[name], str):
            raise DataError(column)
        chosen[name] = column[rows]
    n = len(next(iter(chosen.values())))
    return Table(chosen, list(chosen), n, pd.RangeIndex(start + rows.start, start + rows.start + n))


class Store(Protocol):
    @property
    def outlines(self) -> list[Outline]:
        """Of each partition, in order."""

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]: ...

    def without_rows(self, columns: Sequence[str]) -> Table: ...


class Spill:
    """Pieces in a temporary file. That file has no name, so nothing is left behind however the process ends."""

    def __init__(self) -> None:
        with self._blaming():
            self._file = tempfile.TemporaryFile(prefix="deviance-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        # By each piece's rank: its outline, and each column's place in the file with its two sizes.
        self._pieces: dict[tuple[int, int], tuple[Outline, dict[str, tuple[int, int, int]]]] = {}

    @staticmethod
    def _blaming() -> AbstractContextManager[None]:
        return blaming("the temporary folder (set TMPDIR to choose another)", verb="use")

    def put(self, rank: tuple[int, int], table: Table) -> None:
        """Threads may put pieces in any order. They are read by rank."""
        (columns, outline), places = converted(table), {}
        for name, column in columns.items():
            plain = pickle.dumps(column, pickle.HIGHEST_PROTOCOL)
            packed = pa.compress(plain, "lz4")
            with self._lock, self._blaming():
                places[name] = self._file.seek(0, 2), self._file.write(packed), len(plain)
        self._pieces[rank] = outline, places

    @property
    def outlines(self) -> list[Outline]:
        return [self._pieces[rank][0] for rank in self._ranks]

    @property
    def _ranks(self) -> list[tuple[int, int]]:
        ranks = sorted(self._pieces)
        return [rank for rank in ranks if self._pieces[rank][0].n_rows] or ranks[:1]

    def _read(self, rank: tuple[int, int], names: Sequence[str]) -> Converted:
        columns = {}
        for name in names:
            place, packed_size, size = self._pieces[rank][1][name]
            with self._lock, self._blaming():
                self._file.seek(place)
                packed = self._file.read(packed_size)
            columns[name] = pickle.loads(pa.decompress(packed, size, "lz4"))
        return columns

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        ranks, starts = self._ranks, base.starts_of(outline.n_rows for outline in self.outlines)

        def visit_piece(i: int) -> list[R]:
            return [function(piece_of(self._read(ranks[i], columns), columns, slice(0, None), starts[i]))]

        return parallel.each(visit_piece, range(len(ranks)))

    def without_rows(self, columns: Sequence[str]) -> Table:
        return piece_of(self._read(self._ranks[0], columns), columns, slice(0, 0), 0)


class StoredTable(base.PartitionedTable):
    """A query whose columns are stored when first needed. For further ones it runs again, and must repeat its rows."""

    remedy = "Sort it, or write it to a Parquet file and fit that."

    def __init__(self, names: Sequence[str], n_rows: int, refusals: Mapping[str, str] | None = None) -> None:
        super().__init__(names, n_rows, refusals)
        self.store: Store | None = None
        self._checksums: dict[str, int] = {}

    def run(self, columns: list[str]) -> tuple[Store, Collection[str]]:
        """A store of these columns at least, and the names of all that it has."""
        raise NotImplementedError

    def _stored(self, columns: Collection[str]) -> Store:
        if self.store is None or not self._checksums.keys() >= set(columns):
            store, names = self.run(list(dict.fromkeys([*self._checksums, *columns])))
            outlines = store.outlines
            checksums = {name: checksum(outlines, name) for name in names}
            if (
                sum(outline.n_rows for outline in outlines) != self.n_rows
                or self._checksums.items() - checksums.items()
            ):
                raise DataError(
                    f"The query does not give the same rows in the same order each time that it runs. {self.remedy}"
                )
            self.store, self._checksums = store, checksums
        return self.store

    def open(self, columns: Collection[str]) -> int:
        return len(self._stored(columns).outlines)

    def without_rows(self, columns: Sequence[str]) -> Table:
        return self._stored(columns).without_rows(columns)

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        return self._stored(columns).visit(function, columns)
