"""Exponential dispersion families: densities exp{(y θ − b(θ)) / (φ / w) + c(y, φ / w)}.

The mean's estimate does not depend on φ, so they have one linear predictor unless φ is modelled.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from deviance.arrays import Array, PerRow
from deviance.families.base import Family, Predictor
from deviance.families.links import LOG, POSITIVE, BaseLink, Link, as_link
from deviance.families.response import Response
from deviance.families.stages import Eta, Jet, Pairs, Stages, information_of, through
from deviance.families.starts import Starts, halfway, halfway_unless_skewed, log_dispersion, zero
from deviance.families.support import POSITIVE_NUMBERS

_TINY = 1e-300


class ExponentialDispersion(Family):
    canonical: str | None = None
    has_saturated_form = True
    dispersion: float | None = None

    @property
    def is_canonical(self) -> bool:  # type: ignore[override]
        return self.link.name == self.canonical and not isinstance(self.link, Link)

    @property
    def reports_observed(self) -> bool:  # type: ignore[override]
        return self.is_canonical  # the two informations then agree

    @property
    def starts(self) -> Starts:
        return replace(super().starts, shrinkage=halfway if self.is_canonical else None)

    def variance_function(self, mu: PerRow) -> PerRow:
        raise NotImplementedError

    def unit_deviance(self, y: PerRow, eta: PerRow) -> PerRow:
        raise NotImplementedError

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        """The log density of y when the mean is y, with its derivatives by log phi."""
        raise NotImplementedError

    def distribution_at(self, mu: PerRow, phi: PerRow) -> Any:
        raise NotImplementedError

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        """The expected information. The observed one is linear in y, so put the mean in y's place."""
        return information_of(self.derivatives(response.with_y(self.mean(eta)), eta))

    def deviance(self, response: Response, eta: Eta) -> PerRow:
        return self.weighted(response, np.maximum(self.unit_deviance(response.y, eta[0]), 0))

    def loglik(self, response: Response, eta: Eta, phi: float) -> PerRow:
        return self.saturated_loglik(response, phi) - self.deviance(response, eta) / (2 * phi)

    def saturated_loglik(self, response: Response, phi: float) -> PerRow:
        return self.log_peak(response.y, phi / response.weight).value

    def repeats(self, response: Response) -> PerRow:
        return response.weight / response.trials if self.discrete else 1.0  # otherwise the weight divides phi

    def dispersion_slopes(self, response: Response, phi: float) -> tuple[PerRow, PerRow]:
        return self.log_peak(response.y, phi / response.weight)[1:]

    def variance(self, eta: Eta, response: Response) -> PerRow:
        return self.variance_function(self.mean(eta))

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        if not self.has_likelihood:
            return super().distribution(eta, response, phi)
        return self.distribution_at(self.mean(eta), phi / response.weight)

    def with_modelled_spread(self) -> Family:
        if self.dispersion is None and self.has_likelihood:
            return ModelledDispersion(self)
        return super().with_modelled_spread()


class PowerVariance(ExponentialDispersion):
    """V(mu) = mu^p for positive means. The derivatives are simplest by log mu."""

    power: float
    means = POSITIVE
    support = POSITIVE_NUMBERS

    @property
    def is_concave(self) -> bool:
        return self.is_canonical or (self.link.effect == "ratio" and self.power <= 2)

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        log_mu = self.link.log_mean(eta[0])
        return through(log_mu, _power_stages(response.y, log_mu.value, self.power))

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        log_mu, slope, _ = self.link.log_mean(eta[0])
        return {(0, 0): slope * slope * (1.0 if self.power == 2 else np.exp((2 - self.power) * log_mu))}

    @property
    def starts(self) -> Starts:
        return replace(super().starts, shrinkage=halfway_unless_skewed if self.is_canonical else None)

    def variance_function(self, mu: PerRow) -> PerRow:
        return mu**self.power

    def unit_deviance(self, y: PerRow, eta: PerRow) -> PerRow:
        mu, p = self.link.inverse(eta), self.power
        if not np.ndim(p) and p in (1, 2):
            return _ratio_deviance(y, mu, p)
        t = self.link.log_mean(eta).value - np.log(y)  # past a power of 2, even an infinite mean has a finite deviance
        general = y ** (2 - p) * (np.expm1((2 - p) * t) / (2 - p) - np.expm1((1 - p) * t) / (1 - p))
        return 2 * np.where(y > 0, general, mu ** (2 - p) / (2 - p))

    def deviance_residuals(self, response: Response, eta: Eta) -> Array:
        if self.power not in (1, 2):
            return super().deviance_residuals(response, eta)
        y, mu = response.y, self.mean(eta)  # once, for both the size and the sign
        shares = self.weighted(response, _ratio_deviance(y, mu, self.power))
        return np.asarray(np.copysign(np.sqrt(abs(shares)), y - mu))

    def pearson_residuals(self, response: Response, eta: Eta) -> Array:
        y, mu = response.y, self.mean(eta)
        return np.asarray((np.where(y > 0, y / mu, 0.0) - 1) * np.sqrt(response.weight * mu ** (2 - self.power)))


def _ratio_deviance(y: PerRow, mu: PerRow, p: float) -> PerRow:
    """For a power of 1 or 2. Both terms take the same rounded y / mu, so they keep their digits as they cancel."""
    ratio = y / mu
    if p == 2:
        return 2 * (ratio - 1 - np.log(ratio))
    ratio = np.fmax(ratio, _TINY)  # which stands for 0, and for 0 / 0
    return 2 * (y * np.log(ratio) - mu * (np.minimum(ratio, 1 / _TINY) - 1))


def _power_stages(y: PerRow, log_mu: PerRow, p: float) -> Stages:
    """The quasi-likelihood y mu^(1-p) / (1-p) - mu^(2-p) / (2-p), where a power of 0 becomes a logarithm."""
    a = y if p == 1 else y * np.exp((1 - p) * log_mu)
    b = 1.0 if p == 2 else np.exp(log_mu if p == 1 else (2 - p) * log_mu)
    yield y * log_mu - b if p == 1 else -a - log_mu if p == 2 else a / (1 - p) - b / (2 - p)
    yield [a - b]
    yield {(0, 0): b if p == 1 else a if p == 2 else (p - 1) * a + (2 - p) * b}


class ModelledDispersion(Family):
    """An exponential dispersion family whose log phi is a second linear predictor."""

    def __init__(self, base: ExponentialDispersion) -> None:
        self.base, self.link = base, base.link
        self.name, self.title, self.notation = base.name, base.title, base.notation
        self.default_link, self.support, self.means = base.default_link, base.support, base.means
        self.reader = base.reader

    @property
    def arguments(self) -> dict[str, Any]:
        return self.base.arguments

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return self.base.fixed_parameters

    def with_link(self, link: str | BaseLink) -> Self:
        return self.changed(link=as_link(link), base=self.base.with_link(link))

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        effect = "The dispersion coefficients model log(phi): a positive one means more spread."
        return (
            *self.base.predictors,
            Predictor("phi", LOG, "dispersion", "dispersion: ", True, effect, is_dispersion=True),
        )

    def nests(self, other: Family) -> int | None:
        return self.base.nests(other)

    def without_modelled_spread(self) -> Family:
        return self.base

    def row_weights(self, response: Response) -> PerRow:
        return None  # they divide phi instead

    @property
    def exposure_power(self) -> float | None:
        return self.base.exposure_power

    def base_at(self, eta: Eta) -> ExponentialDispersion:
        return self.base

    def log_phi(self, eta: Eta, response: Response) -> PerRow:
        """The weights hold the exposure to the power that `base` gives it. If that is free, phi makes up for it."""
        power, own = self.base.exposure_power, self.base_at(eta).exposure_power
        if response.exposure is None or power is None or own is None:
            return eta[1]
        return eta[1] + (power - own) * np.log(response.exposure)

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        base, precision = self.base_at(eta), response.weight * np.exp(-self.log_phi(eta, response))
        misfit = precision * base.unit_deviance(response.y, eta[0]) / 2
        peak = base.log_peak(response.y, 1 / precision)
        yield peak.value - misfit
        _, (score,), information = base.derivatives(response, eta[:1])
        yield [precision * score, peak.slope + misfit]
        yield {(0, 0): precision * information[0, 0], (0, 1): precision * score, (1, 1): misfit - peak.curvature}

    def deviance(self, response: Response, eta: Eta) -> PerRow:
        return self.base_at(eta).deviance(response, eta) * np.exp(-self.log_phi(eta, response))

    @property
    def starts(self) -> Starts:
        phi = partial(log_dispersion, self.base.variance_function)
        return replace(self.base.starts, others=(phi, *[zero] * (len(self.predictors) - 2)), shrinkage=None)

    def variance(self, eta: Eta, response: Response) -> PerRow:
        return np.exp(self.log_phi(eta, response)) * self.base_at(eta).variance(eta, response)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return self.base_at(eta).distribution(eta, response, np.exp(self.log_phi(eta, response)))
