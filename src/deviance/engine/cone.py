"""Questions about the cone of directions d with A @ d >= 0, answered by linear programming."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Array, Mask

# For rows of A whose largest entry is 1, and directions within the unit box.
_STRICT = 1e-8
_FIRST_ROWS = 400
_MOST_SIDES = 8


class Cone:
    def __init__(self, constraints: Array) -> None:
        self.constraints = constraints / np.abs(constraints).max(axis=1, keepdims=True, initial=0)
        self._active = np.zeros(len(constraints), dtype=bool)
        self._active[:: max(len(constraints) // _FIRST_ROWS, 1)] = True

    def extreme(self, aim: Array) -> Array:
        """The direction in the unit box that maximizes aim @ d.

        Few of the constraints ever bind, so they are handed to the solver only once they are violated.
        """
        from scipy.optimize import linprog
        from scipy.sparse import csr_array

        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        while True:
            active = csr_array(self.constraints[self._active])
            found = linprog(-aim, -active, np.zeros(active.shape[0]), bounds=(-1, 1), options=options).x
            if found is None:
                return np.zeros(len(aim))
            margins = np.where(self._active, 0, self.constraints @ found)
            if not (violated := np.flatnonzero(margins < -1e-10)).size:
                return np.asarray(found)
            self._active[violated[np.argsort(margins[violated])[:_FIRST_ROWS]]] = True

    def widest(self, guess: Array) -> tuple[Array, Mask]:
        """A direction that satisfies strictly every constraint that can be, and which those are."""
        guess = guess / max(np.abs(guess).max(), 1e-300)
        if (is_strict := self.constraints @ guess > _STRICT).all():  # the solver usually went such a way
            return guess, is_strict
        direction, is_strict = np.zeros(len(guess)), np.zeros(len(self.constraints), dtype=bool)
        while not is_strict.all():
            found = self.extreme(self.constraints[~is_strict].sum(axis=0))
            if not (gained := ~is_strict & (self.constraints @ found > _STRICT)).any():
                break
            direction, is_strict = direction + found, is_strict | gained
        return direction, is_strict

    def sides(self, inside: Array) -> Array:
        """Directions on the surface all around `inside`, as columns. In two dimensions they are the edges."""
        around: Any = np.linalg.qr(inside[:, None], mode="complete").Q.T[1:_MOST_SIDES] if inside.any() else []
        return np.array([self.extreme(sign * aim) for aim in around for sign in (1, -1)]).reshape(-1, len(inside)).T

    def signs(self, functions: Array, inside: Array) -> tuple[Array, Array]:
        """For each row f: 1 or -1 if f @ d has that sign all over the inside of the cone, and otherwise NaN.

        Also gives directions, as columns, that show the different signs.
        """
        functions = functions / np.abs(functions).max(axis=1, keepdims=True)
        values = functions @ inside
        signs = np.where(np.abs(values) > 1e-9 * (np.abs(functions) @ np.abs(inside)), np.sign(values), np.nan)
        # A function that is itself one of the constraints needs no search.
        known = {row.tobytes() for row in self.constraints[: 100 * _FIRST_ROWS].round(9) + 0.0}
        is_open = np.array(
            [((sign * f).round(9) + 0.0).tobytes() not in known for sign, f in zip(signs, functions, strict=True)]
        )
        is_open &= ~np.isnan(signs)
        witnesses, together = [], True
        while is_open.any():
            asked = np.flatnonzero(is_open)[: None if together else 1]
            found = self.extreme(-signs[asked] @ functions[asked])
            if (flipped := is_open & (signs * (functions @ found) < -_STRICT)).any():
                signs[flipped] = np.nan
            elif len(asked) == 1:
                is_open[asked] = False
            witnesses.append(found)
            together, is_open = bool(flipped.any()), is_open & ~flipped
        return signs, np.array(witnesses).reshape(-1, len(inside)).T
