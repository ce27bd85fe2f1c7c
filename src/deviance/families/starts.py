"""Guesses at a family's linear predictors. The engine regresses each on the design, and starts from the best.

A `pool` is a sample of all the responses, for what no single row can say.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from deviance.arrays import Array, PerRow, dot
from deviance.families.links import LOGIT, BaseLink, Interval
from deviance.families.response import Response

# (a, b) such that one step of iterated least squares from the means a y + b lands near the only maximum.
Shrinkage: TypeAlias = tuple[float, float] | None

# Beyond so many multiples of a unit, even the lowest Tweedie power blurs them.
_MOST_MULTIPLES = 1000
# The share of the unit by which a response may miss a multiple of it.
_OFF_LATTICE = 0.05
_NEAR_POISSON = -5.5  # a power of 1.005, on its own scale


def within(response: Response, floor: float, ceiling: float) -> PerRow:
    return np.minimum(np.maximum(response.y, floor), ceiling)


def near_count(response: Response, floor: float, ceiling: float) -> PerRow:
    return np.minimum(response.y + 0.5 / response.trials, ceiling)  # its logarithm is nearly unbiased


def near_proportion(response: Response, floor: float, ceiling: float) -> PerRow:
    return (response.trials * response.y + 0.125) / (response.trials + 0.25)  # about a first scoring step


def halfway(pool: Response) -> Shrinkage:
    return 0.5, pool.average(pool.y) / 2


def halfway_unless_skewed(pool: Response) -> Shrinkage:
    """From far above a small y, Newton's method would come down by only a constant factor at each step."""
    centre = pool.average(pool.y)
    return None if ((pool.y > 0) & (pool.y < centre / 200)).any() else (0.5, centre / 2)


def by_overdispersion(pool: Response) -> Shrinkage:
    """The more that counts vary beyond chance, the more each says about its own mean."""
    if not 0 < (centre := pool.average(pool.y)) < 200:
        return halfway_unless_skewed(pool)
    excess = (dot(pool.y, pool.y) / len(pool.y) / centre - 1) / centre - 1
    share = 1 / (2 + max(excess, 0) / 2)
    return 1 - share, share * centre


def zero(pool: Response) -> float:
    return 0.0


def log_weibull_shape(pool: Response) -> float:
    return -float(np.log(sd)) if (sd := np.log(pool.y).std()) > 0 else 0.0


def log_beta_precision(pool: Response) -> float:
    mean, variance = pool.y.mean(), pool.y.var()
    return float(np.log(max(mean * (1 - mean) / variance - 1, 1))) if variance else 0.0


def log_dispersion(variance_function: Callable[[float], PerRow], pool: Response) -> float:
    centre = pool.average(pool.y)
    phi = np.mean(pool.weight * (pool.y - centre) ** 2) / variance_function(centre)
    return float(np.log(phi)) if phi > 0 else 0.0


def logit_structural_zero(pool: Response) -> float:
    return float(LOGIT(_share_of_zeros(pool) / 2))


def logit_positive(pool: Response) -> float:
    return -float(LOGIT(_share_of_zeros(pool)))


def _share_of_zeros(pool: Response) -> float:
    return (pool.average(pool.y == 0) * len(pool.y) + 0.5) / (len(pool.y) + 1)


@dataclass(frozen=True)
class Starts:
    link: BaseLink
    means: Interval  # that the family allows
    others: tuple[Callable[[Response], float], ...] = ()  # a constant for each predictor after the first
    near: Callable[[Response, float, float], PerRow] = within  # a valid mean near each y, given a floor and a ceiling
    shrinkage: Callable[[Response], Shrinkage] | None = None  # only under a canonical link

    def guesses(self, response: Response, pool: Response) -> list[list[PerRow]]:
        """Each has the K predictors for the rows of `response`. The last is the same in all rows."""
        low, high = max(self.means[0], self.link.means[0]), min(self.means[1], self.link.means[1])
        inside = pool.y[(pool.y > low) & (pool.y < high)]
        centre = pool.average(pool.y)
        if not low < centre < high:
            centre = float(inside.mean()) if len(inside) else min(low + 1, (low + high) / 2)
        floor, ceiling = (low + inside.min(initial=centre)) / 2, (high + inside.max(initial=centre)) / 2
        rest = [other(pool) for other in self.others]
        return [[self.link(mu), *rest] for mu in (self.near(response, floor, ceiling), np.float64(centre))]

    def dispersions(self, pool: Response) -> list[float]:
        """Where phi is estimated: values near which its likelihood may have another maximum than the usual one."""
        return []


@dataclass(frozen=True)
class CategoryStarts(Starts):
    """From the categories' shares: their log odds against the first, or for ordered ones the thresholds."""

    n_levels: int = 0
    is_ordered: bool = False

    def guesses(self, response: Response, pool: Response) -> list[list[PerRow]]:
        counts = np.bincount(pool.y, pool.weights, self.n_levels)
        shares: Array = (counts / counts.sum() * len(pool.y) + 0.5) / (len(pool.y) + len(counts) / 2)
        if self.is_ordered:
            return [[0.0, *self.link(np.cumsum(shares)[:-1])]]
        return [list(np.log(shares[1:] / shares[0]))]


@dataclass(frozen=True)
class TweedieStarts(Starts):
    """Near a power of 1 the distribution is phi times a Poisson count. So if all responses are multiples of one unit,
    the likelihood has a spike where phi is that unit.
    """

    exposure_power: float = 0.0  # as the weights hold it
    joint_dispersion: tuple[float, ...] = ()  # as it was estimated together with the power

    def _units(self, pool: Response) -> list[float]:
        weights = pool.weight if pool.exposure is None else pool.weight / pool.exposure**self.exposure_power
        values = np.union1d((pool.y * weights).astype(np.float32), [0.0])  # without the rounding of that division
        if len(values) < 2 or values[-1] > _MOST_MULTIPLES * (unit := np.diff(values).min()):
            return []
        return [float(unit)] if np.abs(values / unit - np.rint(values / unit)).max() < _OFF_LATTICE else []

    def guesses(self, response: Response, pool: Response) -> list[list[PerRow]]:
        usual = super().guesses(response, pool)
        units = self._units(pool) if len(self.others) == 2 else []  # where phi and the power are predictors
        return [[usual[0][0], np.log(unit), _NEAR_POISSON] for unit in units] + usual

    def dispersions(self, pool: Response) -> list[float]:
        return [*self.joint_dispersion, *self._units(pool)]
