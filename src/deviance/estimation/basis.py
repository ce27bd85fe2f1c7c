"""A basis for the designs in which Cholesky's method is accurate, and the columns that are aliased.

Cross-products square a design's condition number. So a column that is nearly a combination of earlier
ones is replaced by its residual, computed from the rows themselves, and the cross-products are formed
again. This is Gram-Schmidt with reorthogonalization, as accurate as a QR factorization, yet it touches
only the few columns that need it: factors stay codes, and a well-conditioned table is never copied.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Integers, Mask, PerRow, greatest
from deviance.design.information import Factorization, Information, Layout
from deviance.design.matrix import Design, is_small
from deviance.errors import DataError
from deviance.estimation.dependence import dependent_columns, last_columns
from deviance.estimation.problem import NONE, Problem
from deviance.estimation.rows import Block, Rows

ALIASED_BELOW = 1e-11  # the share of a column's norm that may remain once the earlier columns are removed
_ROUNDING = 16 * np.finfo(float).eps  # or this share of the columns that it is made from, which is their rounding
# How much the cross-products may magnify rounding, by whether the design is small. Replacing a column is then free.
_MAGNIFICATION = {True: 1e4, False: 1e6}
_TINY = 1e-140  # the squares of smaller numbers underflow
_HUGE_VARIANCE = 1e250  # which only a column that is nearly that tiny gives
_MOST_ROUNDS = 60  # far more than the digits that can be gained
_CHUNK = 64  # combinations that are written out at a time

RowWeights = Callable[[Block, int], PerRow]


class Basis(NamedTuple):
    """beta = T gamma, where T is the identity but for its `derived` columns, which are the `combinations` (p, derived).

    T is unit triangular, so it changes no determinant. `null` (p, aliased) has X null = 0, and each of its
    columns is scaled to move no fitted row by more than `ALIASED_BELOW`.
    """

    derived: Integers
    combinations: Array
    aliased: Integers
    null: Array

    @staticmethod
    def identity(size: int) -> Basis:
        return Basis(NONE, np.zeros((size, 0)), NONE, np.zeros((size, 0)))

    def expand(self, gamma: Array) -> Array:
        """T gamma, for a vector or a matrix."""
        if not len(self.derived):
            return gamma
        beta = gamma.copy()
        beta[self.derived] = 0
        return np.asarray(beta + self.combinations @ gamma[self.derived])

    def reduce(self, beta: Array) -> Array:
        """The gamma that is zero where aliased, and gives the same predictors."""
        if not (len(self.derived) or len(self.aliased)):
            return beta
        beta = beta - self.null @ np.linalg.solve(self.null[self.aliased], beta[self.aliased])
        amounts = np.linalg.solve(self.combinations[self.derived], beta[self.derived])
        gamma = beta - self.combinations @ amounts
        gamma[self.derived] = amounts
        return np.asarray(gamma)

    def matrix(self) -> Any:
        """T as a sparse array."""
        from scipy import sparse

        every = sparse.eye_array(len(self.null), format="csr")
        return every + (sparse.csr_array(self.combinations) - every[:, self.derived]) @ every[self.derived]

    def apply(self, problem: Problem) -> Problem:
        """The same problem in gamma."""
        if not (len(self.derived) or len(self.aliased)):
            return problem
        slices, predictors = problem.layout.slices, problem.predictors

        def conditioned(block: Block) -> Block:
            designs, made = list(block.designs), dict[tuple[int, bytes], Design]()
            for k, (design, at) in enumerate(zip(block.designs, slices, strict=True)):
                if (own := (self.derived >= at.start) & (self.derived < at.stop)).any():
                    combinations = self.combinations[:, own]
                    shift = combinations[slices[others[0]].start] if (others := predictors[k].constant_in) else 0.0
                    if (key := (id(design), combinations[at].tobytes())) not in made:  # predictors may share a design
                        made[key] = _replaced(design, self.derived[own] - at.start, combinations[at], shift)
                    designs[k] = made[key]
            return replace(block, designs=tuple(designs))

        rows = problem.rows.transformed(conditioned) if len(self.derived) else problem.rows
        return replace(problem, rows=rows, aliased=np.union1d(problem.aliased, self.aliased))


def _replaced(design: Design, columns: Integers, combinations: Array, shift: PerRow = 0.0) -> Design:
    if not len(columns):
        return design
    places = np.arange(design.width)
    places[columns] = -1
    return design.placed(places, design.width).with_columns(columns, design.times_matrix(combinations) - shift)


def is_well_conditioned(gram: Factorization, n: int) -> bool:
    """Whether no column would be replaced or found aliased. Squares near underflow prove nothing."""
    limit = _MAGNIFICATION[is_small(n, gram.information.positions.size)]
    return gram.is_definite and greatest(gram.inverse.variances) < _HUGE_VARIANCE and gram.magnification() < limit


def find_basis(problem: Problem, weights: RowWeights | None = None) -> Basis:
    """For the unpenalized coefficients. Under `weights` for each predictor, no column is found aliased."""
    slices, designs, size = problem.layout.slices, problem.rows.pool.designs, problem.layout.size
    is_used, found, pieces = problem.is_unpenalized, dict[tuple[int, int, bytes], Basis](), [Basis.identity(size)]
    for k, (design, at) in enumerate(zip(designs, slices, strict=True)):
        # Thresholds stand in for an intercept, so one is put in front, and then handed on to them.
        others = [slices[j].start for j in problem.predictors[k].constant_in if is_used[slices[j]].any()]
        lead = int(0 < len(others) == len(problem.predictors[k].constant_in))
        if not is_used[at].any() or (design.is_constant and not lead):
            continue
        if (key := (id(design), k if weights else 0, is_used[at].tobytes())) not in found:
            weight_of = partial(weights, k=k) if weights else None  # type: ignore[call-arg]
            among = np.append(np.ones(lead, dtype=bool), is_used[at])
            found[key] = _conditioned(problem.rows, partial(_design, k, lead), weight_of, among)
        derived, combinations, aliased, null = found[key]
        if len(derived) or len(aliased):
            lifted = np.zeros((size, len(derived) + len(aliased)))
            lifted[at] = (own := np.hstack([combinations, null]))[lead:]
            lifted[others] -= lead * own[0]
            combinations, null = np.hsplit(lifted, [len(derived)])
            pieces.append(Basis(at.start + derived - lead, combinations, at.start + aliased - lead, null))
    return Basis(*map(np.hstack, zip(*pieces, strict=True))) if pieces[1:] else pieces[0]


def _design(k: int, with_intercept: int, block: Block) -> Design:
    return block.designs[k].with_intercept() if with_intercept else block.designs[k]


def _conditioned(
    rows: Rows, design_of: Callable[[Block], Design], weight_of: Callable[[Block], PerRow] | None, among: Mask
) -> Basis:
    """The basis for some columns of one design."""
    basis, norms = Basis.identity(len(among)), None

    def cross_products() -> Information:
        def own(block: Block) -> list[Design]:
            return [_replaced(design_of(block), basis.derived, basis.combinations)]

        layout = Layout(own(rows.pool))
        sums = rows.total(lambda b: layout.cross_products(own(b), {(0, 0): weight_of(b) if weight_of else 1.0}))
        return layout.assemble(sums) if among.all() else layout.assemble(sums).restricted(among)

    def norms_of(vectors: Array) -> Array:
        def squares(block: Block) -> Array:
            chunks = (design_of(block).times_matrix(some) for some in np.hsplit(vectors, cuts))
            return np.concatenate([np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks])

        cuts = np.arange(_CHUNK, vectors.shape[1], _CHUNK)
        return np.asarray(np.sqrt(rows.total(squares)))

    for _ in range(_MOST_ROUNDS):
        if not np.isfinite((gram := cross_products()).core).all():
            raise DataError("A predictor is too large to square (above 1e150). Rescale it.")
        empty, found, vectors = dependent_columns(gram, _MAGNIFICATION[is_small(rows.n, len(among))])
        if weight_of is None and len(empty):
            found, vectors = np.append(found, empty), np.hstack([vectors, np.arange(len(among))[:, None] == empty])
        if not (len(found) or len(basis.derived)):
            break
        norms = np.sqrt(gram.diagonal()) if norms is None else norms
        # The residuals from earlier rounds are judged again, now that more has been removed from them.
        settled = ~np.isin(basis.derived, found)
        columns = np.append(basis.derived[settled], found)
        vectors = np.hstack([basis.combinations[:, settled], basis.expand(vectors)])
        is_aliased = np.zeros(len(columns), dtype=bool)
        if weight_of is None:
            is_zero = norms[columns] < _TINY  # or so small that its squares underflow, which magnifying shows
            if (left := norms_of(vectors * np.where(is_zero, 1 / _TINY, 1.0)))[is_zero].any():
                raise DataError("A predictor is too small to square (below 1e-140). Rescale it.")
            is_aliased = left <= np.maximum(ALIASED_BELOW * norms[columns], _ROUNDING * (norms @ np.abs(vectors)))
        if is_aliased.any():
            dropped, null = columns[is_aliased], vectors[:, is_aliased]
            dropped, null = last_columns(null, dropped, norms) if gram.absorbed else (dropped, null)
            null /= np.maximum(np.where(norms[dropped], norms[dropped], 1.0), 2 * norms_of(null) / ALIASED_BELOW)
            among = among & ~np.isin(np.arange(len(among)), dropped)
            # Other residuals may lean on the columns that just went, so they are derived afresh.
            basis = Basis(NONE, null[:, :0], np.append(basis.aliased, dropped), np.hstack([basis.null, null]))
        elif len(found):
            basis = basis._replace(derived=columns, combinations=vectors)
        else:
            break
    return basis
