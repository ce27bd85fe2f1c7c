"""Families for a response that is one of J categories: multinomial and ordinal."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from deviance.arrays import Array, PerRow, per_row
from deviance.errors import FormulaError
from deviance.families.base import Family, Margin, Predictor
from deviance.families.distributions import Categories
from deviance.families.links import LOGIT, REALS, UNIT, BaseLink, Interval
from deviance.families.readers import Levels, OrderedLevels
from deviance.families.response import Response
from deviance.families.stages import Eta, Stages
from deviance.families.starts import CategoryStarts, Starts
from deviance.families.support import Support


class _Categorical(Family):
    default_link, discrete = "logit", True
    reader: Levels = Levels()
    support = Support("categories", np.isfinite)

    def __init__(self, link: str | BaseLink | None = None) -> None:
        super().__init__()
        self.link = self.link if link is None else self.with_link(link).link

    @property
    def levels(self) -> tuple[str, ...]:
        return self.reader.levels

    @property
    def bounds(self) -> Interval:
        return REALS

    @property
    def is_concave(self) -> bool:
        return self.link.is_log_concave

    def saturated(self, response: Response, eta: Eta) -> PerRow:
        return 0.0

    def variance(self, eta: Eta, response: Response) -> PerRow:
        probabilities = self.mean(eta)
        return probabilities * (1 - probabilities)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return Categories(self.mean(eta))

    def response_residuals(self, response: Response, eta: Eta) -> Array:
        return np.asarray((response.y[:, None] == np.arange(len(self.levels))) - self.mean(eta))

    def pearson_residuals(self, response: Response, eta: Eta) -> Array:
        """One for each category; their squares add up to Pearson's statistic."""
        residuals = self.response_residuals(response, eta)
        return np.where(residuals == 0, 0.0, residuals * np.sqrt(np.expand_dims(response.weight, -1) / self.mean(eta)))


class Multinomial(_Categorical):
    """Each level's log odds against the first level has its own coefficients."""

    name, title, notation = "multinomial", "multinomial", "Categorical(p₁, …, pₖ)"
    offers_random_effects = False

    def with_link(self, link: str | BaseLink) -> Self:
        if not super().with_link(link).link.is_same(LOGIT):
            raise FormulaError(f"The multinomial family has only the logit link, not {link!r}.")
        return self

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return tuple(Predictor(level, LOGIT, prefix=f"{level}: ") for level in self.levels[1:])

    def _odds(self, eta: Eta) -> tuple[Array, Array]:
        """The log odds (levels, rows) against the likeliest level, which cannot overflow, and the odds."""
        logits = np.array(np.broadcast_arrays(0.0, *eta))
        logits -= logits.max(axis=0)
        return logits, np.exp(logits)

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        y = response.y
        logits, odds = self._odds([per_row(e, len(y)) for e in eta])
        total = odds.sum(axis=0)
        yield logits.ravel()[y * total.size + np.arange(total.size).reshape(total.shape)] - np.log(total)
        p = odds[1:] / total
        yield [(y == k + 1) - p[k] for k in range(len(p))]
        yield {(k, j): p[k] * (1 - p[k]) if j == k else -p[k] * p[j] for k in range(len(p)) for j in range(k, len(p))}

    def mean(self, eta: Eta) -> PerRow:
        _, odds = self._odds(eta)
        return np.moveaxis(odds / odds.sum(axis=0), 0, -1)

    @property
    def starts(self) -> Starts:
        return CategoryStarts(self.link, self.means, n_levels=len(self.levels))

    def margins(self, response: Response) -> list[Margin]:
        """Each level's log odds against the level that the row has."""
        ks = range(len(self.levels) - 1)
        own = [(response.y == k + 1).astype(float) for k in ks]
        baseline = Margin({k: -own[k] for k in ks}, dict.fromkeys(ks, -1.0))
        return [baseline, *(Margin({k: (k == j) - own[k] for k in ks}, {j: 1.0}) for j in ks)]

    def at_limit(self, eta: Eta, push: Eta) -> list[PerRow]:
        """Only the levels that are pushed hardest keep any chance."""
        top = reduce(np.maximum, push, 0.0)
        lost = [p < top - 1e-6 * (1 + top) for p in (0.0, *push)]
        level = reduce(np.maximum, (np.where(out, -np.inf, e) for out, e in zip(lost, (0.0, *eta), strict=True)))
        baseline, *others = (np.where(out, level - 200, e) for out, e in zip(lost, (0.0, *eta), strict=True))
        return [e - baseline for e in others]


class Ordinal(_Categorical):
    """P(Y <= j) = F(threshold_j - eta), where F is the inverse link. The thresholds are constant predictors."""

    name, title, notation = "ordinal", "ordinal", "P(Y ≤ j) = F(threshold_j − η)"
    reader = OrderedLevels()

    def with_link(self, link: str | BaseLink) -> Self:
        family = super().with_link(link)
        if family.link.means != UNIT:
            raise FormulaError(f"The ordinal family needs a link onto (0, 1), such as logit or probit, not {link!r}.")
        return family

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        thresholds = [Predictor(f"{a}|{b}", self.link, "constant") for a, b in pairwise(self.levels)]
        return (Predictor("location", self.link, constant_in=tuple(range(1, len(self.levels)))), *thresholds)

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        y, (location, *thresholds) = response.y, eta
        cuts = np.array(np.broadcast_arrays(-np.inf, *thresholds, np.inf))

        def cut(at: PerRow) -> PerRow:
            if cuts.ndim == 3:  # (levels, draws, 1)
                return cuts[:, :, 0].T.take(at, -1)
            return cuts[at] if cuts.ndim == 1 else cuts[at, np.arange(len(y))]

        lower, upper = (np.clip(cut(at) - location, -1e100, 1e100) for at in (y, y + 1))
        below, above = self.link.mean(lower), self.link.mean(upper)
        p = above.value - below.value
        if (far := below.value > 0.99).any():  # the difference of two numbers near 1 has few digits
            p[far] = self.link.complement(lower[far]) - self.link.complement(upper[far])
        yield np.log(p)
        a, b = above.slope / p, below.slope / p
        rows = [y == j for j in range(len(self.levels))]
        yield [b - a, *(a * under - b * over for under, over in pairwise(rows))]
        aa, bb, ab = a * a - above.curvature / p, b * b + below.curvature / p, -a * b
        with_upper, with_lower = -aa - ab, -bb - ab
        information = {(0, 0): -with_upper - with_lower}
        for k, (under, over) in enumerate(pairwise(rows), start=1):
            information[0, k] = with_upper * under + with_lower * over
            information[k, k] = aa * under + bb * over
            if k < len(thresholds):
                information[k, k + 1] = ab * over
        yield information

    def mean(self, eta: Eta) -> PerRow:
        cuts = np.stack(np.broadcast_arrays(*(threshold - eta[0] for threshold in eta[1:])), axis=-1)
        below, above = self.link.inverse(cuts), self.link.complement(cuts)
        from_below, from_above = np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0)
        return np.where(np.insert(below, 0, 0, axis=-1) > 0.5, from_above, from_below) + 0.0

    @property
    def starts(self) -> Starts:
        return CategoryStarts(self.link, self.means, n_levels=len(self.levels), is_ordered=True)

    def margins(self, response: Response) -> list[Margin]:
        """The thresholds above and below each row's level, less its location."""
        sides = [{k: (response.y == k - shift).astype(float) for k in range(1, len(self.levels))} for shift in (1, 0)]
        return [Margin({0: -sum(side.values()), **side}, side) for side in sides]

    def at_limit(self, eta: Eta, push: Eta) -> list[PerRow]:
        def cut(threshold: PerRow, own: PerRow) -> PerRow:
            net, (low, high) = own - push[0], self.link.far
            return np.where(np.abs(net) <= 1e-6 * (1 + np.abs(own)), threshold - eta[0], np.where(net > 0, high, low))

        return [0.0, *map(cut, eta[1:], push[1:])]
