"""The parts of a large design: a table's own columns, read in place, and factors kept as codes.

The cross-product of two factors is a table of summed weights, so it costs one addition a row however
many levels they have. Small factors are joined into one whose levels are their combinations, which
saves most of those additions too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deviance.arrays import Array, Integers, PerRow, Selection, magnitude, per_row, pick
from deviance.design import kernels
from deviance.design.parts import Part

# Wider than this, copying the columns together for BLAS costs less than it gains.
_BLAS_FROM = 120
_JOINED_CELLS = 256
ABSORB_FROM = 200


def _padded(size: int, multiple: int = 4) -> int:
    return -(-size // multiple) * multiple


class Columns(Part):
    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = [np.ascontiguousarray(array, dtype=np.float64) for array in arrays]  # keeps them alive
        self._start = 0
        self.addresses = np.array([array.ctypes.data for array in self._arrays], dtype=np.int64)
        self.n, self.width = len(arrays[0]), len(arrays)

    def _views(self) -> list[Array]:
        return [array[self._start : self._start + self.n] for array in self._arrays]

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self._views(),)  # addresses mean nothing in another process

    def _window(self, start: int, n: int, columns: Integers | None = None) -> Columns:
        part = object.__new__(Columns)
        part._arrays = self._arrays if columns is None else [self._arrays[j] for j in columns]
        part.addresses = (self.addresses if columns is None else self.addresses[columns]) + 8 * start
        part._start, part.n, part.width = self._start + start, n, len(part._arrays)
        return part

    def rows(self, rows: Selection) -> Part:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.n)
            return self._window(start, max(stop - start, 0))
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.n:
            raise IndexError("a row is out of range")  # the loop itself does not check
        taken = np.empty((self.width, len(rows)))
        kernels.columns_taken(self.addresses, self.n, rows.astype(np.int64, copy=False), taken)
        return Columns(list(taken))

    def columns(self, columns: Integers) -> Part:
        return self._window(0, self.n, columns)

    def _scaled(self, w: PerRow) -> Array:
        out = np.empty((self.width, self.n))
        kernels.columns_scaled(self.addresses, 0, self._checked(w), out)
        return out

    def _checked(self, w: PerRow) -> Array:
        return _vector(w, self.n)

    def array(self) -> Array:
        return self._scaled(1.0).T

    def largest(self) -> Array:
        return np.array([magnitude(column) for column in self._views()])

    def times(self, b: Array) -> PerRow:
        if b.ndim == 2:
            return self.array() @ b
        out, padded = np.zeros(self.n), np.zeros(_padded(self.width))
        padded[: self.width] = b
        kernels.columns_times(self.addresses, padded, out)
        return out

    def transposed_times(self, r: Array) -> Array:
        out = np.empty(_padded(self.width))
        kernels.columns_transposed_times(self.addresses, self._checked(r), out)
        return out[: self.width]

    def gram(self, w: PerRow) -> Array:
        if self.width >= _BLAS_FROM and np.min(w) >= 0:
            rooted = self._scaled(np.sqrt(w))
            return np.asarray(rooted @ rooted.T)
        return self.cross(self, w)

    def cross(self, other: Part, w: PerRow) -> Array:
        if not isinstance(other, Columns):
            return np.asarray(self._scaled(w) @ other.array())
        out = np.zeros((_padded(self.width, 3), _padded(other.width)))
        scratch = np.empty((3, kernels.TILE))
        kernels.columns_cross(self.addresses, other.addresses, self._checked(w), other is self, scratch, out)
        out = out[: self.width, : other.width]
        return np.where(np.tri(self.width, dtype=bool), out, out.T) if other is self else out

    def sums_by(self, codes: Integers, levels: int, w: Array) -> Array:
        table = np.zeros((levels, _padded(self.width)))
        kernels.scatter_columns(_unsigned(codes, levels), self.addresses, self._checked(w), table)
        return table[:, : self.width].T


def _vector(w: PerRow, n: int) -> Array:
    """The one kind of array that the loops are compiled for, and of the length that they trust."""
    vector = per_row(w, n)
    if not (vector.dtype == np.float64 and vector.flags.carray):
        vector = np.array(vector, dtype=np.float64)
    if vector.shape != (n,):
        raise ValueError(f"expected {n} values, not an array of shape {vector.shape}")
    return vector


@dataclass(frozen=True)
class Coded(Part):
    """One factor, or a few small ones joined, perhaps multiplied by a column of numbers.

    A row's code picks one of `cells` patterns of 0 and 1. For a single factor, `patterns` gives the
    cell of each column. For joined ones it is the matrix (cells, width) of those patterns.
    """

    codes: Integers
    values: Array | None
    cells: int
    patterns: Any
    is_sparse = True

    @property
    def n(self) -> int:  # type: ignore[override]
        return len(self.codes)

    @property
    def width(self) -> int:  # type: ignore[override]
        return int(self.patterns.shape[-1])

    @property
    def is_absorbed(self) -> bool:  # type: ignore[override]
        return bool(self.patterns.ndim == 1 and self.width >= ABSORB_FROM)

    @property
    def is_indicator(self) -> bool:  # type: ignore[override]
        return self.values is None

    @property
    def entries(self) -> float:
        return 1

    def rows(self, rows: Selection) -> Part:
        return Coded(self.codes[rows], pick(self.values, rows), self.cells, self.patterns)

    def columns(self, columns: Integers) -> Part:
        return replace(self, patterns=self.patterns[..., columns])

    def _by_cell(self, b: Array) -> Array:
        if self.patterns.ndim == 2:
            return np.asarray(self.patterns @ b)
        by_cell = np.zeros((self.cells, *b.shape[1:]))
        by_cell[self.patterns] = b
        return by_cell

    def _by_column(self, sums: Array) -> Array:
        return np.asarray(self.patterns.T @ sums if self.patterns.ndim == 2 else sums[self.patterns])

    def _weighted(self, w: PerRow) -> Array:
        return _vector(w if self.values is None else w * self.values, self.n)

    def _cell_sums(self, w: PerRow) -> Array:
        sums = np.zeros(self.cells)
        kernels.scatter(self.codes, self._weighted(w), sums)
        return sums

    def array(self) -> Array:
        ones = self.patterns[self.codes] if self.patterns.ndim == 2 else self.codes[:, None] == self.patterns
        return np.asarray(ones * (1.0 if self.values is None else self.values[:, None]))

    def sparse(self) -> Any:
        from scipy.sparse import csr_array

        single = np.ones(self.width), (self.patterns, np.arange(self.width))
        ones = csr_array(self.patterns if self.patterns.ndim == 2 else single, (self.cells, self.width))[self.codes]
        return (ones if self.values is None else ones * self.values[:, None]).tocoo()

    def times(self, b: Array) -> PerRow:
        if b.ndim == 2:
            out = self._by_cell(b)[self.codes]
        else:
            out = np.zeros(self.n)
            kernels.gather(self.codes, self._by_cell(b), out)
        return out if self.values is None else (out.T * self.values).T

    def transposed_times(self, r: Array) -> Array:
        return self._by_column(self._cell_sums(r))

    def diagonal(self, w: PerRow) -> Array:
        return self.transposed_times(w if self.values is None else w * self.values)

    def largest(self) -> Array:
        return np.full(self.width, 1.0 if self.values is None else np.abs(self.values).max())

    def gram(self, w: PerRow) -> Array:
        if self.patterns.ndim == 1:
            return np.diag(self.diagonal(w))
        sums = self._cell_sums(w if self.values is None else w * self.values)
        return self._by_column(sums[:, None] * self.patterns)

    def cross(self, other: Part, w: PerRow) -> Array:
        if isinstance(other, Coded):
            table = np.zeros((self.cells, other.cells))
            kernels.scatter_pairs(self.codes, other.codes, other._weighted(self._weighted(w)), table)
            return _CellTable(table, self, other)  # type: ignore[return-value]
        columns = other if isinstance(other, Columns) else Columns(list(other.array().T))
        return self._by_column(columns.sums_by(self.codes, self.cells, self._weighted(w)).T)

    def sums_by(self, codes: Integers, levels: int, w: Array) -> Array:
        table = np.zeros((self.cells, levels))
        kernels.scatter_pairs(self.codes, _unsigned(codes, levels), self._weighted(w), table)
        return self._by_column(table)


@dataclass(frozen=True)
class _CellTable:
    """Two factors' cross-product by cell. Going from cells to columns is costly, so it waits for the sum of blocks."""

    sums: Array
    left: Coded
    right: Coded

    def __add__(self, other: _CellTable) -> _CellTable:
        np.add(self.sums, other.sums, out=self.sums)
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.right._by_column(self.left._by_column(self.sums).T).T

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)


def coded_parts(runs: Sequence[tuple[Integers, Integers, Array | None]], n: float) -> Iterator[tuple[Integers, Part]]:
    """Parts for runs of (positions, codes, values), in which code 0 has no column, in a table of `n` rows."""
    most = min(_JOINED_CELLS, n**0.5)  # the table of two joined factors must not outgrow the rows
    groups: list[list[tuple[Integers, Integers]]] = []
    for positions, codes, values in sorted(runs, key=lambda run: -len(run[0])):
        if values is not None:
            yield positions, _single(positions, codes, values)
            continue
        room = (group for group in groups if _cells(group) * (len(positions) + 1) <= most)
        if (group := next(room, None)) is None:
            groups.append(group := [])
        group.append((positions, codes))
    for group in groups:
        yield np.concatenate([positions for positions, _ in group]), _joined(group) if group[1:] else _single(*group[0])


def _cells(group: list[tuple[Integers, Integers]]) -> int:
    return int(np.prod([len(positions) + 1 for positions, _ in group]))


def _unsigned(codes: Integers, cells: int) -> Integers:
    return codes.astype(np.uint16 if cells <= 2**16 else np.uint32, copy=False)  # few types, so few compilations


def _single(positions: Integers, codes: Integers, values: Array | None = None) -> Coded:
    cells = len(positions) + 1
    return Coded(_unsigned(codes, cells), values, cells, np.arange(1, cells))


def _joined(group: list[tuple[Integers, Integers]]) -> Coded:
    cells, stride = np.arange(_cells(group)), 1
    joint, patterns = np.zeros(len(group[0][1]), dtype=np.uint8), []
    for positions, codes in group:
        size = len(positions) + 1
        joint += codes.astype(np.uint8) * np.uint8(stride)
        patterns.append((cells // stride % size)[:, None] == np.arange(1, size))
        stride *= size
    return Coded(_unsigned(joint, len(cells)), None, len(cells), np.hstack(patterns).astype(float))
