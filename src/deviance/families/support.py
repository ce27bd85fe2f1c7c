"""The values that a family's response can take, and what to do about others."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Mask, all_true


class Support(NamedTuple):
    """The last two say what to do about a zero, or a positive value, that is not allowed."""

    description: str
    allows: Callable[[Array], Any]
    for_zero: str = ""
    for_positive: str = ""

    def advice(self, refused: float) -> str:
        if refused < 0:
            return "If that is a code for a missing value, make it missing."
        return self.for_positive if refused else self.for_zero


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


_NOT_WHOLE = 'For a rate, model the count and give exposure=. For other amounts, use family="quasipoisson".'
_AT_AN_END = 'With exact zeros or ones, use family="quasibinomial", or "beta_binomial" if the trials are known.'

NUMBERS = Support("numbers", _any_number)
POSITIVE_NUMBERS = Support("numbers above 0", _positive, 'For amounts with exact zeros, use family="tweedie".')
NON_NEGATIVE = Support("numbers of 0 or more", _not_negative)
COUNTS = Support("counts (0, 1, 2, ...)", _count, for_positive=_NOT_WHOLE)
POSITIVE_COUNTS = Support(
    "counts above zero (1, 2, ...)", _positive_count, 'If zeros can be observed, use hurdle="~ 1".', _NOT_WHOLE
)
PROPORTIONS = Support("values from 0 to 1", _proportion)
OPEN_PROPORTIONS = Support(
    "values strictly between 0 and 1", _inside_unit, _AT_AN_END, f"Divide percentages by 100. {_AT_AN_END}"
)
