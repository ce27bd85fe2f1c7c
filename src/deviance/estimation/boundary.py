"""A maximum on the boundary of the valid region, such as a probability of exactly 1 under the log link."""

from __future__ import annotations

from dataclasses import replace
from math import isfinite

import numpy as np

from deviance.arrays import Array
from deviance.design.information import Factorization
from deviance.estimation.penalties import Barrier
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.optimize.newton import Result, maximize
from deviance.optimize.objective import Order
from deviance.optimize.stopping import Status, Tolerance

_STRENGTHS = 10.0 ** -np.arange(1, 14, 1.5)  # in units of the dispersion; each maximum is a close start for the next
_WEAK = 1e-6  # a barrier no stronger than this moves no estimate noticeably
_ACCURACY = 1e-3  # of each maximum on the way, as a share of the strength
_MOST_RESTARTS = 10  # at one strength, while steps are blocked but still gain
# Distances from the boundary are shares of a typical row's at the start.
_NEAR = 1e-2  # a row that is farther is not on it
_TOUCHING = 1e-7  # with a row this near, the solver may have stopped only because its steps were cut short
_ON = 1e-11  # rounding keeps a row from coming nearer
_CLOSING = 0.25  # a row is on the boundary if the second half of the path leaves at most this share of its distance


def _distances(problem: Problem, beta: Array, block: Block) -> Array:
    eta, (low, high) = block.eta(problem.family, beta)[0], problem.family.bounds
    return np.broadcast_to(np.minimum(eta - low, high - eta), block.n)


def _nearest(problem: Problem, beta: Array) -> float:
    return float(min(problem.rows.each(lambda block: _distances(problem, beta, block).min())))


def _reach(problem: Problem, interior: Array) -> float:
    return float(np.median(_distances(problem, interior, problem.rows.pool)))


def is_at_boundary(problem: Problem, result: Result, interior: Array) -> bool:
    """Whether that is what stopped the solver. The barrier can be followed only with an exact curvature."""
    if not (problem.bounds and problem.is_exact):
        return False
    return result.status is Status.BLOCKED or _nearest(problem, result.x) < _TOUCHING * _reach(problem, interior)


def follow_barrier(problem: Problem, interior: Array, unit: float) -> tuple[Result, int]:
    """The end of the maxima under an ever weaker barrier, and the number of rows that are on the boundary there."""
    reach, path, guide, iterations = _reach(problem, interior), [interior], None, 0
    for strength in _STRENGTHS:
        barrier = Barrier(problem.weight * strength * unit / problem.typical_weight, reach)
        tolerance = Tolerance(unit, _ACCURACY * strength, terms=problem.rows.n)
        found = _under_barrier(problem.penalized(barrier), path[-1], tolerance, guide)
        iterations += found.iterations
        if not found.is_converged and strength < _WEAK / 30:
            break  # distances are down to the rounding of the predictors
        last, guide = found, found.factorization
        path.append(last.point.x)
        if strength < _WEAK and _nearest(problem, path[-1]) < _ON * reach:
            break

    def closing_in(block: Block) -> float:
        halfway, now = (_distances(problem, beta, block) for beta in (path[len(path) // 2], path[-1]))
        return block.total(1.0 * (now < np.minimum(_CLOSING * halfway, _NEAR * reach)))

    on_boundary = int(problem.rows.total(closing_in))
    point = problem.at(path[-1], Order.FINAL if on_boundary else Order.CURVATURE)
    if point.curvature is None or not isfinite(point.value):
        return replace(last, status=Status.STUCK), 0
    if not on_boundary:
        found = maximize(problem, point, problem.tolerance(unit))
        return replace(found, iterations=iterations + found.iterations), 0
    if not (factorization := Factorization(point.curvature)).is_definite:
        factorization = last.factorization  # a row on the boundary can have a negative observed information
    if not last.is_converged:
        return Result(Status.DRIFTING, point, last.step, factorization, iterations), on_boundary
    no_step = last.step._replace(change=0 * point.x, decrement=0.0)  # it might cross the boundary
    return Result(Status.CONVERGED, point, no_step, factorization, iterations), on_boundary


def _under_barrier(problem: Problem, beta: Array, tolerance: Tolerance, guide: Factorization | None) -> Result:
    """A first step with the stronger barrier's curvature lands near the new maximum. Its own would overshoot."""
    point = problem.at(beta, Order.GRADIENT if guide else Order.CURVATURE)
    for _ in range(_MOST_RESTARTS):
        result = maximize(problem, point, tolerance, guide)
        if result.status is not Status.BLOCKED or not result.point.value > point.value:
            break
        point = result.point
    return result
