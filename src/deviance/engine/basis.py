"""A basis for the designs in which Cholesky's method is accurate, without the columns that are aliased.

Cross-products square a design's condition number. So a column that is nearly a combination of earlier
ones is replaced by its residual, computed from the rows themselves, and the cross-products are formed
again. Repeated until no such column is left, this is as accurate as a QR factorization, yet it touches
only the few columns that need it: factors stay codes, and a well-conditioned table is never copied.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, Mask, PerRow, greatest
from deviance.design.information import Covariance, Factorization, Information, Layout
from deviance.design.matrix import Design, is_small
from deviance.engine.dependence import dependent_columns, last_columns
from deviance.engine.rows import Block, Rows
from deviance.errors import DataError
from deviance.families.base import Predictor

# A column is aliased if less than this share of its norm remains once the earlier ones are removed.
ALIASED_BELOW = 1e-11
# How much the cross-products may magnify rounding. Replacing a column is free in a small design.
_MAGNIFICATION = {True: 1e4, False: 1e6}

RowWeights = Callable[[Block, int], PerRow]


@dataclass(frozen=True)
class _Recipe:
    """For one design: the columns that are `kept`, of which the `derived` ones become X @ combinations."""

    kept: Mask
    derived: Integers
    combinations: Array
    null: Array  # X @ null = 0

    @staticmethod
    def plain(width: int) -> _Recipe:
        return _Recipe(np.ones(width, dtype=bool), np.zeros(0, dtype=int), np.zeros((width, 0)), np.zeros((width, 0)))

    @property
    def is_plain(self) -> bool:
        return not (len(self.derived) or self.null.shape[1])

    def apply(self, design: Design) -> Design:
        if self.is_plain:
            return design
        places = np.where(self.kept, np.cumsum(self.kept) - 1, -1)
        at = places[self.derived]
        places[self.derived] = -1
        rest = design.placed(places, int(self.kept.sum()))
        return rest.with_columns(at, design.times_matrix(self.combinations)) if len(at) else rest

    def expand(self, gamma: Array) -> Array:
        beta = np.zeros((len(self.kept), *gamma.shape[1:]))
        beta[self.kept] = gamma
        amounts = beta[self.derived]
        beta[self.derived] = 0
        return np.asarray(beta + self.combinations @ amounts)

    def reduce(self, beta: Array) -> Array:
        """The inverse of `expand`, for any coefficients that give the same predictor."""
        if self.null.shape[1]:
            beta = beta - self.null @ np.linalg.solve(self.null[~self.kept], beta[~self.kept])
        amounts = np.linalg.solve(self.combinations[self.derived], beta[self.derived])
        gamma = beta - self.combinations @ amounts
        gamma[self.derived] = amounts
        return np.asarray(gamma[self.kept])


def _gram(rows: Rows, design_of: Callable[[Block], Design], weight_of: Callable[[Block], PerRow]) -> Information:
    layout = Layout([design_of(rows.pool)])
    return layout.assemble(
        rows.total(lambda block: layout.cross_products([design_of(block)], {(0, 0): weight_of(block)}))
    )


def _condition(
    rows: Rows, design_of: Callable[[Block], Design], weight_of: Callable[[Block], PerRow], recipe: _Recipe, drop: bool
) -> tuple[_Recipe, Information]:
    """Improve a recipe until the cross-products are well conditioned; only if `drop` are columns aliased."""
    limit, norms = _MAGNIFICATION[is_small(rows.n, len(recipe.kept))], None
    for _ in range(60):
        gram = _gram(rows, lambda block, now=recipe: now.apply(design_of(block)), weight_of)  # type: ignore[misc]
        if not np.isfinite(gram.core).all():
            raise DataError("A predictor is too large to square (above 1e150). Rescale it.")
        found, vectors = dependent_columns(gram, limit)
        if not len(found) and not len(recipe.derived):
            break
        if norms is None:
            norms = np.zeros(len(recipe.kept))
            norms[recipe.kept] = np.sqrt(gram.diagonal())
        # The residuals from earlier rounds are judged again, now that more has been removed from them.
        found, vectors = np.flatnonzero(recipe.kept)[found], recipe.expand(vectors)
        settled = ~np.isin(recipe.derived, found)
        columns = np.append(recipe.derived[settled], found)
        vectors = np.hstack([recipe.combinations[:, settled], vectors])
        is_aliased = np.zeros(len(columns), dtype=bool)
        if drop:
            is_zero = norms[columns] < 1e-140  # or so small that its squares underflow, which magnifying shows
            magnified = vectors * np.where(is_zero, 1e150, 1.0)
            left = np.sqrt(rows.total(lambda block, t=magnified: _squares(design_of(block), t)))  # type: ignore[misc]
            if left[is_zero].any():
                raise DataError("A predictor is too small to square (below 1e-140). Rescale it.")
            rounding = 16 * np.finfo(float).eps * (norms @ np.abs(vectors))
            is_aliased = left <= np.maximum(ALIASED_BELOW * norms[columns], rounding)
        if is_aliased.any():
            dropped, null = (
                last_columns(vectors[:, is_aliased], columns[is_aliased], norms)
                if gram.absorbed
                else (columns[is_aliased], vectors[:, is_aliased])
            )
            kept = recipe.kept.copy()
            kept[dropped] = False
            # Other residuals may lean on the columns that just went, so they are derived afresh.
            recipe = replace(_Recipe.plain(len(kept)), kept=kept, null=np.hstack([recipe.null, null]))
        elif len(found):
            recipe = replace(recipe, derived=columns, combinations=vectors)
        else:
            break
    return recipe, gram


def is_well_conditioned(gram: Factorization, n: int) -> bool:
    """Whether no column would be replaced or found aliased. Squares near underflow prove nothing."""
    limit = _MAGNIFICATION[is_small(n, gram.information.layout.size)]
    return gram.is_definite and greatest(gram.inverse.variances) < 1e250 and gram.magnification() < limit


def _squares(design: Design, vectors: Array) -> Array:
    chunks = (design.times_matrix(vectors[:, j : j + 64]) for j in range(0, vectors.shape[1], 64))
    return np.concatenate([np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks])


def _unweighted(block: Block, k: int) -> PerRow:
    return 1.0


@dataclass(frozen=True)
class Basis:
    """Maps the coefficients gamma of the conditioned designs to the coefficients beta that the user reads."""

    recipes: list[_Recipe]
    # For each predictor, the positions in beta of the constants that stand in for its intercept. If there
    # are any, its recipe is for the design with an intercept put in front.
    stand_ins: list[list[int]]
    slices: list[slice]

    @staticmethod
    def find(
        rows: Rows, predictors: Sequence[Predictor], weights: RowWeights = _unweighted, improving: Basis | None = None
    ) -> tuple[Basis, list[Information | None]]:
        """Also gives each conditioned design's cross-products, where they were formed on the way."""
        designs, slices = rows.pool.designs, rows.layout.slices
        recipes: list[_Recipe] = []
        grams: list[Information | None] = []
        stand_ins = [
            [slices[j].start for j in predictor.constant_in]
            if all(designs[j].width for j in predictor.constant_in)
            else []
            for predictor in predictors
        ]
        for k, design in enumerate(designs):
            recipe = improving.recipes[k] if improving else _Recipe.plain(design.width + bool(stand_ins[k]))
            twin = next(j for j, other in enumerate(designs) if other is design)
            gram = None
            if twin < k and not improving:
                recipe, gram = recipes[twin], grams[twin]
            elif design.width and (stand_ins[k] or not design.is_constant):
                design_of = partial(_design, k, bool(stand_ins[k]))
                recipe, gram = _condition(rows, design_of, partial(weights, k=k), recipe, drop=not improving)  # type: ignore[call-arg]
            recipes.append(recipe)
            grams.append(None if stand_ins[k] else gram)
        return Basis(recipes, stand_ins, slices), grams

    @staticmethod
    @lru_cache(maxsize=64)
    def plain(width: int) -> Basis:
        """For one predictor whose design is used as it is."""
        return Basis([_Recipe.plain(width)], [[]], [slice(0, width)])

    @cached_property
    def is_plain(self) -> bool:
        return all(recipe.is_plain for recipe in self.recipes)

    @cached_property
    def aliased(self) -> Mask:
        return ~np.concatenate(
            [recipe.kept[bool(others) :] for recipe, others in zip(self.recipes, self.stand_ins, strict=True)]
        )

    def apply(self, block: Block) -> Block:
        if self.is_plain:
            return block
        designs: dict[int, Design] = {}  # predictors that share a design and a recipe share the result
        for k, (recipe, others) in enumerate(zip(self.recipes, self.stand_ins, strict=True)):
            if id(recipe) not in designs:
                design = recipe.apply(_design(k, bool(others), block))
                designs[id(recipe)] = design.placed(np.arange(design.width) - 1, design.width - 1) if others else design
        return replace(block, designs=tuple(designs[id(recipe)] for recipe in self.recipes))

    def _lifted(self, pieces: Sequence[Array]) -> Array:
        """Join the recipes' coefficients, handing a borrowed intercept on to the constants that stand in for it."""
        beta = np.concatenate([piece[bool(others) :] for piece, others in zip(pieces, self.stand_ins, strict=True)])
        for piece, others in zip(pieces, self.stand_ins, strict=True):
            if others:
                beta[others] -= piece[0]
        return beta

    def expand(self, gamma: Array, magnitudes: bool = False) -> Array:
        """Beta for a vector gamma, or for each column of a matrix. `magnitudes` adds up without cancelling."""
        if self.is_plain:
            return gamma
        pieces, start = [], 0
        for recipe, others in zip(self.recipes, self.stand_ins, strict=True):
            own = gamma[start : (start := start + int(recipe.kept.sum()) - bool(others))]
            recipe = replace(recipe, combinations=np.abs(recipe.combinations)) if magnitudes else recipe
            pieces.append(recipe.expand(np.insert(own, 0, 0, axis=0) if others else own))
            if magnitudes and others:
                pieces[-1][0] *= -1
        return self._lifted(pieces)

    def reduce(self, beta: Array) -> Array:
        if self.is_plain:
            return beta
        beta, pieces = beta.copy(), []
        for recipe, others, at in zip(self.recipes, self.stand_ins, self.slices, strict=True):
            pieces.append(recipe.reduce(np.insert(beta[at], 0, 0) if others else beta[at]))
            if others:
                beta[others] -= pieces[-1][0]
                pieces[-1] = pieces[-1][1:]
        return np.concatenate(pieces)

    def covariance(self, covariance: Covariance) -> Covariance:
        if self.is_plain:
            return covariance
        extra = covariance.extra  # only at absorbed levels, which are never derived
        return Covariance(self.expand(covariance.root), None if extra is None else self.expand(extra))

    @cached_property
    def null_space(self) -> Array:
        """Changes of beta that change no fitted row, one for each aliased column."""
        counts = [recipe.null.shape[1] for recipe in self.recipes]
        pieces = [np.zeros((len(recipe.kept), sum(counts))) for recipe in self.recipes]
        for k, recipe in enumerate(self.recipes):
            pieces[k][:, sum(counts[:k]) : sum(counts[: k + 1])] = recipe.null
        return self._lifted(pieces)


def _design(k: int, with_intercept: bool, block: Block) -> Design:
    return block.designs[k].with_intercept() if with_intercept else block.designs[k]


def gram_of(rows: Rows, k: int) -> Information:
    """The unweighted cross-products of one predictor's design."""
    return _gram(rows, partial(_design, k, False), partial(_unweighted, k=k))
