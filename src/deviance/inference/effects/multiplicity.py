"""P-values and cut-offs for several comparisons at once."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow
from deviance.inference import wald

ADJUSTMENTS = ("tukey", "holm", "none")


def adjusted(statistics: Array, df: PerRow, level: float, adjust: str, groups: int) -> tuple[Array, PerRow]:
    """The p-values of comparisons among some groups, and the multiple of a standard error that intervals reach.

    Holm's method has no intervals of its own, so it takes Bonferroni's.
    """
    plain, count = wald.two_sided(statistics, df), max(int(np.count_nonzero(~np.isnan(statistics))), 1)
    single = wald.cutoff(level, df)
    if adjust == "none" or groups == 2 or not np.any(df):
        return plain, single
    if adjust == "holm":
        order, found = np.argsort(plain), np.empty(len(plain))
        found[order] = np.minimum(np.maximum.accumulate(plain[order] * (count - np.arange(len(plain)))), 1)
        return found, wald.cutoff(1 - (1 - level) / count, df)

    dfs = np.round(np.broadcast_to(df, len(statistics)), 3)
    pvalues = [tukey_pvalue(t, groups, own) for t, own in zip(np.abs(statistics), dfs, strict=True)]
    return np.array(pvalues), np.array([_tukey_cutoff(level, groups, own) for own in dfs.tolist()])


@lru_cache(maxsize=256)
def _tukey_cutoff(level: float, groups: int, df: float) -> float:
    from scipy.optimize import brentq

    if np.isnan(df):
        return np.nan
    least, most = wald.cutoff(level, df), wald.cutoff(1 - (1 - level) / groups**2, df)
    return float(brentq(lambda t: tukey_pvalue(t, groups, df) - (1 - level), least, most, xtol=1e-12))


def tukey_pvalue(t: float, groups: int, df: float) -> float:
    """The chance that the largest t statistic between equal groups exceeds t: the studentized range's upper tail.

    Both integrands are smooth bells, for which the trapezoid rule is exact to rounding. The tail is summed
    directly, so a small p-value keeps its digits.
    """
    if not np.isfinite(t):
        return 0.0 if t > 0 else np.nan
    scales, weights = np.ones(1), np.ones(1)
    if np.isfinite(df):  # the logarithm of the estimated standard deviation, over the true one
        spread, likeliest = 1 / np.sqrt(2 * df), -np.log1p(t * t / df) / 2
        logs = np.arange(likeliest - 9 * spread - 30 / df, 9 * spread, min(spread / 2, 0.1))
        weights = np.exp(df * (logs - np.expm1(2 * logs) / 2))
        scales, weights = np.exp(logs), weights / weights.sum()
    ranges = np.minimum(np.sqrt(2) * t * scales, 60)[:, None]
    largest = ranges / 2 + np.arange(-9, 9, 0.15)
    below = special.ndtr(largest)
    with np.errstate(divide="ignore"):
        some_far_below = -np.expm1((groups - 1) * np.log1p(-special.ndtr(largest - ranges) / below))
    density = groups * np.exp(-(largest**2) / 2) / np.sqrt(2 * np.pi) * below ** (groups - 1)
    return min(float(weights @ (density * some_far_below).sum(axis=1) * 0.15), 1.0)
