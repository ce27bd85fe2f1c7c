"""Newton's method: propose a step, ask whether to stop, search along the step."""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt

from deviance.arrays import Array
from deviance.design.information import Factorization
from deviance.optimize.line_search import line_search
from deviance.optimize.objective import Objective, Point
from deviance.optimize.step import Curvature, Step, propose
from deviance.optimize.stopping import Iterate, Status, Tolerance, is_level, next_order, verdict

_SUM_NOISE = 1e-10  # a generous share of a sum that its rounding may change
# The step to the maximum of a quadratic is exact, but for rounding.
_MOST_GAIN = 0.2  # share of the value; a larger gain would cancel its digits
_MOST_ERROR = 2e3  # that share times the curvature's magnification of rounding, which is the step's own error


@dataclass(slots=True)
class Result:
    """Where the solver stopped and why. `step` was proposed from `point`, and not searched."""

    status: Status
    point: Point
    step: Step
    factorization: Factorization
    iterations: int

    @property
    def is_converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def x(self) -> Array:
        """At a maximum, the last step is safe to take unseen."""
        return self.point.x + self.step.change if self.is_converged else self.point.x

    @property
    def value(self) -> float:
        return self.point.value + (self.step.decrement / 2 if self.is_converged else 0.0)


def maximize(objective: Objective, point: Point, tolerance: Tolerance, guide: Factorization | None = None) -> Result:
    """From a point with a finite value. If that has no curvature, `guide` stands in for it."""
    factorization = Factorization(point.curvature) if point.curvature else guide
    assert factorization is not None
    curvature, history, unit, was_blocked = Curvature(factorization), [], tolerance.unit, False
    while True:
        step = propose(curvature, point, objective.scale, tolerance.unit)
        unit = min(point.unit, tolerance.unit) if point.curvature else unit
        lands = objective.is_quadratic and _lands_exactly(point, step, curvature.factorization)
        history.append(Iterate(point.order, step, unit, point.rounding, was_blocked, lands))
        if status := verdict(history, tolerance):
            break
        order = next_order(history, tolerance, objective.reuse_below)
        trial, was_blocked = line_search(objective, point, step, order, _noise(point, tolerance))
        if trial is None:
            is_drift = is_level(history[-1], tolerance)
            status = Status.BLOCKED if was_blocked else Status.DRIFTING if is_drift else Status.STUCK
            break
        point, curvature = trial, curvature.updated(point, trial, objective.is_exact)
    return Result(status, point, step, curvature.factorization, len(history))


def _lands_exactly(point: Point, step: Step, factorization: Factorization) -> bool:
    if point.curvature is None or step.is_damped:
        return False
    return step.decrement < min(_MOST_GAIN, _MOST_ERROR / max(factorization.magnification(), 1)) * abs(point.value)


def _noise(point: Point, tolerance: Tolerance) -> float:
    """The error of a value: from its sum, and from the rounding of x."""
    unit = tolerance.unit
    return _SUM_NOISE * (abs(point.value) + tolerance.terms * unit) + sqrt(min(point.rounding, unit) * unit)
