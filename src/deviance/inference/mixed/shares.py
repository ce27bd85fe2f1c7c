"""How the variance on the link scale is shared: the ICC and R² of Nakagawa, Johnson and Schielzeth (2017)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, PerRow, per_row
from deviance.estimation.rows import Block
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.components import random_of
from deviance.variance.delta import mean_slopes
from deviance.variance.random_effects import prior_covariances


class Shares(NamedTuple):
    """Variances in the first predictor: of the fixed part, of the random part, and of a row given both."""

    fixed: float
    random: float
    residual: float

    @property
    def icc(self) -> float:
        return self.random / (self.random + self.residual)

    @property
    def r2(self) -> dict[str, float]:
        return {"marginal": self.fixed / sum(self), "conditional": (self.fixed + self.random) / sum(self)}


@np.errstate(all="ignore")
def shares(fitted: Fitted) -> Shares:
    """Offsets are no part of the fixed variance. If a fixed effect is infinite, so is that variance, and R² is NaN."""
    random, estimate, n = random_of(fitted), fitted.estimate, fitted.nobs
    centre = float(np.mean(fitted.solution.source.pool.products(estimate.beta)[0]))

    def sums(block: Block) -> Array:
        assert block.random is not None
        fixed, variance = (
            block.products(estimate.beta)[0] - centre,
            prior_covariances(random, block.random).get((0, 0), 0.0),
        )
        return np.array([block.total(values) / n for values in (fixed, fixed * fixed, variance)])

    mean, square, between = fitted.solution.source.total(sums)
    is_finite = (estimate.is_finite | estimate.aliased)[fitted.model.slices[0]].all()
    fixed = max(square - mean**2, 0.0) * n / (n - 1) if is_finite else np.nan
    return Shares(float(fixed), float(between), _residual(fitted, between + np.nan_to_num(fixed), centre + mean))


def _residual(fitted: Fitted, spread: float, centre: float) -> float:
    """That of a category's latent variable; otherwise by the delta method, or under the log link the lognormal's."""
    family, solution = fitted.family, fitted.solution
    if (family.has_trials or family.levels) and family.link.latent_variance:
        return family.link.latent_variance

    def at_centre(block: Block, eta: Eta) -> PerRow:
        own = block.offsets[0] if block.offsets[0] is not None else 0.0
        eta = [per_row(centre + own + (family.link.effect == "ratio") * spread / 2, block.n), *eta[1:]]
        variance = fitted.dispersion * family.variance(eta, block.response) * family.repeats(block.response)
        relative = variance / block.response.weight / mean_slopes(family, eta)[0] ** 2
        return np.log1p(relative) if family.link.effect == "ratio" else relative

    def total(block: Block) -> float:
        return block.total(at_centre(block, solution.eta(fitted.estimate.settle(block.given()))))

    return solution.source.total(total) / fitted.nobs
