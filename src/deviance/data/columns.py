"""The two kinds of column: float64 numbers (NaN is missing) and factors (code -1 is missing)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deviance.arrays import Array, Integers, Mask, Selection
from deviance.data.levels import EXACT_UP_TO, LOGICAL_LEVELS, date_label, label, merged_levels, spelt_value
from deviance.errors import DataError

Origin: TypeAlias = Literal["text", "declared", "logical"]
NumberKind: TypeAlias = Literal["numbers", "dates", "durations"]


@dataclass(frozen=True)
class Factor:
    """Rows that each hold one of a few levels.

    `origin` says where the order of the levels came from: `text` was merely sorted, whereas the
    order of a `declared` factor was chosen. If it `is_ordered`, that order also ranks the levels.
    """

    codes: Integers
    levels: tuple[str, ...]
    origin: Origin = "declared"
    is_ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> Factor:
        return Factor(self.codes[rows], self.levels, self.origin, self.is_ordered)

    def copy(self) -> Factor:
        return Factor(self.codes.copy(), self.levels, self.origin, self.is_ordered)

    def recoded(self, levels: Sequence[str]) -> Factor:
        """The same rows under other levels; a row whose level is not among them becomes missing."""
        if tuple(levels) == self.levels:
            return self
        position = {level: code for code, level in enumerate(levels)}
        lookup = [position.get(level, -1) for level in self.levels] + [-1]
        codes = np.array(lookup, dtype=np.min_scalar_type(-len(levels) - 1))[self.codes]
        return replace(self, codes=codes, levels=tuple(levels))

    def matched(self, known: Sequence[str]) -> Factor:
        """The same rows under the `known` levels, followed by those of its own that are none of them.

        Another table may give the level 007 as 7, or TRUE as 1. Such a level is matched if only one fits.
        """
        if not (others := set(self.levels).difference(known)):
            return self.recoded(known)
        values = list(map(spelt_value, known))
        counts = Counter(values)
        by_value = {value: level for value, level in zip(values, known, strict=True) if value and counts[value] == 1}
        levels = tuple(by_value.get(spelt_value(own) or "", own) if own in others else own for own in self.levels)
        return replace(self, levels=levels).recoded(list(dict.fromkeys([*known, *levels])))

    def used_levels(self) -> tuple[str, ...]:
        """The levels that some row has."""
        if len(set(self.codes[:64].tolist()) - {-1}) == len(self.levels):  # the first rows usually show every level
            return self.levels
        seen = np.zeros(len(self.levels) + 1, dtype=bool)
        for rows in (slice(1024), slice(1024, 65_536), slice(65_536, None)):
            seen[self.codes[rows]] = True
            if seen[:-1].all():
                return self.levels
        return tuple(level for level, used in zip(self.levels, seen.tolist(), strict=False) if used)

    def lookup(self, by_level: Sequence[float] | NDArray[Any]) -> Array:
        """Give each row the number that belongs to its level."""
        return np.append(np.asarray(by_level, dtype=float), np.nan)[self.codes]


class TypedNumbers(np.ndarray[Any, np.dtype[np.float64]]):
    """Numbers that remember what float64 cannot say: that they count days, or the `exact` digits of large integers.

    A selection of rows remembers too. Arithmetic gives plain numbers.
    """

    kind: NumberKind = "numbers"
    exact: NDArray[Any] | None = None

    @staticmethod
    def of(values: Array, kind: NumberKind = "numbers", exact: NDArray[Any] | None = None) -> TypedNumbers:
        typed = np.asarray(values).view(TypedNumbers)
        typed.kind, typed.exact = kind, exact
        return typed

    def __getitem__(self, rows: Any) -> Any:
        values = np.asarray(self)[rows]
        if np.ndim(values) != 1:
            return values
        return TypedNumbers.of(values, self.kind, None if self.exact is None else self.exact[rows])

    def copy(self, order: Any = "C") -> Any:
        return self[np.arange(len(self))]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return TypedNumbers.of, (np.asarray(self), self.kind, self.exact)


Column: TypeAlias = Array | Factor


def kind_of(column: Column) -> Origin | NumberKind:
    return column.origin if isinstance(column, Factor) else getattr(column, "kind", "numbers")


def logical(truth: Any, unknown: Any = False) -> Factor:
    return Factor(np.where(unknown, -1, truth).astype(np.int8), LOGICAL_LEVELS, "logical")


def as_factor(column: Column) -> Factor:
    """Numbers become levels in ascending order. Those that differ only by rounding are one level."""
    if isinstance(column, Factor):
        return column
    if (exact := getattr(column, "exact", None)) is not None:
        codes, is_present = np.full(len(column), -1), ~np.isnan(column)
        codes[is_present], values = pd.factorize(exact[is_present], sort=True)
    else:
        codes, values = pd.factorize(column + 0.0, sort=True)  # adding zero turns -0.0 into 0.0
        if (too_large := values[np.abs(values) >= EXACT_UP_TO]).size:
            raise DataError(
                f"floating-point numbers as large as {too_large[0]:.3g} cannot serve as levels, since they have "
                "lost digits. Store them as integers or as text."
            )
    if kind_of(column) != "dates" and exact is None and not (values % 1).any():  # IDs, of which there may be millions
        return Factor(codes, tuple(map(str, values.astype(np.int64).tolist())))
    levels = tuple(map(date_label if kind_of(column) == "dates" else label, values.tolist()))
    return Factor(codes, levels).recoded(tuple(dict.fromkeys(levels)))


def text_factor(codes: Integers, values: Sequence[Any]) -> Factor:
    """A factor with sorted levels, from codes into `values` in any order."""
    levels = tuple(map(label, values))
    return Factor(codes, levels, "text").recoded(sorted(set(levels)))


def concatenated(parts: Sequence[Column], name: str) -> Column:
    """One column from its parts, whose levels may differ. A part without values fits any other."""
    filled = [part for part in parts if (part.levels if isinstance(part, Factor) else not np.isnan(part).all())]
    factors = [part for part in filled if isinstance(part, Factor)]
    kinds = list(dict.fromkeys("text" if isinstance(part, Factor) else kind_of(part) for part in filled))
    if len(kinds) > 1:
        raise DataError(f"Column {name!r} holds {kinds[0]} in some parts of the table and {kinds[1]} in others.")
    if not factors:
        numbers = [part.lookup([]) if isinstance(part, Factor) else part for part in parts]
        values, first = np.concatenate(numbers), (filled or parts)[0]
        exact = _exact_integers(numbers, values)
        is_typed = exact is not None or isinstance(first, TypedNumbers)
        return TypedNumbers.of(values, getattr(first, "kind", "numbers"), exact) if is_typed else values
    orders, is_ordered = [factor.levels for factor in factors], any(factor.is_ordered for factor in factors)
    is_text = factors[0].origin == "text" and not is_ordered
    levels = tuple(sorted(set().union(*orders))) if is_text else merged_levels(orders, is_ordered, name)
    codes = [
        part.recoded(levels).codes if isinstance(part, Factor) else np.full(len(part), -1, np.int8) for part in parts
    ]
    return Factor(np.concatenate(codes), levels, factors[0].origin, is_ordered)


def _exact_integers(parts: Sequence[Array], values: Array) -> NDArray[Any] | None:
    """Of parts that all hold whole numbers, if some hold large ones and none has lost digits."""
    exacts = [getattr(part, "exact", None) for part in parts]
    if all(exact is None for exact in exacts) or (values % 1 > 0).any():
        return None
    if any(exact is None and (np.abs(part) >= EXACT_UP_TO).any() for part, exact in zip(parts, exacts, strict=True)):
        return None
    whole = [np.nan_to_num(part).astype(np.int64) if e is None else e for part, e in zip(parts, exacts, strict=True)]
    return np.concatenate(whole, dtype=whole[0].dtype if len({part.dtype for part in whole}) == 1 else object)


def missing_in(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)
