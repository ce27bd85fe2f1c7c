"""The columns that a model reads: their roles, and the values that stand for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Array, PerRow
from deviance.data.columns import Column, Factor, TypedNumbers, as_factor, kind_of
from deviance.data.convert import to_column
from deviance.data.levels import date_label, label
from deviance.data.meaning import Meaning
from deviance.data.table import Table
from deviance.errors import DataError, FormulaError, NotDefinedError, suggestion
from deviance.estimation.rows import Rows
from deviance.formula.coding import Shape
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node
from deviance.formula.values import Matrix, Variable
from deviance.inference.effects import roles
from deviance.model.cases import Cases
from deviance.model.frame import Frame
from deviance.model.groupings import joint_codes
from deviance.model.model import Model

# A numeric variable with no more distinct values than this can stand for groups without `at`.
FEW_VALUES = 10
_LEAST_SHARED = 3  # rows, for a value to say nothing about any one of them


class Values(NamedTuple):
    """Some values of a column, as the user knows them."""

    column: Column
    labels: list[Any]

    @staticmethod
    def of(column: Column) -> Values:
        return Values(column, shown(column))


@dataclass(frozen=True)
class Summary:
    """Of one column. A grid averages over its `typical` values: the mean, the levels, or a value from each step.

    The `groups` are its distinct values, or its steps, if it has few. `is_private` if they would show single rows.
    """

    role: Literal["number", "factor", "step"]
    meaning: Meaning
    typical: Values | None
    groups: Values | None
    sd: float = 0.0
    is_private: bool = False


@dataclass(frozen=True)
class Summaries:
    """All that a grid needs of the rows. `offsets` has the mean of each, and the logarithm of its mean exponential."""

    columns: dict[str, Summary] = field(default_factory=dict)
    offsets: dict[str, tuple[float, float]] = field(default_factory=dict)


def shown(column: Column) -> list[Any]:
    """A column's values as the user knows them."""
    if isinstance(column, Factor):
        return [column.levels[code] for code in column.codes]
    if kind_of(column) == "dates":
        return [date_label(day) if np.isfinite(day) else day for day in column.tolist()]
    return list((column if (exact := getattr(column, "exact", None)) is None else exact).tolist())


def like(column: Column, values: Any) -> Array:
    """Numbers that are dates if the column's are."""
    return TypedNumbers.of(np.asarray(values, dtype=float), getattr(column, "kind", "numbers"))


def _step_labels(node: Node, step: Factor) -> list[str]:
    """Such as "(20,40]", "age >= 65" or "floor(age/5) = 11"."""
    if step.origin == "logical":
        text = node.parts[0].text if node.value == "I" else node.text
        return [text if code else f"not {text}" for code in step.codes]
    return (
        shown(step)
        if node.value in ("cut", *roles.FACTOR_CALLS)
        else [f"{node.text} = {level}" for level in shown(step)]
    )


def _has_rare(column: Column) -> bool:
    counts = np.bincount(as_factor(column).codes)
    return bool(counts[counts > 0].min() < _LEAST_SHARED)


class Variables:
    """A saved model has no `cases` and `rows`, but may know the `summaries`. Otherwise these are filled as needed."""

    def __init__(
        self, model: Model, cases: Cases | None = None, rows: Rows | None = None, summaries: Summaries | None = None
    ) -> None:
        self.model, self._cases, self._rows, self._summaries = model, cases, rows, summaries or Summaries()
        self.nodes = {text: node for c in model.codings if c for text, node in c.formula.variables.items()}
        self.offsets = {node.text: node for k in range(len(model.codings)) for node in model.offset_nodes(k)}
        self.factors = {text for text, shape in model.shapes.items() if shape.is_factor}
        self.names = self.read_by(*self.nodes.values())
        self.exposures = [name for name in self.read_by(*self.offsets.values()) if name not in self.names]

    # Names

    def read_by(self, *nodes: Node) -> list[str]:
        known = self._cases.table if self._cases else self._summaries.columns or self.model.columns
        return list(dict.fromkeys(name for node in nodes for name in node.names() if name in known))

    def resolved(self, name: str) -> str:
        """The column's name, for which a factor of it such as `factor(year)` or `cut(age, 3)` may stand."""
        if isinstance(name, str) and name in self.nodes and len(columns := self.read_by(self.nodes[name])) == 1:
            name = columns[0] if name in self.factors or self.nodes[name].kind == "name" else name
        if name not in self.names and name not in self.exposures:
            hint = suggestion(name, self.names, "variables") if self.names else "It has none."
            raise FormulaError(f"{name!r} is not a variable of this model. {hint}")
        return name

    @cached_property
    def _uses(self) -> dict[str, list[Node]]:
        found: dict[str, dict[str, Node]] = {}
        for node in (*self.nodes.values(), *self.offsets.values()):
            for use in roles.uses(node, self.factors):
                for name in use.names():
                    found.setdefault(name, {})[use.text] = use
        return {name: list(uses.values()) for name, uses in found.items()}

    def steps(self, name: str) -> list[Node]:
        return [use for use in self._uses.get(name, ()) if use.kind != "name"]

    # The fitted rows

    @property
    def cases(self) -> Cases:
        if self._cases is None:
            raise NotDefinedError(
                "This needs the rows that the model was fitted to, and a saved model holds none. Fit again."
            )
        return self._cases

    @property
    def rows(self) -> Rows:
        return self._rows or self.cases.rows

    def column(self, name: str) -> Column:
        return self.cases.column(name)

    @cached_property
    def frequencies(self) -> Array:
        return self.rows.collect(lambda block: block.counts)

    @cached_property
    def weights(self) -> Array:
        """How many individuals each row stands for: its frequency, sampling weight and trials."""
        if not (self.model.family.has_trials or self.model.family.levels):
            return self.frequencies
        return self.rows.collect(lambda block: block.counts * self.model.family.trial_weights(block.response))

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {name: self.column(name) for name in (*self.names, *self.exposures)}

    @cached_property
    def values(self) -> dict[str, Variable]:
        """The model's variables and offsets."""
        return self.evaluated(self.columns, self.rows.n, [*self.nodes.values(), *self.offsets.values()]).variables

    def array_offset(self, k: int) -> PerRow:
        """The part of a predictor's offset that was given as an array."""
        if not self.model.has_array_offset or self.rows.pool.offsets[k] is None:
            return None
        named = sum(np.asarray(self.values[node.text]) for node in self.model.offset_nodes(k))
        return self.rows.collect(lambda block: block.offsets[k]) - named

    def evaluated(self, columns: Mapping[str, Column], n: int, nodes: Iterable[Node], strict: bool = True) -> Frame:
        """Expressions of the model, on `n` rows that may be made up. Unless `strict`, they need not be finite."""
        model = self.model
        frame = Frame(Scope(Table(columns, list(columns), n), model.functions, model.learned, fitting=False))
        for node in nodes:
            frame.add(node)
        if strict:
            frame.keep_usable({}, "raise")
        return frame

    # The values that stand for a column

    def summary(self, name: str) -> Summary:
        if name not in self._summaries.columns:
            self._summaries.columns[name] = self._summarized(name)
        return self._summaries.columns[name]

    def is_factor(self, name: str) -> bool:
        """Whether it is a factor, or numbers that the formula turns into one."""
        return self.summary(name).role == "factor"

    def typical(self, name: str) -> Values:
        if (values := self.summary(name).typical) is None:
            raise NotDefinedError(f"This saved model holds no values of {name}. Choose them with at=.")
        return values

    def groups(self, name: str) -> Values:
        if (values := self.summary(name).groups) is None:
            self.typical(name)  # a saved model may hold none at all
            raise FormulaError(f"{name} is numeric, so choose its values, as in at={{{name!r}: [1, 2, 3]}}.")
        return values

    def chosen(self, name: str, values: Any) -> Values:
        """The user's values as a column like the fitted one."""
        summary = self.summary(name)
        is_many = isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
        items = list(
            dict.fromkeys(np.ravel(values) if getattr(values, "ndim", 1) > 1 else values if is_many else [values])
        )
        if summary.groups and isinstance(levels := summary.groups.column, Factor):
            places = {level: at for at, level in enumerate(summary.groups.labels)}
            for item in items:
                if label(item) not in places:
                    raise DataError(f"{name} has no fitted level {item!r}. {suggestion(item, places, 'levels')}")
            found: Column = levels[np.array([places[label(item)] for item in items], dtype=int)]
        else:
            given = values if isinstance(values, TypedNumbers) else to_column(pd.Series(items or [np.nan]), name)
            found = summary.meaning.conformed(given, name)
            if summary.meaning.kind == "dates":
                found = TypedNumbers.of(np.asarray(found), "dates")
        if not items or not (isinstance(found, Factor) or np.isfinite(found).all()):
            raise DataError(f"at= needs one or more finite values for {name}, not {values!r}.")
        return Values.of(found)

    def typical_offsets(self) -> dict[str, tuple[float, float]]:
        """By the text of each; one that was an array has its predictor's number."""
        if not self._summaries.offsets and (self.offsets or self.model.has_array_offset):
            columns = {name: self.column(name) for name in self.read_by(*self.offsets.values())}
            found: dict[str, Any] = dict(self.evaluated(columns, self.rows.n, self.offsets.values()).variables)
            found |= {str(k): self.array_offset(k) for k in range(len(self.model.codings))}
            for text, values in found.items():
                if values is not None:
                    top, shares = np.max(values), self.frequencies / self.frequencies.sum()
                    self._summaries.offsets[text] = shares @ values, top + np.log(shares @ np.exp(values - top))
        return self._summaries.offsets

    def summaries(self) -> Summaries:
        """Of all columns, for a saved model."""
        columns = {name: self.summary(name) for name in (*self.names, *self.exposures)}
        for name, own in columns.items():
            if own.is_private:
                columns[name] = replace(own, groups=None, typical=own.typical if own.role == "number" else None)
        return Summaries(columns, self.typical_offsets())

    def _summarized(self, name: str) -> Summary:
        column, steps = self.column(name), self.steps(name)
        calls = [
            part for step in steps for part in step.walk() if part.kind == "call" and part.value in roles.FACTOR_CALLS
        ]
        if isinstance(column, Factor) or any(p.kind == "name" and p.value == name for c in calls for p in c.parts):
            levels = self._levels(name, column)
            has_coefficients = any(
                set(shape.labels or ()) == set(map(label, levels.labels)) for shape in self._shapes(name)
            )
            return Summary(
                "factor", Meaning.of(column), levels, levels, is_private=not has_coefficients and _has_rare(column)
            )
        numbers, shares = np.asarray(column), self.frequencies / self.frequencies.sum()
        mean = float(shares @ numbers)
        sd = float(np.sqrt(shares @ (numbers - mean) ** 2))
        is_stepped = bool(steps) and len(steps) == len(self._uses[name])
        if is_stepped and all(self.read_by(step) == [name] for step in steps):
            values, least = self._steps(name, column)
            return Summary("step", Meaning.of(column), values, values, sd, least < _LEAST_SHARED)
        if calls:  # the mean may be none of its levels
            mean = numbers[np.abs(numbers - mean).argmin()]
        typical, groups, least = Values.of(like(column, [mean])), None, _LEAST_SHARED
        if len(pd.unique(numbers[:100])) <= FEW_VALUES and len(pd.unique(numbers)) <= FEW_VALUES:
            _, first, counts = np.unique(numbers, return_index=True, return_counts=True)
            groups, least = Values.of(column[first]), counts.min()
        role: Any = "step" if is_stepped else "number"
        return Summary(
            role, Meaning.of(column), groups if is_stepped and groups else typical, groups, sd, least < _LEAST_SHARED
        )

    def _shapes(self, name: str) -> list[Shape]:
        """Of the model's factors that are made from this column alone."""
        return [self.model.shapes[t] for t, node in self.nodes.items() if t in self.factors and node.names() == [name]]

    def _levels(self, name: str, column: Column) -> Values:
        """Each value that a fitted row has, once, in the order of the model's levels."""
        codes = as_factor(column).codes
        rows = np.full(int(codes.max()) + 1, -1)
        rows[codes] = np.arange(len(codes))
        found = Values.of(column[rows[rows >= 0]])
        places = {label(value): at for at, value in enumerate(found.labels)}
        order = next((s.labels for s in self._shapes(name) if set(s.labels or ()) == places.keys()), None)
        return Values.of(found.column[np.array([places[text] for text in order])]) if order else found

    def step_codes(self, name: str, column: Column) -> list[Factor]:
        found = self.evaluated({name: column}, len(column), self.steps(name), strict=False).variables.values()
        return [as_factor(values) for values in found if not isinstance(values, Matrix)]

    def _steps(self, name: str, column: Array) -> tuple[Values, int]:
        """A value from each step, if possible the mean of its rows; and the fewest rows in any."""
        numbers, steps = np.asarray(column), self.step_codes(name, column)
        _, first, codes, counts = np.unique(joint_codes([step.codes for step in steps]), True, True, True)
        means, own = (
            np.bincount(codes, numbers) / counts,
            [_step_labels(node, step[first]) for node, step in zip(self.steps(name), steps, strict=False)],
        )
        is_single = np.bincount(codes, numbers != numbers[first][codes]) == 0
        try:
            others = [
                step.lookup(np.arange(len(step.levels)))
                for step in self.step_codes(name, like(column, np.append(numbers[first], means)))
            ]
            is_inside = np.all([np.equal(*np.split(found, 2)) for found in others], axis=0)
        except DataError:
            is_inside = np.zeros(len(means), dtype=bool)
        values = like(column, np.where(is_inside & ~is_single, means, numbers[first]))
        labels = shown(values) if is_single.all() else list(map(", ".join, zip(*own, strict=True)))
        order = np.argsort(np.asarray(values))
        return Values(values[order], [labels[at] for at in order]), int(counts.min())
