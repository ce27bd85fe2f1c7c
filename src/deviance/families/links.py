"""Link functions. Each gives the mean, its logarithm and that of its complement, with derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow
from deviance.errors import FormulaError, suggestion
from deviance.families.dual import Derivative
from deviance.families.special import softplus
from deviance.families.stages import IdentityJet, Jet, Stages

Interval = tuple[float, float]
REALS: Interval = (-np.inf, np.inf)
POSITIVE: Interval = (0.0, np.inf)
UNIT: Interval = (0.0, 1.0)
PROBES = np.array([-1.5, -0.25, 0.25, 1.5])  # values of eta; saved models depend on them


class BaseLink:
    """eta = link(mu). A subclass gives `__call__`, `inverse` and `mean`; the rest follows from them."""

    name: str
    equation: str  # the link of μ, as text
    means: Interval = REALS
    domain: Interval = REALS
    # Values of eta that stand for minus and plus infinity: the mean is at its limit, yet nothing overflows.
    far: Interval = (-200.0, 200.0)
    # Whether a change of 1 in eta means the same in any units of the response.
    unitless = True
    # Whether log μ and log(1 − μ) are concave in eta (Pratt 1981).
    is_log_concave = False
    # What a coefficient is of two means, or for a ratio its exponential. None if it has no such plain meaning.
    effect: Literal["difference", "ratio", "odds_ratio"] | None = None
    # Where the inverse link is a distribution function: that distribution's variance.
    latent_variance: float | None = None

    def __call__(self, mu: PerRow) -> PerRow:
        raise NotImplementedError

    def inverse(self, eta: PerRow) -> PerRow:
        raise NotImplementedError

    def mean(self, eta: PerRow) -> Jet:
        raise NotImplementedError

    def complement(self, eta: PerRow) -> PerRow:
        return 1 - self.inverse(eta)

    def log_mean(self, eta: PerRow) -> Jet:
        return _log_of(*self.mean(eta))

    def log_complement(self, eta: PerRow) -> Jet:
        _, slope, curvature = self.mean(eta)
        return _log_of(self.complement(eta), -slope, -curvature)

    def bernoulli(self, y: PerRow, eta: PerRow) -> Stages:
        """y log mu + (1 - y) log(1 - mu), in stages."""
        success, failure = self.log_mean(eta), self.log_complement(eta)
        yield y * success.value + (1 - y) * failure.value
        yield [y * success.slope + (1 - y) * failure.slope]
        yield {(0, 0): -y * success.curvature - (1 - y) * failure.curvature}

    def means_at_probes(self) -> Array:
        """A few values by which a link is known, since its name is anyone's to choose."""
        with np.errstate(all="ignore"):
            return np.asarray(self.inverse(PROBES), dtype=float)

    def is_same(self, other: BaseLink) -> bool:
        return self is other or np.allclose(self.means_at_probes(), other.means_at_probes(), 1e-9, 0, equal_nan=True)

    @property
    def is_decreasing(self) -> bool:
        lower, upper = self(from_reals(np.array([0.3, 0.6]), self.means))
        return bool(upper < lower)

    def valid_eta(self, means: Interval) -> Interval:
        """The values of eta whose mean lies in the interval."""
        low, high = max(means[0], self.means[0]), min(means[1], self.means[1])
        if (low, high) == self.means:
            return self.domain
        with np.errstate(all="ignore"):
            a, b = sorted(float(self(np.float64(mu))) for mu in (low, high))
        return a, b

    def __repr__(self) -> str:
        return repr(self.name)


def _log_of(value: PerRow, slope: PerRow, curvature: PerRow) -> Jet:
    ratio = slope / value
    return Jet(np.log(value), ratio, curvature / value - ratio * ratio)


class Log(BaseLink):
    name, equation, means = "log", "log(μ)", POSITIVE
    effect = "ratio"
    is_log_concave = True

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(mu)

    def inverse(self, eta: PerRow) -> PerRow:
        return np.exp(eta)

    def mean(self, eta: PerRow) -> Jet:
        mu = np.exp(eta)
        return Jet(mu, mu, mu)

    def complement(self, eta: PerRow) -> PerRow:
        return -np.expm1(eta)

    def log_mean(self, eta: PerRow) -> Jet:
        return IdentityJet(eta)


class PowerLink(BaseLink):
    """eta = mu^k. For k = 0, use the log link."""

    unitless = False

    def __init__(self, k: float) -> None:
        if not isinstance(k, int | float | np.number) or not np.isfinite(k) or k == 0:
            raise FormulaError(f'PowerLink({k!r}) needs a finite power other than 0, whose limit is link="log".')
        self.k = float(k)
        self.effect = "difference" if k == 1 else None
        self.name, self.equation = _POWER_NAMES.get(self.k, (f"power {k:.4g}", f"μ^{k:.4g}"))
        self.means = self.domain = REALS if abs(k) == 1 else POSITIVE
        self.far = (-(1e60 ** min(abs(self.k), 1)), 1e60 ** min(abs(self.k), 4))

    def __call__(self, mu: PerRow) -> PerRow:
        return np.power(mu, self.k)

    def inverse(self, eta: PerRow) -> PerRow:
        if self.k == 1:
            return eta
        return 1 / eta if self.k == -1 else np.where(eta < 0, np.nan, np.abs(eta) ** (1 / self.k))[()]

    def mean(self, eta: PerRow) -> Jet:
        if self.k == 1:
            return IdentityJet(eta)
        mu = self.inverse(eta)
        slope = mu / (self.k * eta)
        return Jet(mu, slope, slope * (1 / self.k - 1) / eta)

    def log_mean(self, eta: PerRow) -> Jet:
        slope = 1 / (self.k * eta)
        return Jet(np.log(eta) / self.k, slope, -slope / eta)

    def __repr__(self) -> str:
        return repr(self.name) if self.k in _POWER_NAMES else f"PowerLink({self.k!r})"


_POWER_NAMES = {
    1.0: ("identity", "μ"),
    -1.0: ("inverse", "1/μ"),
    -2.0: ("inverse_squared", "1/μ²"),
    0.5: ("sqrt", "√μ"),
}


class _Symmetric(BaseLink):
    """The inverse is the distribution function of a symmetric distribution."""

    means = UNIT

    def complement(self, eta: PerRow) -> PerRow:
        return self.inverse(-eta)

    def log_complement(self, eta: PerRow) -> Jet:
        return self.log_mean(-eta).mirrored()


class Logit(_Symmetric):
    name, equation = "logit", "log(μ / (1 − μ))"
    latent_variance = np.pi**2 / 3
    effect = "odds_ratio"
    is_log_concave = True

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: PerRow) -> PerRow:
        return 1 / (1 + np.exp(-eta))

    def mean(self, eta: PerRow) -> Jet:
        mu, complement = self.inverse(eta), self.inverse(-eta)
        slope = mu * complement
        return Jet(mu, slope, slope * (complement - mu))

    def log_mean(self, eta: PerRow) -> Jet:
        complement = self.inverse(-eta)
        return Jet(-softplus(-eta), complement, -complement * self.inverse(eta))

    def bernoulli(self, y: PerRow, eta: PerRow) -> Stages:
        """The canonical link needs one exponential for all three stages."""
        odds = np.exp(-np.abs(eta))  # of the less likely outcome
        total = 1 + odds
        miss = y - ~np.signbit(eta)
        yield miss * eta - np.log(total)
        rarer = odds / total
        yield [miss + np.copysign(rarer, eta)]
        yield {(0, 0): rarer / total}


class Probit(_Symmetric):
    name, equation, far = "probit", "Φ⁻¹(μ)", (-20.0, 20.0)
    latent_variance = 1.0
    is_log_concave = True

    def __call__(self, mu: PerRow) -> PerRow:
        return special.ndtri(mu)

    def inverse(self, eta: PerRow) -> PerRow:
        return special.ndtr(eta)

    def mean(self, eta: PerRow) -> Jet:
        density = np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)
        return Jet(special.ndtr(eta), density, -eta * density)

    def log_mean(self, eta: PerRow) -> Jet:
        mills = np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))
        return Jet(special.log_ndtr(eta), mills, -mills * (mills + eta))


class Cauchit(_Symmetric):
    name, equation, far = "cauchit", "tan(π(μ − 1/2))", (-1e60, 1e60)

    def __call__(self, mu: PerRow) -> PerRow:
        return np.tan(np.pi * (mu - 0.5))

    def inverse(self, eta: PerRow) -> PerRow:
        return np.arctan2(1, -eta) / np.pi

    def mean(self, eta: PerRow) -> Jet:
        density = 1 / (np.pi * (1 + eta * eta))
        return Jet(self.inverse(eta), density, -2 * np.pi * eta * density * density)


class CLogLog(BaseLink):
    name, equation, means, far = "cloglog", "log(−log(1 − μ))", UNIT, (-200.0, 5.3)
    latent_variance = np.pi**2 / 6
    is_log_concave = True

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: PerRow) -> PerRow:
        return -np.expm1(-np.exp(eta))

    def complement(self, eta: PerRow) -> PerRow:
        return np.exp(-np.exp(eta))

    def mean(self, eta: PerRow) -> Jet:
        hazard = _hazard(eta)
        density = np.exp(eta - hazard)
        return Jet(-np.expm1(-hazard), density, density * (1 - hazard))

    def log_mean(self, eta: PerRow) -> Jet:
        hazard = _hazard(eta) + 1e-300
        odds = np.expm1(np.minimum(hazard, 700))
        slope = hazard / odds * (hazard < 700)
        return Jet(np.where(eta < -40, eta, -np.log1p(1 / odds)), slope, slope * (1 - hazard - slope))

    def log_complement(self, eta: PerRow) -> Jet:
        hazard = _hazard(eta)
        return Jet(-hazard, -hazard, -hazard)


def _hazard(eta: PerRow) -> PerRow:
    return np.exp(np.minimum(eta, 300))  # finite, so that a row with no failures gives 0 * hazard = 0


class LogLog(BaseLink):
    """The mirror image of the complementary log-log link."""

    name, equation, means, far = "loglog", "−log(−log(μ))", UNIT, (-5.3, 200.0)
    latent_variance = np.pi**2 / 6
    is_log_concave = True
    _mirror = CLogLog()

    def __call__(self, mu: PerRow) -> PerRow:
        return -np.log(-np.log(mu))

    def inverse(self, eta: PerRow) -> PerRow:
        return self._mirror.complement(-eta)

    def complement(self, eta: PerRow) -> PerRow:
        return self._mirror.inverse(-eta)

    def mean(self, eta: PerRow) -> Jet:
        _, slope, curvature = self._mirror.mean(-eta)
        return Jet(self.inverse(eta), slope, -curvature)

    def log_mean(self, eta: PerRow) -> Jet:
        return self._mirror.log_complement(-eta).mirrored()

    def log_complement(self, eta: PerRow) -> Jet:
        return self._mirror.log_mean(-eta).mirrored()


class Link(BaseLink):
    """A link of your own, from the function and its inverse, both written with NumPy.

    The inverse is differentiated exactly. `means` is the open interval of means that the link accepts;
    if it is left out, it is found from the inverse far out on both sides.

    >>> softplus = Link(lambda mu: np.log(np.expm1(mu)), lambda eta: np.logaddexp(0, eta), name="softplus")
    >>> softplus.means
    (0.0, inf)
    """

    def __init__(
        self,
        link: Callable[[Any], Any],
        inverse: Callable[[Any], Any],
        *,
        name: str = "custom",
        means: Interval | None = None,
    ) -> None:
        self._link, self._inverse = link, inverse
        self._slope = Derivative(inverse)
        self._curvature = Derivative(self._slope)
        self.name, self.equation = name, f"{name}(μ)"
        with np.errstate(all="ignore"):
            self.means = means or limits_of(inverse, REALS) or POSITIVE
            if self.means != REALS and not (means is None and limits_of(inverse, REALS)):
                self.domain = limits_of(link, self.means) or REALS
            probe = from_reals(np.array([-0.7, 0.3, 1.1]), self.means)
            if not np.allclose(inverse(link(probe)), probe):
                raise FormulaError(
                    f"The second function of Link {name!r} is not the inverse of the first on {self.means}."
                )
        self.unitless = self.means == UNIT
        self.far = (-36.0, 36.0) if self.unitless else (-200.0, 200.0)  # 1 - mu has no more digits than this

    def __call__(self, mu: PerRow) -> PerRow:
        return self._link(mu)

    def inverse(self, eta: PerRow) -> PerRow:
        return self._inverse(eta)

    def mean(self, eta: PerRow) -> Jet:
        slope, curvature = self._slope(eta) + 0.0, self._curvature(eta)
        if self.means == UNIT:  # far out the mean is flat, though a formula for its slope may give 0 * inf
            slope, curvature = np.nan_to_num(slope), np.nan_to_num(curvature)
        return Jet(self._inverse(eta), slope, curvature)

    def complement(self, eta: PerRow) -> PerRow:
        complement = 1 - self._inverse(eta)
        return np.where(complement == 0, 1e-17, complement)  # a mean that rounds to 1 is still below it


def from_reals(t: PerRow, interval: Interval) -> PerRow:
    """An increasing map of the whole line onto an open interval."""
    low, high = interval
    if np.isfinite(low):
        return low + ((high - low) * special.expit(t) if np.isfinite(high) else np.exp(t))
    return high - np.exp(-t) if np.isfinite(high) else np.sinh(t)


def limits_of(function: Callable[[Any], Any], interval: Interval) -> Interval | None:
    """The range of a function over an open interval, or None if it is not monotone there."""
    values = np.asarray(function(from_reals(np.linspace(-30, 30, 241), interval)), dtype=float)
    if np.isnan(values[100:141]).any():
        return None
    values = values[np.isfinite(values)]
    values = values if values[-1] > values[0] else values[::-1]
    if (np.diff(values) < -1e-9 * np.abs(values[1:])).any():
        return None

    def limit(last: float, earlier: float, infinity: float) -> float:
        return round(float(last), 4) + 0.0 if abs(last - earlier) < 1e-4 else infinity

    return limit(values[0], values[1], -np.inf), limit(values[-1], values[-2], np.inf)


LOG, LOGIT, IDENTITY = Log(), Logit(), PowerLink(1)
LINKS: dict[str, BaseLink] = {
    link.name: link
    for link in (
        IDENTITY,
        LOG,
        LOGIT,
        Probit(),
        CLogLog(),
        LogLog(),
        Cauchit(),
        PowerLink(-1),
        PowerLink(-2),
        PowerLink(0.5),
    )
}


def as_link(link: str | BaseLink) -> BaseLink:
    if isinstance(link, BaseLink):
        return link
    name = "inverse_squared" if link == "1/mu^2" else str(link).lower()
    if name not in LINKS:
        raise FormulaError(f"There is no link {link!r}. {suggestion(link, LINKS, 'links')}")
    return LINKS[name]
