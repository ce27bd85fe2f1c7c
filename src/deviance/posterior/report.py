"""A posterior as one page."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from matplotlib.figure import Figure

from deviance.errors import NotDefinedError
from deviance.posterior.comparison import Loo
from deviance.present.checks import Checks
from deviance.present.equation import Equation
from deviance.present.page import Facts, Page, Picture, Section, Table
from deviance.present.sentences import Description
from deviance.present.summary import Summary


def page(
    formula: str,
    summary: Summary,
    description: Description,
    equation: Equation,
    checks: Checks,
    loo: Loo,
    plot: Callable[[], Figure],
    plot_check: Callable[[], Figure],
) -> Page:
    replicates = []
    with suppress(NotDefinedError):  # the checks give the reason
        replicates = [Picture.of(plot_check, "Where the model fits, the data look like its replicates.")]
    chains = Picture.of(plot, "Marginal posteriors, and the chains: they should look like one flat band.")
    symbols = Table(equation.key(), "The symbols of the equation.", 2)
    table = Table(summary.coefficients, "The posterior, with equal-tailed credible intervals.")
    sections = [
        Section("Findings", [description.results, checks.headline]),
        Section("Model", [Facts(summary.setup), description.methods, equation, symbols]),
        Section("Posterior", [table, " ".join(summary.notes), chains]),
        Section("Checks", [*checks.verdicts(), *checks.notes, *replicates]),
        Section("Prediction", [" ".join(repr(loo).split())]),
    ]
    return Page(summary.title, formula, sections)
