"""Terms that are added to the log-likelihood. A prior is another, in `bayesian.priors`."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any

import numpy as np

from deviance.arrays import Array, Integers, PerRow
from deviance.design.covariance import Covariance
from deviance.design.information import Factorization
from deviance.estimation.problem import Penalty, Problem
from deviance.estimation.rows import Block
from deviance.optimize.objective import Order, Point


@dataclass(frozen=True)
class Ridge(Penalty):
    """−Σ strength (β − centre)² / 2 over some `columns`. The arrays have an entry for each of those."""

    columns: Integers = field()
    strength: Array
    centre: Array | float = 0.0

    def diagonal(self, size: int) -> Array:
        return np.bincount(self.columns, self.strength, size).astype(float)

    def at(self, problem: Problem, beta: Array, order: Order) -> Point:
        gap, pull = beta[self.columns] - self.centre, np.zeros(len(beta))
        pull[self.columns] = -self.strength * gap
        curvature = problem.layout.assemble({}).ridged(self.diagonal(len(beta))) if order >= Order.CURVATURE else None
        return Point(beta, order, float(pull[self.columns] @ gap) / 2, pull, curvature)

    def lost_df(self, covariance: Covariance) -> PerRow:
        """The diagonal of V S, since that of V (V⁻¹ − S) is what is kept (Wood 2017, section 6.1.2)."""
        return covariance.variances[self.columns] * self.strength


@dataclass(frozen=True)
class Jeffreys(Penalty):
    """Half the log determinant of the expected information Xᵀ W X, which keeps estimates finite (Firth 1993).

    Its gradient is Xᵀ (h ∂log w/∂η) / 2, where h are the leverages. Held coefficients stay in the determinant,
    as a penalized profile needs (Heinze and Schemper 2002).
    """

    keeps_all_finite = True
    is_exact = False

    def at(self, problem: Problem, beta: Array, order: Order) -> Point:
        family, layout = problem.family, problem.layout

        def working(block: Block) -> tuple[PerRow, PerRow]:
            eta, weights = block.eta(family, beta), block.weights(family)
            return eta[0], family.reported_information(block.response, eta)[0, 0] * (
                1.0 if weights is None else weights
            )

        def adjustment(block: Block) -> Array:
            (eta, w), (design,) = working(block), block.designs
            leverages = w * factorization.inverse.of_rows(design, slice(None))
            return design.transposed_times(leverages * family.log_weight_slope(eta) / 2)

        sums = problem.rows.total(lambda block: layout.cross_products(block.designs, {(0, 0): working(block)[1]}))
        information = layout.assemble(sums).restricted(problem.all_but(problem.aliased))
        if not (np.isfinite(information.core).all() and (factorization := Factorization(information)).is_definite):
            return Point(beta, order, -inf, beta)
        gradient = beta if order is Order.VALUE else problem.rows.total(adjustment)
        return Point(beta, order, factorization.log_determinant() / 2, gradient)


@dataclass(frozen=True)
class Barrier(Penalty):
    """strength (log u + (u − 1)(u − 3) / 2) for each row whose first predictor is u `reach` from a bound, u < 1.

    The quadratic makes it fade smoothly to nothing at u = 1. As the strength goes to zero, the maximum goes to
    that of the likelihood, even if that lies on the boundary (Nocedal and Wright 2006, section 19.6).
    """

    strength: float
    reach: float

    def at(self, problem: Problem, beta: Array, order: Order) -> Point:
        family, layout = problem.family, problem.layout
        sides = [(sign / self.reach, end) for sign, end in zip((1, -1), family.bounds, strict=True) if isfinite(end)]

        def sums(block: Block) -> tuple[float, Array, Any]:
            eta, weights = block.eta(family, beta), block.weights(family)
            strength = np.full(block.n, self.strength) * (1.0 if weights is None else weights)
            near = [(slope, np.minimum(slope * (eta[0] - end), 1)) for slope, end in sides]
            value = strength * sum(np.log(u) + (u - 1) * (u - 3) / 2 for _, u in near)
            score = strength * sum(slope * (u - 1) ** 2 / u for slope, u in near)
            curvature = {(0, 0): strength * sum(slope**2 * (u**-2 - 1) for slope, u in near)}
            gradient = block.transposed_times([score, *[0.0] * (len(eta) - 1)])
            return value.sum(), gradient, layout.cross_products(block.designs, curvature)

        value, gradient, products = problem.rows.total(sums)
        return Point(beta, order, value, gradient, layout.assemble(products))
