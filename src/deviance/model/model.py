"""A model as learned from its rows: enough to name the coefficients and to code new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Mask, PerRow
from deviance.data.columns import Factor, as_factor
from deviance.data.levels import look_alikes, words_among
from deviance.data.meaning import Meaning
from deviance.design.matrix import Design, from_matrix, from_runs, is_small
from deviance.design.random.matrix import RandomDesign
from deviance.errors import DataError, listed, suggestion
from deviance.families.base import Family, Predictor
from deviance.families.response import Response
from deviance.formula.coding import Coding, Shape
from deviance.formula.evaluate import Functions
from deviance.formula.functions import spelt_numbers
from deviance.formula.syntax import Node
from deviance.formula.values import Matrix, Variable
from deviance.model.dropped import MOST_NAMED
from deviance.model.frame import Frame
from deviance.model.groupings import Groups
from deviance.model.schema import Schema
from deviance.model.smooths import Smooth, smooths_of

# The variable that holds the whole matrix of `glm_arrays`.
MATRIX = "X"


@dataclass(frozen=True)
class Model:
    """`codings` has one entry for each of the family's predictors: None where that is a single constant."""

    family: Family
    response: str
    codings: tuple[Coding | None, ...]
    offsets: tuple[Node, ...] = ()  # of the first predictor, from offset= and exposure=
    has_array_offset: bool = False
    learned: dict[str, Any] = field(default_factory=dict)
    functions: Functions = field(default_factory=dict)
    meanings: dict[str, Meaning] = field(default_factory=dict)  # of the columns that the fit read
    is_from_matrix: bool = False  # whether a matrix without names can stand for its columns
    exposure: Node | None = None  # its logarithm, which is among the `offsets`
    groups: tuple[Groups, ...] = ()  # of the random effects, the largest first

    @property
    def main(self) -> Coding:
        assert self.codings[0] is not None
        return self.codings[0]

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.family.predictors, self.codings)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.schema.predictors

    @property
    def slices(self) -> list[slice]:
        return self.schema.slices

    @property
    def names(self) -> list[str]:
        return self.schema.names

    @property
    def is_coefficient(self) -> Mask:
        return self.schema.is_coefficient

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.schema.shapes

    @cached_property
    def smooths(self) -> list[Smooth]:
        return list(smooths_of(self.schema, self.learned))

    @cached_property
    def slope_shapes(self) -> dict[str, Shape]:
        """Those of the variables that have random slopes."""
        terms = (term for groups in self.groups for effects in groups.terms for term in effects.coding.terms)
        return {name: shape for term in terms for name, shape in zip(term.variables, term.shapes, strict=True)}

    @property
    def group_nodes(self) -> list[Node]:
        return [node for groups in self.groups for node in groups.nodes]

    def by_category(self, index: pd.Index, levels: Sequence[str]) -> pd.Index:
        """With some levels of the response, if there are any, as the index's last level."""
        if not levels:
            return index
        outer = [index.get_level_values(j).repeat(len(levels)) for j in range(index.nlevels)]
        return pd.MultiIndex.from_arrays([*outer, np.tile(levels, len(index))], names=[*index.names, self.response])

    def offset_nodes(self, k: int) -> tuple[Node, ...]:
        coding = self.codings[k]
        own = coding.formula.offsets if coding else ()
        if coding and self.exposure and self.predictors[k].follows_exposure:
            named = {name for node in coding.formula.nodes for name in node.names()}
            return (*own, self.exposure) if named.isdisjoint(self.exposure.names()) else own
        return (*own, *self.offsets) if k == 0 else own

    def with_exposure(self, response: Response, frame: Frame, log_exposure: str | None) -> Response:
        """Where the family makes the exposure part of the weights. A row without exposure has no spread to weigh."""
        if log_exposure is None or (power := self.family.exposure_power) is None:
            return response
        exposure = np.exp(frame.numbers(log_exposure, "exposure"))
        return response.with_exposure(np.where(exposure > 0, exposure, 1.0), power)

    @cached_property
    def nodes(self) -> list[Node]:
        """All that a prediction evaluates."""
        offsets = [node for k in range(len(self.codings)) for node in self.offset_nodes(k)]
        codings = [*self.schema.distinct, *(term.coding for groups in self.groups for term in groups.terms)]
        return offsets + [node for coding in codings for node in coding.formula.variables.values()] + self.group_nodes

    @cached_property
    def columns(self) -> list[str]:
        """The names that a prediction reads."""
        return list(dict.fromkeys(name for node in self.nodes for name in node.names()))

    @property
    def text_columns(self) -> list[str]:
        return [name for name, meaning in self.meanings.items() if meaning.kind == "text"]

    @property
    def cautions(self) -> list[str]:
        """What is unlikely to be what was meant, in the formulas or in the levels."""
        cautions = list(self.schema.cautions)
        for name, meaning in self.meanings.items():
            if groups := look_alikes(meaning.levels):
                written = {part.value for node in self.nodes for part in node.walk() if part.kind == "string"}
                if unlisted := [listed(map(repr, group)) for group in groups if not written.issuperset(group)]:
                    cautions.append(
                        f"{name} has levels that differ only in case, spacing or punctuation: "
                        f"{'; '.join(unlisted[:MOST_NAMED])}{'; and others' * (len(unlisted) > MOST_NAMED)}. "
                        "They are kept apart. If they are one level, spell them alike."
                    )
        return cautions

    def designs(self, frame: Frame, is_whole_table: bool = True) -> tuple[Design, ...]:
        if isinstance(matrix := frame.variables.get(MATRIX), Matrix) and matrix.kind == "design":
            main = from_matrix(matrix.values, self.main.has_intercept)
            return tuple(main if coding else Design.constant(frame.n) for coding in self.codings)
        variables = {name: _conformed(name, shape, frame) for name, shape in self.shapes.items()}
        n, schema = frame.n, self.schema
        small, table_rows = (is_small(n, schema.design_width), n) if is_whole_table else (False, np.inf)
        built = {
            coding: from_runs(coding.runs(variables), n, coding.width, small, table_rows) for coding in schema.distinct
        }
        return tuple([built[coding] if coding else Design.constant(n) for coding in self.codings])

    def random_design(self, frame: Frame, has_levels: bool = True) -> RandomDesign | None:
        """A level that was not fitted has the code -1, and so have all unless the frame `has_levels`."""
        if not self.groups:
            return None
        variables = {name: _conformed(name, shape, frame) for name, shape in self.slope_shapes.items()}
        codes = (g.codes(list(map(frame.factor, g.nodes))) if has_levels else np.full(frame.n, -1) for g in self.groups)
        return RandomDesign(tuple(g.design(own, variables) for g, own in zip(self.groups, codes, strict=True)))

    def offset_values(self, frame: Frame) -> list[PerRow]:
        offsets: list[PerRow] = [None] * len(self.codings)
        for k in range(len(offsets)):
            for node in self.offset_nodes(k):
                values = frame.numbers(node.text, "offset")
                offsets[k] = values if offsets[k] is None else offsets[k] + values
        return offsets


def _conformed(name: str, shape: Shape, frame: Frame) -> Variable:
    """A variable as the fit saw it: numbers where it had numbers, and its levels where it had a factor."""
    variable = frame.variables[name]
    if shape.labels is None:
        if isinstance(variable, np.ndarray):
            return np.asarray(variable)
        if isinstance(variable, Factor) and not words_among(variable.levels):
            return np.asarray(spelt_numbers(variable))
        return frame.numbers(name, "predictor")
    if not shape.is_factor or isinstance(variable, Matrix):
        return variable
    factor = as_factor(variable).matched(shape.labels)
    if len(factor.levels) > len(shape.labels) and len(rows := np.flatnonzero(factor.codes >= len(shape.labels))):
        unseen = factor[rows].used_levels()
        where = f"row {frame.row_name(rows[0])}" if len(rows) == 1 else f"{len(rows):,} rows"
        if len(rows) > 1:
            where += f" ({'such as ' * (len(rows) > MOST_NAMED)}{frame.row_name(*rows[:MOST_NAMED])})"
        hint = suggestion(unseen[0], shape.labels, "fitted levels")
        raise DataError(
            f"{shape.name} has the level{'s' * (len(unseen) > 1)} {listed(map(repr, unseen))} in {where}, which no "
            f"fitted row had, so the model has no estimate there. {hint} "
            'To predict all the same, use unknown="missing" or unknown="baseline".'
        )
    return factor.recoded(shape.labels)
