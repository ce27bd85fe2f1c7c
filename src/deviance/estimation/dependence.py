"""Which columns depend on earlier ones, judged from their cross-products."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array, Integers
from deviance.design.information import Information

_PANEL = 64  # columns that are eliminated at a time, so that most of the work is in matrix products
_EXACT = 1e13  # a magnification that only an exact dependence reaches
_NEGLIGIBLE = 1e-8  # share of a null vector's largest term


def dependent_columns(gram: Information, limit: float) -> tuple[Integers, Integers, Array]:
    """The columns of zeros, those that are nearly combinations of earlier ones, and for the latter T with X T ≈ 0.

    Each column of T (p, dependent) is 1 at its own position. A column is *nearly* dependent if orthogonalizing
    it would magnify rounding errors in the cross-products more than `limit` times.
    """
    (_, core, levels), squares = gram.positions, gram.core.diagonal()
    schur, reciprocal, ratios = gram.eliminated()
    found, vectors = _sweep(schur + np.diag(squares == 0), squares + (squares == 0), limit)
    empty = np.append(core[squares == 0], levels[reciprocal == 0])
    return empty, core[found], gram.positions.joined(vectors, -ratios @ vectors)


def _sweep(gram: Array, squares: Array, limit: float) -> tuple[Integers, Array]:
    """Gram-Schmidt in the inner product `gram`, setting aside the columns that it cannot resolve."""
    width = len(gram)
    upper, failed = lapack.dpotrf(gram)
    if not width or (not failed and (squares @ lapack.dtrtri(upper)[0] ** 2).max() < limit):
        return np.zeros(0, dtype=int), np.zeros((width, 0))

    vectors = np.eye(width, order="F")  # column j becomes column j's residual, as a combination of columns
    is_sound = np.zeros(width, dtype=bool)
    for start in range(0, width, _PANEL):
        stop = min(start + _PANEL, width)
        earlier = vectors[:start, :start][:, is_sound[:start]]
        overlap = earlier.T @ gram[:start, start:stop]
        panel = vectors[:stop, start:stop]
        panel[:start] = -earlier @ overlap
        rest = gram[start:stop, start:stop] - overlap.T @ overlap
        for j in range(stop - start):
            # The first column has no earlier ones to be replaced by, so only exact dependence counts.
            if rest[j, j] * (limit if start + j else _EXACT) > squares[:stop] @ panel[:, j] ** 2 > 0:
                is_sound[start + j] = True
                share = rest[j, j + 1 :] / rest[j, j]
                panel[:, j + 1 :] -= np.outer(panel[:, j], share)
                rest[j + 1 :, j + 1 :] -= np.outer(rest[j, j + 1 :], share)
                panel[:, j] /= np.sqrt(rest[j, j])
    return np.flatnonzero(~is_sound), vectors[:, ~is_sound]


def tidied(vectors: Array, norms: Array | float, tolerance: float = 1e-9) -> Array:
    """Set to zero the entries that are only rounding, given the norms of the columns that they multiply."""
    sizes = np.abs(vectors) * np.reshape(np.where(norms, norms, 1.0), (-1, 1))
    return np.where(sizes > tolerance * sizes.max(axis=0, initial=0), vectors, 0.0)


def last_columns(null: Array, own: Integers, norms: Array) -> tuple[Integers, Array]:
    """The latest columns whose removal ends all the dependences, and the null vectors that are 1 at each."""
    null, found = tidied(null, norms, _NEGLIGIBLE), np.zeros(null.shape[1], dtype=int)
    null[own, np.arange(len(own))] = 1  # this is no rounding, however small the column is beside the others
    weights, waiting = np.where(norms > 0, norms, 1.0), np.arange(null.shape[1])
    while len(waiting):
        last = int(np.flatnonzero(null[:, waiting].any(axis=1))[-1])
        sharing = waiting[null[last, waiting] != 0]
        shares = np.abs(null[last, sharing]) / (np.abs(null[:, sharing]) * weights[:, None]).max(axis=0)
        pivot = sharing[np.argmax(shares)]
        null[:, pivot] /= null[last, pivot]
        others = sharing[sharing != pivot]
        null[:, others] = tidied(null[:, others] - np.outer(null[:, pivot], null[last, others]), norms, _NEGLIGIBLE)
        found[pivot], waiting = last, waiting[waiting != pivot]
    return found, null
