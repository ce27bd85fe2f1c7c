"""The parameters θ of the effects' covariances.

A term's covariance is T F Fᵀ Tᵀ. T whitens its columns, so nothing depends on their units, and F is linear in θ.
As a rule F is any symmetric matrix. So θ has no bounds, no order of the effects is favoured, and a variance of zero
or a correlation of ±1 is an ordinary stationary point, where an eigenvalue of F is zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import sqrt

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array
from deviance.design.random.pattern import Pattern

# No root is taken to be less than this many of a level's standard errors. The slope by Σ then keeps six digits at zero.
_LEAST_ROOT = 1e-5
_LEAST_INFORMATION = 1e-6  # that a level is credited with in that rule


@dataclass(frozen=True)
class Term:
    """Effects `at` of a grouping. F = `origin` + Σ θ_a `basis[a]`, where the basis is (parameters, q, q)."""

    grouping: int
    at: slice
    whitening: Array
    basis: Array
    origin: Array | float = 0.0
    is_free: bool = True  # whether F is any symmetric matrix, and not one that holds a component

    def factor(self, theta: Array) -> Array:
        return np.asarray(self.origin + (self.basis.T @ theta).T)

    def parameters(self, factor: Array) -> Array:
        """The θ of a symmetric F with the same F Fᵀ as this factor."""
        axes, lengths = lapack.dgesvd(factor)[:2]
        return np.asarray((self.basis * ((axes * lengths) @ axes.T)).sum(axis=(1, 2)))


@cache
def symmetric_basis(q: int) -> Array:
    """It is orthonormal."""
    basis = np.zeros((q * (q + 1) // 2, q, q))
    for a, (i, j) in enumerate(combinations_with_replacement(range(q), 2)):
        basis[a, i, j] = basis[a, j, i] = 1.0 if i == j else np.sqrt(0.5)
    return basis


class Root:
    """One term's Λ = T U diag(s), where F has the singular values s and left vectors U."""

    def __init__(self, term: Term, theta: Array, information: Array, scale: float) -> None:
        """`information` (q, q) is an average level's. Λ is multiplied by `scale`."""
        self.term, self.factor, whitening = term, term.factor(theta), scale * term.whitening
        self.axes, lengths = lapack.dgesvd(self.factor)[:2]
        least = _LEAST_ROOT / sqrt(max(abs(float(np.vdot(whitening, information @ whitening))), _LEAST_INFORMATION))
        self.lengths, self.is_positive = np.maximum(lengths, least), lengths > least
        self.raised = 1 - (lengths / self.lengths) ** 2  # the share of each variance that is only that floor
        self.matrix = whitening @ self.axes * self.lengths

    def directions(self) -> Array:
        """Λ⁻¹ (∂Σ/∂θ) Λ⁻ᵀ, (parameters, q, q)."""
        inverse = (self.axes / self.lengths).T
        half = inverse @ self.term.basis @ (inverse @ self.factor).T
        return np.asarray(half + half.mT)

    def bend(self, slope: Array) -> Array:
        """The curvature by θ that comes from F Fᵀ being quadratic, given the slope Λᵀ (∂L/∂Σ) Λ.

        It is made positive, so that a step at most doubles a root, or takes it to zero.
        """
        values, vectors, _ = lapack.dsyev(slope / self.lengths / self.lengths[:, None])
        halves = (((self.axes @ vectors) * np.sqrt(2 * np.abs(values))).T @ self.term.basis).reshape(-1, slope.size)
        return np.asarray(halves @ halves.T)

    def times(self, change: Array) -> Array:
        """The θ at which Λ is Λ `change`."""
        return self.term.parameters(self.axes * self.lengths @ change)

    @property
    def covariance(self) -> Array:
        kept = self.matrix * self.is_positive
        return np.asarray(kept @ kept.T)


class Roots:
    """Λ for all terms. A vector of effects is flat, and may have leading axes."""

    def __init__(
        self, pattern: Pattern, terms: Sequence[Term], theta: Array, information: Sequence[Array], scale: float = 1.0
    ) -> None:
        self.pattern, self.terms, self.slices = pattern, list[Root](), list[slice]()
        self.factors = [np.zeros((q, q)) for q, _ in pattern.shapes]
        start = 0
        for term in terms:
            self.slices.append(at := slice(start, start := start + len(term.basis)))
            self.terms.append(root := Root(term, theta[at], information[term.grouping][term.at, term.at], scale))
            self.factors[term.grouping][term.at, term.at] = root.matrix

    def _each(self, matrices: Sequence[Array], vectors: Array) -> Array:
        found = np.empty(vectors.shape)
        for matrix, own, out in zip(matrices, self.pattern.split(vectors), self.pattern.split(found), strict=True):
            np.multiply(matrix, own, out=out) if len(matrix) == 1 else np.matmul(matrix, own, out=out)
        return found

    def times(self, spherical: Array) -> Array:
        return self._each(self.factors, spherical)

    def transposed_times(self, vectors: Array) -> Array:
        return self._each([factor.T for factor in self.factors], vectors)

    def solve(self, effects: Array) -> Array:
        return (
            self._each([np.asarray(np.linalg.inv(factor)) for factor in self.factors], effects)
            if effects.any()
            else effects
        )

    def by_term(self, vectors: Array) -> list[Array]:
        """Views (..., q, L) of each term's part."""
        parts = self.pattern.split(vectors)
        return [parts[root.term.grouping][..., root.term.at, :] for root in self.terms]

    def length(self, spherical: Array) -> float:
        """The largest of the effects Λ v, in whitened units."""
        pairs = zip(self.terms, self.by_term(spherical), strict=True)
        return max(float((root.lengths * np.abs(own).max(axis=1)).max()) for root, own in pairs)
