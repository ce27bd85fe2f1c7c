"""Terms become columns: which levels get a coefficient, what each is called, and its values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, Integers
from deviance.data.columns import Factor
from deviance.errors import DataError
from deviance.formula.terms import Formula, Term
from deviance.formula.values import Matrix, Variable
from deviance.records import cached_property, record


@dataclass(frozen=True)
class Shape:
    """What the fitted rows showed of a variable: its levels, or the labels of its columns."""

    name: str
    labels: tuple[str, ...] | None = None  # None for a single column of numbers
    is_factor: bool = False

    @staticmethod
    def of(name: str, variable: Variable) -> Shape:
        if isinstance(variable, Factor):
            return Shape(name, variable.levels if variable.origin == "logical" else variable.used_levels(), True)
        return Shape(name, variable.labels if isinstance(variable, Matrix) else None)


class Run(NamedTuple):
    """Design columns in compact form. A row has `values` in column `positions[code - 1]`, and zero in the rest.

    No `codes` means a single column that all rows have, and no `values` means ones. Code 0 is no column.
    """

    positions: Integers
    codes: Integers | None
    values: Array | None


@record
class CodedTerm:
    variables: Term
    shapes: tuple[Shape, ...]
    skips: tuple[int, ...]  # for each variable, 1 if its first level is a baseline without a column
    start: int

    @cached_property
    def sizes(self) -> list[int]:
        return [
            1 if s.labels is None else len(s.labels) - skip for s, skip in zip(self.shapes, self.skips, strict=True)
        ]

    @property
    def stop(self) -> int:
        return self.start + prod(self.sizes)

    @property
    def cells(self) -> int:
        """The columns that one vector of codes can stand for."""
        counts = [size for size, shape in zip(self.sizes, self.shapes, strict=True) if shape.is_factor]
        return prod(counts) if counts else 0

    @property
    def computed_columns(self) -> int:
        """Full columns that an interaction must compute and store."""
        return prod(self.sizes) // max(self.cells, 1) if len(self.shapes) > 1 else 0

    @property
    def label(self) -> str:
        return ":".join(shape.name for shape in self.shapes)

    def names(self) -> Iterator[str]:
        """The first variable varies fastest, as in R."""
        pieces = [
            [shape.name] if shape.labels is None else [f"{shape.name}[{level}]" for level in shape.labels[skip:]]
            for shape, skip in zip(self.shapes, self.skips, strict=True)
        ]
        return (":".join(reversed(cell)) for cell in product(*reversed(pieces)))

    def runs(self, variables: Mapping[str, Variable]) -> Iterator[Run]:
        if len(self.shapes) == 1 and isinstance(only := variables[self.variables[0]], np.ndarray):
            yield Run(np.array([self.start]), None, only)
            return
        factors: list[tuple[Factor, int]] = []
        numeric: list[list[tuple[int, Array]]] = []
        cells, stride = np.zeros(1, dtype=int), 1
        for name, skip, size in zip(self.variables, self.skips, self.sizes, strict=True):
            variable = variables[name]
            if isinstance(variable, Factor):
                factors.append((variable, skip))
                cells = (stride * np.arange(size)[:, None] + cells).ravel()
            else:
                columns = variable.values.T if isinstance(variable, Matrix) else [variable]
                numeric.append([(stride * j, values) for j, values in enumerate(columns)])
            stride *= size
        codes = _cell_codes(factors) if factors else None
        for choice in product(*numeric):
            values = reduce(np.multiply, (values for _, values in choice)) if choice else None
            yield Run(cells + (self.start + sum(shift for shift, _ in choice)), codes, values)


def _cell_codes(factors: list[tuple[Factor, int]]) -> Integers:
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0].codes
    cells, stride = np.ones(len(factors[0][0]), dtype=np.int32), 1
    has_column = np.ones(len(cells), dtype=bool)
    for factor, skip in factors:
        cells += (factor.codes.astype(np.int32) - skip) * stride
        has_column &= factor.codes >= skip
        stride *= len(factor.levels) - skip
    return np.where(has_column, cells, 0)


@record
class Coding:
    """The columns of one formula."""

    formula: Formula
    terms: tuple[CodedTerm, ...]
    has_intercept: bool

    @property
    def width(self) -> int:
        return self.terms[-1].stop if self.terms else int(self.has_intercept)

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.has_intercept + [name for term in self.terms for name in term.names()]

    def runs(self, variables: Mapping[str, Variable]) -> list[Run]:
        """The variables must have the levels of their shapes, and no missing values."""
        intercept = [Run(np.zeros(1, dtype=int), None, None)] * self.has_intercept
        return intercept + [run for term in self.terms for run in term.runs(variables)]


def code(formula: Formula, shapes: Mapping[str, Shape], constant_elsewhere: bool = False) -> Coding:
    """Treatment contrasts by R's rule: a factor drops its first level if the term without it is in the model.

    With `constant_elsewhere`, other parameters play the intercept's part, and it gets no column.
    """
    has_intercept = formula.intercept and not constant_elsewhere
    has_constant = formula.intercept or constant_elsewhere
    terms: list[CodedTerm] = []
    earlier: list[frozenset[str]] = []
    known: set[frozenset[str]] = {frozenset()}
    for term in formula.terms:
        skips = []
        for name in term:
            rest, shape = frozenset(term) - {name}, shapes[name]
            has_baseline = shape.is_factor and (rest in known or any(rest <= other for other in earlier))
            if shape.is_factor and not has_constant:  # the first factor stands in for the intercept
                has_baseline, has_constant = False, True
            if has_baseline and shape.labels and len(shape.labels) == 1:
                raise DataError(
                    f"{shape.name} has only the level {shape.labels[0]!r} in the rows used, so it has no "
                    "effect to estimate. Remove it from the formula."
                )
            skips.append(int(has_baseline))
        start = terms[-1].stop if terms else int(has_intercept)
        terms.append(CodedTerm(term, tuple(shapes[name] for name in term), tuple(skips), start))
        earlier.append(frozenset(term))
        known.add(earlier[-1])
    return Coding(formula, tuple(terms), has_intercept)
