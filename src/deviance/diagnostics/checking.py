"""All checks of a fit, with the likeliest cause first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from deviance.arrays import Integers
from deviance.data.parallel import single_threaded_blas
from deviance.diagnostics.dispersion import check_dispersion
from deviance.diagnostics.distribution import check_distribution
from deviance.diagnostics.estimates import check_collinearity, check_estimates
from deviance.diagnostics.evidence import SEED, Evidence
from deviance.diagnostics.independence import FEWEST_CLUSTERS, check_independence, codes_of
from deviance.diagnostics.influence import check_influence, is_screened
from deviance.diagnostics.mean import check_mean
from deviance.diagnostics.odds import check_odds
from deviance.diagnostics.random_effects import check_normality, check_slopes
from deviance.diagnostics.verdicts import Check
from deviance.diagnostics.zeros import check_zeros
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.draws import with_drawn_effects

FEWEST_DEGREES = 5
_OF_RESIDUALS = (
    "mean_structure",
    "dispersion",
    "zeros",
    "distribution",
    "independence",
    "influence",
    "proportional_odds",
)


def run_checks(
    fitted: Fitted, findings: Findings, group: str | None = None, time: str | None = None
) -> tuple[list[Check], list[str]]:
    """The checks, and notes on what they looked at. An early fault shows in later checks, so the order matters."""
    with np.errstate(all="ignore"), single_threaded_blas():
        evidence = Evidence(drawn := with_drawn_effects(fitted, SEED))
        groups = None if group is None else codes_of(fitted, group, "group")[evidence.positions]
        if obstacle := _obstacle(evidence):
            of_residuals = [Check(name, "not checked", obstacle) for name in _OF_RESIDUALS]
        else:
            clusters = groups if groups is not None and groups.max() + 1 >= FEWEST_CLUSTERS else None
            of_model = _of_model(evidence, clusters)
            of_rows = Evidence(fitted) if fitted.model.groups else evidence  # leverages go with the modes
            of_residuals = [*of_model, check_independence(drawn, group, time), _influence(of_rows, of_model)]
            of_residuals += [check_slopes(evidence), check_normality(drawn)] if fitted.model.groups else []
        checks = [check_estimates(fitted, findings), *of_residuals, check_collinearity(evidence, findings)]
    return _ordered(checks), list(_notes(evidence))


def _of_model(evidence: Evidence, clusters: Integers | None = None) -> list[Check]:
    mean = check_mean(evidence, clusters)
    shape = [check_dispersion(evidence), check_zeros(evidence), check_distribution(evidence)]
    return [mean, *shape, check_odds(evidence, mean)]


def _influence(evidence: Evidence, of_model: list[Check]) -> Check:
    """Wrong models make outliers, and outliers make models look wrong. They are the cause if all is well without."""
    check, rows = check_influence(evidence)
    flags = tuple(other.name for other in of_model if other.is_flag)
    if rows and flags and (rest := evidence.trial(rows)) and not any(other.is_flag for other in _of_model(rest)):
        return replace(check, explains=flags)
    return check


def _obstacle(evidence: Evidence) -> str | None:
    if evidence.fitted.df_residual < FEWEST_DEGREES:
        return f"Fewer than {FEWEST_DEGREES} degrees of freedom are left to check this with."
    misses, y = evidence.family.response_residuals(evidence.response, evidence.eta), evidence.response.y
    if np.abs(misses).max() <= 1e-12 * np.abs(y).max() + 1e-60:
        return "The model fits every row exactly, so there are no residuals."
    return None


def _ordered(checks: list[Check]) -> list[Check]:
    """Flags first, each after the faults that are known to upset it, whose remedy may well clear it too."""
    flags = [check for check in checks if check.is_flag]
    ordered: list[Check] = []

    def place(check: Check) -> None:
        flags.remove(check)
        # An outlier or a grouping upsets more than it is upset by, so the later causes go first.
        for cause in [other for other in reversed(flags) if check.name in other.explains]:
            if cause in flags:
                place(cause)
        if check.remedy is None and ordered and check.name in ("zeros", "distribution"):
            check = replace(check, advice="This may follow from a fault above. Mend that first.")
        ordered.append(check)

    while flags:
        place(flags[0])
    rest = [check for check in checks if not check.is_flag]
    return ordered + sorted(rest, key=lambda check: check.verdict != "pass")


def _notes(evidence: Evidence) -> Iterator[str]:
    if evidence.is_sample:
        yield (
            f"The checks of estimates, independence and influence use all {evidence.fitted.cases.rows.n:,} rows, "
            f"and the others a fixed sample of {evidence.n:,}."
        )
    if is_screened(evidence.fitted):
        yield "Influence was measured for the twentieth of the rows that fit worst."
    if not evidence.free.all():
        yield (
            f"The model is large, so {np.count_nonzero(~evidence.free):,} of its coefficients were held fixed, and "
            "their terms were not examined for curves, interactions or overlap."
        )
    if evidence.has_case_weights:
        yield (
            "The weights were read as a survey's, which makes the tests cautious. If they count identical rows, "
            "give them as frequencies= instead."
        )
