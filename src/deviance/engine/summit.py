"""The way to the supremum of the likelihood: a peak, a point on the edge of the valid region, or a limit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf, isfinite

import numpy as np

from deviance.arrays import Array, Mask
from deviance.design.information import Covariance, Factorization
from deviance.engine.edge import Edge
from deviance.engine.limits import Recession, find_recession, with_drift
from deviance.engine.objective import Need, Objective, Point
from deviance.engine.ruler import Ruler
from deviance.engine.solver import COSTLY, Ascent, Iterate, Outcome, Stopping, maximize

# For each further attempt to explain a drift: how level the likelihood must be, and how near its limit a row.
_ATTEMPTS = [(1e-6, 1e-4), (1e-8, 1e-6), (1e-11, 1e-9)]
# A concave likelihood has no plateau to be taken for a limit, so a drift can be explained as soon as it shows.
_EARLY_DRIFT = 0.03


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
        return self.ascent.value

    def widened(self, values: Array) -> Array:
        if self.free is None:
            return values
        out = np.zeros((len(self.free), *values.shape[1:]))
        out[self.free] = values
        return out

    def covariance(self) -> Covariance:
        inverse = self.ascent.factorization.inverse
        if self.free is None:
            return inverse
        return Covariance(self.widened(inverse.root), None if inverse.extra is None else self.widened(inverse.extra))


@dataclass
class Climber:
    objective: Objective
    ruler: Ruler
    cost: float
    path: list[Iterate] = field(default_factory=list)

    def climb(self, start: Array, sampled: Ascent | None = None, times: float = 1.0) -> Summit | None:
        """`sampled` is the climb that gave the start, on `times` fewer rows. None if the start is of no use."""
        rough, spread, floor = None, None, -inf
        if sampled:
            # Far below the sample's promise, rows that it missed are fitted wildly, and a fresh start is quicker.
            spread, promised = sampled.spread, times * sampled.point.value
            floor = promised - abs(promised) - self.objective.rows.n * spread
            if sampled.outcome is Outcome.CONVERGED and sampled.factorization.is_definite:
                rough = Factorization(sampled.factorization.information.adjusted(times))
        point = self.objective.at(start, Need.SCORE if rough and self.cost >= COSTLY else Need.OBSERVED)
        if not point.value > floor:
            return None
        return self.climb_from(point, rough, spread)

    def climb_from(self, point: Point, rough: Factorization | None = None, spread: float | None = None) -> Summit:
        start, family = point.beta, self.objective.family
        stopping = Stopping.for_rows(self.objective.rows.n)
        if family.is_canonical and family.dispersion is not None and self.objective.is_exact:
            stopping = Stopping(stopping.converged, _EARLY_DRIFT)
        ascent = maximize(self.objective, point, self.ruler, stopping, cost=self.cost, rough=rough, spread=spread)
        summit = self._settled(self.objective, self.ruler, ascent, start)
        if not self.objective.is_exact:  # its penalty keeps the estimates finite
            return summit if summit.is_reached else self._resumed(summit, start, 0)
        return summit if summit.is_reached and not summit.rows_on_edge else self._to_the_limit(summit, start)

    def _settled(self, objective: Objective, ruler: Ruler, ascent: Ascent, inner: Array) -> Summit:
        """Go on to the edge of the valid region, if that is what stopped the solver."""
        self.path += ascent.path
        on_edge = 0
        if objective.is_exact and objective.is_bounded:
            edge = Edge(objective, ruler)
            if ascent.outcome is Outcome.BLOCKED or edge.is_touched(ascent.beta, inner):
                ascent, on_edge = edge.approach(inner, ascent.spread)
                self.path += ascent.path
        return Summit(ascent.beta, ascent, self.path, rows_on_edge=on_edge)

    def _to_the_limit(self, summit: Summit, inner: Array) -> Summit:
        """Look for the limit that explains a drift. Where there is none, go on a little and look again."""
        attempt = 0
        for _ in range(12):
            if farther := self._farther(summit, inner, *_ATTEMPTS[attempt]):
                summit = farther
            elif summit.is_reached or summit.ascent.outcome is Outcome.STUCK:
                return summit
            elif (attempt := attempt + 1) < len(_ATTEMPTS):
                summit = self._resumed(summit, inner, _ATTEMPTS[attempt][0])
            else:
                break
            if summit.is_reached and not summit.rows_on_edge:
                return summit
        # Theta can vanish along with the mean, which no single predictor's limit shows.
        recession = with_drift(summit.recession, summit.widened(summit.ascent.step), self.ruler.sizes)
        predictors = zip(self.ruler.slices, self.objective.family.predictors, strict=True)
        if any(predictor.spread and recession.null[at, -1].any() for at, predictor in predictors):
            return self._within(summit, recession, inner, 0) or summit
        return self._resumed(summit, inner, 0)

    def _farther(self, summit: Summit, inner: Array, drifting: float, tolerance: float) -> Summit | None:
        """The summit within a larger recession than the present one, if there is such."""
        objective, known = self.objective, summit.recession
        rows = objective.rows if known is None else objective.rows.transformed(known.push)
        unit = summit.ascent.spread / objective.typical_weight
        recession = find_recession(rows, objective.family, summit.beta, self.ruler.sizes, unit, tolerance)
        if recession is None or (known and recession.null.shape[1] <= known.null.shape[1]):
            return None
        return self._within(summit, recession, inner, drifting)

    def _resumed(self, summit: Summit, inner: Array, drifting: float) -> Summit:
        return self._within(summit, summit.recession, inner, drifting) or summit

    def _within(self, summit: Summit, recession: Recession | None, inner: Array, drifting: float) -> Summit | None:
        """Maximize over what a recession leaves free. None if its limit is worse than the point at hand."""
        objective, ruler, spread = self.objective, self.ruler, summit.ascent.spread
        free = recession.free(ruler.sizes) if recession else None
        places = [(summit.beta, inner)]
        if recession and free is not None and recession.exact is None:
            places.insert(0, (recession.drawn_back(summit.beta, free), recession.drawn_back(inner, free)))
        for beta, inner in places:
            if recession and free is not None:
                objective, inner = self._restricted(recession, free, beta), inner[free]
                ruler = Ruler(self.ruler.sizes[free], objective.layout.slices, ruler.unitless)
            point = objective.at(beta if free is None else beta[free], Need.OBSERVED)
            if point.value >= summit.value - 1e-11 * abs(summit.value) - 1e-8 * spread:
                break
        else:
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

    def _restricted(self, recession: Recession, free: Mask, held: Array) -> Objective:
        rows = self.objective.rows.transformed(lambda block: recession.push(block).restricted(free, held))
        return Objective(rows, self.objective.family)
