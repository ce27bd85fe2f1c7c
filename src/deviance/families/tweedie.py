"""The Tweedie family, V(mu) = mu^p. For 1 < p < 2 it is a Poisson sum of gamma amounts, with exact zeros."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import PerRow, per_row
from deviance.errors import FormulaError
from deviance.families.base import ExponentialForm, Family, Predictor, positive_number
from deviance.families.distributions import CompoundPoisson
from deviance.families.exponential import ExponentialDispersion, ModelledDispersion, PowerVariance
from deviance.families.links import BaseLink
from deviance.families.response import Response
from deviance.families.special import by_count, gamma_excess
from deviance.families.stages import Eta, Jet, Stages
from deviance.families.starts import Starts, TweedieStarts
from deviance.families.support import NON_NEGATIVE, POSITIVE_NUMBERS

POWERS = (1.001, 1.999)


class Tweedie(PowerVariance):
    """If `power` is left out, it is estimated between 1 and 2. A given power outside that has no likelihood here."""

    name, title, notation = "tweedie", "Tweedie", "Tweedie(mean μ, φ, power)"
    exponential_form = ExponentialForm("((1 − p)θ)^((2 − p)/(1 − p)) / (2 − p)", "μ^(1 − p) / (1 − p)", "μ^p")
    _joint_dispersion: tuple[float, ...] = ()  # as it was estimated together with the power

    def __init__(self, power: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(link)
        self.is_estimated = power is None
        self.power = 1.5 if power is None else positive_number(power, "The power")
        if self.power < 1:
            raise FormulaError(f"There is no Tweedie distribution with a power between 0 and 1, such as {power}.")
        self.support = (
            NON_NEGATIVE if self.power < 2 else POSITIVE_NUMBERS._replace(for_zero="Exact zeros need a power below 2.")
        )
        self.has_likelihood = 1 < self.power < 2

    @property
    def arguments(self) -> dict[str, Any]:
        return self.fixed_parameters

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return {} if self.is_estimated else {"power": self.power}

    def with_modelled_spread(self) -> Family:
        return _ModelledPower(self) if self.is_estimated else super().with_modelled_spread()

    def first_stage(self) -> Family | None:
        return _ModelledPower(self) if self.is_estimated else None

    def given(self, parameters: Mapping[str, float]) -> Family:
        joint = (parameters["phi"],) if "phi" in parameters else ()
        return self.changed(power=parameters["power"], _joint_dispersion=joint)

    @property
    def starts(self) -> Starts:
        return TweedieStarts(
            self.link, self.means, exposure_power=self.power - 1, joint_dispersion=self._joint_dispersion
        )

    @property
    def exposure_power(self) -> float | None:
        """A sum over an exposure t has mean t μ and variance t φ μ^p, which is φ (t μ)^p over the weight t^(p - 1)."""
        return self.power - 1 if self.link.effect == "ratio" else None

    def log_peak(self, y: PerRow, phi: PerRow) -> Jet:
        positive = y > 0
        jet = np.zeros((3, *np.broadcast(y, phi).shape))
        if positive.any():
            jet[..., positive] = _series(y[positive], np.broadcast_to(phi, jet.shape[1:])[..., positive], self.power)
        return Jet(*jet)

    def distribution_at(self, mu: PerRow, phi: PerRow) -> Any:
        p = self.power
        return CompoundPoisson(mu ** (2 - p) / (phi * (2 - p)), (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1))


def _series(y: PerRow, phi: PerRow, p: PerRow) -> Jet:
    """The density at mean y: over j amounts, Poisson(j; rate) times the gamma density of their sum.

    The terms form a bell around j = rate. A wide bell is summed at every `stride`-th term, which is
    exact to rounding, so no row needs more than about sixty terms.
    """
    shape, rate = (2 - p) / (p - 1), y ** (2 - p) / (phi * (2 - p))
    rate = np.where(is_summable := rate < 1e9, rate, 1.0)  # past that, the saddlepoint is as exact
    spread = np.sqrt(rate / (1 + shape))
    stride = np.maximum(np.floor(spread / 1.4), 1)
    reach = 8.5 * spread + 2 + 12 / (1 + shape)
    centre = np.maximum(np.rint(rate), 1)
    first = np.maximum(centre - stride * np.ceil(reach / stride), 1)

    def log_term(j: PerRow) -> PerRow:
        norming = by_count(lambda k: gamma_excess(k) + np.log(k) + gamma_excess(k * shape), j)
        return -(1 + shape) * (j * np.log(j / rate) - j + rate) - norming

    top = np.maximum(log_term(centre), log_term(centre + 1))
    total, first_moment, second_moment = np.zeros((3, *rate.shape))
    steps = np.arange(np.max((centre + reach - first) / stride) + 2).reshape(-1, *[1] * rate.ndim)
    for some in np.array_split(steps, min(len(steps), len(steps) * rate.size // 20_000 + 1)):  # that stay in cache
        j = first + stride * some
        term = np.exp(log_term(j) - top)
        total += term.sum(axis=0)
        first_moment += (term * (j - centre)).sum(axis=0)
        second_moment += (term * (j - centre) ** 2).sum(axis=0)
    mean, square = first_moment / total, second_moment / total
    return Jet(
        np.where(is_summable, top + np.log(stride * total / y), -np.log(2 * np.pi * phi * y**p) / 2),
        np.where(is_summable, (1 + shape) * (rate - centre - mean), -0.5),
        np.where(is_summable, (1 + shape) * ((1 + shape) * (square - mean * mean) - rate), 0.0),
    )


class _PowerScale(BaseLink):
    """The logit of the power's place in its range."""

    name, equation, means = "logit", "logit(power − 1)", POWERS

    def __call__(self, mu: PerRow) -> PerRow:
        return special.logit((mu - POWERS[0]) / (POWERS[1] - POWERS[0]))

    def inverse(self, eta: PerRow) -> PerRow:
        return POWERS[0] + (POWERS[1] - POWERS[0]) * special.expit(eta)

    def mean(self, eta: PerRow) -> Jet:
        slope = (POWERS[1] - POWERS[0]) * special.expit(eta) * special.expit(-eta)
        return Jet(self.inverse(eta), slope, -slope * np.tanh(eta / 2))


_POWER = Predictor(
    "power",
    _PowerScale(),
    "constant",
    spread=True,
    boundaries=(
        "The power is at the low end of its range: the response is nearly a multiple of a Poisson count.",
        'The power is at the high end of its range: try family="gamma" or "inverse_gaussian".',
    ),
)


class _ModelledPower(ModelledDispersion):
    """The mean, the dispersion and the power together. Only the power is differentiated numerically."""

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (*super().predictors, _POWER)

    def base_at(self, eta: Eta) -> ExponentialDispersion:
        place = eta[2] if np.ndim(eta[2]) == 2 else np.ravel(eta[2])[0]  # one for each draw, or one in all
        return self.base.changed(power=_POWER.link.inverse(place))

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        h, n = 1e-3, len(response.y)
        below, here, above = (
            ModelledDispersion.derivatives(self, response, [*eta[:2], eta[2] + d]) for d in (-h, 0, h)
        )
        yield (value := next(here))
        low, high = next(below), next(above)
        yield [*next(here), per_row((high - low) / (2 * h), n)]
        mixed = {(k, 2): (a - b) / (2 * h) for k, (a, b) in enumerate(zip(next(below), next(above), strict=True))}
        yield {**next(here), **mixed, (2, 2): (2 * value - low - high) / h**2}
