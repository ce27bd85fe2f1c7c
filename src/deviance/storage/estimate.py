"""The estimate, with what tells a prediction that the data could not determine it."""

from __future__ import annotations

import numpy as np

from deviance.design.information import Covariance
from deviance.engine.estimate import Estimate
from deviance.engine.limits import Limit, Recession
from deviance.storage.document import Document, matrix_entry, matrix_from


def covariance_entry(covariance: Covariance) -> Document:
    """The covariance is root @ root.T + diag(diagonal)."""
    return {"root": matrix_entry(covariance.root), "diagonal": covariance.extra}


def covariance_from(entry: Document) -> Covariance:
    return Covariance(matrix_from(entry["root"]), entry["diagonal"] and np.array(entry["diagonal"], dtype=float))


def estimate_entry(estimate: Estimate) -> Document:
    return {
        "finite_part": estimate.beta,
        "unscaled_covariance": covariance_entry(estimate.covariance),
        "aliased": np.flatnonzero(estimate.aliased),
        "null_space": matrix_entry(estimate.null_space),
        "objective": estimate.value,
        "limit": estimate.limit and _limit_entry(estimate.limit),
        "rows_on_edge": estimate.rows_on_edge,
    }


def estimate_from(entry: Document) -> Estimate:
    beta = np.array(entry["finite_part"], dtype=float)
    return Estimate(
        beta=beta,
        covariance=covariance_from(entry["unscaled_covariance"]),
        aliased=np.isin(np.arange(len(beta)), entry["aliased"]),
        null_space=matrix_from(entry["null_space"]),
        value=entry["objective"],
        path=[],
        limit=entry["limit"] and _limit_from(entry["limit"]),
        rows_on_edge=entry["rows_on_edge"],
    )


def _limit_entry(limit: Limit) -> Document:
    """Without the cone's constraints: they are the separated rows themselves, and only a refit needs them."""
    return {
        "signs": limit.signs,
        "flat_directions": matrix_entry(limit.recession.null),
        "exact_directions": limit.recession.exact,
        "blend": limit.recession.inside,
        "other_directions": matrix_entry(limit.others),
    }


def _limit_from(entry: Document) -> Limit:
    null, inside = matrix_from(entry["flat_directions"]), np.array(entry["blend"], dtype=float)
    recession = Recession(null, inside, np.zeros((0, len(inside))), entry["exact_directions"])
    return Limit(recession, np.array(entry["signs"], dtype=float), matrix_from(entry["other_directions"]))
