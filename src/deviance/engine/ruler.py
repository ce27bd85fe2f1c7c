"""Steps in the coefficients, measured by how far they move the linear predictors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from math import inf

import numpy as np

from deviance.arrays import Array, magnitude
from deviance.design.information import Covariance
from deviance.families.base import Family

# No step moves a unitless predictor by more than this, or twice its size. Far out, a likelihood is flat
# and no longer shows the way back.
_LONGEST = 8.0
# The same for other predictors, as a multiple of their size.
_GROWTH = 1e3


@dataclass(frozen=True)
class Movement:
    """How far a step moves the linear predictors."""

    plain: float  # absolute for unitless predictors, and relative for the others
    relative: float
    excess: float  # over the longest step that is allowed


@dataclass(frozen=True)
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

    def resolution(self, beta: Array, covariance: Covariance) -> float:
        """The smallest standard error in the first predictor, relative to that predictor's size."""
        at = self.slices[0]
        spreads, size = np.sqrt(covariance.variances[at]) * self.sizes[at], magnitude(beta[at] * self.sizes[at])
        return float(spreads[spreads > 0].min(initial=inf) / size) if size else inf

    def metric(self, beta: Array) -> Array:
        """Weights under which the longest step that is allowed has a squared length of about 1."""
        weights = np.empty(len(beta))
        for at, unitless in zip(self.slices, self.unitless, strict=True):
            weights[at] = self.sizes[at] / _reach(magnitude(beta[at] * self.sizes[at]), unitless)
        return weights**2


def _movement(move: float, extent: float, unitless: bool) -> Movement:
    least = 1.0 if unitless else move
    share = move and move / (extent if extent > least else least)
    return Movement(move if unitless else share, share, move / _reach(extent, unitless))


def _larger(a: Movement, b: Movement) -> Movement:
    return Movement(max(a.plain, b.plain), max(a.relative, b.relative), max(a.excess, b.excess))


def _reach(extent: float, unitless: bool) -> float:
    return max(_LONGEST, 2 * extent) if unitless else _GROWTH * extent or inf
