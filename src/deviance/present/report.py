"""The report of a fit: verdicts, the model, its effects, its diagnostics and the methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from deviance.data.levels import label
from deviance.errors import DataError, NotDefinedError, collected_warnings
from deviance.inference.effects.variables import Variables, shown
from deviance.inference.fitted import Fitted
from deviance.present.checks import Checks
from deviance.present.description import wald_estimates
from deviance.present.equation import Equation
from deviance.present.page import Facts, Item, Page, Picture, Section, Table
from deviance.present.plots.coefficients import coefficient_figure
from deviance.present.plots.effects import effects_figure
from deviance.present.plots.random_effects import random_effects_figure
from deviance.present.plots.residuals import diagnostic_figure, row_labels
from deviance.present.sentences import Description
from deviance.present.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 10_000


def report_of(
    fitted: Fitted, summary: Summary, checks: Checks, equation: Equation, description: Description, rows: bool
) -> Page:
    symbols = dict(zip(equation.symbols["name"], equation.symbols.index, strict=True))
    heading, *body = summary.coefficients
    coefficients = [["", "coefficient", *heading[1:]], *([symbols.get(row[0], ""), *row] for row in body)]
    sections = [
        Section("Verdicts", [checks.headline, *checks.verdicts(), *checks.notes]),
        Section("Model", [equation, Facts([*summary.setup[1:], *summary.measures])]),
        Section(
            "Effects",
            [
                description.results,
                Table(coefficients, "The coefficients on the scale of the link, with Wald intervals and tests.", 2),
                *([Table(list(summary.components), "The smooth terms.")] if fitted.model.smooths else []),
                " ".join(summary.notes),
                *_picture(lambda: coefficient_figure(fitted.model, wald_estimates(fitted, 0.95))),
                *_picture(lambda: effects_figure(fitted)),
            ],
        ),
        *([Section("Random effects", _random_effects(fitted, summary))] if fitted.model.groups else []),
        Section("Diagnostics", _picture(lambda: diagnostic_figure(fitted))),
        Section("Methods", [description.methods]),
        *([Section("Data", [_rows(fitted)])] if rows else []),
    ]
    return Page(summary.title, summary.setup[0][1], sections)


def _random_effects(fitted: Fitted, summary: Summary) -> list[Item]:
    table = Table(
        list(summary.components), "Their standard deviations on the scale of the link, and their correlations."
    )
    return [table, *_picture(lambda: random_effects_figure(fitted))]


def _picture(draw: Callable[[], tuple[Figure, str]]) -> list[Item]:
    """A figure that has no meaning for this model gives way to the reason."""
    try:
        with collected_warnings():  # gaps in a curve speak for themselves
            return [Picture.captioned(draw)]
    except (NotDefinedError, DataError) as reason:
        return [f"A figure is left out. {reason}"]


def _rows(fitted: Fitted) -> Table:
    variables, cases, model = Variables(fitted.model, fitted.cases), fitted.cases, fitted.model
    response = [model.main.formula.response] if model.main.formula.response else []
    names = variables.read_by(*response, *variables.nodes.values(), *model.nodes)
    first = np.arange(min(cases.rows.n, MOST_ROWS))
    columns = [row_labels(fitted, first), *(shown(cases.column(name, first)) for name in names)]
    caption = (
        "The fitted rows." if len(first) == cases.rows.n else f"The first {len(first):,} of {cases.rows.n:,} rows."
    )
    return Table([["row", *names], *([label(cell) for cell in row] for row in zip(*columns, strict=True))], caption)
