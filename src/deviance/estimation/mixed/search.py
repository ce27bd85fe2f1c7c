"""The highest maximum of the marginal likelihood, with zero variances and infinite coefficients reached exactly."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from deviance.arrays import Array
from deviance.estimation.mixed.marginal import Evaluation, Marginal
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
_ITERATIONS = 60  # after which the approximate curvature gives way to the exact one
_MOST_ROUNDS = 24
_NO_DF = 1e-3  # an axis with fewer degrees of freedom has no variance: the likelihood differs by their square
_RISING = 1e-3  # unless the variance of its levels is above what chance gives, by this share
_HIGHER = 1e-6  # than the best so far, for a maximum to be another
_MARGIN = 6.0  # below the maximum, from where the other parameters might make up the difference
_MANY_DF = 200  # an axis with more is sharply determined
_FEW_DF = 30  # with fewer, the fixed effects can take over what a few large groups say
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


def climb(objective: Marginal, x: Array, recession: Recession | None = None) -> Peak | None:
    """The maximum next to x; None if the likelihood is not defined there."""
    level, iterations, left_zero = _LEVEL * objective.problem.may_diverge, 0, -np.inf
    if not isfinite((point := objective.at(x, Order.CURVATURE)).value):
        return None
    for _ in range(_MOST_ROUNDS):
        tolerance = Tolerance(1.0, CONVERGED, level, terms=objective.problem.rows.n, iterations=_ITERATIONS)
        result, exact = maximize(objective, point, tolerance), objective.is_exact
        if result.status is Status.STUCK:
            objective.at(result.point.x, Order.GRADIENT)
        found, iterations = objective.latest, iterations + result.iterations
        is_done = result.is_converged or (result.status is Status.STUCK and result.step.decrement < _NEARLY)
        if _is_drifting(objective, result) and (reduced := _at_limit(objective, found, recession)):
            objective, point, recession = reduced
            continue
        if is_done and found.height > left_zero + _HIGHER and (changes := _off_zero(found)):
            x, left_zero = found.changed(changes), found.height
        elif is_done:
            if changes := _to_zero(found):
                found = objective.evaluate(found.changed(changes)) or found
            return Peak(objective.but(is_exact=False), found, iterations, recession)
        elif result.status is Status.DRIFTING and level:
            x, level = found.x, 0.0
        elif exact:
            break
        else:
            x, objective = found.x, objective.but(is_exact=True)
        if not isfinite((point := objective.at(x, Order.CURVATURE)).value):
            break
    return Peak(objective, found, iterations, recession, result.step.change)


def _is_drifting(objective: Marginal, result: Result) -> bool:
    problem, p = objective.problem, objective.problem.layout.size
    return problem.may_diverge and problem.scale.length(result.step.change[:p], result.x[:p]).plain > _DRIFT


def _at_limit(
    objective: Marginal, found: Evaluation, known: Recession | None
) -> tuple[Marginal, Point, Recession] | None:
    """Given the modes, it is an ordinary problem, whose directions of recession are also the marginal's."""
    from deviance.estimation.separation import find_recession

    problem, beta, effects = objective.problem, found.conditional.beta, objective.pattern.split(found.effects())
    given = replace(problem, rows=problem.rows.transformed(lambda block: block.given(effects)))
    recession = find_recession(given, beta, 1.0, _LOSS, is_lenient=False)
    if recession is None or (known and recession.null.shape[1] <= known.null.shape[1]):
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


def highest(peak: Peak) -> Peak:
    """Groups of very unequal size can give a variance one maximum where the large ones put it, and one for the small."""
    for _ in range(len(peak.objective.terms) + 1):
        objective, found = peak.objective, peak.evaluation
        starts = _other_starts(objective, found) if peak.step is None else ()
        others = filter(None, (climb(objective.but(), x, peak.recession) for x in starts))
        higher = next((other for other in others if other.merit > (True, found.height + _HIGHER)), None)
        if higher is None:
            break
        peak = replace(higher, iterations=peak.iterations + higher.iterations)
    return peak


def _other_starts(objective: Marginal, found: Evaluation) -> Iterator[Array]:
    """Along each axis of each term: from its other peaks if all else stayed as it is, and from zero."""
    for i, (root, leverages) in enumerate(zip(found.roots.terms, found.leverages, strict=True)):
        for j in np.flatnonzero(leverages.diagonal() < _MANY_DF):
            factors, gains, imbalance = _scan(found, i, j)

            def scaled(factor: float, i: int = i, j: int = j, q: int = len(leverages)) -> Array:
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
