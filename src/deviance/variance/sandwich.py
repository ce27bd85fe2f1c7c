"""Sandwich covariances V (Σ s sᵀ) V: HC0 to HC3 (MacKinnon and White 1985), and for clusters.

Each row's score s is taken in coordinates in which the model's own covariance V is the identity, so
nearly collinear columns lose no more digits here than they did in the fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array
from deviance.data import parallel
from deviance.design.covariance import Covariance
from deviance.errors import DataError, FormulaError, counted, warn
from deviance.estimation.estimate import Estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.variance.leverage import hat, row_scores, unexplained

MAX_PARAMETERS = 10_000
# The power of 1 - leverage that each row's score is divided by.
_DISCOUNTS = {"HC2": 0.5, "HC3": 1.0}


def sandwich(problem: Problem, estimate: Estimate, kind: str, clusters: int, nobs: int, df: float) -> Covariance:
    """`clusters` is their number or 0, and `df` the residual degrees of freedom."""
    if clusters and kind in _DISCOUNTS:
        raise FormulaError(f'cluster= does not go with cov="{kind}". Leave cov= out, or use "HC1".')
    if (size := len(estimate.beta)) > MAX_PARAMETERS:
        raise DataError(
            f"Robust errors are limited to {MAX_PARAMETERS:,} parameters, and this model has {size:,}. "
            "Merge levels, or leave out cov= and cluster=."
        )
    meat = _meat_of_clusters(problem, estimate, clusters) if clusters else _meat_of_rows(problem, estimate, kind)
    if not df:
        return Covariance(np.full((size, 1), np.nan))
    meat = meat if isinstance(meat, np.ndarray) else meat.toarray()
    return estimate.covariance.sandwiched(_half(meat * ((nobs - bool(clusters)) / df if kind == "HC1" else 1)))


def _meat_of_rows(problem: Problem, estimate: Estimate, kind: str) -> Any:
    family, leverages = problem.family, hat(problem, estimate) if kind in _DISCOUNTS else None

    def squares(block: Block) -> tuple[Any, int]:
        scale = np.sqrt(block.counts)
        if leverages:
            scale = scale / unexplained(family, leverages(block, block.eta(family, estimate.beta))) ** _DISCOUNTS[kind]
        scores = _whitened_scores(problem, estimate, block, np.nan_to_num(scale))
        return scores.T @ scores, int(np.isnan(scale).sum())

    rows, width = problem.rows.transformed(estimate.settle), estimate.covariance.width
    meat, exact = rows.total(lambda block: parallel.total(map(squares, block.tiles(width))))
    if exact:
        warn(
            f"The model fits {counted(exact, 'row')} exactly (leverage 1), as it does a level with one row. "
            "The robust errors of the coefficients that rest on such a row are too small."
        )
    return meat


def _meat_of_clusters(problem: Problem, estimate: Estimate, clusters: int) -> Any:
    from scipy.sparse import csr_array

    def sums(block: Block) -> Any:
        members = csr_array((np.ones(block.n), (block.clusters, np.arange(block.n))), shape=(clusters, block.n))
        return members @ _whitened_scores(problem, estimate, block, block.counts)

    by_cluster = problem.rows.transformed(estimate.settle).total(sums)
    return by_cluster.T @ by_cluster * (clusters / (clusters - 1))


def _whitened_scores(problem: Problem, estimate: Estimate, block: Block, scale: Array) -> Any:
    scores = [score * scale for score in row_scores(problem.family, block, block.eta(problem.family, estimate.beta))]
    return estimate.covariance.whitened(list(zip(block.designs, problem.layout.slices, scores, strict=True)))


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
