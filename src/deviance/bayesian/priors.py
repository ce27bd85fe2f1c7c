"""The prior distributions that a user can give, and their product over all parameters."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from math import inf, isfinite
from numbers import Real

import numpy as np

from deviance.arrays import Array
from deviance.design.information import Information
from deviance.errors import FormulaError
from deviance.estimation.problem import Penalty, Problem
from deviance.optimize.objective import Order, Point


class Prior:
    """Each is a Student's t: the normal has infinite degrees of freedom, and the flat prior an infinite scale."""

    @property
    def as_t(self) -> tuple[float, float, float]:
        """Degrees of freedom, location and scale."""
        raise NotImplementedError

    def scaled(self, factor: float) -> Prior:
        """The prior of the parameter times a positive factor."""
        numbers = astuple(self)  # type: ignore[call-overload]
        return type(self)(*numbers[:-2], *(factor * number for number in numbers[-2:]))

    def _require(self, name: str, *, positive: bool) -> None:
        value = getattr(self, name)
        low = 1e-150 if positive else -1e150  # so that squares stay finite
        if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < 1e150:
            need = "a finite number above 0" if positive else "a finite number"
            raise FormulaError(f"The {name} of a {type(self).__name__} prior must be {need}, not {value!r}.")
        object.__setattr__(self, name, float(value))

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{x:.12g}' for x in astuple(self))})"  # type: ignore[call-overload]


@dataclass(frozen=True)
class Normal(Prior):
    """A normal prior. `sd` is a standard deviation, not a variance or a precision."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        self._require("mean", positive=False)
        self._require("sd", positive=True)

    @property
    def as_t(self) -> tuple[float, float, float]:
        return inf, self.mean, self.sd


@dataclass(frozen=True)
class StudentT(Prior):
    """A prior whose heavy tails let the data overrule it. With `df=1` it is the Cauchy."""

    df: float
    location: float
    scale: float

    def __post_init__(self) -> None:
        self._require("df", positive=True)
        self._require("location", positive=False)
        self._require("scale", positive=True)

    @property
    def as_t(self) -> tuple[float, float, float]:
        return self.df, self.location, self.scale


@dataclass(frozen=True)
class Flat(Prior):
    """The same density everywhere. It is refused where the posterior would then be improper."""

    @property
    def as_t(self) -> tuple[float, float, float]:
        return inf, 0.0, inf


_KINDS = {kind.__name__: kind for kind in (Normal, StudentT, Flat)}


def as_prior(prior: object) -> Prior:
    """A prior, or its text.

    >>> as_prior("StudentT(3, 0, 2.5)")
    StudentT(df=3.0, location=0.0, scale=2.5)
    """
    if isinstance(prior, Prior):
        return prior
    try:
        kind, numbers = re.findall(r"^\s*(?:dv\.)?(\w+)\((.*)\)\s*$", prior)[0]  # type: ignore[call-overload]
        return _KINDS[kind](*map(float, numbers.split(",") if numbers.strip() else ()))
    except FormulaError:
        raise
    except (LookupError, TypeError, ValueError):
        raise FormulaError(
            f"{prior!r} is not a prior. Use Normal(mean, sd), StudentT(df, location, scale) or Flat()."
        ) from None


class JointPrior(Penalty):
    """Independent priors on the combinations `matrix @ parameters`. Densities leave out their constants."""

    def __init__(self, priors: Sequence[Prior], matrix: Array) -> None:
        df, location, scale = np.array([prior.as_t for prior in priors]).T
        self._matrix, self._location = matrix / scale[:, None], location / scale
        self._is_heavy = np.array([isfinite(value) for value in df])
        self._df, self.columns = df[self._is_heavy], np.arange(matrix.shape[1])

    def standardized(self, points: Array) -> Array:
        """How many of its scales each combination lies from its prior's centre; 0 under a flat prior."""
        return np.asarray(points @ self._matrix.T - self._location)

    def log_density(self, points: Array) -> Array:
        """Of a point, or of each row of points."""
        squares = self.standardized(points) ** 2
        squares[..., self._is_heavy] = (self._df + 1) * np.log1p(squares[..., self._is_heavy] / self._df)
        return np.asarray(squares.sum(axis=-1) / -2)

    def _precisions(self, z: Array) -> Array:
        """A t is a normal whose precision is uncertain. This is that precision's mean, given z."""
        precisions = np.ones(len(z))
        precisions[self._is_heavy] = (self._df + 1) / (self._df + z[self._is_heavy] ** 2)
        return precisions

    def at(self, problem: Problem, beta: Array, order: Order) -> Point:
        """For a t, the curvature is that of the normal which touches it: its own is negative in the tails."""
        precisions = self._precisions(z := self.standardized(beta))
        point = Point(beta, order, float(self.log_density(beta)), -(precisions * z) @ self._matrix)
        if order >= Order.CURVATURE:
            point.curvature = Information(problem.layout.positions, (self._matrix.T * precisions) @ self._matrix)
        return point
