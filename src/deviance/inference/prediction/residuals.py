"""Residuals of each kind, one for each row used. A categorical response has a column a level for some kinds."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import Array, per_row, pick
from deviance.errors import require_choice
from deviance.estimation.rows import Block, Rows
from deviance.families.base import Family
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted
from deviance.inference.prediction.simulation import seeded
from deviance.variance.delta import mean_slopes
from deviance.variance.leverage import hat, unexplained

KINDS = ("deviance", "pearson", "response", "working", "standardized", "studentized", "quantile")


def residuals(fitted: Fitted, kind: str, seed: Any = 0) -> Array:
    """`seed` matters only for the quantile residuals of a discrete or censored response."""
    require_choice("kind", kind, KINDS)
    family = fitted.family
    if kind == "quantile":
        return quantile_residuals(fitted, fitted.solution.rows, seed)
    if kind in ("standardized", "studentized"):
        return _scaled(fitted, without_own_row=kind == "studentized")
    if kind == "working":
        return fitted.solution.collect(partial(_working, family))
    of_rows = getattr(family, f"{kind}_residuals")
    return fitted.solution.collect(lambda block, eta: of_rows(block.response, eta))


def _working(family: Family, block: Block, eta: Eta) -> Array:
    """The change of the main predictor that would, to first order, bring the mean to the response."""
    misses, slopes = family.response_residuals(block.response, eta), mean_slopes(family, eta)
    if not family.levels:
        return np.asarray(misses / slopes[0])
    main = [k for k, predictor in enumerate(family.predictors) if predictor.source == "formula"]
    scale = np.maximum(np.broadcast_to(family.mean(eta), misses.shape), 1e-300)[..., None] ** -0.5
    tangents = np.stack([slopes[k] for k in main], axis=-1) * scale
    changes = (np.linalg.pinv(tangents) @ (misses[..., None] * scale))[..., 0]
    return np.asarray(changes if family.predictors[0].prefix else changes[:, 0])


def _scaled(fitted: Fitted, without_own_row: bool) -> Array:
    """Deviance residuals of variance 1. Without its own row, a residual is Williams's (1987) approximation."""
    family, leverages, deviance = fitted.family, hat(fitted.solution.problem, fitted.estimate), fitted.deviance
    # Random effects take degrees of freedom too, and the dispersion has allowed for those.
    df = deviance / fitted.dispersion if fitted.model.groups else fitted.df_residual

    def scaled(block: Block, eta: Eta) -> Array:
        root, kept = family.deviance_residuals(block.response, eta), unexplained(family, leverages(block, eta))
        if not without_own_row:
            return np.asarray(root / np.sqrt(fitted.dispersion * kept))
        pearson = (family.pearson_residuals(block.response, eta).reshape(block.n, -1) ** 2).sum(axis=1)
        phi = family.dispersion or (deviance - root**2 / kept) / (df - 1)
        return np.asarray(np.copysign(np.sqrt((root**2 + pearson * (1 - kept) / kept) / phi), root))

    return fitted.solution.collect(scaled)


def quantile_residuals(fitted: Fitted, rows: Rows, seed: Any = 0) -> Array:
    """Dunn and Smyth's (1996) randomized quantile residuals, which are standard normal under the model.

    `rows` are the solution's, or a sample of them.
    """
    family, phi, solution = fitted.family, fitted.response_dispersion, fitted.solution

    def ranges(block: Block) -> Array:
        """Each row's range of the distribution function; or, negated, that of the upper tail where it is far out."""
        eta = solution.eta(block)
        found = np.abs(np.column_stack([per_row(end, block.n) for end in family.cdf_range(block.response, eta, phi)]))
        if (far := found[:, 0] > 1 - 1e-9).any():
            response = block.response.rows(far)
            distribution = family.distribution([pick(e, far) for e in eta], response, phi)
            y = response.y * response.trials
            ends = (np.rint(y) - 1, np.rint(y)) if family.discrete else (y, y)
            found[far] = -np.column_stack([distribution.sf(end) for end in ends])
        return found

    low, high = rows.collect(ranges).T
    chance = np.abs(low + seeded(seed).random(len(low)) * (high - low))
    return np.asarray(np.where(np.signbit(low), -1, 1) * special.ndtri(np.clip(chance, 1e-300, 1 - 1e-16)))
