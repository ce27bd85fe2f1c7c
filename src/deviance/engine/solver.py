"""One damped Newton solver.

Where the information costs much more than the score, an older one (or a sample's) is kept and corrected
by secant updates, for as long as that converges quickly. The last point always has the exact one.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from math import inf, isfinite, log, sqrt
from typing import TypeAlias

import numpy as np

from deviance.arrays import Array, dot, magnitude
from deviance.design.information import Factorization
from deviance.engine.objective import Need, Objective, Point
from deviance.families.base import Family
from deviance.records import record

MAX_ITERATIONS = 150
# From this cost of a pass with the information, in passes without it, it pays to do without where possible.
COSTLY = 1.5

# A step that changes no linear predictor by more than this leaves standard errors right to about 1e-7.
_SETTLED = 3e-7
# Relative to the coefficients, a step this small may be nothing but rounding.
_ROUNDING = 1e-9
# No step moves a unitless predictor by more than this, or twice its size. Far out, a likelihood is flat
# and no longer shows the way back.
_LONGEST = 8.0
# The same for other predictors, as a multiple of their size.
_GROWTH = 1e3


class Outcome(Enum):
    CONVERGED = auto()
    DRIFTING = auto()  # the likelihood has levelled off, but the coefficients keep moving
    BLOCKED = auto()  # steps keep running into the edge of the valid region
    STUCK = auto()


@record
class Movement:
    """How far a step moves the linear predictors."""

    plain: float  # absolute for unitless predictors, and relative for the others
    relative: float
    excess: float  # over the longest step that is allowed


@record
class Ruler:
    """`sizes` is about the largest absolute value in each column."""

    sizes: Array
    slices: list[slice]
    unitless: list[bool]

    @staticmethod
    def of(sizes: Array, slices: list[slice], family: Family) -> Ruler:
        return Ruler(sizes, slices, [predictor.link.unitless for predictor in family.predictors])

    def measure(self, step: Array, beta: Array) -> Movement:
        moves, extents = step * self.sizes, beta * self.sizes
        if len(self.slices) == 1:
            return _movement(magnitude(moves), magnitude(extents), self.unitless[0])
        each = zip(self.slices, self.unitless, strict=True)
        return reduce(_larger, [_movement(magnitude(moves[at]), magnitude(extents[at]), unit) for at, unit in each])

    def metric(self, beta: Array) -> Array:
        """Weights under which the longest step that is allowed has a squared length of about 1."""
        weights = np.empty(len(beta))
        for at, unitless in zip(self.slices, self.unitless, strict=True):
            weights[at] = self.sizes[at] / _reach(np.abs(beta[at] * self.sizes[at]).max(initial=0), unitless)
        return weights**2


def _movement(move: float, extent: float, unitless: bool) -> Movement:
    least = 1.0 if unitless else move
    share = move and move / (extent if extent > least else least)
    return Movement(move if unitless else share, share, move / _reach(extent, unitless))


def _larger(a: Movement, b: Movement) -> Movement:
    return Movement(max(a.plain, b.plain), max(a.relative, b.relative), max(a.excess, b.excess))


def _reach(extent: float, unitless: bool) -> float:
    return max(_LONGEST, 2 * extent) if unitless else _GROWTH * extent or inf


@record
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


@record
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
    is_final = point.need == objective.final_need
    was_concave, blocked, path = True, 0, []
    last_decrement = last_move = inf
    while True:
        step = _newton_step(factorization, secants, point.score)
        move = ruler.measure(step, point.beta)
        is_damped = not (objective.is_quadratic or (factorization.is_definite and move.excess <= 1))
        if is_damped:
            step, move = _damped(factorization, point, ruler, spread)
        decrement = max(dot(step, point.score), 0.0)
        path.append(Iterate(point.beta, point.value, decrement))
        if point.need == Need.OBSERVED:
            was_concave = not is_damped

        target = stopping.converged * unit
        is_close = decrement <= target and (stopping.is_rough or move.plain <= _SETTLED)
        is_noise = (
            move.relative < _ROUNDING
            and (decrement > last_decrement / 4 or move.relative < 1e-15)
            and (objective.may_fit_exactly or decrement < 1e-4 * spread)
        )
        level = (max(stopping.drifting, 1e-15) if is_damped else stopping.drifting) * spread
        is_level = point.information is not None and decrement < level
        # One step on a quadratic is exact, unless the value that is left would be lost in cancellation.
        is_close |= objective.is_quadratic and decrement < -0.01 * point.value and factorization.is_definite
        outcome = None
        if (is_close or is_noise) and (is_final or stopping.is_rough):
            outcome = Outcome.CONVERGED if stopping.is_rough or (was_concave and not is_damped) else Outcome.DRIFTING
        elif blocked >= 4:
            outcome = Outcome.BLOCKED
        elif is_level and (is_damped or move.plain > max(1e-4, 0.3 * last_move)):
            outcome = Outcome.DRIFTING
        elif len(path) > stopping.iterations or not isfinite(decrement):
            outcome = Outcome.STUCK
        if outcome:
            return Ascent(outcome, point, step, factorization, spread, path)

        if objective.is_quadratic and is_final:
            need = Need.SCORE
        elif is_close or is_noise or (cost < COSTLY and objective.final_need is Need.OBSERVED):
            need = objective.final_need
        else:
            need = _next_need(objective, point, decrement, last_decrement, move, target, 0 if is_damped else cost)
        trial, was_blocked = _line_search(objective, point, step, decrement, move, need, spread, cost)
        blocked = blocked + 1 if was_blocked else blocked and blocked - 1
        if trial is None:
            outcome = Outcome.BLOCKED if was_blocked else Outcome.DRIFTING if is_level else Outcome.STUCK
            return Ascent(outcome, point, step, factorization, spread, path)

        if trial.information:
            factorization, secants = Factorization(trial.information), [] if objective.is_exact else secants
            unit = unit if stopping.is_rough else trial.spread
        is_final = trial.need == objective.final_need or (objective.is_quadratic and is_final)
        if not (objective.is_quadratic or (trial.information and objective.is_exact)):
            secants = _with_secant(secants, point, trial)
        point, last_decrement, last_move = trial, decrement, move.plain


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
    if not 0 < rate < 0.25 or target <= 0 or move.plain > _LONGEST * 1e6:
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
    spread: float,
    cost: float,
) -> tuple[Point | None, bool]:
    """The first acceptable point along the step, and whether the edge of the valid region was in the way."""
    length, beta, was_blocked = 1.0, point.beta + step, False
    for attempt in range(50):
        trial = objective.at(beta, need)
        gain = trial.value - point.value
        was_blocked |= trial.is_outside
        # A gain that is lost in the rounding of the values still shows in the slopes at both ends.
        is_better = gain >= 1e-4 * length * slope or (
            gain > -1e-10 * (abs(point.value) + objective.rows.n * spread) and slope + dot(trial.score, step) > 0
        )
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
