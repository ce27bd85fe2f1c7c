"""Groups of columns that NumPy and SciPy can multiply. `compiled` has those that need loops of their own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, PerRow, Selection, per_row

_PAIRED_VALUES = 8192


class Part(ABC):
    """Some columns of a design, for `n` rows."""

    n: int
    width: int
    is_sparse = False
    # At most one column is non-zero in each row, and there are so many that it pays to use this.
    is_absorbed = False
    is_indicator = False  # known to hold only 0 and 1

    @abstractmethod
    def rows(self, rows: Selection) -> Part: ...

    @abstractmethod
    def columns(self, columns: Integers) -> Part: ...

    @abstractmethod
    def array(self) -> Array:
        """The columns written out, (n, width)."""

    def sparse(self) -> Any:
        """The columns as a SciPy array of coordinates."""
        from scipy.sparse import coo_array

        return coo_array(self.array())

    def times(self, b: Array) -> PerRow:
        """X @ b, for a vector or a matrix."""
        return self.array() @ b

    def transposed_times(self, r: Array) -> Array:
        """X.T @ r."""
        return np.asarray(r @ self.array())

    def cross(self, other: Part, w: PerRow) -> Array:
        """X.T @ diag(w) @ Z. If only one of the two is sparse, it is this one."""
        return np.asarray((self.array().T * w) @ other.array())

    def gram(self, w: PerRow) -> Array:
        """X.T @ diag(w) @ X."""
        return self.cross(self, w)

    def sums_by(self, codes: Integers, levels: int, w: Array) -> Array:
        """X.T @ diag(w) @ Z (width, levels), where Z has an indicator for each code."""
        return np.array([np.bincount(codes, column, levels) for column in self.array().T * w])

    def largest(self) -> Array:
        """The largest absolute value in each column."""
        return np.asarray(np.maximum.reduce(np.abs(self.array()), initial=0.0))

    @property
    def entries(self) -> float:
        """Stored values in a row."""
        return self.width


class Ones(Part):
    """The intercept. Its product is one number, so whatever is computed from it is computed once."""

    width = 1

    def __init__(self, n: int) -> None:
        self.n = n

    def rows(self, rows: Selection) -> Part:
        return Ones(len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows))

    def columns(self, columns: Integers) -> Part:
        return self

    def array(self) -> Array:
        return np.ones((self.n, 1))

    def times(self, b: Array) -> PerRow:
        return b[0]

    def transposed_times(self, r: Array) -> Array:
        return np.array([np.add.reduce(r)])

    def gram(self, w: PerRow) -> Array:
        return self.transposed_times(per_row(w, self.n))[None, :]


class Dense(Part):
    """A NumPy matrix, in either memory order."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.n, self.width = values.shape

    def rows(self, rows: Selection) -> Part:
        if self.values.flags.f_contiguous and not isinstance(rows, slice):
            return type(self)(self.values.T.take(rows, axis=1).T)
        return type(self)(self.values[rows])

    def columns(self, columns: Integers) -> Part:
        return type(self)(self.values[:, columns])

    def array(self) -> Array:
        return self.values

    def gram(self, w: PerRow) -> Array:
        x = self.values
        if not np.ndim(w):
            return np.asarray(w * (x.T @ x))
        if self.n > 500 and self.width > 12 and w.min() >= 0:
            rooted = x.T * np.sqrt(w)
            return np.asarray(rooted @ rooted.T)  # BLAS sees the symmetry and does half the work
        return self.cross(self, w)


class Small(Dense):
    """The whole design of a small table, or some of its rows. Here the time of a product is mostly that of its call."""

    def rows(self, rows: Selection) -> Part:
        return Small(np.asfortranarray(super().rows(rows).array()))  # in one piece, or `dot` would copy it each time

    def times(self, b: Array) -> PerRow:
        return self.values.dot(b)

    def transposed_times(self, r: Array) -> Any:
        return r.dot(self.values)

    @cached_property
    def _pairs(self) -> Array:
        """The product of each pair of columns."""
        x = self.values.T
        return (x[:, None] * x).reshape(-1, self.n)

    @cached_property
    def _unweighted(self) -> Array:
        return super().gram(1.0)

    def gram(self, w: PerRow) -> Any:
        if not (isinstance(w, np.ndarray) and w.ndim):
            return w * self._unweighted
        if self.n * self.width**2 <= _PAIRED_VALUES:
            return self._pairs.dot(w).reshape(self.width, self.width)
        return super().gram(w)


class Sparse(Part):
    """A SciPy matrix in compressed rows."""

    is_sparse = True

    def __init__(self, values: Any) -> None:
        self.values = values
        self.n, self.width = values.shape

    def rows(self, rows: Selection) -> Part:
        return Sparse(self.values[rows])

    def columns(self, columns: Integers) -> Part:
        return Sparse(self.values[:, columns])

    def array(self) -> Array:
        return np.asarray(self.values.toarray())

    def sparse(self) -> Any:
        return self.values.tocoo()

    def times(self, b: Array) -> PerRow:
        return self.values @ b

    def transposed_times(self, r: Array) -> Array:
        return np.asarray(self.values.T @ r)

    def cross(self, other: Part, w: PerRow) -> Array:
        weighted = self.values.copy()
        weighted.data *= np.repeat(per_row(w, self.n), np.diff(weighted.indptr))
        return np.asarray(
            (weighted.T @ other.values).toarray() if isinstance(other, Sparse) else weighted.T @ other.array()
        )

    def largest(self) -> Array:
        return np.asarray(abs(self.values).max(axis=0).toarray().ravel())

    @property
    def entries(self) -> float:
        return float(4 * self.values.nnz / max(self.n, 1))  # SciPy's products cost more than a dense entry


def cross(a: Part, b: Part, w: PerRow) -> Array:
    """A.T @ diag(w) @ B, by whichever of the two knows the quicker way."""
    if a is b:
        return a.gram(w)
    if isinstance(a, Ones):
        return b.transposed_times(per_row(w, a.n))[None, :]
    if isinstance(b, Ones) or (b.is_sparse and not a.is_sparse):
        return cross(b, a, w).T
    return a.cross(b, w)
