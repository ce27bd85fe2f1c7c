"""Where the climb starts: from the fit to a sample, and from several places if there may be several peaks."""

from __future__ import annotations

from math import isfinite

import numpy as np

from deviance.arrays import Array
from deviance.design.information import Information
from deviance.design.parts import Dense
from deviance.engine.objective import Firth, Need, Objective, Point, Ridge
from deviance.engine.rows import Block, Rows
from deviance.engine.ruler import Ruler
from deviance.engine.solver import Ascent, Outcome, Stopping, maximize
from deviance.engine.start import Scored, Starter
from deviance.engine.summit import Climber, Summit
from deviance.errors import ConvergenceError
from deviance.families.base import Family

SAMPLE_FROM_ROWS = 8_000
_MOST_SAMPLE_ROWS = 300_000


def scouts_for(rows: Rows) -> Rows:
    """A few percent of a large table, whose fit gives a close start and a rough information."""
    if rows.n < SAMPLE_FROM_ROWS:
        return rows
    size = min(max(min(rows.n // 32, _MOST_SAMPLE_ROWS), 40 * rows.layout.size, 4096), rows.n // 8)
    # Among thousands of levels with few rows each, some are always far off, and those set the pace.
    levels = 0 if rows.is_streamed else len(rows.layout.absorbed)
    return rows.sample(size) if size >= max(12 * rows.layout.size, 100 * levels) else rows


class Search:
    """The search in one basis. `scouts` are the rows themselves, or a sample of them.

    Their `scored` start or their cross-products may be known already.
    """

    def __init__(
        self,
        rows: Rows,
        scouts: Rows,
        family: Family,
        firth: bool,
        scored: Scored | None = None,
        grams: list[Information | None] | None = None,
    ) -> None:
        self.rows, self.scouts, self.family, self.scored = rows, scouts, family, scored
        self.objective = (Firth if firth else Objective)(rows, family)
        self.starter = Starter(scouts, family, grams)
        sizes = scouts.pool.largest()
        if not all(sizes.tolist()):  # a column that is rarely anything but zero
            sizes = rows.sizes()
        self.ruler = Ruler.of(sizes, rows.layout.slices, family)
        self.cost = _information_cost(scouts.pool) if rows.n * len(sizes) > 100_000 and not rows.is_streamed else 1.0

    def summit(self, start: Array | None) -> Summit:
        if start is not None and (found := self._climb(start)):
            return found
        sampled = None
        if self.scouts is not self.rows:
            sampled = self._from_sample()
            # With several predictors, a limit may be only a plateau onto which the sample led.
            if sampled and not (sampled.recession and len(self.family.predictors) > 1):
                return sampled
            self.starter, self.scored = Starter(self.rows, self.family), None
        point = self._start(self.objective)
        if not isfinite(point.value):
            raise ConvergenceError("The likelihood overflows at the start. Rescale the response or the offset.")
        peaks = self._peaks(self.objective, point, within=0.5) if self.family.has_peaks else []
        found = _highest([self._climb(peak.point.beta) for peak in peaks]) if peaks else None
        found = found or Climber(self.objective, self.ruler, self.cost).climb_from(point)
        return found if sampled is None else max(found, sampled, key=_height)

    def _start(self, objective: Objective) -> Point:
        if self.scored and self.scored.is_safe(point := objective.at(self.scored.beta, Need.OBSERVED)):
            return point
        return objective.at(self.starter.best(objective, self.ruler), Need.OBSERVED)

    def _climb(self, start: Array, sampled: Ascent | None = None) -> Summit | None:
        return Climber(self.objective, self.ruler, self.cost).climb(start, sampled, self.rows.n / self.scouts.n)

    def _peaks(self, objective: Objective, start: Point, within: float) -> list[Ascent]:
        """The distinct peaks that are `within` a margin of the highest, roughly located."""

        def rough_climb(point: Point) -> list[Ascent]:
            if not isfinite(point.value):
                return []
            ascent = maximize(objective, point, self.ruler, Stopping(within / 100, 0, True, 40), cost=self.cost)
            return [] if ascent.outcome is Outcome.BLOCKED else [ascent]

        if not ((found := rough_climb(start)) and self.family.has_peaks):
            return found
        for beta in self.starter.tilted(found[0].point.beta):
            found += rough_climb(objective.at(beta, Need.OBSERVED))
        peaks: list[Ascent] = []
        for ascent in sorted(found, key=lambda ascent: -ascent.point.value):
            is_new = all(self.ruler.measure(ascent.beta - peak.beta, peak.beta).relative > 0.2 for peak in peaks)
            if is_new and (not peaks or ascent.point.value > peaks[0].point.value - within * ascent.spread):
                peaks.append(ascent)
        return peaks[:3]

    def _from_sample(self) -> Summit | None:
        objective = Objective(self.scouts, self.family)
        if objective.is_quadratic:
            return self._climb(self.scored.beta if self.scored else self.starter.best(objective, self.ruler))
        point = self._start(objective)
        if point.information and (strength := self._ridge(point.information, point.spread)).any():
            objective = Ridge(self.scouts, self.family, strength, point.beta)
            point.information = point.information.adjusted(ridge=strength)
        peaks = self._peaks(objective, point, within=10)
        found = _highest([self._climb(peak.beta, peak) for peak in peaks])
        return found if found and found.is_reached else None

    def _ridge(self, information: Information, spread: float) -> Array:
        """A pull on each sparse column, so that levels that are rare in the sample stay put.

        It is worth a quarter of a row; or, where a row says little, as of a rare event, a prior of variance 1/2.
        """
        strength, sizes = np.zeros(information.layout.size), self.ruler.sizes
        for design, at in zip(self.scouts.pool.designs, self.ruler.slices, strict=True):
            for positions, part in design.parts:
                strength[at][positions] = part.is_sparse
        if strength.any():
            per_row = np.abs(information.diagonal()) / (sizes**2 * self.scouts.n)
            for at, unitless in zip(self.ruler.slices, self.ruler.unitless, strict=True):
                strength[at] *= max(per_row[at].max(initial=0) / 4, 2 * spread * unitless) * sizes[at] ** 2
        return strength


def _height(summit: Summit) -> tuple[bool, float]:
    return summit.is_reached, summit.value


def _highest(summits: list[Summit | None]) -> Summit | None:
    return max(filter(None, summits), key=_height, default=None)


def _information_cost(block: Block) -> float:
    """A pass with the information, in passes without it, from rough nanoseconds a row."""
    parts, k = [part for design in block.designs for _, part in design.parts], len(block.designs)
    dense = sum(part.entries for part in parts if not part.is_sparse)
    sparse = sum(part.entries for part in parts if part.is_sparse)
    speed = 8 if any(isinstance(part, Dense) and part.width <= 32 for part in parts) else 30
    return 1 + (dense**2 / speed + sparse * (dense + sparse) + 2 * k * k) / (10 * k + dense / 2 + 2 * sparse)
