"""The weighted cross-product of several designs, its factorization and its inverse.

With K designs and weights w[k, l] for each row, block (k, l) is X_k.T @ diag(w[k, l]) @ X_l. The block of
one factor is diagonal. A factor of many levels is therefore *absorbed*: it is eliminated first, and only
the Schur complement of the other columns, the *core*, is ever a dense square.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array, Integers, PerRow
from deviance.design.matrix import Design
from deviance.design.parts import cross
from deviance.records import record

# For pairs k <= l of linear predictors. A pair that is left out has weight zero.
Weights: TypeAlias = Mapping[tuple[int, int], PerRow]
Sums: TypeAlias = dict[tuple[int, int], Array]

_NONE = np.zeros(0, dtype=int)


class Layout:
    """Where the parts of K designs stand in one vector of coefficients."""

    def __init__(self, designs: Sequence[Design]) -> None:
        edges = [0, *accumulate(design.width for design in designs)]
        self.size = edges[-1]
        self.slices = [slice(edges[k], edges[k + 1]) for k in range(len(designs))]
        self._owners = [k for k, design in enumerate(designs) for _ in design.parts]
        self._positions = [at + edges[k] for k, design in enumerate(designs) for at, _ in design.parts]
        parts = [part for design in designs for _, part in design.parts]
        large = [i for i, part in enumerate(parts) if part.is_absorbed]
        self._absorbed = max(large, key=lambda i: parts[i].width) if large else None
        self.absorbed: Integers = _NONE if self._absorbed is None else self._positions[self._absorbed]
        self.core: Integers = np.delete(np.arange(self.size), self.absorbed) if large else np.arange(self.size)

    def cross_products(self, designs: Sequence[Design], weights: Weights) -> Sums:
        """One block of rows' share, for each pair of parts. These add up over blocks."""
        parts: list[Any] = [part for design in designs for _, part in design.parts]
        sums = {}
        for i, k in enumerate(self._owners):
            for j in range(i, len(parts)):
                if (w := weights.get((k, self._owners[j]))) is not None:
                    sums[i, j] = parts[i].diagonal(w) if i == j == self._absorbed else cross(parts[i], parts[j], w)
        return sums

    def assemble(self, sums: Sums) -> Information:
        if len(self._owners) == 1 and self._absorbed is None and sums:
            return Information(self, sums[0, 0])
        core = np.zeros((len(self.core), len(self.core)))
        diagonal, border = np.zeros(len(self.absorbed)), np.zeros((len(self.absorbed), len(self.core)))
        at = self._positions if self._absorbed is None else [np.searchsorted(self.core, p) for p in self._positions]
        for (i, j), summed in sums.items():
            block = np.asarray(summed)
            if i == j == self._absorbed:
                diagonal = block
            elif i == self._absorbed:
                border[:, at[j]] = block
            elif j == self._absorbed:
                border[:, at[i]] = block.T
            else:
                core[at[i][:, None], at[j]] = block
                core[at[j][:, None], at[i]] = block.T
        return Information(self, core) if self._absorbed is None else Information(self, core, (diagonal, border))

    def joined(self, core: Array, absorbed: Array) -> Array:
        """Put the core's rows and the absorbed factor's back in the order of the coefficients."""
        out = np.empty((self.size, *core.shape[1:]))
        out[self.core], out[self.absorbed] = core, absorbed
        return out


@record
class Information:
    """A symmetric matrix: the `core` block, and an absorbed factor's diagonal and border (levels, core)."""

    layout: Layout
    core: Array
    absorbed: tuple[Array, Array] | None = None

    def diagonal(self) -> Array:
        return (
            self.core.diagonal()
            if self.absorbed is None
            else self.layout.joined(self.core.diagonal(), self.absorbed[0])
        )

    def adjusted(self, factor: float = 1.0, ridge: Array | None = None) -> Information:
        """factor * (this + diag(ridge))."""
        ridge = np.zeros(self.layout.size) if ridge is None else ridge
        core = factor * (self.core + np.diag(ridge[self.layout.core]))
        if self.absorbed is None:
            return Information(self.layout, core)
        diagonal, border = self.absorbed
        return Information(self.layout, core, (factor * (diagonal + ridge[self.layout.absorbed]), factor * border))

    def eliminated(self) -> tuple[Array, Array, Array]:
        """The Schur complement, the reciprocal of the absorbed diagonal, and the border times that."""
        if self.absorbed is None:
            return self.core, np.zeros(0), np.zeros((0, len(self.core)))
        diagonal, border = self.absorbed
        reciprocal = np.divide(1.0, np.abs(diagonal), out=np.zeros(len(diagonal)), where=diagonal != 0)
        ratios = border * reciprocal[:, None]
        return self.core - border.T @ ratios, reciprocal, ratios


class Factorization:
    """Cholesky's factorization, or that of a positive definite stand-in where there is none."""

    def __init__(self, information: Information) -> None:
        self.information = information
        self.layout = information.layout
        schur, self._reciprocal, self._ratios = information.eliminated()
        self._upper, failed = lapack.dpotrf(schur)
        self.is_definite = not failed and (information.absorbed is None or bool(information.absorbed[0].min() > 0))
        if failed:
            self._upper, _ = lapack.dpotrf(_made_definite(schur, information.core.diagonal()))

    def solve(self, b: Array) -> Array:
        if self.information.absorbed is None:
            return self._solve_core(b)
        levels = b[self.layout.absorbed]
        core = self._solve_core(b[self.layout.core] - levels @ self._ratios)
        return self.layout.joined(core, self._reciprocal * levels - self._ratios @ core)

    def _solve_core(self, b: Array) -> Array:
        return np.asarray(lapack.dpotrs(self._upper, b)[0]) if len(b) else b

    def log_determinant(self) -> float:
        return float(2 * np.log(self._upper.diagonal()).sum() - np.log(self._reciprocal).sum())

    def inverse(self) -> Covariance:
        root = lapack.dtrtri(self._upper)[0] if len(self._upper) else self._upper
        if self.information.absorbed is None:
            return Covariance(root)
        extra = self.layout.joined(np.zeros(len(root)), self._reciprocal)
        return Covariance(self.layout.joined(root, -self._ratios @ root), extra)


def _made_definite(matrix: Array, diagonal: Array) -> Array:
    """Turn the negative eigenvalues positive: a step then climbs away from a saddle instead of towards it."""
    size = np.sqrt(np.maximum(np.abs(diagonal), np.abs(matrix.diagonal())))
    size[size == 0] = 1e-100
    values, vectors = np.linalg.eigh(matrix / size / size[:, None])
    vectors *= size[:, None]
    return np.asarray((vectors * np.maximum(np.abs(values), 1e-12 * max(np.abs(values).max(), 1))) @ vectors.T)


@record
class Covariance:
    """root @ root.T + diag(extra), where `extra` belongs to the levels of an absorbed factor.

    In this form a factor of a million levels still has standard errors, and the variance of a
    prediction is a sum of squares, which keeps its digits when columns are nearly collinear.
    """

    root: Array
    extra: Array | None = None

    def diagonal(self) -> Array:
        variances = np.einsum("ij,ij->i", self.root, self.root)
        return np.asarray(variances if self.extra is None else variances + self.extra)

    def matrix(self, at: Integers | slice = slice(None)) -> Array:
        matrix = self.root[at] @ self.root[at].T
        if self.extra is not None:
            matrix[np.diag_indices(len(matrix))] += self.extra[at]
        return np.asarray(matrix)

    def scaled(self, factor: float) -> Covariance:
        return Covariance(self.root * np.sqrt(factor), None if self.extra is None else self.extra * factor)

    def of_rows(self, design: Design, at: slice) -> Array:
        """The variance of each row's x @ b, where b is the coefficients `at`."""
        projected = design.times_matrix(self.root[at])
        variances = np.einsum("ij,ij->i", projected, projected)
        if self.extra is not None:
            for positions, part in design.parts:
                if (extra := self.extra[at][positions]).any():  # a row has just one of these columns
                    variances = variances + part.times(np.sqrt(extra)) ** 2
        return np.asarray(variances)
