"""The operators and functions that treat each row by itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from deviance.arrays import PerRow
from deviance.data.columns import Factor, as_factor, logical, text_factor
from deviance.data.levels import label, parse_numbers
from deviance.errors import DataError, listed
from deviance.formula.comparing import COMPARISONS, compare, is_text
from deviance.formula.values import (
    Matrix,
    MisuseError,
    Value,
    column,
    constants,
    missing_rows,
    numbers,
    truth,
    whole_number,
)

_ARITHMETIC: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_ARITHMETIC |= {"%%": np.mod, "%/%": np.floor_divide}
_MAX_SEQUENCE = 10_000


def operate(operator: str, a: Value, b: Value, is_literal: bool = False) -> Value:
    if operator in _ARITHMETIC:
        if isinstance(a, list):
            return [operate(operator, item, numbers(b)) for item in a]
        return _ARITHMETIC[operator](numbers(a), numbers(b))
    if operator in COMPARISONS:
        return compare(operator, a, b, is_literal)
    if operator == ":":
        (start, *_), (end, *_) = constants(a, "A range"), constants(b, "A range")
        return _seq(start, end, 1 if end >= start else -1)
    x, y = numbers(a), numbers(b)
    unknown = np.isnan(x) | np.isnan(y)
    if operator == "&":
        false = (x == 0) | (y == 0)
        return truth(~false, unknown & ~false)
    true = (abs(x) > 0) | (abs(y) > 0)
    return truth(true, unknown & ~true)


def prefixed(operator: str, a: Value) -> Value:
    x = numbers(a)
    return truth(x == 0, np.isnan(x)) if operator == "!" else -x if operator == "-" else x


def _levels_of(value: Value) -> tuple[str, ...]:
    if isinstance(value, list | Matrix):
        raise MisuseError("This needs a column or a single value.")
    return as_factor(value).levels if isinstance(value, Factor | np.ndarray) else (label(value),)


def _positions(value: Value, levels: list[str]) -> PerRow:
    if isinstance(value, Factor | np.ndarray):
        return as_factor(value).recoded(levels).lookup(np.arange(float(len(levels))))
    return np.nan if isinstance(value, float) and np.isnan(value) else float(levels.index(label(value)))


def _factor_of(x: Value) -> Factor:
    return x if isinstance(x, Factor) else as_factor(column(x))


def factor_with(x: Value, levels: Value = None, keeps_others: bool = False) -> Factor:
    """With `keeps_others`, the levels that the list leaves out follow it. Otherwise they are refused."""
    factor = _factor_of(x)
    if levels is None:
        return factor
    wanted = level_names(levels, "levels")
    factor = factor.matched(wanted)
    others = [level for level in factor.used_levels() if level not in wanted]
    if others and not keeps_others:
        raise DataError(f"the levels leave out {listed(map(repr, others))}. List every level, or remove those rows.")
    return Factor(factor.recoded(wanted + others).codes, (*wanted, *others))


def level_names(value: Value, argument: str) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items) or len(set(map(label, items))) < len(items):
        raise MisuseError(f'{argument} must be distinct values, such as c("low", "high").')
    return list(map(label, items))


def _as_character(x: Value) -> Factor:
    factor = _factor_of(x)
    return text_factor(factor.codes, factor.levels)


def spelt_numbers(factor: Factor) -> PerRow:
    """The numbers that a factor's levels spell."""
    values = parse_numbers(factor.levels)
    return numbers(factor) if np.isnan(values).any() else factor.lookup(values)


def _interaction(*factors: Value, drop: Value = None, sep: Value = ".") -> Factor:
    parts = list(map(_factor_of, factors))
    sizes = [len(part.levels) for part in parts]
    if not parts or np.prod(sizes, dtype=float) > 1e6:
        raise MisuseError("interaction() needs factors with at most a million combinations of levels.")
    cells = np.ravel_multi_index([part.codes for part in parts], sizes, mode="clip", order="F")
    levels = tuple(label(sep).join(reversed(cell)) for cell in product(*(part.levels for part in reversed(parts))))
    return Factor(np.where(reduce(np.logical_or, map(missing_rows, parts)), -1, cells), levels)


def _ifelse(test: Value, yes: Value, no: Value) -> Value:
    condition = column(test)
    if not (is_text(yes) or is_text(no)):
        return np.where(np.isnan(condition), np.nan, np.where(condition, numbers(yes), numbers(no)))
    levels = sorted({*_levels_of(yes), *_levels_of(no)})
    codes = _ifelse(condition, _positions(yes, levels), _positions(no, levels))
    return Factor(np.nan_to_num(codes, nan=-1).astype(int), tuple(levels), "text")


def _cbind(*columns: Value) -> Matrix:
    if not any(isinstance(item, np.ndarray | Factor) for item in columns):
        raise MisuseError("cbind() needs columns, as in cbind(successes, failures).")
    values = np.column_stack(np.broadcast_arrays(*map(numbers, columns)))
    return Matrix(values, tuple(str(j + 1) for j in range(len(columns))), "cbind")


def _surv(time: Value, event: Value = True) -> Matrix:
    return Matrix(_cbind(time, event).values, ("time", "event"), "Surv")


def _c(*items: Value) -> list[Any]:
    flat = [each for item in items for each in (item if isinstance(item, list) else [item])]
    if not flat or not all(isinstance(item, str | int | float) for item in flat):
        raise MisuseError("c() lists single values, such as c(10, 20). To join columns, use cbind().")
    return flat


def _seq(start: Value, to: Value, by: Value = 1, length_out: Value = None) -> list[float]:
    first, last, step = (np.float64(constants(x, "seq()'s arguments")[0]) for x in (start, to, by))
    if length_out is not None:
        return list(map(float, np.linspace(first, last, whole_number(length_out, "length.out", 2, _MAX_SEQUENCE))))
    if not 0 <= (last - first) / step < _MAX_SEQUENCE:
        raise MisuseError(f"A sequence must have from 1 to {_MAX_SEQUENCE:,} values.")
    return [float(first + i * step) for i in range(int((last - first) / step + 1e-10) + 1)]


def _log(x: Value, base: Value = None) -> PerRow:
    return np.log(numbers(x)) if base is None else np.log(numbers(x)) / np.log(numbers(base))


def _round(x: Value, digits: Value = 0) -> PerRow:
    return np.round(numbers(x), whole_number(digits, "digits", -15, 15))


def _is_na(x: Value) -> Factor:
    return logical(missing_rows(x if isinstance(x, Factor | Matrix) else column(x)))


def _of_numbers(function: Any) -> Callable[[Value], PerRow]:
    return lambda x: function(numbers(x))


def _special(name: str) -> Callable[[Value], PerRow]:
    def function(x: Value) -> PerRow:
        from scipy import special

        return getattr(special, name)(numbers(x))

    return function


_NUMPY_NAMES = {
    "sqrt": np.sqrt, "exp": np.exp, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "expm1": np.expm1,
    "abs": np.abs, "sign": np.sign, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "square": np.square,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "cbrt": np.cbrt,
    "asin": np.asin, "acos": np.acos, "atan": np.atan, "asinh": np.asinh, "acosh": np.acosh, "atanh": np.atanh,
    "arcsin": np.asin, "arccos": np.acos, "arctan": np.atan, "arcsinh": np.asinh, "ceiling": np.ceil,
}  # fmt: skip
_SCIPY_NAMES = {"plogis": "expit", "qlogis": "logit", "pnorm": "ndtr", "qnorm": "ndtri", "lgamma": "gammaln"}

ROWWISE: dict[str, Callable[..., Value]] = {
    **{name: _of_numbers(function) for name, function in _NUMPY_NAMES.items()},
    **{name: _special(function) for name, function in _SCIPY_NAMES.items()},
    **dict.fromkeys(["as.factor", "droplevels"], _factor_of),  # unused levels are always dropped
    **dict.fromkeys(["pmin", "minimum"], lambda x, *others: reduce(np.minimum, map(numbers, others), numbers(x))),
    **dict.fromkeys(["pmax", "maximum"], lambda x, *others: reduce(np.maximum, map(numbers, others), numbers(x))),
    **dict.fromkeys(["ifelse", "where"], _ifelse),
    "I": lambda x: x,
    "Treatment": lambda reference=None: reference,
    "Surv": _surv,
    "as.character": _as_character,
    "c": _c,
    "cbind": _cbind,
    "interaction": _interaction,
    "is.na": _is_na,
    "log": _log,
    "power": lambda x, exponent: operate("^", x, exponent),
    "round": _round,
    "seq": _seq,
}
