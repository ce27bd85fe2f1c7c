"""Sandwich covariances: HC0 to HC3, and for clusters.

Each row's score is taken in coordinates in which the model's own covariance is the identity, so
nearly collinear columns lose no more digits here than they did in the fit.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from deviance.arrays import Array
from deviance.data import parallel
from deviance.design.information import Covariance
from deviance.engine.rows import Block
from deviance.errors import DataError, FormulaError, counted, warn
from deviance.inference.fitted import Fitted
from deviance.inference.influence import hat, row_scores, unexplained

MAX_PARAMETERS = 10_000
# The power of 1 - leverage that each row's score is divided by.
_DISCOUNTS = {"HC2": 0.5, "HC3": 1.0}


def sandwich(fitted: Fitted) -> Covariance:
    kind, bread, groups = fitted.specification.cov, fitted.estimate.covariance, fitted.cases.n_clusters
    if groups and kind in _DISCOUNTS:
        raise FormulaError(f'cluster= does not go with cov="{kind}". Leave cov= out, or use "HC1".')
    if len(bread.root) > MAX_PARAMETERS:
        raise DataError(
            f"Robust errors are limited to {MAX_PARAMETERS:,} parameters, and this model has {len(bread.root):,}. "
            "Merge levels, or leave out cov= and cluster=."
        )
    meat = _meat_of_clusters(fitted) * (groups / (groups - 1)) if groups else _meat_of_rows(fitted)
    if kind == "HC1":
        meat *= (fitted.cases.nobs - bool(groups)) / fitted.df_residual if fitted.df_residual else 0.0
    half, core = _half(meat), bread.root.shape[1]
    root = bread.root @ half[:core]
    if bread.extra is not None:
        levels = np.flatnonzero(bread.extra)
        root[levels] += np.sqrt(bread.extra[levels])[:, None] * half[core:]
    return Covariance(root if fitted.df_residual else np.full((len(root), 1), np.nan))


def _meat_of_rows(fitted: Fitted) -> Array:
    solution, discount = fitted.solution, _DISCOUNTS.get(fitted.specification.cov, 0.0)
    leverages = hat(fitted) if discount else None

    def squares(block: Block) -> tuple[Any, int]:
        scale = np.sqrt(block.counts)
        if leverages:
            scale = scale / unexplained(fitted, leverages(block, solution.eta(block))) ** discount
        scores = _whitened_scores(fitted, block, np.nan_to_num(scale))
        return scores.T @ scores, int(np.isnan(scale).sum())

    width = fitted.estimate.covariance.root.shape[1]
    meat, exact = solution.rows.total(lambda block: parallel.total(map(squares, block.tiles(width))))
    if exact:
        warn(
            f"The model fits {counted(exact, 'row')} exactly (leverage 1), as it does a level with one row. "
            "The robust errors of the coefficients that rest on such a row are too small."
        )
    return _dense(meat)


def _meat_of_clusters(fitted: Fitted) -> Array:
    def sums(block: Block) -> Any:
        ones, shape = np.ones(block.n), (fitted.cases.n_clusters, block.n)
        members = sparse.csr_array((ones, (block.clusters, np.arange(block.n))), shape=shape)
        return members @ _whitened_scores(fitted, block, block.counts)

    by_cluster = fitted.solution.rows.total(sums)
    return _dense(by_cluster.T @ by_cluster)


def _whitened_scores(fitted: Fitted, block: Block, scale: Array) -> Any:
    """A column for each of the bread's root; then, in a sparse matrix, one for each level of an absorbed factor."""
    bread, slices = fitted.estimate.covariance, fitted.model.slices
    scores = [score * scale for score in row_scores(fitted, block, block.eta(fitted.family, fitted.estimate.beta))]
    pieces = list(zip(block.designs, slices, scores, strict=True))
    core = reduce(np.add, (score[:, None] * design.times(bread.root[at]) for design, at, score in pieces))
    if bread.extra is None:
        return core
    # A row is in one level at most, so a product with the levels' numbers tells which.
    is_level = bread.extra > 0
    design, at, score = next(piece for piece in pieces if is_level[piece[1]].any())
    value = design.times(is_level[at].astype(float))
    level = np.rint(np.nan_to_num(design.times(is_level[at] * (np.cumsum(is_level)[at] - 1.0)) / value)).astype(int)
    entries = score * design.times(np.sqrt(bread.extra[at]))
    absorbed = sparse.csr_array((entries, (np.arange(block.n), level)), shape=(block.n, is_level.sum()))
    return sparse.hstack([sparse.csr_array(core), absorbed], format="csr")


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _half(matrix: Array) -> Array:
    """F with F @ F.T = matrix. With few clusters the matrix is singular, and F has fewer columns."""
    if not matrix.any():
        return np.zeros((len(matrix), 1))
    size = np.sqrt(matrix.diagonal())
    size[size == 0] = 1.0
    upper, order, rank, _ = lapack.dpstrf(matrix / size / size[:, None])
    half = np.empty((len(matrix), rank))
    half[order - 1] = np.triu(upper)[:rank].T
    return np.asarray(half * size[:, None])
