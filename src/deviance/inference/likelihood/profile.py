"""Profile likelihood intervals: where the likelihood, maximized over the other parameters, falls to a cut-off.

The signed root of the likelihood ratio is nearly linear in the parameter, and each refit gives its slope too.
So Newton's method finds a limit in two or three refits, with no grid and no interpolation.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, Mask
from deviance.errors import ConvergenceError, listed, warn
from deviance.estimation.estimate import Estimate
from deviance.estimation.rows import Block
from deviance.inference import wald
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.refit import Refitter
from deviance.inference.likelihood.refitters import refitter_for
from deviance.inference.parameters import has_spread

# A change of a linear predictor on a log or logit scale, beyond which a likelihood that is level stays level.
_FAR = 10.0
_SHORTFALL = 1e-3  # of the root, by which a refit from fresh starts refutes a limit
_MOST_FORKS = 6  # times that this may happen


def limits(fitted: Fitted, positions: Sequence[int], level: float) -> Array:
    """(positions, 2) on the scale of beta. The cut-off is Student's where the dispersion is estimated."""
    reach, estimate = wald.cutoff(level, fitted.df_tests), fitted.estimate
    if (fitted.family.is_quadratic and not (estimate.limit or estimate.random)) or not fitted.dispersion > 0:
        se = np.sqrt(estimate.covariance.variances * fitted.dispersion)
        return np.asarray((estimate.coefficients[:, None] + reach * se[:, None] * [-1, 1])[list(positions)])
    refitter = refitter_for(fitted)
    tasks = [(j, side) for j in positions for side in (-1, 1)]
    ends = refitter.each(lambda task: Path(refitter, *task).limit(reach), tasks, "Profiling")
    found = np.reshape(ends, (-1, 2))
    if lost := [
        j for j, pair in zip(positions, found, strict=True) if np.isnan(pair).any() and not estimate.aliased[j]
    ]:
        names = listed(fitted.model.names[j] for j in lost)
        warn(f"The profile of {names} could not be followed to its limit, which is NaN. Try another method.")
    return found


class _Stop(NamedTuple):
    """A point on a path: its position, the root of the likelihood ratio there, and that root's slope."""

    x: float
    root: float
    slope: float = np.nan
    beta: Array | None = None
    tangent: Array | None = None  # how beta has moved on the way here, if that was long


class Path:
    """One side of the profile of parameter j. Positions are beta[j] times the `side`, so outwards is upwards.

    The parameters that are `fixed` stay at their estimates, which makes it a slice.
    """

    def __init__(self, refitter: Refitter, j: int, side: int, fixed: Mask | None = None) -> None:
        self.refitter, self.j, self.side, self.estimate = refitter, j, side, refitter.estimate
        self.held = np.arange(len(self.estimate.beta)) == j
        covariance, self.phi = self.estimate.covariance, refitter.fitted.dispersion
        along = covariance.times(1.0 * self.held)
        self.se = sqrt(along[j] * self.phi)
        # How all parameters move with this one, at the estimate.
        self.tangent = side * (along / along[j] if along[j] > 0 and fixed is None else 1.0 * self.held)
        self.held = self.held if fixed is None else self.held | fixed
        model = refitter.fitted.model
        is_unitless = next(p.link.unitless for p, at in zip(model.predictors, model.slices, strict=True) if j < at.stop)
        self.far = _FAR / refitter.sizes[j] if is_unitless else inf
        if 2 * self.se > self.far:  # the others may undo most of its change, as for an intercept far from the data
            self.far = _FAR / max(refitter.fitted.solution.source.each(self._largest_move))

    def _largest_move(self, block: Block) -> float:
        return max(float(np.abs(move).max()) for move in block.products(self.tangent))

    def limit(self, reach: float) -> float:
        """Where the root of the likelihood ratio is `reach`."""
        coefficient, sizes = self.side * self.estimate.coefficients[self.j], self.refitter.sizes
        if self.estimate.aliased[self.j]:
            return np.nan
        if not coefficient < inf:
            return self.side * inf
        if isfinite(coefficient):
            inside, step = _Stop(coefficient, 0.0, beta=self._start(self.estimate)), reach * self.se
            if self.estimate.rows_on_edge or not step > 0:  # a standard error says little there
                step = max(step, 1e-3 * np.abs(self.estimate.beta * sizes).max() / sizes[self.j])
        else:
            step = 1 / sizes[self.j]
            inside = self._foothold(reach, step)
        x = self._crossing(inside, min(step, self.far), reach)
        # The path follows one maximum, and another may have risen above it, mostly where the limit is far out.
        may_fork = self.refitter.may_fork or (has_spread(self.refitter.fitted) and x - inside.x > 2 * step)
        for _ in range(_MOST_FORKS):
            if not (may_fork and isfinite(x) and (other := self._at(x, None)).root < reach - _SHORTFALL):
                return self.side * x
            if (x := self._crossing(other, min(step, self.far) / 4, reach)) == other.x:  # the edge of the valid region
                return self.side * x
        return np.nan

    def _foothold(self, reach: float, step: float) -> _Stop:
        """A finite point inside the interval of an infinite estimate."""
        for doublings in range(60):
            if (stop := self._at(step * (1 - 2**doublings), None)).root < reach:
                return stop
        return _Stop(np.nan, np.nan)

    def _at(self, x: float, near: _Stop | None) -> _Stop:
        """Its root is infinite where no maximum is found."""
        values = np.where(self.held, self.estimate.beta, 0.0)
        values[self.j] = self.side * x
        try:
            if near is None or near.beta is None:
                refit = self.refitter.afresh(self.held, values)
            else:
                tangent = self.tangent if near.tangent is None else near.tangent
                refit = self.refitter.holding(self.held, values, near.beta + (x - near.x) * tangent)
        except ConvergenceError:
            return _Stop(x, inf)
        root = sqrt(max(refit.loss, 0) / self.phi)
        slope = np.nan if refit.score is None or not root else -float(refit.score @ self.tangent) / (self.phi * root)
        if refit.solution and refit.solution.estimate.limit:
            return _Stop(x, root, slope, self._start(refit.solution.estimate))
        if near is None or near.beta is None or abs(x - near.x) <= self.se or self.estimate.limit:
            return _Stop(x, root, slope, refit.beta)
        return _Stop(x, root, slope, refit.beta, (refit.beta - near.beta) / (x - near.x))

    def _start(self, estimate: Estimate) -> Array:
        """Among several maxima, a limit is found again only from far along its direction."""
        if estimate.limit is None or self.refitter.family.is_concave:
            return estimate.beta
        return estimate.beta + _FAR * estimate.limit.direction

    def _crossing(self, inside: _Stop, step: float, reach: float) -> float:
        """Newton's or the secant method, kept between the nearest points on either side."""
        origin, last, outside, x = inside.x, inside, _Stop(inf, inf), inside.x + step
        is_bounded = np.isfinite(self.refitter.family.bounds).any()
        for _ in range(100 if isfinite(x) else 0):
            stop = self._at(x, last)
            if last is not inside and reach <= stop.root and self.refitter.may_fork:  # `last` may be on a lower branch
                stop = min(stop, self._at(x, inside), key=lambda stop: stop.root)
            if stop.root == inf and not is_bounded:  # too long a step, not the edge of the valid region
                x = (inside.x + x) / 2
                continue
            if stop.root >= reach:
                outside = stop
            elif outside.x == inf and stop.root < inside.root + 1e-7 and x - origin > min(self.far, 1e6 * step):
                return inf
            else:
                inside = stop
            guess = np.nan
            if stop.root < inf:
                slope = stop.slope if stop.slope > 0 else (stop.root - last.root) / (x - last.x)
                guess, last = x + (reach - stop.root) / slope if slope > 0 else np.nan, stop
                if abs(reach - stop.root) < (3e-4 if stop.slope > 0 else 1e-6) and slope > 0:
                    return guess
            if stop is inside and guess > outside.x and self.refitter.may_fork and not is_bounded:
                outside = _Stop(inf, inf)  # it may have been on a lower branch
            if outside.x == inf:
                x = guess if x < guess < origin + 3 * (x - origin) else origin + 3 * (x - origin)
            elif outside.x - inside.x < max(1e-8 * step, 1e-14 * abs(x)):
                # The profile is continuous, so a jump is the edge of the valid region, or else a maximum was lost.
                return inside.x if is_bounded or outside.root - inside.root < _SHORTFALL else np.nan
            else:
                x = guess if inside.x < guess < outside.x else (inside.x + outside.x) / 2
        return np.nan
