"""Families for successes among trials, and for proportions: binomial, beta-binomial, beta."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from deviance.arrays import PerRow
from deviance.families.base import ExponentialForm, Family, TwoParameterFamily, stats
from deviance.families.exponential import ExponentialDispersion
from deviance.families.links import UNIT, BaseLink
from deviance.families.readers import GroupedSuccesses, Successes
from deviance.families.response import Response
from deviance.families.special import excess_step, factorial_excess, log_choose, squarable_exp, trigamma
from deviance.families.stages import Eta, Pairs, Stages, information_of, without_last
from deviance.families.starts import Starts, log_beta_precision, near_proportion
from deviance.families.support import OPEN_PROPORTIONS, PROPORTIONS


class Trials(Family):
    """Successes among trials."""

    default_link, support, means, discrete = "logit", PROPORTIONS, UNIT, True
    has_trials = True
    reader: Successes = Successes()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.reader.outcomes

    @property
    def starts(self) -> Starts:
        return replace(super().starts, near=near_proportion)


class Binomial(Trials, ExponentialDispersion):
    name, title, notation = "binomial", "binomial", "Binomial(n, μ)"
    exponential_form = ExponentialForm("log(1 + exp(θ))", "log(μ / (1 − μ))", "μ(1 − μ)")
    canonical = "logit"
    dispersion: float | None = 1.0
    offers_firth = True
    quasi: str | None = "quasibinomial"

    @property
    def is_concave(self) -> bool:
        return self.link.is_log_concave

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        return self.link.bernoulli(response.y, eta[0])

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        return {(0, 0): -self.link.log_mean(eta[0]).slope * self.link.log_complement(eta[0]).slope}

    def log_weight_slope(self, eta: PerRow) -> PerRow:
        jets = (self.link.log_mean(eta), self.link.log_complement(eta))
        return sum(np.nan_to_num(np.divide(jet.curvature, jet.slope)) for jet in jets)  # a slope of 0 has no weight

    def variance(self, eta: Eta, response: Response) -> PerRow:
        return self.link.inverse(eta[0]) * self.link.complement(eta[0])

    def unit_deviance(self, y: PerRow, eta: PerRow) -> PerRow:
        best = 0.0 if self.classes else special.xlogy(y, y) + special.xlog1py(1 - y, -y)
        return 2 * (best - next(self.link.bernoulli(y, eta)))

    def saturated_loglik(self, response: Response, phi: float) -> PerRow:
        if response.size is None:
            return 0.0
        n, y = response.size, response.y
        return response.weight / n * (factorial_excess(n) - factorial_excess(n * y) - factorial_excess(n * (1 - y)))

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        if not self.has_likelihood:
            return super().distribution(eta, response, phi)
        return stats().binom(np.rint(response.trials).astype(np.int64), self.mean(eta))


# The value, slope and curvature of a function of a positive number, by that number's logarithm.
_Term = Callable[[PerRow], Stages]


def _beta_stages(
    link: BaseLink, eta: PerRow, log_precision: PerRow, first: _Term, second: _Term, both: _Term
) -> Stages:
    """first(a) + second(b) - both(a + b), for the shapes a = mu * precision and b = (1 - mu) * precision."""
    p, q = link.log_mean(eta), link.log_complement(eta)
    log_precision = np.log(squarable_exp(log_precision))
    terms = first(np.exp(p.value + log_precision)), second(np.exp(q.value + log_precision)), both(np.exp(log_precision))
    f, g, h = map(next, terms)
    yield f + g - h
    f1, g1, h1 = map(next, terms)
    yield [f1 * p.slope + g1 * q.slope, f1 + g1 - h1]
    f2, g2, h2 = map(next, terms)
    yield {
        (0, 0): -f2 * p.slope**2 - f1 * p.curvature - g2 * q.slope**2 - g1 * q.curvature,
        (0, 1): -f2 * p.slope - g2 * q.slope,
        (1, 1): h2 - f2 - g2,
    }


class _BetaShapes(TwoParameterFamily):
    default_link, means, parameter = "logit", UNIT, "precision"

    def __init__(self, precision: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(precision, link)

    def shapes(self, eta: Eta) -> tuple[PerRow, PerRow]:
        precision = np.exp(self.log_parameter(eta))
        return self.link.inverse(eta[0]) * precision, self.link.complement(eta[0]) * precision

    def variance(self, eta: Eta, response: Response) -> PerRow:
        """Of the underlying proportion."""
        return self.link.inverse(eta[0]) * self.link.complement(eta[0]) / (1 + np.exp(self.log_parameter(eta)))

    @property
    def starts(self) -> Starts:
        return replace(super().starts, others=() if self.fixed else (log_beta_precision,))


class Beta(_BetaShapes):
    """Proportions strictly between 0 and 1, with variance mu (1 - mu) / (1 + precision)."""

    name, title, notation = "beta", "beta", "Beta(μ·precision, (1 − μ)·precision)"
    support = OPEN_PROPORTIONS
    reports_observed = False

    def _stages(self, eta: PerRow, log_precision: PerRow, log_y: PerRow, log_rest: PerRow) -> Stages:
        def term(statistic: PerRow) -> _Term:
            def stages(shape: PerRow) -> Stages:
                yield shape * statistic - special.gammaln(shape)
                yield (slope := shape * (statistic - special.digamma(shape)))
                yield slope - shape**2 * trigamma(shape)

            return stages

        return _beta_stages(self.link, eta, log_precision, term(log_y), term(log_rest), term(0.0))

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        return self._stages(eta, log_parameter, np.log(response.y), np.log1p(-response.y))

    def constant(self, response: Response) -> PerRow:
        return -np.log(response.y) - np.log1p(-response.y)

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        """The expected information: put their means in the place of log y and log(1 - y)."""
        a, b = self.shapes(eta)
        means = (special.digamma(shape) - special.digamma(a + b) for shape in (a, b))
        stages = self._stages(eta[0], self.log_parameter(eta), *means)
        return information_of(without_last(stages) if self.fixed else stages)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return stats().beta(*self.shapes(eta))


class BetaBinomial(Trials, _BetaShapes):
    """Successes among trials, when the chance of success varies from row to row as a beta."""

    name, title, notation = "beta_binomial", "beta-binomial", "BetaBinomial(n, μ·precision, (1 − μ)·precision)"
    boundaries = (
        "The precision is zero: in each row all trials have the same outcome.",
        "The precision is infinite: the counts are not overdispersed, and this is the binomial fit.",
    )
    special_cases: ClassVar[dict[str, int]] = {"binomial": 1}
    reader, quasi = GroupedSuccesses(), "quasibinomial"

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        def rising(k: PerRow) -> _Term:
            """log Gamma(a + k) - log Gamma(a), plus k, in a form that keeps its digits for huge a."""

            def stages(a: PerRow) -> Stages:
                a = np.maximum(a, 1e-150)  # so that 1 / a^2 stays finite
                growth = np.log1p(k / a)
                yield k * np.log(a + k) + a * growth + excess_step(k, a)
                yield (slope := a * (growth + excess_step(k, a, 1)))
                yield slope - k * a / (a + k) + a * a * excess_step(k, a, 2)

            return stages

        n = response.size
        k = np.rint(n * response.y)
        return _beta_stages(self.link, eta, log_parameter, rising(k), rising(n - k), rising(n))

    def constant(self, response: Response) -> PerRow:
        return log_choose(response.size, np.rint(response.size * response.y))

    def trial_weights(self, response: Response) -> PerRow:
        return response.weight * response.trials

    def variance(self, eta: Eta, response: Response) -> PerRow:
        return super().variance(eta, response) * (1 + np.exp(self.log_parameter(eta)) / response.trials)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        a, b = self.shapes(eta)
        trials = np.rint(response.trials).astype(np.int64)
        shrink = np.minimum(1, 1e7 * trials / (a + b))  # beyond this it is the binomial, and SciPy loses digits
        return stats().betabinom(trials, np.maximum(a * shrink, 1e-300), np.maximum(b * shrink, 1e-300))
