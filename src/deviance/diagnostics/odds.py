"""Whether each variable moves all thresholds of an ordinal model alike."""

from __future__ import annotations

from deviance.diagnostics.added import Candidate, Linearized, least_pvalue
from deviance.diagnostics.evidence import Evidence
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import listed

NAME, TEST = "proportional_odds", "score tests of a slope for each threshold"
LEAST_SHARE = 0.005  # of twice the log-likelihood, for each row


def check_odds(evidence: Evidence, mean: Check) -> Check:
    thresholds = evidence.model.predictors[0].constant_in
    if not thresholds:
        return Check(NAME, "not checked", "Only an ordinal model assumes this.")
    candidates = [Candidate(e.name, dict.fromkeys(thresholds[1:], e.few_columns)) for e in evidence.effects]
    if len(thresholds) < 2 or not (gains := Linearized.of(evidence).gains(candidates)):
        return Check(NAME, "not checked", "It takes three levels and a predictor to test this.")
    faults = [gain for gain in gains if gain.pvalue < ALPHA and gain.statistic > LEAST_SHARE * evidence.nobs]
    if not faults:
        finding = "Each predictor has about the same effect at every threshold."
        return Check(NAME, "pass", finding, pvalue=least_pvalue(gains), test=TEST)
    size = min(faults[0].statistic / evidence.nobs, 0.99)
    return Check(
        NAME,
        "flag",
        f"The effect of {listed(fault.about for fault in faults)} differs from one threshold to the next. "
        f"That makes up about {size:.1%} of the variation left.",
        "One coefficient averages effects that differ, and the predicted chances of some levels are wrong.",
        "Give each level its own coefficients.",
        update(family="multinomial") if evidence.offset is None and not evidence.model.groups else None,
        size,
        faults[0].pvalue,
        TEST,
        (mean.name,) * (size > mean.size),
    )
