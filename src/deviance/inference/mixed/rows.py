"""What the errors of the variances do to predictions: their degrees of freedom, and the error of a marginal mean."""

from __future__ import annotations

import numpy as np

from deviance.arrays import Array, PerRow
from deviance.design.information import Layout
from deviance.estimation.rows import Block
from deviance.families.stages import Eta
from deviance.inference.mixed.components import random_of
from deviance.inference.results import Results, satterthwaite
from deviance.variance.delta import mean_slopes
from deviance.variance.random_effects import RowErrors, design_of, nodes, prior_covariances


def row_df(results: Results, errors: RowErrors | None, block: Block, scatter: PerRow) -> Array:
    """Satterthwaite's, in a linear model. The variance of a fitted level's mode is taken to vary as φ does."""
    variation = results.variation
    assert variation is not None
    assert variation.fixed is not None
    root = results.covariance.root()
    sizes = np.where(results.estimate.aliased, 1.0, np.sqrt(results.covariance.variances))
    inverse = np.linalg.pinv(root / sizes[:, None], rtol=1e-15) / sizes
    rows = errors.roots(block, [0])[0] if errors else block.designs[0].times_matrix(root)
    residual = scatter + (errors.of_modes(design_of(block))[0, 0] if errors else 0.0)
    variances, changes = np.vecdot(rows, rows) + residual, np.outer(variation.spreads, np.ones(block.n) * residual)
    changes += [np.vecdot(rows @ (inverse @ own @ inverse.T), rows) for own in variation.fixed]
    if errors:
        variances += errors.of_new_levels(design_of(block))[0, 0]
        changes += [
            errors.of_new_levels(design_of(block), own)[0, 0] * np.ones(block.n) for own in variation.covariances
        ]
    return satterthwaite(variances, changes)


def marginal_variances(results: Results, block: Block, eta: Eta) -> Array:
    """Of each row's mean over the effects, by the delta method in both the coefficients and the variances."""
    variation = results.variation
    assert variation is not None
    random, design, family = random_of(results), design_of(block), results.family
    variances, by_eta, by_sd = prior_covariances(random, design), dict[int, PerRow](), dict[int, PerRow]()
    for weight, moved, deviates in nodes(family, eta, variances):
        for k, slope in mean_slopes(family, moved).items():
            by_eta[k] = by_eta.get(k, 0.0) + weight * np.transpose(slope)
            by_sd[k] = by_sd.get(k, 0.0) + weight * deviates.get(k, 0.0) * np.transpose(slope)
    slices, total = Layout(block.designs).slices, 0.0
    for column, entries in zip(results.covariance.root().T, variation.covariances, strict=True):
        changes, error = prior_covariances(random, design, entries), 0.0
        for k, slope in by_eta.items():
            error = error + slope * block.designs[k].times(column[slices[k]])
            if (k, k) in changes:
                error = error + by_sd[k] * np.nan_to_num(
                    changes[k, k] / np.sqrt(4 * variances[k, k]), posinf=0, neginf=0
                )
        total = total + error**2
    return np.transpose(total)
