"""What a column held when a model was fitted, so that new rows are read in the same way."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Column, Factor, NumberKind, Origin, TypedNumbers, as_factor, kind_of, missing_in
from deviance.data.levels import LOGICAL_LEVELS, spelt_days, spelt_value
from deviance.errors import DataError, listed


@dataclass(frozen=True)
class Meaning:
    kind: Origin | NumberKind
    levels: tuple[str, ...] = ()

    @staticmethod
    def of(column: Column) -> Meaning:
        return Meaning(kind_of(column), column.used_levels() if isinstance(column, Factor) else ())

    def conformed(self, column: Column, name: str) -> Column:
        """A column of new rows, as one of the fitted kind. It is refused if it may mean something else."""
        if self.kind in ("numbers", "dates", "durations"):
            return self._numbers(column, name)
        if self.kind == "logical":
            factor = as_factor(column).matched(LOGICAL_LEVELS)
            is_logical = set(factor.used_levels()) <= set(LOGICAL_LEVELS)
            return replace(factor.recoded(LOGICAL_LEVELS), origin="logical") if is_logical else column
        factor = as_factor(column)
        if not isinstance(column, Factor):
            self._require_one_spelling(factor.levels, name)
        return replace(factor.matched(self.levels), origin=self.kind)

    def _require_one_spelling(self, numbers: tuple[str, ...], name: str) -> None:
        counts = Counter(map(spelt_value, self.levels))
        if unclear := next((number for number in numbers if counts[number] > 1), None):
            levels = listed((repr(level) for level in self.levels if spelt_value(level) == unclear), last="or")
            raise DataError(f"{name} is the number {unclear}, which could be the level {levels}. Give it as text.")

    def _numbers(self, column: Column, name: str) -> Array:
        if isinstance(column, Factor):
            return self._spelt(column.recoded(column.used_levels()), name)
        # A text file cannot say that its numbers are days, so plain numbers may stand for durations.
        is_alike = kind_of(column) == self.kind or (self.kind, kind_of(column)) == ("durations", "numbers")
        if not (is_alike or missing_in(column).all()):
            raise self._mismatch(name, "plain numbers" if kind_of(column) == "numbers" else kind_of(column))
        return column

    def _spelt(self, factor: Factor, name: str) -> Array:
        if self.kind == "dates":
            values: list[float | str | None] = list(map(spelt_days, factor.levels))
        else:
            values = [spelt_value(level) if spelt_days(level) is None else None for level in factor.levels]
        if words := [level for level, value in zip(factor.levels, values, strict=True) if value is None]:
            raise self._mismatch(name, f"text such as {listed(map(repr, words[:3]))}")
        numbers = factor.lookup(np.array(values, dtype=float))
        if all(isinstance(value, str) and value.lstrip("-").isdigit() for value in values):
            return TypedNumbers.of(numbers, exact=np.array([*map(int, map(str, values)), 0], object)[factor.codes])
        return numbers

    def _mismatch(self, name: str, found: str) -> DataError:
        advice = {
            "dates": "Give dates, or text such as 2024-01-31.",
            "durations": "Give durations, or numbers of days.",
            "numbers": "Give numbers in the units of the fit, and leave missing ones empty.",
        }
        return DataError(f"The model was fitted to {self.kind} in {name}, but is given {found}. {advice[self.kind]}")
