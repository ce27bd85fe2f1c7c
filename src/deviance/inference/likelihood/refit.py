"""Refits of a fit's own rows with some parameters held, which is what profiles, tests and searches are made of.

A refit starts from the maximum of the parent's quadratic approximation, on the parent's own design.
Whatever is unusual, such as separation or a boundary, is handed to the general engine.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from typing import TypeVar

import numpy as np
from propcache.api import cached_property
from scipy.linalg import null_space

from deviance.arrays import Array, Mask
from deviance.design.information import Factorization
from deviance.errors import ConvergenceError
from deviance.estimation.problem import NONE, Problem
from deviance.estimation.restarts import loosely_determined
from deviance.inference.fitted import Fitted
from deviance.inference.parameters import has_spread
from deviance.inference.progress import tracked
from deviance.inference.solution import Solution, solved
from deviance.optimize.newton import maximize
from deviance.optimize.objective import Order, Point

T = TypeVar("T")
R = TypeVar("R")

# A refit stops at this decrement, in units of the dispersion, and the step not taken gives the rest. By whether
# that step is Newton's: the error left is then about the 3/2 power of it.
_CONVERGED = {True: 5e-6, False: 1e-8}
_MOST_ITERATIONS = 50  # a refit that needs more is unusual
# Beyond this magnification of rounding, only the general engine's conditioned designs are accurate.
_ILL_CONDITIONED = 1e10
# Beyond this many times the dispersion, as under huge counts, a difference of two criteria has few digits left.
_HUGE = 1e7


@dataclass(frozen=True)
class Refit:
    """`loss` is twice the fall of the criterion: the rise in deviance, or in -2 log-likelihood at a dispersion of 1.

    `score` is that of all parameters, if it is known. There is a `solution` if the general engine was needed.
    """

    loss: float
    beta: Array
    score: Array | None = None
    solution: Solution | None = None


class Refitter:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.family, self.estimate = fitted, fitted.family, fitted.estimate
        self._has_aliased = bool(self.estimate.aliased.any())

    # Wald's tests need none of what reads the rows.

    @cached_property
    def problem(self) -> Problem:
        """The parent's, with its aliased coefficients at zero."""
        return replace(self.fitted.solution.problem, aliased=np.flatnonzero(self.estimate.aliased))

    @property
    def sizes(self) -> Array:
        return self.problem.rows.sizes

    @cached_property
    def _by_deviance(self) -> bool:
        is_plain = not (self.problem.penalties or has_spread(self.fitted))
        return is_plain and abs(self.estimate.criterion) > _HUGE * self.fitted.dispersion

    @cached_property
    def _top(self) -> Point | None:
        """The parent's maximum, if it is an ordinary one from which to start."""
        if self.estimate.limit is not None or self.estimate.rows_on_edge:
            return None
        with np.errstate(all="ignore"):
            top = self.problem.at(self.estimate.beta, Order.CURVATURE)
        if top.curvature is None:
            return None
        magnified = top.curvature.diagonal() * self.estimate.covariance.variances
        return top if magnified.max(initial=0) < _ILL_CONDITIONED else None

    @cached_property
    def may_fork(self) -> bool:
        """Whether a refit may have a higher maximum than the one next to the parent's."""
        if self.family.is_concave or self.family.has_peaks:
            return self.family.has_peaks
        covariance = self.estimate.covariance.scaled(self.fitted.dispersion)
        loose = loosely_determined(self.problem, self.estimate.beta, covariance)
        infinite = ~self.estimate.is_finite & ~self.estimate.aliased
        return bool(len(loose) + infinite.sum() > 1)  # theta alone is not enough

    def each(self, refit: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
        """Many refits. What they share is worked out first, or every thread would do that for itself."""
        _ = self._top, self.sizes, self.may_fork
        return tracked(refit, items, title, self.fitted.cases.rows.n)

    def without(self, dropped: Mask) -> Refit:
        """The sub-model that lacks some coefficients."""
        if not dropped.any():
            return Refit(0.0, self.estimate.beta, solution=self.fitted.solution)
        zeros = np.zeros(len(dropped))
        # An aliased column may now be needed. But a penalty is that of the parent, and so are its columns.
        may_revive = self._has_aliased and not self.problem.penalties
        if not (self.may_fork or may_revive):
            return self.holding(dropped, zeros)
        problem = replace(self.problem, aliased=NONE) if may_revive else self.problem
        refits = self._afresh(problem.holding(dropped, zeros)), self._nearby(dropped, zeros) if self.may_fork else None
        return min(filter(None, refits), key=lambda refit: refit.loss)

    def holding(self, held: Mask, values: Array, start: Array | None = None) -> Refit:
        """The maximum with the `held` parameters at their `values`. Aliased coefficients stay at zero."""
        if found := self._nearby(held, values, start):
            return found
        if start is not None:
            with suppress(ConvergenceError):
                return self._afresh(self.problem.holding(held, values), start)
        return self.afresh(held, values)

    def afresh(self, held: Mask, values: Array) -> Refit:
        """The same by the general engine, from its own starting values."""
        return self._afresh(self.problem.holding(held, values))

    def _afresh(self, problem: Problem, start: Array | None = None) -> Refit:
        solution = solved(problem, self.fitted.model.names, start)
        if self._by_deviance:
            return Refit(solution.deviance - self.fitted.deviance, solution.estimate.beta, solution=solution)
        loss = 2 * (self.estimate.criterion - solution.estimate.criterion)
        return Refit(loss, solution.estimate.beta, solution=solution)

    def solution(self, refit: Refit) -> Solution:
        """For its deviance, its log-likelihood and its rows' predictors."""
        return refit.solution or Solution(self.problem, replace(self.estimate, beta=refit.beta))

    def loglik(self, refit: Refit, penalized: bool = True) -> float:
        if self.family.dispersion is None or not penalized:
            return self.solution(refit).loglik
        return self.fitted.loglik - refit.loss / (2 * self.family.dispersion)

    @np.errstate(all="ignore")
    def _nearby(self, held: Mask, values: Array, start: Array | None = None) -> Refit | None:
        if (top := self._top) is None or top.curvature is None:
            return None
        problem = self.problem.holding(held, values)
        guide, moved = Factorization(top.curvature.restricted(problem.is_free)), problem.placed(top.x)
        nearest = moved - guide.solve(top.curvature.times(moved - top.x))  # the quadratic approximation's maximum
        order = Order.GRADIENT if problem.reuse_below else Order.CURVATURE
        points = (problem.at(problem.placed(guess), order) for guess in (start, nearest, moved) if guess is not None)
        if (point := next((point for point in points if isfinite(point.value)), None)) is None:
            return None
        unit = min(top.unit, self.fitted.dispersion)  # large weights must not loosen the tolerance
        converged = _CONVERGED[problem.is_exact and not problem.reuse_below]
        tolerance = problem.tolerance(unit)._replace(converged=converged, final=None, iterations=_MOST_ITERATIONS)
        result = maximize(problem, point, tolerance, guide)
        if not (result.is_converged and result.factorization.is_definite):
            return None
        found = Refit(2 * (top.value - result.value), result.x, result.point.gradient)
        return replace(found, loss=self.solution(found).deviance - self.fitted.deviance) if self._by_deviance else found

    # Which restrictions the data can test

    @cached_property
    def _null_directions(self) -> Array:
        return np.asarray(np.linalg.qr(self.estimate.null_space * self.sizes[:, None])[0])

    def testable(self, dropped: Mask) -> Array | None:
        """Columns that combine the dropped coefficients into what aliasing leaves estimable; None if that is all."""
        if not self._has_aliased:
            return None
        overlap = self._null_directions[dropped]
        if (largest := np.abs(overlap).max(initial=0)) < 1e-7:
            return None
        return np.asarray(null_space(overlap.T, rcond=1e-7 / largest) * self.sizes[dropped, None])

    def df(self, dropped: Mask) -> int:
        """By how much the rank falls without these coefficients."""
        combinations = self.testable(dropped)
        return int(np.count_nonzero(dropped) if combinations is None else combinations.shape[1])
