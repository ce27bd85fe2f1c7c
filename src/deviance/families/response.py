"""The response as families compute with it, and the checks that it lies in their support."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Mask, PerRow, Selection, all_true, pick, sum_of
from deviance.data.columns import Factor
from deviance.data.levels import label, words_among
from deviance.errors import DataError, counted, listed


@dataclass(frozen=True)
class Response:
    """`y` is on the scale of the mean: a proportion, not a count of successes; or the code of a category.

    `weights` are prior weights, which for a binomial include the trials. `size` is the number of trials,
    or the exposure of a rate, so that y * size is what was counted. `event` is 0 where y is censored.
    """

    y: Any
    weights: PerRow = None
    size: PerRow = None
    event: PerRow = None

    def rows(self, rows: Selection | Mask) -> Response:
        return Response(self.y[rows], pick(self.weights, rows), pick(self.size, rows), pick(self.event, rows))

    def with_y(self, y: PerRow) -> Response:
        return Response(y, self.weights, self.size, self.event)

    @property
    def weight(self) -> PerRow:
        return 1.0 if self.weights is None else self.weights

    @property
    def trials(self) -> PerRow:
        return 1.0 if self.size is None else self.size

    def average(self, values: PerRow) -> float:
        if self.weights is None:
            return sum_of(values) / len(values)
        return float(values @ self.weights / self.weights.sum())


class Support(NamedTuple):
    description: str
    allows: Callable[[Array], Any]


def is_whole(y: Array) -> Mask:
    """Up to the rounding that dividing and multiplying back leaves."""
    rounded = np.rint(y)
    exact = rounded == y
    return np.asarray(exact if all_true(exact) else np.abs(y - rounded) <= 1e-7 + 1e-13 * np.abs(y))


def _any_number(y: Array) -> Any:
    return np.True_


def _positive(y: Array) -> Any:
    return y > 0


def _not_negative(y: Array) -> Any:
    return y >= 0


def _count(y: Array) -> Any:
    return (y >= 0) & is_whole(y)


def _positive_count(y: Array) -> Any:
    return (y > 0.5) & is_whole(y)


def _proportion(y: Array) -> Any:
    return (y >= 0) & (y <= 1)


def _inside_unit(y: Array) -> Any:
    return (y > 0) & (y < 1)


NUMBERS = Support("numbers", _any_number)
POSITIVE_NUMBERS = Support("numbers above 0", _positive)
NON_NEGATIVE = Support("numbers of 0 or more", _not_negative)
COUNTS = Support("counts (0, 1, 2, ...)", _count)
POSITIVE_COUNTS = Support("counts above zero (1, 2, ...)", _positive_count)
PROPORTIONS = Support("values from 0 to 1", _proportion)
OPEN_PROPORTIONS = Support("values strictly between 0 and 1", _inside_unit)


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
