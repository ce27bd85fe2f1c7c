"""The rows of a partitioned table. They are read and coded anew at each pass, and never held together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Integers
from deviance.data import parallel
from deviance.data.partitions.base import PartitionedTable, StaysHome
from deviance.data.table import Table
from deviance.estimation.rows import Block, Rows, RowsInMemory, systematic_sample
from deviance.model.cases import skipping
from deviance.model.clusters import Clusters
from deviance.model.first_pass import Evaluator
from deviance.model.model import Model

R = TypeVar("R")


@dataclass(frozen=True)
class Coder:
    """Makes a block of any rows of the table, and takes it through some `steps`."""

    evaluator: Evaluator
    model: Model
    clusters: Clusters | None
    mean_weight: float
    steps: tuple[Callable[[Block], Block], ...] = ()

    def __call__(self, table: Table) -> RowsInMemory | None:
        variables = self.evaluator(table)
        if not variables.n:
            return None
        block = variables.block(self.model, self.clusters, self.mean_weight, is_whole_table=False)
        with np.errstate(all="ignore"):
            return RowsInMemory(reduce(lambda block, step: step(block), self.steps, block))


def _results(coder: Coder, function: Callable[[Block], R], piece: Table) -> list[R]:
    return list(rows.each(function)) if (rows := coder(piece)) else []


def _sum(coder: Coder, function: Callable[[Block], R], piece: Table) -> list[R]:
    return [rows.total(function)] if (rows := coder(piece)) else []


@dataclass(eq=False)
class StreamedRows(Rows, StaysHome):
    """`samples` holds raw rows by the size that was asked for, and 0 for the pool. Transformed rows share it."""

    table: PartitionedTable
    coder: Coder
    left_out: Integers
    samples: dict[int, Table]
    is_streamed = True

    def __post_init__(self) -> None:
        self.n = self.table.n_rows - len(self.left_out)

    def _pass(self, task: Callable[[Table], list[R]]) -> Iterator[R]:
        return (result for results in self.table.each(task, self.coder.evaluator.columns) for result in results)

    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        return self._pass(partial(_results, self.coder, function))

    def total(self, function: Callable[[Block], R]) -> R:
        return parallel.total(self._pass(partial(_sum, self.coder, function)))

    def transformed(self, function: Callable[[Block], Block]) -> Rows:
        return replace(self, coder=replace(self.coder, steps=(*self.coder.steps, function)))

    def sample(self, size: int) -> RowsInMemory:
        if (table := self.samples.get(size)) is None:
            rows = np.arange(self.n) if self.n <= 2 * size else systematic_sample(self.n, size)
            table = self.table.take(skipping(self.left_out, rows), self.coder.evaluator.columns)
            if len(self.samples) > 2:
                self.samples.popitem()
            self.samples[size] = table
        sample = self.coder(table)
        assert sample is not None
        return sample

    @cached_property
    def pool(self) -> Block:
        return self.sample(0).whole
