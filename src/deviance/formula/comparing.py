"""Comparisons in a formula. Values are equal if they would be one level, whatever types spell them."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np

from deviance.arrays import Array, PerRow, pick
from deviance.data.columns import Factor, as_factor, kind_of, logical
from deviance.data.levels import EXACT_UP_TO, label, spelt_days, spelt_value
from deviance.formula.values import Matrix, MisuseError, Value, column, numbers, truth

_TESTS: dict[str, Any] = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_TESTS |= {"==": np.equal, "!=": np.not_equal}
COMPARISONS = (*_TESTS, "%in%")
# Numbers that are further apart than this, relatively, never share a label. It is float32's rounding.
_NEAR = 2e-7


def is_text(value: Value) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.origin != "logical")


def compare(operator: str, a: Value, b: Value, is_literal: bool = False) -> Value:
    """A comparison that `is_literal` allows for no rounding and no other spelling."""
    if operator == "%in%":
        members = [_beside(member, a) for member in (b if isinstance(b, list) else [b])]
        return _is_in(a if isinstance(a, Factor) else column(a), members, is_literal)
    if isinstance(a, list | Matrix) or isinstance(b, list | Matrix):
        raise MisuseError("This needs a column or a single value. To compare with several values, use %in%.")
    a, b = _beside(a, b), _beside(b, a)
    if operator in ("==", "!=") and (is_text(a) or is_text(b)):
        x, y = _positions(a, b, str if is_literal else _text if is_text(a) and is_text(b) else _value)
    else:
        x, y = (numbers(a), numbers(b)) if is_literal else _comparable(a, b)
    return truth(_TESTS[operator](x, y), np.isnan(x) | np.isnan(y))


def at_edges(values: Array, edges: list[float]) -> Array:
    """With each value that differs from one of the ascending edges only by rounding put on that edge."""
    finite = np.array([edge for edge in edges if np.isfinite(edge)] or [0.0])
    nearest = finite[np.searchsorted((finite[1:] + finite[:-1]) / 2, values)]
    return np.where(np.equal(*_comparable(values, nearest)), nearest, values)


def _is_in(a: Array | Factor, members: list[Any], is_literal: bool) -> Factor:
    if is_literal and not isinstance(a, Factor):
        return logical(np.isin(a, [float(value) for member in members if (value := spelt_value(label(member)))]))
    factor, found = as_factor(a), np.zeros(len(a), dtype=bool)
    for are_texts in {isinstance(member, str) for member in members}:
        key = str if is_literal else _text if are_texts and is_text(a) else _value
        wanted = {key(label(member)) for member in members if isinstance(member, str) == are_texts}
        found |= factor.lookup([key(level) in wanted for level in factor.levels]) == 1
    return logical(found)


def _beside(value: Value, other: Value) -> Value:
    """Beside a column of dates, a text must be a date."""
    if not isinstance(value, str) or kind_of(other) not in ("dates", "durations"):
        return value
    if kind_of(other) == "durations" or (days := spelt_days(value)) is None:
        raise MisuseError('Compare a date with a text such as "2024-01-31", and a duration with a number of days.')
    return days


def _value(level: str) -> str:
    return spelt_value(level) or level


def _text(level: str) -> object:
    """As it is written, except that a date is the same with or without its midnight."""
    return level if (days := spelt_days(level)) is None else days


def _as_factor(value: Value) -> Factor:
    """A single value becomes one row."""
    if isinstance(value, Factor | np.ndarray):
        return as_factor(value)
    return Factor(np.array([0 if isinstance(value, str | int) or not np.isnan(value) else -1]), (label(value),))


def _positions(a: Value, b: Value, key: Any) -> tuple[PerRow, PerRow]:
    """The ranks of two values' labels under a key, among those of both. Keys of different types rank apart."""
    factors = _as_factor(a), _as_factor(b)
    keys = [list(map(key, factor.levels)) for factor in factors]
    ranks = {own: rank for rank, own in enumerate(sorted({*keys[0], *keys[1]}, key=lambda own: (str(type(own)), own)))}
    x, y = (factor.lookup([ranks[own] for own in some]) for factor, some in zip(factors, keys, strict=True))
    return (x, y) if any(isinstance(value, Factor | np.ndarray) for value in (a, b)) else (x[0], y[0])


def _comparable(a: Value, b: Value) -> tuple[PerRow, PerRow]:
    """Numbers in the same order as these. In rows where floating point cannot decide, their labels do."""
    x, y = numbers(a), numbers(b)
    if not (columns := [value for value in (a, b) if isinstance(value, np.ndarray)]):
        return x, y
    rows = np.flatnonzero(np.abs(x - y) < _NEAR * np.abs(y))
    has_digits = all(getattr(value, "exact", None) is not None for value in columns)
    rows = rows[np.where(np.abs(pick(x, rows)) < EXACT_UP_TO, pick(x, rows) != pick(y, rows), has_digits)]
    if not len(rows):
        return x, y
    x, y = (np.array(values) for values in np.broadcast_arrays(x, y))
    some = (value[rows] if isinstance(value, Factor | np.ndarray) else value for value in (a, b))
    x[rows], y[rows] = _positions(next(some), next(some), lambda level: Decimal(_value(level)))
    return x, y
