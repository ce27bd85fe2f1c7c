"""From one start to a supremum: solve, diagnose what stopped the solver, reduce the problem, and solve again."""

from __future__ import annotations

from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from deviance.arrays import Array, magnitude
from deviance.design.information import Factorization
from deviance.estimation.boundary import follow_barrier, is_at_boundary
from deviance.estimation.problem import Problem
from deviance.optimize.newton import Result, maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.stopping import Status

if TYPE_CHECKING:
    from deviance.estimation.separation import Recession

# The attempts to explain a drift, in units of the dispersion: the decrement at which the solver stops for it, and
# the most that a row may lose at its limit. In the last, the solver goes on for as long as it can.
_ATTEMPTS = ((1e-6, 1e-4), (1e-8, 1e-6), (1e-11, 1e-9), (0.0, 1e-9))
# A concave likelihood has no plateau to be taken for a limit, so a drift can be explained as soon as it shows.
_EARLY_DRIFT = 0.03
_MOST_ROUNDS = 16  # each enlarges the recession or uses up an attempt
_DRIFT_DIGITS = 12  # a drift is stopped short of its end, so fewer show that rounding is what levels it off
_LOST_SHARE = 1e-11  # of its value, by which rounding may put a limit below the point at hand
_LOST_UNITS = 1e-8  # and besides, since the value can be zero


@dataclass(slots=True)
class Supremum:
    """The solver's last result. Under a `recession`, the estimate is the limit of `result.x` along it."""

    problem: Problem  # as it has been reduced
    result: Result
    unit: float
    interior: Array  # a point well inside the valid region
    iterations: int = 0
    recession: Recession | None = None
    rows_on_boundary: int = 0

    @property
    def is_regular(self) -> bool:
        return self.result.is_converged and not (self.recession or self.rows_on_boundary)


def solve(
    problem: Problem, point: Point, unit: float, guide: Factorization | None = None, interior: Array | None = None
) -> Supremum:
    """The supremum that is reached from a point with a finite value, or the last result if there is none."""
    interior, iterations, attempt, recession = point.x if interior is None else interior, 0, 0, None
    level = _EARLY_DRIFT if problem.family.is_canonical and problem.family.dispersion else _ATTEMPTS[0][0]
    for _ in range(_MOST_ROUNDS):
        result, on_boundary = maximize(problem, point, problem.tolerance(unit, level * problem.may_diverge), guide), 0
        iterations += result.iterations
        if is_at_boundary(problem, result, interior):
            result, on_boundary = follow_barrier(problem, interior, unit)
            iterations += result.iterations
        found = Supremum(problem, result, unit, interior, iterations, recession, on_boundary)
        is_unexplained = recession is None and len(problem.receding)  # levels were counted, and have no cone yet
        if (result.is_converged and not (on_boundary or is_unexplained)) or not problem.may_diverge:
            break
        if (larger := _diagnosed(found, attempt)) and (reduced := _reduced(found, larger)):
            recession, (problem, point, interior) = larger, reduced
        elif result.status in (Status.CONVERGED, Status.STUCK) or attempt + 1 == len(_ATTEMPTS):
            break
        else:
            attempt, point = attempt + 1, problem.at(result.x, Order.CURVATURE)
        if not isfinite(point.value):  # a result from the boundary need not have a finite information
            break
        level = _ATTEMPTS[attempt][0]
    is_drift = recession is not None and recession.drift is not None
    if is_unexplained or is_unbounded(found.problem, result, is_drift=is_drift):
        result.status = Status.STUCK
    return found


def is_unbounded(problem: Problem, result: Result, digits: int = 15, is_drift: bool = False) -> bool:
    """Where the spread is estimated and a mean is known to more digits than it has, only rounding made the peak."""
    if len(problem.predictors) == 1:
        return False
    at, sizes = problem.layout.slices[0], problem.scale.sizes
    errors = np.sqrt(result.factorization.inverse.variances[at]) * sizes[at]
    if is_drift:  # one row's mean may be all that is known so well
        errors, digits = sizes[at] / np.sqrt(np.abs(result.factorization.information.diagonal()[at])), _DRIFT_DIGITS
    return bool(errors[errors > 0].min(initial=np.inf) < 10.0**-digits * magnitude(result.x[at] * sizes[at]))


def _diagnosed(found: Supremum, attempt: int) -> Recession | None:
    """A larger recession than the known one, if there is such."""
    from deviance.estimation.separation import find_recession, with_drift

    problem, known, result = found.problem, found.recession, found.result
    larger = find_recession(problem, result.x, found.unit, _ATTEMPTS[attempt][1], attempt == len(_ATTEMPTS) - 1)
    if larger and not (known and larger.null.shape[1] <= known.null.shape[1]):
        return larger
    if attempt == len(_ATTEMPTS) - 2 and result.status is Status.DRIFTING and not (known and known.drift is not None):
        return with_drift(problem, known, result.step.change)
    return None


def _reduced(found: Supremum, recession: Recession) -> tuple[Problem, Point, Array] | None:
    """What a recession leaves to estimate, with a start and an interior point. None if its limit is lower."""
    problem, beta, value = found.problem, found.result.x, found.result.value
    pivots = recession.pivots(problem.scale.sizes)
    for start in recession.drawn_back(beta, pivots), beta:
        reduced = problem.at_limit(recession.direction, pivots, start)
        point = reduced.at(start, Order.CURVATURE)
        if point.value >= value - _LOST_SHARE * abs(value) - _LOST_UNITS * found.unit:
            interior = start + recession.drawn_back(found.interior - start, pivots) if problem.bounds else start
            is_valid = problem.bounds and isfinite(reduced.at(interior := reduced.placed(interior), Order.VALUE).value)
            return reduced, point, interior if is_valid else start
    return None
