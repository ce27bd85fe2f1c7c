"""The log posterior density at thousands of points at once, by one matrix product for each tile of points and rows."""

from __future__ import annotations

from functools import partial

import numpy as np

from deviance.arrays import Array
from deviance.bayesian.density import LogPosterior
from deviance.data import parallel
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block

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


def log_densities(density: LogPosterior, points: Array) -> Array:
    """At each row of `points`; minus infinity where the model is not defined."""
    problem = density.problem
    values = problem.weight * problem.rows.total(partial(_of_block, problem, points)) + density.prior.log_density(
        points
    )
    return np.where(np.isfinite(values), values, -np.inf)


def _of_block(problem: Problem, points: Array, block: Block) -> Array:
    pieces = block.pieces(_TILE_ROWS)
    size = _TILE_BYTES // (points.itemsize * pieces[0].n)

    def task(some: Array) -> Array:
        tiles = _runs(some, size)
        return parallel.total(np.concatenate([_of_tile(problem, tile, piece) for tile in tiles]) for piece in pieces)

    return np.concatenate(list(parallel.each(task, _runs(points, size * _TILES_IN_A_TASK))))


def _runs(points: Array, size: int) -> list[Array]:
    return [points[start : start + size] for start in range(0, len(points), size)]


def _of_tile(problem: Problem, points: Array, block: Block) -> Array:
    eta, weights = predictors_at(block, points), block.weights(problem.family)
    values = next(problem.stages(block, eta))
    totals = np.asarray(values.sum(axis=1) if weights is None else values @ weights, dtype=float)
    if problem.bounds:
        totals[(eta[0].min(axis=1) <= problem.bounds[0]) | (eta[0].max(axis=1) >= problem.bounds[1])] = -np.inf
    return totals
