"""What a model must learn from all rows of a partitioned table, gathered without holding them.

Levels are learned from examples: a few raw rows that between them show every level. The code for a
table in memory then runs on those, and so finds the same levels in the same order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data.columns import Column, Factor
from deviance.data.partitions.base import PartitionedTable, joined
from deviance.data.table import Table
from deviance.errors import DataError
from deviance.estimation.rows import systematic_sample
from deviance.families.readers import MAX_LEVELS as MAX_CATEGORIES
from deviance.families.support import is_whole
from deviance.formula.evaluate import Scope
from deviance.formula.samples import Sample, SampleInMemory, ScatteredSample
from deviance.formula.syntax import Node
from deviance.formula.terms import Formula
from deviance.formula.values import Matrix, Variable, column
from deviance.model.clusters import cluster_columns
from deviance.model.dropped import Dropped
from deviance.model.frame import Frame, as_node, is_expression
from deviance.model.groupings import joint_codes
from deviance.model.specification import ROW_ARGUMENTS, Specification
from deviance.model.variables import Variables

R = TypeVar("R")

MAX_EXAMPLES = 5_000_000
_POOL_ROWS = 4096


@dataclass(frozen=True)
class Evaluator:
    """Evaluates a specification on any rows of a table, which are labelled by their positions in it."""

    specification: Specification  # without the arguments that are `arrays`
    arrays: dict[str, Column]
    formulas: dict[str, Formula]
    columns: list[str]
    learned: dict[str, Any]

    @staticmethod
    def of(specification: Specification, formulas: dict[str, Formula], table: Table) -> Evaluator:
        given = {name: value for name in ROW_ARGUMENTS if (value := getattr(specification, name)) is not None}
        arrays = {name: table.aligned(value, name) for name, value in given.items() if not is_expression(value)}
        nodes = [as_node(str(value), table) for name, value in given.items() if name not in (*arrays, "cluster")]
        if "cluster" in given.keys() - arrays:
            nodes += [node for way in cluster_columns(str(given["cluster"]), table) for node in way]
        for formula in formulas.values():
            nodes += filter(None, (formula.response, *formula.nodes, *formula.groups))
        for node in nodes:
            Scope(table).require_columns(node)
        columns = list(dict.fromkeys(name for node in nodes for name in node.names() if name in table))
        return Evaluator(
            specification.updated(**dict.fromkeys(arrays)), arrays, formulas, columns or table.names[:1], {}
        )

    def arguments(self, table: Table) -> Specification:
        return self.specification.updated(
            **{name: array[np.asarray(table.index)] for name, array in self.arrays.items()}
        )

    def scope(self, table: Table) -> Scope:
        return Scope(table, self.specification.functions or {}, self.learned)

    def __call__(self, table: Table) -> Variables:
        return Variables(self.arguments(table), self.formulas, self.scope(table))


@dataclass(frozen=True)
class _WholeTable:
    """Answers a formula's functions about a whole column, by passes that read only what it is made from."""

    table: PartitionedTable
    evaluator: Evaluator

    def _columns(self, *nodes: Node) -> list[str]:
        return [
            name for name in self.evaluator.columns if any(name in node.names() for node in nodes)
        ] or self.table.names[:1]

    def sample(self, node: Node) -> Sample:
        counted = self.evaluator.specification.frequencies
        columns = self._columns(node, *([] if counted is None else [as_node(str(counted), self.table)]))
        return ScatteredSample(lambda function: self.table.each(partial(_ask, self.evaluator, node, function), columns))

    def distinct(self, node: Node) -> Variable:
        def examples(piece: Table) -> Table:
            return piece.rows(_one_of_each(evaluator.scope(piece).variable(node)))

        evaluator = self.evaluator
        return evaluator.scope(_gathered(self.table.each(examples, self._columns(node)), examples)).variable(node)


def _ask(evaluator: Evaluator, node: Node, function: Callable[[SampleInMemory], R], piece: Table) -> R:
    frame, counted = Frame(evaluator.scope(piece)), evaluator.arguments(piece).frequencies
    counts = None if counted is None else frame.numbers(frame.add_argument(counted, "frequencies"), "frequencies")
    return function(SampleInMemory.of(column(frame.scope.variable(node)), counts))


def _one_of_each(values: Any, most: int | None = None) -> Integers:
    """A row for each distinct value."""
    codes = values.codes if isinstance(values, Factor) else pd.factorize(values)[0]
    rows = np.full(int(codes.max(initial=-1)) + 2, -1)
    rows[codes] = np.arange(len(codes))
    return np.sort(rows[rows >= 0][:most])


def _gathered(parts: Iterator[Table], thinned: Callable[[Table], Table]) -> Table:
    """Join the examples of all pieces, dropping now and then those that show nothing new."""
    held, limit = [], 50_000
    for part in parts:
        held.append(part)
        if sum(table.n_rows for table in held) > limit:
            held = [thinned(joined(held))]
            limit = max(limit, 2 * held[0].n_rows)
            if held[0].n_rows > MAX_EXAMPLES:
                raise DataError(f"The factors and clusters have over {MAX_EXAMPLES:,} levels, which is the limit.")
    return joined(held)


def _examples(variables: Variables) -> Table:
    """Rows that show every level and cluster, and the kinds of value that the response and the weights take."""
    rows = [_one_of_each(value) for value in variables.variables.values() if isinstance(value, Factor)]
    if factors := variables.cell_factors():
        rows.append(_one_of_each(joint_codes([factor.codes for factor in factors.values()])))
    for term in (term for formula in variables.formulas.values() for term in formula.random):
        rows.append(_one_of_each(joint_codes([variables.factor(node).codes for node in term.groups])))
    for name in (variables.response.text, variables.weights):
        if name and not isinstance(value := variables.variables[name], Factor):
            for numbers in value.values.T if isinstance(value, Matrix) else [value]:
                rows += [_one_of_each(numbers, MAX_CATEGORIES + 1), _one_of_each(is_whole(numbers))]
    return _raw(variables, np.unique(np.concatenate(rows)))


def _raw(variables: Variables, rows: Integers) -> Table:
    return variables.table.rows(rows if variables.kept is None else variables.kept[rows])


@dataclass
class Overview:
    nobs: int
    population: float
    left_out: Integers
    dropped: Dropped
    examples: Table
    pool: Table  # usable rows from all over the table


def _overview_of(evaluator: Evaluator, share: float, piece: Table) -> Overview:
    variables = evaluator(piece)
    size = min(int(share * variables.n) + 1, variables.n)
    pool = systematic_sample(variables.n, size) if size else np.zeros(0, dtype=int)
    return Overview(
        variables.nobs,
        variables.population,
        piece.index[0] + variables.left_out,
        variables.dropped,
        _examples(variables),
        _raw(variables, pool),
    )


def first_pass(table: PartitionedTable, evaluator: Evaluator) -> Overview:
    """Let the formula's functions learn, and then see in one pass which rows can be used and what they show."""
    for name in evaluator.columns:
        table.require(name)
    table.open(evaluator.columns)
    nothing = table.without_rows(evaluator.columns)
    scope = evaluator.scope(nothing)
    scope.whole = _WholeTable(table, evaluator)
    Variables(evaluator.arguments(nothing), evaluator.formulas, scope)  # evaluating the functions makes them learn

    whole = Overview(0, 0.0, np.zeros(0, dtype=int), Dropped(), nothing, nothing)
    pools, left_out = [], []

    def examples() -> Iterator[Table]:
        for part in table.each(partial(_overview_of, evaluator, _POOL_ROWS / table.n_rows), evaluator.columns):
            whole.nobs += part.nobs
            whole.population += part.population
            whole.dropped.add(part.dropped)
            pools.append(part.pool)
            left_out.append(part.left_out)
            yield part.examples

    found = _gathered(examples(), lambda rows: _examples(evaluator(rows)))
    return replace(whole, left_out=np.concatenate(left_out), examples=found, pool=joined(pools))
