"""The step to propose: Newton's, under a curvature that may be old, or Levenberg's where that would mislead."""

from __future__ import annotations

from math import sqrt
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, dot
from deviance.design.information import Factorization
from deviance.optimize.objective import Point
from deviance.optimize.scale import Length, Scale

_MOST_SECANTS = 8  # older ones describe another neighbourhood
_DAMPINGS = (1e-3, 3e-2, 1.0, 30.0)  # shares of the damping that is enough even without any curvature
_LEAST_DAMPING = 1e-14  # in units of the value, so that a flat function still gives a definite matrix


class Step(NamedTuple):
    """`decrement` is gradient @ `change`: for Newton's step, twice the gain that the quadratic model promises."""

    change: Array
    decrement: float
    length: Length
    is_damped: bool


class Curvature(NamedTuple):
    """A factorized curvature H, and the secants (s, y) with H s ≈ y that have been seen since it was formed."""

    factorization: Factorization
    secants: tuple[tuple[Array, Array], ...] = ()

    def solve(self, gradient: Array) -> Array:
        """H⁻¹ gradient, with H corrected by the secants: limited-memory BFGS (Nocedal 1980)."""
        if not self.secants:
            return self.factorization.solve(gradient)
        s, y = self.secants[-1]
        alpha = dot(s, gradient) / (product := dot(s, y))
        step = Curvature(self.factorization, self.secants[:-1]).solve(gradient - alpha * y)
        return np.asarray(step + (alpha - dot(y, step) / product) * s)

    def updated(self, old: Point, new: Point, is_exact: bool) -> Curvature:
        if new.curvature and is_exact:
            return Curvature(Factorization(new.curvature))
        s, y = new.x - old.x, old.gradient - new.gradient
        secants = (*self.secants, (s, y))[-_MOST_SECANTS:] if dot(s, y) > 0 else self.secants
        return Curvature(Factorization(new.curvature) if new.curvature else self.factorization, secants)


def propose(curvature: Curvature, point: Point, scale: Scale, unit: float) -> Step:
    """Newton's step, or if that is too long, (H + λ M)⁻¹ gradient (Levenberg 1944).

    M is the scale's metric. Damping shortens the directions in which the function is flat, and leaves the others.
    A step also counts as damped if H is not definite, so that its negative eigenvalues have been turned round.
    """
    change = curvature.solve(point.gradient)
    length = scale.length(change, point.x)
    is_damped = not (curvature.factorization.is_definite and length.excess <= 1)
    if not length.excess <= 1:
        matrix, metric = curvature.factorization.information, scale.metric(point.x)
        free = np.append(matrix.positions.core, matrix.positions.levels)
        free = free[metric[free] > 0]
        enough = sqrt(np.sum(point.gradient[free] ** 2 / metric[free])) + _LEAST_DAMPING * unit
        for share in _DAMPINGS:
            change = Factorization(matrix.ridged(share * enough * metric)).solve(point.gradient)
            if (length := scale.length(change, point.x)).excess <= 1:
                break
    return Step(change, max(dot(change, point.gradient), 0.0), length, is_damped)
