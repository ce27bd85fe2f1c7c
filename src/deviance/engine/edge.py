"""An optimum on the edge of the valid region, such as a probability of exactly 1 under the log link."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from deviance.arrays import Array
from deviance.design.information import Factorization
from deviance.engine.objective import Barrier, Need, Objective
from deviance.engine.rows import Block
from deviance.engine.ruler import Ruler
from deviance.engine.solver import Ascent, Iterate, Outcome, Stopping, maximize

_STRENGTHS = 10.0 ** -np.arange(1, 14, 1.5)
_WEAK = 1e-6  # a barrier no stronger than this moves no estimate noticeably


@dataclass(frozen=True)
class Edge:
    objective: Objective
    ruler: Ruler

    def _distances(self, block: Block, beta: Array) -> Array:
        eta, (low, high) = block.eta(self.objective.family, beta)[0], self.objective.bounds
        return np.broadcast_to(np.minimum(eta - low, high - eta), block.n)

    def _nearest(self, beta: Array) -> float:
        return float(min(self.objective.rows.each(lambda block: self._distances(block, beta).min())))

    def _reach(self, inner: Array) -> float:
        return float(np.median(self._distances(self.objective.rows.pool, inner)))

    def is_touched(self, beta: Array, inner: Array) -> bool:
        return self._nearest(beta) < 1e-7 * self._reach(inner)

    def approach(self, inner: Array, spread: float) -> tuple[Ascent, int]:
        """Follow the maxima under an ever weaker barrier, from well inside. Also counts the rows on the edge."""
        objective, reach = self.objective, self._reach(inner)
        betas, path, curvature = [inner], list[Iterate](), None
        for strength in _STRENGTHS:
            found = self._under_barrier(betas[-1], curvature, strength, reach, spread)
            path += found.path
            if found.outcome is not Outcome.CONVERGED and strength < _WEAK / 30:
                break  # distances are down to the rounding of the predictors
            ascent, curvature = replace(found, path=path), found.factorization
            betas.append(ascent.point.beta)
            if strength < _WEAK and self._nearest(betas[-1]) < 1e-11 * reach:
                break
        earlier, beta = betas[len(betas) // 2], betas[-1]

        def closing_in(block: Block) -> float:
            now = self._distances(block, beta)
            return block.total(1.0 * (now < np.minimum(self._distances(block, earlier) / 4, 1e-2 * reach)))

        on_edge = int(objective.rows.total(closing_in))
        point = objective.at(beta, Need.REPORTED if on_edge else Need.OBSERVED)
        if point.information is None or not isfinite(point.value):
            return replace(ascent, outcome=Outcome.STUCK), 0
        if not on_edge:
            found = maximize(objective, point, self.ruler, Stopping.for_rows(objective.rows.n), spread=spread)
            return replace(found, path=path + found.path), 0
        if not (factorization := Factorization(point.information)).is_definite:
            factorization = ascent.factorization  # a row on the edge can have a negative observed information
        ascent = replace(ascent, point=point, factorization=factorization)
        if ascent.outcome is Outcome.CONVERGED:
            return replace(ascent, step=0 * beta), on_edge
        return replace(ascent, outcome=Outcome.DRIFTING), on_edge

    def _under_barrier(
        self, beta: Array, curvature: Factorization | None, strength: float, reach: float, spread: float
    ) -> Ascent:
        """A first step with the stronger barrier's `curvature` lands near the new maximum; its own would overshoot."""
        objective = self.objective
        barrier = Barrier(objective.rows, objective.family, strength * spread / objective.typical_weight, reach)
        point, stopping = (
            barrier.at(beta, Need.SCORE if curvature else Need.OBSERVED),
            Stopping(1e-3 * strength, 0, True),
        )
        for _ in range(10):
            ascent = maximize(barrier, point, self.ruler, stopping, rough=curvature, spread=spread)
            if ascent.outcome is not Outcome.BLOCKED or not ascent.point.value > point.value:
                break
            point = ascent.point
        return ascent
