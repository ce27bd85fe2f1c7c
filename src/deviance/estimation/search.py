"""Where the solver starts: from the fit to a pilot sample, and from several places if there may be several maxima."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf, isfinite

import numpy as np

from deviance.arrays import Array
from deviance.errors import ConvergenceError
from deviance.estimation.penalties import Ridge
from deviance.estimation.problem import Problem
from deviance.estimation.recovery import Supremum, solve
from deviance.estimation.restarts import loosely_determined, scattered_starts, sloped_starts
from deviance.estimation.starts import Scoring, family_starts
from deviance.optimize.newton import Result, maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.stopping import Status, Tolerance

PILOT_FROM_ROWS = 8_000  # on fewer, a pass over all rows costs little more than its calls
_PILOT_SHARE = 1 / 32  # the pilot's fit then costs a fraction of one pass
_MOST_SHARE = 1 / 8  # and never as much as it saves
_LEAST_PILOT = 4096  # rows; fewer would be no quicker
_MOST_PILOT = 300_000  # rows; more would bring the start little nearer
_ROWS_EACH = 40  # for each coefficient, which make the pilot's information a good guide
_LEAST_ROWS_EACH = 12  # with fewer it is of no use
_LEAST_ROWS_A_LEVEL = 100  # among thousands of levels with fewer, some are always far off, and set the pace
_MARGIN = 0.5  # in units of the dispersion: a rough maximum that is lower by more will not become the highest
_PILOT_MARGIN = 10.0  # the same for a pilot, whose heights are only estimates
_ROUGH = 0.01  # share of the margin to which maxima are located
_ROUGH_ITERATIONS = 40  # a start that needs more is on its way to a limit, or to nothing
_MOST_SOLVED = 3  # maxima, since a limit is costly to solve
_MOST_SCATTERINGS = 3  # of starts around the highest maximum, while they find a higher one
_SHARP = 1.0  # the most that a standard error may move a predictor at a maximum that a pilot is trusted with
_DISTINCT = 0.2  # the relative distance between two maxima that are not the same


def pilot_of(problem: Problem) -> Problem:
    """The problem on a few percent of a large table, which gives a close start and a rough information; or itself."""
    if (n := problem.rows.n) < PILOT_FROM_ROWS:
        return problem
    width, levels = problem.layout.size, 0 if problem.rows.is_streamed else len(problem.layout.absorbed)
    size = min(max(min(n * _PILOT_SHARE, _MOST_PILOT), _ROWS_EACH * width, _LEAST_PILOT), n * _MOST_SHARE)
    is_enough = size >= max(_LEAST_ROWS_EACH * width, _LEAST_ROWS_A_LEVEL * levels)
    return problem.on_sample(problem.rows.sample(int(size))) if is_enough else problem


def search(problem: Problem, start: Array | None, scoring: Scoring | None = None) -> Supremum:
    """The highest supremum that is found, or that next to a valid `start`. `scoring` is the pilot's, if known."""
    found: list[Supremum] = []
    if len(problem.layout.absorbed):
        from deviance.estimation.separation import with_levels_counted

        problem = with_levels_counted(problem)
    if start is not None and isfinite((point := problem.at(problem.placed(start), Order.CURVATURE)).value):
        return solve(problem, point, point.unit)
    if (pilot := scoring.problem if scoring and not problem.has_fixed else pilot_of(problem)) is not problem:
        found, scoring = _from_pilot(problem, pilot, scoring), None
        found.sort(key=_merit, reverse=True)
        if found and _is_conclusive(problem, found):
            return found[0]
    first, *others = _first_points(problem, scoring)
    if not isfinite(first.value):
        raise ConvergenceError("The likelihood overflows at the start. Rescale the response or the offset.")
    if problem.family.is_concave:
        return solve(problem, first, first.unit)
    peaks, unit = local_maxima(problem, [first, *others], _MARGIN, _MOST_SCATTERINGS)
    least = -inf  # set only by a solved maximum, since the highest may prove unbounded
    for peak in peaks:
        if peak.value >= least:
            found.append(solved := solve(problem, peak.point, first.unit, peak.factorization, first.x))
            least = max(least, solved.result.value - _MARGIN * unit if solved.result.is_converged else -inf)
    if least == -inf:
        found.append(solve(problem, first, first.unit))
    return max(found, key=_merit)


def _merit(found: Supremum) -> tuple[bool, float]:
    return found.result.is_converged, found.result.value


def _is_conclusive(problem: Problem, found: list[Supremum]) -> bool:
    """A sample cannot tell a limit from a plateau, or be sure to show every maximum among several of like height.

    So the first of those that it led to must be sharp, and on all rows each other must be the same or far lower.
    """
    first = found[0]
    gaps = [(first.result.value - other.result.value) / first.unit for other in found[1:]]
    if problem.family.is_concave:
        return first.result.is_converged
    if not first.is_regular or not all(abs(gap) < _ROUGH * _MARGIN or gap > _PILOT_MARGIN for gap in gaps):
        return False
    covariance = first.result.factorization.inverse.scaled(first.unit)
    return not len(loosely_determined(problem, first.result.x, covariance, _SHARP))


def _first_points(problem: Problem, scoring: Scoring | None) -> list[Point]:
    if scoring and scoring.is_safe(point := problem.at(problem.placed(scoring.beta), Order.CURVATURE)):
        return [point]
    best, *others = family_starts(problem)
    if problem.family.is_concave or len(problem.predictors) > 1:  # the first predictor is then seldom the one in doubt
        later = slice(problem.layout.slices[0].stop, None)
        others = [start for start in others if not np.allclose(start[later], best[later])][:1]
    return [problem.at(start, Order.CURVATURE) for start in (best, *others)]


def local_maxima(problem: Problem, points: list[Point], margin: float, scatterings: int) -> tuple[list[Result], float]:
    """The highest few that are distinct, roughly located and in order; and the unit of their values."""
    unit, found = points[0].unit, list[Result]()

    def try_from(points: Iterable[Point]) -> None:
        tolerance = Tolerance(unit, _ROUGH * margin, terms=problem.rows.n, iterations=_ROUGH_ITERATIONS)
        found.extend(maximize(problem, point, tolerance) for point in points if isfinite(point.value))
        found.sort(key=lambda result: -result.point.value)

    try_from(points)
    unit = min(unit, found[0].point.unit)  # an estimated dispersion is smaller than it seemed at the start
    try_from(problem.at(start, Order.CURVATURE) for start in sloped_starts(problem, found[0].x))
    for _ in range(scatterings):
        best = found[0]
        starts = scattered_starts(problem, best.point.x, best.factorization.inverse.scaled(unit))
        try_from(problem.at(start, Order.CURVATURE) for start in starts)
        if found[0].point.value < best.point.value + 2 * _ROUGH * unit:
            break
    kept: list[Result] = []
    for result in found:
        is_level = kept and kept[-1].value - result.value < _ROUGH * margin * unit  # as all along one asymptote
        if not is_level and all(problem.scale.length(result.x - one.x, one.x).relative > _DISTINCT for one in kept):
            kept.append(result)
    return kept[:_MOST_SOLVED], unit


def _from_pilot(problem: Problem, pilot: Problem, scoring: Scoring | None) -> list[Supremum]:
    """The suprema that the pilot's maxima lead to."""
    if problem.is_quadratic:
        point = problem.at(scoring.beta if scoring else family_starts(pilot)[0], Order.CURVATURE)
        return [solve(problem, point, point.unit)] if isfinite(point.value) else []
    points = _first_points(pilot, scoring)
    if not isfinite(points[0].value):
        return []
    if ridge := _ridge(pilot, points[0]):
        pilot = pilot.penalized(ridge)
        first, *others = points  # at its centre, the ridge adds only curvature
        first.curvature = first.curvature and first.curvature.ridged(ridge.diagonal(len(first.x)))
        points = [first, *(pilot.at(point.x, Order.CURVATURE) for point in others)]
    peaks, pilot_unit = local_maxima(pilot, points, _PILOT_MARGIN, 0)
    found, unit = [], points[0].unit * problem.weight / pilot.weight
    for result in peaks:
        if result.status is Status.BLOCKED or result.value < peaks[0].value - _PILOT_MARGIN * pilot_unit:
            continue
        guide = result.factorization if result.is_converged and result.factorization.is_definite else None
        point = problem.at(result.x, Order.GRADIENT if guide and problem.reuse_below else Order.CURVATURE)
        # Far below the pilot's promise, rows that it missed are fitted wildly, and a fresh start is quicker.
        if point.value > result.point.value - abs(result.point.value) - problem.rows.n * unit:
            found.append(solve(problem, point, unit, guide))
    return found


def _ridge(pilot: Problem, start: Point) -> Ridge | None:
    """A pull on each sparse column, so that levels that are rare in the sample stay at their start.

    It is worth a quarter of a row; or, where a row says little, as of a rare event, a prior of variance 1/2.
    """
    assert start.curvature is not None
    sizes, slices, is_unitless = pilot.scale
    strength, per_row = np.zeros(len(sizes)), np.abs(start.curvature.diagonal()) / (sizes**2 * pilot.rows.n)
    for design, at, unitless in zip(pilot.rows.pool.designs, slices, is_unitless, strict=True):
        for positions, part in design.parts:
            strength[at][positions] = part.is_sparse * max(per_row[at].max() / 4, 2 * start.unit * unitless)
    columns = np.flatnonzero(strength)
    return Ridge(columns, (strength * sizes**2)[columns], start.x[columns]) if len(columns) else None
