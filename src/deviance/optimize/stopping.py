"""Whether to stop, and what to compute next if not. Both are pure functions of the history.

Progress is measured by the Newton decrement gᵀ H⁻¹ g (Boyd and Vandenberghe 2004, section 9.5). For a
log-likelihood, that is the squared distance from the maximum in standard errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from math import sqrt
from typing import NamedTuple

from deviance.optimize.objective import Order
from deviance.optimize.step import Step

SETTLED = 3e-7  # a step no longer than this changes the curvature, and so standard errors, by about 1e-7
ROUNDING = 1e-9  # relative to x, a step this small may be nothing but rounding
_LAST_DIGIT = 1e-15  # and one this small surely is
_STALLED = 0.25  # a step that leaves more than this share of the decrement is not Newton's method at work
_MOST_ROUNDING = 1e-2  # rounding that hides more than this many units of the value excuses nothing
_DRIFT_LENGTH = 1e-4  # steps towards an asymptote stay about 1 long, while those to a maximum soon fall below this
_DRIFT_SHARE = 0.3  # and below this share of the step before
_BLOCKED_STEPS = 4  # one step beyond the boundary is an overshoot, but this many put the maximum there
_RECENT_STEPS = 5  # among which they are counted
_FIRST_RATE = 0.01  # the share of the decrement that a step with a borrowed curvature is expected to leave
_NEWTON_LENGTH = 6.0  # a Newton step of length t leaves about (t / this)² of it, as the curvature changes with t
_COMPARABLE = 2.0  # times that share, which an old curvature may leave and still do about as well
_FEW_STEPS = 3  # with no more than these to go, a new curvature would cost more than it saves
_SECANT_SAFETY = 2.0  # secant steps shrink unevenly, and a final order that comes too early is wasted


class Status(Enum):
    CONVERGED = auto()
    DRIFTING = auto()  # the function has levelled off, but x keeps moving
    BLOCKED = auto()  # steps keep running into the boundary
    STUCK = auto()  # no step gains anything, or the iterations are used up


class Tolerance(NamedTuple):
    """`converged`, `level` and `stalled` are decrements, in units of the value."""

    unit: float
    converged: float
    level: float = 0.0  # below it, steps that do not shrink are a drift
    stalled: float = 1e-4  # below it, a stall may be put down to rounding
    terms: int = 0  # that were added up in the value, each of about one unit
    final: Order | None = None  # that the last point must have. None if only the height of the maximum matters
    iterations: int = 150


class Iterate(NamedTuple):
    """A point that was reached, and the step that is proposed from it."""

    order: Order
    step: Step
    unit: float  # the tolerance's, or less if the points have shown that
    rounding: float = 0.0
    was_blocked: bool = False  # on the way here
    lands_exactly: bool = False  # the step leads to the maximum of a quadratic


def is_settled(history: Sequence[Iterate], tolerance: Tolerance) -> bool:
    """Whether nothing is left to gain: the step is negligible, or exact, or only rounding."""
    now = history[-1]
    _, decrement, length, _ = now.step
    if decrement <= tolerance.converged * now.unit and (length.plain <= SETTLED or tolerance.final is None):
        return True
    if now.lands_exactly or decrement < now.rounding < _MOST_ROUNDING * tolerance.unit:
        return True
    if not length.relative < ROUNDING or decrement > tolerance.stalled * tolerance.unit:
        return False
    return length.relative < _LAST_DIGIT or (len(history) > 1 and decrement > _STALLED * history[-2].step.decrement)


def is_level(now: Iterate, tolerance: Tolerance) -> bool:
    return now.step.decrement < tolerance.level * tolerance.unit and now.order >= Order.CURVATURE


def verdict(history: Sequence[Iterate], tolerance: Tolerance) -> Status | None:
    """Why to stop; None to go on."""
    now = history[-1]
    if tolerance.final in (None, now.order) and is_settled(history, tolerance):
        # Only minus the Hessian can tell a maximum from a plateau or a saddle.
        exact = next((past for past in reversed(history) if past.order is Order.CURVATURE), now)
        is_maximum = tolerance.final is None or not (now.step.is_damped or exact.step.is_damped)
        return Status.CONVERGED if is_maximum else Status.DRIFTING
    if now.was_blocked and sum(past.was_blocked for past in history[-_RECENT_STEPS:]) >= _BLOCKED_STEPS:
        return Status.BLOCKED
    if is_level(now, tolerance):
        pace = max(_DRIFT_LENGTH, _DRIFT_SHARE * history[-2].step.length.plain) if len(history) > 1 else None
        if now.step.is_damped or (pace and now.step.length.plain > pace):
            return Status.DRIFTING
    if len(history) > tolerance.iterations or not now.step.decrement < float("inf"):
        return Status.STUCK
    return None


def next_order(history: Sequence[Iterate], tolerance: Tolerance, reuse_below: float) -> Order:
    """The final order if the next point should be the last, and only the gradient while an old curvature will do."""
    now, final = history[-1], tolerance.final or Order.CURVATURE
    _, decrement, length, is_damped = now.step
    if (final is Order.CURVATURE and not reuse_below) or is_settled(history, tolerance):
        return final
    newton_rate = (length.plain / _NEWTON_LENGTH) ** 2
    if now.order >= Order.CURVATURE:
        rate, safety = newton_rate, 1.0
    else:
        rate = decrement / last if len(history) > 1 and (last := history[-2].step.decrement) else _FIRST_RATE
        safety = _SECANT_SAFETY

    def is_done_after(steps: int) -> bool:
        left = min(rate, 1.0) ** steps
        return left * decrement <= tolerance.converged * now.unit and sqrt(left) * length.plain <= SETTLED / safety

    if is_done_after(1):
        return final
    is_near = length.plain <= 1 and not is_damped  # after a long step the old curvature misleads
    is_fast = rate < max(reuse_below, _COMPARABLE * newton_rate)  # or a new curvature would do little better
    return Order.GRADIENT if reuse_below and is_near and (is_fast or is_done_after(_FEW_STEPS)) else Order.CURVATURE
