"""Comparisons in a formula. Values are equal if they would be one level, whatever types spell them."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Mask, PerRow
from deviance.data.columns import Factor, TypedNumbers, as_factor, kind_of, logical
from deviance.data.levels import EXACT_UP_TO, label, spelt_days, spelt_value
from deviance.formula.values import Matrix, MisuseError, Value, numbers, truth

ORDERINGS: dict[str, Any] = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
COMPARISONS = (*ORDERINGS, "==", "!=")
# Numbers that are further apart than this, relatively, never share a label. It is float32's rounding.
_NEAR = 2e-7


def is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.origin != "logical")


def compare(operator: str, a: Value, b: Value) -> Value:
    if isinstance(a, list | Matrix) or isinstance(b, list | Matrix):
        raise MisuseError("This needs a column or a single value. To compare with several values, use %in%.")
    if operator in ORDERINGS:
        x, y = _ordinate(a, b), _ordinate(b, a)
        return truth(ORDERINGS[operator](x, y), np.isnan(x) | np.isnan(y))
    is_equal, is_unknown = _equal_levels(a, b) if is_text(a) or is_text(b) else _equal_numbers(a, b)
    return truth(is_equal if operator == "==" else ~is_equal, is_unknown)


def is_in(a: Value, members: list[Any]) -> Factor:
    factor = as_factor(a)
    texts = {member for member in members if isinstance(member, str)}
    values = {_value(label(member)) for member in members if not (is_text(a) and isinstance(member, str))}
    found = [level in texts or _value(level) in values if values else level in texts for level in factor.levels]
    return logical(factor.lookup(found) == 1)


def _ordinate(value: Value, other: Value) -> PerRow:
    """Beside a column of dates, a text such as "2024-01-31" is a date."""
    days = spelt_days(value) if isinstance(value, str) and kind_of(other) == "dates" else None
    return numbers(value if days is None else days)


def _value(level: str) -> str:
    return spelt_value(level) or level


def _as_factor(value: Value) -> Factor:
    """A single value becomes one row."""
    if isinstance(value, Factor | np.ndarray):
        return as_factor(value)
    return Factor(np.array([0 if isinstance(value, str | int) or not np.isnan(value) else -1]), (label(value),))


def _equal_levels(a: Value, b: Value) -> tuple[Any, Any]:
    """Two texts are compared as they are written. A text and a number are compared by value."""
    key = str if is_text(a) and is_text(b) else _value
    position: dict[str, int] = {}
    x, y = (
        factor.lookup([position.setdefault(key(level), len(position)) for level in factor.levels])
        for factor in map(_as_factor, (a, b))
    )
    if not any(isinstance(value, Factor | np.ndarray) for value in (a, b)):
        x, y = x[0], y[0]
    return x == y, np.isnan(x) | np.isnan(y)


def _equal_numbers(a: Value, b: Value) -> tuple[Any, Any]:
    """Only the rows in which floating point cannot decide are compared by their labels."""
    x, y = numbers(a), numbers(b)
    is_equal = x == y
    has_digits = any(isinstance(value, TypedNumbers) and value.exact is not None for value in (a, b))
    unsure: Mask = np.where(np.abs(x) < EXACT_UP_TO, ~is_equal, has_digits) & (np.abs(x - y) <= _NEAR * np.abs(y))
    if unsure.ndim and unsure.any():
        rows = np.flatnonzero(unsure)
        is_equal[rows] = _equal_levels(*(v[rows] if isinstance(v, Factor | np.ndarray) else v for v in (a, b)))[0]
    return is_equal, np.isnan(x) | np.isnan(y)
