"""Random effects in words and as a table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deviance.errors import listed
from deviance.estimation.mixed.effects import RandomEffects
from deviance.inference.mixed.components import component_values, components, fitted_terms, random_of
from deviance.inference.mixed.shares import Shares
from deviance.inference.results import Results
from deviance.present.text import number


def method_of(results: Results) -> str:
    random: RandomEffects = random_of(results)
    if results.family.is_quadratic:
        return "restricted maximum likelihood (REML)" if random.is_restricted else "maximum likelihood"
    how = "Laplace's approximation" if random.points == 1 else f"adaptive quadrature on {random.points} points"
    return f"maximum likelihood, with {how}"


def component_rows(results: Results) -> list[list[str]]:
    """Under a heading: each effect's standard deviation, and its correlations with those above it."""
    values, terms, rows, last = component_values(results), fitted_terms(results), [], ""
    cells = {(each.term, each.j, each.k): values[each.name] for each in components(results)}
    for i, (groups, effects, _) in enumerate(terms):
        for k, name in enumerate(effects.names):
            correlations = "  ".join("" if np.isnan(r := cells[i, j, k]) else _correlation(r) for j in range(k))
            rows.append(
                [
                    f"{name} | {groups.name}",
                    f"{groups.count:,}" * (groups.name != last),
                    number(cells[i, k, k]),
                    correlations,
                ]
            )
            last = groups.name
    if results.family.is_quadratic:
        rows.append(["Residual", "", number(np.sqrt(results.dispersion)), ""])
    width = 4 if any(row[-1].strip() for row in rows) else 3
    return [row[:width] for row in (["Random effects", "groups", "std. dev.", "correlation"], *rows)]


def _correlation(value: float) -> str:
    """Only an exact 1 shows as one."""
    return next((text for digits in range(2, 12) if abs(float(text := f"{value:.{digits}f}")) < 1), f"{value:g}")


def method_sentence(results: Results) -> str:
    phrases = []
    for groups in results.model.groups:
        phrases.append(f"{listed(groups.names)} by {groups.name} ({groups.count:,} levels)")
    return f"It had normal random effects for {'; and for '.join(phrases)}."


def result_sentences(results: Results, shares: Shares) -> Iterator[str]:
    values, terms = component_values(results), fitted_terms(results)
    scale = "" if results.family.link.effect == "difference" else ", on the link scale,"
    for groups in results.model.groups:
        own = (each for each in components(results) if terms[each.term].groups is groups and each.j == each.k)
        sizes = listed(f"{number(values[each.name], 3)} for {terms[each.term].effects.names[each.j]}" for each in own)
        yield f"Between levels of {groups.name}, the standard deviation{scale} is {sizes}."
    if np.isfinite(shares.r2["marginal"]):
        yield (
            f"The fixed effects account for {shares.r2['marginal']:.1%} of the variance, and with the random effects "
            f"for {shares.r2['conditional']:.1%} (Nakagawa's R²). The intraclass correlation is {shares.icc:.2f}."
        )
    if results.family.link.effect != "difference":
        yield "The effects above compare rows within a group, or in groups with the same random effects."
