"""Pearson's and the deviance's tests of fit, with a p-value only where the chi-squared approximation holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from deviance.arrays import Array, per_row
from deviance.estimation.rows import Block
from deviance.inference.fitted import Fitted
from deviance.inference.parameters import has_spread


class Adequacy(NamedTuple):
    """The statistics are divided by the dispersion where that is known. `reason` says why a p-value is NaN."""

    pearson: float
    deviance: float
    df: float
    pearson_pvalue: float
    deviance_pvalue: float
    reason: str | None


def goodness_of_fit(fitted: Fitted) -> Adequacy:
    phi, df = fitted.family.dispersion or 1.0, fitted.df_residual
    pearson, deviance = fitted.solution.pearson / phi, fitted.deviance / phi
    if reason := _obstacle(fitted):
        return Adequacy(pearson, deviance, df, np.nan, np.nan, reason)
    sparse, tiny, excess = _smallness(fitted)
    if tiny or sparse > 0.2 * fitted.cases.nobs:
        reason = "Too many rows are as skewed as a count of mean under 5, so neither statistic is chi-squared."
        return Adequacy(pearson, deviance, df, np.nan, np.nan, reason)
    # Each row adds about 1 + 1 / (6 count) to the deviance. Over many rows that outgrows a chi-squared's spread.
    is_biased = excess / 6 > 0.2 * np.sqrt(2 * df)
    reason = "With this many rows of this size, the deviance is larger than a chi-squared even under a true model."
    pvalues = special.chdtrc(df, pearson), np.nan if is_biased else special.chdtrc(df, deviance)
    return Adequacy(pearson, deviance, df, float(pvalues[0]), float(pvalues[1]), reason if is_biased else None)


def _obstacle(fitted: Fitted) -> str | None:
    family = fitted.family
    if fitted.model.groups:
        return "Both are conditional on random effects that were fitted to the same rows, so neither is chi-squared."
    if family.dispersion is None or has_spread(fitted):
        return "The spread is estimated from the same residuals, so their size cannot test the fit."
    if family.classes or family.is_modified:
        return "A row's outcome is far from normal, so neither statistic follows a chi-squared distribution."
    if np.any(family.repeats(fitted.solution.rows.pool.response) != 1):
        return "The weights multiply both statistics, but not the degrees of freedom. Pass counts as frequencies=."
    if not fitted.df_residual:
        return "The model is saturated: no degrees of freedom are left."
    return None


def _smallness(fitted: Fitted) -> Array:
    """How many rows have an expected count under 5 and under 1, and the sum of its reciprocals.

    The count is the squared distance of the mean from the end of its range in standard deviations, which is
    the mean itself for a Poisson and the shape for a gamma.
    """
    family, solution = fitted.family, fitted.solution

    def sums(block: Block) -> Array:
        eta, response = solution.eta(block), block.response
        mean, variance = family.mean(eta), family.variance(eta, response) * fitted.dispersion
        room = np.minimum(mean - family.means[0], family.means[1] - mean)
        count = np.nan_to_num(per_row(room**2 / variance * response.weight, block.n))
        return np.array([block.total(values) for values in (1.0 * (count < 5), 1.0 * (count < 1), 1 / count)])

    return solution.rows.total(sums)
