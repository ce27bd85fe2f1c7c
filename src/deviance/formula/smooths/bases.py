"""Spline bases with their penalties. What a basis has learned is a plain dict, so that it can be saved."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array

MOST_POINTS = 2000  # from which a thin-plate basis is made
_KERNEL_VALUES = 2**20


class Basis(NamedTuple):
    """k functions. For coefficients b the roughness is bᵀ `penalty` b, and the `constant` ones give the function 1.

    `free` is the number of functions without any roughness. The functions are those of `facts["weights"]`.
    """

    facts: dict[str, Any]
    penalty: Array
    constant: Array
    free: int

    def combined(self, combinations: Array) -> dict[str, Any]:
        """The facts of the functions with these (k, m) coefficients."""
        facts = self.facts | {"weights": self.facts["weights"] @ combinations}
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in facts.items()}


def evaluated(facts: dict[str, Any], columns: list[Array]) -> Array:
    """(rows, functions). All but a cyclic spline in one variable go on as straight lines."""
    knots, weights = np.array(facts["knots"]), np.array(facts["weights"])
    if facts["kind"] == "plane":
        points, step = np.column_stack(columns) - facts["centre"], max(_KERNEL_VALUES // len(knots), 1)
        pieces = np.split(points, range(step, len(points), step))
        return np.vstack([np.hstack([_kernel(some, knots), _linear(some)]) @ weights for some in pieces])
    spline, x = _spline(facts["kind"], knots, weights), columns[0]
    if facts["kind"] == "cyclic":
        return np.asarray(spline(x))
    inside = np.clip(x, *(knots[[3, -4]] if facts["kind"] == "B" else knots[[0, -1]]))
    values, beyond = spline(inside), np.flatnonzero(x != inside)
    values[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return np.asarray(values)


def _spline(kind: str, knots: Array, weights: Array) -> Any:
    """The weights of a natural or a cyclic spline are its values at the knots."""
    from scipy.interpolate import BSpline, CubicSpline

    if kind == "B":
        return BSpline(knots, weights, 3)
    if kind == "cyclic":
        return CubicSpline(knots, np.vstack([weights, weights[:1]]), bc_type="periodic")
    return CubicSpline(knots, weights, bc_type="natural")


def cubic(distinct: Array, k: int, is_cyclic: bool = False) -> Basis:
    """With knots at quantiles. The roughness is the integral of f″², and f″ is linear between the knots."""
    knots, kind, size = np.quantile(distinct, np.linspace(0, 1, k)), "cyclic" if is_cyclic else "natural", k - is_cyclic
    shares = (knots - knots[0]) / np.ptp(knots)
    bends, gaps = _spline(kind, shares, np.eye(size))(shares, 2), np.diff(shares)[:, None]
    middles, changes = (bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0)
    penalty = middles.T @ (gaps * middles) + changes.T @ (gaps * changes) / 12
    return Basis({"kind": kind, "knots": knots, "weights": np.eye(size)}, penalty, np.ones(size), 2 - is_cyclic)


def p_spline(distinct: Array, k: int) -> Basis:
    """Cubic B-splines on even knots, with second differences as their roughness (Eilers and Marx 1996)."""
    margin, differences = 0.001 * np.ptp(distinct), np.diff(np.eye(k), 2, axis=0)
    knots = distinct[0] - margin + (np.ptp(distinct) + 2 * margin) * np.arange(-3, k + 1) / (k - 3)
    return Basis({"kind": "B", "knots": knots, "weights": np.eye(k)}, differences.T @ differences, np.ones(k), 2)


def thin_plate(distinct: Array, k: int) -> Basis:
    """The best approximation of rank k to the thin-plate spline through the points (points, 1 or 2) (Wood 2003).

    In one variable each of its functions is a natural cubic spline, which is far quicker to evaluate as such.
    """
    from scipy.sparse.linalg import eigsh

    knots = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), MOST_POINTS)).round().astype(int)]
    centre, is_curve = knots.mean(axis=0), knots.shape[1] == 1
    points = (knots - centre) / (np.ptp(knots) if is_curve else 1)
    kernel, linear = _kernel(points, points), _linear(points)
    if len(points) < 8 * k:
        values, vectors = np.linalg.eigh(kernel)
    else:
        values, vectors = eigsh(kernel, k, v0=np.cos(np.arange(len(points)) ** 2.0))
    largest, free = np.argsort(-np.abs(values))[:k], linear.shape[1]
    values, vectors = values[largest], vectors[:, largest] / values[largest]  # for functions of one size at the points
    allowed = np.linalg.qr(vectors.T @ linear, mode="complete").Q[:, free:]
    weights, penalty = np.zeros((len(points) + free, k)), np.zeros((k, k))
    weights[:-free, free:], weights[-free:, :free] = vectors @ allowed, np.eye(free)
    penalty[free:, free:] = allowed.T / values @ allowed
    if is_curve:
        facts = {"kind": "natural", "knots": knots[:, 0], "weights": np.hstack([kernel, linear]) @ weights}
    else:
        facts = {"kind": "plane", "knots": points, "centre": centre, "weights": weights}
    return Basis(facts, penalty, np.eye(k)[0], free)


def _linear(points: Array) -> Array:
    return np.column_stack([np.ones(len(points)), points])


def _kernel(points: Array, knots: Array) -> Array:
    """Proportional to r³ on a line and to r² log r in a plane, for the distances r."""
    if points.shape[1] == 1:
        distances = np.abs(points - knots.T)
        return np.asarray(distances * distances * distances)
    squares = sum((points[:, [j]] - knots[:, j]) ** 2 for j in range(2))
    return np.asarray(squares * np.log(np.maximum(squares, 1e-300)))


def diagonalized(basis: Basis, sums: Array | None = None) -> tuple[dict[str, Any], Array]:
    """Orthonormal combinations whose penalty is diagonal, and that diagonal. The first of them is the constant.

    Given the functions' `sums` over the rows, it is only the combinations that sum to zero, and so not the constant.
    """
    axes = np.linalg.qr((basis.constant if sums is None else sums)[:, None], mode="complete").Q
    roughness, turn = np.linalg.eigh(axes[:, 1:].T @ basis.penalty @ axes[:, 1:])
    roughness = np.maximum(roughness / roughness[-1], 1e-16)
    roughness[: basis.free - 1] = 0
    if sums is not None:
        return basis.combined(axes[:, 1:] @ turn), roughness
    return basis.combined(np.column_stack([axes[:, 0], axes[:, 1:] @ turn])), np.append(0, roughness)
