"""The estimate, with what tells a prediction that the data could not determine it."""

from __future__ import annotations

import numpy as np

from deviance.design.covariance import Covariance
from deviance.estimation.estimate import Estimate, Smoothing
from deviance.storage.document import Document
from deviance.storage.limit import limit_entry, limit_from
from deviance.storage.matrices import matrix_entry, matrix_from
from deviance.storage.random_effects import random_entry, random_from


def covariance_entry(covariance: Covariance) -> Document:
    """The covariance is root @ root.T + diag(diagonal)."""
    root, diagonal = covariance.arrays()
    return {"root": matrix_entry(root), "diagonal": diagonal}


def covariance_from(entry: Document) -> Covariance:
    return Covariance(matrix_from(entry["root"]), entry["diagonal"] and np.array(entry["diagonal"], dtype=float))


def estimate_entry(estimate: Estimate) -> Document:
    return {
        "finite_part": estimate.beta,
        "unscaled_covariance": covariance_entry(estimate.covariance),
        "criterion": estimate.criterion,
        "edf": None if (estimate.edf == ~estimate.aliased).all() else estimate.edf,
        "aliased": np.flatnonzero(estimate.aliased),
        "null_space": matrix_entry(estimate.null_space),
        "limit": estimate.limit and limit_entry(estimate.limit),
        "rows_on_edge": estimate.rows_on_edge,
        "smoothing": estimate.smoothing
        and {**estimate.smoothing._asdict(), "information": matrix_entry(estimate.smoothing.information)},
        "random_effects": estimate.random and random_entry(estimate.random),
    }


def estimate_from(entry: Document) -> Estimate:
    beta = np.array(entry["finite_part"], dtype=float)
    aliased = np.isin(np.arange(len(beta)), entry["aliased"])
    return Estimate(
        beta=beta,
        covariance=covariance_from(entry["unscaled_covariance"]),
        criterion=entry["criterion"],
        edf=np.array(entry["edf"] or ~aliased, dtype=float),
        aliased=aliased,
        null_space=matrix_from(entry["null_space"]),
        limit=entry["limit"] and limit_from(entry["limit"]),
        rows_on_edge=entry["rows_on_edge"],
        smoothing=(own := entry["smoothing"])
        and Smoothing(np.array(own["strength"], dtype=float), matrix_from(own["information"]), own["extra_df"]),
        random=entry["random_effects"] and random_from(entry["random_effects"]),
    )
