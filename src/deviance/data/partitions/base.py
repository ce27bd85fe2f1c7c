"""What all partitioned tables share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data import parallel
from deviance.data.columns import Column, concatenated
from deviance.data.progress import Progress
from deviance.data.table import Table

R = TypeVar("R")

PIECE_ROWS = 2**18


class StaysHome:
    """Marks what holds or reaches rows. A function that is sent to a cluster may refer to it, but goes without."""


def starts_of(sizes: Iterable[int]) -> list[int]:
    return [0, *accumulate(sizes)]


class PartitionedTable(Table, StaysHome):
    """Rows are labelled by their positions. `column` loads a whole column, so a fit never calls it."""

    def __init__(self, names: Sequence[str], n_rows: int, refusals: Mapping[str, str] | None = None) -> None:
        super().__init__(None, list(names), n_rows, refusals=refusals)
        self.passes = 0

    def open(self, columns: Collection[str]) -> int:
        """Get ready to read these columns, and give the number of partitions."""
        raise NotImplementedError

    def without_rows(self, columns: Sequence[str]) -> Table:
        """Only the kinds of the columns."""
        raise NotImplementedError

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        """For each partition, the results for its pieces: tables that are small enough to hold."""
        raise NotImplementedError

    def each(self, function: Callable[[Table], R], columns: Collection[str]) -> Iterator[R]:
        """One pass: the function's result for each piece that has rows, in order. Only `columns` are read."""
        for name in columns:
            self.require(name)
        partitions = self.open(columns)
        self.passes += 1
        with Progress(show=False if parallel.is_worker() else None) as progress:
            progress.begin(f"Pass {self.passes} over {self.n_rows:,} rows", partitions)
            for results in self.visit(partial(_with_paths, self.paths, function), list(columns)):
                yield from results
                progress.advance(1)

    def take(self, positions: Integers, columns: Collection[str]) -> Table:
        """The rows at some ascending positions, in memory."""
        return joined(list(self.each(partial(_rows_at, positions), columns)))

    def loaded(self, names: Collection[str]) -> dict[str, Column]:
        if not (names and self.n_rows):
            return self.without_rows(list(names)).loaded(names) if names else {}
        parts = list(self.each(lambda piece: piece.loaded(names), names))
        return {name: concatenated([part[name] for part in parts], name) for name in names}

    def column(self, name: str, rows: Integers | None = None) -> Column:
        if rows is None:
            return self.loaded([name])[name]
        distinct, places = np.unique(rows, return_inverse=True)
        return self.take(distinct, [name]).column(name)[places]


def _with_paths(paths: Sequence[str], function: Callable[[Table], R], piece: Table) -> R:
    piece.paths = paths
    return function(piece)


def _rows_at(positions: Integers, piece: Table) -> Table:
    start = piece.index[0]
    first, last = np.searchsorted(positions, [start, start + piece.n_rows])
    return piece.rows(positions[first:last] - start)


def joined(parts: Sequence[Table]) -> Table:
    columns = {name: concatenated([part.column(name) for part in parts], name) for name in parts[0].names}
    return parts[0].with_columns(columns, pd.Index(np.concatenate([part.index for part in parts])))
