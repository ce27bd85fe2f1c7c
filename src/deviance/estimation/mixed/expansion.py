"""The sums over rows for Laplace's approximation: the log-likelihood to second order, and the slope of log|H|."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, PerRow, all_finite, per_row
from deviance.design.random.pattern import ByCell, Pattern
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, weighted_sum
from deviance.families.stages import Eta, Pairs, information_of

_STEP = 1e-4  # in a predictor's units. A central difference of the information is then right to about 1e-9


@dataclass(frozen=True)
class Expansion:
    """The log-likelihood at coefficients β (p,) and effects b (N,), with its score and its observed information."""

    beta: Array
    effects: Array
    value: float
    score: Array
    effect_score: Array
    fixed: Array  # Xᵀ W X
    border: Array  # Xᵀ W Z
    random: ByCell  # Zᵀ W Z

    @cached_property
    def typical(self) -> list[Array]:
        """For each grouping, the information (q, q) of an average level."""
        return [self.random[i, i].sum(axis=2) / self.random[i, i].shape[2] for i, j in sorted(self.random) if i == j]


class _UndefinedError(Exception):
    pass


def row_weights(problem: Problem, block: Block) -> PerRow:
    weights = block.weights(problem.family)
    return weights if problem.weight == 1 else problem.weight * (np.ones(block.n) if weights is None else weights)


def expand(problem: Problem, pattern: Pattern, beta: Array, effects: Array) -> Expansion | None:
    """None where the likelihood is not defined."""
    try:
        value, score, effect_score, fixed, *rest = problem.rows.total(partial(_sums, problem, pattern, beta, effects))
    except _UndefinedError:
        return None
    found = Expansion(beta, effects, value, score, effect_score, problem.layout.assemble(fixed).dense(), *rest)
    return found if all_finite(found.fixed) and all_finite(score) and all_finite(effect_score) else None


def _sums(problem: Problem, pattern: Pattern, beta: Array, effects: Array, block: Block) -> tuple[Any, ...]:
    assert block.random is not None
    eta, weights = block.given(pattern.split(effects)).eta(problem.family, beta), row_weights(problem, block)
    if problem.bounds and not problem.bounds[0] < np.min(eta[0]) <= np.max(eta[0]) < problem.bounds[1]:
        raise _UndefinedError
    stages = problem.stages(block, eta)
    if not isfinite(value := weighted_sum(next(stages), weights, block.n)):
        raise _UndefinedError
    scores, pairs = next(stages), next(stages)
    if weights is not None:
        scores, pairs = [s * weights for s in scores], {pair: w * weights for pair, w in pairs.items()}
    return (
        value,
        block.transposed_times(scores),
        block.random.transposed_times(scores),
        problem.layout.cross_products(block.designs, pairs),
        block.random.crossed_with(block.designs, pairs),
        block.random.cross_products(pattern, pairs),
    )


def determinant_slopes(
    problem: Problem, pattern: Pattern, near: Expansion, covariance: ByCell, units: Sequence[float]
) -> tuple[Array, Array]:
    """The slopes of −log|H| / 2 by β and by b, which act through W.

    A row's slope by predictor k is −Σ_jm c_jm (∂W_jm/∂η_k) / 2, where c is the covariance of its Z b. Third
    derivatives are symmetric, so differences are needed only along the predictors that have random effects.
    """
    return problem.rows.total(partial(_slopes, problem, pattern, near.beta, near.effects, covariance, units))


def _slopes(
    problem: Problem,
    pattern: Pattern,
    beta: Array,
    effects: Array,
    covariance: ByCell,
    units: Sequence[float],
    block: Block,
) -> tuple[Array, Array]:
    assert block.random is not None
    eta, variances = (
        block.given(pattern.split(effects)).eta(problem.family, beta),
        block.random.between_rows(covariance),
    )
    slopes = row_determinant_slopes(problem, block, eta, variances, block.random.predictors, units)
    return block.transposed_times(slopes), block.random.transposed_times(slopes)


def row_determinant_slopes(
    problem: Problem, block: Block, eta: Eta, variances: Pairs, integrated: Sequence[int], units: Sequence[float]
) -> list[Array]:
    """By each predictor, given the covariances of those that have `integrated` coefficients."""
    weights, slopes = row_weights(problem, block), list[PerRow]([0.0] * len(eta))

    def moved(m: int, step: PerRow) -> Pairs:
        return information_of(problem.stages(block, [*eta[:m], eta[m] + step, *eta[m + 1 :]]))

    for m in integrated:
        step = _STEP * units[m]
        if m == 0 and problem.bounds:
            step = np.minimum(step, _STEP * np.minimum(eta[0] - problem.bounds[0], problem.bounds[1] - eta[0]))
        above, below, factor = moved(m, step), moved(m, -step), (-0.25 if weights is None else -0.25 * weights) / step
        for j in integrated:
            scaled = variances[min(j, m), max(j, m)] * factor
            for k in range(len(eta)):
                if (pair := (min(j, k), max(j, k))) in above:
                    slopes[k] = slopes[k] + scaled * (above[pair] - below[pair])
    return [per_row(slope, block.n) for slope in slopes]
