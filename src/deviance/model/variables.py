"""The variables that a specification names, evaluated on a table in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Array, Mask
from deviance.data.columns import Factor, as_factor
from deviance.data.levels import label
from deviance.data.meaning import Meaning
from deviance.data.table import Table
from deviance.errors import DataError, FormulaError
from deviance.estimation.rows import Block, weighted_sum
from deviance.families.readers import Observed
from deviance.families.support import is_whole
from deviance.formula.evaluate import Scope
from deviance.formula.smooths.functions import variables_of
from deviance.formula.syntax import Node, parse_expression
from deviance.formula.terms import Formula, read_formula
from deviance.formula.values import Matrix
from deviance.model.clusters import Clusters, cluster_columns
from deviance.model.frame import Frame, as_node, is_expression
from deviance.model.matrix import MatrixTable
from deviance.model.model import MATRIX, Model
from deviance.model.smooths import smooth_nodes
from deviance.model.specification import PART_ARGUMENTS, Specification


def read_formulas(specification: Specification, table: Table) -> dict[str, Formula]:
    """By the argument that gave each."""
    main = specification.formula
    main = main if isinstance(main, Formula) else read_formula(main, table.variable_names)
    if main.response is None:
        raise FormulaError(f"The formula needs a response on the left, as in y {main}.")
    formulas = {"formula": main}
    for argument in PART_ARGUMENTS:
        if (text := getattr(specification, argument)) is not None:
            if not isinstance(text, str) or not text.lstrip().startswith("~"):
                raise FormulaError(f'{argument}= takes a one-sided formula such as "~ 1" or "~ x", not {text!r}.')
            others = [name for name in table.variable_names if name not in main.response.names()]
            formulas[argument] = read_formula(text, others)
    return formulas


class Variables(Frame):
    """At the rows that can be used. `weights`, `frequencies` and their like are names among the `variables`."""

    def __init__(self, specification: Specification, formulas: dict[str, Formula], scope: Scope) -> None:
        super().__init__(scope)
        self.formulas = formulas
        self.frequencies = self._add_weights(specification.frequencies, "frequencies")
        scope.frequencies = None if self.frequencies is None else self.numbers(self.frequencies, "frequencies")
        self.weights = self._add_weights(specification.weights, "weights")
        self.sampling = self._add_weights(specification.sampling_weights, "sampling_weights")
        self.strata = None if specification.strata is None else self.add_argument(specification.strata, "strata")
        self.time = None if specification.time is None else self.add_argument(specification.time, "time")
        self.ways = self._add_clusters(specification.cluster)
        self.offsets: list[Node] = []  # those that new rows can supply
        self.offset_arrays: list[str] = []
        self.log_exposure: str | None = None  # among the variables
        if specification.offset is not None:
            self._add_offset(specification.offset, "offset")
        if specification.exposure is not None:
            self.log_exposure = self._add_offset(specification.exposure, "exposure")
        assert formulas["formula"].response is not None
        self.response = formulas["formula"].response
        self.add(self.response)
        self.is_matrix = False
        if isinstance(self.table, MatrixTable) and formulas == {"formula": specification.formula}:
            self.variables[MATRIX], self.is_matrix = self.table.variable, True
        self.predictor_nodes = [] if self.is_matrix else [node for f in formulas.values() for node in f.nodes]
        smooths = smooth_nodes(list(formulas.values()), scope.functions) if self.predictor_nodes else []
        if smooths:
            self.predictor_nodes = [node for node in self.predictor_nodes if node not in smooths]
            self.predictor_nodes += [part for node in smooths for part in variables_of(node)]
        for node in (*self.predictor_nodes, *(node for formula in formulas.values() for node in formula.groups)):
            self.add(node)
        self.keep_usable(self._empty_rows(), specification.missing)
        if smooths and self.n:
            self._add_smooths(smooths)

    def _add_smooths(self, smooths: list[Node]) -> None:
        """They learn their knots and centres from the rows that are used, and no others."""
        names = dict.fromkeys(name for node in smooths for name in node.names() if name in self.table)
        used = Table({name: self.table.column(name, self.kept) for name in names}, list(names), self.n)
        scope = Scope(used, self.scope.functions, self.scope.learned)
        scope.frequencies = self.counts()
        self.variables |= {node.text: scope.variable(node) for node in smooths}

    def _add_weights(self, value: Any, argument: str) -> str | None:
        if value is None:
            return None
        name = self.add_argument(value, argument)
        values = self.numbers(name, argument)
        faults = {"cannot be negative": values < 0}
        if argument == "frequencies":
            finite = np.where(np.isfinite(values), values, 0)
            faults["say how often a row occurred, so they must be whole (other numbers go in weights=)"] = ~is_whole(
                finite
            )
        for rule, wrong in faults.items():
            if wrong.any():
                first = int(wrong.argmax())
                raise DataError(
                    f"The {argument} {rule}, but {name} is {label(values[first])} in row {self.row_name(first)}."
                )
        return name

    def _add_clusters(self, value: Any) -> list[list[str]]:
        if isinstance(value, str):
            ways = [list(map(self.add, way)) for way in cluster_columns(value, self.table)]
            if ways[1:] and (self.sampling or self.strata):
                raise FormulaError("A survey's errors come from its first stage of clusters, so name only that one.")
            return ways
        return [] if value is None else [[self.add_argument(value, "cluster")]]

    def _add_offset(self, value: Any, argument: str) -> str:
        if is_expression(value):
            node = as_node(str(value), self.table)
            self.offsets.append(parse_expression(f"log({node.text})") if argument == "exposure" else node)
            return self.add(self.offsets[-1])
        name = self.add_argument(value, argument)
        if argument == "exposure":
            with np.errstate(divide="ignore"):
                logs = np.log(np.maximum(self.numbers(name, argument), 0))
            del self.variables[name]
            self.variables[name := "log(exposure=)"] = logs
        self.offset_arrays.append(name)
        return name

    @property
    def exposure_node(self) -> Node | None:
        """The logarithm of the exposure, unless it was given as an array."""
        return self.nodes.get(self.log_exposure or "")

    def _empty_rows(self) -> dict[str, Mask]:
        given = {"the weight": self.weights, "the frequency": self.frequencies, "the sampling weight": self.sampling}
        empty = {reason: self.numbers(name, "weights") == 0 for reason, name in given.items() if name}
        if isinstance(pair := self.variables[self.response.text], Matrix) and pair.kind == "cbind":
            empty["the number of trials"] = ~pair.rows_where(lambda counts: counts != 0)
        return empty

    def observed(self) -> Observed:
        name, variable = self.response.text, self.variables[self.response.text]
        weights = None if self.weights is None else self.numbers(self.weights, "weights")
        if not isinstance(variable, Matrix):
            values = variable if isinstance(variable, Factor) else np.asarray(variable)
            return Observed(name, values, weights, "column", self.row_name)
        if variable.values.shape[1] == 1:
            return Observed(name, variable.values[:, 0], weights, "column", self.row_name)
        return Observed(name, variable.values, weights, variable.kind, self.row_name)

    def meanings(self) -> dict[str, Meaning]:
        """Of each column that was read. Those of a bare matrix are plain numbers, and are not listed."""
        names = [name for node in self.nodes.values() for name in node.names() if name in self.table]
        if isinstance(self.table, MatrixTable):
            names = self.table.converted
        return {name: Meaning.of(self.table.column(name)) for name in names}

    def counts(self) -> Array | None:
        return None if self.frequencies is None else np.rint(self.numbers(self.frequencies, "frequencies"))

    @property
    def nobs(self) -> int:
        return self.n if (counts := self.counts()) is None else int(counts.sum())

    @property
    def population(self) -> float:
        """The sum of the sampling weights."""
        if self.sampling is None:
            return self.nobs
        return weighted_sum(self.numbers(self.sampling, "sampling_weights"), self.counts(), self.n)

    def cell_factors(self) -> dict[str, Factor]:
        """The strata, the times and the clusters, by name."""
        factors = {}
        for name in filter(None, (self.strata, self.time, *(name for way in self.ways for name in way))):
            if isinstance(variable := self.variables[name], Matrix):
                raise DataError(f"Rows are grouped by one column, not by {name}.")
            if name == self.time and isinstance(variable, Factor) and variable.origin == "text":
                raise DataError(f"The time {name} is text, which has no order. Give it as numbers or dates.")
            try:
                factors[name] = as_factor(variable)
            except DataError as fault:
                raise DataError(f"The values of {name} cannot group the rows: {fault}") from None
        return factors

    def clusters(self) -> Clusters | None:
        return Clusters.of(factors, self.ways, self.strata) if (factors := self.cell_factors()) else None

    @np.errstate(all="ignore")
    def block(
        self, model: Model, clusters: Clusters | None, mean_weight: float = 1.0, *, is_whole_table: bool = True
    ) -> Block:
        """Sampling weights are divided by their `mean_weight`.

        All blocks of one table must be stored alike, so only a whole table can be a small dense one.
        """
        response = model.family.reader.read(self.observed(), model.family)
        offsets, counts, sampling = model.offset_values(self), self.counts(), None
        for name in self.offset_arrays:
            for k, predictor in enumerate(model.predictors):
                if k == 0 or (predictor.follows_exposure and name == self.log_exposure):
                    offsets[k] = self.numbers(name, "offset") + (0.0 if offsets[k] is None else offsets[k])
        response = model.with_exposure(response, self, self.log_exposure)
        if self.sampling is not None:
            sampling = self.numbers(self.sampling, "sampling_weights") / mean_weight
            counts = sampling if counts is None else sampling * counts
        cells = clusters.cells.codes(list(self.cell_factors().values())) if clusters else None
        codes = clusters.main[cells] if clusters and clusters.main is not None else None
        designs, random = model.designs(self, is_whole_table), model.random_design(self)
        return Block(designs, tuple(offsets), response, counts, codes, random=random, cells=cells, sampling=sampling)
