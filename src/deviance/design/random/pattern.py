"""Where Zᵀ W Z is not zero, and the order in which its groupings are eliminated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate, combinations
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from deviance.arrays import Array, Integers, Sparse

T = TypeVar("T", bound=np.generic)
Pair: TypeAlias = tuple[int, int]
# A symmetric matrix on a pattern. Entry (i, i) is (q, q, levels), and (i, j) is (q of i, q of j, cells).
ByCell: TypeAlias = dict[Pair, Array]


class Cells(NamedTuple):
    """The level of each of two groupings, in order of the first and then of the second."""

    first: Integers
    second: Integers


def distinct(keys: Integers) -> Integers:
    """In ascending order. Sorting is several times quicker than the hashing of `np.unique`."""
    keys = np.sort(keys)
    return keys.compress(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


class Pattern:
    """`shapes` has (q, L) for each grouping, the largest first. `keys` has l_i L_j + l_j for the cells of each i < j.

    The `chain` is the largest grouping, one in which that is nested, and so on. Each can be eliminated level by
    level without filling any new cell. The others are crossed with it, and form a dense `core`.
    """

    def __init__(self, shapes: Sequence[tuple[int, int]], keys: Mapping[Pair, Integers]) -> None:
        self.shapes, self.keys, self.chain = shapes, keys, [0]
        for j in range(1, len(shapes)):
            if np.array_equal(keys[self.chain[-1], j] // shapes[j][1], np.arange(shapes[self.chain[-1]][1])):
                self.chain.append(j)
        self.core = [j for j in range(len(shapes)) if j not in self.chain]
        self.order = self.chain + self.core
        self.slices, self.size = _slices(shapes), sum(q * levels for q, levels in shapes)
        self.in_core = dict(zip(self.core, _slices([shapes[j] for j in self.core]), strict=True))
        self.core_size = sum(shapes[j][0] * shapes[j][1] for j in self.core)
        self.cells = {pair: self._cells(*pair) for pair in combinations(self.order, 2)}
        self._images: dict[tuple[int, int, int], Integers] = {}
        self._indices: dict[Pair, tuple[Integers, Integers]] = {}

    def _cells(self, i: int, j: int) -> Cells:
        if i < j:
            return Cells(*np.divmod(self.keys[i, j], self.shapes[j][1]))
        second, first = np.divmod(self.keys[j, i], self.shapes[i][1])
        order = np.argsort(first, kind="stable")
        return Cells(first[order], second[order])

    def later(self, i: int) -> list[int]:
        return self.order[self.order.index(i) + 1 :]

    def count(self, i: int, j: int) -> int:
        return self.shapes[i][1] if i == j else len(self.cells[i, j].first)

    def split(self, vectors: Array) -> list[Array]:
        """Views (..., q, L) of each grouping's part of vectors (..., size)."""
        lead = vectors.shape[:-1]
        return [vectors[..., at].reshape(*lead, *shape) for at, shape in zip(self.slices, self.shapes, strict=True)]

    def locate(self, i: int, j: int, first: Integers, second: Integers) -> Integers:
        """The cell of each pair of levels, or some other if they have none."""
        if i == j or j in self.chain:
            return first
        cells, levels = self.cells[i, j], self.shapes[j][1]
        known, keys = cells.first * levels + cells.second, first * levels + second
        order, found = np.argsort(keys), np.empty(len(keys), dtype=np.intp)
        found[order] = np.searchsorted(known[:-1], keys[order])  # which is far quicker in order
        return found

    def at_cells(self, by_level: NDArray[T], i: int, j: int) -> NDArray[T]:
        """From an array (..., levels of i) to one (..., cells of i and j)."""
        return by_level if j in self.chain else by_level.take(self.cells[i, j].first, axis=-1)

    def image(self, i: int, j: int, k: int) -> Integers:
        """Where i is nested in j: for each cell of i and k, the cell of j and k that contains it."""
        if (i, j, k) not in self._images:
            parents = self.at_cells(self.cells[i, j].second, i, k)
            self._images[i, j, k] = self.locate(j, k, parents, self.cells[i, k].second)
        return self._images[i, j, k]

    def sparse(self, i: int, j: int, values: Array) -> Sparse:
        """Entry (i, j) of a matrix by cell, in compressed rows. Its data are `values.transpose(0, 2, 1)`."""
        from scipy.sparse import csr_array

        (q, levels), (r, others) = self.shapes[i], self.shapes[j]
        if (i, j) not in self._indices:
            first, second = self.cells[i, j]
            ends = np.cumsum(np.tile(r * np.bincount(first, minlength=levels), q))
            self._indices[i, j] = np.tile((second[:, None] + others * np.arange(r)).ravel(), q), np.append(0, ends)
        return csr_array((values.transpose(0, 2, 1).ravel(), *self._indices[i, j]), (q * levels, r * others))


def _slices(shapes: Sequence[tuple[int, int]]) -> list[slice]:
    ends = list(accumulate(q * levels for q, levels in shapes))
    return [slice(end - q * levels, end) for end, (q, levels) in zip(ends, shapes, strict=True)]


def sums_by(codes: Integers, values: Array, count: int) -> Array:
    """From (..., n) to the sums (..., count) for each code."""
    sums = [np.bincount(codes, row, count) for row in values.reshape(-1, len(codes))]
    return np.reshape(sums, (*values.shape[:-1], count))


def congruent(matrix: ByCell, factors: Sequence[Array]) -> ByCell:
    """Fᵀ A F, where F has one (q, q) factor for all levels of each grouping."""
    return {
        (i, j): (factors[i].T @ (factors[j].T @ values).reshape(len(values), -1)).reshape(values.shape)
        for (i, j), values in matrix.items()
    }
