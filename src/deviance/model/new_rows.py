"""New data, coded as the fitted rows were."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Array, Integers
from deviance.data.table import as_table
from deviance.engine.rows import Block, Rows, RowsInMemory
from deviance.errors import DataError
from deviance.families.response import Response
from deviance.formula.evaluate import Scope
from deviance.model.frame import Frame
from deviance.model.matrix import MatrixTable, is_matrix
from deviance.model.model import MATRIX, Model


@dataclass(frozen=True)
class Target:
    """Rows to predict for. `rows` holds those at the positions `kept` (None: all) of a table with this `index`."""

    rows: Rows
    index: pd.Index
    kept: Integers | None = None

    def filled(self, values: Array) -> Array:
        """With NaN for the rows that lack a predictor."""
        if self.kept is None:
            return values
        out = np.full((len(self.index), *values.shape[1:]), np.nan)
        out[self.kept] = values
        return out


def new_rows(model: Model, data: Any) -> Target:
    if model.has_array_offset:
        raise DataError(
            "The offset was given as an array, so new rows have none. Make it a column and fit with its name, "
            'as in offset="log(years)" or exposure="years".'
        )
    table = (
        MatrixTable(data)
        if is_matrix(data) and not getattr(getattr(data, "dtype", None), "names", None)
        else as_table(data)
    )
    frame = Frame(Scope(table, model.functions, model.learned, fitting=False))
    offsets = tuple(frame.add(node) for k in range(len(model.codings)) for node in model.offset_nodes(k))
    if isinstance(table, MatrixTable) and [(name,) for name in table.predictors] == list(model.main.formula.terms):
        frame.variables[MATRIX] = table.variable
    elif isinstance(table, MatrixTable) and not all(name in table for name in model.shapes):
        raise DataError(
            f"The matrix has {len(table.predictors)} columns, which are not those of the fit: {model.main.formula}."
        )
    else:
        for coding in filter(None, model.codings):
            for node in coding.formula.variables.values():
                frame.add(node)
    frame.keep_usable({}, may_be_infinite=offsets)  # no exposure, no events
    with np.errstate(all="ignore"):
        block = Block(
            model.designs(frame), tuple(model.offset_values(frame)), Response(np.broadcast_to(np.nan, frame.n))
        )
    return Target(RowsInMemory(block), table.index, frame.kept)
