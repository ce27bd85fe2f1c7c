"""What the solver needs of a function that it is to maximize."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from math import inf
from typing import Protocol

from deviance.arrays import Array
from deviance.design.information import Information
from deviance.optimize.scale import Scale


class Order(IntEnum):
    """How much to compute at a point."""

    VALUE = 0
    GRADIENT = 1
    CURVATURE = 2  # minus the Hessian
    FINAL = 3  # in its place, another curvature that the caller wants at the maximum


@dataclass(slots=True)
class Point:
    """The function at x (p,). A coordinate that the curvature leaves out is fixed: no step moves it."""

    x: Array
    order: Order
    value: float  # minus infinity where it is not defined
    gradient: Array  # (p,); of no meaning for `Order.VALUE`
    curvature: Information | None = None
    unit: float = inf  # the least change of the value that matters, where this point tells
    rounding: float = 0.0  # the decrement that the rounding of x alone would leave
    is_outside: bool = False  # x is beyond the boundary of the domain


class Objective(Protocol):
    def at(self, x: Array, order: Order) -> Point: ...

    @property
    def scale(self) -> Scale: ...

    @property
    def is_exact(self) -> bool:
        """Whether the curvature is all of minus the Hessian. If not, secants make up the rest."""

    @property
    def is_quadratic(self) -> bool: ...

    @property
    def reuse_below(self) -> float:
        """An old curvature is kept while each step leaves less than this share of the decrement. 0 if it is cheap."""
