"""Starting values, which are never asked of the user.

Each is a guess at the linear predictors, regressed on the designs. So it comes from sums over the rows, and
depends neither on their order nor on whether repeats are written out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, PerRow, all_finite, greatest
from deviance.design.information import Factorization
from deviance.errors import ConvergenceError
from deviance.estimation.basis import is_well_conditioned
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.families.base import Family, Predictor
from deviance.families.links import REALS, Interval
from deviance.families.response import Response
from deviance.families.stages import Eta, Stages
from deviance.optimize.newton import maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.stopping import Tolerance

# From means so large that the information has grown this many times, Newton's method would only creep back.
_OVERSHOOT = 30
_RIDGE = 1e-12  # keeps a regression defined where a sample lacks some levels
_MARGINS = (0.5, 1e-2, 1e-4, 1e-7)  # by which a repaired start keeps clear of the bounds, as shares of the centre's
_QUANTILES = 512  # that stand for all responses
_MOST_SORTED = 50_000  # beyond twice this, a sample gives the same quantiles nearly enough


class Scoring(NamedTuple):
    """Where one step of iterated least squares lands, and the diagonal of the information that it used."""

    problem: Problem
    beta: Array
    information: Array

    def is_safe(self, point: Point) -> bool:
        if point.curvature is None or not isfinite(point.value):
            return False
        return greatest(point.curvature.diagonal() / self.information) < _OVERSHOOT


def scoring_step(problem: Problem) -> Scoring | None:
    """From means between each y and their average. None unless the step is so well conditioned that it settles rank."""
    family, layout = problem.family, problem.layout
    if (
        problem.has_fixed
        or not (shrink := family.starts.shrinkage)
        or not (shrinkage := shrink(problem.rows.pool.response))
    ):
        return None

    def sums(block: Block) -> tuple[Any, Array]:
        eta, weights = family.link(shrinkage[0] * block.response.y + shrinkage[1]), block.weights(family)
        _, (score,), information = family.derivatives(block.response, [eta])
        w, offset = information[0, 0], block.offsets[0]
        working = w * (eta if offset is None else eta - offset) + score
        products = layout.cross_products(block.designs, information if weights is None else {(0, 0): w * weights})
        return products, block.transposed_times([working], weights)

    products, right = problem.rows.total(sums)
    gram = layout.assemble(products)
    if all_finite(gram.core) and is_well_conditioned(factorization := Factorization(gram), problem.rows.n):
        return Scoring(problem, factorization.solve(right), problem.weight * gram.diagonal())
    return None


def regressed(problem: Problem, guesses: Callable[[Block], Sequence[Eta]]) -> list[Array]:
    """For each guess at the K predictors, the coefficients that come nearest to it by least squares."""
    layout, origin = problem.layout, problem.placed(np.zeros(problem.layout.size))

    def sums(block: Block) -> tuple[Any, list[Array]]:
        counts, fixed = block.frequencies, block.linear(origin)
        gaps = ([guess - own for guess, own in zip(eta, fixed, strict=True)] for eta in guesses(block))
        weights = {(k, k): 1.0 if counts is None else counts for k in range(len(fixed))}
        return layout.cross_products(block.designs, weights), [block.transposed_times(gap, counts) for gap in gaps]

    products, rights = problem.rows.total(sums)
    squares = (gram := layout.assemble(products)).diagonal()
    factorization = Factorization(gram.ridged(_RIDGE * squares + (squares == 0)).restricted(problem.is_free))
    return [origin + factorization.solve(right) for right in rights]


def family_starts(problem: Problem) -> list[Array]:
    """The family's guesses that give valid means, the best first; or, if none does, a point that does."""
    family = problem.family
    pool = problem.rows.pool.response if family.is_concave else _quantiles(problem)
    starts = regressed(problem, lambda block: family.starts.guesses(block.response, pool))
    if problem.is_quadratic:
        return starts[:1]
    values = [problem.at(start, Order.VALUE).value for start in starts]
    valid = [starts[j] for j in np.argsort(np.negative(values)) if isfinite(values[j])]
    return valid or [_repaired(problem, starts[-1], float(family.starts.guesses(pool, pool)[-1][0]))]


def _quantiles(problem: Problem) -> Response:
    """Responses that stand for all, whatever the order of the rows."""
    block = problem.rows.sample(_MOST_SORTED).whole
    y, weights = block.response.y, block.response.weights
    order = np.argsort(y) if np.ndim(weights) == 0 else np.lexsort((weights, y))
    ranks = np.cumsum(block.counts[order])
    count = min(int(ranks[-1]), _QUANTILES)
    return block.response.rows(order[np.searchsorted(ranks, (np.arange(count) + 0.5) / count * ranks[-1])])


def _repaired(problem: Problem, beta: Array, centre: float) -> Array:
    low, high = problem.family.bounds
    for margin in _MARGINS if problem.bounds else ():
        inner = [end + margin * (centre - end) if isfinite(end) else end for end in (low, high)]
        squeeze = replace(problem, family=_Within(problem.family, (inner[0], inner[1])), penalties=())
        beta = maximize(squeeze, squeeze.at(beta, Order.CURVATURE), Tolerance(1.0, 1e-12, iterations=50)).x
        if isfinite(problem.at(beta, Order.VALUE).value):
            return beta
    raise ConvergenceError(
        f"No coefficients were found that give every row a valid mean under the {problem.family.link.name} link. "
        "Add an intercept, check the size of the offset (it is on the scale of the link), or use another link."
    )


class _Within(Family):
    """Least squares on how far the first predictor lies outside an interval."""

    def __init__(self, family: Family, interval: Interval) -> None:
        self.link, self.interval, self._predictors = family.link, interval, family.predictors

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self._predictors

    @property
    def bounds(self) -> Interval:
        return REALS

    def row_weights(self, response: Response) -> PerRow:
        return None

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        gap = np.clip(eta[0], *self.interval) - eta[0]
        yield -gap * gap / 2
        yield [gap, *[0.0] * (len(eta) - 1)]
        yield {(k, k): 1e-8 + (gap != 0) if k == 0 else 1.0 for k in range(len(eta))}
