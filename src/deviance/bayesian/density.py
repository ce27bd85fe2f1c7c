"""The log posterior density with its derivatives, and its modes."""

from __future__ import annotations

from math import isfinite

import numpy as np

from deviance.arrays import Array
from deviance.bayesian.coordinates import Coordinates
from deviance.bayesian.priors import JointPrior
from deviance.errors import ConvergenceError
from deviance.estimation.problem import Problem
from deviance.estimation.recovery import is_unbounded
from deviance.estimation.restarts import sloped_starts
from deviance.estimation.starts import family_starts
from deviance.optimize.newton import Result, maximize
from deviance.optimize.objective import Order
from deviance.optimize.stopping import Status, Tolerance

# A peak or a plateau with less than this share of the main peak's mass is left to the proposals' tails.
NEGLIGIBLE = 1e-6
_CONVERGED = 1e-10  # the decrement at a mode
_NEAR_ENOUGH = 0.01  # that of a solver which is stuck, but will do to place proposals


class LogPosterior:
    """The `problem` whose penalty is the log prior, and whose log-likelihood is divided by the known dispersion."""

    def __init__(self, coordinates: Coordinates, prior: JointPrior) -> None:
        family, self.prior = coordinates.model.family, prior
        self.problem = Problem(coordinates.rows, family, (prior,), weight=1 / (family.dispersion or 1.0))

    def peaks(self) -> list[Result]:
        """The distinct modes that hold some mass, the weightiest first."""
        problem = self.problem
        found = self._mode(family_starts(problem)[0])
        if not found or is_unbounded(problem, found[0], digits=14):
            raise ConvergenceError(
                "No peak of the posterior was found. It may have none, as when the model fits the response without "
                "any error. Try a simpler model, another link or family, or narrower priors."
            )
        found += [mode for start in sloped_starts(problem, found[0].x) for mode in self._mode(start)]
        peaks: list[Result] = []
        for mode in sorted(found, key=log_mass, reverse=True):
            gaps = ((mode.x - peak.x, peak.factorization.information) for peak in peaks)
            is_new = all(gap @ information.times(gap) > 1 for gap, information in gaps)
            if is_new and (not peaks or log_mass(mode) - log_mass(peaks[0]) > np.log(NEGLIGIBLE)):
                peaks.append(mode)
        return peaks

    def _mode(self, start: Array) -> list[Result]:
        """One on the edge of the valid region will do: it only places the first proposals."""
        if not isfinite((point := self.problem.at(start, Order.CURVATURE)).value):
            return []
        mode = maximize(self.problem, point, Tolerance(1.0, _CONVERGED, terms=self.problem.rows.n))
        return [mode] if mode.status is not Status.STUCK or mode.step.decrement < _NEAR_ENOUGH else []


def log_mass(peak: Result) -> float:
    """Laplace's approximation, up to a constant."""
    return peak.point.value - peak.factorization.log_determinant() / 2
