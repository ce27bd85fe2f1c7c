"""The two kinds of column: float64 numbers (NaN is missing) and factors (code -1 is missing)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deviance.arrays import Array, Integers, Mask, Selection, all_true
from deviance.errors import DataError

LOGICAL_LEVELS = ("False", "True")


@dataclass(frozen=True)
class Factor:
    """Rows that each hold one of a few levels.

    `origin` says where the order of the levels came from: `text` was merely sorted, whereas the
    order of a `declared` factor means something.
    """

    codes: Integers
    levels: tuple[str, ...]
    origin: Literal["text", "declared", "logical"] = "declared"

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> Factor:
        return Factor(self.codes[rows], self.levels, self.origin)

    def copy(self) -> Factor:
        return Factor(self.codes.copy(), self.levels, self.origin)

    def recoded(self, levels: Sequence[str]) -> Factor:
        """The same rows under other levels; a row whose level is not among them becomes missing."""
        if tuple(levels) == self.levels:
            return self
        position = {level: code for code, level in enumerate(levels)}
        lookup = [position.get(level, -1) for level in self.levels] + [-1]
        codes = np.array(lookup, dtype=np.min_scalar_type(-len(levels) - 1))[self.codes]
        return replace(self, codes=codes, levels=tuple(levels))

    def used_levels(self) -> tuple[str, ...]:
        """The levels that some row has."""
        if len(set(self.codes[:64].tolist()) - {-1}) == len(self.levels):  # the first rows usually show every level
            return self.levels
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        for rows in (slice(1024), slice(1024, 65_536), slice(65_536, None)):
            seen[self.codes[rows]] = True
            if all_true(seen[:-1]):
                return self.levels
        return tuple(level for level, used in zip(self.levels, seen.tolist(), strict=False) if used)

    def lookup(self, by_level: Sequence[float] | NDArray[Any]) -> Array:
        """Give each row the number that belongs to its level."""
        return np.append(np.asarray(by_level, dtype=float), np.nan)[self.codes]


Column: TypeAlias = Array | Factor


def label(value: Any) -> str:
    """The name of a level: `1990`, not `1990.0`."""
    if isinstance(value, (float, np.floating)):
        return str(int(value)) if float(value).is_integer() and abs(float(value)) < 1e16 else str(value)
    return str(value)


def logical(truth: Any, unknown: Any = False) -> Factor:
    return Factor(np.where(unknown, -1, truth).astype(np.int8), LOGICAL_LEVELS, "logical")


def as_factor(column: Column) -> Factor:
    if isinstance(column, Factor):
        return column
    codes, values = pd.factorize(column + 0.0, sort=True)  # adding zero turns -0.0 into 0.0
    return Factor(codes, tuple(map(label, values.tolist())))


def text_factor(codes: Integers, values: Sequence[Any]) -> Factor:
    """A factor with sorted levels, from codes into `values` in any order."""
    levels = tuple(map(label, values))
    return Factor(codes, levels, "text").recoded(sorted(set(levels)))


def concatenated(parts: Sequence[Column], name: str) -> Column:
    """One column from its parts, whose levels may differ."""
    factors = [part for part in parts if isinstance(part, Factor) and part.levels]
    if not factors:
        return np.concatenate([part.lookup([]) if isinstance(part, Factor) else part for part in parts])
    if any(not isinstance(part, Factor) and not np.isnan(part).all() for part in parts):
        raise DataError(f"Column {name!r} holds numbers in some parts of the table and text in others.")
    orders = list(dict.fromkeys(factor.levels for factor in factors))
    levels = tuple(sorted(set().union(*orders))) if factors[0].origin == "text" else _merged_levels(orders)
    codes = [
        part.recoded(levels).codes if isinstance(part, Factor) else np.full(len(part), -1, np.int8) for part in parts
    ]
    return Factor(np.concatenate(codes), levels, factors[0].origin)


def _merged_levels(orders: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Levels that every part has in sorted order stay sorted. Otherwise the fullest part's order leads."""
    levels = tuple(dict.fromkeys(level for order in sorted(orders, key=len, reverse=True) for level in order))
    if len(levels) == max(map(len, orders)):
        return levels
    values = dict(zip(levels, parse_numbers(levels).tolist(), strict=True))
    keys: list[Any] = [str] if np.isnan(list(values.values())).any() else [values.get, str]
    for key in keys:
        if all(list(order) == sorted(order, key=key) for order in orders):
            return tuple(sorted(levels, key=key))
    return levels


def missing_in(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)


def parse_numbers(levels: Sequence[str]) -> Array:
    """The number that each text spells, or NaN."""
    return np.asarray(pd.to_numeric(pd.Series(levels, dtype=object).str.strip(), errors="coerce"), dtype=float)


def words_among(levels: Sequence[str]) -> list[str]:
    """The texts that spell no number."""
    return [level for level, x in zip(levels, parse_numbers(levels), strict=True) if np.isnan(x)]
