"""P-values and cut-offs for several comparisons at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from deviance.arrays import Array, Integers, PerRow
from deviance.errors import DataError, FormulaError, require_choice
from deviance.inference import wald

MAX_DUNNETT = 200  # contrasts
_NOTES = {
    "tukey": "P-values and intervals are adjusted by Tukey's method for all pairs among {groups} groups.",
    "dunnett": "P-values and intervals are adjusted by Dunnett's method for {count} comparisons.",
    "holm": "P-values are adjusted by Holm's method, and intervals by Bonferroni's.",
    "bonferroni": "P-values and intervals are adjusted by Bonferroni's method for {count} comparisons.",
    "fdr": "P-values are adjusted for the false discovery rate (Benjamini-Hochberg), and intervals by Bonferroni's.",
    "none": "P-values and intervals are not adjusted for the number of comparisons.",
}
_DIRECTIONS = 2**15
_BINS = 200
_FAR_TAIL = 1e-7  # below this p-value the directions are too few, and Bonferroni's bound is close


@dataclass(frozen=True)
class Adjustment:
    """For families of `count` comparisons, one after another. If they are pairs, they are among so many `groups`."""

    method: str
    count: int
    groups: int | None

    @staticmethod
    def of(method: str | None, default: str, count: int, groups: int | None) -> Adjustment:
        require_choice("adjust", method, (None, *_NOTES))
        if method == "tukey" and groups is None:
            raise FormulaError('Tukey\'s method is for pairs of groups. For these contrasts use adjust="holm".')
        if method == "dunnett" and count > MAX_DUNNETT:
            raise DataError(f'Dunnett\'s method is limited to {MAX_DUNNETT} comparisons. Use adjust="holm".')
        return Adjustment(
            method or ("holm" if default == "dunnett" and count > MAX_DUNNETT else default), count, groups
        )

    @property
    def note(self) -> str:
        return _NOTES[self.method].format(groups=self.groups, count=self.count)

    def __call__(
        self, statistics: Array, df: PerRow, level: float, covariance: Callable[[Integers], Array]
    ) -> tuple[Array, Array]:
        """The p-values, and the multiples of a standard error that intervals reach. `covariance` is of some rows."""
        dfs = np.broadcast_to(df, len(statistics)).astype(float)
        pvalues, reach = wald.two_sided(statistics, dfs), wald.cutoff(level, dfs)
        for family in np.arange(len(statistics)).reshape(-1, self.count):
            rows = family[~np.isnan(pvalues[family])]
            if self.method == "none" or self.count == 1 or not len(rows):
                continue
            t, own = np.abs(statistics[rows]), np.round(dfs[rows], 3).tolist()
            if self.method == "tukey":
                assert self.groups is not None
                pvalues[rows] = [tukey_pvalue(one, self.groups, n) for one, n in zip(t, own, strict=True)]
                reach[rows] = [_tukey_cutoff(level, self.groups, n) for n in own]
            elif self.method == "dunnett" and len(rows) > 1 and np.isfinite(t).all():
                pvalues[rows], reach[rows] = _dunnett(t, own, level, covariance(rows))
            else:
                pvalues[rows] = _stepwise(self.method, pvalues[rows])
                reach[rows] = wald.cutoff(1 - (1 - level) / len(rows), dfs[rows])
        return pvalues, reach


def _stepwise(method: str, plain: Array) -> Array:
    order, n, found = np.argsort(plain), len(plain), plain * len(plain)
    if method == "holm":
        found[order] = np.maximum.accumulate(plain[order] * (n - np.arange(n)))
    elif method == "fdr":
        found[order] = np.minimum.accumulate((found[order] / np.arange(1, n + 1))[::-1])[::-1]
    return np.asarray(np.minimum(found, 1))


def _dunnett(statistics: Array, dfs: list[float], level: float, covariance: Array) -> tuple[Array, Array]:
    """From the largest absolute value of a multivariate t (Genz and Bretz 2009, the spherical-radial method).

    Along each direction the tail is that of an F distribution. It is averaged over a fixed, evenly spread set of them.
    """
    from scipy.optimize import brentq

    sizes = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    root = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-10]
    largest = np.abs(root @ _directions(rank := root.shape[1])).max(axis=0)
    bins = ((largest - largest.min()) / (np.ptp(largest) or 1) * _BINS).astype(int)
    counts = np.bincount(bins)
    shares, squares = (
        counts[counts > 0] / len(bins),
        (np.bincount(bins, largest**2) / np.maximum(counts, 1))[counts > 0],
    )

    def tail(t: float, df: float) -> float:
        plain = float(wald.two_sided(np.array(t), df))
        tails = (
            special.chdtrc(rank, t * t / squares) if np.isinf(df) else special.fdtrc(rank, df, t * t / squares / rank)
        )
        most = plain * len(statistics)
        return most if most < _FAR_TAIL else float(np.clip(shares @ tails, plain, most))

    def cutoff(df: float) -> float:
        least, most = wald.cutoff(level, df), wald.cutoff(1 - (1 - level) / len(statistics), df)
        return float(brentq(lambda t: tail(t, df) - (1 - level), 0.99 * least, 1.01 * most, xtol=1e-9))

    cutoffs = {df: cutoff(df) for df in set(dfs)}
    return np.array(list(map(tail, statistics, dfs))), np.array([cutoffs[df] for df in dfs])


@lru_cache(maxsize=4)
def _directions(rank: int) -> Array:
    """Unit vectors (rank, count), from the multiples of the square roots of the primes."""
    primes = [n for n in range(2, 7 * rank + 2) if all(n % k for k in range(2, int(n**0.5) + 1))][:rank]
    normal = special.ndtri(np.outer(np.sqrt(primes), np.arange(1, _DIRECTIONS + 1)) % 1)
    return np.asarray(normal / np.linalg.norm(normal, axis=0))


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
