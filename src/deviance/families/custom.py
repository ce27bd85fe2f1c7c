"""A family of the user's own, built from its cumulant function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from deviance.arrays import PerRow
from deviance.errors import FormulaError
from deviance.families.base import Family, positive_number
from deviance.families.dual import Derivative
from deviance.families.exponential import ExponentialDispersion
from deviance.families.links import POSITIVE, REALS, BaseLink, Interval, as_link, from_reals, limits_of
from deviance.families.response import Response
from deviance.families.stages import Eta, IdentityJet, Jet, Stages, through
from deviance.families.support import Support, is_whole


class _Canonical(BaseLink):
    """theta, as the link: its inverse is b'(theta)."""

    name, equation = "canonical", "θ(μ)"

    def __init__(self, b: Callable[[Any], Any], domain: Interval | None) -> None:
        self._mean = Derivative(b)
        self._variance = Derivative(self._mean)
        self._skew = Derivative(self._variance)
        for self.domain in [domain] if domain else [REALS, (-np.inf, 0.0), POSITIVE]:
            with np.errstate(all="ignore"):
                probe = from_reals(np.linspace(-3, 3, 13), self.domain)
                is_convex = np.isfinite(b(probe)).all() and np.all(self._variance(probe) > 0)
                if is_convex and (means := limits_of(self._mean, self.domain)):
                    self.means = means
                    self.unitless = self.domain == REALS and means != REALS
                    self.far = (-200.0, 200.0) if self.unitless else (-1e60, 1e60)
                    return
        raise FormulaError(
            "b(theta) must be finite and convex. If that holds only on an interval, give it as theta=(low, high)."
        )

    def __call__(self, mu: PerRow) -> PerRow:
        """Solve b'(theta) = mu: bisect until close, then polish by Newton's method."""
        reach = 6.0 if self.unitless else 200.0  # for a mean at the edge of its range, theta is then far but finite
        low, high = np.full(np.shape(mu), -reach), np.full(np.shape(mu), reach)
        for _ in range(26):
            middle = (low + high) / 2
            theta = from_reals(middle, self.domain)
            mean = self._mean(theta)
            is_low = np.where(np.isnan(mean), middle < 0, mean < mu)
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        for _ in range(2):
            step = np.nan_to_num((mu - self._mean(theta)) / self._variance(theta))
            theta = np.clip(theta + step, from_reals(low, self.domain), from_reals(high, self.domain))
        return theta[()]

    def inverse(self, eta: PerRow) -> PerRow:
        return self._mean(eta)

    def mean(self, eta: PerRow) -> Jet:
        return Jet(self._mean(eta), self._variance(eta), self._skew(eta))


class ExponentialFamily(ExponentialDispersion):
    """The family with density exp{(y theta - b(theta)) / phi + c(y, phi)}.

    Write `b` and `c` with NumPy and `scipy.special`; they are differentiated exactly. Without `c`
    there is no log-likelihood, and so no AIC. `dispersion` is phi if it is known, and None to estimate it.
    `theta` is the interval on which b is defined, if that is not the whole line or a half of it.
    `distribution(mu, phi)` may return a SciPy distribution, for simulation and quantile residuals.

    >>> from scipy.special import gammaln
    >>> poisson = ExponentialFamily(np.exp, c=lambda y, phi: -gammaln(y + 1), dispersion=1, discrete=True)
    >>> poisson.means
    (0.0, inf)
    """

    default_link = canonical = "canonical"

    def __init__(
        self,
        b: Callable[[Any], Any],
        c: Callable[[Any, Any], Any] | None = None,
        *,
        dispersion: float | None = None,
        discrete: bool = False,
        theta: Interval | None = None,
        link: str | BaseLink | None = None,
        name: str = "custom",
        distribution: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        self.b, self.c, self._distribution = b, c, distribution
        self._theta = _Canonical(b, theta)
        self.link = self._theta if link is None else as_link(link)
        self.name, self.title, self.notation = name, name, "exp{(yθ − b(θ))/φ + c(y, φ)}"
        self.dispersion = None if dispersion is None else positive_number(dispersion, "The dispersion")
        self.discrete, self.has_likelihood, self.means = discrete, c is not None, self._theta.means
        kind = "whole numbers" if discrete else "numbers"
        self.support = Support(f"{kind} within the range of its mean, {self.means}", self._allows)

    def _allows(self, y: PerRow) -> PerRow:
        """The edge of the range is allowed if the likelihood of such a y stays bounded."""
        allowed = (y > self.means[0]) & (y < self.means[1])
        for edge in filter(np.isfinite, self.means):
            with np.errstate(all="ignore"):
                theta = self._theta(np.float64(edge))
                if abs((edge * theta - self.b(theta)) - (edge * theta / 2 - self.b(theta / 2))) < 1e-6:
                    allowed |= y == edge
        return allowed & is_whole(y) if self.discrete else allowed

    def _natural(self, eta: PerRow) -> Jet:
        """theta as a function of eta."""
        if self.link is self._theta:
            return IdentityJet(eta)
        mu = self.link.mean(eta)
        theta = self._theta(mu.value)
        _, variance, skew = self._theta.mean(theta)
        slope = mu.slope / variance
        return Jet(theta, slope, (mu.curvature - skew * slope * slope) / variance)

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        def by_theta() -> Stages:
            yield response.y * theta.value - self.b(theta.value)
            mu, variance, _ = self._theta.mean(theta.value)
            yield [response.y - mu]
            yield {(0, 0): variance}

        theta = self._natural(eta[0])
        return through(theta, by_theta())

    def _best(self, y: PerRow) -> PerRow:
        theta = self._theta(y)
        return y * theta - self.b(theta)

    def variance_function(self, mu: PerRow) -> PerRow:
        return self._theta.mean(self._theta(mu)).slope

    def unit_deviance(self, y: PerRow, eta: PerRow) -> PerRow:
        return 2 * (self._best(y) - next(self.derivatives(Response(y), [eta])))

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        def peak(log_phi: Any) -> Any:
            assert self.c is not None
            return best * np.exp(-log_phi) + self.c(y, np.exp(log_phi))

        best, log_phi = self._best(y), np.log(phi)
        return Jet(peak(log_phi), Derivative(peak)(log_phi), Derivative(Derivative(peak))(log_phi))

    def saturated_loglik(self, response: Response, phi: float) -> PerRow:
        if self.discrete and self.dispersion is not None:  # a row of weight w counts w times, as for the Poisson
            return self.weighted(response, self.log_peak(response.y, phi).value)
        return super().saturated_loglik(response, phi)

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        if self._distribution is None:
            return Family.distribution(self, eta, response, phi)
        return self._distribution(self.mean(eta), phi / response.weight)
