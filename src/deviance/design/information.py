"""The weighted cross-product of several designs, and its factorization.

With K designs and weights w[k, l] for each row, block (k, l) is X_k.T @ diag(w[k, l]) @ X_l. The block of
one factor is diagonal. A factor of many levels is therefore *absorbed*: it is eliminated first, and only
the Schur complement of the other columns, the *core*, is ever a dense square.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from propcache.api import cached_property
from scipy.linalg import lapack

from deviance.arrays import Array, Integers, Mask, PerRow, Selection, greatest
from deviance.design.covariance import Covariance
from deviance.design.matrix import Design
from deviance.design.parts import cross

# For pairs k <= l of linear predictors. A pair that is left out has weight zero.
Weights: TypeAlias = Mapping[tuple[int, int], PerRow]
Sums: TypeAlias = dict[tuple[int, int], Array]

_NO_LEVELS = np.zeros(0, dtype=int)


class Positions(NamedTuple):
    """Where a matrix's core and absorbed levels stand among `size` coefficients. Fixed ones are in neither."""

    size: int
    core: Integers
    levels: Integers

    def joined(self, core: Array, levels: Array | float) -> Array:
        """Put rows back in the order of the coefficients, with zeros for the fixed ones."""
        out = np.zeros((self.size, *core.shape[1:]))
        out[self.core], out[self.levels] = core, levels
        return out


class Layout:
    """Where the parts of K designs stand in one vector of coefficients."""

    def __init__(self, designs: Sequence[Design]) -> None:
        self.size = 0
        self.slices: list[slice] = []
        self._places: list[tuple[int, Integers]] = []  # for each part, its design and its positions in that
        self._absorbed, widest = None, 0
        for k, design in enumerate(designs):
            self.slices.append(slice(self.size, self.size + design.width))
            self.size += design.width
            for at, part in design.parts:
                if part.is_absorbed and part.width > widest:
                    self._absorbed, widest = len(self._places), part.width
                self._places.append((k, at))
        self._is_one_part = len(self._places) == 1 and self._absorbed is None

    @cached_property
    def _columns(self) -> list[Integers]:
        return [at + self.slices[k].start for k, at in self._places]

    @cached_property
    def positions(self) -> Positions:
        if self._absorbed is None:
            return Positions(self.size, np.arange(self.size), _NO_LEVELS)
        levels = self._columns[self._absorbed]
        return Positions(self.size, np.delete(np.arange(self.size), levels), levels)

    @property
    def absorbed(self) -> Integers:
        return self.positions.levels

    @property
    def core(self) -> Integers:
        return self.positions.core

    def cross_products(self, designs: Sequence[Design], weights: Weights) -> Sums:
        """One block of rows' share, for each pair of parts. These add up over blocks."""
        if self._is_one_part and (part := designs[0].only):
            return {(0, 0): part.gram(weights[0, 0])}
        parts: list[Any] = [part for design in designs for _, part in design.parts]
        sums = {}
        for i, (k, _) in enumerate(self._places):
            for j in range(i, len(parts)):
                if (w := weights.get((k, self._places[j][0]))) is not None:
                    sums[i, j] = parts[i].diagonal(w) if i == j == self._absorbed else cross(parts[i], parts[j], w)
        return sums

    def assemble(self, sums: Sums) -> Information:
        if self._is_one_part and sums:
            return Information(self.positions, sums[0, 0])
        core = np.zeros((len(self.core), len(self.core)))
        diagonal, border = np.zeros(len(self.absorbed)), np.zeros((len(self.absorbed), len(self.core)))
        for (i, j), summed in sums.items():
            block = np.asarray(summed)
            if i == j == self._absorbed:
                diagonal = block
            elif i == self._absorbed:
                border[:, self._in_core[j]] = block
            elif j == self._absorbed:
                border[:, self._in_core[i]] = block.T
            else:
                core[_crossed(self._in_core[i], self._in_core[j])] = block
                core[_crossed(self._in_core[j], self._in_core[i])] = block.T
        return Information(self.positions, core, None if self._absorbed is None else (diagonal, border))

    @cached_property
    def _in_core(self) -> list[Selection]:
        """Where each part stands in the core: as a slice if it is in one piece, since that is quicker to fill."""
        places = [np.searchsorted(self.core, at) for at in self._columns]
        return [slice(at[0], at[-1] + 1) if np.all(np.diff(at) == 1) else at for at in places]


def _crossed(rows: Selection, columns: Selection) -> tuple[Selection, Selection]:
    return (rows, columns) if isinstance(rows, slice) or isinstance(columns, slice) else (rows[:, None], columns)


@dataclass(slots=True)
class Information:
    """A symmetric matrix: the `core` block, and an absorbed factor's diagonal (levels,) and border (levels, core)."""

    positions: Positions
    core: Array
    absorbed: tuple[Array, Array] | None = None

    def diagonal(self) -> Array:
        if len(self.core) == self.positions.size:
            return self.core.diagonal()
        return self.positions.joined(self.core.diagonal(), self.absorbed[0] if self.absorbed else 0.0)

    def __add__(self, other: Information) -> Information:
        ours, theirs = self.absorbed, other.absorbed
        absorbed = ours and theirs and (ours[0] + theirs[0], ours[1] + theirs[1])
        return Information(self.positions, self.core + other.core, absorbed)

    def dense(self) -> Array:
        """Written out, with zeros for the fixed coefficients."""
        size, core, levels = self.positions
        if len(core) == size:
            return self.core
        matrix = np.zeros((size, size))
        matrix[np.ix_(core, core)] = self.core
        if self.absorbed:
            matrix[levels, levels], matrix[np.ix_(levels, core)] = self.absorbed
            matrix[np.ix_(core, levels)] = self.absorbed[1].T
        return matrix

    @staticmethod
    def of(matrix: Array) -> Information:
        return Information(Positions(len(matrix), np.arange(len(matrix)), _NO_LEVELS), matrix)

    def times(self, b: Array) -> Array:
        core, levels = b[self.positions.core], b[self.positions.levels]
        diagonal, border = self.absorbed or (levels, np.zeros((0, len(core))))
        return self.positions.joined(self.core @ core + levels @ border, diagonal * levels + border @ core)

    def scaled(self, factor: float) -> Information:
        absorbed = self.absorbed and (factor * self.absorbed[0], factor * self.absorbed[1])
        return Information(self.positions, factor * self.core, absorbed)

    def ridged(self, ridge: Array) -> Information:
        """This plus diag(ridge), for a ridge (size,)."""
        absorbed = self.absorbed and (self.absorbed[0] + ridge[self.positions.levels], self.absorbed[1])
        return Information(self.positions, self.core + np.diag(ridge[self.positions.core]), absorbed)

    def restricted(self, is_free: Mask) -> Information:
        """Without the rows and columns of the other coefficients, where solutions are then zero."""
        size, core, levels = self.positions
        a, b = is_free[core], is_free[levels]
        absorbed = (self.absorbed[0][b], self.absorbed[1][b][:, a]) if self.absorbed and b.any() else None
        return Information(Positions(size, core[a], levels[b]), self.core[a][:, a], absorbed)

    def eliminated(self) -> tuple[Array, Array, Array]:
        """The Schur complement, the reciprocal of the absorbed diagonal, and the border times that."""
        if self.absorbed is None:
            return self.core, np.zeros(0), np.zeros((0, len(self.core)))
        diagonal, border = self.absorbed
        reciprocal = np.divide(1.0, np.abs(diagonal), out=np.zeros(len(diagonal)), where=diagonal != 0)
        ratios = border * reciprocal[:, None]
        return self.core - border.T @ ratios, reciprocal, ratios


class Factorization:
    """Cholesky's factorization, or that of a positive definite stand-in where there is none."""

    def __init__(self, information: Information) -> None:
        self.information = information
        schur, is_positive = information.core, True
        if information.absorbed is not None:
            schur, self._reciprocal, self._ratios = information.eliminated()
            is_positive = bool(information.absorbed[0].min() > 0)
        self._upper, failed = lapack.dpotrf(schur)
        self.is_definite = is_positive and not failed
        if failed:
            self._upper, _ = lapack.dpotrf(_made_definite(schur, information.core.diagonal()))

    def solve(self, b: Array) -> Array:
        positions = self.information.positions
        if len(self._upper) == positions.size:
            return self._solve_core(b)
        if self.information.absorbed is None:
            return positions.joined(self._solve_core(b[positions.core]), 0.0)
        levels = b[positions.levels]
        core = self._solve_core(b[positions.core] - levels @ self._ratios)
        return positions.joined(core, self._reciprocal * levels - self._ratios @ core)

    def _solve_core(self, b: Array) -> Array:
        return lapack.dpotrs(self._upper, b)[0] if len(b) else b

    def log_determinant(self) -> float:
        absorbed = 0.0 if self.information.absorbed is None else -np.log(self._reciprocal).sum()
        return float(2 * np.log(self._upper.diagonal()).sum() + absorbed)

    @cached_property
    def inverse(self) -> Covariance:
        root = lapack.dtrtri(self._upper)[0] if len(self._upper) else self._upper
        positions = self.information.positions
        if self.information.absorbed is None:
            return Covariance(root if len(root) == positions.size else positions.joined(root, 0.0))
        diagonal = positions.joined(np.zeros(len(root)), self._reciprocal)
        return Covariance(positions.joined(root, -self._ratios @ root), diagonal)

    def magnification(self) -> float:
        """How many times a solution magnifies the rounding in the information: the largest variance inflation."""
        return greatest(self.information.diagonal() * self.inverse.variances)


def _made_definite(matrix: Array, diagonal: Array) -> Array:
    """Turn the negative eigenvalues positive: a step then climbs away from a saddle instead of towards it."""
    size = np.sqrt(np.maximum(np.abs(diagonal), np.abs(matrix.diagonal())))
    size[size == 0] = 1e-100
    values, vectors = np.linalg.eigh(matrix / size / size[:, None])
    vectors *= size[:, None]
    return np.asarray((vectors * np.maximum(np.abs(values), 1e-12 * max(np.abs(values).max(), 1))) @ vectors.T)
