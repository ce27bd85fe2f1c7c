"""A design matrix: parts of different storage, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deviance.arrays import Array, Integers, Mask, PerRow, Selection, per_row
from deviance.design.parts import Dense, Ones, Part, Small, Sparse

# A design this small is one NumPy array, and never waits for a compiler.
_SMALL_CELLS = 1_000_000
_SMALL_WORK = 40_000_000


@dataclass(frozen=True)
class Design:
    """`parts` pairs each part with the positions of its columns. Vectors are in the order of positions."""

    n: int
    width: int
    parts: tuple[tuple[Integers, Part], ...] = ()
    only: Part | None = None  # the one part, if it is known to hold all columns in order

    @staticmethod
    def of(part: Part) -> Design:
        return Design(part.n, part.width, ((np.arange(part.width), part),), part) if part.width else Design(part.n, 0)

    @staticmethod
    def constant(n: int) -> Design:
        return Design.of(Ones(n))

    @property
    def is_constant(self) -> bool:
        return self.width == 1 and isinstance(self.parts[0][1], Ones)

    def rows(self, rows: Selection) -> Design:
        parts = tuple((at, part.rows(rows)) for at, part in self.parts)
        return Design(Ones(self.n).rows(rows).n, self.width, parts, self.only and parts[0][1])

    def placed(self, places: Integers, width: int) -> Design:
        """Move column j to `places[j]` in a design of `width` columns, or drop it where that is -1."""
        parts = []
        for at, part in self.parts:
            kept = np.flatnonzero(places[at] >= 0)
            if len(kept):
                parts.append((places[at[kept]], part if len(kept) == len(at) else part.columns(kept)))
        is_in_order = len(parts) == 1 and parts[0][0].tolist() == list(range(width))
        return Design(self.n, width, tuple(parts), parts[0][1] if is_in_order else None)

    def with_columns(self, at: Integers, values: Array) -> Design:
        """Fill the positions that `placed` left empty."""
        if len(self.parts) == 1 and isinstance(dense := self.parts[0][1], Small):
            merged = np.empty((self.n, self.width), order="F")
            merged[:, self.parts[0][0]], merged[:, at] = dense.values, values
            return Design.of(Small(merged))
        return Design(self.n, self.width, (*self.parts, (at, Dense(np.asfortranarray(values)))))

    def with_intercept(self) -> Design:
        shifted = tuple((at + 1, part) for at, part in self.parts)
        return Design(self.n, self.width + 1, ((np.zeros(1, dtype=int), Ones(self.n)), *shifted))

    def times(self, b: Array) -> PerRow:
        """X @ b for a vector or a matrix. A design with only an intercept gives one row for all."""
        if self.only:
            return self.only.times(b)
        result: PerRow = None
        for at, part in self.parts:
            product = part.times(b[at])
            if np.ndim(result) == b.ndim:
                result += product
            else:
                result = product if result is None else result + product
        return np.zeros(b.shape[1:])[()] if result is None else result

    def times_matrix(self, b: Array) -> Array:
        return np.broadcast_to(self.times(b), (self.n, b.shape[1]))

    def transposed_times(self, r: PerRow) -> Array:
        r = per_row(r, self.n)
        if self.only:
            return self.only.transposed_times(r)
        out = np.empty(self.width)
        for at, part in self.parts:
            out[at] = part.transposed_times(r)
        return out

    def largest(self) -> Array:
        if self.only:
            return self.only.largest()
        out = np.empty(self.width)
        for at, part in self.parts:
            out[at] = part.largest()
        return out

    def array(self) -> Array:
        out = np.empty((self.n, self.width), order="F")
        for at, part in self.parts:
            out[:, at] = part.array()
        return out

    def sparse(self, is_wanted: Mask) -> Any:
        """X in compressed rows, with zeros in the columns that are not wanted."""
        from scipy.sparse import csr_array

        found = csr_array((self.n, self.width))
        for at, part in self.parts:
            if len(wanted := np.flatnonzero(is_wanted[at])):
                entries = part.columns(wanted).sparse()
                found += csr_array((entries.data, (entries.row, at[wanted][entries.col])), found.shape)
        return found


def is_small(n: int, width: int) -> bool:
    return n * width <= _SMALL_CELLS and n * width * width <= _SMALL_WORK


def from_runs(
    runs: Sequence[tuple[Integers, Integers | None, Array | None]], n: int, width: int, small: bool, table_rows: float
) -> Design:
    """A design from runs of (positions, codes, values), as `formula.coding.Run` describes them."""
    if width == 1 and runs[0][1] is None and runs[0][2] is None:
        return Design.constant(n)
    if small:
        columns = np.empty((width, n))
        for at, codes, values in runs:
            if codes is None:
                columns[at[0]] = 1.0 if values is None else values
            else:
                indicators = np.arange(1, len(at) + 1, dtype=codes.dtype)[:, None] == codes
                columns[at] = indicators if values is None else indicators * values
        return Design.of(Small(columns.T))

    from deviance.design.compiled import Columns, coded_parts

    parts: list[tuple[Integers, Part]] = [
        (at, Ones(n)) for at, codes, values in runs if codes is None and values is None
    ]
    if numeric := [(at[0], values) for at, codes, values in runs if codes is None and values is not None]:
        parts.append((np.array([at for at, _ in numeric]), Columns([values for _, values in numeric])))
    parts += coded_parts([(at, codes, values) for at, codes, values in runs if codes is not None], table_rows)
    return Design(n, width, tuple(parts))


def from_matrix(matrix: Any, intercept: bool) -> Design:
    """A design from a float64 NumPy array or a SciPy matrix in compressed rows, without a copy unless it is small."""
    n, width = matrix.shape
    is_dense = isinstance(matrix, np.ndarray)
    if is_small(n, width + 1):
        columns = np.ones((n, width + intercept), order="F")
        columns[:, int(intercept) :] = matrix if is_dense else matrix.toarray()
        return Design.of(Small(columns))
    if is_dense and matrix.flags.f_contiguous and width:
        from deviance.design.compiled import Columns

        design = Design.of(Columns(list(matrix.T)))
    else:
        design = Design.of(Dense(matrix) if is_dense else Sparse(matrix))
    return design.with_intercept() if intercept else design
