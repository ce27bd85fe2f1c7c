"""The way to the supremum of the likelihood: a peak, a point on the edge of the valid region, or a limit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import isfinite

import numpy as np

from deviance.arrays import Array, Mask
from deviance.design.information import Covariance, Factorization
from deviance.engine.limits import Recession, find_recession, with_drift
from deviance.engine.objective import Barrier, Need, Objective
from deviance.engine.rows import Block, Rows
from deviance.engine.solver import Ascent, Iterate, Outcome, Ruler, Stopping, maximize

# For each further attempt to explain a drift: how level the likelihood must be, and how near its limit a row.
_ATTEMPTS = [(1e-6, 1e-4), (1e-8, 1e-6), (1e-11, 1e-9)]


@dataclass
class Summit:
    """`beta` is finite; under a `recession` the estimate is its limit along that. `ascent` is in the `free` ones."""

    beta: Array
    ascent: Ascent
    path: list[Iterate]
    free: Mask | None = None
    recession: Recession | None = None
    rows_on_edge: int = 0

    @property
    def is_reached(self) -> bool:
        return self.ascent.outcome is Outcome.CONVERGED

    @property
    def value(self) -> float:
        return self.ascent.point.value

    def widened(self, values: Array) -> Array:
        if self.free is None:
            return values
        out = np.zeros((len(self.free), *values.shape[1:]))
        out[self.free] = values
        return out

    def covariance(self) -> Covariance:
        inverse = self.ascent.factorization.inverse()
        return Covariance(self.widened(inverse.root), None if inverse.extra is None else self.widened(inverse.extra))


@dataclass
class Climber:
    objective: Objective
    ruler: Ruler
    cost: float
    path: list[Iterate] = field(default_factory=list)

    def climb(self, start: Array, rough: Factorization | None = None, spread: float | None = None) -> Summit | None:
        """None if the likelihood is not defined at the start."""
        point = self.objective.at(start, Need.SCORE if rough else Need.OBSERVED)
        if not isfinite(point.value):
            return None
        stopping = Stopping.for_rows(self.objective.rows.n)
        ascent = maximize(self.objective, point, self.ruler, stopping, cost=self.cost, rough=rough, spread=spread)
        summit = self._settled(self.objective, self.ruler, ascent, start)
        if summit.ascent.outcome in (Outcome.DRIFTING, Outcome.STUCK) and self.objective.is_exact:
            return self._to_the_limit(summit, start)
        return summit if summit.is_reached else self._resumed(summit, start, 0)

    def _settled(self, objective: Objective, ruler: Ruler, ascent: Ascent, inner: Array) -> Summit:
        self.path += ascent.path
        if ascent.outcome is not Outcome.BLOCKED or not objective.is_exact:
            return Summit(ascent.beta, ascent, self.path)
        return self._to_the_edge(objective, ruler, inner, ascent)

    def _to_the_edge(self, objective: Objective, ruler: Ruler, beta: Array, ascent: Ascent) -> Summit:
        """Follow the maxima under an ever weaker barrier, from a point well inside the valid region."""
        rows, family, (low, high) = objective.rows, objective.family, objective.bounds

        def distances(block: Block, beta: Array) -> Array:
            eta = block.eta(family, beta)[0]
            return np.broadcast_to(np.minimum(eta - low, high - eta), block.n)

        typical = distances(rows.pool, ascent.beta)
        reach = float(np.mean(typical[typical < 100 * np.median(typical)]) + np.min(distances(rows.pool, beta)))
        unit, spread = ascent.spread / _mean_mass(objective), ascent.spread
        for strength in 10.0 ** -np.arange(1, 14, 1.5):
            barrier = Barrier(rows, family, strength * unit, reach)
            stopping = Stopping(1e-6 * strength, 0, is_rough=True)
            point = barrier.at(beta, Need.OBSERVED)
            while True:
                ascent = maximize(barrier, point, ruler, stopping, spread=spread)
                self.path += ascent.path
                if ascent.outcome is not Outcome.BLOCKED or not ascent.point.value > point.value:
                    break
                point = ascent.point
            beta = ascent.point.beta
            if min(rows.each(lambda block, at=beta: distances(block, at).min())) < 1e-10 * reach:  # type: ignore[misc]
                break
        on_edge = int(rows.total(lambda block: block.total(1.0 * (distances(block, beta) < 1e-5 * reach))))
        if not on_edge:
            ascent = maximize(
                objective, objective.at(beta, Need.OBSERVED), ruler, Stopping.for_rows(rows.n), spread=spread
            )
            return Summit(ascent.beta, ascent, self.path)
        point = objective.at(beta, Need.REPORTED)
        assert point.information is not None
        is_moving = ruler.measure(ascent.step, beta).plain > 1e-3
        outcome = (
            Outcome.DRIFTING
            if is_moving
            else Outcome.CONVERGED
            if ascent.path[-1].decrement < 1e-9 * spread
            else Outcome.STUCK
        )
        ascent = Ascent(outcome, point, ascent.step * is_moving, Factorization(point.information), spread, ascent.path)
        return Summit(beta, ascent, self.path, rows_on_edge=on_edge)

    def _to_the_limit(self, summit: Summit, inner: Array) -> Summit:
        """Look for the limit that explains a drift. Where there is none, go on a little and look again."""
        rows, family, sizes = self.objective.rows, self.objective.family, self.ruler.sizes
        unit = summit.ascent.spread / _mean_mass(self.objective)
        attempt = 0
        for _ in range(12):
            drifting, nearness = _ATTEMPTS[attempt]
            current = rows if summit.recession is None else rows.transformed(summit.recession.push)
            recession = find_recession(current, family, summit.beta, sizes, nearness * unit)
            known = 0 if summit.recession is None else summit.recession.null.shape[1]
            if (
                recession
                and recession.null.shape[1] > known
                and (farther := self._within(summit, recession, inner, drifting))
            ):
                summit = farther
            elif (attempt := attempt + 1) < len(_ATTEMPTS):
                summit = self._resumed(summit, inner, _ATTEMPTS[attempt][0])
            else:
                break
            if summit.is_reached:
                return summit
        recession = with_drift(summit.recession, summit.widened(summit.ascent.step), sizes)
        moves = recession.null[:, -1] != 0
        spreads = (moves[at].any() for at, p in zip(self.ruler.slices, family.predictors, strict=True) if p.spread)
        if summit.ascent.outcome is Outcome.DRIFTING and any(spreads):
            return self._within(summit, recession, inner, 0) or summit
        return self._resumed(summit, inner, 0)

    def _resumed(self, summit: Summit, inner: Array, drifting: float) -> Summit:
        return self._within(summit, summit.recession, inner, drifting) or summit

    def _within(self, summit: Summit, recession: Recession | None, inner: Array, drifting: float) -> Summit | None:
        """Maximize over what a recession leaves free. None if its limit is worse than the point at hand."""
        objective, ruler, free, beta = self.objective, self.ruler, None, summit.beta
        if recession:
            free, beta = recession.pinned(beta, ruler.sizes)
            inner = recession.pinned(inner, ruler.sizes)[1][free]
            rows: Rows = objective.rows.transformed(lambda block: recession.push(block).restricted(free, beta))
            objective, ruler = (
                Objective(rows, objective.family),
                Ruler(ruler.sizes[free], rows.layout.slices, ruler.unitless),
            )
        point, spread = objective.at(beta if free is None else beta[free], Need.OBSERVED), summit.ascent.spread
        if not point.value >= summit.value - 1e-11 * abs(summit.value) - 1e-8 * spread:
            return None
        if not isfinite(objective.at(inner, Need.VALUE).value):
            inner = point.beta
        stopping = replace(Stopping.for_rows(objective.rows.n), drifting=drifting)
        found = self._settled(objective, ruler, maximize(objective, point, ruler, stopping, spread=spread), inner)
        if free is not None:
            beta = beta.copy()
            beta[free] = found.beta
            found = replace(found, beta=beta, free=free, recession=recession)
        return found


def _mean_mass(objective: Objective) -> float:
    weights = objective.family.row_weights(objective.rows.pool.response)
    return 1.0 if weights is None else float(np.mean(weights))
