"""The spread of the response: its level, where the family fixes that, and whether it changes from row to row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deviance.arrays import Array, per_row
from deviance.diagnostics.added import Candidate, Gain, Linearized, least_pvalue
from deviance.diagnostics.alternatives import Arguments, quasi_family, robust_errors, wider_families, with_family
from deviance.diagnostics.evidence import Effect, Evidence
from deviance.diagnostics.moments import moment_pvalue
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import FormulaError, listed
from deviance.families.response import Response
from deviance.families.stages import Eta
from deviance.formula.terms import spelt
from deviance.inference.fitted import Fitted

NAME = "dispersion"
LIMITS = (0.75, 1.25)  # of the variance over the model's: standard errors are then off by an eighth
GROSS = 1.5
_NO_REMEDY = "No family here frees that spread beside random effects or smooths. Without them, cluster= allows for it."
_ROBUST = "The robust standard errors allow for that, though prediction intervals and the AIC do not."


def check_dispersion(evidence: Evidence) -> Check:
    if evidence.family.classes:
        return Check(NAME, "not checked", "With one outcome in each row, the chances fix the variance.")
    check = _level(evidence) if has_fixed_spread(evidence) else _evenness(evidence)
    if check.is_flag and evidence.fitted.specification.is_robust:
        return Check(NAME, "pass", f"{check.finding} {_ROBUST}", size=check.size, pvalue=check.pvalue, test=check.test)
    return check


def _free_spread(evidence: Evidence) -> int | None:
    """The predictor that sets the spread, unless it is at a limit."""
    ks = (k for k, predictor in enumerate(evidence.model.predictors) if predictor.source == "dispersion")
    return next((k for k in ks if not evidence.is_at_limit(k)), None)


def has_fixed_spread(evidence: Evidence) -> bool:
    family = evidence.family
    is_known = family.dispersion is not None and _free_spread(evidence) is None
    return is_known and not family.classes and evidence.response.event is None


def _weights(evidence: Evidence, response: Response, eta: Eta) -> tuple[Array, Array]:
    """How much each row can say about the dispersion, and its variance as a count.

    Rare events say little and their squared residuals are wild, so they weigh as in Dean's score test.
    """
    family, n = evidence.family, len(response.y)
    if not family.discrete:
        return np.ones(n), np.full(n, np.inf)
    variance = per_row(family.variance(eta, response) * response.trials**2 / response.weight, n)
    return variance / (1 + variance) * (response.trials > 1 if family.has_trials else 1), variance


def _excess(evidence: Evidence, response: Response, eta: Eta) -> Array:
    squares = evidence.family.pearson_residuals(response, eta) ** 2 / (evidence.family.dispersion or 1.0)
    weights = _weights(evidence, response, eta)[0]
    return np.where(weights > 0, weights * (squares - 1), 0.0)


def _ratio(evidence: Evidence) -> tuple[float, float]:
    """The variance over the model's, and the total weight behind that."""
    weight = evidence.counts @ _weights(evidence, evidence.response, evidence.eta)[0]
    excess = evidence.counts @ _excess(evidence, evidence.response, evidence.eta)
    return float((1 + excess / weight) / (1 - evidence.mean_leverage)), float(weight)


def level_test(evidence: Evidence) -> tuple[float, float, bool]:
    """The variance over the model's, its p-value, and whether that is a fault."""
    ratio, weight = _ratio(evidence)
    pvalue = moment_pvalue(evidence, lambda *row: _excess(evidence, *row), shift=weight * evidence.mean_leverage)
    return ratio, pvalue, pvalue < ALPHA and (ratio < LIMITS[0] or ratio > LIMITS[1])


def overdispersion_notice(fitted: Fitted) -> str | None:
    """One line for the summary, where the overdispersion is so gross that no finer test is needed."""
    family = fitted.family
    if family.dispersion is None or family.classes or fitted.specification.is_robust or fitted.df_residual < 3:
        return None
    with np.errstate(all="ignore"):
        if not has_fixed_spread(evidence := Evidence(fitted)):
            return None
        ratio, weight = _ratio(evidence)
        weights, variance = _weights(evidence, evidence.response, evidence.eta)
        # A squared Pearson residual has a variance of 8 for the exponential, and 2 + 1/mean for the Poisson.
        noise = np.sqrt(evidence.counts @ np.where(weights > 0, weights**2 * (8 + 1 / variance), 0))
    if not (ratio > GROSS and (ratio - 1) * weight * (1 - evidence.mean_leverage) > 3 * noise):
        return None
    return (
        f"Overdispersed: the variance is {ratio:,.1f} times the model's, so these p-values are too small. See check()."
    )


def looser_family(evidence: Evidence, ratio: float) -> Arguments:
    """The change that frees the spread: a wider family if there is one, else a quasi one, else robust errors."""
    choices = [with_family(evidence, name) for name in wider_families(evidence, both_ways=ratio < 1)]
    if len(choices) > 1:
        trials = [evidence.trial(**choice) for choice in choices]
        # The first is the better known, so another must beat it clearly.
        return choices[int(np.argmax([t.loglik + 2 * (i == 0) if t else -1e300 for i, t in enumerate(trials)]))]
    quasi = quasi_family(evidence)
    return choices[0] if choices else with_family(evidence, quasi) if quasi else robust_errors(evidence, "HC1")


def _level(evidence: Evidence) -> Check:
    ratio, pvalue, is_fault = level_test(evidence)
    if not np.isfinite(ratio):
        return Check(NAME, "not checked", "No row can show how much the response varies.")
    finding = f"The variance is {ratio:,.2f} times what the {evidence.family.title} model allows."
    check = Check(NAME, "pass", finding, size=ratio, pvalue=pvalue, test="weighted Pearson statistic")
    if not is_fault:
        return check
    consequence = (
        f"Standard errors should be about {np.sqrt(ratio):,.1f} times as large, so the p-values are too small."
        if ratio > 1
        else f"Standard errors could be about {1 - np.sqrt(max(ratio, 0)):.0%} smaller, so real effects may be missed."
    )
    return replace(
        check,
        verdict="flag",
        finding=f"{'Over' if ratio > 1 else 'Under'}dispersion. {finding}",
        consequence=consequence,
        advice="Let the data set the spread." if (change := looser_family(evidence, ratio)) else _NO_REMEDY,
        remedy=update(**change) if change else None,
    )


def part_gains(evidence: Evidence, linearized: Linearized, k: int) -> tuple[list[Gain[list[Effect]]], list[Effect]]:
    """Test the main formula's variables in predictor k. The gains, and the variables that are clearly needed there."""
    effects = evidence.effects
    candidates = [Candidate([effect], {k: effect.few_columns}) for effect in effects]
    if len(effects) > 1:
        candidates.append(Candidate(effects, {k: sum(effect.contribution for effect in effects)[:, None]}))  # type: ignore[index]
    gains = linearized.gains(candidates)
    faults = [
        gain
        for gain in gains
        if gain.pvalue < ALPHA and gain.raw > 0.04 * linearized.size([k]) and gain.statistic > 0.005 * evidence.nobs
    ]
    if faults and len(faults[0].about) == 1:
        faults = [fault for fault in faults if len(fault.about) == 1]
    return gains, list({effect.name: effect for fault in faults for effect in fault.about}.values())


def part_formula(old: str | None, effects: list[Effect]) -> str:
    start = "~ " if old is None or old.replace(" ", "") == "~1" else f"{old} + "
    return start + " + ".join(spelt((effect.node.text,)) for effect in effects)


def spread_gains(evidence: Evidence) -> tuple[list[Gain[list[Effect]]], list[Effect]]:
    if (k := _free_spread(evidence)) is not None:
        return part_gains(evidence, Linearized.of(evidence), k)
    if evidence.response.event is not None:
        return [], []
    # Koenker's test: a regression of the squared residuals.
    squares, ones = evidence.family.pearson_residuals(evidence.response, evidence.eta) ** 2, np.ones(evidence.n)
    scores = squares / evidence.mean(squares) - 1
    regression = Linearized(
        [ones[:, None]], [scores], {(0, 0): ones}, evidence.counts, clusters=evidence.block.clusters
    )
    return part_gains(evidence, regression, 0)


def _evenness(evidence: Evidence) -> Check:
    gains, needed = spread_gains(evidence)
    test = "score tests of predictors of the spread"
    if not needed:
        finding = "The spread is estimated from the data" + (", and no predictor clearly changes it." if gains else ".")
        return Check(NAME, "pass", finding, pvalue=least_pvalue(gains), test=test * bool(gains))
    specification, k = evidence.fitted.specification, _free_spread(evidence)
    change: Arguments = {"dispersion": part_formula(specification.dispersion, needed)}
    try:
        specification.updated(**change).full_family()
    except FormulaError:
        change = robust_errors(evidence, "HC3")
    weight = evidence.nobs if k is None else Linearized.of(evidence).size([k])
    size = float(np.sqrt(max(gain.raw for gain in gains) / weight))
    subject = "dispersion" if k is None else evidence.model.predictors[k].name
    return Check(
        NAME,
        "flag",
        f"The spread changes with {listed(effect.name for effect in needed)} more than the model allows: in a "
        f"typical row the {subject} is off by about {size:.0%}.",
        "Standard errors may be too large or too small, and prediction intervals are wrong in both directions.",
        "Model the spread." if "dispersion" in change else "Use robust standard errors." if change else _NO_REMEDY,
        update(**change) if change else None,
        size,
        least_pvalue(gains),
        test,
    )
