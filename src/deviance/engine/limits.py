"""Estimates at infinity: separation, and parameters on the boundary of their range.

When the likelihood levels off while coefficients keep moving, some rows are close to a limit: a
probability of 1, a rate of 0, an infinite theta. Each row's margins are tried at both ends to see which.
The other rows pin the coefficients down, except within a null space. In that space, linear programming
decides exactly which rows can reach their limits together, and which way each coefficient then goes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, PerRow, per_row, pick
from deviance.engine.cone import Cone
from deviance.engine.dependence import dependent_columns, tidied
from deviance.engine.rows import Block, Rows
from deviance.families.base import Family, Margin

_PINNED, _FREE = 0, 2  # the other senses are 1 and -1: the row is close to its limit that way
_NEAR = 0.05  # a row with more to gain than this is not what makes the likelihood level


@dataclass(frozen=True)
class Recession:
    """The likelihood's supremum is approached along `null` @ `inside`, and is the same all over `null`'s span.

    Every direction `null` @ d with `constraints` @ d > 0 would do as well. If only the first `exact`
    columns have a formula for their limit, coefficients far along the others stand for theirs.
    """

    null: Array
    inside: Array
    constraints: Array
    exact: int | None = None

    @property
    def direction(self) -> Array:
        return np.asarray(self.null[:, : self.exact] @ self.inside[: self.exact])

    def push(self, block: Block) -> Block:
        return block.pushed(self.direction)

    def free(self, sizes: Array) -> Mask:
        """The coefficients that are left to estimate once one is held for each direction of the null space."""
        from scipy.linalg import qr

        is_free = np.ones(len(sizes), dtype=bool)
        is_free[qr((self.null * sizes[:, None]).T, mode="r", pivoting=True)[1][: self.null.shape[1]]] = False
        return is_free

    def drawn_back(self, beta: Array, free: Mask) -> Array:
        """Move along the null space until the held coefficients are zero. Far out, the rest would lose digits."""
        return np.where(free, beta - self.null @ np.linalg.solve(self.null[~free], beta[~free]), 0.0)


def _senses(family: Family, block: Block, beta: Array, unit: float, tolerance: float) -> list[tuple[Margin, Array]]:
    eta, margins = block.eta(family, beta), family.margins(block.response)
    now = next(family.derivatives(block.response, eta))

    def gain(margin: Margin, sign: float) -> Array:
        far = family.at_limit(eta, [sign * margin.push.get(k, 0.0) for k in range(len(eta))])
        stages = family.derivatives(block.response, far)
        change = ((value := next(stages)) - now) / unit
        is_near = (change > -tolerance) & (change < _NEAR)
        if len(eta) == 1 and (family.dispersion is None or family.is_rate):
            # A y that is tiny beside the others loses little on the way, but its likelihood is still falling there.
            is_near &= sign * next(stages)[0] * np.abs(far[0]) >= -1e-4 * np.abs(value)
        return np.where(is_near, np.abs(change), np.inf)

    senses = []
    for margin in margins:
        up, down = gain(margin, 1), gain(margin, -1)
        sense = np.where(up < down, 1.0, np.where(down < np.inf, -1.0, _PINNED))
        senses.append(np.where(np.maximum(up, down) < tolerance, _FREE, sense))
    # Where each margin is free only because another is far out, the farthest keeps to the side that it is on.
    if (all_free := np.all([sense == _FREE for sense in senses], axis=0)).any():
        values = np.array([per_row(_combined(margin, eta), block.n) for margin in margins])
        farthest = np.abs(values).argmax(axis=0)
        senses = [np.where(all_free & (farthest == m), np.sign(values[m]), sense) for m, sense in enumerate(senses)]
    return list(zip(margins, senses, strict=True))


def _combined(margin: Margin, eta: list[PerRow]) -> PerRow:
    return sum(c * eta[k] for k, c in margin.combination.items())


def find_recession(
    rows: Rows, family: Family, beta: Array, sizes: Array, unit: float, tolerance: float
) -> Recession | None:
    """None if all estimates are finite. A row may lose `tolerance` at its limit, in the dispersion's `unit`."""
    layout = rows.layout

    def pinned_products(block: Block) -> dict[tuple[int, int], Array]:
        weights: dict[tuple[int, int], PerRow] = {}
        for margin, sense in _senses(family, block, beta, unit, tolerance):
            for (k, a), (j, b) in combinations_with_replacement(sorted(margin.combination.items()), 2):
                weights[k, j] = weights.get((k, j), 0.0) + (sense == _PINNED) * a * b
        return layout.cross_products(block.designs, weights)

    held, null = dependent_columns(layout.assemble(rows.total(pinned_products)), 1e11)
    if not len(held):
        return None
    null = tidied(null, sizes)
    scale = np.abs(null * sizes[:, None]).max(axis=0)
    null = null / scale
    noise = 1e-10 * (sizes @ np.abs(null))
    blend = 1 + np.cos(np.arange(len(held))) / 2

    def constraints_of(block: Block) -> tuple[float, Array]:
        drift, leak, found = block.products(null @ blend), 0.0, []
        for margin, sense in _senses(family, block, beta, unit, tolerance):
            moves = np.abs(per_row(_combined(margin, drift), block.n))
            leak = max(leak, moves[sense == _PINNED].max(initial=0))
            near = np.flatnonzero((np.abs(sense) == 1) & (moves > 0))
            products = block.rows(near).products(null)
            values = sum(np.reshape(pick(c, near), (-1, 1)) * products[k] for k, c in margin.combination.items())
            values = np.where(np.abs(values) > noise, values * sense[near, None], 0.0)
            found.append(np.unique(values[values.any(axis=1)], axis=0))
        return leak, np.vstack(found)

    leaks, pieces = zip(*rows.each(constraints_of), strict=True)
    if max(leaks) > noise.sum():  # the classes overlap, if only just
        return None
    return _narrowed(null, np.unique(np.vstack(pieces), axis=0), beta[held] * scale)


def _narrowed(null: Array, constraints: Array, guess: Array) -> Recession | None:
    """Rows that turn out unable to reach their limits pin the coefficients down too."""
    from scipy.linalg import null_space

    inside, is_strict = Cone(constraints).widest(guess)
    if not is_strict.all():
        stuck = constraints[~is_strict]
        rest = null_space(np.linalg.qr(stuck / np.abs(stuck).max(axis=1, keepdims=True), mode="r"), rcond=1e-9)
        if not rest.shape[1]:
            return None
        null, constraints = (_product(a, rest) for a in (null, constraints[is_strict]))
        inside = inside @ rest
    margins = constraints @ inside
    return Recession(null, inside / margins.min() if len(margins) else 0 * inside, constraints)


def _product(a: Array, b: Array) -> Array:
    """a @ b, with exact zeros where it is zero up to rounding."""
    product = a @ b
    return np.where(np.abs(product) > 1e-9 * np.abs(a).max(axis=1, keepdims=True, initial=0), product, 0.0)


def with_drift(recession: Recession | None, step: Array, sizes: Array) -> Recession:
    """Add the solver's own direction, for a limit that needs several predictors to diverge together."""
    from scipy.linalg import block_diag

    known = recession or Recession(np.zeros((len(step), 0)), np.zeros(0), np.zeros((0, 0)))
    null = np.hstack([known.null, tidied(step[:, None], sizes, 1e-3)])
    return Recession(null, np.append(known.inside, 1.0), block_diag(known.constraints, 1.0), known.null.shape[1])


@dataclass(frozen=True)
class Limit:
    """A recession in terms of the coefficients that the user reads."""

    recession: Recession
    signs: Array  # for each coefficient 0 if it is finite, 1 or -1 if infinite, and NaN if it can go either way
    witnesses: Array  # further directions of recession, as columns

    @staticmethod
    def of(recession: Recession, null: Array) -> Limit:
        is_infinite, signs = null.any(axis=1), np.zeros(len(null))
        cone = Cone(recession.constraints)
        signs[is_infinite], witnesses = cone.signs(null[is_infinite], recession.inside)
        return Limit(replace(recession, null=null), signs, null @ witnesses)

    @cached_property
    def others(self) -> Array:
        """With the sides of the cone too, which only predictions need. A saved limit has them among its witnesses."""
        if not len((recession := self.recession).constraints):
            return self.witnesses
        return np.hstack([recession.null @ Cone(recession.constraints).sides(recession.inside), self.witnesses])
