"""What is maximized, stated once: rows, a family, penalties and fixed coefficients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, isfinite
from typing import Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, Mask, PerRow, all_finite, dot, per_row, sum_of
from deviance.design.covariance import Covariance
from deviance.design.information import Layout
from deviance.estimation.rows import Block, Rows, weighted_sum
from deviance.families.base import Family, Predictor
from deviance.families.stages import Eta, Stages
from deviance.optimize.objective import Order, Point
from deviance.optimize.scale import Scale
from deviance.optimize.stopping import Tolerance

NONE: Integers = np.zeros(0, dtype=int)

_MANY_CELLS = 100_000  # in a design from which a pass without the information takes about half the time
_HUGE = 5_000_000  # cells, among which a pool gives the columns' sizes well enough, and saves a pass
_WIDE = 32  # numbers in a row, from which it takes several times less
_REUSE_BELOW = {False: 0.004, True: 0.25}  # by that: the rate of convergence that makes an old information pay
_CONVERGED = 4e-20  # times n² is the last decrement. Standard errors shrink with n, so the same digits allow more
_LEAST_CONVERGED = 1e-16  # rounding would keep it from going lower
_MOST_CONVERGED = 1e-8  # which is 1e-4 standard errors, before a last step that removes nearly all of it
_SQUARED_ROUNDING = 1e-31  # of a coefficient, relative to its square


class Penalty(ABC):
    """A term that is added to the log-likelihood. It is a value, so any number of them can be combined."""

    # The coefficients that it reads by position, and keeps finite. They are never aliased or separated, and a
    # change of basis leaves them as they are. A penalty that reads only the linear predictors has none.
    columns: Integers = NONE
    keeps_all_finite = False
    is_exact = True  # whether `at` gives its curvature

    @abstractmethod
    def at(self, problem: Problem, beta: Array, order: Order) -> Point:
        """Its own value, gradient (p,) and curvature, over all coefficients, whether fixed or not."""

    def lost_df(self, covariance: Covariance) -> PerRow:
        """The share of a degree of freedom that it takes from each of its columns."""
        return 0.0


class _UndefinedError(Exception):
    """Its argument says whether that is because a mean is out of range."""


@dataclass(frozen=True)
class Problem:
    """Maximize `weight` L(β) + Σ penalties(β) over the free coefficients.

    L is the log-likelihood of the rows for a dispersion of 1, without the terms that no parameter touches.
    β always has all p coefficients. One is fixed, at its entry in `values`, if the caller has `held` it, if its
    column is `aliased`, or if it is `receding`: the rows that it moves are at their limits. Each method that
    derives another problem keeps all that it does not name.

    If the rows have random effects, L has them integrated out, which is the work of `mixed`. It `is_restricted` under
    REML, and takes that many `points` of quadrature, or if None as many as it needs.

    Overflow is left to show as inf or NaN, so callers set `np.errstate(all="ignore")`.
    """

    rows: Rows
    family: Family
    penalties: tuple[Penalty, ...] = ()
    weight: float = 1.0
    held: Integers = field(default_factory=lambda: NONE)
    aliased: Integers = field(default_factory=lambda: NONE)
    receding: Integers = field(default_factory=lambda: NONE)
    values: Array | float = 0.0
    is_restricted: bool = False
    points: int | None = None

    def holding(self, is_held: Mask, values: Array) -> Problem:
        held = np.union1d(self.held, np.flatnonzero(is_held))
        return replace(self, held=held, values=np.where(is_held, values, self.values))

    def penalized(self, penalty: Penalty) -> Problem:
        return replace(self, penalties=(*self.penalties, penalty))

    def on_sample(self, sample: Rows) -> Problem:
        """The sample's log-likelihood is weighted up, so that the penalties keep their strength."""
        return replace(self, rows=sample, weight=self.weight * self.rows.n / sample.n)

    def at_limit(self, direction: Array, receding: Integers, beta: Array) -> Problem:
        """With the rows that `direction` moves at their limits, and the `receding` coefficients left at `beta`."""
        rows = self.rows.transformed(lambda block: block.pushed(direction))
        return replace(self, rows=rows, receding=receding, values=beta)

    @cached_property
    def layout(self) -> Layout:
        return self.rows.layout

    @cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.family.predictors

    @cached_property
    def has_fixed(self) -> bool:
        return bool(len(self.held) or len(self.aliased) or len(self.receding))

    def all_but(self, *positions: Integers) -> Mask:
        mask = np.ones(self.layout.size, dtype=bool)
        for some in filter(len, positions):
            mask[some] = False
        return mask

    @cached_property
    def is_free(self) -> Mask:
        return self.all_but(self.held, self.aliased, self.receding)

    @cached_property
    def is_unpenalized(self) -> Mask:
        """The coefficients that the rows alone must determine."""
        return self.all_but(self.held, self.aliased, *(penalty.columns for penalty in self.penalties))

    @cached_property
    def may_diverge(self) -> bool:
        return not (self.family.is_quadratic or any(penalty.keeps_all_finite for penalty in self.penalties))

    def placed(self, beta: Array) -> Array:
        """With the fixed coefficients at their values."""
        return np.where(self.is_free, beta, self.values) if self.has_fixed else beta

    # What the solver asks

    @cached_property
    def scale(self) -> Scale:
        # Where the path can decide the result, it must not depend on the order of the rows.
        is_exact = not (self.family.is_concave or self.rows.is_streamed) and self.rows.n * self.layout.size < _HUGE
        sizes = self.rows.sizes if is_exact else self.rows.rough_sizes
        return Scale(sizes, self.layout.slices, [predictor.link.unitless for predictor in self.predictors])

    @cached_property
    def is_exact(self) -> bool:
        return all(penalty.is_exact for penalty in self.penalties)

    @cached_property
    def is_quadratic(self) -> bool:
        return self.family.is_quadratic and not self.penalties

    @cached_property
    def reuse_below(self) -> float:
        if self.rows.n * self.layout.size <= _MANY_CELLS or self.rows.is_streamed or not self.is_exact:
            return 0.0
        return _REUSE_BELOW[sum(part.entries for design in self.rows.pool.designs for _, part in design.parts) > _WIDE]

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        """Those of the first predictor, if it has any."""
        return bounds if isfinite((bounds := self.family.bounds)[0]) or isfinite(bounds[1]) else None

    @cached_property
    def typical_weight(self) -> float:
        weights = self.family.row_weights(self.rows.some_responses)
        return self.weight * (1.0 if weights is None else sum_of(weights) / len(weights))

    def tolerance(self, unit: float, level: float = 0.0) -> Tolerance:
        """For estimates to full accuracy, with the information that the family reports."""
        converged = min(max(_CONVERGED * self.rows.n**2, _LEAST_CONVERGED), _MOST_CONVERGED)
        final = Order.CURVATURE if self.family.reports_observed and self.is_exact else Order.FINAL
        tolerance = Tolerance(unit, converged, level, terms=self.rows.n, final=final)
        # After an exact fit, an estimated dispersion is itself only rounding.
        return tolerance._replace(stalled=inf) if self.family.dispersion is None else tolerance

    def at(self, beta: Array, order: Order) -> Point:
        """The criterion, with its score, and its information among the free coefficients."""
        if order is Order.CURVATURE and not self.is_exact:  # no exact one is to be had, and this one is definite
            order = Order.FINAL
        point = self.likelihood(beta, order)
        for penalty in self.penalties:
            if isfinite(point.value) and isfinite((term := penalty.at(self, beta, order)).value):
                point.value, point.gradient = point.value + term.value, point.gradient + term.gradient
                if point.curvature and term.curvature:
                    point.curvature += term.curvature
            else:
                point.value = -inf
        if self.has_fixed and point.curvature:
            point.curvature = point.curvature.restricted(self.is_free)
        return point

    def likelihood(self, beta: Array, order: Order) -> Point:
        """Without the penalties, and with the information of all coefficients."""
        try:
            value, score, products, squares = self.rows.total(partial(self._sums, beta, order))
        except _UndefinedError as undefined:
            return Point(beta, order, -inf, beta, is_outside=undefined.args[0])
        point = Point(
            beta, order, value if score is None or all_finite(score) else -inf, beta if score is None else score
        )
        if products is not None:
            point.curvature = information = self.layout.assemble(products)
            point.value = point.value if all_finite(information.core) else -inf
            if (dispersion := self.family.dispersion) is not None:
                point.unit = dispersion * self.typical_weight
            else:  # the squared scores over the information estimate the dispersion
                point.unit = self.weight * squares[0] / squares[1] if squares[1] else 0.0
            if len(self.predictors) > 1 and not self.predictors[0].link.unitless:
                at = self.layout.slices[0]  # the rounding of a huge mean passes for noise in its dispersion
                point.rounding = _SQUARED_ROUNDING * dot(beta[at] ** 2, np.abs(information.diagonal()[at]))
        if self.weight != 1:
            point.value, point.gradient = self.weight * point.value, self.weight * point.gradient
            point.curvature = point.curvature and point.curvature.scaled(self.weight)
        return point

    def stages(self, block: Block, eta: Eta) -> Stages:
        return self.family.derivatives(block.response, short_of_overflow(self.predictors, eta) if eta[1:] else eta)

    def _sums(self, beta: Array, order: Order, block: Block) -> tuple[float, Any, Any, Any]:
        family, n = self.family, block.n
        eta, weights = block.eta(family, beta), block.weights(family)
        if self.bounds and not self.bounds[0] < np.min(eta[0]) <= np.max(eta[0]) < self.bounds[1]:
            raise _UndefinedError(True)
        stages = self.stages(block, eta)
        if not isfinite(value := weighted_sum(next(stages), weights, n)):
            raise _UndefinedError(False)
        if order is Order.VALUE:
            return value, None, None, None
        score = block.transposed_times(scores := next(stages), weights)
        if order is Order.GRADIENT:
            return value, score, None, None
        pairs = next(stages) if order is Order.CURVATURE else family.reported_information(block.response, eta)
        pairs, squares = pairs if weights is None else {pair: w * weights for pair, w in pairs.items()}, None
        if family.dispersion is None:
            s = per_row(scores[0] if weights is None else scores[0] * weights, n)
            once = s if block.frequencies is None else s / block.frequencies
            squares = dot(s, once), weighted_sum(abs(pairs[0, 0]), None, n)
        return value, score, self.layout.cross_products(block.designs, pairs), squares


def short_of_overflow(predictors: tuple[Predictor, ...], eta: Eta) -> list[PerRow]:
    """Theta and its like can run past the largest number, long after the likelihood is at its limit."""
    return [np.clip(e, *p.link.far) if any(p.boundaries) else e for p, e in zip(predictors, eta, strict=True)]
