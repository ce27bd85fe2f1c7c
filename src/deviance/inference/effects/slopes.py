"""Slopes of the mean, and average marginal effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from deviance.data.levels import label
from deviance.errors import NotDefinedError, listed
from deviance.families.links import IDENTITY
from deviance.inference.effects import comparisons
from deviance.inference.effects.derived import Columns, Effects, Subject
from deviance.inference.effects.means import Question, compared, missing_notes
from deviance.inference.effects.outcome import Outcome
from deviance.inference.progress import tracked

MOST_LEVELS = 100  # of a factor that is not asked for by name


def slopes(
    subject: Subject, name: str, by: Sequence[str], at: Mapping[str, Any] | None, over: str, scale: str, level: float
) -> Effects:
    """Several values of the variable itself in `at` get a row each."""
    variables = subject.variables
    if (role := variables.summary(name := variables.resolved(name)).role) != "number":
        cause = "is a factor" if role == "factor" else "enters the formula only in steps"
        raise NotDefinedError(f"{name} {cause}, so it has no slope. Use contrasts({name!r}).")
    if isinstance(at, Mapping) and np.size(at.get(name, 0)) > 1 and name not in by:
        by = [name, *by]
    question = Question(subject, (), by, at, over, scale, name, carries_back=False)
    columns = question.averages(IDENTITY).tests(IDENTITY, level)
    notes = [f"Slopes of the {'linear predictor' if scale == 'link' else 'mean'} by {name}.", *question.notes(columns)]
    notes += ["The jumps at its steps are no part of the slope."] * bool(variables.steps(name))
    index = question.scenario.index if by else pd.Index([name], name="variable")
    return Effects(variables.model.by_category(index, question.outcome.categories), columns, notes)


def marginal_effects(subject: Subject, names: Sequence[str] | None = None, level: float = 0.95) -> Effects:
    """The slope of the mean by each numeric variable, and its change from each factor's first level.

    Both are averaged over the fitted rows. A variable of only 0 and 1 counts as a factor, and so does a code.
    """
    variables = subject.variables
    chosen = variables.names if names is None else list(map(variables.resolved, names))
    summaries = {name: variables.summary(name) for name in chosen}
    stepped = [name for name, own in summaries.items() if own.role == "step" and not _is_code(subject, name)]
    large = [name for name, own in summaries.items() if not names and own.groups and own.groups.labels[MOST_LEVELS:]]
    kept = [name for name in summaries if name not in stepped and name not in large]
    found = tracked(lambda name: _effects(subject, name, level), kept, "Marginal effects", variables.rows.n)
    outcome, labels = Outcome.of(variables.model, "response", None), [text for own, _ in found for text in own]
    headings = found[0][1] if found else ("estimate", "se", "statistic", "pvalue", "lower", "upper")
    columns = {heading: np.concatenate([[], *(own[heading] for _, own in found)]) for heading in headings}
    notes = [f"{name} is left out: the formula cuts it into steps, which have no slope." for name in stepped]
    if large := [name for name in large if name not in stepped]:
        notes.append(f"Left out for having over {MOST_LEVELS} levels: {listed(large)}. Name such a factor to get it.")
    notes += ["Random effects are at zero, as in a typical group."] * bool(variables.model.groups)
    notes += [*filter(None, [outcome.note]), *missing_notes(columns)]
    return Effects(variables.model.by_category(pd.Index(labels, name="variable"), outcome.categories), columns, notes)


def _is_code(subject: Subject, name: str) -> bool:
    """Whether each of its steps is a single value, as for `sex == 2`."""
    groups, column = subject.variables.summary(name).groups, np.asarray(subject.variables.column(name))
    return groups is not None and bool(np.isin(column, np.asarray(groups.column)).all())


def _effects(subject: Subject, name: str, level: float) -> tuple[list[str], Columns]:
    summary = subject.variables.summary(name)
    is_binary = summary.role != "factor" and summary.groups is not None and summary.groups.labels == [0, 1]
    if summary.role == "number" and not is_binary:
        question = Question(subject, (), over="rows", slope=name, carries_back=False)
        return [name], question.averages(IDENTITY).tests(IDENTITY, level)
    question = Question(subject, [name], over="rows", carries_back=False)
    first, *others = question.groups
    columns = compared(question, comparisons.against_control(question.groups, first), IDENTITY).tests(IDENTITY, level)
    by_level = {heading: np.reshape(column, (-1, len(others) or 1)).T.ravel() for heading, column in columns.items()}
    return [name] if is_binary else [f"{name}[{label(other)}]" for other in others], by_level
