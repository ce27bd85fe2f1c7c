"""What every family provides. Nothing outside this package asks which family it has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from deviance.arrays import Array, PerRow, per_row, pick
from deviance.errors import FormulaError, NotDefinedError
from deviance.families.links import LOG, REALS, BaseLink, Interval, as_link
from deviance.families.readers import Reader
from deviance.families.response import Response
from deviance.families.stages import Eta, Pairs, Stages, information_of, without_last
from deviance.families.starts import Starts, zero
from deviance.families.support import NUMBERS, Support

# Names for the dispersion, and the power of it that each stands for.
POWERS_OF_PHI = {"sigma": 0.5, "dispersion": 1.0, "phi": 1.0}


class Predictor(NamedTuple):
    """One of a family's K linear predictors.

    `source` is the argument of `glm` whose formula it follows. Without such a formula it is one
    constant: a `spread` predictor is then reported as a family parameter, under `name`.
    """

    name: str
    link: BaseLink
    source: Literal["formula", "dispersion", "zero_inflation", "hurdle", "constant"] = "formula"
    prefix: str = ""
    # Theta, precision, shape and the like. A deviance holds them fixed.
    spread: bool = False
    # What a positive coefficient does, for the summary.
    effect: str = ""
    # What it means if the predictor goes to minus or plus infinity in all rows, where that is a model too.
    boundaries: tuple[str | None, str | None] = (None, None)
    # The constant predictors that make an intercept here redundant: adding c to all of them undoes adding c here.
    constant_in: tuple[int, ...] = ()
    # Whether this predictor can give the likelihood several peaks.
    has_peaks: bool = False
    # Whether it is the dispersion phi, which goes by all the names in `POWERS_OF_PHI`.
    is_dispersion: bool = False
    # Whether it only scales the distribution, so that its value alone is no mean.
    is_scale: bool = False
    # Whether the logarithm of the exposure is an offset of this predictor too, unless its formula names that column.
    follows_exposure: bool = False


class Margin(NamedTuple):
    """A combination of a row's predictors that may run to infinity, and a push that moves it alone."""

    combination: Mapping[int, PerRow]
    push: Mapping[int, PerRow]


class ExponentialForm(NamedTuple):
    """As text: the cumulant function b(θ), the canonical link θ(μ) and the variance function V(μ)."""

    cumulant: str
    canonical_link: str
    variance: str


class Family:
    """A distribution for the response, with its link.

    A new family sets the attributes below and writes `derivatives`, `variance` and `distribution`.
    """

    name: str
    title: str
    notation: str  # the distribution of Y, as text
    exponential_form: ExponentialForm | None = None
    default_link = "log"
    support: Support = NUMBERS
    means: Interval = REALS
    # The dispersion phi if it is known. None: estimated by Pearson's statistic, and tests use Student's t.
    dispersion: float | None = 1.0
    discrete = False
    has_trials = False
    reader = Reader()
    has_likelihood = True
    # Whether the log-likelihood is `saturated_loglik` less the deviance over 2 phi.
    has_saturated_form = False
    # Whether the covariance comes from the observed information; otherwise see `reported_information`.
    reports_observed = True
    # Whether there is one predictor, the natural parameter, so that the log-likelihood is concave.
    is_canonical = False
    # Whether the log-likelihood is quadratic in eta, so that one Newton step is exact.
    is_quadratic = False
    offers_firth = False
    offers_random_effects = True
    is_modified = False  # by truncation, inflation or a hurdle
    # The families that are this one with parameters fixed, and how many of those then lie on a boundary.
    special_cases: ClassVar[dict[str, int]] = {}
    # The name of the quasi family that can take this one's place when its variance is in doubt.
    quasi: str | None = None

    def __init__(self, link: str | BaseLink | None = None) -> None:
        self.link = as_link(self.default_link if link is None else link)

    # Setting up

    @property
    def arguments(self) -> dict[str, Any]:
        """What was given to the constructor, apart from the link."""
        return {}

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in {**self.arguments, "link": self.link}.items()]
        return f"<{self.title} family: {', '.join(given)}>"

    def changed(self, **attributes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **attributes)
        return other

    def with_link(self, link: str | BaseLink) -> Self:
        return self.changed(link=as_link(link))

    def with_modelled_spread(self) -> Family:
        """The family in which the spread is a linear predictor, so that `dispersion=` can model it."""
        if not any(predictor.source == "dispersion" for predictor in self.predictors):
            raise FormulaError(
                f"dispersion= needs a second parameter to model, and this {self.title} family has none that "
                "is estimated by maximum likelihood."
            )
        return self

    def is_same(self, other: Family) -> bool:
        """Whether it is the same distribution, or for a quasi family the same variance, under whatever link."""
        return (self.title, self.fixed_parameters) == (other.title, other.fixed_parameters)

    def nests(self, other: Family) -> int | None:
        """None if `other` is no special case of this family; else how many parameters it puts on a boundary."""
        other = other.without_modelled_spread()
        if other.title == self.title:
            return 0 if self.fixed_parameters.items() <= other.fixed_parameters.items() else None
        is_fixed = len(self.predictors) == 1 and self.dispersion is not None
        return None if is_fixed or other.is_modified else self.special_cases.get(other.name)

    def without_modelled_spread(self) -> Family:
        return self

    def first_stage(self) -> Family | None:
        """A fuller family to fit first, whose parameters this one is then `given`."""
        return None

    def given(self, parameters: Mapping[str, float]) -> Family:
        return self

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (Predictor("mean", self.link),)

    @property
    def starts(self) -> Starts:
        return Starts(self.link, self.means, (zero,) * (len(self.predictors) - 1))

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is known to be concave in the predictors. If not, it gets several starts."""
        return self.is_canonical

    @property
    def has_peaks(self) -> bool:
        return any(predictor.has_peaks for predictor in self.predictors)

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return {}

    @property
    def levels(self) -> tuple[str, ...] | None:
        """The categories of a categorical response, whose mean is then a probability for each."""
        return None

    @property
    def is_rate(self) -> bool:
        """Whether the response is a count divided by its weight."""
        return False

    @property
    def truncated(self) -> str | None:
        """The name of the family that is this one without its zeros."""
        return None

    @property
    def exposure_power(self) -> float | None:
        """If the exposure t does more than scale the mean: the power of t that multiplies a row's weight."""
        return None

    @property
    def classes(self) -> tuple[str, ...]:
        """The outcomes, if each row has one of a few."""
        return self.levels or ()

    @property
    def bounds(self) -> Interval:
        """The values of the first predictor that give a valid mean."""
        return self.link.valid_eta(self.means)

    # The likelihood

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        """For a row of weight 1 and dispersion 1, and without the `constant`."""
        raise NotImplementedError

    def constant(self, response: Response) -> PerRow:
        """The part of the log-likelihood that no parameter touches."""
        return 0.0

    def row_weights(self, response: Response) -> PerRow:
        """What multiplies each row's derivatives; None for ones."""
        return response.weights

    def reported_information(self, response: Response, eta: Eta) -> Pairs:
        """The information behind the standard errors."""
        return information_of(self.derivatives(response, eta))

    def log_weight_slope(self, eta: PerRow) -> PerRow:
        """The derivative of the logarithm of the expected information, for Firth's penalty."""
        raise NotImplementedError

    def loglik(self, response: Response, eta: Eta, phi: float) -> PerRow:
        """Each row's full log-likelihood."""
        return self.weighted(response, next(self.derivatives(response, eta)) + self.constant(response))

    def saturated_loglik(self, response: Response, phi: float) -> PerRow:
        """Where there is a saturated form: each row's log-likelihood when its mean is its y."""
        raise NotImplementedError

    def dispersion_slopes(self, response: Response, phi: float) -> tuple[PerRow, PerRow]:
        """Where phi is estimated: two derivatives of the saturated log-likelihood by log phi."""
        raise NotImplementedError

    def repeats(self, response: Response) -> PerRow:
        """How many times its prior weight makes each row's log-probability count in the log-likelihood."""
        return 1.0 if self.row_weights(response) is None else response.weight

    def trial_weights(self, response: Response) -> PerRow:
        """The prior weights times the trials. A binomial's weights already hold its trials."""
        return response.weight

    def weighted(self, response: Response, values: PerRow) -> PerRow:
        weights = self.row_weights(response)
        return values if weights is None else weights * values

    def deviance(self, response: Response, eta: Eta) -> PerRow:
        """Each row's share of the deviance."""
        shortfall = self.saturated(response, eta) - next(self.derivatives(response, eta))
        return self.weighted(response, 2 * np.maximum(shortfall, 0))

    def saturated(self, response: Response, eta: Eta) -> PerRow:
        """The highest first stage that each row can reach by its mean alone, found by Newton's method."""
        free, n = self.with_link(self.default_link), len(response.y)
        trial = np.clip(free.link(response.y), *free.link.far)
        best, rows = np.full(n, -np.inf), np.arange(n)
        step = np.zeros(n)
        for _ in range(200):
            stages = free.derivatives(response.rows(rows), [trial + step, *(pick(e, rows) for e in eta[1:])])
            value, (score, *_), information = stages
            better = value >= best[rows]
            best[rows[better]] = value[better]
            trial = np.where(better, trial + step, trial)
            step = np.where(better, np.clip(np.nan_to_num(score / np.abs(information[0, 0])), -3, 3), step / 3)
            going = np.abs(step * score) > 1e-13
            if not going.any():
                break
            rows, trial, step = rows[going], trial[going], step[going]
        return best

    # Limits, where estimates are infinite

    def margins(self, response: Response) -> list[Margin]:
        return [Margin({k: 1.0}, {k: 1.0}) for k in range(len(self.predictors))]

    def at_limit(self, eta: Eta, push: Eta) -> list[PerRow]:
        """Predictors that stand for eta + t * push as t goes to infinity."""
        return [
            np.where(p > 0, predictor.link.far[1], np.where(p < 0, predictor.link.far[0], e))[()] if np.any(p) else e
            for predictor, e, p in zip(self.predictors, eta, push, strict=True)
        ]

    # The distribution of the response

    def mean(self, eta: Eta) -> PerRow:
        return self.link.inverse(eta[0])

    def variance(self, eta: Eta, response: Response) -> PerRow:
        """For weight 1 and dispersion 1. Of the response, only the trials matter."""
        raise NotImplementedError

    def distribution(self, eta: Eta, response: Response, phi: float) -> Any:
        """Of y * size, with the methods `cdf`, `sf`, `ppf` and `rvs`, and `pmf` if discrete, as in SciPy.

        Of the response, only the trials and weights matter.
        """
        raise NotDefinedError(f"The {self.title} family gives a mean and a variance, but no distribution.")

    def cdf_range(self, response: Response, eta: Eta, phi: float) -> tuple[PerRow, PerRow]:
        """P(Y < y) and P(Y <= y), between which a randomized quantile residual is drawn."""
        distribution, y = self.distribution(eta, response, phi), response.y * response.trials
        if self.discrete:
            return distribution.cdf(np.rint(y) - 1), distribution.cdf(np.rint(y))
        below = distribution.cdf(y)
        if response.event is not None:  # all that is known of a censored time is that it is later
            return below, np.where(response.event, below, 1.0)
        return np.where(y == self.means[0], 0.0, below), below  # there may be a mass at zero

    def response_residuals(self, response: Response, eta: Eta) -> Array:
        return per_row(response.y - self.mean(eta), len(response.y))

    def deviance_residuals(self, response: Response, eta: Eta) -> Array:
        """A category has no sign."""
        size = np.sqrt(self.deviance(response, eta))
        return np.asarray(size if self.levels else size * np.sign(self.response_residuals(response, eta)))

    def pearson_residuals(self, response: Response, eta: Eta) -> Array:
        residuals = self.response_residuals(response, eta)
        return np.where(residuals == 0, 0.0, residuals * np.sqrt(response.weight / self.variance(eta, response)))


class TwoParameterFamily(Family):
    """A mean and a positive second parameter, which is either given or estimated on the log scale."""

    parameter: str
    parameter_effect = "less spread"
    boundaries: tuple[str | None, str | None] = (None, None)

    def __init__(self, value: float | None = None, link: str | BaseLink | None = None) -> None:
        super().__init__(link)
        self.fixed = None if value is None else positive_number(value, self.parameter)

    @property
    def arguments(self) -> dict[str, Any]:
        return self.fixed_parameters

    @property
    def fixed_parameters(self) -> dict[str, float]:
        return {} if self.fixed is None else {self.parameter: self.fixed}

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        if self.fixed is not None:
            return super().predictors
        effect = (
            f"The dispersion coefficients model log({self.parameter}): a positive one means {self.parameter_effect}."
        )
        second = Predictor(self.parameter, LOG, "dispersion", "dispersion: ", True, effect, self.boundaries)
        return (*super().predictors, second)

    def log_parameter(self, eta: Eta) -> PerRow:
        return eta[1] if self.fixed is None else np.log(self.fixed)

    def both_derivatives(self, response: Response, eta: PerRow, log_parameter: PerRow) -> Stages:
        raise NotImplementedError

    def derivatives(self, response: Response, eta: Eta) -> Stages:
        stages = self.both_derivatives(response, eta[0], self.log_parameter(eta))
        return stages if self.fixed is None else without_last(stages)


def positive_number(value: object, name: str) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not 0 < value < np.inf
    ):
        raise FormulaError(f"{name} must be a number above 0, not {value!r}.")
    return float(value)


def stats() -> Any:
    """SciPy's distributions, which take too long to import for every fit to wait for them."""
    import scipy.stats

    return scipy.stats
