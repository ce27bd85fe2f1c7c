"""The caller's own functions in a formula. Each must treat every row by itself, as new rows will come."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deviance.arrays import Array, Integers
from deviance.data.columns import Factor
from deviance.data.convert import to_column
from deviance.errors import DataError
from deviance.formula.values import Matrix, MisuseError, Value, Variable, basis, missing_rows, numbers

_PROBES = 100
# A value that so many rows share is a fact about the table, and tells of no one row.
_SHARED_BY = 3


@dataclass(frozen=True)
class OwnCall:
    """`words` are the names of the `arguments`, "" where there is none. Their columns have `n` rows."""

    function: Callable[..., Any]
    words: tuple[str, ...]
    arguments: list[Value]
    n: int

    def __call__(self) -> Variable:
        given = list(zip(self.words, map(_plain, self.arguments), strict=True))
        result = self.function(*(value for word, value in given if not word), **{w: value for w, value in given if w})
        variable = basis(np.array(result, dtype=float)) if np.ndim(result) == 2 else to_column(result, "the result")
        if len(variable) != self.n:
            raise DataError(f"the function gave {len(variable):,} values for {self.n:,} rows.")
        return variable

    def at(self, rows: Integers) -> OwnCall:
        return replace(self, arguments=[a[rows] if _is_column(a) else a for a in self.arguments], n=len(rows))

    def require_rowwise(self, whole: Variable) -> None:
        """Some rows, out of order, and a few alone, must get the values that they had among all the rows."""
        some = np.unique(np.linspace(self.n - 1, self.n // 3, 50).astype(int))[::-1]
        extremes = [
            find(np.nan_to_num(a))
            for a in self.arguments
            if isinstance(a, np.ndarray)
            for find in (np.argmin, np.argmax)
        ]
        gaps = [row for a in self.arguments if _is_column(a) for row in np.flatnonzero(missing_rows(a))[-1:]]
        for rows in (some, *(np.array([row]) for row in {0, self.n // 2, *extremes, *gaps})):
            try:
                part = self.at(rows)()
            except Exception:  # the caller's code: if it fails for so few rows, a prediction will say so
                continue
            if not are_same(_cells(part), _cells(whole[rows])):
                raise MisuseError(
                    "This function gives a row another value when the other rows change, so predictions would be "
                    "wrong. Make its result a column of the table, or use scale(), mean(), quantile() and the like, "
                    "which remember the fitted rows."
                )

    def probes(self) -> dict[str, Any]:
        """Made-up rows with their results, by which a saved model knows the function again."""
        choices = {j: _made_up(argument) for j, argument in enumerate(self.arguments) if _is_column(argument)}
        n = max(map(len, choices.values())) if choices and all(choices.values()) else 0
        arguments = [
            {"rows": [own[(i + j * n // 3) % len(own)] for i in range(n)] if (own := choices[j]) else []}
            if j in choices
            else {"constant": argument}
            for j, argument in enumerate(self.arguments)
        ]
        return {"arguments": arguments, "results": probed(self.function, self.words, arguments)}


def probed(function: Callable[..., Any], words: tuple[str, ...], arguments: list[dict[str, Any]]) -> list[Any]:
    """The results for made-up rows, with None for each at which the function fails."""
    n = min((len(given["rows"]) for given in arguments if "rows" in given), default=0)
    values = [_column(given["rows"]) if "rows" in given else given["constant"] for given in arguments]

    def results(call: OwnCall) -> list[Any]:
        try:
            with np.errstate(all="ignore"):
                return _cells(call())
        except Exception:  # the caller's code
            return [None] if call.n == 1 else [cell for i in range(call.n) for cell in results(call.at(np.array([i])))]

    return results(OwnCall(function, words, values, n)) if n else []


def are_same(a: list[Any], b: list[Any]) -> bool:
    """Up to the rounding by which a sum over a few rows can differ from one over many."""
    if len(a) != len(b) or any(isinstance(cell, str) for cell in (*a, *b)):
        return a == b
    x, y = np.array(a, dtype=float), np.array(b, dtype=float)
    return bool(np.allclose(x, y, rtol=1e-9, atol=1e-12 * np.abs(y[np.isfinite(y)]).max(initial=0), equal_nan=True))


def _is_column(value: Value) -> bool:
    return isinstance(value, np.ndarray | Factor | Matrix)


def _plain(value: Value) -> Any:
    """A value as the function receives it: a copy, with text as an array of objects."""
    if isinstance(value, Factor):
        is_logical = value.origin == "logical"
        return numbers(value) if is_logical else np.array([*value.levels, None], dtype=object)[value.codes]
    return np.array(value.values if isinstance(value, Matrix) else value) if _is_column(value) else value


def _cells(variable: Variable) -> list[Any]:
    return list(_plain(variable).ravel().tolist())


def _column(cells: list[Any]) -> Variable:
    return basis(np.array(cells, dtype=float)) if np.ndim(cells) == 2 else to_column(cells, "a made-up column")


def _made_up(column: Variable) -> list[Any]:
    """Values like a column's that are no one row's own: common ones, and round numbers across its range."""
    if isinstance(column, Matrix):
        return [list(row) for row in zip(*map(_made_up, column.values.T), strict=False)]
    if isinstance(column, Factor) and column.origin != "logical":
        return [column.levels[code] for code in _common(column.codes[column.codes >= 0])]
    values: Array = np.asarray(numbers(column))[:: len(column) // 10_000 + 1]
    if not len(values := values[np.isfinite(values)]):
        return []
    spacing = np.ptp(values) / _PROBES or abs(values[0]) or 1
    digits = 0 if spacing < 1 and not (values % 1).any() else -int(np.floor(np.log10(spacing)))
    grid = [*np.linspace(values.min(), values.max(), _PROBES)[1:-1], *np.quantile(values, [0.1, 0.25, 0.5, 0.75, 0.9])]
    return list(dict.fromkeys([*np.round(grid, digits).tolist(), *_common(values)]))


def _common(values: Any) -> list[Any]:
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_PROBES]
    return list(distinct[commonest[counts[commonest] >= _SHARED_BY]].tolist())
