"""Families for measurements: Gaussian, gamma and its special cases, inverse Gaussian, Weibull."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from deviance.arrays import PerRow
from deviance.families.base import ExponentialForm, Predictor, TwoParameterFamily, positive_number, stats
from deviance.families.exponential import ExponentialDispersion, PowerVariance
from deviance.families.links import POSITIVE, BaseLink
from deviance.families.readers import SurvivalTimes
from deviance.families.response import Response
from deviance.families.special import gamma_excess
from deviance.families.stages import Eta, Jet, Stages, through
from deviance.families.starts import Starts, log_weibull_shape
from deviance.families.support import POSITIVE_NUMBERS


class Gaussian(ExponentialDispersion):
    name, title, notation = "gaussian", "Gaussian", "Normal(μ, φ)"
    exponential_form = ExponentialForm("θ²/2", "μ", "1")
    default_link = canonical = "identity"

    @property
    def is_quadratic(self) -> bool:  # type: ignore[override]
        return self.link.effect == "difference"

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        def by_mean(residual: PerRow) -> Stages:
            yield -0.5 * residual * residual
            yield [residual]
            yield {(0, 0): 1.0}

        mu = self.link.mean(eta[0])
        return through(mu, by_mean(response.y - mu.value))

    def variance_function(self, mu: PerRow) -> PerRow:
        return 1.0

    def unit_deviance(self, y: PerRow, eta: PerRow) -> PerRow:
        return (y - self.link.inverse(eta)) ** 2

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        return Jet(-0.5 * np.log(2 * np.pi * phi), -0.5, 0.0)

    def distribution_at(self, mu: PerRow, phi: PerRow) -> Any:
        return stats().norm(mu, np.sqrt(phi))


class Gamma(PowerVariance):
    name, title, notation = "gamma", "gamma", "Gamma(mean μ, shape 1/φ)"
    exponential_form = ExponentialForm("−log(−θ)", "−1/μ", "μ²")
    default_link = canonical = "inverse"
    power = 2
    special_cases: ClassVar[dict[str, int]] = {"exponential": 0, "chi_squared": 0}

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        shape = 1 / phi
        slope = shape * gamma_excess(shape, 1)
        return Jet(-gamma_excess(shape) - np.log(y), slope, -slope - shape**2 * gamma_excess(shape, 2))

    def distribution_at(self, mu: PerRow, phi: PerRow) -> Any:
        return stats().gamma(1 / phi, scale=mu * phi)


class Exponential(Gamma):
    """The gamma with its dispersion fixed at 1."""

    name, title, notation = "exponential", "exponential", "Exponential(mean μ)"
    default_link = "log"
    dispersion = 1.0


class ChiSquared(Gamma):
    """A multiple of a chi-squared variable: the gamma with its dispersion fixed at 2 / df."""

    name, title, notation = "chi_squared", "chi-squared", "μ·χ²(df)/df"
    default_link = "log"

    def __init__(self, df: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(link)
        self.df = positive_number(df, "The df of ChiSquared(df=...)")
        self.dispersion = 2 / self.df

    @property
    def arguments(self) -> dict[str, Any]:
        return {"df": self.df}


class InverseGaussian(PowerVariance):
    name, title, notation = "inverse_gaussian", "inverse Gaussian", "InverseGaussian(mean μ, shape 1/φ)"
    exponential_form = ExponentialForm("−√(−2θ)", "−1/(2μ²)", "μ³")
    default_link = canonical = "inverse_squared"
    power = 3

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        return Jet(-0.5 * np.log(2 * np.pi * phi) - 1.5 * np.log(y), -0.5, 0.0)

    def distribution_at(self, mu: PerRow, phi: PerRow) -> Any:
        return stats().invgauss(mu * phi, scale=1 / phi)


class Weibull(TwoParameterFamily):
    """Times that may be right-censored. The link acts on the scale, to which the mean is proportional."""

    name, title, notation = "weibull", "Weibull", "Weibull(scale μ, shape)"
    support, means, parameter = POSITIVE_NUMBERS, POSITIVE, "shape"
    reader = SurvivalTimes()
    special_cases: ClassVar[dict[str, int]] = {"exponential": 0}

    def __init__(self, shape: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(shape, link)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (Predictor("scale", self.link, is_scale=True), *super().predictors[1:])

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        def by_log_scale() -> Stages:
            shape, log_y = np.exp(log_parameter), np.log(response.y)
            z = shape * (log_y - log_scale.value)
            hazard = np.exp(z)  # cumulative
            yield event * (log_parameter + z - log_y) - hazard
            excess = hazard - event
            yield [shape * excess, event - z * excess]
            mixed = excess + z * hazard
            yield {(0, 0): shape**2 * hazard, (0, 1): -shape * mixed, (1, 1): z * mixed}

        event = 1.0 if response.event is None else response.event
        log_scale = self.link.log_mean(eta)
        return through(log_scale, by_log_scale())

    def saturated(self, response: Response, eta: Eta) -> PerRow:
        return (1.0 if response.event is None else response.event) * (self.log_parameter(eta) - np.log(response.y) - 1)

    @property
    def starts(self) -> Starts:
        return replace(super().starts, others=() if self.fixed else (log_weibull_shape,))

    def mean(self, eta: Eta) -> PerRow:
        return self.link.inverse(eta[0]) * special.gamma(1 + np.exp(-self.log_parameter(eta)))

    def variance(self, eta: Eta, response: Response) -> PerRow:
        x = np.exp(-self.log_parameter(eta))
        return self.mean(eta) ** 2 * np.expm1(special.gammaln(1 + 2 * x) - 2 * special.gammaln(1 + x))

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        return stats().weibull_min(np.exp(self.log_parameter(eta)), scale=self.link.inverse(eta[0]))
