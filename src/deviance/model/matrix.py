"""The matrix of `glm_arrays`, as a table. Its columns keep their names, or else are called x0, x1, ..."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data.columns import Column, Factor
from deviance.data.convert import library_of, refuse_dask
from deviance.data.sources import as_table
from deviance.data.table import Table, require_same_order
from deviance.errors import DataError
from deviance.formula.syntax import column_node, parse_expression, quoted
from deviance.formula.terms import Formula
from deviance.formula.values import Matrix, numbers


class MatrixTable(Table):
    def __init__(self, matrix: Any, y: Any = None, names: Sequence[str] = ()) -> None:
        """A matrix without names of its own takes the `names`, if it has as many columns."""
        refuse_dask(matrix, "X")
        index = matrix.index if isinstance(matrix, pd.DataFrame) else None
        self._table = as_table(matrix) if hasattr(matrix, "columns") else None
        self.matrix = _as_float_matrix(matrix) if self._table is None else _stacked(matrix, self._table)
        n, width = self.matrix.shape
        if self._table is not None and not all(map(str.isdigit, self._table.names)):
            names = self._table.names
        self.predictors = list(names) if len(names) == width else [f"x{j}" for j in range(width)]
        self.response = own if isinstance(own := getattr(y, "name", None), str) and own else "y"
        while self.response in self.predictors:
            self.response += "_"
        super().__init__(self, self.predictors + [self.response] * (y is not None), n, index)
        if index is not None:
            require_same_order(y, index, "y")
        self._y = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
        self.is_pair = np.shape(self._y)[1:] == (2,) if hasattr(self._y, "shape") else False

    def __getitem__(self, name: str) -> Any:
        if name == self.response:
            return self._y
        if self._table is not None:
            return _numbers(self._table, self._table.names[self._positions[name]])
        column = self.matrix[:, [self._positions[name]]]
        return (column if isinstance(column, np.ndarray) else column.toarray())[:, 0]

    def column(self, name: str, rows: Integers | None = None) -> Any:
        if name == self.response and self.is_pair:  # successes and failures
            pair = np.column_stack([np.asarray(self.aligned(values, "y")) for values in np.asarray(self._y).T])
            return Matrix(pair if rows is None else pair[rows], ("1", "2"), "cbind")
        return super().column(name, rows)

    @property
    def converted(self) -> list[str]:
        """The predictors that came from a table's own columns, which may be dates."""
        return [] if self._table is None else self.predictors

    @property
    def variable(self) -> Matrix:
        return Matrix(self.matrix, tuple(self.predictors), "design")

    def formula(self, intercept: bool) -> Formula:
        return _formula_of(self.response, tuple(self.predictors), bool(intercept))


@lru_cache(maxsize=16)
def _formula_of(response: str, predictors: tuple[str, ...], intercept: bool) -> Formula:
    y = parse_expression(quoted(response))
    variables = {quoted(name): column_node(name, y) for name in predictors}
    return Formula(y, tuple((text,) for text in variables), variables, intercept, ())


def is_matrix(data: Any) -> bool:
    return isinstance(data, np.ndarray | list) or library_of(data) == "scipy"


def _stacked(frame: Any, table: Table) -> Any:
    for name in table.names:
        table.require(name)
    if isinstance(frame, pd.DataFrame) and all(kind == np.float64 for kind in frame.dtypes):
        return _as_float_matrix(frame.to_numpy())  # without a copy
    return np.array([_numbers(table, name) for name in table.names], dtype=float).reshape(-1, table.n_rows).T


def _numbers(table: Table, name: str) -> Column:
    if isinstance(column := table.column(name), Factor) and column.origin != "logical":
        raise DataError(
            f"X must hold numbers, but its column {name!r} is a factor. For that, use glm() with a formula."
        )
    return numbers(column)  # type: ignore[no-any-return]


def _as_float_matrix(matrix: Any) -> Any:
    if library_of(matrix) == "scipy":
        from scipy.sparse import csr_array

        return csr_array(matrix, dtype=np.float64)
    try:
        values = np.asarray(
            np.ma.filled(matrix.astype(float), np.nan) if isinstance(matrix, np.ma.MaskedArray) else matrix
        )
        if values.dtype.kind in "cmM":
            raise TypeError(f"it holds {values.dtype} values")
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as fault:
        raise DataError(
            f"X must be a matrix of numbers ({fault}). For text columns, use glm() with a formula."
        ) from None
    if values.ndim not in (1, 2):
        raise DataError(f"X must have rows and columns, but its shape is {values.shape}.")
    values = values[:, None] if values.ndim == 1 else values
    return values if values.flags.forc else np.ascontiguousarray(values)
