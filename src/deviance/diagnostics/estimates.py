"""Whether each coefficient has an estimate that can be trusted: finite, interior, and distinct from the others."""

from __future__ import annotations

import numpy as np

from deviance.arrays import Array
from deviance.diagnostics.added import inverse_root
from deviance.diagnostics.evidence import Evidence
from deviance.diagnostics.verdicts import Check, update
from deviance.errors import counted, listed
from deviance.formula.terms import spelt
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted

MOST_INFLATION = 10.0  # of a variance, for each column
_WITHOUT_PENALTY = {
    False: "Merge rare levels, remove the term, or use dv.bayes.",
    True: "Merge rare levels, remove the term, or make it a random effect.",
}


def check_estimates(fitted: Fitted, findings: Findings) -> Check:
    if findings.separated:
        can_penalize = fitted.family.offers_firth and not (fitted.model.groups or fitted.model.smooths)
        return Check(
            "estimates",
            "flag",
            f"There is no finite estimate for {listed(findings.separated)}: the predictors fit some rows perfectly.",
            "Those coefficients have no standard errors or Wald tests. Likelihood-ratio tests still hold.",
            "Use Firth's penalty." if can_penalize else _WITHOUT_PENALTY[bool(fitted.model.groups)],
            update(method="firth") if can_penalize else None,
            len(findings.separated),
        )
    if on_edge := fitted.estimate.rows_on_edge:
        link = "log" if fitted.family.means[1] == np.inf else "logit"
        return Check(
            "estimates",
            "flag",
            f"In {counted(on_edge, 'row')} the mean is at the end of what the {fitted.family.link.name} link allows.",
            "Standard errors and Wald tests do not hold there.",
            "Use a link that keeps every mean valid.",
            update(link=link),
            on_edge,
        )
    return Check("estimates", "pass", " ".join(["Every coefficient has a finite estimate.", *findings.boundaries]))


def check_collinearity(evidence: Evidence, findings: Findings) -> Check:
    name, test = "collinearity", "generalized variance inflation"
    main, aliased = evidence.model.main, evidence.fitted.estimate.aliased
    if findings.aliased:
        whole = [term.variables for term in main.terms if aliased[term.start : term.stop].all()]
        return Check(
            name,
            "flag",
            f"These are combinations of earlier columns, and were not estimated: {listed(findings.aliased)}.",
            "The other coefficients include their effects.",
            "Remove those terms." if whole else "Merge levels, so that no combination of them is empty.",
            update(". ~ ." + "".join(f" - {spelt(term)}" for term in whole)) if whole else None,
            np.inf,
        )
    inflations = _inflations(evidence)
    if len(inflations) < 2:
        return Check(name, "not checked", "It takes two predictors for them to overlap.")
    size = max(inflations.values())
    if size <= MOST_INFLATION:
        return Check(name, "pass", f"The largest variance inflation is {size:.1f}.", size=size, test=test)
    high = [variable for variable, inflation in inflations.items() if inflation > MOST_INFLATION]
    last = next(variable for variable in reversed(high) if inflations[variable] > size / 2)
    removed = "".join(f" - {spelt(term)}" for term in main.formula.terms if last in term)
    return Check(
        name,
        "flag",
        f"The other predictors nearly determine {listed(evidence.model.shapes[v].name for v in high)}: "
        f"the variance inflation is up to {size:,.0f}.",
        f"Their standard errors are up to {np.sqrt(size):,.1f} times as large for it, so their separate effects are "
        "unsure. Predictions are not harmed.",
        "Remove one of them, or test them together with test().",
        update(f". ~ .{removed}"),
        size,
        test=test,
    )


def _inflations(evidence: Evidence) -> dict[str, float]:
    """GVIF for each column, among the main effects alone, with all terms of one variable taken as one.

    `vif()` also counts the overlap of x with x^2 and x:z, which centring would remove and which does no harm.
    """
    groups: dict[frozenset[str], tuple[str, list[Array]]] = {}
    for effect in evidence.effects:
        groups.setdefault(frozenset(effect.node.names()), (effect.node.text, []))[1].append(
            effect.few_columns if effect.is_smooth else effect.columns
        )
    if len(groups) < 2:
        return {}
    blocks = {name: np.hstack(columns) for name, columns in groups.values()}
    weights = evidence.counts * np.maximum(evidence.information[0, 0], 0)
    if evidence.fitted.estimate.limit or evidence.fitted.estimate.rows_on_edge:  # wild weights are another fault
        weights = evidence.counts
    columns = np.hstack(list(blocks.values()))
    columns = (columns - weights @ columns / weights.sum()) * np.sqrt(weights)[:, None]
    owners = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    # Without an intercept a factor has a column for every level, and a sample may lack a level.
    bases = {name: _orthonormal(columns[:, owners == name]) for name in blocks}
    columns, owners = np.hstack(list(bases.values())), np.repeat(list(bases), [b.shape[1] for b in bases.values()])
    inverse = np.linalg.inv(columns.T @ columns + 1e-14 * np.eye(len(owners)))
    return {
        name: float(np.exp(np.linalg.slogdet(inverse[np.ix_(owners == name, owners == name)])[1] / basis.shape[1]))
        for name, basis in bases.items()
        if basis.shape[1]
    }


def _orthonormal(columns: Array) -> Array:
    products = columns.T @ columns
    return columns @ inverse_root(products, products.diagonal(), 1e-12)
