"""Backtracking along a step, to the first point that is better (Nocedal and Wright 2006, section 3.5)."""

from __future__ import annotations

from math import isfinite

import numpy as np

from deviance.arrays import dot
from deviance.optimize.objective import Objective, Order, Point
from deviance.optimize.step import Step
from deviance.optimize.stopping import ROUNDING

_SUFFICIENT = 1e-4  # Armijo's share of the gain that the slope promises
_LEAST_KEPT = 0.1  # of a step that failed, since a parabola fits badly far out
_MOST_KEPT = 0.5  # so that the search surely ends
_HALVINGS = 4  # a step beyond the boundary is first only halved, since the maximum may lie near it
_MOST_TRIALS = 50  # by then nothing is left of the step


def line_search(
    objective: Objective, point: Point, step: Step, order: Order, noise: float
) -> tuple[Point | None, bool]:
    """The point, if there is one, and whether the boundary was in the way. Values may be off by `noise`."""
    share, x, was_blocked = 1.0, point.x + step.change, False
    for attempt in range(_MOST_TRIALS):
        trial = objective.at(x, order)
        gain, promised = trial.value - point.value, share * step.decrement
        was_blocked |= trial.is_outside
        if isfinite(gain) and (
            gain >= _SUFFICIENT * promised
            # A gain that is lost in the noise still shows in the slopes at both ends (Hager and Zhang 2005).
            or (gain >= -noise and step.decrement + dot(trial.gradient, step.change) > 0)
            or step.length.relative < ROUNDING
        ):
            if attempt and trial.curvature is None:  # the old one has just misled
                trial = objective.at(x, Order.CURVATURE)
            if isfinite(trial.value):
                return trial, was_blocked
        vertex = promised / (2 * (promised - gain)) if isfinite(gain) and gain < promised else 0.0  # of the parabola
        share *= _MOST_KEPT if trial.is_outside and attempt < _HALVINGS else min(max(vertex, _LEAST_KEPT), _MOST_KEPT)
        x, order = point.x + share * step.change, Order.GRADIENT if objective.reuse_below else Order.CURVATURE
        if np.array_equal(x, point.x):
            break
    return None, was_blocked
