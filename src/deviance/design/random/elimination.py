"""The factorization of a symmetric matrix by cell, by block elimination (Bates et al. 2015, section 3.6).

Each grouping of the chain has a block diagonal H_ii, so it is eliminated level by level: with the ratios
T_ik = H_ii⁻¹ H_ik, each later H_jk loses H_ji T_ik. What remains of the crossed groupings is one dense Cholesky factor.
"""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np
from propcache.api import cached_property
from scipy.linalg import lapack

from deviance.arrays import Array, Integers, Sparse
from deviance.design.random.pattern import ByCell, Pair, Pattern, sums_by

_LEAST_PIVOT = 0.1  # that stands in for one that is not positive, in a matrix that is the identity plus an information
_DENSE_WORK = 40_000_000  # up to this, a product of sparse matrices is written out, and needs no compiler


class Elimination:
    """Of the identity plus `information`. If that is not positive definite, a stand-in is factorized."""

    def __init__(self, pattern: Pattern, information: ByCell) -> None:
        self.pattern, self.is_definite, self.log_determinant = pattern, True, 0.0
        self.least_pivot = 1.0  # which is less only where the information is negative
        left = dict(information)
        for i, (q, _) in enumerate(pattern.shapes):
            left[i, i] = left[i, i] + np.eye(q)[:, :, None]
        self._inverses: dict[int, Array] = {}
        self._ratios: ByCell = {}
        self._sparse_ratios: dict[Pair, Sparse] = {}
        core = np.zeros((pattern.core_size, pattern.core_size))
        for i in pattern.chain:
            self._eliminate(i, left, core)
        if pattern.core:
            for j, k in combinations_with_replacement(pattern.core, 2):
                core[self._places(j, k)] += left[j, k]
            self._lower = self._factorized(core)

    def _eliminate(self, i: int, left: ByCell, core: Array) -> None:
        pattern = self.pattern
        self._inverses[i] = inverse = self._inverted(left[i, i])
        for k in pattern.later(i):
            self._ratios[i, k] = np.einsum("abe,bce->ace", pattern.at_cells(inverse, i, k), left[i, k])
            self._sparse_ratios[i, k] = pattern.sparse(i, k, self._ratios[i, k])
        for j, k in combinations_with_replacement(pattern.later(i), 2):
            if j in pattern.chain:
                lost = np.einsum("abe,ace->bce", pattern.at_cells(left[i, j], i, k), self._ratios[i, k])
                left[j, k] = left[j, k] - sums_by(pattern.image(i, j, k), lost, pattern.count(j, k))
            else:
                block = core[pattern.in_core[j], pattern.in_core[k]]
                _subtract_product(pattern.sparse(i, j, left[i, j]), self._sparse_ratios[i, k], block)

    def _inverted(self, blocks: Array) -> Array:
        """Each of the blocks (q, q, levels), in place, by Gauss-Jordan elimination."""
        for j in range(len(blocks)):
            pivot = blocks[j, j].copy()
            self.least_pivot = min(self.least_pivot, least := float(pivot.min()))
            if not least > 0:
                self.is_definite, pivot = False, np.where(pivot > 0, pivot, np.maximum(-pivot, _LEAST_PIVOT))
            self.log_determinant += float(np.log(pivot).sum())
            blocks[j, j] = 1.0
            blocks[j] /= pivot
            for k in range(len(blocks)):
                if k != j:
                    factor, blocks[k, j] = blocks[k, j].copy(), 0.0
                    blocks[k] -= factor * blocks[j]
        return blocks

    def _places(self, j: int, k: int) -> tuple[Integers, Integers]:
        """Where entry (j, k) of a matrix by cell stands in the core."""
        pattern = self.pattern
        levels = (np.arange(pattern.shapes[j][1]),) * 2 if j == k else pattern.cells[j, k]
        rows, columns = (
            pattern.in_core[g].start + pattern.shapes[g][1] * np.arange(pattern.shapes[g][0])[:, None] + own
            for g, own in zip((j, k), levels, strict=True)
        )
        return rows[:, None], columns[None]

    def _factorized(self, core: Array) -> Array:
        """From its upper triangle. A core that is not definite gives way to its diagonal."""
        diagonal = core.diagonal().copy()
        lower, failed = lapack.dpotrf(core.T, lower=True, overwrite_a=True)
        if failed:
            self.is_definite, lower = False, np.diag(np.sqrt(np.maximum(np.abs(diagonal), _LEAST_PIVOT)))
        self.least_pivot = min(self.least_pivot, float(lower.diagonal().min()) ** 2)
        self.log_determinant += 2 * float(np.log(lower.diagonal()).sum())
        return np.asarray(lower)

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ b for each row b of `vectors` (m, size)."""
        pattern, at = self.pattern, self.pattern.slices
        left, found = vectors.copy() if self._ratios else vectors, np.empty(vectors.shape)
        for (i, k), ratios in self._sparse_ratios.items():
            left[:, at[k]] -= (ratios.T @ left[:, at[i]].T).T
        if pattern.core:
            core = lapack.dpotrs(self._lower, np.hstack([left[:, at[j]] for j in pattern.core]).T, lower=True)[0].T
            for j in pattern.core:
                found[:, at[j]] = core[:, pattern.in_core[j]]
        rights, solutions = pattern.split(left), pattern.split(found)
        for i in reversed(pattern.chain):
            np.einsum("abl,mbl->mal", self._inverses[i], rights[i], out=solutions[i])
            for k in pattern.later(i):
                found[:, at[i]] -= (self._sparse_ratios[i, k] @ found[:, at[k]].T).T
        return found

    def draw(self, generator: np.random.Generator) -> Array:
        """From Normal(0, H⁻¹): the core, and then each grouping of the chain given the later ones."""
        pattern, found = self.pattern, generator.normal(size=self.pattern.size)
        if pattern.core:
            core = lapack.dtrtrs(self._lower, generator.normal(size=pattern.core_size), lower=True, trans=True)[0]
            for j in pattern.core:
                found[pattern.slices[j]] = core[pattern.in_core[j]]
        for i in reversed(pattern.chain):
            own = pattern.split(found)[i]
            own[:] = np.einsum("lab,bl->al", np.linalg.cholesky(self._inverses[i].T), own)
            for k in pattern.later(i):
                found[pattern.slices[i]] -= self._sparse_ratios[i, k] @ found[pattern.slices[k]]
        return found

    @cached_property
    def inverse(self) -> ByCell:
        """The entries C of H⁻¹ that are on the pattern: C_ik = −Σ_j T_ij C_jk (Takahashi, Fagan and Chen 1973)."""
        pattern, found, core = self.pattern, dict[Pair, Array](), np.zeros((0, 0))
        if pattern.core:
            core = lapack.dpotri(self._lower, lower=True)[0].T
            core += core.T
            core[np.diag_indices(len(core))] /= 2
            found = {pair: core[self._places(*pair)] for pair in combinations_with_replacement(pattern.core, 2)}
        for i in reversed(pattern.chain):
            found[i, i] = self._inverses[i]
            for k in pattern.later(i):
                found[i, k] = -sum(self._share(i, j, k, found, core) for j in pattern.later(i))  # type: ignore[assignment]
                gained = np.einsum("ace,bce->abe", found[i, k], self._ratios[i, k])
                found[i, i] = found[i, i] - sums_by(pattern.cells[i, k].first, gained, pattern.shapes[i][1])
        return found

    def _share(self, i: int, j: int, k: int, found: ByCell, core: Array) -> Array:
        """T_ij C_jk at the cells of i and k."""
        pattern, ratios = self.pattern, self._ratios[i, j]
        if j in pattern.core and k in pattern.core:
            block = core[pattern.in_core[j], pattern.in_core[k]]
            values = _sampled_product(self._sparse_ratios[i, j], block, self._sparse_ratios[i, k])
            return values.reshape(len(ratios), -1, pattern.shapes[k][0]).transpose(0, 2, 1)
        if (j, k) in found:
            later = found[j, k].take(pattern.image(i, j, k), axis=-1)
            return np.asarray(np.einsum("abe,bce->ace", pattern.at_cells(ratios, i, k), later))
        products = np.einsum("abe,cbe->ace", ratios, found[k, j].take(pattern.image(i, k, j), axis=-1))
        return sums_by(pattern.cells[i, j].first, products, pattern.shapes[i][1])


def _subtract_product(left: Sparse, right: Sparse, out: Array) -> None:
    """out −= leftᵀ right."""
    if left.shape[0] * out.size <= _DENSE_WORK:
        out -= left.toarray().T @ right.toarray()
    else:
        from deviance.design import kernels

        kernels.subtract_sparse_product(_arrays(left), _arrays(right), out)


def _sampled_product(left: Sparse, dense: Array, wanted: Sparse) -> Array:
    """The entries of left @ dense that `wanted` stores, in its order."""
    if left.shape[0] * dense.size <= _DENSE_WORK:
        rows = np.repeat(np.arange(wanted.shape[0]), np.diff(wanted.indptr))
        return np.asarray((left.toarray() @ dense)[rows, wanted.indices])
    from deviance.design import kernels

    kernels.sampled_product(_arrays(left), dense, _arrays(wanted), out := np.zeros(wanted.nnz))
    return out


def _arrays(matrix: Sparse) -> tuple[Array, Array, Array]:
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data
