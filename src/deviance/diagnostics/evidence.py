"""The rows that the checks look at, and trial fits of remedies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, Mask, PerRow, per_row, pick
from deviance.data.columns import Column
from deviance.design.matrix import Design
from deviance.errors import DevianceError
from deviance.estimation.rows import Block, RowsInMemory, systematic_sample
from deviance.families.base import Family
from deviance.formula.coding import CodedTerm
from deviance.formula.evaluate import Scope
from deviance.formula.smooths.functions import variables_of
from deviance.formula.syntax import Node
from deviance.inference.fitted import Fitted, fit_model
from deviance.inference.mixed.draws import with_drawn_effects
from deviance.inference.solution import Solution
from deviance.model.frame import Frame
from deviance.variance.random_effects import design_of

SAMPLE_ROWS = 20_000  # tables of up to twice this are taken whole
TRIAL_ROWS = 5_000
FEWEST_TRIAL_GROUPS = 30
MOST_COLUMNS = 120  # further ones are held at their estimates, which makes the tests cautious
SEED = 7_391_845_026  # not one that users choose, or the draws would repeat those that made their data
MOST_LEVELS = 40
MOST_TRIAL_PARAMETERS = 300


@dataclass(frozen=True)
class Effect:
    """A variable that has a term of its own in the main formula."""

    node: Node
    term: CodedTerm
    columns: Array
    contribution: Array  # to the first predictor

    @property
    def name(self) -> str:
        return self.term.label

    @property
    def is_plain(self) -> bool:
        return self.term.shapes[0].labels is None

    @property
    def is_smooth(self) -> bool:
        return self.term.shapes[0].is_smooth

    @property
    def is_curve(self) -> bool:
        """Whether it is a smooth of one number. Its columns are then in order of their roughness."""
        is_single = self.is_smooth and len(variables_of(self.node)) == 1
        return is_single and not any(part.kind == "string" and part.value == "re" for part in self.node.parts)

    @property
    def few_columns(self) -> Array:
        """What stands for the variable in a test that must not have many degrees of freedom."""
        if self.is_smooth:
            return self.columns[:, :3] if self.is_curve else self.contribution[:, None]
        return self.columns if self.columns.shape[1] <= 6 else self.contribution[:, None]


class Evidence:
    """A fit's rows, or a fair sample of them, with their predictors. `counts` says how many rows each stands for."""

    def __init__(self, fitted: Fitted, size: int = SAMPLE_ROWS) -> None:
        self.fitted, self.model, self.family = fitted, fitted.model, fitted.family
        self._size = size // max(len(self.model.predictors) // 3, 1)
        problem = fitted.solution.problem
        source = problem.rows.sample(self._size).whole
        self.block, self.has_case_weights = _with_weights_as_counts(source, self.family)
        self.offset: PerRow = source.offsets[0]  # without any random effects
        self.solution = Solution(replace(problem, rows=RowsInMemory(self.block)), fitted.estimate)
        self.block = fitted.estimate.settle(self.block)
        self.n, self.response = self.block.n, self.block.response
        self.counts = self.block.counts
        self.nobs = float(self.counts.sum())
        self.eta = self.solution.eta(self.block)

    @property
    def is_sample(self) -> bool:
        return self.n < self.fitted.cases.rows.n

    @cached_property
    def positions(self) -> Integers:
        """Among the fitted rows."""
        return (
            np.asarray(systematic_sample(self.fitted.cases.rows.n, self._size)) if self.is_sample else np.arange(self.n)
        )

    def column(self, name: str) -> Column:
        return self.fitted.cases.column(name, self.positions)

    def mean(self, values: PerRow) -> Any:
        return self.counts @ per_row(values, self.n) / self.nobs

    @property
    def mean_leverage(self) -> float:
        return self.fitted.rank / self.fitted.cases.nobs

    @cached_property
    def phi(self) -> float:
        """The dispersion under which the residuals should follow the family's distribution."""
        is_own = self.family.has_likelihood and not self.model.groups
        return self.solution.ml_dispersion if is_own else self.fitted.dispersion

    @cached_property
    def cdf_range(self) -> tuple[Array, Array]:
        below, upto = self.family.cdf_range(self.response, self.eta, self.phi)
        return per_row(below, self.n), per_row(upto, self.n)

    @cached_property
    def information(self) -> dict[tuple[int, int], Array]:
        pairs = self.family.reported_information(self.response, self.eta)
        return {pair: per_row(self.family.weighted(self.response, w), self.n) for pair, w in pairs.items()}

    def evenly(self, size: int) -> Integers:
        """Rows at equal steps through the table, were each repeated as often as it occurred."""
        return np.searchsorted(np.cumsum(self.counts), (np.arange(size) + 0.4999) * self.nobs / size)

    def is_at_limit(self, k: int) -> bool:
        return self.block.push is not None and bool(np.all(self.block.push[k]))

    @cached_property
    def free(self) -> Mask:
        """The parameters whose estimation the tests allow for."""
        free = np.ones(len(self.model.names), dtype=bool)
        most = MOST_COLUMNS // sum(coding is self.model.main for coding in self.model.codings)
        for coding, at in zip(self.model.codings, self.model.slices, strict=True):
            room = most
            for term in coding.terms if coding else ():
                fits = term.stop - term.start <= min(room, MOST_LEVELS)
                free[at][term.start : term.stop] = fits
                room -= fits * (term.stop - term.start)
        return free

    @cached_property
    def designs(self) -> list[Array]:
        """The free columns of each predictor, centred where the model has a constant to absorb that."""
        designs = []
        for predictor, coding, design in zip(
            self.model.predictors, self.model.codings, self.block.restricted(self.free).designs, strict=True
        ):
            columns = design.array()
            if coding and (coding.has_intercept or predictor.constant_in):
                columns[:, int(coding.has_intercept) :] -= self.mean(columns[:, int(coding.has_intercept) :])
            designs.append(columns)
        return designs

    @cached_property
    def effects(self) -> list[Effect]:
        places, beta, effects = np.cumsum(self.free) - 1, self.fitted.estimate.beta, []
        for term in self.model.main.terms:
            at = slice(term.start, term.stop)
            if len(term.variables) == 1 and self.free[at].all() and not self.fitted.estimate.aliased[at].all():
                columns = self.designs[0][:, places[term.start] : places[term.stop - 1] + 1]
                node = self.model.main.formula.variables[term.variables[0]]
                effects.append(Effect(node, term, columns, columns @ beta[at]))
        return effects

    @cached_property
    def replica(self) -> tuple[Block, list[PerRow]]:
        """A few thousand responses drawn from the fitted model, the same at every call, with their predictors."""
        size = 4000
        rows = self.evenly(size)
        response, eta = self.response.rows(rows), [pick(e, rows) for e in self.eta]
        drawn = self.family.distribution(eta, response, self.phi).rvs(size, random_state=np.random.default_rng(SEED))
        return Block((Design.constant(size),), (None,), response.with_y(drawn / response.trials)), eta

    def trial(self, without: Sequence[int] = (), **arguments: Any) -> Evidence | None:
        """The evidence after `update(**arguments)`, from a sample of a large table; None if there is no fit."""
        fitted, table, n = self.fitted, self.fitted.cases.table, self.fitted.cases.rows.n
        if len(self.model.names) > MOST_TRIAL_PARAMETERS:
            return None
        if n > 2 * TRIAL_ROWS or without:
            kept = np.full(table.n_rows, n <= 2 * TRIAL_ROWS)
            kept[fitted.cases.in_table(self._trial_rows)] = True
            kept[list(without)] = False
            arguments["frequencies"] = frequencies_keeping(fitted, kept)
        if self.model.groups:  # Laplace's approximation is enough to choose by
            arguments |= {"method": "ml", "quadrature": 1}
        try:
            return Evidence(with_drawn_effects(fit_model(fitted.specification.updated(**arguments), table), SEED))
        except DevianceError:
            return None

    @cached_property
    def _trial_rows(self) -> Integers:
        """Where there are many small groups, whole ones are taken."""
        rows = self.fitted.solution.source
        if not self.model.groups or (levels := self.model.groups[0].count) * TRIAL_ROWS < FEWEST_TRIAL_GROUPS * rows.n:
            return systematic_sample(rows.n, min(TRIAL_ROWS, rows.n))
        chosen = systematic_sample(levels, min(levels * TRIAL_ROWS // rows.n, levels))
        return np.flatnonzero(np.isin(rows.collect(lambda block: design_of(block).groupings[0].codes), chosen))

    @cached_property
    def baseline(self) -> Evidence:
        """This model on the rows of the trials, so that their likelihoods compare."""
        return (self.trial() if self.fitted.cases.rows.n > 2 * TRIAL_ROWS or self.model.groups else None) or self

    @cached_property
    def loglik(self) -> float:
        return self.fitted.loglik if self.model.groups else self.solution.loglik


def _with_weights_as_counts(block: Block, family: Family) -> tuple[Block, bool]:
    """Weights that multiply a row's log-likelihood may count rows, or may come from a survey.

    Scaled to Kish's effective number of rows, they give tests that hold either way.
    """
    response, repeats = block.response, family.repeats(block.response)
    if not np.ndim(repeats) or (repeats == 1).all():
        return block, False
    counts = block.counts * repeats
    counts = counts * block.total(repeats) / block.total(repeats * repeats)
    return replace(block, response=replace(response, weights=response.weight / repeats), frequencies=counts), True


def frequencies_keeping(fitted: Fitted, kept: Mask) -> Array:
    """The fit's frequencies, with zero for the rows of the table that are not `kept`."""
    if (given := fitted.specification.frequencies) is None:
        return kept.astype(float)
    frame = Frame(Scope(fitted.cases.table, fitted.model.functions))
    return np.where(kept, frame.numbers(frame.add_argument(given, "frequencies"), "frequencies"), 0.0)
