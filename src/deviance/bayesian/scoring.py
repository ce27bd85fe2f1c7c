"""The log posterior density at thousands of points at once, by one matrix product for each tile of points and rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deviance.arrays import Array, PerRow
from deviance.bayesian.density import LogPosterior
from deviance.data import parallel
from deviance.design.matrix import Design
from deviance.design.parts import Dense
from deviance.engine.rows import Block
from deviance.families.response import Response

_TILE_ROWS, _TILE_BYTES = 1024, 2**18  # so that a tile stays in the processor's cache
_TILES_IN_A_TASK = 4


def predictors_at(block: Block, points: Array) -> list[Array]:
    """Each linear predictor as (points, rows), or as (points, 1) if it is a constant. The first is always spelt out."""
    eta, start = [], 0
    for k, (design, offset) in enumerate(zip(block.designs, block.offsets, strict=True)):
        own = points[:, start : (start := start + design.width)]
        values = own if k and design.is_constant else own @ (design.only or design).array().T
        eta.append(values if offset is None else values + offset)
    return eta


def log_densities(density: LogPosterior, points: Array, precision: Any = np.float64) -> Array:
    """At each row of `points`; minus infinity where the model is not defined, or overflows in that `precision`."""
    likelihoods = density.rows.total(partial(_of_block, density, points.astype(precision)))
    values = likelihoods / density.dispersion + density.prior.log_density(points)
    return np.where(np.isfinite(values), values, -np.inf)


def _of_block(density: LogPosterior, points: Array, block: Block) -> Array:
    pieces = [_in_precision(piece, points.dtype) for piece in block.pieces(_TILE_ROWS)]
    size = _TILE_BYTES // (points.itemsize * pieces[0].n)

    def task(some: Array) -> Array:
        tiles = _runs(some, size)
        return parallel.total(np.concatenate([_of_tile(density, tile, piece) for tile in tiles]) for piece in pieces)

    return np.concatenate(list(parallel.each(task, _runs(points, size * _TILES_IN_A_TASK))))


def _runs(points: Array, size: int) -> list[Array]:
    return [points[start : start + size] for start in range(0, len(points), size)]


def _of_tile(density: LogPosterior, points: Array, block: Block) -> Array:
    eta, mass, (low, high) = predictors_at(block, points), block.mass(density.family), density.bounds
    values = next(density.stages(block, eta))
    totals = np.asarray(values.sum(axis=1) if mass is None else values @ mass, dtype=float)
    if density.is_bounded:
        totals[(eta[0].min(axis=1) <= low) | (eta[0].max(axis=1) >= high)] = -np.inf
    return totals


def _in_precision(block: Block, precision: Any) -> Block:
    def cast(values: PerRow) -> PerRow:
        is_real = isinstance(values, np.ndarray) and values.dtype.kind == "f"
        return values.astype(precision, copy=False) if is_real else values

    response = block.response
    return replace(
        block,
        designs=tuple(d if d.is_constant else Design.of(Dense(cast(d.array()))) for d in block.designs),
        offsets=tuple(map(cast, block.offsets)),
        response=Response(*map(cast, (response.y, response.weights, response.size, response.event))),
    )
