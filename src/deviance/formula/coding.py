"""Terms become columns: which levels get a coefficient, what each is called, and its values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers
from deviance.data.columns import Factor
from deviance.errors import DataError
from deviance.formula.terms import Formula, Term
from deviance.formula.values import Matrix, Variable


class Shape(NamedTuple):
    """What the fitted rows showed of a variable: its levels, or the labels of its columns."""

    name: str
    labels: tuple[str, ...] | None = None  # None for a single column of numbers
    is_factor: bool = False
    is_smooth: bool = False

    @staticmethod
    def of(name: str, variable: Variable) -> Shape:
        if isinstance(variable, Factor):
            return Shape(name, variable.levels if variable.origin == "logical" else variable.used_levels(), True)
        if isinstance(variable, Matrix):
            return Shape(name, variable.labels, is_smooth=variable.kind == "smooth")
        return Shape(name)


# Design columns in compact form: (positions, codes, values). A row has `values` in column `positions[code - 1]`, and
# zero in the rest. No codes means a single column that all rows have, and no values means ones. Code 0 is no column.
Run: TypeAlias = tuple[Integers, Integers | None, Array | None]

_INTERCEPT: Run = (np.zeros(1, dtype=int), None, None)
# Simulations fit one model to table after table, so codings are kept, unless their names would take much memory.
_REMEMBERED_LEVELS = 200


@dataclass(frozen=True)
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

    @cached_property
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

    @cached_property
    def _positions(self) -> list[Integers]:
        """For each choice of one column from every numeric variable, the positions of the factors' cells."""
        grid = np.arange(self.start, self.stop).reshape(self.sizes, order="F")
        numeric = [j for j, shape in enumerate(self.shapes) if not shape.is_factor]
        factors = [j for j, shape in enumerate(self.shapes) if shape.is_factor]
        return list(grid.transpose(numeric + factors[::-1]).reshape(-1, max(self.cells, 1)))

    def runs(self, variables: Mapping[str, Variable]) -> list[Run]:
        if len(self.shapes) == 1:
            if isinstance(only := variables[self.variables[0]], np.ndarray):
                return [(self._positions[0], None, only)]
            if isinstance(only, Factor) and self.skips[0]:
                return [(self._positions[0], only.codes, None)]
        own = [(variables[name], skip) for name, skip in zip(self.variables, self.skips, strict=True)]
        factors = [(variable, skip) for variable, skip in own if isinstance(variable, Factor)]
        numeric = [v.values.T if isinstance(v, Matrix) else [v] for v, _ in own if not isinstance(v, Factor)]
        codes = _cell_codes(factors) if factors else None
        choices = zip(self._positions, product(*numeric), strict=True)
        return [(at, codes, reduce(np.multiply, choice) if choice else None) for at, choice in choices]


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


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns of one formula."""

    formula: Formula
    terms: tuple[CodedTerm, ...]
    has_intercept: bool

    @cached_property
    def width(self) -> int:
        return self.terms[-1].stop if self.terms else int(self.has_intercept)

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.has_intercept + [name for term in self.terms for name in term.names()]

    def runs(self, variables: Mapping[str, Variable]) -> list[Run]:
        """The variables must have the levels of their shapes, and no missing values."""
        runs = [_INTERCEPT] * self.has_intercept
        for term in self.terms:
            runs += term.runs(variables)
        return runs


def code(formula: Formula, shapes: tuple[Shape, ...], constant_elsewhere: bool = False) -> Coding:
    """`shapes` are those of the formula's variables, in order.

    With `constant_elsewhere`, other parameters play the intercept's part, and it gets no column.
    """
    is_light = sum([len(shape.labels) for shape in shapes if shape.labels]) <= _REMEMBERED_LEVELS
    return (_remembered if is_light else _coded)(formula, shapes, constant_elsewhere)


def _coded(formula: Formula, in_order: tuple[Shape, ...], constant_elsewhere: bool) -> Coding:
    """Treatment contrasts by R's rule: a factor drops its first level if the term without it is in the model."""
    shapes = dict(zip(formula.variables, in_order, strict=True))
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


_remembered = lru_cache(maxsize=64)(_coded)
