"""What an expression can evaluate to, and how one kind of value serves as another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from deviance.arrays import Array, Mask, PerRow, Selection
from deviance.data.columns import Column, Factor, logical, missing_in
from deviance.data.levels import LOGICAL_LEVELS, words_among
from deviance.errors import DataError, listed


@dataclass(frozen=True)
class Matrix:
    """Several columns under one name: a basis such as `poly(x, 2)`, `cbind()` or `Surv()`."""

    values: Any  # (rows, columns); a whole `design` may be a SciPy matrix in compressed rows
    labels: tuple[str, ...]
    kind: Literal["basis", "cbind", "Surv", "design", "smooth"] = "basis"

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def rows_where(self, test: Callable[[Array], Any]) -> Mask:
        """The rows in which some stored value passes the test."""
        if isinstance(self.values, np.ndarray):
            return np.asarray(test(self.values).any(axis=1))
        return np.asarray(np.diff(np.append(0, np.cumsum(test(self.values.data)))[self.values.indptr]) > 0)

    def __getitem__(self, rows: Selection) -> Matrix:
        return Matrix(self.values[rows], self.labels, self.kind)


Variable: TypeAlias = Column | Matrix
Value: TypeAlias = Any  # a Variable, a number, a text, or the list that c() makes


class MisuseError(Exception):
    """A function was given arguments that it cannot use. The evaluator adds the place in the formula."""


def basis(values: Array) -> Matrix:
    return Matrix(values, tuple(str(j + 1) for j in range(values.shape[1])))


def missing_rows(variable: Variable) -> Mask:
    return variable.rows_where(np.isnan) if isinstance(variable, Matrix) else missing_in(variable)


def numbers(value: Value) -> PerRow:
    """A value as arithmetic sees it: True is 1 and False is 0."""
    if isinstance(value, Factor):
        if set(value.levels) <= set(LOGICAL_LEVELS):
            return value.lookup([level == "True" for level in value.levels])
        words = words_among(value.levels)
        advice = "Correct those values, or leave their cells empty." if words else "Convert it with as.numeric()."
        raise DataError(
            f"numbers are needed, but there is text such as {listed(map(repr, (words or value.levels)[:3]))}. {advice}"
        )
    if value is None or isinstance(value, str | list | Matrix):
        raise MisuseError("This needs a number or a column of numbers.")
    return np.float64(value) if isinstance(value, int | float) else value


def truth(is_true: Any, is_unknown: Any) -> Value:
    return logical(is_true, is_unknown) if np.ndim(is_true) else np.nan if is_unknown else bool(is_true)


def column(value: Value) -> Array:
    found = numbers(value)
    if not np.ndim(found):
        raise MisuseError("This needs a column, not a single number.")
    values: Array = found
    return values


def constants(value: Value, argument: str) -> list[float]:
    """An argument that is a number or a c() of numbers."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, int | float) and not np.isnan(item) for item in items):
        raise MisuseError(f"{argument} must be given as numbers, such as c(1, 2.5).")
    return [float(item) for item in items]


def whole_number(value: Value, argument: str, least: int, most: int) -> int:
    if not (isinstance(value, int | float) and least <= value <= most and float(value).is_integer()):
        raise MisuseError(f"{argument} must be a whole number from {least} to {most}.")
    return int(value)


def flag(value: Value, argument: str) -> bool:
    if not isinstance(value, int | float):
        raise MisuseError(f"{argument} must be TRUE or FALSE.")
    return bool(value)
