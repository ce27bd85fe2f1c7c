"""The covariance of p coefficients. It is only asked questions, so that its layout can change."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from propcache.api import cached_property
from scipy.linalg import solve_triangular

from deviance.arrays import Array, Integers, Selection
from deviance.design.matrix import Design


def triangle(root: Array) -> Array:
    """The upper triangle R with R.T @ R = root @ root.T, found without squaring."""
    return np.asarray(np.linalg.qr(root.T, mode="r"))


@dataclass(frozen=True)
class Covariance:
    """V = R Rᵀ + diag(d). R is (p, width), and d (p,) is zero except at the levels of an absorbed factor.

    In this form a factor of a million levels still has standard errors, and the variance of a
    prediction is a sum of squares, which keeps its digits when columns are nearly collinear.
    """

    _root: Array
    _diagonal: Array | None = None

    def arrays(self) -> tuple[Array, Array | None]:
        """The constructor's arguments, for saving."""
        return self._root, self._diagonal

    @property
    def width(self) -> int:
        """How many numbers a question about rows holds for each of them."""
        return int(self._root.shape[1])

    @cached_property
    def variances(self) -> Array:
        variances = np.vecdot(self._root, self._root)
        return np.asarray(variances if self._diagonal is None else variances + self._diagonal)

    def scaled(self, factor: float) -> Covariance:
        if factor == 1:
            return self
        return Covariance(self._root * np.sqrt(factor), None if self._diagonal is None else self._diagonal * factor)

    def mapped(self, linear: Callable[[Array], Array]) -> Covariance:
        """T V Tᵀ, for a linear map T that leaves the unit vectors of absorbed levels as they are."""
        return Covariance(linear(self._root), self._diagonal)

    def times(self, b: Array) -> Array:
        """V b, for a vector b."""
        return np.asarray(self._root @ (b @ self._root) + (0 if self._diagonal is None else self._diagonal * b))

    def root(self, at: Selection = slice(None)) -> Array:
        """F with F Fᵀ = V[at, at]."""
        root = self._root[at]
        return root if self._diagonal is None else np.hstack([root, np.diag(np.sqrt(self._diagonal[at]))])

    def matrix(self, at: Selection = slice(None)) -> Array:
        """V[at, at]."""
        matrix = self._root[at] @ self._root[at].T
        if self._diagonal is not None:
            matrix[np.diag_indices(len(matrix))] += self._diagonal[at]
        return np.asarray(matrix)

    def log_determinant(self, at: Integers) -> float:
        """Of V[at, at]: that of the absorbed levels, and that of the other coefficients given those."""
        root, total = self._root[at], 0.0
        if self._diagonal is not None and (is_level := (own := self._diagonal[at]) > 0).any():
            levels = root[is_level] / np.sqrt(own[is_level])[:, None]
            upper = triangle(np.hstack([levels.T, np.eye(self.width)]))
            total = np.log(own[is_level]).sum() + 2 * np.log(np.abs(upper.diagonal())).sum()
            root = solve_triangular(upper, root[~is_level].T, trans="T").T
        return float(total + 2 * np.log(np.abs(triangle(root).diagonal())).sum())

    def of_combinations(self, weights: Array) -> Array:
        """w V wᵀ for each w along the last axis of `weights` (..., p)."""
        variances = ((weights @ self._root) ** 2).sum(axis=-1)
        return np.asarray(variances if self._diagonal is None else variances + weights**2 @ self._diagonal)

    def between(self, weights: Array) -> Array:
        """W V Wᵀ, for `weights` (m, p)."""
        root = weights @ self._root
        return np.asarray(root @ root.T + (0 if self._diagonal is None else weights * self._diagonal @ weights.T))

    def of_rows(self, design: Design, at: slice) -> Array:
        """x V[at, at] xᵀ for each row x of the design."""
        return self.between_rows({0: (design, at)})[0, 0]

    def between_rows(
        self, designs: Mapping[int, tuple[Design, slice]], origin: int | None = None
    ) -> dict[tuple[int, int], Array]:
        """Row by row, the covariance of each pair of the products X b[at], less that of the constant `origin`."""
        roots = {k: design.times_matrix(self._root[at]) for k, (design, at) in designs.items()}
        roots = roots if origin is None else {k: root - roots[origin] for k, root in roots.items()}
        found = {(k, j): np.einsum("ij,ij->i", roots[k], roots[j]) for k, j in combinations_with_replacement(roots, 2)}
        if self._diagonal is not None:
            for k, (design, at) in designs.items():  # a row is in one level at most
                found[k, k] += design.times(np.sqrt(self._diagonal[at])) ** 2
        return found

    def whitened(self, pieces: Sequence[tuple[Design, slice, Array]]) -> Any:
        """S F, where F Fᵀ = V and S (rows, p) has the columns diag(scores) X at each piece's positions.

        It is a SciPy sparse array if a factor is absorbed.
        """
        core = reduce(np.add, (scores[:, None] * design.times(self._root[at]) for design, at, scores in pieces))
        if self._diagonal is None:
            return core
        from scipy import sparse

        levels = [
            (design.sparse(self._diagonal[at] > 0) * scores[:, None]) * np.sqrt(self._diagonal[at])
            for design, at, scores in pieces
        ]
        return sparse.hstack([sparse.csr_array(core), sparse.hstack(levels, "csr")[:, self._diagonal > 0]], "csr")

    def sandwiched(self, half: Array) -> Covariance:
        """F M Fᵀ, where M = half halfᵀ is in the coordinates of `whitened`."""
        root = self._root @ half[: self.width]
        if self._diagonal is not None:
            levels = np.flatnonzero(self._diagonal)
            root[levels] += np.sqrt(self._diagonal[levels])[:, None] * half[self.width :]
        return Covariance(root)
