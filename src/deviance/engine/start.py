"""Starting values, which are never asked of the user."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import isfinite
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, PerRow, all_finite, greatest
from deviance.design.information import Factorization, Information, Sums
from deviance.engine.basis import gram_of, is_well_conditioned
from deviance.engine.objective import Need, Objective, Point
from deviance.engine.rows import Block, Rows
from deviance.engine.ruler import Ruler
from deviance.engine.solver import Stopping, maximize
from deviance.errors import ConvergenceError
from deviance.families.base import Family
from deviance.families.links import REALS, Interval
from deviance.families.response import Response
from deviance.families.stages import Eta, Stages

_MOST_TILTS = 6


class Scored(NamedTuple):
    """Where one step of iterated least squares lands, and the diagonal of the information that it used."""

    beta: Array
    curvatures: Array

    def is_safe(self, point: Point) -> bool:
        """From means that are far too large, which show in the curvature, Newton's method would only creep back."""
        if point.information is None or not isfinite(point.value):
            return False
        return greatest(point.information.diagonal() / self.curvatures) < 30


def scored_start(rows: Rows, family: Family) -> Scored | None:
    """None unless the family offers one and the step is well conditioned, so a result needs no other basis."""
    if (shrinkage := family.shrinkage(rows.pool.response)) is None:
        return None
    (kept, added), layout = shrinkage, rows.layout

    def sums(block: Block) -> tuple[Sums, Array]:
        eta, mass, offset = family.link(kept * block.response.y + added), block.mass(family), block.offsets[0]
        _, (score,), information = family.derivatives(block.response, [eta])
        w = information[0, 0]
        working = w * (eta if offset is None else eta - offset) + score
        weights = information if mass is None else {(0, 0): w * mass}
        return layout.cross_products(block.designs, weights), block.transposed_times([working], mass)

    products, right = rows.total(sums) if rows.only is None else sums(rows.only)
    gram = layout.assemble(products)
    if all_finite(gram.core) and is_well_conditioned(factorization := Factorization(gram), rows.n):
        return Scored(factorization.solve(right), gram.diagonal())
    return None


class Starter:
    """Regresses guesses at the linear predictors on the designs."""

    def __init__(self, rows: Rows, family: Family, grams: Sequence[Information | None] | None = None) -> None:
        self.rows, self.family = rows, family
        self._grams = grams or [None] * len(rows.layout.slices)

    @cached_property
    def _solvers(self) -> list[Callable[[Array], Array]]:
        solvers: list[Callable[[Array], Array]] = []
        for k, (design, gram) in enumerate(zip(self.rows.pool.designs, self._grams, strict=True)):
            if design.is_constant or not design.width:
                solvers.append(lambda sums: sums / self.rows.n)
                continue
            if gram is None:  # a sample may lack some levels
                gram = gram_of(self.rows, k)
                gram = gram.adjusted(ridge=1e-12 * gram.diagonal() + (gram.diagonal() == 0))
            solvers.append(Factorization(gram).solve)
        return solvers

    def regress(self, guesses: Callable[[Block], Sequence[Sequence[PerRow]]]) -> list[Array]:
        def sums(block: Block) -> list[list[Array]]:
            return [
                [
                    design.transposed_times(eta if offset is None else eta - offset)
                    for design, eta, offset in zip(block.designs, guess, block.offsets, strict=True)
                ]
                for guess in guesses(block)
            ]

        return [
            np.concatenate([solve(part) for solve, part in zip(self._solvers, parts, strict=True)])
            for parts in self.rows.total(sums)
        ]

    def best(self, objective: Objective, ruler: Ruler) -> Array:
        """The family's best guess; or, if none gives valid means, a point that does."""
        pool = self.rows.pool.response
        starts = self.regress(lambda block: self.family.starts(block.response, pool))
        if objective.is_quadratic:
            return starts[0]
        values = [objective.at(start, Need.VALUE).value for start in starts]
        if isfinite(max(values)):
            return starts[values.index(max(values))]
        return self._repaired(objective, starts[-1], ruler)

    def _repaired(self, objective: Objective, beta: Array, ruler: Ruler) -> Array:
        pool, (low, high) = self.rows.pool.response, objective.bounds
        centre = float(self.family.starts(pool, pool)[-1][0])
        for share in (0.5, 1e-2, 1e-4, 1e-7) if objective.is_bounded else ():
            inner = (
                low + share * (centre - low) if isfinite(low) else low,
                high - share * (high - centre) if isfinite(high) else high,
            )
            squeeze = Objective(self.rows, _Within(self.family, inner))
            beta = maximize(squeeze, squeeze.at(beta, Need.OBSERVED), ruler, Stopping(1e-12, 0, True, 50)).beta
            if isfinite(objective.at(beta, Need.VALUE).value):
                return beta
        raise ConvergenceError(
            f"No coefficients were found that give every row a valid mean under the {self.family.link.name} link. "
            "Add an intercept, check the size of the offset (it is on the scale of the link), or use another link."
        )

    def tilted(self, beta: Array) -> Iterator[Array]:
        """Other starts, for the predictors that can give the likelihood several peaks.

        Such a predictor is started low, and tilted steeply each way along the mean and along its own columns.
        """
        pool, slices = self.rows.pool, self.rows.layout.slices
        for k, predictor in enumerate(self.family.predictors):
            design = pool.designs[k]
            if not (predictor.has_peaks and design.width):
                continue
            units = np.eye(len(beta), min(design.width, 50), -slices[k].start).T
            axes = [(k, unit) for unit in units if len(np.unique(pool.products(unit)[k])) > 2][:_MOST_TILTS]
            if design.width > 1 and not len(axes) == design.width - 1 == 1:
                axes.append((0, beta))
            scales = [(j, axis, np.mean(z := pool.products(axis)[j]), np.std(z)) for j, axis in axes]

            def guesses(
                block: Block, k: int = k, scales: list[tuple[int, Array, PerRow, PerRow]] = scales
            ) -> list[list[PerRow]]:
                eta = block.linear(beta)
                tilts = [(block.products(axis)[j] - mean) / sd for j, axis, mean, sd in scales if sd > 0]
                return [
                    [*eta[:k], guess, *eta[k + 1 :]] for guess in (-4.0, *(s * z - 3 for z in tilts for s in (3, -3)))
                ]

            yield from self.regress(guesses)


class _Within(Family):
    """Least squares on how far the first predictor lies outside an interval."""

    def __init__(self, family: Family, interval: Interval) -> None:
        self.link, self.interval = family.link, interval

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
