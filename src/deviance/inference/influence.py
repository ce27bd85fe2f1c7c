"""How much each row can move the fit, and how much the terms overlap: leverage, Cook's distance and GVIF."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from deviance.arrays import Array, Integers, PerRow, per_row
from deviance.design.information import Factorization
from deviance.engine.basis import Basis
from deviance.engine.rows import Block
from deviance.families.stages import Eta
from deviance.inference.delta import mean_slopes, predictor_covariances, triangle, variance_along
from deviance.inference.fitted import Fitted, RowFunction
from deviance.inference.terms import model_terms

# A row with less than this left of its residual's variance is fitted exactly, whatever its response.
_EXACT = 1e-10


def row_scores(fitted: Fitted, block: Block, eta: Eta) -> list[Array]:
    """The score by each predictor of one occurrence of each row, for a dispersion of 1."""
    stages = fitted.family.derivatives(block.response, eta)
    next(stages)
    return [per_row(fitted.family.weighted(block.response, score), block.n) for score in next(stages)]


def hat(fitted: Fitted) -> RowFunction:
    """The leverage of one occurrence of each row. These add up to the number of coefficients behind them.

    Those are all of them for a categorical response. Otherwise they are the main formula's, the others being held.
    """
    family, slices = fitted.family, fitted.model.slices
    if len(slices) > 1 and not family.levels:
        return _hat_of_main_formula(fitted)

    def trace(block: Block, eta: Eta) -> PerRow:
        covariances = predictor_covariances(fitted.estimate.covariance, block, fitted.model, range(len(slices)))
        information = family.reported_information(block.response, eta)
        total = sum((1 + (k != j)) * w * covariances[k, j] for (k, j), w in information.items())
        return np.maximum(family.weighted(block.response, total), 0)

    return trace


def _hat_of_main_formula(fitted: Fitted) -> RowFunction:
    family, solution = fitted.family, fitted.solution

    def weights(block: Block, eta: Eta) -> PerRow:
        if not family.reports_observed:
            return family.weighted(block.response, family.reported_information(block.response, eta)[0, 0])
        # A row's observed information can be negative, so take that of the quasi-likelihood.
        return np.nan_to_num(
            block.response.weight * mean_slopes(family, eta)[0] ** 2 / family.variance(eta, block.response), posinf=0
        )

    main = solution.source.transformed(lambda b: replace(b, designs=b.designs[:1], offsets=b.offsets[:1]))
    basis = Basis.find(main, family.predictors[:1])[0]
    layout = main.transformed(basis.apply).layout

    def cross_products(block: Block) -> dict[tuple[int, int], Array]:
        w = weights(block, solution.eta(block)) * block.counts
        return layout.cross_products(basis.apply(block).designs[:1], {(0, 0): w})

    covariance = basis.covariance(Factorization(layout.assemble(solution.rows.total(cross_products))).inverse)
    return lambda block, eta: weights(block, eta) * covariance.of_rows(block.designs[0], slice(None))


def unexplained(fitted: Fitted, leverages: Array) -> Array:
    """1 - h: the share of its variance that a row's residual keeps. NaN for a row that is always fitted exactly."""
    share = 1 - leverages / sum(coding is fitted.model.main for coding in fitted.model.codings)
    return np.where(share > _EXACT, share, np.nan)


def leverage(fitted: Fitted) -> Array:
    return fitted.solution.collect(hat(fitted))


def cooks_distance(fitted: Fitted) -> Array:
    return fitted.solution.collect(cook(fitted))


def cook(fitted: Fitted) -> RowFunction:
    """The squared shift of the coefficients, in standard errors and per coefficient, if one occurrence is left out.

    It is exact for the linear model, and one Newton step otherwise.
    """
    model, leverages = fitted.model, hat(fitted)
    which = [k for k, at in enumerate(model.slices) if model.is_coefficient[at].all()]

    def distance(block: Block, eta: Eta) -> Array:
        covariances = predictor_covariances(fitted.estimate.covariance, block, model, which)
        shift = variance_along(dict(enumerate(row_scores(fitted, block, eta))), covariances)
        return shift / (unexplained(fitted, leverages(block, eta)) ** 2 * fitted.dispersion * fitted.rank)

    return distance


class Inflation(NamedTuple):
    term: str
    gvif: float
    df: int


def gvif(fitted: Fitted) -> list[Inflation]:
    """Fox and Monette's generalized variance inflation of each term, among the terms of its own formula.

    It is infinite for a term with an aliased column, and NaN for one without any finite estimate.
    """
    estimate, terms, found = fitted.estimate, model_terms(fitted.model), []
    for term in terms:
        own = term.columns[estimate.is_finite[term.columns]]
        every = np.concatenate([other.columns for other in terms if other.source == term.source])
        every = every[estimate.is_finite[every]]
        volumes = [_log_volume(fitted, at) for at in (own, np.setdiff1d(every, own), every)]
        inflation = float(np.exp(volumes[0] + volumes[1] - volumes[2])) if len(own) else np.nan
        found.append(
            Inflation(term.label, np.inf if estimate.aliased[term.columns].any() else inflation, len(term.columns))
        )
    return found


def _log_volume(fitted: Fitted, at: Integers) -> float:
    """The log determinant of some coefficients' covariance, from its root, which keeps more digits."""
    covariance = fitted.estimate.covariance
    root, volume = covariance.root[at], 0.0
    if covariance.extra is not None and (is_level := (extra := covariance.extra[at]) > 0).any():
        # The levels of an absorbed factor, and then the other coefficients given those.
        levels = root[is_level] / np.sqrt(extra[is_level])[:, None]
        upper = triangle(np.hstack([levels.T, np.eye(root.shape[1])]))
        volume = np.log(extra[is_level]).sum() + 2 * np.log(np.abs(upper.diagonal())).sum()
        root = solve_triangular(upper, root[~is_level].T, trans="T").T
    return float(volume + 2 * np.log(np.abs(triangle(root).diagonal())).sum())
