"""The log-likelihood of all rows with its score and information, and the penalties that wrap it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from deviance.arrays import Array, PerRow, all_finite, dot, per_row, sum_of
from deviance.design.information import Factorization, Information
from deviance.engine.rows import Block, Rows, weighted_sum
from deviance.families.base import Family
from deviance.families.stages import Stages


class Need(IntEnum):
    """How much to compute. `REPORTED` takes the information behind the standard errors, not the observed one."""

    VALUE = 0
    SCORE = 1
    OBSERVED = 2
    REPORTED = 3


@dataclass(slots=True)
class Point:
    beta: Array
    need: Need
    value: float  # minus infinity where it is not defined
    score: Array
    information: Information | None = None
    # The unit of the value: about the dispersion times the typical weight.
    spread: float = np.nan
    is_outside: bool = False  # some mean is beyond its range


class _UndefinedError(Exception):
    """Its argument says whether that is because a mean is out of range."""


class Objective:
    """For a dispersion of 1, and without the terms that no parameter touches.

    Like a family, it leaves overflow to show as inf or NaN, so callers set `np.errstate(all="ignore")`.
    """

    is_exact = True  # the information is minus the Hessian of the value

    def __init__(self, rows: Rows, family: Family) -> None:
        self.rows, self.family, self.layout = rows, family, rows.layout
        self.bounds = family.bounds
        self.is_bounded = isfinite(self.bounds[0]) or isfinite(self.bounds[1])
        weights = family.row_weights(rows.some_responses)
        self.typical_weight = 1.0 if weights is None else sum_of(weights) / len(weights)
        self.may_fit_exactly = family.dispersion is None  # the likelihood then has no scale of its own
        self.is_quadratic = family.is_quadratic
        self.final_need = Need.OBSERVED if family.reports_observed else Need.REPORTED

    def at(self, beta: Array, need: Need) -> Point:
        try:
            if (block := self.rows.only) is not None:
                value, score, sums, sizes = self._block(beta, need, block)
            else:
                value, score, sums, sizes = self.rows.total(partial(self._block, beta, need))
        except _UndefinedError as undefined:
            return Point(beta, need, -np.inf, beta, is_outside=undefined.args[0])
        if score is not None and not all_finite(score):
            value = -np.inf
        if sums is None:
            return Point(beta, need, value, score)
        information = self.layout.assemble(sums)
        if not all_finite(information.core):
            value = -np.inf
        if self.family.dispersion is not None:
            return Point(beta, need, value, score, information, self.family.dispersion * self.typical_weight)
        return Point(beta, need, value, score, information, sizes[0] / sizes[1] if sizes[1] else 0.0)

    def stages(self, block: Block, eta: list[PerRow]) -> Stages:
        return self.family.derivatives(block.response, eta)

    def _block(self, beta: Array, need: Need, block: Block) -> tuple[float, Any, Any, Any]:
        eta, mass, n = block.eta(self.family, beta), block.mass(self.family), block.n
        if self.is_bounded and not self.bounds[0] < np.min(eta[0]) <= np.max(eta[0]) < self.bounds[1]:
            raise _UndefinedError(True)
        stages = self.stages(block, eta)
        if not isfinite(value := weighted_sum(next(stages), mass, n)):
            raise _UndefinedError(False)
        if need is Need.VALUE:
            return value, None, None, None
        score = block.transposed_times(scores := next(stages), mass)
        if need is Need.SCORE:
            return value, score, None, None
        weights = next(stages) if need is Need.OBSERVED else self.family.reported_information(block.response, eta)
        if mass is not None:
            weights = {pair: w * mass for pair, w in weights.items()}
        sizes = None
        if self.may_fit_exactly:  # the squared scores over the information estimate the dispersion
            s = per_row(scores[0] if mass is None else scores[0] * mass, n)
            sizes = (
                dot(s, s if block.frequencies is None else s / block.frequencies),
                weighted_sum(abs(weights[0, 0]), None, n),
            )
        return value, score, self.layout.cross_products(block.designs, weights), sizes


class Barrier(Objective):
    """Adds strength * log(u) for each row at a distance u * reach from the edge of the valid region.

    A quadratic is subtracted, so that the barrier fades smoothly to nothing at u = 1.
    As the strength goes to zero, the maximum goes to that of the likelihood, even if it lies on the edge.
    """

    def __init__(self, rows: Rows, family: Family, strength: float, reach: float) -> None:
        super().__init__(rows, family)
        self.strength, self.reach = strength, reach
        self.final_need = Need.OBSERVED

    def stages(self, block: Block, eta: list[PerRow]) -> Stages:
        stages, t = super().stages(block, eta), self.strength
        edges = [(sign, edge) for sign, edge in zip((1, -1), self.bounds, strict=True) if isfinite(edge)]
        sides = [(sign / self.reach, np.minimum(sign * (eta[0] - edge) / self.reach, 1)) for sign, edge in edges]
        yield next(stages) + t * sum(np.log(u) + (u - 1) * (u - 3) / 2 for _, u in sides)
        score = next(stages)
        yield [score[0] + t * sum(slope * (u - 1) ** 2 / u for slope, u in sides), *score[1:]]
        information = next(stages)
        yield {**information, (0, 0): information[0, 0] + t * sum(slope**2 * (u**-2 - 1) for slope, u in sides)}


class Ridge(Objective):
    """Subtracts sum(strength * (beta - centre)^2) / 2."""

    def __init__(self, rows: Rows, family: Family, strength: Array, centre: Array) -> None:
        super().__init__(rows, family)
        self.strength, self.centre = strength, centre

    def at(self, beta: Array, need: Need) -> Point:
        point, pull = super().at(beta, need), self.strength * (beta - self.centre)
        point.value -= float(pull @ (beta - self.centre)) / 2
        if need > Need.VALUE:
            point.score = point.score - pull
        if point.information:
            point.information = point.information.adjusted(ridge=self.strength)
        return point


class Firth(Objective):
    """Adds half the log determinant of the expected information (Firth 1993), which keeps estimates finite.

    The penalty's own curvature is left to the solver's secant updates.
    """

    is_exact = False

    def __init__(self, rows: Rows, family: Family) -> None:
        super().__init__(rows, family)
        self.final_need = Need.REPORTED

    def at(self, beta: Array, need: Need) -> Point:
        point = super().at(beta, Need.REPORTED)
        if point.information is None or not isfinite(point.value):
            return point
        if not (factorization := Factorization(point.information)).is_definite:
            return replace(point, value=-np.inf)
        covariance = factorization.inverse

        def adjustment(block: Block) -> Array:
            eta, mass, (design,) = block.eta(self.family, beta), block.mass(self.family), block.designs
            weights = self.family.reported_information(block.response, eta)[0, 0] * (1.0 if mass is None else mass)
            leverage = weights * covariance.of_rows(design, slice(None))
            return design.transposed_times(leverage * self.family.log_weight_slope(eta[0]) / 2)

        point.value += factorization.log_determinant() / 2
        if need > Need.VALUE:
            point.score = point.score + self.rows.total(adjustment)
        return point
