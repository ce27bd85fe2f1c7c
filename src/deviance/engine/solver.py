"""One damped Newton solver.

Where the information costs much more than the score, an older one (or a sample's) is kept and corrected
by secant updates, for as long as that converges quickly. The last point always has the exact one.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isfinite, log, sqrt
from typing import TypeAlias

import numpy as np

from deviance.arrays import Array, dot
from deviance.design.information import Factorization
from deviance.engine.objective import Need, Objective, Point
from deviance.engine.ruler import Movement, Ruler

MAX_ITERATIONS = 150
# From this cost of a pass with the information, in passes without it, it pays to do without where possible.
COSTLY = 1.5

# A step that changes no linear predictor by more than this leaves standard errors right to about 1e-7.
_SETTLED = 3e-7
# Relative to the coefficients, a step this small may be nothing but rounding.
_ROUNDING = 1e-9


class Outcome(Enum):
    CONVERGED = auto()
    DRIFTING = auto()  # the likelihood has levelled off, but the coefficients keep moving
    BLOCKED = auto()  # steps keep running into the edge of the valid region
    STUCK = auto()


@dataclass(frozen=True)
class Iterate:
    beta: Array
    value: float
    decrement: float


@dataclass
class Ascent:
    """Where the solver stopped: at `point`, from which `step` is the Newton step not yet taken."""

    outcome: Outcome
    point: Point
    step: Array
    factorization: Factorization
    spread: float
    path: list[Iterate]

    @property
    def value(self) -> float:
        return self.point.value + (dot(self.step, self.point.score) / 2 if self.outcome is Outcome.CONVERGED else 0.0)

    @property
    def beta(self) -> Array:
        return self.point.beta + self.step if self.outcome is Outcome.CONVERGED else self.point.beta


# A step, the fall of the score along it, and their product.
_Secant: TypeAlias = tuple[Array, Array, float]


def _with_secant(secants: list[_Secant], old: Point, new: Point) -> list[_Secant]:
    s, y = new.beta - old.beta, old.score - new.score
    return [*secants[-7:], (s, y, product)] if (product := dot(s, y)) > 0 else secants


def _newton_step(factorization: Factorization, secants: list[_Secant], score: Array) -> Array:
    """Under a factorized information that the secants since it was formed correct (L-BFGS)."""
    if not secants:
        return factorization.solve(score)
    s, y, product = secants[-1]
    alpha = dot(s, score) / product
    step = _newton_step(factorization, secants[:-1], score - alpha * y)
    return np.asarray(step + (alpha - dot(y, step) / product) * s)


@dataclass(frozen=True)
class Stopping:
    """Thresholds for the Newton decrement, score @ inverse information @ score, in units of the dispersion.

    The decrement is the squared distance from the maximum in standard errors, so it has no units.
    """

    converged: float
    drifting: float = 1e-6
    is_rough: bool = False  # only the height of the peak matters
    iterations: int = MAX_ITERATIONS

    @staticmethod
    def for_rows(n: int) -> Stopping:
        """Standard errors shrink with n, so the same accuracy allows a larger decrement."""
        return Stopping(min(1e-20 * max(n, 100) ** 2, 1e-9))


def maximize(
    objective: Objective,
    point: Point,
    ruler: Ruler,
    stopping: Stopping,
    *,
    cost: float = 1.0,
    rough: Factorization | None = None,
    spread: float | None = None,
) -> Ascent:
    """Climb from a point that has its information, or for which a `rough` one and a `spread` are given.

    `cost` is that of a pass with the information, in passes without it.
    """
    factorization = Factorization(point.information) if point.information else rough
    assert factorization is not None
    secants: list[_Secant] = []
    unit = spread = point.spread if spread is None else spread
    is_final, is_quadratic = point.need is objective.final_need, objective.is_quadratic
    has_choice = cost >= COSTLY or objective.final_need is not Need.OBSERVED
    may_shake = len(ruler.slices) > 1 and not ruler.unitless[0]
    was_concave, blocked, path = True, 0, []
    last_decrement = last_move = inf
    while True:
        step = _newton_step(factorization, secants, point.score)
        move = ruler.measure(step, point.beta)
        if is_damped := not (is_quadratic or (factorization.is_definite and move.excess <= 1)):
            step, move = _damped(factorization, point, ruler, spread)
        if point.need is Need.OBSERVED:
            was_concave = not is_damped
        decrement = max(dot(step, point.score), 0.0)
        path.append(Iterate(point.beta, point.value, decrement))

        target, grain = stopping.converged * unit, _grain(factorization, point.beta) if may_shake else 0.0
        is_settled = (
            (decrement <= target and (stopping.is_rough or move.plain <= _SETTLED))
            or (move.relative < _ROUNDING and _is_noise(objective, move, decrement, last_decrement, spread))
            or decrement < grain < 1e-2 * spread
            or (is_quadratic and _is_last_step(factorization, decrement, point.value))
        )
        level = (max(stopping.drifting, 1e-15) if is_damped else stopping.drifting) * spread
        is_level = decrement < level and point.information is not None
        if is_settled and (is_final or stopping.is_rough):
            outcome = Outcome.CONVERGED if stopping.is_rough or (was_concave and not is_damped) else Outcome.DRIFTING
            break
        if blocked >= 4 or (is_level and (is_damped or move.plain > max(1e-4, 0.3 * last_move))):
            outcome = Outcome.BLOCKED if blocked >= 4 else Outcome.DRIFTING
            break
        if len(path) > stopping.iterations or not isfinite(decrement):
            outcome = Outcome.STUCK
            break

        need = Need.SCORE if is_quadratic and is_final else objective.final_need
        if has_choice and not (is_settled or (is_quadratic and is_final)):
            need = _next_need(objective, point, decrement, last_decrement, move, target, 0 if is_damped else cost)
        noise = 1e-10 * (abs(point.value) + objective.rows.n * spread) + (grain and sqrt(min(grain, spread) * spread))
        trial, was_blocked = _line_search(objective, point, step, decrement, move, need, noise, cost)
        if trial is None:
            outcome = Outcome.BLOCKED if was_blocked else Outcome.DRIFTING if is_level else Outcome.STUCK
            break

        if trial.information:
            factorization = Factorization(trial.information)
            unit = unit if stopping.is_rough else trial.spread
        is_newton = is_quadratic or (trial.information and objective.is_exact)
        secants = [] if is_newton else _with_secant(secants, point, trial)
        blocked = blocked + 1 if was_blocked else blocked and blocked - 1
        is_final = trial.need is objective.final_need or (is_quadratic and is_final)
        point, last_decrement, last_move = trial, decrement, move.plain
    return Ascent(outcome, point, step, factorization, spread, path)


def _is_last_step(factorization: Factorization, decrement: float, value: float) -> bool:
    """One step on a quadratic is exact, unless it is so long that its rounding, or that of the value, would show."""
    is_short = decrement < -0.01 * value or (decrement < -0.2 * value and factorization.magnification() < 1e4)
    return is_short and factorization.is_definite


def _grain(factorization: Factorization, beta: Array) -> float:
    """The decrement that the rounding of the first predictor leaves. A huge mean shakes its dispersion by this."""
    information = factorization.information
    at = information.layout.slices[0]
    return 1e-31 * dot(beta[at] * beta[at], np.abs(information.diagonal()[at]))


def _is_noise(objective: Objective, move: Movement, decrement: float, last: float, spread: float) -> bool:
    """Whether a tiny step is only rounding: it has stopped shrinking, and there is nothing real left to gain."""
    has_stalled = decrement > last / 4 or move.relative < 1e-15
    return has_stalled and (objective.may_fit_exactly or decrement < 1e-4 * spread)


def _damped(factorization: Factorization, point: Point, ruler: Ruler, spread: float) -> tuple[Array, Movement]:
    """Levenberg's step. It shortens the directions in which the likelihood is flat, and leaves the others."""
    metric = ruler.metric(point.beta)
    # With this much damping, the step is about as long as is allowed even where there is no curvature at all.
    enough = sqrt(np.sum(point.score[metric > 0] ** 2 / metric[metric > 0])) + 1e-14 * spread
    for share in (1e-3, 3e-2, 1, 30):
        step = Factorization(factorization.information.adjusted(ridge=share * enough * metric)).solve(point.score)
        if (move := ruler.measure(step, point.beta)).excess <= 1:
            break
    return step, move


def _next_need(
    objective: Objective, point: Point, decrement: float, last: float, move: Movement, target: float, cost: float
) -> Need:
    """Choose what to compute at the next point, from how fast the decrement is falling."""

    def passes(rate: float, shrunk: float = 1.0) -> float:
        """Those still needed at a rate, once the decrement has shrunk by a factor."""
        gap = max(decrement * shrunk / target, (move.plain / _SETTLED) ** 2 * shrunk, 1.0)
        return log(gap) / -log(rate)

    def newton_rate(shrunk: float = 1.0) -> float:
        return min(max(min(move.plain / 6, 1) ** 2 * shrunk, 1e-300), 0.5)  # Newton's method squares the error

    rate = newton_rate() if point.information and objective.is_exact else decrement / last if 0 < last < inf else 0.01
    if not 0 < rate < 0.25 or target <= 0 or move.plain > 1:  # after so long a step, the old curvature misleads
        return Need.OBSERVED
    if passes(rate) <= 1:
        return objective.final_need
    now, later = (wait + cost + max(passes(newton_rate(rate**wait), rate**wait), 1) for wait in (1, 2))
    return Need.OBSERVED if cost < COSTLY or now <= min(later, passes(rate)) else Need.SCORE


def _line_search(
    objective: Objective,
    point: Point,
    step: Array,
    slope: float,
    move: Movement,
    need: Need,
    noise: float,
    cost: float,
) -> tuple[Point | None, bool]:
    """The first acceptable point along the step, and whether the edge of the valid region was in the way."""
    length, beta, was_blocked = 1.0, point.beta + step, False
    for attempt in range(50):
        trial = objective.at(beta, need)
        gain = trial.value - point.value
        was_blocked |= trial.is_outside
        # A gain that is lost in the rounding of the values still shows in the slopes at both ends.
        is_better = gain >= 1e-4 * length * slope or (gain > -noise and slope + dot(trial.score, step) > 0)
        if isfinite(gain) and (is_better or move.relative < _ROUNDING):
            if attempt and trial.information is None:
                trial = objective.at(trial.beta, Need.OBSERVED)
            if isfinite(trial.value):
                return trial, was_blocked
        peak = slope * length / (2 * (slope * length - gain)) if isfinite(gain) and gain < slope * length else 0.0
        length *= 0.5 if trial.is_outside and attempt < 4 else min(max(peak, 0.1), 0.5)
        beta, need = point.beta + length * step, Need.SCORE if cost >= COSTLY else Need.OBSERVED
        if length * move.relative < 1e-17 and np.array_equal(beta, point.beta):
            break
    return None, was_blocked
