"""Wald's tests and intervals: Student's t where the dispersion is estimated, and otherwise the normal."""

from __future__ import annotations

from math import isinf

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow
from deviance.errors import FormulaError, warn
from deviance.inference.results import Results


def cutoff(level: float, df: PerRow) -> PerRow:
    """The multiple of a standard error that a two-sided interval reaches."""
    if isinstance(level, bool) or not isinstance(level, int | float) or not 0 < level < 1:
        raise FormulaError(f"The level must lie between 0 and 1, such as 0.95, not {level!r}.")
    tail = (1 - level) / 2
    if np.ndim(df):
        return -special.stdtrit(df, tail)
    return -float(special.ndtri(tail) if isinf(df) else special.stdtrit(df, tail))


def two_sided(statistic: Array, df: PerRow) -> Array:
    low = -np.abs(statistic)
    return np.asarray(2 * (special.ndtr(low) if not np.ndim(df) and isinf(df) else special.stdtr(df, low)))


def statistics(fitted: Results) -> Array:
    with np.errstate(all="ignore"):  # an exact fit has standard errors of zero
        return fitted.estimate.coefficients / fitted.standard_errors


def pvalues(fitted: Results) -> Array:
    return two_sided(statistics(fitted), fitted.coefficient_df)


def limits(fitted: Results, level: float) -> tuple[Array, Array]:
    reach = cutoff(level, fitted.coefficient_df) * fitted.standard_errors
    coefficients = fitted.estimate.coefficients
    return coefficients - reach, coefficients + reach


def warn_if_robust(fitted: Results, subject: str) -> None:
    if fitted.specification.is_robust:
        warn(f"{subject} rest on the likelihood, so they ignore cov= and cluster=. Wald's use the robust errors.")
