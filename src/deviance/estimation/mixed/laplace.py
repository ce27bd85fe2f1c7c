"""Laplace's approximation for any family, with its exact gradient (Wood, Pya and Säfken 2016).

log|H| depends on the parameters directly, through W, and through the modes that move W. One more solution with H
carries the last back to the parameters, so the gradient costs one pass over the rows, however many they are.
"""

from __future__ import annotations

from math import inf

import numpy as np

from deviance.arrays import Array, Mask, dot
from deviance.design.random.pattern import Pattern, congruent
from deviance.estimation.mixed.conditional import Conditional
from deviance.estimation.mixed.covariances import Roots, Term
from deviance.estimation.mixed.expansion import Expansion, determinant_slopes, expand
from deviance.estimation.mixed.identification import design_of
from deviance.estimation.mixed.marginal import Evaluation, Marginal
from deviance.estimation.mixed.quadrature import Integral, quadrature
from deviance.estimation.problem import Problem

_CONVERGED = 1e-12  # the modes' decrement, for each effect. The gradient of log|H| has their error
_ROUNDING = 1e-10  # share of the value within which a step is not taken to have lost
_LONGEST = 4.0  # whitened units that a step may move an effect. An exponential mean would overshoot with more
# A standard deviation on a log or logit scale that is as good as infinite, by whether it is a spread's.
_INFINITE = {False: 50.0, True: 6.0}
# Where the log-likelihood is not concave, a mode can flatten until log|H| gives the approximation a false pole.
_FLAT = 0.05
_MOST_STEPS = 50
_MOST_HALVINGS = 12


class Laplace(Marginal):
    """With more `points` than one, the integral is by quadrature. `units` has a typical change of each predictor."""

    def __init__(
        self, problem: Problem, pattern: Pattern, terms: list[Term], expansion: Expansion, units: list[float]
    ) -> None:
        super().__init__(problem, pattern, terms, expansion)
        self.units, self.points = units, problem.points or 1

    @property
    def is_outer(self) -> Mask:
        return self.problem.is_free

    def _widest(self, roots: Roots) -> float:
        """The largest standard deviation, as a share of what is as good as infinite."""
        groupings, widest = design_of(self.problem.rows).groupings, 0.0
        for root in roots.terms:
            predictor = self.problem.predictors[groupings[root.term.grouping].predictors[root.term.at.start]]
            widest = max(widest, predictor.link.unitless * root.lengths[0] / _INFINITE[predictor.spread])
        return widest

    def is_running_away(self, found: Evaluation) -> bool:
        return self._widest(found.roots) > 1 or found.conditional.system.least_pivot < 3 * _FLAT

    def evaluate(self, x: Array) -> Evaluation | None:
        p = self.problem.layout.size
        roots = Roots(self.pattern, self.terms, x[p:], self.expansion.typical)
        if self._widest(roots) > 2 or (found := self._at_modes(x[:p], roots)) is None:
            return None
        modes, leverages = found.modes, found.leverages()
        integral = self._laplace(found, leverages) if self.points == 1 else quadrature(self.problem, found, self.points)
        covariance = congruent(integral.inverse, [factor.T for factor in roots.factors])
        by_beta, by_effects = determinant_slopes(self.problem, self.pattern, found.expansion, covariance, self.units)
        by_modes = roots.transposed_times(by_effects)
        adjoint = found.system.solve((by_modes + integral.by_modes)[None])[0]
        score = integral.score + by_beta - found.expansion.border @ roots.times(adjoint)
        products = (a @ v.T for a, v in zip(roots.by_term(adjoint), roots.by_term(modes), strict=True))
        slopes = [slope + (own + own.T) / 2 for slope, own in zip(integral.slopes, products, strict=True)]
        value = integral.value + dot(by_modes, found.step)  # H was formed just short of the modes
        return Evaluation(x, value, found.value + dot(modes, modes) / 2, score, slopes, leverages, found)

    @staticmethod
    def _laplace(found: Conditional, leverages: list[Array]) -> Integral:
        slopes = [(squares - own) / 2 for squares, own in zip(found.squares(), leverages, strict=True)]
        return Integral(found.value - found.system.log_determinant / 2, found.score, slopes, found.system.inverse)

    def _at_modes(self, beta: Array, roots: Roots) -> Conditional | None:
        """Newton's method, from where the last expansion foresees the modes."""
        found, floor = Conditional(self.expansion, roots, beta), -inf
        for _ in range(_MOST_STEPS):
            if (reached := self._stepped(found, floor)) is None and floor == -inf:  # what was foreseen is not valid
                reached = expand(self.problem, self.pattern, beta, np.zeros(self.pattern.size))
            if reached is None:
                return None
            found = Conditional(reached, roots, beta)
            if found.decrement <= _CONVERGED * self.pattern.size:
                return found if found.system.is_definite and found.system.least_pivot > _FLAT else None
            floor = found.value - found.decrement / 2
            floor -= _ROUNDING * (abs(floor) + self.problem.rows.n)
        return None

    def _stepped(self, found: Conditional, floor: float) -> Expansion | None:
        """At the first share of the step where the log-likelihood less |v|² / 2 is above the `floor`."""
        share = min(1.0, _LONGEST / max(found.roots.length(found.step), _LONGEST))
        for _ in range(_MOST_HALVINGS if floor > -inf else 1):
            modes = found.modes - (1 - share) * found.step
            reached = expand(self.problem, self.pattern, found.beta, found.roots.times(modes))
            if reached and reached.value - dot(modes, modes) / 2 > floor:
                return reached
            share /= 2
        return None

    def information(self, found: Evaluation) -> Array:
        """That of the maximum over the modes. For variances, log|H| gives back about half of what the modes take."""
        conditional, problem = found.conditional, self.problem
        own, mixed = conditional.along(conditional.moves(found.directions))
        is_spread = [predictor.spread for predictor in problem.predictors]
        shares = np.repeat(np.where(is_spread, np.sqrt(0.5), 1), [at.stop - at.start for at in problem.layout.slices])
        fixed = conditional.information + (conditional.expansion.fixed - conditional.information) * (
            1 - shares * shares[:, None]
        )
        mixed *= np.sqrt(0.5) * shares[:, None]
        return np.vstack([np.hstack([fixed, mixed]), np.hstack([mixed.T, own / 2])])
