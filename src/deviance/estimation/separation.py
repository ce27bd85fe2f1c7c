"""Separation, and parameters whose estimate is at an end of their range.

When the likelihood levels off while coefficients keep moving, some rows are close to a limit: a
probability of 1, a rate of 0, an infinite theta. Each row's margins are tried at both ends to see which.
The other rows pin the coefficients down, except within a null space. There each row near a limit is
a linear constraint, and their cone holds the directions of recession (Albert and Anderson 1984; Geyer 2009).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg, sparse

from deviance.arrays import Array, Integers, Mask, PerRow, Sparse, per_row, pick
from deviance.estimation.dependence import dependent_columns, tidied
from deviance.estimation.limit import NOISE, Limit, moves, product
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.families.base import Family, Margin
from deviance.optimize.cone import Cone, distinct, interior, normalized

# What a row says of a margin. The other senses are 1 and -1: the row is close to its limit that way.
_PINNED = 0  # it would lose at either end
_FREE = 2  # it is the same at both
_SILENT = 3  # free, although its mean depends on it, as the count part does for a zero behind a hurdle
_MOST_GAIN = 0.05  # in units of the dispersion. A row with more to gain is not what makes the likelihood level
_DRIFTING = 1e-3  # share of the largest move from which a coefficient is part of a drift
_SINGULAR = 1e11  # the magnification of rounding from which the pinned rows leave a direction open


@dataclass(frozen=True)
class Recession:
    """The likelihood is the same all over the span of `null` (p, dimensions), once rows are at their limits.

    Every direction inside `cone` reaches them. Predictions use the `chosen` part of it, in which a mean that no
    row speaks of is at its lower end. `drift` has the signs of coefficients that must diverge together for a
    limit that has no formula, so that values far out stand for it.
    """

    null: Sparse
    cone: Cone
    chosen: Cone
    drift: Array | None = None

    @property
    def direction(self) -> Array:
        return np.asarray(self.null @ self.chosen.inside)

    def pivots(self, sizes: Array) -> Integers:
        """A coefficient to fix for each dimension, which leaves the others determined."""
        columns = self.null.tocsc()
        is_unit = np.diff(columns.indptr) == 1
        units, rest = columns[:, is_unit].indices, columns[:, ~is_unit].toarray() * sizes[:, None]
        rest[units] = 0
        order = linalg.qr(rest.T, mode="r", pivoting=True)[1] if rest.size else units
        drifting = units[:0] if self.drift is None else [np.argmax(np.abs(self.drift) * sizes)]
        return np.concatenate([units, order[: rest.shape[1]], drifting])

    def drawn_back(self, beta: Array, pivots: Integers) -> Array:
        """Move along the null space until the pivots are zero. Far out, the rest would lose digits."""
        if self.drift is not None:
            return beta
        return np.asarray(beta - self.null @ sparse.linalg.spsolve(self.null[pivots], beta[pivots]))

    def limit(self, basis: Sparse) -> Limit:
        """In the coefficients `basis` @ β."""
        null = product(basis, self.null)
        signs = self.cone.signs(null)
        if self.drift is not None:
            signs = np.where(signs == 0, np.sign(basis @ self.drift), signs)
        return Limit(null, self.chosen, signs)


def with_levels_counted(problem: Problem) -> Problem:
    """With each level at its limit whose rows are all at their best there, as when they are all 0 or all 1.

    Newton's method would take a dozen passes to show that. Only a large factor is worth this one.
    """
    if not (len(problem.layout.absorbed) and problem.may_diverge):
        return problem
    family, pool = problem.family, problem.rows.pool
    centre = [np.float64(guess) for guess in family.starts.guesses(pool.response, pool.response)[-1]]

    def objections(block: Block) -> Array:
        """For each end and each indicator, the number of its rows that would lose there; 1 for other columns."""
        counts, now = np.ones((2, problem.layout.size)), next(family.derivatives(block.response, centre))
        for k, (design, at) in enumerate(zip(block.designs, problem.layout.slices, strict=True)):
            parts = [(at.start + own, part) for own, part in design.parts if part.is_indicator]
            for end, sign in enumerate((-1.0, 1.0) if parts and not problem.predictors[k].spread else ()):
                value, slope = _at_limit(family, block, centre, Margin({}, {k: 1.0}), sign)
                is_best = (value >= now) & (np.abs(slope) < NOISE) & ~_falls(family, slope)
                for columns, part in parts if np.any(is_best) else ():
                    counts[end, columns] = part.transposed_times(1.0 - per_row(is_best, block.n))
        return counts

    down, up = (problem.rows.total(objections) == 0) & problem.is_unpenalized
    if not (direction := np.where(down, -1.0, 1.0 * up)).any():
        return problem
    return problem.at_limit(direction, np.flatnonzero(direction), problem.placed(0 * direction))


def _at_limit(family: Family, block: Block, eta: list[PerRow], margin: Margin, sign: float) -> tuple[PerRow, PerRow]:
    """Each row's log-likelihood at one end of a margin, and its slope outwards by the first predictor."""
    stages = family.derivatives(block.response, _pushed(family, eta, margin, sign))
    value = next(stages)
    return value, sign * next(stages)[0] if 0 in margin.push and not family.levels else 0.0


def _pushed(family: Family, eta: list[PerRow], margin: Margin, sign: float) -> list[PerRow]:
    if not family.levels:  # one number then stands for all rows, which is far quicker
        eta = [np.float64(0) if k in margin.push else own for k, own in enumerate(eta)]
    return family.at_limit(eta, [sign * margin.push.get(k, 0.0) for k in range(len(eta))])


def _falls(family: Family, slope: PerRow) -> Any:
    """A count is never tiny, and the sign of its slope at a limit may be only rounding."""
    return np.less(slope, 0) & (family.is_rate or not family.discrete)


def _combined(margin: Margin, eta: list[PerRow]) -> PerRow:
    return sum(c * eta[k] for k, c in margin.combination.items())


def _senses(
    family: Family, block: Block, beta: Array, unit: float, loss: float, is_lenient: bool
) -> list[tuple[Margin, Array]]:
    eta, margins = block.eta(family, beta), family.margins(block.response)
    now, senses = next(family.derivatives(block.response, eta)), []

    def change(margin: Margin, sign: float) -> Array:
        value, slope = _at_limit(family, block, eta, margin, sign)
        gain = per_row(value - now, block.n)
        is_near = (gain > -loss * unit) & (gain < _MOST_GAIN * unit) & (is_lenient | ~_falls(family, slope))
        return np.where(is_near, np.abs(gain), np.inf)

    for margin in margins:
        up, down = change(margin, 1), change(margin, -1)
        senses.append(np.where(up < down, 1, np.where(down < np.inf, -1, _PINNED)))
        if (is_free := np.maximum(up, down) <= loss * unit).any():
            high, low = (family.mean(_pushed(family, eta, margin, sign)) for sign in (1, -1))
            matters = not (family.levels or family.predictors[min(margin.push)].spread) and ~np.isclose(high, low)
            senses[-1] = np.where(is_free, np.where(matters, _SILENT, _FREE), senses[-1])
    # Where each margin is free only because another is far out, the farthest keeps to the side that it is on.
    if (all_free := np.min(senses, axis=0) >= _FREE).any():
        values = np.array([per_row(_combined(margin, eta), block.n) for margin in margins])
        if not family.levels:  # theta and its like free nothing else
            values[[predictor.spread for predictor in family.predictors]] *= NOISE
        farthest = np.abs(values).argmax(axis=0)
        senses = [np.where(all_free & (farthest == m), np.sign(values[m]), sense) for m, sense in enumerate(senses)]
    return list(zip(margins, senses, strict=True))


def find_recession(problem: Problem, beta: Array, unit: float, loss: float, is_lenient: bool) -> Recession | None:
    """None if the rows that are near no limit at `beta` determine all coefficients.

    A row is near one if it has at most `loss` units to lose there. A y that is tiny beside the others loses little
    at a mean of 0, but its likelihood is still falling. It is near only if `is_lenient`: others may outweigh it.
    """
    family, layout, unit = problem.family, problem.layout, unit / problem.typical_weight
    sizes = 2 ** np.ceil(np.log2(problem.scale.sizes))  # exact to divide by, and no row's own value

    def pinned_products(block: Block) -> dict[tuple[int, int], Array]:
        weights: dict[tuple[int, int], PerRow] = {}
        for margin, sense in _senses(family, block, beta, unit, loss, is_lenient):
            for (k, a), (j, b) in combinations_with_replacement(sorted(margin.combination.items()), 2):
                weights[k, j] = weights.get((k, j), 0.0) + (sense == _PINNED) * a * b
        return layout.cross_products(block.designs, weights)

    gram = layout.assemble(problem.rows.total(pinned_products)).restricted(problem.is_unpenalized)
    empty, _, vectors = dependent_columns(gram, _SINGULAR)
    if not len(empty) + vectors.shape[1]:
        return None
    vectors = tidied(vectors, sizes)
    vectors /= 2 ** np.rint(np.log2(np.abs(vectors * sizes[:, None]).max(axis=0)))
    units = sparse.csr_array((1 / sizes[empty], (empty, np.arange(len(empty)))), (layout.size, len(empty)))
    null = sparse.hstack([units, sparse.csr_array(vectors)], "csr")
    blend = null @ np.random.default_rng(0).uniform(0.5, 1, null.shape[1])

    def constraints_of(block: Block) -> tuple[float, Sparse, Sparse]:
        shifts, leak, found, silent = block.products(blend), 0.0, [], []
        for margin, sense in _senses(family, block, beta, unit, loss, is_lenient):
            shift = per_row(_combined(margin, shifts), block.n)
            leak = max(leak, np.abs(shift[sense == _PINNED]).max(initial=0))
            at = np.flatnonzero((sense != _PINNED) & (sense != _FREE) & (shift != 0))
            at = at[np.unique(shift[at] * sense[at], return_index=True)[1]]  # the rows of a level are mostly alike
            signs = np.where(is_silent := sense[at] == _SILENT, -1.0, sense[at])
            signed = margin._replace(combination={k: pick(c, at) * signs for k, c in margin.combination.items()})
            rows = moves(block.rows(at), signed, null)
            found.append(rows[~is_silent])
            silent.append(rows[is_silent])
        return leak, sparse.vstack(found, "csr"), sparse.vstack(silent, "csr")

    leaks, *pieces = zip(*problem.rows.each(constraints_of), strict=True)
    if max(leaks) > NOISE * np.sqrt(vectors.shape[1]) / 2:  # the classes overlap, if only just
        return None
    constraints, silent = (distinct(sparse.vstack(some, "csr")) for some in pieces)
    if null.shape[1] > 1:
        is_level = np.append(np.isin(empty, layout.absorbed), np.zeros(vectors.shape[1], dtype=bool))
        change = _decoupling(constraints, is_level if is_level.any() else np.arange(len(is_level)) < len(empty))
        null, constraints, silent = (product(matrix, change) for matrix in (null, constraints, silent))
    return _narrowed(null, constraints, silent)


def _decoupling(constraints: Sparse, is_level: Mask) -> Sparse:
    """A change of variables to each level's own predictor, in place of its difference from the baseline's.

    Where the baseline is separated too, most constraints then have one variable. This is Gaussian elimination,
    on constraints that have just one level and only entries of 1 and -1.
    """
    rows, counts = normalized(constraints), np.diff(constraints.indptr)
    is_pivot = (abs(rows).sign() @ (1.0 * is_level) == 1) & (abs(rows).sum(axis=1) > counts - NOISE)
    rows = rows[np.flatnonzero(is_pivot)[np.argsort(counts[is_pivot], kind="stable")]]
    levels, firsts = np.unique(rows.indices[is_level[rows.indices]], return_index=True)
    signs = rows.data[is_level[rows.indices]][firsts]
    chosen = sparse.csr_array((signs, (levels, firsts)), (len(is_level), rows.shape[0]))
    return sparse.eye_array(len(is_level), format="csr") - chosen @ rows.sign() @ sparse.diags_array(1.0 * ~is_level)


def _narrowed(null: Sparse, constraints: Sparse, silent: Sparse) -> Recession | None:
    """Rows that turn out unable to reach their limits pin the coefficients down too."""
    inside, is_strict = interior(constraints)
    while not is_strict.all():
        stuck = normalized(constraints[~is_strict])
        is_used = np.bincount(stuck.indices, minlength=len(inside)) > 0
        rest = linalg.null_space(np.linalg.qr(stuck[:, is_used].toarray(), mode="r"), rcond=NOISE)
        every = sparse.eye_array(len(inside), format="csr")
        change = sparse.hstack([every[:, ~is_used], every[:, is_used] @ sparse.csr_array(tidied(rest, 1.0))], "csr")
        if not change.shape[1] or change.shape[1] == len(inside):
            return None
        null, constraints, silent = (product(matrix, change) for matrix in (null, constraints[is_strict], silent))
        inside, is_strict = interior(constraints := distinct(constraints))
    cone = chosen = _cone(constraints, inside)
    if (silent := distinct(silent)).shape[0]:
        inside, is_strict = interior(both := sparse.vstack([constraints, silent], "csr"))
        chosen = _cone(both, inside) if is_strict.all() else cone
    return Recession(null, cone, chosen)


def _cone(constraints: Sparse, inside: Array) -> Cone:
    """Scaled so that each row moves by 1 or more."""
    least = np.min(constraints @ inside, initial=1)
    return Cone(distinct(normalized(constraints)), inside / 2 ** np.floor(np.log2(least)))


def with_drift(problem: Problem, recession: Recession | None, step: Array) -> Recession | None:
    """Theta can vanish along with the mean, which no single predictor's limit shows. The solver's step does."""
    drift = tidied(step[:, None], problem.scale.sizes, _DRIFTING)[:, 0]
    if not any(p.spread and drift[at].any() for p, at in zip(problem.predictors, problem.layout.slices, strict=True)):
        return None
    if recession is None:
        empty = Cone(sparse.csr_array((0, 0)), np.zeros(0))
        recession = Recession(sparse.csr_array((len(step), 0)), empty, empty)
    return replace(recession, drift=drift)
