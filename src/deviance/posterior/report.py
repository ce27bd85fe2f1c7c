"""A posterior as one page."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from deviance.errors import NotDefinedError
from deviance.present.page import Facts, Page, Picture, Section, Table

if TYPE_CHECKING:
    from deviance.posterior.front import Posterior


def page(posterior: Posterior) -> Page:
    summary, description, equation = posterior.summary(), posterior.describe(), posterior.equation()
    checks, loo = posterior.check(), posterior._loo
    replicates = []
    with suppress(NotDefinedError):  # the checks give the reason
        replicates = [Picture.of(posterior.plot_check, "Where the model fits, the data look like its replicates.")]
    chains = Picture.of(posterior.plot, "Marginal posteriors, and the chains: they should look like one flat band.")
    symbols = Table(equation.key(), "The symbols of the equation.", 2)
    table = Table(summary.coefficients, "The posterior, with equal-tailed credible intervals.")
    sections = [
        Section("Findings", [description.results, checks.headline]),
        Section("Model", [Facts(summary.setup), description.methods, equation, symbols]),
        Section("Posterior", [table, " ".join(summary.notes), chains]),
        Section("Checks", [*checks.verdicts(), *checks.notes, *replicates]),
        Section("Prediction", [" ".join(repr(loo).split())]),
    ]
    return Page(summary.title, posterior.formula, sections)
