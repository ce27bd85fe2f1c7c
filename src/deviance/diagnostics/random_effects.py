"""The random effects: whether they are normal, and whether a slope that is fixed varies between groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deviance.diagnostics.evidence import Effect, Evidence
from deviance.diagnostics.independence import LEAST_DESIGN_EFFECT, design_effects
from deviance.diagnostics.verdicts import ALPHA, Check
from deviance.families.base import stats
from deviance.formula.terms import RandomTerm, read_formula, spelt
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.components import modes
from deviance.inference.mixed.singular import with_term_replaced
from deviance.model.groupings import Groups
from deviance.variance.leverage import row_scores

FEWEST_LEVELS = 10
MOST_TESTED = 5000  # levels, for which Shapiro and Wilk's p-value is known
LEAST_MISFIT = 0.02  # the share of the effects' variance that a normal plot leaves, as at a skewness of 0.6


def check_normality(fitted: Fitted) -> Check:
    """`fitted` has a draw of the effects in place of their modes."""
    name, test, found = "random_effects", "Shapiro-Wilk test of a draw of the effects", []
    for i, groups in enumerate(fitted.model.groups):
        for effect, values in zip(groups.names, modes(fitted, i)[0].T, strict=True):
            if len(values) >= FEWEST_LEVELS and np.ptp(values) > 0:
                agreement, pvalue = stats().shapiro(values[:: -(-len(values) // MOST_TESTED)] / values.std())
                found.append((float(pvalue), 1 - float(agreement), groups, effect, values))
    if not found:
        return Check(name, "not checked", f"It takes {FEWEST_LEVELS} groups that differ to see their distribution.")
    pvalue, misfit, groups, effect, values = min(found, key=lambda entry: (entry[1] <= LEAST_MISFIT, entry[0]))
    check = Check(name, "pass", "The effects are spread as normal ones would be.", size=misfit, test=test)
    check = replace(check, pvalue=min(pvalue * len(found), 1))
    if not (check.pvalue < ALPHA and misfit > LEAST_MISFIT):
        return check
    skewness, kurtosis = stats().skew(values), stats().kurtosis(values)
    shape = f"are skewed to the {'right' if skewness > 0 else 'left'}" if abs(skewness) > 0.5 else ""
    shape = shape or ("have heavy tails" if kurtosis > 0 else "fall into separate sets")
    farthest = groups.levels[int(np.abs(values - np.median(values)).argmax())]
    return replace(
        check,
        verdict="flag",
        finding=f"The effects {effect} by {groups.name} are not normal: they {shape}. The farthest is {farthest!r}.",
        consequence="Predictions for single and for new groups mislead. The fixed effects mostly hold.",
        advice="Look at plot_random_effects(). A variable that describes the groups may be missing.",
    )


class _Slope(NamedTuple):
    pvalue: float
    design_effect: float
    groups: Groups
    effect: Effect


def check_slopes(evidence: Evidence) -> Check:
    name, test = "random_slopes", "score tests of the variance of each slope"
    if not (slopes := list(_slopes(evidence))):
        return Check(name, "not checked", "No slope that is fixed can be measured within the groups.")
    worst = min(slopes, key=lambda slope: (slope.design_effect <= LEAST_DESIGN_EFFECT, slope.pvalue))
    check = Check(
        name, "pass", "No slope that is fixed clearly varies between groups.", size=worst.design_effect, test=test
    )
    check = replace(check, pvalue=min(worst.pvalue * len(slopes), 1))
    if not (check.pvalue < ALPHA and worst.design_effect > LEAST_DESIGN_EFFECT):
        return check
    old = next(effects.term for effects in worst.groups.terms if effects.predictor == 0)
    effects = read_formula(f"{old.effects} + {spelt((worst.effect.node.text,))}")
    return replace(
        check,
        verdict="flag",
        finding=f"The effect of {worst.effect.name} differs between the levels of {worst.groups.name}.",
        consequence=f"Its standard error should be about {np.sqrt(worst.design_effect):,.1f} times as large, so its "
        "p-value is too small.",
        advice="Give it a random slope.",
        remedy=with_term_replaced(evidence.model, 0, old, RandomTerm(effects, old.groups, old.is_correlated)),
        explains=("mean_structure", "dispersion", "zeros", "distribution", "independence", "influence"),
    )


def _slopes(evidence: Evidence) -> Iterator[_Slope]:
    """Whether each row's score for a slope, taken within its level, is alike within levels."""
    assert evidence.block.realized is not None
    scores, counts = row_scores(evidence.family, evidence.block, evidence.eta)[0], evidence.counts
    weights = counts * np.maximum(evidence.information[0, 0], 0)
    for groups, grouping in zip(evidence.model.groups, evidence.block.realized.groupings, strict=True):
        formulas = [effects.term.effects for effects in groups.terms if effects.predictor == 0]
        varying = {name for formula in formulas for node in formula.nodes for name in node.names()}
        totals = np.maximum(grouping.sums(weights), 1e-300)
        for effect in evidence.effects if formulas else ():
            if not varying.isdisjoint(effect.node.names()):
                continue
            within = np.column_stack(
                [x - (grouping.sums(weights * x) / totals)[grouping.codes] for x in effect.few_columns.T]
            )
            if (is_measured := weights @ within**2 > 1e-6 * weights @ effect.few_columns**2).any():
                sizes, pvalues = design_effects(scores[:, None] * within[:, is_measured], grouping.codes, counts)
                if np.isfinite(pvalues).all():
                    yield _Slope(
                        min(float(pvalues.min()) * len(pvalues), 1), float(sizes[pvalues.argmin()]), groups, effect
                    )
