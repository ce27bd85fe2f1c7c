"""The number of zeros, given the dispersion: either fault alone makes the other seem present."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array, per_row
from deviance.diagnostics.added import Linearized, least_pvalue
from deviance.diagnostics.alternatives import Arguments, wider_families, with_family, without_penalty
from deviance.diagnostics.dispersion import has_fixed_spread, level_test, looser_family, part_formula, part_gains
from deviance.diagnostics.evidence import Evidence
from deviance.diagnostics.moments import moment_pvalue
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import FormulaError, NotDefinedError, listed
from deviance.families.registry import FAMILIES
from deviance.families.response import Response
from deviance.families.stages import Eta

NAME, TEST = "zeros", "observed against expected zeros"
LEAST_SHARE = 0.01  # of the rows


class _Zeros(NamedTuple):
    observed: float  # as shares of the rows
    expected: float
    pvalue: float

    @property
    def is_fault(self) -> bool:
        return self.pvalue < ALPHA and abs(self.observed - self.expected) > LEAST_SHARE


def _counted(evidence: Evidence) -> _Zeros:
    def surplus(response: Response, eta: Eta) -> Array:
        distribution = evidence.family.distribution(eta, response, evidence.phi)
        chance = distribution.pmf(0) if evidence.family.discrete else distribution.cdf(0.0)
        return per_row((response.y == 0) - chance, len(response.y))

    observed = float(evidence.mean(evidence.response.y == 0))
    expected = observed - float(evidence.mean(surplus(evidence.response, evidence.eta)))
    return _Zeros(observed, expected, moment_pvalue(evidence, surplus, lattice=1.0))


def check_zeros(evidence: Evidence) -> Check:
    family = evidence.family
    with_zeros = family.means[0] == 0 and np.all(family.support.allows(np.zeros(1)))
    if family.classes or not with_zeros:
        return Check(NAME, "not checked", "Zeros have no special place in this model.")
    try:
        zeros = _counted(evidence)
    except NotDefinedError:
        return Check(NAME, "not checked", f"The {family.title} family gives no chance of a zero.")
    finding = f"Zeros make up {zeros.observed:.1%} of the rows, and the model expects {max(zeros.expected, 0):.1%}."
    check = Check(NAME, "pass", finding, size=zeros.observed - zeros.expected, pvalue=zeros.pvalue, test=TEST)
    if not zeros.is_fault:
        return _zero_part(evidence) or check
    change: Arguments | None = _change(evidence, zeros)
    if has_fixed_spread(evidence) and (level := level_test(evidence))[2]:
        change = _beyond_dispersion(evidence, change or {}, level[0])
        if change is None:
            return replace(check, finding=f"{finding} The dispersion accounts for the difference.")
    return replace(
        check,
        verdict="flag",
        finding=f"Too {'many' if zeros.observed > zeros.expected else 'few'} zeros. {finding}",
        consequence="The coefficients mix whether anything happens with how much, and predicted chances are wrong.",
        advice="Give the zeros a model of their own." if change else "Model whether a row is zero in a separate fit.",
        remedy=update(**change) if change else None,
        explains=("dispersion", "distribution"),
    )


def _change(evidence: Evidence, zeros: _Zeros) -> Arguments:
    """The model that treats zeros apart, if the family has one."""
    specification, truncated = evidence.fitted.specification, evidence.family.truncated
    if zeros.observed == 0 and truncated and truncated in FAMILIES:
        return with_family(evidence, truncated)
    change: Arguments = {"zero_inflation": "~ 1"}
    if zeros.observed < zeros.expected or evidence.family.is_modified:
        change = {"hurdle": part_formula(None, evidence.effects) if evidence.effects else "~ 1"}
        change |= {"zero_inflation": None} if specification.zero_inflation else {}
    try:
        specification.updated(**change).full_family()
    except FormulaError:
        return {}
    return change | without_penalty(evidence)


def _beyond_dispersion(evidence: Evidence, change: Arguments, ratio: float) -> Arguments | None:
    """The remedy, if the zeros are a fault of their own and not only a sign of the wrong dispersion."""
    apart = evidence.trial(**change) if change else None
    is_spread_wrong = apart is None or (has_fixed_spread(apart) and level_test(apart)[2])
    if ratio < 1 or not any(wider_families(evidence, both_ways=False)):
        return None if is_spread_wrong else change
    looser = looser_family(evidence, ratio)
    if (wider := evidence.trial(**looser)) is None:
        return None
    if not (_counted(wider).is_fault or (apart and apart.loglik > wider.loglik + 2)):
        return None
    return looser | change if is_spread_wrong and "zero_inflation" in change else change


def _zero_part(evidence: Evidence) -> Check | None:
    """Whether the model of the zeros lacks a variable."""
    k, source = len(evidence.model.predictors) - 1, evidence.model.predictors[-1].source
    if source not in ("zero_inflation", "hurdle") or evidence.is_at_limit(k):
        return None
    gains, needed = part_gains(evidence, Linearized.of(evidence), k)
    if not needed:
        return None
    size = max(gain.statistic for gain in gains) / evidence.nobs
    return Check(
        NAME,
        "flag",
        f"The chance of a zero changes with {listed(effect.name for effect in needed)} more than the model allows. "
        f"That makes up about {size:.1%} of the variation in which rows are zero.",
        "Predicted chances of a zero are wrong, and the other coefficients may be biased.",
        "Add to the model of the zeros.",
        update(**{source: part_formula(getattr(evidence.fitted.specification, source), needed)}),
        size,
        least_pvalue(gains),
        "score tests of predictors of the zeros",
    )
