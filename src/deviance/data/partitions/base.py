"""What all partitioned tables share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data import parallel
from deviance.data.columns import Column, Factor, concatenated, text_factor
from deviance.data.convert import to_column
from deviance.data.progress import Progress
from deviance.data.table import Table

R = TypeVar("R")

PIECE_ROWS = 2**18


class StaysHome:
    """Marks what holds or reaches rows. A function that is sent to a cluster may refer to it, but goes without."""


def starts_of(sizes: Sequence[int]) -> list[int]:
    return [0, *accumulate(sizes)]


class PartitionedTable(Table, StaysHome):
    """Rows are labelled by their positions. `column` loads a whole column, so a fit never calls it."""

    def __init__(self, names: Sequence[str], sizes: Sequence[int], doubts: Mapping[str, str] | None = None) -> None:
        super().__init__(None, list(names), sum(sizes), doubts=doubts)
        self.starts = starts_of(sizes)
        self.passes = 0

    def open(self, columns: Collection[str]) -> list[int]:
        """Get ready to read these columns, and give the row at which each partition starts, and the end."""
        return self.starts

    def pieces(self, partition: int, columns: Sequence[str]) -> Iterable[Table]:
        """A partition's rows, in tables that are small enough to hold."""
        raise NotImplementedError

    def without_rows(self, columns: Sequence[str]) -> Table:
        """Only the kinds of the columns."""
        raise NotImplementedError

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        """The results for each partition's pieces."""

        def visit_piece(piece: Table) -> R:
            piece.is_file = self.is_file
            return function(piece)

        return parallel.each(lambda i: list(map(visit_piece, self.pieces(i, columns))), range(len(self.starts) - 1))

    def each(self, function: Callable[[Table], R], columns: Collection[str]) -> Iterator[R]:
        """One pass: the function's result for each piece that has rows, in order. Only `columns` are read."""
        for name in columns:
            self.require(name)
        partitions = len(self.open(columns)) - 1
        self.passes += 1
        with Progress(show=False if parallel.is_worker() else None) as progress:
            progress.begin(f"Pass {self.passes} over {self.n_rows:,} rows", partitions)
            for results in self.visit(function, list(columns)):
                yield from results
                progress.advance(1)

    def take(self, positions: Integers, columns: Collection[str]) -> Table:
        """The rows at some ascending positions, in memory."""
        return joined([part for part in self.each(partial(_rows_at, positions), columns) if part])

    def column(self, name: str, rows: Integers | None = None) -> Column:
        if rows is None:
            return concatenated(list(self.each(lambda piece: piece.column(name), [name])), name)
        distinct, places = np.unique(rows, return_inverse=True)
        return self.take(distinct, [name]).column(name)[places]


def _rows_at(positions: Integers, piece: Table) -> Table | None:
    start = piece.index[0]
    first, last = np.searchsorted(positions, [start, start + piece.n_rows])
    return piece.rows(positions[first:last] - start) if first < last or not start else None


def joined(parts: Sequence[Table]) -> Table:
    columns = {name: concatenated([part.column(name) for part in parts], name) for name in parts[0].names}
    index = pd.Index(np.concatenate([part.index for part in parts]))
    table = Table(columns, list(columns), len(index), index)
    table.times = list(dict.fromkeys(name for part in parts for name in part.times))
    table.is_file = parts[0].is_file
    return table


def piece_of(arrow: Any, start: int, texts: Collection[str]) -> Table:
    """The columns `texts` are plain text, which was made a dictionary only to be read faster."""
    columns = dict(zip(arrow.column_names, arrow.columns, strict=True))
    for name in columns.keys() & texts:
        if isinstance(factor := to_column(columns[name], name), Factor):
            columns[name] = text_factor(factor.codes, factor.levels)
    return Table(columns, list(columns), arrow.num_rows, pd.RangeIndex(start, start + arrow.num_rows))


def text_columns(schema: Any) -> list[str]:
    import pyarrow as pa

    return [field.name for field in schema if field.type in (pa.string(), pa.large_string(), pa.string_view())]
