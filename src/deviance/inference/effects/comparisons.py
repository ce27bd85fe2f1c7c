"""The weights of contrasts among groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import gcd, lcm
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from deviance.arrays import Array, Integers, Sparse
from deviance.data.levels import label
from deviance.errors import DataError, FormulaError, listed, require_choice, suggestion

MAX_CONTRASTS = 20_000
_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


class Comparisons(NamedTuple):
    """`weights` is (contrasts, groups). A name that is a pair is of two groups, the first against the second."""

    names: list[str | tuple[str, str]]
    weights: Sparse

    def labels(self, sign: str) -> list[str]:
        return [name if isinstance(name, str) else sign.join(name) for name in self.names]

    @property
    def are_pairs(self) -> bool:
        return all(isinstance(name, tuple) for name in self.names)

    @property
    def sum_to_zero(self) -> bool:
        return bool((np.abs(self.weights.sum(axis=1)) <= 1e-9 * abs(self.weights).sum(axis=1)).all())


def among_groups(groups: list[str], among: str | Mapping[str, Any]) -> Comparisons:
    n = len(groups)
    if isinstance(among, Mapping) and among:
        rows = [_own_weights(str(name), weights, groups) for name, weights in among.items()]
        return Comparisons(list(map(str, among)), sparse.csr_array(np.array(rows)))
    require_choice("among", among if isinstance(among, str) else repr(among), ("pairs", "consecutive", "polynomial"))
    if among == "polynomial":
        weights = _polynomials(n)
        return Comparisons(list(_DEGREES[: len(weights)]), sparse.csr_array(weights))
    if among == "consecutive":
        return _pairs(groups, np.arange(1, n), np.arange(n - 1))
    _require_few(n * (n - 1) // 2, f"{n:,} groups")
    return _pairs(groups, *np.triu_indices(n, 1))


def against_control(groups: list[str], control: Any) -> Comparisons:
    name = " ".join(map(label, control if isinstance(control, tuple | list) else [control]))
    if name not in groups:
        raise DataError(f"The control {control!r} is not one of the groups. {suggestion(name, groups, 'groups')}")
    others = np.delete(np.arange(len(groups)), at := groups.index(name))
    return _pairs(groups, others, np.full(len(others), at))


def interactions(each: Sequence[Comparisons], sign: str) -> Comparisons:
    """Contrasts of contrasts. The first variable varies fastest, among the groups and among the contrasts."""
    names, weights = [f"({name})" for name in each[0].labels(sign)], each[0].weights
    for other in each[1:]:
        _require_few(len(names) * len(other.names), "These variables")
        names = [f"{first} × ({second})" for second in other.labels(sign) for first in names]
        weights = sparse.kron(other.weights, weights, "csr")
        weights.eliminate_zeros()
    return Comparisons(list(names), weights)


def _require_few(count: int, subject: str) -> None:
    if count > MAX_CONTRASTS:
        raise DataError(f"{subject} have over {MAX_CONTRASTS:,} pairs. Use control=, or at=.")


def _pairs(groups: list[str], first: Integers, second: Integers) -> Comparisons:
    entries = np.tile([1.0, -1.0], len(first)), np.column_stack([first, second]).ravel(), 2 * np.arange(len(first) + 1)
    names = [(groups[i], groups[j]) for i, j in zip(first, second, strict=True)]
    return Comparisons(list(names), sparse.csr_array(entries, (len(first), len(groups))))


def _own_weights(name: str, weights: Any, groups: list[str]) -> Array:
    """One for each group in order, or a dict for some of them."""
    if (hasattr(weights, "keys") and not set(map(label, weights.keys())).isdisjoint(groups)) or isinstance(
        weights, Mapping
    ):
        given = {label(group): weight for group, weight in weights.items()}
        for unknown in given.keys() - set(groups):
            raise DataError(f"The contrast {name!r} names {unknown!r}. {suggestion(unknown, groups, 'groups')}")
        weights = [given.get(group, 0.0) for group in groups]
    found = np.asarray(weights)
    if found.shape != (len(groups),) or found.dtype.kind not in "iuf" or not (np.isfinite(found).all() and found.any()):
        raise FormulaError(
            f"The contrast {name!r} needs {len(groups)} numbers, not all 0: one for each of {listed(groups)}."
        )
    return found.astype(float)


def _polynomials(n: int) -> Array:
    """The orthogonal polynomials on equally spaced points, as the smallest whole numbers: Chebyshev's recurrence."""
    x = [Fraction(2 * i - n + 1, 2) for i in range(n)]
    before, last, found = [Fraction(1)] * n, x, []
    for k in range(1, min(n - 1, len(_DEGREES)) + 1):
        multiple = lcm(*(value.denominator for value in last))
        whole = [int(value * multiple) for value in last]
        found.append(np.array(whole, dtype=float) / gcd(*whole))
        weight = Fraction(k * k * (n * n - k * k), 4 * (4 * k * k - 1))
        before, last = last, [t * a - weight * b for t, a, b in zip(x, last, before, strict=True)]
    return np.array(found)
