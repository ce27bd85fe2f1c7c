"""Which columns depend on earlier ones, judged from their cross-products."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from deviance.arrays import Array, Integers
from deviance.design.information import Information

_PANEL = 64
_NEVER = 1e13


def dependent_columns(gram: Information, limit: float) -> tuple[Integers, Array]:
    """The columns that are nearly combinations of earlier ones, and for each a vector t with X @ t near zero.

    The vector is 1 at its own column. A column is *nearly* dependent if orthogonalizing it would
    magnify rounding errors in the cross-products more than `limit` times.
    """
    layout, diagonal = gram.layout, gram.core.diagonal()
    schur, reciprocal, ratios = gram.eliminated()
    found, vectors = _sweep(schur, diagonal, limit)
    if gram.absorbed is None:
        return found, vectors
    empty = layout.absorbed[reciprocal == 0]
    units = np.zeros((layout.size, len(empty)))
    units[empty, np.arange(len(empty))] = 1
    return np.append(layout.core[found], empty), np.hstack([layout.joined(vectors, -ratios @ vectors), units])


def _sweep(gram: Array, squares: Array, limit: float) -> tuple[Integers, Array]:
    """Gram-Schmidt in the inner product `gram`, setting aside the columns that it cannot resolve."""
    width = len(gram)
    is_empty = squares == 0
    upper, failed = lapack.dpotrf(gram + np.diag(is_empty))
    if not width or (not failed and (squares @ lapack.dtrtri(upper)[0] ** 2).max() < limit):
        empty = np.flatnonzero(is_empty)  # usually these are all that there are
        return empty, (np.arange(width)[:, None] == empty).astype(float)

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
            if rest[j, j] * (limit if start + j else _NEVER) > squares[:stop] @ panel[:, j] ** 2 > 0:
                is_sound[start + j] = True
                share = rest[j, j + 1 :] / rest[j, j]
                panel[:, j + 1 :] -= np.outer(panel[:, j], share)
                rest[j + 1 :, j + 1 :] -= np.outer(rest[j, j + 1 :], share)
                panel[:, j] /= np.sqrt(rest[j, j])
    return np.flatnonzero(~is_sound), vectors[:, ~is_sound]


def tidied(vectors: Array, norms: Array, tolerance: float = 1e-9) -> Array:
    """Set to zero the entries that are only rounding, given the norms of the columns that they multiply."""
    sizes = np.abs(vectors) * np.where(norms > 0, norms, 1.0)[:, None]
    return np.where(sizes > tolerance * sizes.max(axis=0, initial=0), vectors, 0.0)


def last_columns(null: Array, own: Integers, norms: Array) -> tuple[Integers, Array]:
    """The latest columns whose removal ends all the dependences, and the null vectors that are 1 at each."""
    null, found = tidied(null, norms, 1e-8), np.zeros(null.shape[1], dtype=int)
    null[own, np.arange(len(own))] = 1  # this is no rounding, however small the column is beside the others
    weights, waiting = np.where(norms > 0, norms, 1.0), np.arange(null.shape[1])
    while len(waiting):
        last = int(np.flatnonzero(null[:, waiting].any(axis=1))[-1])
        sharing = waiting[null[last, waiting] != 0]
        shares = np.abs(null[last, sharing]) / (np.abs(null[:, sharing]) * weights[:, None]).max(axis=0)
        pivot = sharing[np.argmax(shares)]
        null[:, pivot] /= null[last, pivot]
        others = sharing[sharing != pivot]
        null[:, others] = tidied(null[:, others] - np.outer(null[:, pivot], null[last, others]), norms, 1e-8)
        found[pivot], waiting = last, waiting[waiting != pivot]
    return found, null
