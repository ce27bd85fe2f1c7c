"""A specification and a table give a model and its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Array, Integers, Mask
from deviance.data.columns import Column, Factor, as_factor, label
from deviance.data.seal import Seal
from deviance.data.table import Table
from deviance.engine.rows import Block, Rows, RowsInMemory
from deviance.errors import DataError, FormulaError, counted
from deviance.families.base import Family
from deviance.families.response import Observed, is_whole
from deviance.formula.coding import Coding, Shape, code
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node, parse_expression
from deviance.formula.terms import Formula, read_formula
from deviance.formula.values import Matrix
from deviance.model.frame import Dropped, Frame, as_node
from deviance.model.matrix import MatrixTable
from deviance.model.model import MATRIX, Model
from deviance.model.specification import PART_ARGUMENTS, Specification

# The information is a dense square, apart from the levels of the largest factor.
MAX_PARAMETERS = 10_000
MAX_LEVELS = 1_000_000
MAX_VALUES = 500_000_000  # in that factor's cross-products with the other columns, or in columns that must be computed


@dataclass(frozen=True)
class Cases:
    """The rows that a model is fitted to, and where they came from."""

    rows: Rows
    nobs: int
    table: Table
    kept: Integers | None  # positions in the table; None for all
    dropped: Dropped
    seal: Seal
    n_clusters: int = 0

    def column(self, name: str) -> Column:
        """A column of the table, at the rows used."""
        column = self.table.column(name)
        return column if self.kept is None else column[self.kept]

    @property
    def index(self) -> pd.Index:
        return self.table.index if self.kept is None else self.table.index[self.kept]


def prepare(specification: Specification, table: Table, *, has_priors: bool = False) -> tuple[Model, Cases]:
    """With priors, a model may have more coefficients than rows."""
    family = specification.full_family()
    formulas = _formulas(specification, table)
    if not table.n_rows:
        raise DataError("The table has no rows.")
    response = formulas["formula"].response
    assert response is not None

    frame = Frame(Scope(table, specification.functions or {}))
    frequencies = _add_weights(frame, specification.frequencies, "frequencies")
    frame.scope.frequencies = None if frequencies is None else frame.numbers(frequencies, "frequencies")
    weights = _add_weights(frame, specification.weights, "weights")
    cluster = None if specification.cluster is None else frame.add_argument(specification.cluster, "cluster")
    offsets, arrays = _add_offsets(frame, specification)
    frame.add(response)
    is_matrix = isinstance(table, MatrixTable) and formulas == {"formula": specification.formula}
    if isinstance(table, MatrixTable) and is_matrix:
        frame.variables[MATRIX] = table.variable
    else:
        for formula in formulas.values():
            for node in (*formula.variables.values(), *formula.offsets):
                frame.add(node)
                frame.check_text(node)
    frame.keep_usable(_empty_rows(frame, response, weights, frequencies), specification.missing)
    frame.require_rows()

    observed = _observed(frame, response, weights)
    family = family.learn(observed)
    counts = None if frequencies is None else np.rint(frame.numbers(frequencies, "frequencies"))
    nobs = frame.n if counts is None else int(counts.sum())
    codings = _codings(family, formulas, frame, is_matrix)
    name = response.value if response.kind == "name" else response.text
    model = Model(family, name, codings, offsets, bool(arrays), frame.scope.learned, frame.scope.functions)
    with np.errstate(all="ignore"):
        values = family.read(observed)
        _check_size(model, np.inf if has_priors else nobs, frame.n)
        shifts = model.offset_values(frame)
        for array in arrays:
            shifts[0] = frame.numbers(array, "offset") + (0.0 if shifts[0] is None else shifts[0])
        if shifts[0] is not None and sum(coding is model.main for coding in codings) > 1:
            raise FormulaError(
                f"An offset has no meaning for the {family.title} family, which has a predictor for each level."
            )
        groups = None if cluster is None else _clusters(frame, cluster)
        rows = RowsInMemory(
            Block(model.designs(frame), tuple(shifts), values, counts, groups.codes if groups else None)
        )
    return model, Cases(rows, nobs, table, frame.kept, frame.dropped, frame.seal, len(groups.levels) if groups else 0)


def _clusters(frame: Frame, name: str) -> Factor:
    variable = frame.variables[name]
    if isinstance(variable, Matrix):
        raise DataError(f"cluster= takes one column, not {name}.")
    factor = as_factor(variable)
    if len(levels := factor.used_levels()) < 2:
        raise DataError(f"Clustered errors need two clusters or more, but {name} is {levels[0]!r} in every row.")
    return factor.recoded(levels)


def _formulas(specification: Specification, table: Table) -> dict[str, Formula]:
    """By the argument that gave each."""
    main = specification.formula
    main = main if isinstance(main, Formula) else read_formula(main, table.names)
    if main.response is None:
        raise FormulaError(f"The formula needs a response on the left, as in y {main}.")
    formulas = {"formula": main}
    for argument in PART_ARGUMENTS:
        if (text := getattr(specification, argument)) is not None:
            if not isinstance(text, str) or not text.lstrip().startswith("~"):
                raise FormulaError(f'{argument}= takes a one-sided formula such as "~ 1" or "~ x", not {text!r}.')
            formulas[argument] = read_formula(text, [name for name in table.names if name not in main.response.names()])
    return formulas


def _add_weights(frame: Frame, value: Any, argument: str) -> str | None:
    if value is None:
        return None
    name = frame.add_argument(value, argument)
    values = frame.numbers(name, argument)
    faults = {"cannot be negative": values < 0}
    if argument == "frequencies":
        finite = np.where(np.isfinite(values), values, 0)
        faults["say how often a row occurred, so they must be whole (other numbers go in weights=)"] = ~is_whole(finite)
    for rule, wrong in faults.items():
        if wrong.any():
            first = int(wrong.argmax())
            raise DataError(
                f"The {argument} {rule}, but {name} is {label(values[first])} in row {frame.row_name(first)}."
            )
    return name


def _add_offsets(frame: Frame, specification: Specification) -> tuple[tuple[Node, ...], list[str]]:
    """The offsets that new rows can supply, and the names of those that were given as arrays."""
    nodes, arrays = [], []
    for argument, value in (("offset", specification.offset), ("exposure", specification.exposure)):
        if isinstance(value, str | int | float | np.number):
            node = as_node(str(value), frame.table)
            nodes.append(parse_expression(f"log({node.text})") if argument == "exposure" else node)
            frame.add(nodes[-1])
        elif value is not None:
            arrays.append(name := frame.add_argument(value, argument))
            if argument == "exposure":
                exposure = frame.numbers(name, argument)
                with np.errstate(all="ignore"):
                    logs = np.where(exposure < 0, -np.inf, np.log(exposure))
                del frame.variables[name]
                arrays[-1] = "log(exposure=)"
                frame.variables[arrays[-1]] = logs
    return tuple(nodes), arrays


def _empty_rows(frame: Frame, response: Node, weights: str | None, frequencies: str | None) -> dict[str, Mask]:
    given = {"the weight": weights, "the frequency": frequencies}
    empty = {reason: frame.numbers(name, "weights") == 0 for reason, name in given.items() if name}
    if isinstance(pair := frame.variables[response.text], Matrix) and pair.kind == "cbind":
        empty["the number of trials"] = ~pair.rows_where(lambda counts: counts != 0)
    return empty


def _observed(frame: Frame, response: Node, weights: str | None) -> Observed:
    variable = frame.variables[response.text]
    prior: Array | None = None if weights is None else frame.numbers(weights, "weights")
    if isinstance(variable, Matrix):
        is_single = variable.values.shape[1] == 1
        values, form = (variable.values[:, 0], "column") if is_single else (variable.values, variable.kind)
        return Observed(response.text, values, prior, form, frame.row_name)
    return Observed(response.text, variable, prior, "column", frame.row_name)


def _codings(family: Family, formulas: dict[str, Formula], frame: Frame, is_matrix: bool) -> tuple[Coding | None, ...]:
    codings: dict[str, Coding] = {}
    for predictor in family.predictors:
        if predictor.source in formulas and predictor.source not in codings:
            formula = formulas[predictor.source]
            names = {
                text: node.value if node.kind == "name" and node.value != "Intercept" else text
                for text, node in formula.variables.items()
            }
            shapes = {
                text: Shape(name) if is_matrix else Shape.of(name, frame.variables[text])
                for text, name in names.items()
            }
            codings[predictor.source] = code(formula, shapes, bool(predictor.constant_in))
    return tuple(codings.get(predictor.source) for predictor in family.predictors)


def _check_size(model: Model, nobs: float, n: int) -> None:
    """Before anything is allocated."""
    codings = [coding for coding in model.codings if coding]
    widest = max(codings, key=lambda coding: coding.width)
    largest = max(widest.terms, key=lambda term: term.stop - term.start, default=None)
    culprit = (
        f" {largest.label} alone has {largest.stop - largest.start:,}."
        if largest and largest.stop - largest.start > 1
        else ""
    )
    if widest.width > nobs:
        raise DataError(
            f"The model has {counted(widest.width, 'coefficient')} but only {counted(nobs, 'row')} to estimate "
            f"them from.{culprit} Remove terms, or merge levels."
        )
    levels = max((term.cells for term in widest.terms), default=0)
    rest = model.slices[-1].stop - levels
    computed = sum(term.computed_columns for coding in {id(c): c for c in codings}.values() for term in coding.terms)
    if rest > MAX_PARAMETERS or levels > MAX_LEVELS or max(levels * rest, computed * n / 4) > MAX_VALUES:
        raise DataError(
            f"The model has {rest + levels:,} parameters, which is past the limit: {MAX_PARAMETERS:,}, plus "
            f"one factor of up to {MAX_LEVELS:,} levels, within about 16 GB.{culprit} Remove terms, or merge levels."
        )
    if len(set(model.names)) < len(model.names):
        twin = next(name for name in model.names if model.names.count(name) > 1)
        raise DataError(f"Two coefficients would both be named {twin!r}. Rename a column or a level.")
