"""New data, read and coded as the fitted rows were."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Array, Integers
from deviance.data.columns import Factor, as_factor
from deviance.data.sources import as_table, is_records
from deviance.data.table import Table
from deviance.errors import DataError, require_choice, warn
from deviance.estimation.rows import Block, Rows, RowsInMemory
from deviance.families.response import Response
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node
from deviance.formula.transforms import warn_beyond_knots
from deviance.formula.values import Matrix
from deviance.model.frame import Frame
from deviance.model.matrix import MatrixTable, is_matrix
from deviance.model.model import MATRIX, Model
from deviance.model.smooths import Smooth


@dataclass(frozen=True)
class Target:
    """Rows to predict for. `rows` holds those at the positions `kept` (None: all) of a table with this `index`."""

    rows: Rows
    index: pd.Index
    kept: Integers | None = None
    table: Table | None = None  # if the rows are new

    def filled(self, values: Array) -> Array:
        """With NaN for the rows that lack a predictor."""
        if self.kept is None:
            return values
        out = np.full((len(self.index), *values.shape[1:]), np.nan)
        out[self.kept] = values
        return out


def new_rows(model: Model, data: Any, unknown: str = "raise", random: str = "conditional") -> Target:
    """`unknown` says what becomes of a level that no fitted row had: "raise", "missing" or "baseline".

    A group that was not fitted is no such level. Unless `random` is "conditional", no row needs its group.
    """
    model = replace(model, groups=()) if random == "zero" and model.groups else model
    nodes = model.nodes[: len(model.nodes) - len(model.group_nodes) * (random != "conditional")]
    require_choice("unknown", unknown, ("raise", "missing", "baseline"))
    if model.has_array_offset:
        raise DataError(
            "The offset was given as an array, so new rows have none. Make it a column and fit with its name, "
            'as in offset="log(years)" or exposure="years".'
        )
    if _is_bare_matrix(data, model):
        table: Table = MatrixTable(data, names=model.columns if model.is_from_matrix else ())
    else:
        table = as_table(data, model.text_columns)
    if isinstance(table, MatrixTable) and _is_design(table, model):
        frame = Frame(Scope(table, fitting=False))
        frame.variables[MATRIX] = table.variable
    elif isinstance(table, MatrixTable) and not all(name in table for name in model.columns):
        raise DataError(
            f"The matrix has {len(table.predictors)} columns, which are not those of the fit: {model.main.formula}."
        )
    else:
        frame = _evaluated(model, nodes, table, unknown)
    if table.is_shuffled:
        warn("Dask does not promise the order of these rows. To keep each beside its prediction, use map_partitions().")
    offsets = tuple(node.text for k in range(len(model.codings)) for node in model.offset_nodes(k))
    frame.keep_usable({}, may_be_infinite=offsets)  # no exposure, no events
    for caution in frame.dropped.outside_bands("without a prediction"):
        warn(caution)
    warn_beyond_knots(frame.scope)
    with np.errstate(all="ignore"):
        unseen = Response(np.broadcast_to(np.nan, frame.n))
        response = model.with_exposure(unseen, frame, model.exposure.text if model.exposure else None)
        effects = model.random_design(frame, has_levels=random == "conditional")
        block = Block(model.designs(frame), tuple(model.offset_values(frame)), response, random=effects)
    return Target(RowsInMemory(block), table.index, frame.kept, table)


def new_columns(model: Model, smooth: Smooth, data: Any) -> tuple[pd.Index, Array]:
    """The index of some new rows, and one smooth's columns of their design."""
    table = as_table(data, model.text_columns)
    basis = _evaluated(model, [smooth.node], table, "raise").variables[smooth.node.text]
    assert isinstance(basis, Matrix)
    first = next(other for other in model.smooths if other.k == smooth.k and other.node is smooth.node)
    return table.index, basis.values[:, smooth.columns - first.columns[0]]


def fitted_rows(rows: Rows, index: pd.Index, random: str) -> Target:
    """Without their levels, unless `random` is "conditional"."""
    if random == "conditional" or rows.pool.random is None:
        return Target(rows, index)
    return Target(rows.transformed(Block.given if random == "zero" else _without_levels), index)


def _without_levels(block: Block) -> Block:
    assert block.random is not None
    groupings = tuple(replace(own, codes=np.full(block.n, -1)) for own in block.random.groupings)
    return replace(block, random=replace(block.random, groupings=groupings))


def _is_bare_matrix(data: Any, model: Model) -> bool:
    """After `glm_arrays`, pandas' tables count as such if their columns, or a Series' rows, only have numbers."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return model.is_from_matrix and data.keys().dtype.kind in "iu"
    return is_matrix(data) and not is_records(data)


def _is_design(table: MatrixTable, model: Model) -> bool:
    """Whether the matrix is the model's design as it stands, and need not be taken apart."""
    is_plain = all(meaning.kind == "numbers" for meaning in model.meanings.values())
    return model.is_from_matrix and is_plain and not model.offset_nodes(0) and model.columns == table.predictors


def _evaluated(model: Model, nodes: list[Node], table: Table, unknown: str) -> Frame:
    """The model's variables, from columns that have been made like the fitted ones."""
    for node in nodes:
        if node.kind == "name" and node.value not in table and node in model.group_nodes:
            raise DataError(
                f'{table.no_such_column(node.value)} To predict without the groups, use random="zero" for a typical '
                'one, or random="marginal" for the mean over all.'
            )
        Scope(table, fitting=False).require_columns(node)
    columns = table.loaded(list(dict.fromkeys(name for node in nodes for name in node.names() if name in table)))
    for name, meaning in model.meanings.items():
        if name in columns:
            columns[name] = meaning.conformed(columns[name], name)
    conformed = table.with_columns(columns, table.index)
    frame = Frame(Scope(conformed, model.functions, model.learned, fitting=False, skips_unknown=unknown == "missing"))
    for node in nodes:
        frame.add(node)
    for text, shape in (model.slope_shapes | model.shapes).items() if unknown != "raise" else ():
        if shape.is_factor and shape.labels and not isinstance(variable := frame.variables[text], Matrix):
            codes = as_factor(variable).matched(shape.labels).codes
            is_unknown = codes >= len(shape.labels)
            frame.variables[text] = Factor(np.where(is_unknown, -1 if unknown == "missing" else 0, codes), shape.labels)
            frame.scope.leave_blank(is_unknown)
    return frame
