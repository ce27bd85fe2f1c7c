"""Each row's score, and how much it can move its own fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from deviance.arrays import Array, PerRow, per_row
from deviance.design.information import Factorization
from deviance.estimation.basis import find_basis
from deviance.estimation.estimate import Estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.families.base import Family
from deviance.families.stages import Eta, Pairs
from deviance.variance.delta import mean_slopes, predictor_covariances
from deviance.variance.random_effects import RowErrors

# A row with less than this left of its residual's variance is fitted exactly, whatever its response.
_EXACT = 1e-10


def row_scores(family: Family, block: Block, eta: Eta) -> list[Array]:
    """The score by each predictor of one occurrence of each row, for a dispersion of 1."""
    stages = family.derivatives(block.response, eta)
    next(stages)
    return [per_row(family.weighted(block.response, score), block.n) for score in next(stages)]


def unscaled_covariances(family: Family, estimate: Estimate) -> Callable[[Block, Iterable[int]], Pairs]:
    """Those of the fitted rows' predictors, for a dispersion of 1."""
    if (random := estimate.random) is None:
        return lambda block, which: predictor_covariances(estimate.covariance, block, family, which)
    errors, phi = RowErrors.of(random, estimate.covariance.scaled(random.dispersion)), random.dispersion
    return lambda block, which: {pair: c / phi for pair, c in errors.covariances(block, family, which).items()}


def hat(problem: Problem, estimate: Estimate) -> Callable[[Block, Eta], PerRow]:
    """The leverage tr(W X V Xᵀ) of one occurrence of each row. These add up to the number of coefficients behind them.

    Those are all of them for a categorical response. Otherwise they are the main formula's, the others being held.
    Random effects are among them, each with its share of a degree of freedom.
    """
    family, every = problem.family, range(len(problem.predictors))
    if len(every) > 1 and not family.levels and not (estimate.random or estimate.smoothing):
        return _hat_of_main_formula(problem, estimate)
    covariances_of = unscaled_covariances(family, estimate)
    if len(every) > 1 and not family.levels:
        return lambda block, eta: _main_weights(family, block, eta) * covariances_of(block, [0])[0, 0]

    def trace(block: Block, eta: Eta) -> PerRow:
        covariances = covariances_of(block, every)
        information = family.reported_information(block.response, eta)
        total = sum((1 + (k != j)) * w * covariances[k, j] for (k, j), w in information.items())
        return np.maximum(family.weighted(block.response, total), 0)

    return trace


def _main_weights(family: Family, block: Block, eta: Eta) -> PerRow:
    if not family.reports_observed:
        return family.weighted(block.response, family.reported_information(block.response, eta)[0, 0])
    # A row's observed information can be negative, so take that of the quasi-likelihood.
    squares = block.response.weight * mean_slopes(family, eta)[0] ** 2
    return np.nan_to_num(squares / family.variance(eta, block.response), posinf=0)


def _hat_of_main_formula(problem: Problem, estimate: Estimate) -> Callable[[Block, Eta], PerRow]:
    family, main, weights = problem.family, problem.layout.slices[0], partial(_main_weights, problem.family)

    def weighted(block: Block) -> Block:
        w = weights(block, estimate.settle(block).eta(family, estimate.beta))
        return replace(block, frequencies=w * block.counts)

    rows = problem.rows.transformed(weighted)
    others = replace(problem, rows=rows).holding(np.arange(problem.layout.size) >= main.stop, estimate.beta)
    conditioned = (basis := find_basis(others)).apply(others)
    layout = conditioned.layout
    sums = conditioned.rows.total(lambda block: layout.cross_products(block.designs, {(0, 0): block.frequencies}))
    covariance = Factorization(layout.assemble(sums).restricted(conditioned.is_free)).inverse.mapped(basis.expand)
    return lambda block, eta: weights(block, eta) * covariance.of_rows(block.designs[0], main)


def unexplained(family: Family, leverages: Array) -> Array:
    """1 - h: the share of its variance that a row's residual keeps. NaN for a row that is always fitted exactly."""
    share = 1 - leverages / sum(predictor.source == "formula" for predictor in family.predictors)
    return np.where(share > _EXACT, share, np.nan)
