"""The log posterior density with its derivatives, and its modes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from deviance.arrays import Array, PerRow
from deviance.bayesian.coordinates import Coordinates
from deviance.bayesian.priors import JointPrior
from deviance.engine.objective import Need, Objective, Point
from deviance.engine.rows import Block
from deviance.engine.solver import Ascent, Outcome, Stopping, maximize
from deviance.errors import ConvergenceError
from deviance.families.base import Predictor
from deviance.families.stages import Eta, Stages

# A peak or a plateau with less than this share of the main peak's mass is left to the proposals' tails.
NEGLIGIBLE = 1e-6


def short_of_overflow(predictors: Sequence[Predictor], eta: Eta) -> list[PerRow]:
    """A vague prior lets theta and its like run past the largest number, long after the likelihood is at its limit."""
    return [e.clip(*p.link.far) if any(p.boundaries) else e for p, e in zip(predictors, eta, strict=True)]


class LogPosterior(Objective):
    """Adds the log prior to the log-likelihood, and divides that by the family's known dispersion."""

    def __init__(self, coordinates: Coordinates, prior: JointPrior) -> None:
        super().__init__(coordinates.rows, coordinates.model.family)
        self.coordinates, self.prior = coordinates, prior
        self.is_quadratic, self.final_need = False, Need.OBSERVED
        self.dispersion = self.family.dispersion or 1.0

    def stages(self, block: Block, eta: list[PerRow]) -> Stages:
        return super().stages(block, short_of_overflow(self.coordinates.model.predictors, eta))

    def at(self, beta: Array, need: Need) -> Point:
        point = super().at(beta, need)
        if not isfinite(point.value):
            return point
        point.value, point.spread = point.value / self.dispersion + float(self.prior.log_density(beta)), 1.0
        if need > Need.VALUE:
            point.score = point.score / self.dispersion + self.prior.score(beta)
        if point.information:
            core = point.information.core / self.dispersion + self.prior.information(beta)
            point.information = replace(point.information, core=core)
        return point

    def peaks(self) -> list[Ascent]:
        """The distinct modes that hold some mass, the weightiest first."""
        starter, ruler = self.coordinates.starter, self.coordinates.ruler
        found = self._climb(starter.best(self, ruler))
        if not found or ruler.resolution(found[0].beta, found[0].factorization.inverse) < 1e-14:
            raise ConvergenceError(
                "No peak of the posterior was found. It may have none, as when the model fits the response without "
                "any error. Try a simpler model, another link or family, or narrower priors."
            )
        found += [ascent for start in starter.tilted(found[0].beta) for ascent in self._climb(start)]
        peaks: list[Ascent] = []
        for ascent in sorted(found, key=log_mass, reverse=True):
            gaps = ((ascent.beta - peak.beta, peak.factorization.information.core) for peak in peaks)
            is_new = all(gap @ information @ gap > 1 for gap, information in gaps)
            if is_new and (not peaks or log_mass(ascent) - log_mass(peaks[0]) > np.log(NEGLIGIBLE)):
                peaks.append(ascent)
        return peaks

    def _climb(self, start: Array) -> list[Ascent]:
        """A mode on the edge of the valid region will do: it only places the first proposals."""
        if not isfinite((point := self.at(start, Need.OBSERVED)).value):
            return []
        ascent = maximize(self, point, self.coordinates.ruler, Stopping(1e-10, 0, is_rough=True))
        return [ascent] if ascent.outcome is not Outcome.STUCK or ascent.path[-1].decrement < 0.01 else []


def log_mass(peak: Ascent) -> float:
    """Laplace's approximation, up to a constant."""
    return peak.point.value - peak.factorization.log_determinant() / 2
