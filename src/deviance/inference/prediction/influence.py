"""How much each row can move the fit, and how much the terms overlap: leverage, Cook's distance and GVIF."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deviance.arrays import Array
from deviance.estimation.rows import Block
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted
from deviance.inference.solution import RowFunction
from deviance.inference.terms import model_terms
from deviance.variance.delta import predictor_covariances, variance_along
from deviance.variance.leverage import hat, row_scores, unexplained
from deviance.variance.random_effects import RowErrors


def leverage(fitted: Fitted) -> Array:
    return fitted.solution.collect(hat(fitted.solution.problem, fitted.estimate))


def cooks_distance(fitted: Fitted) -> Array:
    return fitted.solution.collect(cook(fitted))


def cook(fitted: Fitted) -> RowFunction:
    """The squared shift of the coefficients, in standard errors and per coefficient, if one occurrence is left out.

    It is exact for the linear model, and one Newton step otherwise.
    """
    model, family, leverages = fitted.model, fitted.family, hat(fitted.problem, fitted.estimate)
    which = [k for k, at in enumerate(model.slices) if model.is_coefficient[at].all()]
    errors = fitted.estimate.random and RowErrors.of(fitted.estimate.random, fitted.covariance)

    def distance(block: Block, eta: Eta) -> Array:
        if errors:  # the modes move too, and take up part of the row's pull
            covariances = {
                pair: c / fitted.dispersion
                for pair, c in errors.covariances(block, family, which, fixed_only=True).items()
            }
        else:
            covariances = predictor_covariances(fitted.estimate.covariance, block, family, which)
        shift = variance_along(dict(enumerate(row_scores(family, block, eta))), covariances)
        return shift / (unexplained(family, leverages(block, eta)) ** 2 * fitted.dispersion * fitted.rank)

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
        volumes = [estimate.covariance.log_determinant(at) for at in (own, np.setdiff1d(every, own), every)]
        inflation = float(np.exp(volumes[0] + volumes[1] - volumes[2])) if len(own) else np.nan
        found.append(
            Inflation(term.label, np.inf if estimate.aliased[term.columns].any() else inflation, len(term.columns))
        )
    return found
