"""The length of a step, in terms that do not depend on the units of the coordinates."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, magnitude

# No step moves a unitless group by more than this, or twice its extent. Far out, a function such as the
# logistic is flat, and no longer shows the way back.
_LONGEST = 8.0
# The same for a group with units, as a multiple of its extent.
_GROWTH = 1e3


class Length(NamedTuple):
    plain: float  # absolute in unitless groups, and relative in the others
    relative: float  # to the extent of x
    excess: float  # over the longest step that is allowed


class Scale(NamedTuple):
    """Coordinate j counts `sizes[j]` times. The extent of a vector in a group is its largest such product there.

    For a regression, the groups are the linear predictors and the sizes are those of the columns.
    """

    sizes: Array
    groups: list[slice]
    is_unitless: list[bool]

    def length(self, step: Array, x: Array) -> Length:
        """Each measure is the largest over the groups."""
        moves, extents = step * self.sizes, x * self.sizes
        plain = relative = excess = 0.0
        for at, is_unitless in zip(self.groups, self.is_unitless, strict=True):
            if move := magnitude(moves[at]):
                extent = magnitude(extents[at])
                share = move / max(extent, 1.0 if is_unitless else move)
                plain, relative = max(plain, move if is_unitless else share), max(relative, share)
                excess = max(excess, move / _longest(extent, is_unitless))
        return Length(plain, relative, excess)

    def metric(self, x: Array) -> Array:
        """Weights (p,) under which the longest step that is allowed has a squared length of about 1."""
        weights = np.empty(len(x))
        for at, is_unitless in zip(self.groups, self.is_unitless, strict=True):
            weights[at] = self.sizes[at] / _longest(magnitude(x[at] * self.sizes[at]), is_unitless)
        return weights**2


def _longest(extent: float, is_unitless: bool) -> float:
    return max(_LONGEST, 2 * extent) if is_unitless else _GROWTH * extent or inf
