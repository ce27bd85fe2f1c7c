"""A model's rows in blocks. Everything that the engine learns of the data is a sum over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, Mask, PerRow, Selection, dot, per_row, pick, sum_of
from deviance.data import parallel
from deviance.design.information import Layout
from deviance.design.matrix import Design
from deviance.design.random.matrix import RandomDesign
from deviance.families.base import Family
from deviance.families.response import Response

R = TypeVar("R")

# A block's values should stay in the processor's cache between X @ b and X.T @ r,
# and be many enough that NumPy's time for each call does not count.
BLOCK_VALUES = 2**20
BLOCK_ROWS = (2048, 65_536)
_TILE_VALUES = 2**18
_POOL_ROWS = 4096  # at most

# Directions are scaled so that a row which they push moves by 1 or more. Less than this is rounding.
_PUSH_NOISE = 1e-4


@dataclass(frozen=True)
class Block:
    """For each linear predictor a design and an offset (or None), and the response.

    Where `push` is not zero, the predictor is at its limit in that direction. `random` is the design of any
    random effects. They are no part of the predictors until they are `given`, when it becomes `realized`.
    """

    designs: tuple[Design, ...]
    offsets: tuple[PerRow, ...]
    response: Response
    frequencies: Array | None = None
    clusters: Integers | None = None  # each row's code
    push: tuple[PerRow, ...] | None = None
    random: RandomDesign | None = None
    realized: RandomDesign | None = None
    cells: Integers | None = None  # each row's combination of clusters, stratum and time
    sampling: Array | None = None  # weights that average 1, and are a factor of the `frequencies`

    @property
    def n(self) -> int:
        return self.designs[0].n

    @property
    def counts(self) -> Array:
        """How often each row occurred."""
        return np.ones(self.n) if self.frequencies is None else self.frequencies

    @property
    def occurrences(self) -> Array:
        """The `counts` in the sample, rather than in the population that sampling weights stand for."""
        return self.counts if self.sampling is None else np.rint(self.counts / self.sampling)

    def rows(self, rows: Selection) -> Block:
        distinct = {id(design): design for design in self.designs}
        taken = {key: design.rows(rows) for key, design in distinct.items()}
        return Block(
            tuple(taken[id(design)] for design in self.designs),
            tuple(pick(offset, rows) for offset in self.offsets),
            self.response.rows(rows),
            pick(self.frequencies, rows),
            pick(self.clusters, rows),
            self.push and tuple(pick(push, rows) for push in self.push),
            self.random and self.random.rows(rows),
            self.realized and self.realized.rows(rows),
            pick(self.cells, rows),
            pick(self.sampling, rows),
        )

    def pieces(self, most: int) -> list[Block]:
        """Nearly equal ones, of at most that many rows."""
        if self.n <= most:
            return [self]
        size = -(-self.n // -(-self.n // most))
        return [self.rows(slice(start, start + size)) for start in range(0, self.n, size)]

    def tiles(self, width: int) -> list[Block]:
        """Pieces for work that holds `width` numbers for each row, small enough that these stay in the cache."""
        return self.pieces(max(_TILE_VALUES // max(width, 1), BLOCK_ROWS[0]))

    def products(self, beta: Array) -> list[PerRow]:
        products, start = [], 0
        for design in self.designs:
            products.append(design.times(beta[start : start + design.width]))
            start += design.width
        return products

    def linear(self, beta: Array) -> list[PerRow]:
        pairs = zip(self.products(beta), self.offsets, strict=True)
        return [eta if offset is None else eta + offset for eta, offset in pairs]

    def transposed_times(self, values: Sequence[PerRow], weights: PerRow = None) -> Array:
        """Each design's X.T @ (weights * its values), joined."""
        pairs = zip(self.designs, values, strict=True)
        return np.concatenate([design.transposed_times(v if weights is None else v * weights) for design, v in pairs])

    def eta(self, family: Family, beta: Array) -> list[PerRow]:
        return self.linear(beta) if self.push is None else family.at_limit(self.linear(beta), self.push)

    def weights(self, family: Family) -> PerRow:
        """What multiplies each row's derivatives; None for ones."""
        weights = family.row_weights(self.response)
        return weights if self.frequencies is None else self.frequencies * (1.0 if weights is None else weights)

    def total(self, values: PerRow) -> float:
        """The sum over the rows, each taken as often as it occurred."""
        return weighted_sum(values, self.frequencies, self.n)

    def largest(self) -> Array:
        """The largest absolute value in each column of the designs."""
        return np.concatenate([design.largest() for design in self.designs])

    def pushed(self, direction: Array) -> Block:
        return replace(
            self, push=tuple(np.where(np.abs(p) > _PUSH_NOISE, p, 0.0)[()] for p in self.products(direction))
        )

    def given(self, effects: Sequence[Array] = ()) -> Block:
        """With random effects (q, L) for each grouping, or else zeros, among the offsets."""
        if self.random is None:
            return self
        offsets = list(self.offsets)
        for k, values in self.random.times(effects).items() if effects else ():
            offsets[k] = values if offsets[k] is None else values + offsets[k]
        return replace(self, offsets=tuple(offsets), random=None, realized=self.random)

    def with_constants(self, count: int) -> Block:
        """With further predictors that are each one constant."""
        return replace(
            self, designs=self.designs + (Design.constant(self.n),) * count, offsets=self.offsets + (None,) * count
        )

    def restricted(self, kept: Mask) -> Block:
        """With only the `kept` columns."""
        designs, start = [], 0
        for design in self.designs:
            own = kept[start : (start := start + design.width)]
            places = np.where(own, np.cumsum(own) - 1, -1)
            designs.append(design if own.all() else design.placed(places, int(own.sum())))
        return replace(self, designs=tuple(designs))


def weighted_sum(values: PerRow, weights: PerRow, n: int) -> float:
    if not isinstance(values, np.ndarray) or not values.ndim:
        return float(values * (n if weights is None else weights.sum()))
    return sum_of(values) if weights is None else dot(values, weights)


class Rows(ABC):
    """`n` rows, wherever they are kept."""

    n: int
    is_streamed = False  # reading the rows then costs more than any arithmetic on them

    @abstractmethod
    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        """The function's result for each block, in the order of the rows."""

    @abstractmethod
    def transformed(self, function: Callable[[Block], Block]) -> Rows:
        """The same rows, after a function that treats each row by itself."""

    @abstractmethod
    def sample(self, size: int) -> RowsInMemory:
        """About `size` rows from all over the table, the same at every call; or all, if they are no more."""

    def total(self, function: Callable[[Block], R]) -> R:
        return parallel.total(self.each(function))

    def collect(self, function: Callable[[Block], PerRow]) -> Array:
        """One value for each row."""
        return np.concatenate(list(self.each(lambda block: per_row(function(block), block.n))))

    @cached_property
    def sizes(self) -> Array:
        """The largest absolute value in each column, or 1 for a column of zeros."""
        largest = np.max(list(self.each(Block.largest)), axis=0)
        return np.where(largest > 0, largest, 1.0)

    @cached_property
    def rough_sizes(self) -> Array:
        """Those in the pool, unless that misses a rare column."""
        return sizes if all((sizes := self.pool.largest()).tolist()) else self.sizes

    @cached_property
    def pool(self) -> Block:
        """A few rows that stand for all."""
        return self.sample(_POOL_ROWS // 2).whole

    @property
    def some_responses(self) -> Response:
        return self.pool.response

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.pool.designs)


class RowsInMemory(Rows):
    def __init__(self, whole: Block) -> None:
        self.whole, self.n, self.layout = whole, whole.n, Layout(whole.designs)
        if self.n <= _POOL_ROWS:
            self.pool = whole

    @property
    def some_responses(self) -> Response:
        response = self.whole.response
        return response if self.n < _POOL_ROWS else response.rows(slice(None, None, self.n // _POOL_ROWS + 1))

    @cached_property
    def _blocks(self) -> Sequence[Block]:
        if self.n <= BLOCK_ROWS[0]:
            return [self.whole]
        entries = sum(part.entries for design in self.whole.designs for _, part in design.parts)
        size = min(max(BLOCK_VALUES / (entries + 1), BLOCK_ROWS[0]), BLOCK_ROWS[1])
        # Each block makes its own cross-products, which must not cost more than its rows do.
        size = max(size, self.layout.size * len(self.layout.core) / (entries + 1) ** 2 * 4)
        size = max(size, 4 * self.whole.random.width) if self.whole.random else size
        if self.n <= size:
            return [self.whole]
        count = 2 * -int(-self.n // (2 * size))
        edges = [self.n * i // count for i in range(count + 1)]
        return [self.whole.rows(slice(edges[i], edges[i + 1])) for i in range(count)]

    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        return parallel.each(function, self._blocks)

    def transformed(self, function: Callable[[Block], Block]) -> Rows:
        with np.errstate(all="ignore"):
            whole = function(self.whole)
        return self if whole is self.whole else RowsInMemory(whole)

    def sample(self, size: int) -> RowsInMemory:
        return self if self.n <= 2 * size else RowsInMemory(self.whole.rows(systematic_sample(self.n, size)))


def systematic_sample(n: int, size: int) -> Integers:
    """One row from each of `size` equal stretches, so that sorted tables are sampled fairly."""
    stretches = np.arange(max(size, 1))
    # The golden ratio's multiples fall evenly within the stretches, and in step with no period of the table.
    within = stretches * 0.6180339887 % 1 * (n // len(stretches))
    return np.asarray(stretches * n // len(stretches) + within.astype(int))
