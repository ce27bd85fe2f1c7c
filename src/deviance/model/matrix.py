"""The matrix of `glm_arrays`, as a table whose columns are x0, x1, ..."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data.convert import library_of
from deviance.data.table import Table
from deviance.errors import DataError
from deviance.formula.syntax import column_node, parse_expression
from deviance.formula.terms import Formula
from deviance.formula.values import Matrix


class MatrixTable(Table):
    def __init__(self, matrix: Any, y: Any = None) -> None:
        self.matrix = _as_float_matrix(matrix)
        n, width = self.matrix.shape
        self.predictors = [f"x{j}" for j in range(width)]
        super().__init__(
            self,
            self.predictors + ["y"] * (y is not None),
            n,
            matrix.index if isinstance(matrix, pd.DataFrame) else None,
        )
        self._y = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
        self.is_pair = np.shape(self._y)[1:] == (2,) if hasattr(self._y, "shape") else False

    def __getitem__(self, name: str) -> Any:
        if name == "y":
            return self._y
        column = self.matrix[:, [int(name[1:])]]
        return (column if isinstance(column, np.ndarray) else column.toarray())[:, 0]

    def column(self, name: str, rows: Integers | None = None) -> Any:
        if name == "y" and self.is_pair:  # successes and failures
            pair = np.column_stack([np.asarray(self.aligned(values, "y")) for values in np.asarray(self._y).T])
            return Matrix(pair if rows is None else pair[rows], ("1", "2"), "cbind")
        return super().column(name, rows)

    @property
    def variable(self) -> Matrix:
        return Matrix(self.matrix, tuple(self.predictors), "design")

    def formula(self, intercept: bool) -> Formula:
        return _formula_of(tuple(self.predictors), bool(intercept))


@lru_cache(maxsize=16)
def _formula_of(predictors: tuple[str, ...], intercept: bool) -> Formula:
    y = parse_expression("y")
    variables = {name: column_node(name, y) for name in predictors}
    return Formula(y, tuple((name,) for name in predictors), variables, intercept, ())


def is_matrix(data: Any) -> bool:
    return isinstance(data, np.ndarray | list) or library_of(data) == "scipy"


def _as_float_matrix(matrix: Any) -> Any:
    if library_of(matrix) == "scipy":
        from scipy.sparse import csr_array

        return csr_array(matrix, dtype=np.float64)
    try:
        values = np.asarray(
            np.ma.filled(matrix.astype(float), np.nan) if isinstance(matrix, np.ma.MaskedArray) else matrix
        )
        if values.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as fault:
        raise DataError(
            f"X must be a matrix of numbers ({fault}). For text columns, use glm() with a formula."
        ) from None
    if values.ndim not in (1, 2):
        raise DataError(f"X must have rows and columns, but its shape is {values.shape}.")
    values = values[:, None] if values.ndim == 1 else values
    return values if values.flags.forc else np.ascontiguousarray(values)
