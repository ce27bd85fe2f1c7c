"""Families for counts. Under each, the first stage at y = 0 is exactly log P(Y = 0)."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from deviance.arrays import PerRow
from deviance.families.base import ExponentialForm, Family, TwoParameterFamily, stats
from deviance.families.exponential import PowerVariance
from deviance.families.links import POSITIVE, BaseLink
from deviance.families.readers import CountsOrRates
from deviance.families.response import Response
from deviance.families.special import by_count, excess_step, factorial_excess, log_ratio, squarable_exp
from deviance.families.stages import Eta, Pairs, Stages, through
from deviance.families.starts import Starts, by_overdispersion, near_count
from deviance.families.support import COUNTS


class Counts(Family):
    """A distribution on 0, 1, 2, ... that can be truncated, inflated or put behind a hurdle."""

    support, means, discrete = COUNTS, POSITIVE, True

    @property
    def truncated(self) -> str:
        return f"truncated_{self.name}"

    def constant(self, response: Response) -> PerRow:
        return -by_count(lambda y: special.gammaln(y + 1), response.y)

    @property
    def starts(self) -> Starts:
        return replace(super().starts, near=near_count)


class Poisson(Counts, PowerVariance):
    name, title, notation = "poisson", "Poisson", "Poisson(μ)"
    exponential_form = ExponentialForm("exp(θ)", "log(μ)", "μ")
    canonical, power, dispersion = "log", 1, 1.0
    offers_firth = True
    reader: CountsOrRates = CountsOrRates()
    quasi = "quasipoisson"

    @property
    def is_rate(self) -> bool:
        return self.reader.is_rate

    @property
    def starts(self) -> Starts:
        starts = super().starts
        return replace(starts, shrinkage=by_overdispersion) if self.is_canonical and not self.is_rate else starts

    def saturated_loglik(self, response: Response, phi: float) -> PerRow:
        return -response.weight / response.trials * by_count(factorial_excess, np.rint(response.y * response.trials))

    def log_weight_slope(self, eta: PerRow) -> PerRow:
        _, slope, curvature = self.link.log_mean(eta)
        return slope + 2 * curvature / slope

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return stats().poisson(self.mean(eta) * response.trials)


class NegativeBinomial(Counts, TwoParameterFamily):
    """Counts with variance mu + mu^2 / theta. If `theta` is left out, it is estimated."""

    name, title, notation = "negative_binomial", "negative binomial", "NegativeBinomial(mean μ, theta)"
    exponential_form: ExponentialForm | None = ExponentialForm(
        "−theta·log(1 − exp(θ))", "log(μ / (μ + theta))", "μ + μ²/theta"
    )
    parameter = "theta"
    boundaries: tuple[str | None, str | None] = (
        None,
        "Theta is infinite: the counts are not overdispersed, and this is the Poisson fit.",
    )
    reports_observed = False
    quasi = "quasipoisson"
    special_cases: ClassVar[dict[str, int]] = {"poisson": 1, "geometric": 0}

    def __init__(self, theta: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(theta, link)

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        log_mu = self.link.log_mean(eta)
        return through(log_mu, _negative_binomial(response.y, log_mu.value, log_parameter))

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        """Expected for the mean, which makes it independent of theta, and observed for theta."""
        log_mu, slope, _ = self.link.log_mean(eta[0])
        mean = {(0, 0): slope * slope / (np.exp(-log_mu) + np.exp(-self.log_parameter(eta)))}
        return mean if self.fixed else {**mean, (1, 1): super().reported_information(response, eta)[1, 1]}

    def theta(self, eta: Eta) -> PerRow:
        return np.exp(self.log_parameter(eta))

    def variance(self, eta: Eta, response: Response) -> PerRow:
        mu = self.mean(eta)
        return mu + mu * mu / self.theta(eta)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        mu = self.mean(eta)
        theta = np.minimum(self.theta(eta), 1e8 * mu)  # beyond this it is the Poisson, and SciPy's p rounds to 1
        return stats().nbinom(np.maximum(theta, 1e-300), np.where(mu > 0, theta / (theta + mu), 1.0))


def _negative_binomial(y: PerRow, log_mu: PerRow, log_theta: PerRow) -> Stages:
    """By log mu and log theta, in a form that tends smoothly to the Poisson's as theta grows."""
    mu, theta = np.exp(log_mu), squarable_exp(log_theta)
    residual, y_theta, mu_theta = y - mu, y + theta, mu + theta
    shift = log_ratio(y_theta, mu_theta, residual)
    yield y * (log_mu - 1) + y_theta * shift + excess_step(y, theta)
    z = residual / mu_theta
    by_mean, by_theta = theta * z, theta * (shift - z + excess_step(y, theta, 1))
    yield [by_mean, by_theta]
    share = mu / mu_theta
    yield {
        (0, 0): share * theta * y_theta / mu_theta,
        (0, 1): -share * by_mean,
        (1, 1): -by_theta - by_mean * by_mean / y_theta - theta * theta * excess_step(y, theta, 2),
    }


class Geometric(NegativeBinomial):
    """The negative binomial with theta fixed at 1."""

    name, title, notation = "geometric", "geometric", "Geometric(mean μ)"
    exponential_form = ExponentialForm("−log(1 − exp(θ))", "log(μ / (μ + 1))", "μ + μ²")

    def __init__(self, link: str | BaseLink | None = None) -> None:
        super().__init__(1.0, link)

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return {}


class NegativeBinomial1(NegativeBinomial):
    """Counts with variance mu (1 + alpha): the negative binomial whose theta is mu / alpha."""

    name, title, notation = "negative_binomial_1", "NB1 negative binomial", "NegativeBinomial(mean μ, theta μ/alpha)"
    exponential_form = None
    parameter, parameter_effect = "alpha", "more spread"
    boundaries = ("Alpha is zero: the counts are not overdispersed, and this is the Poisson fit.", None)
    reports_observed = True
    special_cases: ClassVar[dict[str, int]] = {"poisson": 1}

    def __init__(self, alpha: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(alpha, link)

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        def by_log_alpha(stages: Stages) -> Stages:
            yield next(stages)
            by_mean, by_theta = next(stages)
            yield [by_mean + by_theta, -by_theta]
            w = next(stages)
            yield {(0, 0): w[0, 0] + 2 * w[0, 1] + w[1, 1], (0, 1): -w[0, 1] - w[1, 1], (1, 1): w[1, 1]}

        log_mu = self.link.log_mean(eta)
        return through(log_mu, by_log_alpha(_negative_binomial(response.y, log_mu.value, log_mu.value - log_parameter)))

    def theta(self, eta: Eta) -> PerRow:
        return self.mean(eta) * np.exp(-self.log_parameter(eta))

    def variance(self, eta: Eta, response: Response) -> PerRow:
        return self.mean(eta) * (1 + np.exp(self.log_parameter(eta)))
