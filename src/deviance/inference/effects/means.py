"""Marginal means, and contrasts between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from propcache.api import cached_property
from scipy import sparse

from deviance.data.levels import label
from deviance.errors import FormulaError, NotDefinedError, counted, require_choice, warn
from deviance.families.links import IDENTITY, LOG, LOGIT, UNIT, BaseLink
from deviance.inference.effects import comparisons
from deviance.inference.effects.comparisons import Comparisons
from deviance.inference.effects.derived import Columns, Derived, Effects, Subject
from deviance.inference.effects.grid import reference_grid
from deviance.inference.effects.letters import letters
from deviance.inference.effects.multiplicity import Adjustment
from deviance.inference.effects.outcome import Outcome
from deviance.inference.effects.scenario import Choices, Scenario
from deviance.inference.effects.standardized import standardized

_MEASURES = {"difference": IDENTITY, "ratio": LOG, "odds_ratio": LOGIT}


@dataclass(frozen=True)
class Question:
    """About the combinations of the variables in `names`, within each combination of those in `by`.

    If there is a `slope`, it is about the derivative by that column.
    """

    subject: Subject
    names: Sequence[str]
    by: Sequence[str] = ()
    at: Mapping[str, Any] | None = None
    over: str = "grid"
    scale: str = "response"
    slope: str | None = None
    carries_back: bool = True

    @cached_property
    def choices(self) -> Choices:
        return Choices.of(self.subject.variables, [*self.names, *self.by], self.at)

    @cached_property
    def scenario(self) -> Scenario:
        require_choice("over", self.over, ("grid", "rows"))
        if self.over == "grid":
            return reference_grid(self.subject.variables, self.choices, self.slope)
        return standardized(self.subject.variables, self.choices, self.by, self.slope)

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome.of(self.subject.variables.model, self.scale, self.scenario.log_exposure, self.carries_back)

    @property
    def levels(self) -> list[list[str]]:
        return [list(map(label, values.labels)) for values in self.choices.focal.values()][: len(self.names)]

    @property
    def groups(self) -> list[str]:
        return [" ".join(reversed(key)) for key in product(*reversed(self.levels))]

    def averages(self, link: BaseLink) -> Derived:
        """The link of a single row's mean is its predictor, which keeps more digits."""
        if self.scenario.is_one_row_each and self.outcome.link and self.outcome.link.is_same(link):
            return self.subject.averages(self.scenario, self.outcome.linear(), IDENTITY)
        return self.subject.averages(self.scenario, self.outcome, link)

    def notes(self, columns: Columns) -> list[str]:
        if count := int(np.isnan(columns["estimate"]).sum()):
            warn(f"The fitted data cannot determine {counted(count, 'estimate')}, shown as NaN. The notes say why.")
        notes = [*self.scenario.notes, *filter(None, [self.outcome.note])]
        return notes + missing_notes(columns, self.over == "grid" and bool(self.scenario.averaged))


def missing_notes(columns: Columns, is_averaged: bool = False) -> list[str]:
    is_unknown = np.isnan(columns["estimate"])
    unknown = (
        "An estimate is NaN where the data do not determine it: it rests on a cell without rows, on coefficients that "
        "are aliased or have no finite estimate, or on a mean outside its range."
    ) + ' Try over="rows", or choose levels with at=.' * is_averaged
    untested = "A standard error is NaN at a limit with no finite estimate, or if the model fits the clusters exactly."
    return [unknown] * bool(is_unknown.any()) + [untested] * bool((np.isnan(columns["se"]) & ~is_unknown).any())


def means(question: Question, level: float, with_letters: bool = False) -> Effects:
    outcome = question.outcome
    link = outcome.link if outcome.link and question.scenario.is_one_row_each else outcome.unbounded
    columns = question.averages(link).intervals(link, level)
    notes = question.notes(columns)
    if with_letters:
        columns["letters"] = _letters(question, columns, level)
        notes.append(f"Means that share a letter do not differ by Tukey's test at the {1 - level:.3g} level.")
    return Effects(outcome.model.by_category(question.scenario.index, outcome.categories), columns, notes)


def _letters(question: Question, columns: Columns, level: float) -> Any:
    if not question.subject.has_tests:
        raise NotDefinedError("Letters summarize tests, and a posterior has none. Use contrasts().")
    count, width = len(question.groups), len(question.outcome.categories) or 1
    pvalues, pairs = contrasts(question, level=level).columns["pvalue"], np.transpose(np.triu_indices(count, 1))
    testable = np.where(np.isnan(columns["se"]), np.nan, columns["estimate"])
    estimates = testable.reshape(-1, count, width).transpose(0, 2, 1).reshape(-1, count)
    families = zip(estimates, pvalues.reshape(len(estimates), -1), strict=True)
    found = [letters(own, map(tuple, pairs[p < 1 - level].tolist())) for own, p in families]
    return np.array(found, dtype=object).reshape(-1, width, count).transpose(0, 2, 1).ravel()


def contrasts(
    question: Question,
    *,
    among: str | Mapping[str, Any] = "pairs",
    control: Any = None,
    interaction: bool = False,
    adjust: str | None = None,
    measure: str | None = None,
    level: float = 0.95,
) -> Effects:
    """Each combination of `by`, and each category of the response, is adjusted by itself."""
    groups, outcome = question.groups, question.outcome
    if len(groups) < 2 or (interaction and min(map(len, question.levels)) < 2):
        raise NotDefinedError(f"A contrast needs two values or more of {' and '.join(question.names) or 'a variable'}.")
    chosen = _measure(outcome, measure)
    found = _comparisons(question, among, control, interaction, " - " if chosen == "difference" else " / ")
    if not found.sum_to_zero and measure not in (None, "difference"):
        raise NotDefinedError(f"Only weights that sum to zero give a {measure}. These give a weighted sum of means.")
    chosen = chosen if found.sum_to_zero else "difference"
    default = "dunnett" if control is not None else "tukey" if among == "pairs" and not interaction else "holm"
    adjustment = Adjustment.of(adjust, default, len(found.names), len(groups) if found.are_pairs else None)
    columns = compared(question, found, _MEASURES[chosen]).tests(
        IDENTITY if chosen == "difference" else LOG, level, adjustment
    )
    what = f"{chosen.replace('_', ' ').capitalize()}s{' on the link scale' * outcome.is_link_scale}."
    notes = [what if found.sum_to_zero else "Weighted sums.", *question.notes(columns)]
    notes += ["The levels are taken as equally spaced."] * (among == "polynomial")
    notes += [adjustment.note] * (len(found.names) > 1 and question.subject.has_tests)
    return Effects(_index(question, found.labels(" - " if chosen == "difference" else " / ")), columns, notes)


def compared(question: Question, found: Comparisons, link: BaseLink) -> Derived:
    """The contrasts vary fastest, then the outcome's columns, and then the combinations of `by`."""
    weights, width = found.weights, len(question.outcome.categories) or 1
    if width > 1:
        weights = sparse.vstack([sparse.kron(weights, sparse.csr_array(unit[None]), "csr") for unit in np.eye(width)])
    if (count := prod(question.scenario.sizes[len(question.names) :])) > 1:
        weights = sparse.kron(sparse.eye_array(count), weights, "csr")
    return question.averages(link).combined(sparse.csr_array(weights))


def _comparisons(question: Question, among: Any, control: Any, interaction: bool, sign: str) -> Comparisons:
    if control is not None and (among != "pairs" or interaction):
        raise FormulaError("control= compares each group with one, so it does not go with among= or interaction=.")
    if control is not None:
        return comparisons.against_control(question.groups, control)
    if not interaction:
        return comparisons.among_groups(question.groups, among)
    if len(question.names) < 2 or not isinstance(among, str):
        raise FormulaError(
            'interaction=True needs two variables or more, as in ["a", "b"], and no weights of your own.'
        )
    return comparisons.interactions([comparisons.among_groups(levels, among) for levels in question.levels], sign)


def _measure(outcome: Outcome, measure: str | None) -> str:
    require_choice("measure", measure, (None, *_MEASURES))
    family = outcome.model.family
    if outcome.is_link_scale and measure not in (None, "difference"):
        raise NotDefinedError(f'On the link scale there are only differences. For a {measure}, use scale="response".')
    if measure == "odds_ratio" and outcome.range != UNIT:
        raise NotDefinedError(f'The mean of a {family.title} model is no probability, so it has no odds. Use "ratio".')
    return measure or (outcome.link or family.link).effect or "difference"


def _index(question: Question, labels: list[str]) -> pd.Index:
    within = dict(list(question.choices.focal.items())[len(question.names) :])
    if categories := question.outcome.categories:
        within_levels = [categories, *(values.labels for values in within.values())]
    else:
        within_levels = [values.labels for values in within.values()]
    if not within_levels:
        return pd.Index(labels, name="contrast")
    keys = [key[::-1] for key in product(*within_levels[::-1], labels)]
    if categories:
        keys = [(contrast, *rest, category) for contrast, category, *rest in keys]
    return pd.MultiIndex.from_tuples(
        keys, names=["contrast", *within, *[question.outcome.model.response] * bool(categories)]
    )
