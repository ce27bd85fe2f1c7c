"""Any count family with its zeros removed, inflated, or modelled apart behind a hurdle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from deviance.arrays import PerRow
from deviance.errors import FormulaError
from deviance.families.base import Family, Predictor
from deviance.families.counts import Counts
from deviance.families.distributions import ZeroModified
from deviance.families.links import LOGIT, POSITIVE, BaseLink, as_link
from deviance.families.response import Response
from deviance.families.special import log_one_minus_exp, softplus
from deviance.families.stages import Eta, Stages
from deviance.families.starts import Starts, logit_positive, logit_structural_zero
from deviance.families.support import COUNTS, POSITIVE_COUNTS


class _Modified(Family):
    """Positive counts keep the proportions that `count` gives them. Only their total chance changes."""

    support, means, discrete = COUNTS, POSITIVE, True
    is_modified = True
    label: str
    zero_starts: tuple[Callable[[Response], float], ...] = ()

    def __init__(self, count: Family) -> None:
        if not isinstance(count, Counts):
            raise FormulaError(
                f"A {self.label} model needs counts, such as poisson or negative_binomial, not {count.title}."
            )
        self.count, self.link = count, count.link
        self.name, self.title = count.name, f"{self.label} {count.title}"
        self.k = len(count.predictors)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.count.arguments

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return self.count.fixed_parameters

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        mean, *others = self.count.predictors
        return (mean._replace(name="count"), *others)

    def with_link(self, link: str | BaseLink) -> Self:
        return self.changed(link=as_link(link), count=self.count.with_link(link))

    def nests(self, other: Family) -> int | None:
        return self.count.nests(other.count) if isinstance(other, type(self)) else None

    def constant(self, response: Response) -> PerRow:
        return self.count.constant(response)

    def count_zero(self, eta: Eta) -> Stages:
        """log P(Y = 0) under the count family."""
        return self.count.derivatives(Response(np.float64(0)), eta[: self.k])

    def chance_positive(self, eta: Eta) -> PerRow:
        raise NotImplementedError

    def _rescaling(self, eta: Eta) -> PerRow:
        return self.chance_positive(eta) / -np.expm1(next(self.count_zero(eta)))

    def _above_underflow(self, eta: Eta) -> Eta:
        """Given that it is positive, a count has a limit as its mean goes to zero, and is there long before 0 / 0."""
        return [np.maximum(eta[0], self.link.far[0]), *eta[1:]]

    def mean(self, eta: Eta) -> PerRow:
        eta = self._above_underflow(eta)
        rescaling = self._rescaling(eta)
        return np.where(rescaling == 0, 0.0, rescaling * self.count.mean(eta))

    def variance(self, eta: Eta, response: Response) -> PerRow:
        eta = self._above_underflow(eta)
        rescaling, mu = self._rescaling(eta), self.count.mean(eta)
        return np.maximum(rescaling * (self.count.variance(eta, response) + (1 - rescaling) * mu * mu), 0)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return ZeroModified(self.count.distribution(eta, response, phi), self.chance_positive(eta))

    @property
    def starts(self) -> Starts:
        return replace(starts := self.count.starts, others=starts.others + self.zero_starts, shrinkage=None)


class Truncated(_Modified):
    support, label = POSITIVE_COUNTS, "zero-truncated"

    def __init__(self, count: Family) -> None:
        super().__init__(count)
        self.name, self.notation = str(count.truncated), f"{count.notation}, given Y > 0"

    def chance_positive(self, eta: Eta) -> PerRow:
        return 1.0

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        eta = self._above_underflow(eta)
        seen, zero = self.count.derivatives(response, eta), self.count_zero(eta)
        log_zero = next(zero)
        yield next(seen) - log_one_minus_exp(log_zero)
        odds, at_zero = 1 / np.expm1(-log_zero), next(zero)
        yield [s + odds * s0 for s, s0 in zip(next(seen), at_zero, strict=True)]
        w0 = next(zero)
        yield {(k, j): w + odds * (w0[k, j] - (1 + odds) * at_zero[k] * at_zero[j]) for (k, j), w in next(seen).items()}


class ZeroInflated(_Modified):
    """With chance pi a structural zero, and otherwise a count that may be zero too."""

    label, zero_starts = "zero-inflated", (logit_structural_zero,)

    def __init__(self, count: Family) -> None:
        super().__init__(count)
        self.notation = f"0 with chance π, otherwise {count.notation}"

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        effect = "The zero coefficients model the log odds of a structural zero: a positive one lowers the mean."
        none = "The zero inflation is estimated as 0: this is the fit without it."
        zero = Predictor(
            "zero", LOGIT, "zero_inflation", "zero: ", effect=effect, boundaries=(none, None), has_peaks=True
        )
        return (*super().predictors, zero)

    def chance_positive(self, eta: Eta) -> PerRow:
        return self._rescaling(eta) * -np.expm1(next(self.count_zero(eta)))

    def nests(self, other: Family) -> int | None:
        if other.is_modified:
            return super().nests(other)
        return None if (boundaries := self.count.nests(other)) is None else boundaries + 1

    def _rescaling(self, eta: Eta) -> PerRow:
        return LOGIT.complement(eta[-1])

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        stages, logit, last = self.count.derivatives(response, eta[:-1]), eta[-1], self.k
        count = np.fmax(next(stages), -np.inf)  # a structural zero may have a mean that overflows
        against = np.where(response.y == 0, logit - count, -np.inf)  # the log odds that this row is structural
        yield np.where(against > 0, logit, count) + np.log1p(np.exp(-np.abs(against))) - softplus(logit)
        pi, structural, counted = LOGIT.inverse(logit), LOGIT.inverse(against), LOGIT.inverse(-against)
        is_void = counted == 0
        cleared = (lambda values: np.where(is_void, 0.0, values)) if is_void.any() else (lambda values: values)
        score = list(map(cleared, next(stages)))
        yield [*(counted * s for s in score), structural - pi]
        uncertainty = structural * counted
        yield {
            **{(k, j): counted * cleared(w) - uncertainty * score[k] * score[j] for (k, j), w in next(stages).items()},
            **{(k, last): uncertainty * s for k, s in enumerate(score)},
            (last, last): pi * LOGIT.complement(logit) - uncertainty,
        }

    def saturated(self, response: Response, eta: Eta) -> PerRow:
        return np.where(response.y > 0, self.count.saturated(response, eta[:-1]), 0.0)


class Hurdle(_Modified):
    """A logistic model for being positive, and a zero-truncated count for how much."""

    label, zero_starts = "hurdle", (logit_positive,)

    def __init__(self, count: Family) -> None:
        super().__init__(count)
        self.notation = f"with chance π {count.notation} given Y > 0, otherwise 0"

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        effect = "The positive coefficients model the log odds of a count above zero."
        positive = Predictor("positive", LOGIT, "hurdle", "positive: ", effect=effect, follows_exposure=True)
        return (*super().predictors, positive)

    def chance_positive(self, eta: Eta) -> PerRow:
        return LOGIT.inverse(eta[-1])

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        def if_positive(values: PerRow) -> PerRow:
            return np.where(positive, values, 0.0)

        positive = response.y > 0
        amount = Truncated(self.count).derivatives(response, eta[:-1])
        cleared = LOGIT.bernoulli(positive.astype(float), eta[-1])
        yield if_positive(next(amount)) + next(cleared)
        yield [*map(if_positive, next(amount)), *next(cleared)]
        yield {**{pair: if_positive(w) for pair, w in next(amount).items()}, (self.k, self.k): next(cleared)[0, 0]}

    def saturated(self, response: Response, eta: Eta) -> PerRow:
        best = Truncated(self.count).saturated(response.with_y(np.maximum(response.y, 1)), eta[:-1])
        return np.where(response.y > 0, best, 0.0)
