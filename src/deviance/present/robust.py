"""Robust errors in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deviance.errors import counted, listed
from deviance.inference.fitted import Fitted

FEW_CLUSTERS = 30


def _by(argument: object) -> str:
    return f" by {argument}" if isinstance(argument, str) else ""


def robust_errors(fitted: Fitted) -> str:
    """Such as "clustered by firm (40 clusters, CR2)"."""
    assert fitted.robust is not None
    asked, clusters, kind = fitted.specification, fitted.cases.clusters, fitted.robust.kind
    if kind == "survey":
        parts = [counted(fitted.n_clusters, "cluster") + _by(asked.cluster)] if fitted.n_clusters else []
        if clusters and clusters.strata is not None:
            parts.append(f"{len(clusters.stratum_names):,} strata{_by(asked.strata)}")
        return "design-based" + f" ({' in '.join(parts)})" * bool(parts)
    if clusters is None:
        return f"robust ({kind})"
    if kind == "HAC":
        return f"Newey-West ({counted(fitted.lags, 'lag')}, ordered{_by(asked.time) or ' by time'})"
    counts = " and ".join(f"{way.max() + 1:,}" for way in clusters.ways)
    return f"clustered{_by(asked.cluster)} ({counts} clusters, {kind})"


def untestable(fitted: Fitted) -> str | None:
    is_lost = np.isnan(fitted.coefficient_df) & fitted.estimate.is_finite & fitted.model.is_coefficient
    if not (fitted.df_residual and is_lost.any()):
        return None
    cause = "Such a coefficient rests on single clusters, which the model fits exactly."
    if fitted.cases.clusters and fitted.cases.clusters.ways[1:]:
        cause = "Its two-way variance is not positive, as can happen with few clusters. Cluster in one way."
    names = listed(fitted.model.names[j] for j in np.flatnonzero(is_lost))
    return f"There is no clustered error or test of {names}. {cause}"


def robust_notes(fitted: Fitted) -> Iterator[str]:
    if fitted.cases.has_recast_weights:
        yield (
            "The weights are not whole, so they cannot be trials of a 0/1 response. They were taken as sampling "
            "weights, whose scale does not matter."
        )
    if fitted.n_clusters and (caution := untestable(fitted)):
        yield caution
    if 0 < fitted.n_clusters < FEW_CLUSTERS and not fitted.is_cr2:
        yield f"With only {fitted.n_clusters} clusters, these errors tend to be too small."
