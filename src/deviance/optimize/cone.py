"""The cone of directions d with A d ≥ 0, for a sparse A (constraints, variables).

Each question is one of linear feasibility. By Farkas's lemma, projecting a vector on the cone answers it
either way, with a direction or with weights for the constraints that rule one out. A projection is
non-negative least squares (Lawson and Hanson 1974, chapter 23), and what it returns is checked.

A variable whose column has one sign is *one-sided*. Made large, it meets all its constraints at no cost
to any other. So a question involves few variables, even among the thousands of a factor.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property
from scipy import sparse

from deviance.arrays import Array, Integers, Mask, Sparse
from deviance.errors import ConvergenceError

# For rows whose largest entry is 1: a product with a unit vector that is below this counts as zero.
_ZERO = 1e-8
_VIOLATED = 1e-11  # beyond rounding, and well below that
_BATCH = 400  # rows taken at a time


def normalized(rows: Sparse) -> Sparse:
    """Each row over its largest absolute entry."""
    counts = np.diff((rows := sparse.csr_array(rows, copy=True)).indptr)
    rows.data /= np.repeat(np.maximum.reduceat(np.abs(rows.data), rows.indptr[:-1][counts > 0]), counts[counts > 0])
    return rows


def fingerprints(rows: Sparse) -> Array:
    """A number for each row, which is the same only for equal rows."""
    return np.asarray(rows @ np.random.default_rng(0).uniform(1, 2, rows.shape[1]))


def distinct(rows: Sparse) -> Sparse:
    """Those that are not zero, once each."""
    prints, firsts = np.unique(fingerprints(rows), return_index=True)
    return rows[firsts[prints != 0]]


def _sides(rows: Sparse) -> Array:
    """For each variable, 1 or -1 if all its entries have that sign, and otherwise 0."""
    up, down = (np.bincount(rows.indices[sign * rows.data > 0], minlength=rows.shape[1]) > 0 for sign in (1, -1))
    return np.asarray(1.0 * up - down)


def _weights(constraints: Array, aim: Array) -> Array:
    """The w ≥ 0 that makes aim + w A shortest. The quicker method can go wrong where constraints tie."""
    from scipy.optimize import lsq_linear, nnls

    def bounded(a: Array, b: Array) -> list[Array]:
        return [lsq_linear(a, b, (0, np.inf), method="bvls", tol=_VIOLATED / 100).x]

    for method in (nnls, bounded):
        with suppress(RuntimeError):  # its iterations are used up
            weights = method(constraints.T, -aim)[0] if len(constraints) else np.zeros(0)
            slopes = constraints @ (aim + weights @ constraints)
            if (np.where(weights > 0, np.abs(slopes), -slopes) <= _VIOLATED * (1 + weights.sum())).all():
                return np.asarray(weights)
    raise ConvergenceError("It could not be decided whether the rows are separated. Rescale the predictors.")


def _project(constraints: Array, aim: Array, is_active: Mask) -> tuple[Array, Array]:
    """The point of the cone that is nearest to `aim`, and the constraints that bind there.

    Few ever bind, so a constraint is marked as active, and handed to the solver, only once it is violated.
    """
    while True:
        weights = _weights(active := constraints[is_active], aim)
        margins = constraints @ (nearest := aim + weights @ active)
        if not len(violated := np.flatnonzero(~is_active & (margins < -_VIOLATED * np.linalg.norm(nearest)))):
            return nearest, active[weights > 0]
        is_active[violated[np.argsort(margins[violated])[:_BATCH]]] = True


def interior(constraints: Sparse) -> tuple[Array, Mask]:
    """A direction that meets strictly each constraint that can be so met, and which those are."""
    rows = normalized(constraints)
    direction, is_strict = np.zeros(rows.shape[1]), np.zeros(rows.shape[0], dtype=bool)
    if (sides := _sides(rows)).any():
        is_strict = (gains := rows @ sides) > 0
        direction, is_strict[rest] = interior(rows[rest := np.flatnonzero(~is_strict)])
        return direction + sides * np.max((1 - rows @ direction)[gains > 0] / gains[gains > 0], initial=1), is_strict
    used = np.unique(rows.indices)
    dense, is_active = rows[:, used].toarray(), is_strict.copy()
    while not is_strict.all():
        found = dense[~is_strict].mean(axis=0)
        for _ in range(2):  # a projection that is short has few digits, until it is projected again
            found = (
                _project(dense, found / size, is_active)[0] if (size := np.linalg.norm(found)) > _VIOLATED else found
            )
        if not (gained := ~is_strict & (dense @ found > _ZERO)).any():
            break
        direction[used], is_strict = direction[used] + found, is_strict | gained
    return direction, is_strict


def _implied(constraints: Array, functions: Array) -> Mask:
    """For each row f, whether f d ≥ 0 all over the cone. Each answer settles whichever other rows it can."""
    is_implied, is_active = np.zeros(len(functions), dtype=bool), np.zeros(len(constraints), dtype=bool)
    for start in range(0, len(functions), _BATCH):
        waiting = np.arange(start, min(start + _BATCH, len(functions)))
        while len(waiting):
            against, binding = _project(constraints, -functions[waiting[0]], is_active)
            if (size := np.linalg.norm(against)) > _ZERO:
                is_settled = functions[waiting] @ against < -_ZERO * size
            else:
                weights = np.maximum(np.linalg.lstsq(binding.T, functions[waiting].T)[0].T, 0)
                is_settled = np.abs(weights @ binding - functions[waiting]).max(axis=1) <= _ZERO
                is_implied[waiting[is_settled]] = is_implied[waiting[0]] = True
            waiting = waiting[1:][~is_settled[1:]]
    return is_implied


@dataclass(frozen=True)
class Cone:
    """`inside` meets all `constraints` strictly."""

    constraints: Sparse
    inside: Array

    @cached_property
    def _bounds(self) -> Array:
        """For each variable, the sign that a constraint on it alone demands; otherwise 0."""
        return _sides(self.constraints[np.diff(self.constraints.indptr) == 1])

    def _follow_from_bounds(self, rows: Sparse) -> Mask:
        return np.asarray(rows.sign() @ self._bounds == np.diff(rows.indptr))

    @cached_property
    def _coupling(self) -> Sparse:
        """The constraints that do not follow from the bounds, in the order of their fingerprints."""
        return distinct(normalized(self.constraints[~self._follow_from_bounds(self.constraints)]))

    def signs(self, functions: Sparse) -> Array:
        """For each sparse row f: the sign of f d, if it is the same all over the inside of the cone, or else NaN."""
        signs, is_zero = np.sign(functions @ self.inside), np.diff(functions.indptr) == 0
        rows, coupling = normalized(functions * np.where(signs < 0, -1.0, 1.0)[:, None]), self._coupling
        is_sure = self._follow_from_bounds(rows)
        # A variable that is in no other constraint can be as large as it likes, on the side of its bound.
        is_alone = np.bincount(coupling.indices, minlength=len(self.inside)) == 0
        is_open = ~is_sure & (abs(rows).sign() @ is_alone == rows.sign() @ (is_alone * self._bounds))
        if len(asked := np.flatnonzero(is_open)):
            known = fingerprints(coupling)
            twins = coupling[np.searchsorted((known[1:] + known[:-1]) / 2, fingerprints(rows[asked]))]
            is_sure[asked] = abs(twins - rows[asked]).sum(axis=1) <= _ZERO  # as for a row that gave a constraint
            for group, constraints, values in self._subproblems(rows, asked[~is_sure[asked]]):
                is_sure[group] = _implied(constraints, values)
        return np.where(is_zero | (is_sure & (signs != 0)), signs, np.nan)

    def _subproblems(self, rows: Sparse, asked: Integers) -> Iterator[tuple[Integers, Array, Array]]:
        """Groups of rows with the same one-sided variables, and as dense arrays the constraints that bear on them."""
        coupling, bounds = self._coupling, self._bounds
        is_one_sided = 1.0 * (_sides(coupling) != 0) * (_sides(coupling) != -bounds)
        touched = (abs(coupling).sign() @ sparse.diags_array(is_one_sided)).tocsc()
        counts = touched.sum(axis=1)
        shared, keys = (
            np.flatnonzero(counts == 0),
            fingerprints(abs(rows[asked]).sign() @ sparse.diags_array(is_one_sided)),
        )
        order = np.argsort(keys, kind="stable")
        for group in np.split(asked[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(asked) else ():
            own = rows[group]
            some, times = np.unique(touched[:, np.unique(own.indices)].indices, return_counts=True)
            kept = coupling[np.append(shared, some[times == counts[some]])]
            used = np.union1d(kept.indices, own.indices)
            yield group, np.vstack([kept[:, used].toarray(), np.diag(bounds[used])]), own[:, used].toarray()
