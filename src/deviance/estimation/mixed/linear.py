"""The linear mixed model, whose log-likelihood is its own expansion. So the rows are read once (Bates et al. 2015)."""

from __future__ import annotations

from math import log, pi

import numpy as np

from deviance.arrays import Array, Mask, dot
from deviance.design.random.pattern import Pattern
from deviance.estimation.mixed.conditional import Conditional
from deviance.estimation.mixed.covariances import Roots, Term
from deviance.estimation.mixed.expansion import Expansion, expand
from deviance.estimation.mixed.marginal import Curvatures, Evaluation, Marginal
from deviance.estimation.problem import Problem
from deviance.optimize.scale import Scale

_CANCELLATION = 1e4  # a sum of squares that falls by more has lost digits, and is taken again from the new residuals


class Linear(Marginal):
    """The last of its β is log φ. The others are profiled out, or under REML integrated out, in closed form:

    −2 L = S / φ + log|H| + n log(2 π φ), where S is the least penalized sum of squares and Λ is relative to √φ.
    REML adds log|Xᵀ V⁻¹ X|, and takes the rank of X from n (Patterson and Thompson 1971).
    """

    curvatures = Curvatures.APPROXIMATION  # which on many groups is nearly exact

    def __init__(self, problem: Problem, pattern: Pattern, terms: list[Term], expansion: Expansion) -> None:
        super().__init__(problem, pattern, terms, expansion)
        self.n = problem.rows.total(lambda block: block.total(1.0))
        self.df = self.n - problem.is_restricted * int(problem.is_free.sum())

    @property
    def is_outer(self) -> Mask:
        return np.append(np.zeros(self.problem.layout.size, dtype=bool), True)

    @property
    def scale(self) -> Scale:
        p, count = self.problem.layout.size, sum(len(term.basis) for term in self.terms)
        return Scale(np.ones(p + 1 + count), [slice(p, p + 1), slice(p + 1, None)], [True, True])

    def evaluate(self, x: Array) -> Evaluation | None:
        problem, p = self.problem, self.problem.layout.size
        if not 0 < (phi := float(np.exp(x[p]))) < np.inf:
            return None
        roots = Roots(self.pattern, self.terms, x[p + 1 :], self.expansion.typical, phi**-0.5)
        found = Conditional(self.expansion, roots, problem.placed(self.expansion.beta), problem.is_free)
        if self.expansion.value < _CANCELLATION * found.value:
            self.expansion = expand(problem, self.pattern, found.beta, roots.times(found.modes)) or self.expansion
            found = Conditional(self.expansion, roots, found.beta, problem.is_free)
        assert found.inner is not None
        if not (found.system.is_definite and found.inner.is_definite and found.value < 0):
            return None
        determinant = found.system.log_determinant + problem.is_restricted * found.inner.log_determinant()
        value = found.value / phi - (determinant + self.df * log(2 * pi * phi)) / 2
        loglik = (found.value + dot(found.modes, found.modes) / 2) / phi - self.n * log(2 * pi * phi) / 2
        leverages = found.leverages(problem.is_restricted)
        slopes = [(squares / phi - own) / 2 for squares, own in zip(found.squares(), leverages, strict=True)]
        by_log_phi = -found.value / phi - self.df / 2 - sum(slope.trace() for slope in slopes)
        score, x = np.append(found.score / phi, by_log_phi), np.append(found.beta, x[p:])
        return Evaluation(x, value, loglik, score, slopes, leverages, found, phi)

    def information(self, found: Evaluation) -> Array:
        """The average information. A change of φ is one of all variances, less one of Σ alone."""
        conditional, p = found.conditional, self.problem.layout.size
        assert conditional.inner is not None
        moves = np.vstack([-conditional.modes, conditional.moves(found.directions)])
        own, mixed = conditional.along(moves)
        own -= mixed.T @ conditional.inner.solve(mixed)
        with_all = moves @ conditional.modes
        own[0] += with_all
        own[:, 0] += with_all
        own[0, 0] -= 2 * conditional.value
        matrix = np.zeros((len(found.x), len(found.x)))
        matrix[p:, p:] = own / (2 * found.dispersion)
        return matrix
