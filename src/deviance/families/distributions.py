"""Distributions that SciPy lacks, with the same methods as its own. Parameters hold one value a row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow


@dataclass(frozen=True)
class ZeroModified:
    """A count whose chance of being positive is `positive`, and which otherwise follows `count`."""

    count: Any
    positive: PerRow

    def _share(self, mass: PerRow, in_the_limit: PerRow) -> PerRow:
        """Rescale a probability of `count`. As its mean goes to zero, all positive mass is at 1."""
        above = self.count.sf(0)
        return self.positive * np.where(above > 1e-12, mass / np.maximum(above, 1e-12), in_the_limit)

    def pmf(self, k: PerRow) -> PerRow:
        return np.where(k == 0, 1 - self.positive, self._share(self.count.pmf(k), k == 1))

    def sf(self, k: PerRow) -> PerRow:
        return np.where(k < 0, 1.0, self._share(self.count.sf(k), k < 1))

    def cdf(self, k: PerRow) -> PerRow:
        return 1 - self.sf(k)

    def ppf(self, q: PerRow) -> PerRow:
        tail = np.minimum((1 - q) / np.maximum(self.positive, 1e-300), 1)
        above = self.count.sf(0)
        return np.where(
            tail >= 1,
            0.0,
            np.where(
                above > 1e-12,
                np.maximum(self.count.isf(np.where(tail >= 1, 1.0, np.maximum(tail * above, 1e-16))), 1),
                1.0,
            ),
        )

    def rvs(self, size: Any = None, random_state: Any = None) -> PerRow:
        """Counts are drawn again while they are zero; only the few that stay so need the slow inversion."""
        generator = np.random.default_rng(random_state)
        shape = np.shape(self.sf(0)) if size is None else size
        is_positive, y = generator.random(shape) < self.positive, np.zeros(shape)
        for _ in range(4):
            y = np.where(y > 0, y, self.count.rvs(size=shape, random_state=generator))
        rest = ZeroModified(self.count, 1.0).ppf(np.where(is_positive & (y == 0), generator.random(shape), 0.0))
        return is_positive * (y + rest)


@dataclass(frozen=True)
class Categories:
    """The codes 0, 1, ... with `probabilities` (rows, categories)."""

    probabilities: Array

    def _sum(self, where: Any) -> PerRow:
        return (self.probabilities * where).sum(axis=-1)

    def _codes(self) -> Any:
        return np.arange(self.probabilities.shape[-1])

    def pmf(self, k: PerRow) -> PerRow:
        return self._sum(self._codes() == np.expand_dims(k, -1))

    def cdf(self, k: PerRow) -> PerRow:
        return self._sum(self._codes() <= np.expand_dims(k, -1))

    def sf(self, k: PerRow) -> PerRow:
        return self._sum(self._codes() > np.expand_dims(k, -1))

    def ppf(self, q: PerRow) -> PerRow:
        return (np.cumsum(self.probabilities, axis=-1)[..., :-1] < np.expand_dims(q, -1)).sum(axis=-1)

    def rvs(self, size: Any = None, random_state: Any = None) -> PerRow:
        return self.ppf(
            np.random.default_rng(random_state).random(self.probabilities.shape[:-1] if size is None else size)
        )


@dataclass(frozen=True)
class CompoundPoisson:
    """The sum of a Poisson number of gamma amounts."""

    rate: PerRow
    shape: PerRow
    scale: PerRow

    def _mixture(self, tail: Any, y: PerRow) -> PerRow:
        """The gamma tail, averaged over the positive numbers of amounts."""
        # The tail changes over about this many amounts, which the stride must not skip.
        detail = np.sqrt(self.rate / (1 + self.shape))
        stride = np.maximum(np.floor(detail / 1.4), 1)
        reach = 8.5 * np.sqrt(self.rate) + 10
        first, total = np.maximum(np.floor(self.rate - reach), 1), 0.0
        for i in range(int(np.max((self.rate + reach - first) / stride)) + 2):
            count = first + stride * i
            chance = np.exp(special.xlogy(count, self.rate) - self.rate - special.gammaln(count + 1))
            total = total + stride * chance * tail(count * self.shape, np.maximum(y, 0) / self.scale)
        return total

    def cdf(self, y: PerRow) -> PerRow:
        return np.where(y < 0, 0.0, np.minimum(np.exp(-self.rate) + self._mixture(special.gammainc, y), 1))

    def sf(self, y: PerRow) -> PerRow:
        return np.where(y < 0, 1.0, np.minimum(self._mixture(special.gammaincc, y), 1))

    def ppf(self, q: PerRow) -> PerRow:
        from scipy.optimize.elementwise import find_root

        def gap(log_y: PerRow, q: PerRow, *parameters: PerRow) -> PerRow:
            return CompoundPoisson(*parameters).cdf(np.exp(log_y)) - q

        most = self.scale * (2 * self.shape * (self.rate + 40) + 100)
        found = find_root(gap, (np.log(most) - 600, np.log(most)), args=(q, self.rate, self.shape, self.scale))
        return np.where(q <= self.cdf(most * np.exp(-600)), 0.0, np.exp(found.x))

    def rvs(self, size: Any = None, random_state: Any = None) -> PerRow:
        generator = np.random.default_rng(random_state)
        shape = np.broadcast(self.rate, self.scale).shape if size is None else size
        return generator.gamma(generator.poisson(self.rate, shape) * self.shape, self.scale)
