"""The delta method, row by row: from the covariance of the coefficients to that of each row's predictors and mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from deviance.arrays import Array, PerRow
from deviance.design.covariance import Covariance
from deviance.design.information import Layout
from deviance.estimation.rows import Block
from deviance.families.base import Family
from deviance.families.stages import Eta, Pairs

# Derivatives by some of the K predictors. Those that are left out are zero.
Slopes = Mapping[int, PerRow]

_STEP = 1e-5


def predictor_covariances(covariance: Covariance, block: Block, family: Family, which: Iterable[int]) -> Pairs:
    """For each row, the covariance of each pair of the predictors in `which`.

    Where only their differences matter, as with thresholds, they are measured from one of them. Otherwise
    their common variance, which can be vast, would have to cancel.
    """
    ks, slices, origin = (
        sorted(which),
        Layout(block.designs).slices,
        min(family.predictors[0].constant_in, default=None),
    )
    tiles = [
        covariance.between_rows({k: (tile.designs[k], slices[k]) for k in ks}, origin)
        for tile in block.tiles(len(ks) * covariance.width)
    ]
    return {pair: np.concatenate([tile[pair] for tile in tiles]) for pair in tiles[0]}


def variance_along(slopes: Slopes, covariances: Pairs) -> Array:
    """slopes @ covariances @ slopes for each row. Slopes with a column for each category give one for each."""
    terms = (
        (1 + (k != j)) * np.transpose(slopes[k] * slopes[j]) * c
        for (k, j), c in covariances.items()
        if k in slopes and j in slopes
    )
    return np.asarray(np.maximum(np.transpose(sum(terms)), 0))


def is_inverse_link(family: Family, eta: Eta) -> bool:
    """Whether the mean is just the inverse link of the first predictor."""
    return not family.levels and np.array_equal(family.mean(eta), family.link.inverse(eta[0]), equal_nan=True)


def mean_slopes(family: Family, eta: Eta) -> dict[int, PerRow]:
    """The derivatives of the mean: the link's own if they are all there is, and otherwise central differences."""
    if is_inverse_link(family, eta):
        return {0: family.link.mean(eta[0]).slope}
    slopes = {}
    for k, predictor in enumerate(family.predictors):
        step = _STEP * (1.0 if predictor.link.unitless else np.abs(eta[k]))
        above, below = (family.mean([*eta[:k], eta[k] + shift, *eta[k + 1 :]]) for shift in (step, -step))
        slopes[k] = (above - below) / (2 * step)
    return slopes
