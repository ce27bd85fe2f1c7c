"""The shape of the distribution, from where each response falls in its own fitted distribution."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from deviance.diagnostics.alternatives import Arguments, for_amounts, link_argument
from deviance.diagnostics.dispersion import has_fixed_spread, spread_gains
from deviance.diagnostics.evidence import Evidence
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import NotDefinedError
from deviance.formula.terms import updated_formula

NAME = "distribution"
LEAST_DISTANCE = 0.03  # between two distribution functions; a normal is this far from a skewness of 0.45
_GRID = np.arange(1, 20) / 20
_NODES, _WEIGHTS = legendre.leggauss(3)


def check_distribution(evidence: Evidence) -> Check:
    family = evidence.family
    if family.classes:
        return Check(NAME, "not checked", "With one outcome in each row, the chances are the whole distribution.")
    if evidence.mean_leverage > 0.2:
        return Check(NAME, "not checked", "With under five rows for each coefficient, residuals do not show the shape.")
    try:
        check = _shape(evidence)
    except NotDefinedError:
        return Check(NAME, "not checked", f"The {family.title} family assumes no distribution.")
    if not check.is_flag:
        return check
    if change := _better_family(evidence):
        advice = "Model the logarithm." if "formula" in change else "Use a family of the right shape."
        explains = () if has_fixed_spread(evidence) else ("dispersion",)
        return replace(check, advice=advice, remedy=update(**change), explains=explains)
    others = ' Prefer confint(method="bootstrap") or robust errors.' * (not evidence.model.groups)
    return replace(check, advice=f"No other family was found that fits.{others}")


def _shape(evidence: Evidence) -> Check:
    """Neyman's smooth test. A count or a censored time covers a range, which is averaged over, not drawn from."""
    below, upto = evidence.cdf_range
    middle, half = below + upto - 1, upto - below  # on the scale from -1 to 1
    polynomials = sum(w / 2 * legendre.legvander(middle + x * half, 4) for x, w in zip(_NODES, _WEIGHTS, strict=True))
    components = evidence.mean(polynomials)[1:] * np.sqrt(2 * np.arange(1, 5) + 1)
    # Estimating the mean takes up nearly all of the first component.
    pvalue = float(special.chdtrc(3, evidence.nobs * components @ components))
    shares = np.clip((_GRID - below[:, None]) / np.maximum(half, 1e-12)[:, None], 0, 1)
    distance = float(np.abs(evidence.mean(shares) - _GRID).max())
    size = f"Predicted chances of falling below a value are off by up to {100 * distance:.1f} percentage points."
    check = Check(NAME, "pass", "", size=distance, pvalue=pvalue, test="smooth test of the quantile residuals")
    if not (pvalue < ALPHA and distance > LEAST_DISTANCE):
        return replace(check, finding=f"The residuals have the shape that the {evidence.family.title} family expects.")
    if abs(components[2]) > 0.6 * np.abs(components[[1, 3]]).max():
        shape = f"more skewed to the {'right' if components[2] > 0 else 'left'}"
    elif components[3] > 0 > components[1]:
        shape = "more peaked, with heavier tails,"
    else:
        shape = "more spread out" if components[1] > 0 and components[3] > 0 else "of another shape"
    return replace(
        check,
        verdict="flag",
        finding=f"The response is {shape} than the {evidence.family.title} family expects. {size}",
        consequence="Prediction intervals, simulations and the AIC mislead. In large samples the coefficients hold.",
    )


def _better_family(evidence: Evidence) -> Arguments | None:
    """The likeliest of the other families for amounts that pass this check."""
    family, y = evidence.family, evidence.response.y
    if family.discrete or evidence.response.event is not None:
        return None
    changes = for_amounts(y)
    if family.link.effect == "difference":
        changes += [change | {"link": "identity"} for change in changes if change.get("link") == "log"]
    if y.min() > 0:
        changes.append({"formula": "log(.) ~ .", "family": "gaussian"})
    if evidence.offset is not None:  # an offset is tied to its link
        changes = [c | {"link": link_argument(family.link)} for c in changes if "formula" not in c]
    found = []
    for change in changes:
        formula = updated_formula(evidence.model.main.formula, change.get("formula", ". ~ ."))
        if (trial := evidence.trial((), **change | {"formula": formula})) is not None:
            jacobian = trial.counts @ trial.response.y if "formula" in change else 0.0
            found.append((trial.loglik - jacobian, change, trial))
    for _, change, trial in sorted(found, key=lambda entry: -entry[0])[:3]:
        if not _shape(trial).is_flag and (has_fixed_spread(trial) or not spread_gains(trial)[1]):
            return change
    return None
