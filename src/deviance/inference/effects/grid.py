"""Reference grids: rows for chosen values of some variables, with the others held or averaged.

A numeric variable is held at its mean. A factor's levels are averaged with equal weights, on the link scale.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Array, PerRow
from deviance.data.columns import Column, Factor, TypedNumbers, as_factor
from deviance.data.convert import to_column
from deviance.data.levels import label
from deviance.data.meaning import Meaning
from deviance.data.table import Table
from deviance.design.matrix import Design
from deviance.design.parts import Dense
from deviance.errors import DataError, FormulaError, listed, suggestion
from deviance.estimation.rows import Block, RowsInMemory
from deviance.families.response import Response
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node
from deviance.inference.fitted import Fitted
from deviance.model.frame import Frame
from deviance.model.model import Model
from deviance.model.new_rows import Target

MAX_CELLS = 20_000_000
# A numeric variable with no more distinct values than this can stand for groups without `at`.
_FEW_VALUES = 10
_FACTOR_CALLS = ("factor", "as.factor", "as.character", "ordered", "C", "relevel")


@dataclass(frozen=True)
class Grid:
    """`index` names the rows of `block`; its first variable varies fastest. `notes` say what was held and averaged."""

    index: pd.Index
    block: Block
    notes: list[str]

    @property
    def target(self) -> Target:
        return Target(RowsInMemory(self.block), self.index)


class Variables:
    """The columns of the table that a model's terms read, at the fitted rows."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.model = fitted, fitted.model
        self._rows = fitted.solution.source
        self.nodes = {text: node for c in self.model.codings if c for text, node in c.formula.variables.items()}
        self.names = self.read_by(*self.nodes.values())

    def read_by(self, *nodes: Node) -> list[str]:
        return list(dict.fromkeys(name for node in nodes for name in node.names() if name in self.fitted.cases.table))

    def resolved(self, name: str) -> str:
        """The column's name, for which a factor of it such as `factor(year)` may stand."""
        if isinstance(name, str) and name in self.nodes and len(columns := self.read_by(self.nodes[name])) == 1:
            return columns[0] if self.is_factor(columns[0]) or self.nodes[name].kind == "name" else self._known(name)
        return self._known(name)

    def _known(self, name: str) -> str:
        if name not in self.names:
            hint = suggestion(name, self.names, "variables") if self.names else "It has none."
            raise FormulaError(f"{name!r} is not a variable of this model. {hint}")
        return name

    def column(self, name: str) -> Column:
        return self.fitted.cases.column(name)

    @cached_property
    def frequencies(self) -> Array:
        return self._rows.collect(lambda block: block.counts)

    def is_factor(self, name: str) -> bool:
        """Whether it is a factor, or numbers that the formula turns into one."""
        calls = (part for node in self.nodes.values() for part in node.walk() if part.kind == "call")
        return isinstance(self.column(name), Factor) or any(
            call.value in _FACTOR_CALLS and call.parts[0].kind == "name" and call.parts[0].value == name
            for call in calls
        )

    def distinct(self, name: str) -> Column:
        """Each value that a fitted row has, once, in the order of the model's levels."""
        column = self.column(name)
        if isinstance(column, Factor):
            found: Column = replace(column, codes=np.unique(column.codes))
        else:
            found = column[np.unique(as_factor(column).codes, return_index=True)[1]]
        shapes = (self.model.shapes[text] for text, node in self.nodes.items() if node.names() == [name])
        labels = [label(value) for value in shown(found)]
        order = next(
            (shape.labels for shape in shapes if shape.is_factor and set(shape.labels or ()) == set(labels)), None
        )
        position = {text: at for at, text in enumerate(labels)}
        return found[np.array([position[text] for text in order])] if order else found

    def typical(self, name: str) -> Column:
        """All levels of a factor, or the mean."""
        if self.is_factor(name):
            return self.distinct(name)
        return np.array([np.average(np.asarray(self.column(name)), weights=self.frequencies)])

    def groups(self, name: str) -> Column:
        if self.is_factor(name) or len(np.unique(np.asarray(self.column(name)))) <= _FEW_VALUES:
            return self.distinct(name)
        raise FormulaError(f"{name} is numeric, so choose its values, as in at={{{name!r}: [1, 2, 3]}}.")

    def chosen(self, name: str, values: Any) -> Column:
        """The user's values as a column like the fitted one."""
        column, items = self.column(name), list(dict.fromkeys(values if np.ndim(values) == 1 else np.ravel(values)))
        if isinstance(column, Factor):
            levels = column.used_levels()
            for item in items:
                if label(item) not in levels:
                    raise DataError(f"{name} has no fitted level {item!r}. {suggestion(item, levels, 'levels')}")
            found: Column = replace(column, codes=np.array([column.levels.index(label(item)) for item in items]))
        else:
            given = values if isinstance(values, TypedNumbers) else to_column(items, name)
            found = Meaning.of(column).conformed(given, name)
        if not items or not (isinstance(found, Factor) or np.isfinite(found).all()):
            raise DataError(f"at= needs one or more finite values for {name}, not {values!r}.")
        return found


def shown(column: Column) -> list[Any]:
    """A column's values as the user knows them."""
    if isinstance(column, Factor):
        return [column.levels[code] for code in column.codes]
    return list((column if (exact := getattr(column, "exact", None)) is None else exact).tolist())


def evaluated(model: Model, columns: Mapping[str, Column], n: int, nodes: Sequence[Node]) -> Frame:
    """Expressions of the model, on `n` rows that are made up."""
    frame = Frame(Scope(Table(columns, list(columns), n), model.functions, model.learned, fitting=False))
    for node in nodes:
        frame.add(node)
    frame.keep_usable({}, "raise")
    return frame


def reference_grid(fitted: Fitted, names: Sequence[str], at: Mapping[str, Any] | None = None) -> Grid:
    """A row for each combination of the variables in `names`, at the values in `at` or else at their levels.

    Another variable in `at` is held at the value given there, or averaged over the values.
    """
    variables, model = Variables(fitted), fitted.model
    if not isinstance(at := {} if at is None else at, Mapping):
        raise FormulaError(f'at= takes a dict of values, such as {{"age": [30, 50]}}, not {at!r}.')
    exposures = variables.read_by(*(node for k in range(len(model.codings)) for node in model.offset_nodes(k)))
    resolved = {name: name if name in exposures else variables.resolved(name) for name in (*names, *at)}
    given = {resolved[name]: variables.chosen(resolved[name], values) for name, values in at.items()}
    focal = {
        name: given[name] if name in given else variables.groups(name) for name in map(resolved.__getitem__, names)
    }
    if len(focal) < len(names):
        raise FormulaError(f"A variable is named twice among {listed(names)}.")
    others = {
        name: given[name] if name in given else variables.typical(name)
        for name in dict.fromkeys([*variables.names, *given])
        if name not in focal
    }
    n = prod(map(len, focal.values()))
    offsets, offset_notes = _offsets(variables, focal, others, given)
    block = Block(_averaged_designs(variables, focal, others), offsets, Response(np.broadcast_to(np.nan, n)))

    held = [f"{name} = {_brief(shown(values)[0])}" for name, values in others.items() if len(values) == 1]
    averaged = [name for name, values in others.items() if len(values) > 1]
    notes = [f"Held at {listed(held, 12)}."] * bool(held) + [f"Averaged over {listed(averaged, 12)}."] * bool(averaged)
    notes += ["Random effects are at zero, as in a typical group."] * bool(model.groups)
    labels = [shown(column) for column in _crossed(focal, {}, ()).values()]
    index = pd.MultiIndex.from_arrays(labels, names=list(focal)) if labels else pd.Index(["overall"])
    return Grid(index.get_level_values(0) if len(focal) == 1 else index, block, notes + offset_notes)


def _brief(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _crossed(focal: Mapping[str, Column], others: Mapping[str, Column], varied: Sequence[str]) -> dict[str, Column]:
    """All combinations, in which the `varied` others change fastest. The rest stay at their first value."""
    crossed = {**{name: others[name] for name in varied}, **focal}
    n, stride, columns = prod(map(len, crossed.values())), 1, {}
    if n > MAX_CELLS:
        raise DataError(f"The grid over {listed(crossed)} has more than {MAX_CELLS:,} cells. Choose values with at=.")
    for name, values in crossed.items():
        columns[name] = values[np.arange(n) // stride % len(values)]
        stride *= len(values)
    return {name: values[np.zeros(n, dtype=int)] for name, values in others.items()} | columns


def _averaged_designs(
    variables: Variables, focal: Mapping[str, Column], others: Mapping[str, Column]
) -> tuple[Design, ...]:
    """Each term is averaged over only the variables that it reads, so many factors do not multiply."""
    model, n = variables.model, prod(map(len, focal.values()))
    if n * len(model.names) > 5 * MAX_CELLS:
        raise DataError(f"{n:,} means of {len(model.names):,} coefficients are too many. Choose values with at=.")
    places: dict[tuple[str, ...], list[tuple[int, slice]]] = {}
    for k, coding in enumerate(model.codings):
        for term in coding.terms if coding else ():
            read = variables.read_by(*(variables.nodes[text] for text in term.variables))
            varied = tuple(name for name, values in others.items() if name in read and len(values) > 1)
            places.setdefault(varied, []).append((k, slice(term.start, term.stop)))
    matrices = [np.ones((n, at.stop - at.start)) for at in model.slices]
    for varied, columns in places.items():
        cells = prod(len(others[name]) for name in varied)
        frame = evaluated(model, _crossed(focal, others, varied), n * cells, list(variables.nodes.values()))
        designs = model.designs(frame)
        averages = {k: _group_means(designs[k], cells) for k in {k for k, _ in columns}}
        for k, at in columns:
            matrices[k][:, at] = averages[k][:, at]
    return tuple(Design.of(Dense(matrix)) for matrix in matrices)


def _group_means(design: Design, size: int) -> Array:
    """The mean of each run of `size` rows."""
    if design.n * design.width <= MAX_CELLS:
        return np.asarray(design.array().reshape(-1, size, design.width).mean(axis=1))
    return np.array([design.rows(slice(i, i + size)).transposed_times(1 / size) for i in range(0, design.n, size)])


def _offsets(
    variables: Variables, focal: Mapping[str, Column], others: Mapping[str, Column], given: Mapping[str, Column]
) -> tuple[tuple[PerRow, ...], list[str]]:
    """At the values given for their columns. Otherwise 0 for a rate, and the mean for another offset."""
    model, cases, n = variables.model, variables.fitted.cases, prod(map(len, focal.values()))
    offsets: list[PerRow] = []
    notes = []
    for k, predictor in enumerate(model.predictors):
        nodes, is_array = model.offset_nodes(k), k == 0 and model.has_array_offset
        read = variables.read_by(*nodes)
        if not (nodes or is_array):
            offsets.append(None)
        elif not is_array and set(read) <= set(given):
            varied = [name for name in read if name in others]
            frame = evaluated(model, _crossed(focal, others, varied), n * prod(len(others[v]) for v in varied), nodes)
            offsets.append(sum(frame.numbers(node.text, "offset") for node in nodes).reshape(n, -1).mean(axis=1))  # type: ignore[union-attr]
        elif nodes == (model.exposure,) and k and model.family.link.effect == "ratio":
            offsets.append(None)  # one unit, as for the mean
        elif k == 0 and predictor.link.effect == "ratio":
            offsets.append(None)
            notes.append(f"Rates per unit of {listed(read) if read and not is_array else 'exposure'}: the offset is 0.")
        else:
            mean = cases.rows.total(lambda block, k=k: block.total(block.offsets[k])) / cases.nobs  # type: ignore[misc]
            offsets.append(np.full(n, mean))
            notes.append(f"The offset is held at its mean, {mean:.5g}.")
    return tuple(offsets), notes
