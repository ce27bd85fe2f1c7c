"""Clustered errors that hold their level with few clusters: CR2, with its degrees of freedom.

Bell and McCaffrey (2002); Pustejovsky and Tipton (2018). Let Z (rows, r) be the weighted design in coordinates in
which ZᵀZ = I, and P = Z_gᵀZ_g a cluster's share of it. CR2 multiplies the cluster's score by (I - P)^(-1/2). This
equals the usual correction of its residuals, and needs no matrix larger than r by r.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from propcache.api import cached_property
from scipy.sparse import csr_array

from deviance.arrays import Array, Integers, Mask
from deviance.design.covariance import triangle

_EXACT = 1e-9  # an eigenvalue this near to 1 is a direction that only its cluster informs
# Under this trace of P, the first-order correction I + P / 2 is right to six digits.
_SLIGHT = 1e-3
# Of a combination's variance. If more of it lies in exact directions, no residuals can show it.
_LEAST_SHARE = 0.5
_PIECE_VALUES = 2**21


@dataclass(frozen=True)
class ClusterLeverages:
    """Each cluster's P is the sum of the outer products of its `axes` (k, r), which have the `eigenvalues` (k,).

    The axes of a cluster of slight leverage are its rows, with eigenvalues of 0. `root` (p, r) takes combinations of
    the coefficients to these coordinates.
    """

    root: Array
    axes: Array
    eigenvalues: Array
    owners: Integers

    @staticmethod
    def of(root: Array, clusters: Integers, rows_of: Callable[[Integers], Array]) -> ClusterLeverages:
        """`rows_of` gives some rows of Z."""
        sizes = np.bincount(clusters)
        order, most = np.lexsort((clusters, sizes[clusters])), max(_PIECE_VALUES // root.shape[1], 1)
        found = []
        for size, start, count in _runs(sizes, most):
            rows = order[start : start + size * count]
            if size > most:
                pieces = (rows_of(some) for some in np.array_split(rows, -(-size // most)))
                z = np.vstack([triangle(piece.T) for piece in pieces])[None]
            else:
                z = rows_of(rows).reshape(count, size, -1)
            axes, values = _decomposed(z)
            found.append((axes.reshape(values.size, -1), values.ravel(), clusters[rows[::size]].repeat(axes.shape[1])))
        return ClusterLeverages(root, *map(np.concatenate, zip(*found, strict=True)))

    @cached_property
    def _remaining(self) -> Array:
        """√(1 - eigenvalue), or infinity where the Moore-Penrose inverse leaves the direction out."""
        return np.sqrt(np.where(self.eigenvalues < 1 - _EXACT, 1 - self.eigenvalues, np.inf))

    def _by_cluster(self, weights: Array, chosen: Mask | slice = slice(None)) -> Any:
        """The matrix that sums the chosen axes by cluster, with these weights."""
        owners = self.owners[chosen]
        return csr_array((weights, (owners, np.arange(len(owners)))), (self.owners.max() + 1, len(owners)))

    def corrected(self, scores: Array) -> Array:
        """Of the clusters' scores (clusters, r)."""
        gains = np.where(np.isinf(self._remaining), -1.0, 1 / (self._remaining * (1 + self._remaining)))
        return np.asarray(scores + self._by_cluster(gains * np.vecdot(self.axes, scores[self.owners])) @ self.axes)

    @cached_property
    def _within(self) -> Any:
        return self._by_cluster(np.isfinite(self._remaining).astype(float))

    @cached_property
    def _influential(self) -> tuple[Array, Any]:
        """The axes of the clusters whose residuals are noticeably correlated with others', and the matrix of sums."""
        chosen = np.bincount(self.owners, self.eigenvalues)[self.owners] > _SLIGHT
        sums = self._by_cluster(1 / self._remaining[chosen], chosen)
        return self.axes[chosen], sums[np.flatnonzero(np.diff(sums.indptr))]

    def df(self, weights: Array) -> float:
        """Those of the Wishart distribution that is most like the CR2 covariance of q combinations (q, p).

        For one combination they are Satterthwaite's. NaN if the clusters cannot show the variance.
        """
        combinations, q = weights @ self.root, len(weights)
        if not (np.isfinite(combinations).all() and combinations.any()) or q > self.root.shape[1]:
            return np.nan
        basis = np.linalg.qr(combinations.T)[0]
        along = self.axes @ basis
        shares, turn = np.linalg.eigh(along.T @ (along * np.isfinite(self._remaining)[:, None]))
        if shares[0] < _LEAST_SHARE - _EXACT:
            return np.nan
        basis, along = basis @ turn / np.sqrt(shares), along @ turn / np.sqrt(shares)
        own = np.stack([self._within @ (along * column[:, None]) for column in along.T], axis=1)
        axes, sums = self._influential
        weighted = (
            csr_array((sums.data * a[sums.indices], sums.indices, sums.indptr), sums.shape) for a in (axes @ basis).T
        )
        links = np.stack([matrix @ axes for matrix in weighted], axis=2)  # (clusters, r, q)
        return float(q * (q + 1) / (_spread(own) + _spread_of_pairs(links) - _spread(links.mT @ links)))


def _runs(sizes: Integers, most: int) -> Iterator[tuple[int, int, int]]:
    """Of clusters of one size, with about `most` rows or fewer: the size, the first row, and their number."""
    start = 0
    for size, count in zip(*(found.tolist() for found in np.unique(sizes[sizes > 0], return_counts=True)), strict=True):
        for done in range(0, count, step := max(most // size, 1)):
            yield size, start + done * size, min(step, count - done)
        start += size * count


def _decomposed(z: Array) -> tuple[Array, Array]:
    """The axes (clusters, k, r) and the eigenvalues (clusters, k) from the rows (clusters, size, r)."""
    if z.shape[1] > z.shape[2]:
        values, vectors = np.linalg.eigh(z.mT @ z)
        return vectors.mT * np.sqrt(values := np.maximum(values, 0))[..., None], values
    axes, values, chosen = z.copy(), np.zeros(z.shape[:2]), np.einsum("gij,gij->g", z, z) > _SLIGHT
    values[chosen], vectors = np.linalg.eigh(z[chosen] @ z[chosen].mT)
    axes[chosen] = vectors.mT @ z[chosen]
    return axes, values


def _spread(matrices: Array) -> float:
    """Σ tr(M M) + tr(M)² over the matrices (count, q, q)."""
    return float((matrices * matrices.mT).sum() + (np.trace(matrices, axis1=1, axis2=2) ** 2).sum())


def _spread_of_pairs(links: Array) -> float:
    """That of T_gᵀ T_h over all pairs of clusters. Each of its two sums can be taken along the shorter axis."""
    if not len(links):
        return 0.0
    flat = links.reshape(len(links), -1)
    traces = ((flat @ flat.T if len(flat) < flat.shape[1] else flat.T @ flat) ** 2).sum()
    if links.shape[2] == 1:
        return float(2 * traces)
    short = links if len(links) < links.shape[1] else links.transpose(1, 0, 2)
    return float(traces + sum(((pairs := one.T @ short) * pairs.mT).sum() for one in short))
