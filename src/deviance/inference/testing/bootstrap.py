"""Percentile intervals from refits to rows or clusters drawn with replacement, or to a mixed model's own draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.errors import ConvergenceError, NotDefinedError, listed, warn
from deviance.estimation.estimate import estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, RowsInMemory
from deviance.inference import wald
from deviance.inference.fitted import Fitted
from deviance.inference.mixed import bootstrap as mixed_bootstrap
from deviance.inference.mixed.components import Component
from deviance.inference.prediction.simulation import require_count, seeded
from deviance.inference.progress import tracked


def limits(
    fitted: Fitted,
    positions: Sequence[int],
    level: float,
    resamples: int,
    seed: Any,
    components: Sequence[Component] = (),
) -> Array:
    """(positions + components, 2), the former on the scale of beta. An infinite estimate counts as what it is."""
    wald.cutoff(level, np.inf)
    require_count("resamples", resamples, least=int(np.ceil(2 / (1 - level) - 1e-9)))
    refit = mixed_bootstrap.refitter(fitted, components) if fitted.model.groups else _refitter(fitted)
    found = tracked(refit, seeded(seed).spawn(resamples), "Bootstrap", fitted.cases.rows.n)
    names = [*fitted.model.names, *(component.name for component in components)]
    positions = [*positions, *range(len(fitted.model.names), len(names))]
    draws = np.sort(np.array(found)[:, positions], axis=0)  # NaN goes last
    counts, aliased = (~np.isnan(draws)).sum(axis=0), np.pad(fitted.estimate.aliased, (0, len(components)))
    draws[:, aliased[positions]] = np.nan
    if scarce := [j for j, n in zip(positions, counts, strict=True) if n < 0.98 * resamples and not aliased[j]]:
        warn(
            f"Up to {1 - counts[np.isin(positions, scarce)].min() / resamples:.0%} of resamples gave no estimate of "
            f"{listed(names[j] for j in scarce)}, as happens with a rare level or a variance of zero. Those are left "
            "out, so the intervals may be too narrow. Prefer profile intervals."
        )
    rank = np.maximum(np.floor((counts + 1) * (1 - level) / 2 + 1e-9).astype(int), 1)
    return np.take_along_axis(draws, np.array([rank - 1, counts - rank]), axis=0).T


def _refitter(fitted: Fitted) -> Callable[[np.random.Generator], Array]:
    if (clusters := fitted.cases.clusters) and (len(clusters.ways) != 1 or clusters.strata is not None):
        raise NotDefinedError(
            'The bootstrap draws rows or clusters, so it cannot respect strata, time or two ways. Use method="wald".'
        )
    problem = replace(fitted.solution.problem, aliased=np.flatnonzero(fitted.estimate.aliased))
    return partial(_refit, fitted, problem, problem.rows.sample(problem.rows.n).whole)


def _refit(fitted: Fitted, problem: Problem, whole: Block, generator: np.random.Generator) -> Array:
    """The estimates for one resample, with NaN for those that it does not determine."""
    parent, groups = fitted.estimate, fitted.cases.n_clusters
    frequencies = whole.occurrences
    if whole.clusters is None:
        counts = generator.multinomial(fitted.cases.nobs, frequencies / fitted.cases.nobs).astype(float)
    else:
        counts = frequencies * generator.multinomial(groups, np.full(groups, 1 / groups))[whole.clusters]
    counts = counts if whole.sampling is None else counts * whole.sampling
    drawn = np.flatnonzero(counts)
    rows = RowsInMemory(replace(whole.rows(drawn), frequencies=counts[drawn]))
    try:
        found = estimate(replace(problem, rows=rows), parent.beta if parent.limit is None else None)
    except ConvergenceError:
        return np.full(len(parent.beta), np.nan)
    # Without its baseline level, say, a factor's other coefficients would mean something else.
    moves = np.abs(found.null_space)
    return np.where((moves > 1e-9 * moves.max(axis=0, initial=0)).any(axis=1), np.nan, found.coefficients)
