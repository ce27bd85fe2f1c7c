"""The normal distribution of the effects given the data, under an expansion of the log-likelihood.

It is exact for the linear model. For the others, its mean is one step of Newton's method towards the modes.
"""

from __future__ import annotations

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, dot
from deviance.design.information import Factorization, Information
from deviance.design.random.elimination import Elimination
from deviance.design.random.pattern import congruent
from deviance.estimation.mixed.covariances import Roots
from deviance.estimation.mixed.expansion import Expansion


class Conditional:
    """`value` is the maximum of the expansion less |v|² / 2, over the `modes` v and the coefficients that are `inner`.

    `score` (p,) is its slope by β. `step` (N,) leads from the expansion's own effects to the modes.
    """

    def __init__(self, expansion: Expansion, roots: Roots, beta: Array, inner: Mask | None = None) -> None:
        self.expansion, self.roots, self.beta = expansion, roots, beta
        self.system = Elimination(roots.pattern, congruent(expansion.random, roots.factors))
        change, start = beta - expansion.beta, roots.solve(expansion.effects)
        pull, lost = (
            roots.transposed_times(expansion.effect_score - change @ expansion.border),
            expansion.fixed @ change,
        )
        self.step = self.system.solve((pull - start)[None])[0]
        self.modes, self.decrement = start + self.step, dot(self.step, pull - start)
        self.score = expansion.score - lost - expansion.border @ roots.times(self.step)
        gain = dot(self.step, pull + self.modes) - dot(self.modes, self.modes)
        self.value = expansion.value + dot(change, expansion.score - lost / 2) + gain / 2
        self.inner = None if inner is None else Factorization(Information.of(self.information).restricted(inner))
        if self.inner:
            move = self.inner.solve(self.score)
            self.beta, self.value = beta + move, self.value + dot(move, self.score) / 2
            self.modes, self.score = self.modes - move @ self.ratios, self.score - self.information @ move

    @cached_property
    def _eliminated(self) -> tuple[Array, Array]:
        border = self.roots.transposed_times(self.expansion.border)
        ratios = self.system.solve(border)
        return ratios, self.expansion.fixed - border @ ratios.T

    @property
    def ratios(self) -> Array:
        """(p, N): how far the modes fall as each coefficient rises."""
        return self._eliminated[0]

    @property
    def information(self) -> Array:
        """(p, p): that of β when the modes follow it."""
        return self._eliminated[1]

    def variances(self) -> list[Array]:
        """For each term, the blocks (q, q, L) of H⁻¹."""
        inverse, terms = self.system.inverse, [root.term for root in self.roots.terms]
        return [inverse[term.grouping, term.grouping][term.at, term.at] for term in terms]

    def squares(self) -> list[Array]:
        """For each term, Σ v vᵀ over its levels."""
        return [v @ v.T for v in self.roots.by_term(self.modes)]

    def leverages(self, is_restricted: bool = False) -> list[Array]:
        """For each term, Σ (I − H⁻¹) over its levels. The diagonal has the degrees of freedom of each axis.

        If the criterion `is_restricted`, the inner coefficients are integrated out too, and H includes them.
        """
        found = [np.eye(len(own)) * own.shape[2] - own.sum(axis=2) for own in self.variances()]
        if is_restricted and self.inner:
            for total, own in zip(found, self.roots.by_term(self.inner.inverse.root().T @ self.ratios), strict=True):
                total -= np.einsum("kal,kbl->ab", own, own)
        return found

    def moves(self, directions: list[Array]) -> Array:
        """(parameters, N): D v for each of each term's directions D = Λ⁻¹ dΣ Λ⁻ᵀ."""
        moves, roots = np.zeros((sum(map(len, directions)), len(self.modes))), self.roots
        for own, at, v, out in zip(
            directions, roots.slices, roots.by_term(self.modes), roots.by_term(moves), strict=True
        ):
            out[at] = own @ v
        return moves

    def along(self, moves: Array) -> tuple[Array, Array]:
        """Minus the second derivatives of `value` by Σ along some `moves` (m, N), and those (p, m) mixed with β.

        Half of the former is the average of the observed and the expected information (Gilmour et al. 1995).
        """
        return moves @ (moves - self.system.solve(moves)).T, self.ratios @ moves.T
