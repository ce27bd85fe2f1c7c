"""How a response, as the user gave it, becomes the `Response` that a family computes with.

Each family has a reader. Its fields are what it must learn from the whole response before it can read any part of
it, such as the levels. Saved models store those fields.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from deviance.arrays import Array, all_true
from deviance.data.columns import Factor, as_factor
from deviance.data.levels import label, words_among
from deviance.errors import DataError, counted, listed
from deviance.families.response import Response
from deviance.families.support import COUNTS, Support, is_whole

MAX_LEVELS = 100


class Needs(Protocol):
    """What a reader asks of its family."""

    title: str
    support: Support
    discrete: bool
    has_likelihood: bool


@dataclass(frozen=True)
class Observed:
    """The response as the user gave it: a column, or the two columns of `cbind` or `Surv` (named by `form`)."""

    name: str
    values: Array | Factor
    weights: Array | None = None
    form: str = "column"
    row_name: Callable[[int], object] = int

    def numbers(self, family: str) -> Array:
        """The response as one column of numbers."""
        if self.form != "column":
            suits = {"cbind": "binomial, quasibinomial or beta_binomial", "Surv": "weibull"}.get(self.form)
            advice = f"{self.form}() suits the family {suits}." if suits else "Give one column."
            raise DataError(f"The {family} family cannot take the response {self.name}. {advice}")
        if not isinstance(self.values, Factor):
            return self.values
        if self.values.origin == "logical":
            return self.values.codes.astype(float)
        levels = self.values.used_levels()
        words = words_among(levels)
        advice = "For categories use the family binomial, multinomial or ordinal."
        if len(words) < len(levels) / 2:
            advice = "Correct those values, or leave their cells empty." if words else "Convert it to numbers."
        shown = listed(map(repr, words or levels), 4)
        raise DataError(f"The {family} family needs numbers, but {self.name} holds text: {shown}. {advice}")

    def require(self, allowed: Any, values: Array, need: str, advice: str = "") -> None:
        """Refuse the rows that are not `allowed`, naming the first of their `values`."""
        if not all_true(allowed):
            wrong = np.flatnonzero(~allowed)
            more = f", and in {counted(len(wrong) - 1, 'more row')} it does not fit either" if len(wrong) > 1 else ""
            place = f"{self.name} is {label(values[wrong[0]])} in row {self.row_name(int(wrong[0]))}{more}"
            raise DataError(f"{need}, but {place}. {advice}".strip())


@dataclass(frozen=True)
class Reader:
    """One column of numbers within the family's support."""

    def learn(self, observed: Observed, family: Needs) -> Self:
        return self

    def read(self, observed: Observed, family: Needs) -> Response:
        y, support = observed.numbers(family.title), family.support
        if not all_true(allowed := support.allows(y)):
            need = f"The {family.title} family needs {support.description}"
            observed.require(allowed, y, need, support.advice(float(y[np.argmin(allowed)])))
        return Response(np.rint(y) if family.discrete else y, observed.weights)

    def notes(self, name: str) -> list[str]:
        """What the summary should say about how the response was understood."""
        return []


@dataclass(frozen=True)
class CountsOrRates(Reader):
    """Counts, or counts divided by their weights, as actuaries write claim frequencies."""

    is_rate: bool = False

    def learn(self, observed: Observed, family: Needs) -> Self:
        if observed.weights is None:
            return self
        y = observed.numbers(family.title)
        return replace(self, is_rate=bool(not is_whole(y).all() and COUNTS.allows(y * observed.weights).all()))

    def read(self, observed: Observed, family: Needs) -> Response:
        if self.is_rate and observed.weights is not None:
            y = observed.numbers(family.title)
            observed.require(COUNTS.allows(y * observed.weights), y, "A rate times its weight must be a whole count")
            return Response(y, observed.weights, size=observed.weights)
        return super().read(observed, family)


@dataclass(frozen=True)
class Successes(Reader):
    """0/1, booleans, two levels, cbind(successes, failures), or proportions weighted by their trials."""

    outcomes: tuple[str, ...] = ("0", "1")  # empty where a row has many trials

    def learn(self, observed: Observed, family: Needs) -> Self:
        values = observed.values
        if not isinstance(values, Factor):
            is_binary = observed.form == "column" and all_true((values == 0) | (values == 1))
            return replace(self, outcomes=("0", "1") if is_binary else ())
        levels = values.levels if len(values.levels) == 2 else values.used_levels()
        if len(levels) != 2:
            advice = 'Use family="multinomial" or "ordinal", or name the success: I(y == "a") ~ ...' * (len(levels) > 2)
            raise DataError(
                f"The {family.title} family needs two outcomes, but {observed.name} has "
                f"{counted(len(levels), 'level')}: {listed(map(repr, levels))}. {advice}".strip()
            )
        return replace(self, outcomes=levels)

    def read(self, observed: Observed, family: Needs) -> Response:
        """The weights that come back include the trials."""
        values, weights = observed.values, observed.weights
        if isinstance(values, Factor):
            return Response(values.recoded(self.outcomes).codes.astype(float), weights)
        if self.outcomes:
            return Response(values, weights)
        if observed.form == "cbind":
            return self._read_pair(observed, values, family)
        y = observed.numbers(family.title)
        advice = "For counts write cbind(successes, failures) ~ ..., and for two codes factor(y) ~ ..."
        observed.require(
            family.support.allows(y), y, f"The {family.title} family needs {family.support.description}", advice
        )
        if family.has_likelihood:
            trials = np.ones(len(y)) if weights is None else weights
            # Proportions are often saved with four decimals.
            plausible = is_whole(trials) & (np.abs(y * trials - np.rint(y * trials)) <= 1e-4 * trials)
            advice = 'Give the trials in weights=. If there are none, use family="quasibinomial" or "beta".'
            observed.require(plausible, y, "A proportion must be a whole number of successes over its trials", advice)
        return Response(y, weights, size=weights)

    def _read_pair(self, observed: Observed, pair: Any, family: Needs) -> Response:
        if pair.shape[1] != 2:
            raise DataError(f"{observed.name} must have two columns: cbind(successes, failures).")
        successes, failures = pair.T
        observed.require(successes >= 0, successes, "Successes cannot be negative")
        advice = "A negative number of failures means more successes than trials."
        observed.require(failures >= 0, failures, "Failures cannot be negative", advice)
        if family.has_likelihood:
            for counts in pair.T:
                observed.require(
                    is_whole(counts), counts, "Counts must be whole", 'Otherwise use family="quasibinomial".'
                )
        trials = successes + failures
        weights = trials if observed.weights is None else trials * observed.weights
        return Response(successes / trials, weights, size=trials)

    def notes(self, name: str) -> list[str]:
        if not self.outcomes:
            return []
        return [f"The model is for the chance that {name} is {self.outcomes[1]}, as against {self.outcomes[0]}."]


@dataclass(frozen=True)
class GroupedSuccesses(Successes):
    """Several trials in a row, which are not among the weights that come back: they do not scale the likelihood."""

    def learn(self, observed: Observed, family: Needs) -> Self:
        values, weights = observed.values, observed.weights
        trials = np.ones(1) if isinstance(values, Factor) else values.sum(axis=1) if values.ndim == 2 else weights
        if trials is None or trials.max() <= 1:
            raise DataError(
                f"{observed.name} has one trial in each row, which cannot show overdispersion. "
                'Use family="binomial", or give cbind(successes, failures) for groups of trials.'
            )
        return replace(self, outcomes=())  # the weights are trials, even if every proportion is 0 or 1

    def read(self, observed: Observed, family: Needs) -> Response:
        response = super().read(observed, family)
        return Response(response.y, observed.weights if observed.form == "cbind" else None, response.size)


@dataclass(frozen=True)
class Levels(Reader):
    """One of a few categories, as its code."""

    levels: tuple[str, ...] = ()

    def _factor(self, observed: Observed, family: Needs) -> Factor:
        return observed.values if isinstance(observed.values, Factor) else as_factor(observed.numbers(family.title))

    def learn(self, observed: Observed, family: Needs) -> Self:
        levels = self._factor(observed, family).used_levels()
        if not 2 <= len(levels) <= MAX_LEVELS:
            raise DataError(
                f"The {family.title} family needs from 2 to {MAX_LEVELS} categories, but {observed.name} has "
                f"{counted(len(levels), 'distinct value')}: {listed(levels, 4)}."
            )
        return replace(self, levels=levels)

    def read(self, observed: Observed, family: Needs) -> Response:
        return Response(self._factor(observed, family).recoded(self.levels).codes.astype(np.intp), observed.weights)

    def notes(self, name: str) -> list[str]:
        return [f"The coefficients model the log odds of each level of {name} against {self.levels[0]}."]


@dataclass(frozen=True)
class OrderedLevels(Levels):
    def learn(self, observed: Observed, family: Needs) -> Self:
        if isinstance(observed.values, Factor) and observed.values.origin == "text":
            levels = ", ".join(f'"{level}"' for level in observed.values.used_levels()[:MAX_LEVELS])
            raise DataError(
                f"{observed.name} is plain text, which has no order. List its levels from lowest to highest: "
                f"factor({observed.name}, levels = c({levels})) ~ ..., or make the column categorical."
            )
        return super().learn(observed, family)

    def notes(self, name: str) -> list[str]:
        return [f"The order is {' < '.join(self.levels)}. A positive coefficient moves {name} to higher levels."]


@dataclass(frozen=True)
class SurvivalTimes(Reader):
    """Times, or Surv(time, event). As in R, events are coded 0 and 1, or 1 and 2."""

    censored_code: int | None = None

    def learn(self, observed: Observed, family: Needs) -> Self:
        if observed.form != "Surv":
            return self
        codes = np.asarray(observed.values)[:, 1]
        return replace(self, censored_code=int(codes.min() >= 1 and codes.max() == 2))

    def read(self, observed: Observed, family: Needs) -> Response:
        if observed.form != "Surv":
            return super().read(observed, family)
        time, codes = np.asarray(observed.values).T
        event = codes - self.censored_code
        observed.require(time > 0, time, "Survival times must be above 0")
        observed.require((event == 0) | (event == 1), codes, "An event is 1 or TRUE, and censoring 0 or FALSE")
        return Response(time.copy(), observed.weights, event=event)

    def notes(self, name: str) -> list[str]:
        if self.censored_code is None:
            return []
        return [f"Status {self.censored_code + 1} is an event, and {self.censored_code} is right-censored."]
