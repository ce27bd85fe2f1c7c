"""The call that chooses a family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deviance.data.sources import as_table
from deviance.data.table import Table
from deviance.diagnostics.alternatives import Arguments
from deviance.diagnostics.responses import kind_of
from deviance.diagnostics.verdicts import call
from deviance.errors import (
    ConvergenceError,
    DataError,
    DevianceError,
    FormulaError,
    collected_warnings,
    listed,
)
from deviance.fit import Fit
from deviance.formula.syntax import parse_formula
from deviance.inference.fitted import fit_model
from deviance.inference.likelihood import goodness
from deviance.model.specification import PART_ARGUMENTS, Specification
from deviance.present.checks import Checks
from deviance.present.suggestion import Suggestion

# Among many candidates one often leads by a few points by chance, so a simpler one that passes may trail by this much.
MARGIN = 4.0
_OF_THE_FAMILY = {"dispersion", "zeros", "distribution", "proportional_odds"}


@dataclass(frozen=True)
class _Tried:
    name: str
    arguments: Arguments
    fit: Fit
    checks: Checks
    aicc: float  # NaN where it does not compare

    @property
    def faults(self) -> list[str]:
        return [flag for flag in self.checks.flags if flag in _OF_THE_FAMILY]


def suggest(formula: str, data: Any, **arguments: Any) -> Suggestion:
    """Fit and check the families that suit the response, and recommend one with its reasons.

    Further arguments, such as `exposure` or `weights`, are those of `glm`.

    Examples:
        >>> import deviance as dv
        >>> dv.suggest("breaks ~ wool + tension", dv.datasets.load("warpbreaks")).best.family.name
        'negative_binomial'
    """
    for name in arguments.keys() & {"family", "link", *PART_ARGUMENTS}:
        raise FormulaError(f"suggest() chooses {name}= itself. To set it, use glm().")
    is_unordered = _is_unordered(formula, data)
    specification, table = Specification(formula).updated(**arguments), as_table(data)
    kind = kind_of(specification, table, is_unordered)
    tried: list[_Tried] = []
    failures: dict[str, DevianceError] = {}
    for model in kind.models + kind.fallbacks:
        try:
            tried.append(_try(specification, table, model, is_ranked=model in kind.models))
        except (DataError, ConvergenceError, FormulaError) as failure:
            failures[_name(model)] = failure
    if not tried:
        raise next(iter(failures.values()))

    best, reasons = _choice(tried)
    lost = [name for name, failure in failures.items() if isinstance(failure, ConvergenceError)]
    reasons = [kind.words, *reasons, _verdict(best), kind.hint, f"No fit was found for {listed(lost)}." * bool(lost)]
    tried.sort(key=lambda t: (np.isnan(t.aicc), t.aicc))
    rows = [(t.fit.n_params, t.aicc, t.aicc - tried[0].aicc, ", ".join(t.checks.flags), t is best) for t in tried]
    ranking = pd.DataFrame(
        rows, pd.Index([t.name for t in tried], name="model"), ["n_params", "aicc", "delta", "flags", "recommended"]
    )
    chosen = {"formula": formula} | best.arguments | arguments
    code = call("dv.glm", chosen.pop("formula"), ["data"], chosen)
    return Suggestion(best.name, {t.name: t.fit for t in tried}, ranking, list(filter(None, reasons)), code)


def _is_unordered(formula: str, data: Any) -> bool:
    """Only pandas says whether the order of a column's categories means anything."""
    response = parse_formula(formula)[0]
    if response is None or response.kind != "name" or not isinstance(data, pd.DataFrame):
        return False
    return not getattr(data.dtypes.get(response.value), "ordered", True)


def _name(model: Arguments) -> str:
    extras = [part for part in PART_ARGUMENTS if part in model] + [f"{model.get('link')} link"] * ("link" in model)
    return ", ".join([model["family"], *extras])


def _try(specification: Specification, table: Table, model: Arguments, is_ranked: bool) -> _Tried:
    with collected_warnings():  # the checks report what these would
        fit = Fit(fit_model(specification.updated(**model), table))
        fitted = fit._fitted.by_ml  # REML's likelihood compares with no other
    aicc = goodness.aicc(fitted.loglik, fitted.n_params, fitted.nobs) if is_ranked else np.nan
    return _Tried(_name(model), model, fit, fit.check(), aicc)


def _choice(tried: list[_Tried]) -> tuple[_Tried, list[str]]:
    """The simplest model that passes and is near the best AICc; else that best, unless a fallback has fewer faults."""
    ranked = [t for t in tried if not np.isnan(t.aicc)]
    if len(tried) == 1 or not ranked:
        return tried[0], ["It is the one family here that suits such a response."]
    leader = min(ranked, key=lambda t: t.aicc)
    near = [t for t in ranked if t.aicc <= leader.aicc + MARGIN and len(t.faults) <= len(leader.faults)]
    best = min(near, key=lambda t: t.fit.n_params)  # of equally simple ones the first, which is the better known
    reasons = []
    if best is not leader:
        reasons.append(
            f"{leader.name} has an AICc lower by {best.aicc - leader.aicc:.1f}, which is too little to prefer it to "
            f"the {'simpler' if best.fit.n_params < leader.fit.n_params else 'better known'} {best.name}."
        )
    elif others := [t for t in ranked if t is not best]:
        second = min(others, key=lambda t: t.aicc)
        reasons.append(f"{best.name} has the lowest AICc, {second.aicc - best.aicc:,.1f} below that of {second.name}.")
    for fallback in (t for t in tried if t not in ranked):
        if not fallback.faults and {"dispersion", "zeros"} & set(best.faults):
            reasons = [
                f"{best.name} has the best likelihood but fails on {listed(best.faults)}; {fallback.name} does not."
            ]
            best = fallback
    if (first := tried[0]) is not best and first.faults:
        reasons.insert(0, f"{first.name} fails. {first.checks[first.faults[0]].finding}")
    return best, reasons


def _verdict(best: _Tried) -> str:
    if best.checks.ok:
        return "The recommended model passes every check that applies."
    return f"The recommended model is still flagged for {listed(best.checks.flags)}: see .best.check()."
