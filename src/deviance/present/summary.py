"""The summary of a fit: what it says, and that as text or HTML."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from deviance.diagnostics.dispersion import overdispersion_notice
from deviance.errors import counted, listed
from deviance.families.base import Family
from deviance.families.support import COUNTS
from deviance.inference import wald
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood import goodness
from deviance.inference.mixed.shares import Shares
from deviance.inference.testing.tests import Highlights
from deviance.model.cases import Cases
from deviance.model.model import Model
from deviance.model.specification import PART_ARGUMENTS, Specification
from deviance.present.grouped import component_rows, method_of
from deviance.present.robust import robust_errors, robust_notes
from deviance.present.smooths import smooth_rows
from deviance.present.testing import p_equals, phrase
from deviance.present.text import aligned, number, pvalue, wrapped

MOST_COEFFICIENTS = 100
FEW_GROUPS = 5


@dataclass(frozen=True, repr=False)
class Summary:
    title: str
    setup: list[tuple[str, str]]
    coefficients: list[list[str]]  # the first row is the heading
    measures: list[tuple[str, str]]
    notes: list[str]
    components: Sequence[list[str]] = ()  # of the random effects or the smooths, under a heading

    def __str__(self) -> str:
        width = max(len(name) for name, _ in self.setup + self.measures) + 2
        setup, measures = (
            [wrapped(text, name.ljust(width)) for name, text in facts] for facts in (self.setup, self.measures)
        )
        sections = [
            [self.title, *setup],
            aligned(self.coefficients),
            aligned(self.components),
            measures,
            [wrapped(note, "- ") for note in self.notes],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self.html()

    def html(self) -> str:
        def row(cells: list[str] | tuple[str, str], tag: str = "td", side: str = "right") -> str:
            name, *rest = map(escape, cells)
            others = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{name}</th>{others}</tr>'

        setup, measures = ("".join(row(fact, side="left") for fact in facts) for facts in (self.setup, self.measures))
        tables = "".join(
            f"<table><thead>{row(heading, 'th')}</thead><tbody>{''.join(map(row, body))}</tbody></table>"
            for heading, *body in filter(None, (self.coefficients, self.components))
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        # The classes keep a notebook from reading a $ in a name as mathematics.
        return (
            f'<div class="deviance tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.title)}</strong></p>'
            f"<table>{setup}</table>{tables}"
            f"<table>{measures}</table><ul>{notes}</ul></div>"
        )


def summarize(fitted: Fitted, null: goodness.NullModel, findings: Findings, shares: Shares | None) -> Summary:
    """There are `shares` of the variance if there are random effects."""
    highlights = Highlights(fitted, null)
    return Summary(
        title(fitted.family)
        + ", with Firth's penalty" * (fitted.specification.method == "firth")
        + ", with random effects" * bool(shares),
        list(setup_facts(fitted.specification, fitted.cases)),
        _coefficients(fitted),
        list(_measures(fitted, null, highlights, shares)),
        list(_notes(fitted, findings, highlights)),
        component_rows(fitted) if shares else smooth_rows(fitted),
    )


def title(family: Family) -> str:
    return f"{family.title[0].upper()}{family.title[1:]} model, {family.link.name} link"


def setup_facts(specification: Specification, cases: Cases) -> Iterator[tuple[str, str]]:
    formula = specification.formula if isinstance(specification.formula, str) else str(specification.formula)
    yield "Formula", " ".join(formula.split()) if len(formula) < 1000 else formula[:300] + " ..."
    for argument in (*PART_ARGUMENTS, "offset", "exposure", "weights", "frequencies", "sampling_weights"):
        if (value := getattr(specification, argument)) is not None:
            yield (
                argument.replace("_", " ").capitalize(),
                str(value) if isinstance(value, str | int | float) else "an array",
            )
    rows = f"{cases.rows.n:,}" + (
        f", which stand for {cases.nobs:,} observations" if cases.nobs != cases.rows.n else ""
    )
    reasons = [f"{count:,} where {reason} is zero" for reason, count in cases.dropped.empty.items() if count]
    if cases.dropped.missing:
        columns = listed(f"{name} in {count:,}" for name, count in cases.dropped.missing_by_variable.items())
        reasons.insert(0, f"{cases.dropped.missing:,} with missing values ({columns})")
    yield "Rows", f"{rows}; dropped {listed(reasons)}" if reasons else rows


def _coefficients(fitted: Fitted) -> list[list[str]]:
    estimate, statistics = fitted.estimate, wald.statistics(fitted)
    columns = [estimate.coefficients, fitted.standard_errors, *wald.limits(fitted, 0.95)]
    pvalues, shown, df = wald.pvalues(fitted), np.flatnonzero(fitted.model.is_coefficient), fitted.coefficient_df
    test = ["df", "t"] if np.ndim(df) else ["z" if np.isinf(df) else "t"]
    rows = [["", "estimate", "std. error", "95% lower", "95% upper", *test, "p"]]
    for j in shown[:MOST_COEFFICIENTS]:
        cells = [
            *(number(column[j]) for column in columns),
            *([f"{df[j]:,.1f}"] if np.ndim(df) else []),
            f"{statistics[j]:.2f}" if abs(statistics[j]) < 1e9 else number(statistics[j]),
            pvalue(pvalues[j]),
        ]
        if not np.isfinite(fitted.standard_errors[j]):
            cells = [
                "aliased" if estimate.aliased[j] else "undefined" if np.isnan(columns[0][j]) else cells[0],
                *[""] * (len(cells) - 1),
            ]
        rows.append([fitted.model.names[j], *cells])
    if len(shown) > MOST_COEFFICIENTS:
        rows.append([f"... {len(shown) - MOST_COEFFICIENTS:,} more in table()", *[""] * (len(rows[0]) - 1)])
    return rows


def _measures(
    fitted: Fitted, null: goodness.NullModel, highlights: Highlights, shares: Shares | None
) -> Iterator[tuple[str, str]]:
    family = fitted.family
    for name, (value, se) in fitted.family_parameters().items():
        status = (
            "given"
            if name in family.fixed_parameters
            else "on its boundary"
            if np.isnan(se)
            else f"std. error {number(se)}"
        )
        yield name.capitalize(), f"{number(value)} ({status})"
    yield from _of_mixed(fitted, shares) if shares else _of_deviance(fitted, null, highlights)
    if family.has_likelihood and fitted.specification.sampling_weights is None:
        k, n, loglik = fitted.n_params, fitted.cases.nobs, fitted.loglik
        yield "Log-likelihood", f"{loglik:.2f}{' (REML)' * fitted.is_reml} with {counted(k, 'parameter')}"
        criteria = goodness.aic(loglik, k), goodness.aicc(loglik, k, n), goodness.bic(loglik, k, n)
        yield "AIC, AICc, BIC", ", ".join(f"{value:.2f}" for value in criteria)
    yield "Standard errors", f"{_kind_of_errors(fitted)}; Wald intervals and tests"


def _of_mixed(fitted: Fitted, shares: Shares) -> Iterator[tuple[str, str]]:
    if fitted.family.dispersion is None and not fitted.family.is_quadratic:
        yield "Dispersion", number(fitted.dispersion)
    if np.isfinite(shares.icc):
        yield "ICC", f"{shares.icc:.3f} of the unexplained variance is between groups"
    if np.isfinite(shares.r2["marginal"]):
        yield (
            "R²",
            f"{shares.r2['marginal']:.3f} for the fixed effects, {shares.r2['conditional']:.3f} with the random ones",
        )
    yield "Method", method_of(fitted)


def _of_deviance(fitted: Fitted, null: goodness.NullModel, highlights: Highlights) -> Iterator[tuple[str, str]]:
    explained = goodness.deviance_explained(fitted, null)
    if fitted.family.is_quadratic and fitted.family.dispersion is None:
        yield "Residual SD", f"{number(np.sqrt(fitted.dispersion))}, for a dispersion of {number(fitted.dispersion)}"
        if np.isfinite(explained):
            yield "R²", f"{explained + 1e-12:.4f}; adjusted R² {goodness.adjusted_r_squared(fitted, null) + 1e-12:.4f}"
    elif fitted.family.dispersion is None:
        yield "Dispersion", f"{number(fitted.dispersion)} (Pearson's estimate)"
    yield "Deviance", f"{number(fitted.deviance, 5)} on {counted(fitted.df_residual, 'degree')} of freedom"
    if np.isfinite(explained):
        yield (
            "Null deviance",
            f"{number(null.deviance, 5)} on {null.df_residual:,}; the model explains {explained + 1e-12:.1%} of it",
        )
    if np.isfinite((whole := highlights.whole_model()).pvalue):
        yield "Against the null", phrase(whole, highlights.test)


def _kind_of_errors(fitted: Fitted) -> str:
    phi = fitted.family.dispersion
    if fitted.robust:
        return robust_errors(fitted)
    if fitted.covariance_errors is not None:
        return "model-based, with Satterthwaite's degrees of freedom"
    if len(fitted.model.codings) > 1 or fitted.model.groups:
        return "model-based"
    return f"model-based, with the dispersion {'estimated' if phi is None else f'fixed at {phi:.4g}'}"


def _notes(fitted: Fitted, findings: Findings, highlights: Highlights) -> Iterator[str]:
    model, family = fitted.model, fitted.family
    if findings.separation:
        yield findings.separation
    yield from findings.boundaries
    if notice := overdispersion_notice(fitted):
        yield notice
    if collapsed := highlights.collapsed():
        tests = listed(f"{name} ({p_equals(p)})" for name, p in collapsed.items())
        yield (
            f"The likelihood-ratio test is far stronger than Wald's above for {tests}. So large an effect inflates its "
            "own standard error (the Hauck-Donner effect). Use anova() and confint()."
        )
    yield from robust_notes(fitted)
    for groups in (groups for groups in model.groups if groups.count < FEW_GROUPS):
        yield (
            f"With only {groups.count} levels of {groups.name}, their variance is poorly known. See confint(), and "
            f"consider {groups.name} as a fixed factor."
        )
    if findings.aliased:
        yield f"Not estimated, being combinations of earlier columns (aliased): {listed(findings.aliased)}."
    if family.dispersion is None and not fitted.df_residual:
        yield "There are as many coefficients as rows, so the dispersion and standard errors cannot be estimated."
    elif family.dispersion is None and _is_exact(fitted):
        yield "The model fits the rows exactly, so the standard errors and tests show only rounding."
    if fitted.specification.has_default_family and (hint := _family_hint(fitted)):
        yield hint
    yield from model_notes(model, fitted.cases)


def model_notes(model: Model, cases: Cases) -> Iterator[str]:
    """How to read the coefficients, however they were estimated."""
    family = model.family
    yield from model.cautions
    yield from cases.dropped.outside_bands()
    if times := [name for name, meaning in model.meanings.items() if meaning.kind in ("dates", "durations")]:
        yield f"Dates and times ({listed(times)}) are counted in days, dates from 1970-01-01: a slope is per day."
    if cases.rows.pool.response.exposure is not None:
        yield "The exposure also weighs the rows: the coefficients are those of the rate, weighted by its exposure."
    if model.exposure and any(model.exposure in model.offset_nodes(k) for k in range(1, len(model.codings))):
        yield "The log of the exposure is also an offset of the hurdle part, so its odds are per unit of exposure."
    yield from family.reader.notes(model.response)
    terms = [term for coding in model.codings if coding for term in coding.terms]
    baselines = {
        s.name: s.labels[0]
        for term in terms
        for s, skip in zip(term.shapes, term.skips, strict=True)
        if skip and s.labels
    }
    if baselines:
        levels = listed((f"{name} = {level}" for name, level in baselines.items()), 20)
        yield f"Baseline level{'s' * (len(baselines) > 1)}: {levels}."
    if family.link.is_decreasing:
        yield f"Under the {family.link.name} link, a positive coefficient lowers the mean."
    yield from (p.effect for p, coding in zip(model.predictors, model.codings, strict=True) if coding and p.effect)


def _is_exact(fitted: Fitted) -> bool:
    """Whether the Pearson residuals are no larger than the rounding of the response."""
    pool, family = fitted.solution.rows.pool, fitted.family
    with np.errstate(all="ignore"):
        variance = family.variance(fitted.solution.eta(pool), pool.response)
        return bool(fitted.dispersion <= 1e-28 * np.median(pool.response.weight * pool.response.y**2 / variance))


def _family_hint(fitted: Fitted) -> str | None:
    def kinds(y: np.ndarray) -> tuple[bool, bool, float]:
        return bool(((y == 0) | (y == 1)).all()), bool(COUNTS.allows(y).all()), y.min()

    binary, counts, least = zip(*fitted.solution.rows.each(lambda block: kinds(block.response.y)), strict=True)
    lead = f"No family was given, so this is a Gaussian model, but {fitted.model.response} holds only"
    if all(binary):
        return f'{lead} 0 and 1. For a logistic regression, use family="binomial".'
    if all(counts) and min(least) < 50:
        return f'{lead} whole numbers. If they are counts, use family="poisson" or "negative_binomial".'
    return None
