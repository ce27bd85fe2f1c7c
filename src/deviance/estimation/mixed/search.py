"""The highest maximum of the marginal likelihood, with zero variances and infinite coefficients reached exactly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from deviance.arrays import Array
from deviance.errors import ConvergenceError
from deviance.estimation.estimate import estimate
from deviance.estimation.mixed.marginal import Curvatures, Evaluation, Marginal
from deviance.estimation.problem import Problem
from deviance.optimize.newton import Result, maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.stopping import Status, Tolerance

if TYPE_CHECKING:
    from deviance.estimation.separation import Recession

CONVERGED = 1e-9  # the last decrement, which is 3e-5 standard errors
_NEARLY = 1e-5  # a solver that is stuck below this decrement is held up only by rounding
_LEVEL = 1e-6  # the decrement at which a drift is looked into
_LOSS = 1e-4  # that a row may have at its limit
_DRIFT = 0.01  # a last step of the coefficients that is longer than this is on its way to a limit
_SURE_DRIFT = 0.2  # even if no row shows which, as when theta vanishes together with the mean
_ITERATIONS = (7, 35, 80)  # for each kind of curvature, before it gives way to the next
_MOST_ROUNDS = 24
_NO_DF = 1e-3  # an axis with fewer degrees of freedom has no variance: the likelihood differs by their square
_RISING = 1e-3  # unless the variance of its levels is above what chance gives, by this share
_HIGHER = 1e-6  # than the best so far, for a maximum to be another
_MARGIN = 6.0  # below the maximum, from where the other parameters might make up the difference
_MANY_DF = 200  # an axis with more is sharply determined
_FEW_DF = 30  # with fewer, the fixed effects can take over what a few large groups say
_HARDLY_DF = 5  # with fewer, the correlations are barely determined
_FAR = 10.0  # along the direction to a limit, from where the solver goes on to it
_SHRUNK = 0.2
_UNEQUAL = 5.0  # times the median level's information, from which the best known one can make a peak of its own
_WIDER = 30.0  # times a variance, which is a start above any such peak
_FACTORS = 4.0 ** np.arange(-8, 9)  # by which a variance is scanned


@dataclass(frozen=True)
class Peak:
    """`objective` is as it has been reduced by the `recession`. If it is no maximum, `step` is where it was heading."""

    objective: Marginal
    evaluation: Evaluation
    iterations: int
    recession: Recession | None = None
    step: Array | None = None

    @property
    def merit(self) -> tuple[bool, float]:
        return self.step is None, self.evaluation.height


def climb(objective: Marginal, x: Array, recession: Recession | None = None, *, is_trial: bool = False) -> Peak | None:
    """The maximum next to x; None if the likelihood is not defined there.

    One loop: maximize, and then go to a limit, or off zero, or on with a costlier curvature, or stop.
    A start that `is_trial` is not worth the costliest.
    """
    first, level, iterations, left_zero = objective.curvatures, _LEVEL * objective.problem.may_diverge, 0, -np.inf
    if not isfinite((point := objective.at(x, Order.CURVATURE)).value):
        return None
    for _ in range(_MOST_ROUNDS):
        most = _ITERATIONS[objective.curvatures]
        result = maximize(
            objective, point, Tolerance(1.0, CONVERGED, level, terms=objective.problem.rows.n, iterations=most)
        )
        if objective.latest.point is not result.point:  # the last trial was refused
            objective.at(result.point.x, Order.GRADIENT)
        found, iterations = objective.latest.evaluation, iterations + result.iterations
        is_done = result.is_converged or (
            result.iterations <= most and result.step.decrement < _NEARLY and result.status is Status.STUCK
        )
        if reduced := _at_limit(objective, found, recession, result):
            objective, point, recession = reduced
            continue
        if is_done and found.height > left_zero + _HIGHER and (changes := _off_zero(found)):
            x, left_zero = found.changed(changes), found.height
        elif is_done:
            if changes := _to_zero(found):
                found = objective.evaluate(found.changed(changes)) or found
            return Peak(objective.but(curvatures=first), found, iterations, recession)
        elif result.status is Status.DRIFTING and level:
            x, level = found.x, 0.0
        elif objective.curvatures + is_trial >= Curvatures.DIFFERENCES or objective.is_running_away(found):
            break
        else:
            x, objective = found.x, objective.but(curvatures=Curvatures(objective.curvatures + 1))
        if not isfinite((point := objective.at(x, Order.CURVATURE)).value):
            break
    return Peak(objective.but(curvatures=first), found, iterations, recession, result.step.change)


def _at_limit(
    objective: Marginal, found: Evaluation, known: Recession | None, result: Result
) -> tuple[Marginal, Point, Recession] | None:
    """Given the modes, it is an ordinary problem, whose directions of recession are also the marginal's."""
    problem, beta = objective.problem, found.conditional.beta
    step = result.step.change[: len(beta)]
    if not (problem.may_diverge and (length := problem.scale.length(step, beta).plain) > _DRIFT):
        return None
    from deviance.estimation.separation import find_recession, with_drift

    recession = find_recession(_given_modes(objective, found), beta, 1.0, _LOSS, is_lenient=False)
    if recession is None or (known and recession.null.shape[1] <= known.null.shape[1]):
        is_level = result.step.decrement < _LEVEL and length > _SURE_DRIFT and not (known and known.drift is not None)
        if not (is_level and (recession := with_drift(problem, known, step))):
            return None
    pivots = recession.pivots(problem.scale.sizes)
    start = recession.drawn_back(beta, pivots)
    expansion = replace(found.conditional.expansion, beta=start)
    reduced = objective.but(problem=problem.at_limit(recession.direction, pivots, start), expansion=expansion)
    point = reduced.at(np.append(start, found.x[len(beta) :]), Order.CURVATURE)
    return (reduced, point, recession) if point.value > found.height - _HIGHER else None


def _to_zero(found: Evaluation) -> dict[int, Array]:
    kept = [leverage.diagonal() >= _NO_DF for leverage in found.leverages]
    return {i: np.diag(1.0 * own) for i, own in enumerate(kept) if found.roots.terms[i].term.is_free and not own.all()}


def _off_zero(found: Evaluation) -> dict[int, Array]:
    """Zero is always a stationary point in θ. It is a maximum only if the likelihood falls with the variance."""
    changes = {}
    for i, (slope, leverage) in enumerate(zip(found.slopes, found.leverages, strict=True)):
        at = np.flatnonzero((df := leverage.diagonal()) < _NO_DF)
        if found.roots.terms[i].term.is_free and len(at) and df[at].min() > 0:
            excess, axes = np.linalg.eigh(2 * slope[np.ix_(at, at)] / np.sqrt(df[at] * df[at, None]))
            if excess[-1] > _RISING:
                levels = found.roots.pattern.shapes[found.roots.terms[i].term.grouping][1]
                changes[i] = np.eye(len(df))
                changes[i][at, at[0]] = axes[:, -1] * np.sqrt(min(excess[-1], 1) * levels / df[at])
    return changes


def highest(objective: Marginal, starts: Sequence[Array]) -> Peak | None:
    """From each start, and then from others around the best maximum for as long as one leads higher."""
    peaks = (climb(objective.but(), x, is_trial=i > 0) for i, x in enumerate(starts))
    if (peak := max(filter(None, peaks), key=lambda peak: peak.merit, default=None)) is None:
        return None
    for _ in range(len(objective.terms) + 1 if peak.step is None else 0):
        least, others = (True, peak.evaluation.height + _HIGHER), _other_starts(peak.objective, peak.evaluation)
        trials = filter(None, (climb(peak.objective.but(), x, peak.recession, is_trial=True) for x in others))
        if (higher := next((trial for trial in trials if trial.merit > least), None)) is None:
            break
        peak = replace(higher, iterations=peak.iterations + higher.iterations)
    return peak


def _other_starts(objective: Marginal, found: Evaluation) -> Iterator[Array]:
    """Groups of very unequal size can give a variance one maximum where the large put it, and one for the small.

    So each axis of each term is tried from its other peaks if all else stayed as it is, and from zero.
    """
    if objective.problem.family.has_peaks:
        yield from _other_coefficients(objective, found)
    for i, (root, leverages) in enumerate(zip(found.roots.terms, found.leverages, strict=True)):
        if (q := len(leverages)) > 1 and leverages.diagonal().min() < _HARDLY_DF and root.is_positive.any():
            # The largest variance may lie along another axis.
            yield found.changed({i: np.diag(root.lengths[0] / root.lengths)})
            yield found.changed({i: np.diag(root.lengths[0] / root.lengths * _SHRUNK ** np.arange(q)[::-1])})
        for j in np.flatnonzero(leverages.diagonal() < _MANY_DF).tolist():
            factors, gains, imbalance = _scan(found, i, j)

            def scaled(factor: float, i: int = i, j: int = j, q: int = q) -> Array:
                return found.changed({i: np.diag(np.where(np.arange(q) == j, np.sqrt(factor), 1))})

            is_peak = (gains[1:-1] > np.maximum(gains[:-2], gains[2:])) & (gains[1:-1] > -_MARGIN)
            yield from (scaled(factor) for factor in factors[1:-1][is_peak] if factor != 1)
            if not root.is_positive[j]:
                yield scaled(factors[len(factors) // 2 + 1])
            elif imbalance > _UNEQUAL and leverages[j, j] < _FEW_DF:
                yield scaled(_WIDER)
            if root.is_positive[j] and (gains[0] > -_MARGIN or (imbalance > _UNEQUAL and leverages[j, j] < _FEW_DF)):
                at_zero = objective.but().evaluate(scaled(0.0))
                is_near = at_zero and imbalance > _UNEQUAL and at_zero.height > found.height - _MARGIN
                if at_zero and (is_near or i not in _off_zero(at_zero)):
                    yield at_zero.x


def _given_modes(objective: Marginal, found: Evaluation) -> Problem:
    effects = objective.pattern.split(found.effects())
    return replace(objective.problem, rows=objective.problem.rows.transformed(lambda block: block.given(effects)))


def _other_coefficients(objective: Marginal, found: Evaluation) -> Iterator[Array]:
    """Given the modes it is an ordinary problem, whose own search may find a higher peak."""
    given, p = _given_modes(objective, found), len(found.score)
    with suppress(ConvergenceError):
        other, own = estimate(given), estimate(given, found.x[:p])
        if other.criterion > own.criterion + _HIGHER:
            beta = other.beta + (_FAR * other.limit.direction if other.limit else 0)
            yield np.append(given.placed(beta), found.x[p:])


def _scan(found: Evaluation, i: int, j: int) -> tuple[Array, Array, float]:
    """Factors of one variance, what each would gain if its levels were independent, and how unequal those are.

    With leverages h, multiplying the variance by 1 + c adds Σ [c v² / (1 + c h) − log(1 + c h)] / 2.
    """
    modes = found.roots.by_term(found.conditional.modes)[i][j]
    leverages = np.clip(1 - found.conditional.variances()[i][j, j], 1e-15, 1 - 1e-15)
    information = np.sort(leverages / (1 - leverages))
    middle = information[(len(modes) - 1) // 2]
    factors = np.append(0, _FACTORS) if found.roots.terms[i].is_positive[j] else _FACTORS / middle
    grown = 1 + (changes := factors[:, None] - 1) * leverages
    gains = (changes * modes**2 / (found.dispersion * grown) - np.log(grown)).sum(axis=1) / 2
    return factors, gains, float(information[-1] / middle)
