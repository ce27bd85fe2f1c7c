"""Adaptive Gauss-Hermite quadrature over a single scalar term (Liu and Pierce 1994).

A level's nodes are v + x / √H, about its mode. Each row adds its log-likelihood to its level's sum at every node,
so the rows may come in any order.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow
from deviance.design.random.pattern import ByCell
from deviance.estimation.mixed.conditional import Conditional
from deviance.estimation.mixed.expansion import row_weights
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block

ACCURACY = 1e-3  # of the log-likelihood, when the number of points is left open
MAX_POINTS = 340  # with more, the outer weights underflow
_LADDER = (1, 3, 5, 7, 10, 15, 22, 33, 50, 75, 110, 160, 240, MAX_POINTS)


class Integral(NamedTuple):
    """The logarithm of the integral, and its slopes while W and the modes stay as they are.

    Those are by β, by Σ (as Λᵀ (∂L/∂Σ) Λ for each term), by H (as −`inverse` / 2) and by the modes.
    """

    value: float
    score: Array
    slopes: list[Array]
    inverse: ByCell
    by_modes: Array | float = 0.0


@cache
def _rule(points: int) -> tuple[Array, Array]:
    """Nodes (points, 1), and the logarithms of their weights for ∫ f(x) dx / √(2π)."""
    nodes, weights = special.roots_hermitenorm(points)
    return nodes[:, None], (np.log(weights / weights.sum()) + nodes**2 / 2)[:, None]


def _weighted(problem: Problem, found: Conditional, points: int) -> tuple[float, Array, Array, Array]:
    """The logarithm of the integral; and (points, levels) the nodes, their shares, and the integrand's log slopes."""
    (offsets, log_weights), root = _rule(points), found.roots.factors[0].item()
    widths = np.sqrt(found.system.inverse[0, 0][0, 0])
    nodes = found.modes + widths * offsets
    values, scores = problem.rows.total(partial(_at_nodes, problem, found.beta, root * nodes))
    logs = np.where(np.isfinite(values + scores), values - nodes**2 / 2 + log_weights, -np.inf)
    shares = np.exp(logs - (top := logs.max(axis=0)))
    shares /= (totals := shares.sum(axis=0))
    value = float((top + np.log(totals * widths)).sum())
    return value, nodes, shares, np.where(shares > 0, root * scores - nodes, 0.0)


def quadrature(problem: Problem, found: Conditional, points: int) -> Integral:
    """The slopes follow the nodes as they move, so they are exact for any number of points."""
    value, nodes, shares, slopes = _weighted(problem, found, points)
    score = problem.rows.total(partial(_mean_score, problem, found.beta, found.roots.factors[0].item() * nodes, shares))
    inverse = found.system.inverse[0, 0] * (1 + (shares * slopes * (nodes - found.modes)).sum(axis=0))
    slope = ((shares * nodes**2).sum(axis=0) - 1 + inverse).sum(axis=2) / 2
    return Integral(value, score, [slope], {(0, 0): inverse}, (shares * slopes).sum(axis=0))


def enough_points(problem: Problem, found: Conditional, least: int) -> tuple[int, float]:
    """The fewest points, from `least` on, that agree with the next two rules; and how far they differ from those."""
    ladder, values = [points for points in _LADDER if points >= least], list[float]()
    for points in ladder:
        values.append(_weighted(problem, found, points)[0])
        if len(values) > 2 and (error := float(np.ptp(values[-3:]))) < ACCURACY / 2:
            return ladder[len(values) - 3], error
    return MAX_POINTS, abs(values[-1] - _weighted(problem, found, _LADDER[-2])[0])


def _stages(problem: Problem, beta: Array, effects: Array, block: Block) -> tuple[PerRow, list[PerRow]]:
    """The log-likelihood and the scores of each row, at one node of its level."""
    eta, weights = block.given([effects[None]]).eta(problem.family, beta), row_weights(problem, block)
    stages = problem.stages(block, eta)
    value, scores = next(stages), next(stages)
    if problem.bounds:
        value = np.where((problem.bounds[0] < eta[0]) & (eta[0] < problem.bounds[1]), value, -np.inf)
    return (value, scores) if weights is None else (value * weights, [score * weights for score in scores])


def _at_nodes(problem: Problem, beta: Array, effects: Array, block: Block) -> tuple[Array, Array]:
    assert block.random is not None
    values, scores = np.empty((2, *effects.shape))
    for k, own in enumerate(effects):
        value, by_eta = _stages(problem, beta, own, block)
        values[k], scores[k] = block.random.groupings[0].sums(value), block.random.transposed_times(by_eta)
    return values, scores


def _mean_score(problem: Problem, beta: Array, effects: Array, shares: Array, block: Block) -> Array:
    assert block.random is not None
    means = np.zeros((len(block.designs), block.n))
    for own, share in zip(effects, shares, strict=True):
        weights = share.take(block.random.groupings[0].codes)
        for mean, score in zip(means, _stages(problem, beta, own, block)[1], strict=True):
            np.add(mean, weights * score, out=mean, where=weights > 0)
    return block.transposed_times(list(means))
