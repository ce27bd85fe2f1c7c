"""Refits of a fit's own rows with some parameters held, which is what profiles, tests and searches are made of.

A refit climbs from the maximum of the parent's quadratic approximation, on the parent's own design.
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
from deviance.design.information import Factorization, Information
from deviance.engine.objective import Firth, Need, Objective, Point
from deviance.engine.rows import Rows
from deviance.engine.ruler import Ruler
from deviance.engine.solver import Outcome, Stopping, maximize
from deviance.errors import ConvergenceError
from deviance.inference.fitted import Fitted, Solution
from deviance.inference.parameters import has_spread
from deviance.inference.progress import tracked

T = TypeVar("T")
R = TypeVar("R")

# The climb stops this far below the top, in units of the dispersion, and the step not taken gives the rest.
# If that step is Newton's, the error left is about the 3/2 power of this.
_STOPPING = {True: Stopping(5e-6, is_rough=True, iterations=50), False: Stopping(1e-8, is_rough=True, iterations=50)}
_STIFFNESS = 1e30
# Beyond this magnification of rounding, only the general engine's conditioned designs are accurate.
_ILL_CONDITIONED = 1e10
# From this many cells in the design, the parent's information is a cheaper guide than a new one.
_LARGE = 100_000


@dataclass(frozen=True)
class Refit:
    """`loss` is twice the fall of the objective: the rise in deviance, or in -2 log-likelihood at a dispersion of 1.

    `score` is that of all parameters, if it is known. There is a `solution` if the general engine was needed.
    """

    loss: float
    beta: Array
    score: Array | None = None
    solution: Solution | None = None


class _Held(Objective):
    """An objective whose `held` parameters feel no pull and are too stiff to move, so the design stays as it is."""

    def __init__(self, inner: Objective, held: Mask, stiffness: Array) -> None:
        vars(self).update(vars(inner))
        self.inner, self.is_exact = inner, inner.is_exact
        self.final_need = Need.OBSERVED  # no standard errors are wanted
        self.is_free, self.ridge = ~held, held * stiffness
        self._ridge_matrix = None if len(self.layout.absorbed) else np.diag(self.ridge)

    def stiffened(self, information: Information) -> Information:
        if self._ridge_matrix is not None:
            return Information(self.layout, information.core + self._ridge_matrix)
        return information.adjusted(ridge=self.ridge)

    def at(self, beta: Array, need: Need) -> Point:
        point = self.inner.at(beta, need)
        self.last_score, point.score = point.score, point.score * self.is_free
        if point.information:
            point.information = self.stiffened(point.information)
        return point


class Refitter:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.family, self.estimate = fitted, fitted.family, fitted.estimate
        self.is_firth = fitted.specification.method == "firth"
        self._used, self._has_aliased = ~self.estimate.aliased, bool(self.estimate.aliased.any())
        self._is_large = fitted.cases.rows.n * np.count_nonzero(self._used) > _LARGE and not self.is_firth
        # Under huge counts, say, the objective is so large that a difference of two has few digits left.
        is_plain = not (self.is_firth or has_spread(fitted))
        self._by_deviance = is_plain and abs(self.estimate.value) > 1e7 * fitted.dispersion

    # Wald's tests need none of what reads the rows.

    @cached_property
    def _source(self) -> Rows:
        return self.fitted.solution.source

    @cached_property
    def sizes(self) -> Array:
        return self._source.sizes()

    @cached_property
    def _objective(self) -> Objective:
        rows = (
            self._source.transformed(lambda block: block.restricted(self._used)) if self._has_aliased else self._source
        )
        return (Firth if self.is_firth else Objective)(rows, self.family)

    @cached_property
    def _ruler(self) -> Ruler:
        return Ruler.of(self.sizes[self._used], self._objective.layout.slices, self.family)

    @cached_property
    def _top(self) -> Point | None:
        """The parent's maximum, if it is an ordinary one from which to climb directly."""
        if self.estimate.limit is not None or self.estimate.rows_on_edge:
            return None
        with np.errstate(all="ignore"):
            top = self._objective.at(self.estimate.beta[self._used], Need.OBSERVED)
        if top.information is None:
            return None
        magnified = top.information.diagonal() * self.estimate.covariance.variances[self._used]
        return top if magnified.max(initial=0) < _ILL_CONDITIONED else None

    def each(self, refit: Callable[[T], R], items: Sequence[T], title: str) -> list[R]:
        """Many refits. What they share is worked out first, or every thread would do that for itself."""
        _ = self._top, self._ruler
        return tracked(refit, items, title, self.fitted.cases.rows.n)

    def without(self, dropped: Mask) -> Refit:
        """The sub-model that lacks some coefficients."""
        if not dropped.any():
            return Refit(0.0, self.estimate.beta, solution=self.fitted.solution)
        zeros = np.zeros(len(dropped))
        if self.family.has_peaks:  # it may have a higher peak than the one next to the parent's
            refits = self.afresh(dropped, zeros), self._climb(dropped, zeros, None)
            return min(filter(None, refits), key=lambda refit: refit.loss)
        if self._has_aliased and not self.is_firth:  # an aliased column may now be needed
            return self.afresh(dropped, zeros)
        return self.holding(dropped, zeros)

    def holding(self, held: Mask, values: Array, start: Array | None = None) -> Refit:
        """The maximum with the `held` parameters at their `values`. Aliased coefficients stay at zero."""
        if found := self._climb(held, values, start):
            return found
        if self.is_firth:
            raise ConvergenceError(
                "Firth's penalized likelihood could not be maximized with a coefficient held. "
                "Centre and scale the predictors, or use Wald's intervals and tests."
            )
        return self.afresh(held | self.estimate.aliased, np.where(held, values, 0.0), start)

    def afresh(self, held: Mask, values: Array, start: Array | None = None) -> Refit:
        """By the general engine, from its own starting values unless there is a `start`."""
        solution = None
        if start is not None and self.estimate.limit is None:
            with suppress(ConvergenceError):
                solution = self.fitted.restricted(~held, values, start[~held])
        solution = solution or self.fitted.restricted(~held, values)
        beta = values.copy()
        beta[~held] = solution.estimate.beta
        if self._by_deviance:
            return Refit(solution.deviance - self.fitted.deviance, beta, solution=solution)
        return Refit(2 * (self.estimate.value - solution.estimate.value), beta, solution=solution)

    def solution(self, refit: Refit) -> Solution:
        """For its deviance, its log-likelihood and its rows' predictors."""
        return refit.solution or Solution(self.family, self._source, replace(self.estimate, beta=refit.beta))

    def loglik(self, refit: Refit) -> float:
        if self.family.dispersion is None:
            return self.solution(refit).loglik
        return self.fitted.loglik - refit.loss / (2 * self.family.dispersion)

    def _climb(self, held: Mask, values: Array, start: Array | None) -> Refit | None:
        if (top := self._top) is None or top.information is None:
            return None
        used, values = self._used, values[self._used]
        with np.errstate(all="ignore"):
            objective = _Held(self._objective, held[used], _STIFFNESS * np.abs(top.information.diagonal()))
            guide = Factorization(objective.stiffened(top.information))
            # A stiff spring, stretched to the held values, drags the others to their new optimum.
            nearest = top.beta + guide.solve(objective.ridge * (values - top.beta))
            for guess in (nearest, top.beta) if start is None else (start[used], nearest, top.beta):
                beta = np.where(objective.is_free, guess, values)
                point = objective.at(beta, Need.SCORE if self._is_large else Need.OBSERVED)
                if isfinite(point.value):
                    break
            else:
                return None
            cost, stopping = 3.0 if self._is_large else 1.0, _STOPPING[objective.is_exact and not self._is_large]
            unit = min(top.spread, self.fitted.dispersion)  # large weights must not loosen the tolerance
            ascent = maximize(objective, point, self._ruler, stopping, cost=cost, rough=guide, spread=unit)
        if ascent.outcome is not Outcome.CONVERGED or not ascent.factorization.is_definite:
            return None
        beta, score = np.zeros((2, len(used)))
        beta[used], score[used] = np.where(objective.is_free, ascent.beta, values), objective.last_score
        found = Refit(2 * (top.value - ascent.point.value) - ascent.path[-1].decrement, beta, score)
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
