"""The methods and the results of a fit, as they would stand in a paper."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deviance import __version__
from deviance.diagnostics.dispersion import overdispersion_notice
from deviance.errors import DevianceError, NotDefinedError, counted, listed
from deviance.inference import wald
from deviance.inference.effects.linearized import Estimated
from deviance.inference.effects.slopes import marginal_effects
from deviance.inference.effects.variables import Variables
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood import goodness
from deviance.inference.mixed.shares import Shares
from deviance.inference.results import Results
from deviance.present.grouped import method_of, method_sentence, result_sentences
from deviance.present.robust import robust_errors
from deviance.present.sentences import (
    MOST_SENTENCES,
    Description,
    Estimates,
    effect_sentences,
    has_plain_effects,
    mean_name,
    model_sentences,
    with_interval,
)
from deviance.present.smooths import smooth_sentences
from deviance.present.text import number

MOST_AVERAGES = 8


def wald_estimates(fitted: Results, level: float) -> Estimates:
    return Estimates(fitted.estimate.coefficients, *wald.limits(fitted, level), f"{100 * level:g}% CI")


def describe(
    fitted: Fitted, null: goodness.NullModel, findings: Findings, level: float, shares: Shares | None
) -> Description:
    estimates = wald_estimates(fitted, level)
    try:
        indicators, dropped = _indicators(fitted), fitted.cases.dropped.missing
        is_overdispersed = bool(overdispersion_notice(fitted))
    except NotDefinedError:  # a saved model has no rows
        indicators, dropped, is_overdispersed = [], 0, False
    averages = list(_averages(fitted, level, estimates.interval))
    results = [
        *_overall(fitted, null),
        effect_sentences(fitted.model, estimates, [*smooth_sentences(fitted), *averages], indicators),
    ]
    results += result_sentences(fitted, shares) if shares else ()
    results += [sentence.partition(" This is the maximum")[0] for sentence in findings.boundaries]
    if findings.aliased:
        results.append(f"The effects of {listed(findings.aliased)} cannot be told apart from those of earlier terms.")
    if is_overdispersed:
        results.append("The response is overdispersed, so these intervals are too narrow; see check().")
    return Description(" ".join(_methods(fitted, dropped)), " ".join(filter(None, results)))


def _indicators(fitted: Fitted) -> list[str]:
    nodes = list(Variables(fitted.model).nodes.items())[:MOST_SENTENCES]
    numeric = {text: node.value for text, node in nodes if node.kind == "name" and not fitted.model.shapes[text].labels}
    columns = ((text, np.asarray(fitted.cases.column(name))) for text, name in numeric.items())
    return [text for text, column in columns if ((column == 0) | (column == 1)).all()]


def _methods(fitted: Fitted, dropped: int) -> Iterator[str]:
    specification, family, cases = fitted.specification, fitted.family, fitted.cases
    yield model_sentences(fitted.model)
    how = "maximum likelihood" if family.has_likelihood else "quasi-likelihood"
    how = "Firth's penalized likelihood" if specification.method == "firth" else how
    how = f"penalized {how}, with the smoothness chosen by REML," if fitted.model.smooths else how
    if fitted.model.groups:
        yield method_sentence(fitted)
        how = method_of(fitted) + "," * (not family.is_quadratic)
    omitted = f", after leaving out {counted(dropped, 'row')} with missing values" * bool(dropped)
    yield f"The model was fitted by {how} to {counted(cases.nobs, 'observation')}{omitted}."
    if (weights := specification.weights) is not None:
        yield f"Rows had prior weights{f' given by {weights}' * isinstance(weights, str)}."
    if family.dispersion is None and not fitted.model.groups:
        yield "The dispersion was estimated from Pearson's statistic."
    if (weights := specification.sampling_weights) is not None:
        yield f"Rows had sampling weights{f' given by {weights}' * isinstance(weights, str)}."
    errors = f"standard errors that are {robust_errors(fitted)}" if fitted.robust else "model-based standard errors"
    df = "" if np.isinf(fitted.df_tests) else f" and Student's t on {counted(fitted.df_tests, 'degree')} of freedom"
    df = " and Student's t on Satterthwaite's degrees of freedom" if fitted.has_varied_df else df
    yield f"Confidence intervals (CI) are Wald's, with {errors}{df}."
    yield f"We used the Python package deviance {__version__}."


def _overall(fitted: Fitted, null: goodness.NullModel) -> Iterator[str]:
    if (
        fitted.model.shapes
        and not fitted.model.groups
        and fitted.model.main.formula.intercept
        and np.isfinite(explained := goodness.deviance_explained(fitted, null))
    ):
        yield f"The model accounts for {max(explained, 0):.1%} of the deviance."
    for name, (value, se) in fitted.family_parameters().items():
        if np.isfinite(se):
            yield f"The estimate of {name} is {number(value, 3)} (standard error {number(se, 2)})."


def _averages(fitted: Fitted, level: float, interval: str) -> Iterator[str]:
    """Where a coefficient has no meaning in the response's own terms, the average marginal effect has."""
    model = fitted.model
    if has_plain_effects(model) or len(model.shapes) > MOST_AVERAGES or model.main.width > 2 * MOST_AVERAGES:
        return
    try:
        effects = marginal_effects(
            Estimated(fitted, Variables(model, fitted.cases, fitted.solution.source)), level=level
        )
    except DevianceError:
        return
    levels, found = model.family.levels, []
    columns = (effects.columns[name] for name in ("estimate", "lower", "upper"))
    for key, estimate, lower, upper in zip(effects.index, *columns, strict=True):
        if np.isfinite(estimate) and (not levels or key[1] == levels[-1]):
            name = key[0] if levels else key
            change = f"for {name} against its baseline" if name.endswith("]") else f"per unit of {name}"
            found.append(f"{with_interval(estimate, lower, upper, interval)} {change}")
    subject = f"the chance that {model.response} is {levels[-1]}" if levels else mean_name(model)
    if found:
        typical = ", in a typical group" * bool(model.groups)
        yield f"Averaged over the fitted rows{typical}, {subject} differs by {'; by '.join(found)}."
