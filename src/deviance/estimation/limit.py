"""An estimate at infinity: the directions along which the likelihood approaches its supremum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property
from scipy import sparse

from deviance.arrays import Array, Sparse, per_row
from deviance.estimation.rows import Block
from deviance.families.base import Margin
from deviance.optimize.cone import Cone

NOISE = 1e-9  # the error of a direction from cross-products, when it is scaled to move rows by about 1
_ROUNDING = 1e-14  # share of the terms of a product with it


@dataclass(frozen=True)
class Limit:
    """The estimate is β + t `null` d as t → ∞, for any d inside the `cone` (Geyer 2009).

    `null` is sparse, (p, dimensions). Predictions use the cone's own `inside`, and ask it whether another would differ.
    """

    null: Sparse
    cone: Cone
    signs: Array  # for each coefficient 0 if it is finite, 1 or -1 if infinite, and NaN if it can go either way

    @cached_property
    def direction(self) -> Array:
        return np.asarray(self.null @ self.cone.inside)


def product(a: Sparse, b: Sparse, share: float = NOISE, least: float = 0.0) -> Sparse:
    """a @ b for sparse arrays, with exact zeros where no more is left than a `share` of its terms, plus `least`."""
    found, noise = a @ b, abs(a) @ abs(b)
    noise.data = share * noise.data + least
    return sparse.csr_array(found * (abs(found) > noise))


def moves(block: Block, margin: Margin, null: Sparse) -> Sparse:
    """How far each column of `null` moves a margin in each row, as a sparse array (rows, dimensions)."""
    is_used, start, columns = np.diff(null.indptr) > 0, 0, []
    for k, design in enumerate(block.designs):
        own = design.sparse(is_used[start : (start := start + design.width)] & (k in margin.combination))
        own.data *= np.repeat(per_row(margin.combination.get(k, 0.0), block.n), np.diff(own.indptr))
        columns.append(own)
    return product(sparse.hstack(columns, "csr"), null, _ROUNDING, NOISE)
