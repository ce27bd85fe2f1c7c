"""Sandwich covariances V M V, whose meat M is the variance of the summed scores.

HC0 to HC3 (MacKinnon and White 1985), clusters in one way or two (Cameron, Gelbach and Miller 2011), Newey and West's
(1987) for time series, and Binder's (1983) for surveys. Each row's score is taken in coordinates in which the model's
own covariance V is the identity, so nearly collinear columns lose no more digits here than they did in the fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array, Integers, PerRow
from deviance.data import parallel
from deviance.design.covariance import Covariance
from deviance.errors import DataError, FormulaError, counted, listed, warn
from deviance.estimation.estimate import Estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.variance.leverage import hat, row_scores, unexplained

if TYPE_CHECKING:
    from deviance.variance.few_clusters import ClusterLeverages

MAX_PARAMETERS = 10_000
MAX_CR2_PARAMETERS = 500
_MAX_CR2_VALUES = 50_000_000  # in the clusters' leverages
# The power of 1 - leverage that each row's score is divided by.
_DISCOUNTS = {"HC2": 0.5, "HC3": 1.0}


@dataclass(frozen=True)
class Robust:
    """`kind` is a choice of cov=, or "survey". Tests have `df` degrees of freedom; None for the model's own.

    Under CR2 each combination has its own, which the `leverages` give. `coefficient_df` are given by a saved model,
    and by two ways of clustering, where NaN marks a coefficient without a test.
    """

    kind: str
    covariance: Covariance
    df: float | None = None
    leverages: ClusterLeverages | None = None
    coefficient_df: Array | None = None


@dataclass(frozen=True)
class Sandwich:
    """A block's `cells` are numbered up to `n_cells`. Each of the `ways` gives their clusters."""

    problem: Problem
    estimate: Estimate
    nobs: int
    df_residual: float
    n_cells: int = 0
    ways: tuple[Integers, ...] = ()

    def __post_init__(self) -> None:
        if (size := len(self.estimate.beta)) > MAX_PARAMETERS:
            raise DataError(
                f"Robust errors are limited to {MAX_PARAMETERS:,} parameters, and this model has {size:,}. "
                "Merge levels, or leave out cov= and cluster=."
            )

    def of_rows(self, kind: str) -> Robust:
        if kind not in _DISCOUNTS:
            factor = self.nobs / max(self.df_residual, 1) if kind == "HC1" else 1.0
            return Robust(kind, self._around(self._squares(lambda block: factor)))
        family = self.problem.family
        leverages, beta = hat(self.problem, self.estimate), self.estimate.beta

        def discount(block: Block) -> PerRow:
            own = leverages(block, block.eta(family, beta)) * (1.0 if block.sampling is None else block.sampling)
            return unexplained(family, own) ** (-2 * _DISCOUNTS[kind])

        return Robust(kind, self._around(self._squares(discount)))

    def of_clusters(self, kind: str) -> Robust:
        """The default `kind`, "model", is CR2 where that is within reach, and otherwise HC0."""
        df = min(int(way.max()) for way in self.ways)
        if kind in ("model", "CR2") and not (obstacle := self._obstacle_to_cr2()):
            return self._cr2(df)
        if kind == "CR2":
            raise FormulaError(f'cov="CR2" is not offered with {obstacle}. Leave cov= out, for HC0.')
        sums = self._cell_sums()
        meat: Any = sum(_between(_summed(way, sums)) for way in self.ways)
        name, factor = ("HC1", (self.nobs - 1) / max(self.df_residual, 1)) if kind == "HC1" else ("HC0", 1)
        if len(self.ways) == 1:
            return Robust(name, self._around(meat * factor), df)
        # A difference of covariances can have a negative part, which is dropped. A negative variance has no test.
        values, vectors = np.linalg.eigh((meat - _between(sums)) * factor)
        kept, lost = (self._around(vectors * np.maximum(sign * values, 0) @ vectors.T) for sign in (1, -1))
        return Robust(name, kept, df, coefficient_df=np.where(kept.variances > lost.variances, df, np.nan))

    def of_series(self, lags: int) -> Robust:
        """The cells are times. Bartlett's weights are those that sums over windows of `lags` + 1 times give."""
        if lags >= self.n_cells:
            raise DataError(f"lags= must be below the number of different times, {self.n_cells:,}, but is {lags:,}.")
        running = np.pad(_dense(self._cell_sums()), ((lags + 1, lags), (0, 0))).cumsum(axis=0)
        windows = running[lags + 1 :] - running[: -lags - 1]
        return Robust("HAC", self._around(windows.T @ windows / (lags + 1)))

    def of_survey(self, strata: Integers | None, names: tuple[str, ...]) -> Robust:
        """Clusters, or else rows, are drawn with replacement within the `strata` of the cells, which have `names`."""
        sums = self._cell_sums()
        strata = np.zeros(sums.shape[0], dtype=int) if strata is None else strata
        if self.ways:  # the cells are the clusters
            sizes = np.bincount(strata).astype(float)
        else:  # the cells are the strata
            sizes = self.problem.rows.total(lambda block: np.bincount(_cells(block), block.occurrences, len(strata)))
        if lonely := [repr(name) for name, size in zip(names, sizes, strict=False) if size < 1.5]:
            raise DataError(
                f"There is only one {'cluster' if self.ways else 'row'} in the strat{'a' if lonely[1:] else 'um'} "
                f"{listed(lonely)}, so no variance can be estimated there. Merge it with a similar stratum."
            )
        factors, totals = sizes / np.maximum(sizes - 1, 1), _summed(strata, sums)
        squares = _gram(sums, factors[strata]) if self.ways else self._squares(lambda block: factors[_cells(block)])
        return Robust("survey", self._around(squares - _gram(totals, factors / sizes)), round(sizes.sum()) - len(sizes))

    def _obstacle_to_cr2(self) -> str | None:
        family, rows, size = self.problem.family, self.problem.rows, len(self.estimate.beta)
        obstacles = {
            "two ways of clustering": len(self.ways) > 1,
            "sampling weights": rows.pool.sampling is not None,
            "a table that is read in pieces": rows.is_streamed,
            "several linear predictors": bool(family.levels)
            or (len(family.predictors) > 1 and family.reports_observed)
            or any(not design.is_constant for design in rows.pool.designs[1:]),
            "means on the edge of their range": self.estimate.rows_on_edge > 0,
            f"over {MAX_CR2_PARAMETERS} coefficients": size > MAX_CR2_PARAMETERS,
            "so many clusters and coefficients": min(rows.n, self.n_cells * size) * size > _MAX_CR2_VALUES,
        }
        return next((obstacle for obstacle, applies in obstacles.items() if applies), None)

    def _cr2(self, df: int) -> Robust:
        from deviance.variance.few_clusters import ClusterLeverages

        family, root = self.problem.family, self.estimate.covariance.root()
        dense = replace(self, estimate=replace(self.estimate, covariance=Covariance(root[:, root.any(axis=0)])))
        root, whole = dense.estimate.covariance.root(), self.problem.rows.sample(self.problem.rows.n).whole
        if not root.size:
            return self.of_clusters("HC0")

        def rows_of(rows: Integers) -> Array:
            block = self.estimate.settle(whole.rows(rows))
            information = family.reported_information(block.response, block.eta(family, self.estimate.beta))[0, 0]
            weights = family.weighted(block.response, information) * block.counts
            return np.asarray(block.designs[0].times_matrix(root[: block.designs[0].width]) * np.sqrt(weights)[:, None])

        leverages = ClusterLeverages.of(root, _cells(whole), rows_of)
        return Robust("CR2", dense._around(_gram(leverages.corrected(dense._cell_sums()))), df, leverages)

    def _squares(self, factor: Callable[[Block], PerRow]) -> Array:
        """Σ factor s sᵀ over the occurrences of the rows. A factor of NaN marks a row that is fitted exactly."""

        def squares(block: Block) -> tuple[Any, int]:
            scale = np.sqrt(block.counts * factor(block) * (1.0 if block.sampling is None else block.sampling))
            scores = self._scores(block, np.nan_to_num(scale))
            return scores.T @ scores, int(np.isnan(scale).sum())

        rows, width = self.problem.rows.transformed(self.estimate.settle), self.estimate.covariance.width
        meat, exact = rows.total(lambda block: parallel.total(map(squares, block.tiles(width))))
        if exact:
            warn(
                f"The model fits {counted(exact, 'row')} exactly (leverage 1), as it does a level with one row. "
                "The robust errors of the coefficients that rest on such a row are too small."
            )
        return _dense(meat)

    def _cell_sums(self) -> Any:
        return self.problem.rows.transformed(self.estimate.settle).total(
            lambda block: _summed(_cells(block), self._scores(block, block.counts), max(self.n_cells, 1))
        )

    def _scores(self, block: Block, scale: Array) -> Any:
        family = self.problem.family
        scores = [score * scale for score in row_scores(family, block, block.eta(family, self.estimate.beta))]
        pieces = zip(block.designs, self.problem.layout.slices, scores, strict=True)
        return self.estimate.covariance.whitened(list(pieces))

    def _around(self, meat: Array) -> Covariance:
        if not self.df_residual:
            return Covariance(np.full((len(self.estimate.beta), 1), np.nan))
        return self.estimate.covariance.sandwiched(_half(meat))


def usual_lags(times: int) -> int:
    """Newey and West's (1994) rule."""
    return min(int(4 * (times / 100) ** (2 / 9)), times - 1)


def _cells(block: Block) -> Integers:
    return np.zeros(block.n, dtype=int) if block.cells is None else block.cells


def _summed(codes: Integers, rows: Any, count: int = 0) -> Any:
    from scipy.sparse import csr_array

    n = len(codes)
    return csr_array((np.ones(n), (codes, np.arange(n))), shape=(count or codes.max() + 1, n)) @ rows


def _dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def _gram(rows: Any, weights: Array | None = None) -> Array:
    return _dense(rows.T @ (rows if weights is None else rows * weights[:, None]))


def _between(sums: Any) -> Array:
    """The meat of G clusters, with the factor G / (G - 1)."""
    return np.asarray(_gram(sums) * (sums.shape[0] / (sums.shape[0] - 1)))


def _half(matrix: Array) -> Array:
    """F with F @ F.T = matrix. With few clusters the matrix is singular, and F has fewer columns."""
    if not (matrix.diagonal() > 0).any():
        return np.zeros((len(matrix), 1))
    size = np.sqrt(np.maximum(matrix.diagonal(), 0))
    size[size == 0] = 1.0
    upper, order, rank, _ = lapack.dpstrf(matrix / size / size[:, None])
    half = np.empty((len(matrix), rank))
    half[order - 1] = np.triu(upper)[:rank].T
    return np.asarray(half * size[:, None])
