"""A model as learned from its rows: enough to name the coefficients and to code new rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Mask, PerRow
from deviance.data.columns import Factor, as_factor, parse_numbers, words_among
from deviance.design.matrix import Design, from_matrix, from_runs, is_small
from deviance.errors import DataError, listed, suggestion
from deviance.families.base import Family, Predictor
from deviance.formula.coding import Coding, Shape
from deviance.formula.evaluate import Functions
from deviance.formula.functions import spelt_numbers
from deviance.formula.syntax import Node
from deviance.formula.values import Matrix, Variable
from deviance.model.frame import Frame
from deviance.model.schema import Schema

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

    def offset_nodes(self, k: int) -> tuple[Node, ...]:
        coding = self.codings[k]
        return (*(coding.formula.offsets if coding else ()), *(self.offsets if k == 0 else ()))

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
            return variable
        if isinstance(variable, Factor) and not words_among(variable.levels):
            return np.asarray(spelt_numbers(variable))
        return frame.numbers(name, "predictor")
    if not shape.is_factor or isinstance(variable, Matrix):
        return variable
    factor = as_factor(variable)
    recoded = factor.recoded(shape.labels)
    if recoded is factor or recoded.codes.min(initial=0) >= 0:
        return recoded
    codes = _codes_by_meaning(factor.levels, shape.labels)
    if unseen := [level for level in factor.used_levels() if level not in codes]:
        raise DataError(
            f"{shape.name} has the level {listed(map(repr, unseen))}, which no fitted row had, so the model has no "
            f"estimate for it. {suggestion(unseen[0], shape.labels, 'fitted levels')}"
        )
    return Factor(np.array([codes.get(level, -1) for level in factor.levels])[factor.codes], shape.labels)


def _codes_by_meaning(levels: tuple[str, ...], fitted: tuple[str, ...]) -> dict[str, int]:
    """Another file may give the level 007 as 7, or TRUE as 1. Such a level is matched if only one fits."""

    def meanings(texts: tuple[str, ...]) -> list[float]:
        numerals = [{"true": "1", "false": "0"}.get(text.lower(), text) if len(text) < 16 else "" for text in texts]
        return list(parse_numbers(numerals))

    values = meanings(fitted)
    counts = Counter(values)
    by_value = {value: code for code, value in enumerate(values) if counts[value] == 1}
    matched = {
        level: by_value[value] for level, value in zip(levels, meanings(levels), strict=True) if value in by_value
    }
    return matched | {level: code for code, level in enumerate(fitted)}
