"""Estimates averaged over models by their weights of evidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deviance.arrays import Array
from deviance.errors import ComparisonError
from deviance.inference.fitted import Fitted
from deviance.inference.terms import model_terms


def averaged(estimates: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
    """Over the first axis. The standard error includes the spread between the models (Burnham and Anderson 2004)."""
    with np.errstate(invalid="ignore"):  # an infinite estimate has no standard error
        mean = weights @ estimates
        return mean, np.sqrt(weights @ (errors**2 + (estimates - mean) ** 2))


def coefficients(fits: Sequence[Fitted], weights: Array) -> tuple[list[str], Array, Array]:
    """Names, estimates and standard errors. In a model that lacks a coefficient, it is 0 with no error."""
    first = fits[0].family
    if not all(fitted.family.link.is_same(first.link) and fitted.family.levels == first.levels for fitted in fits):
        raise ComparisonError(
            "These fits have different links or levels, so their coefficients do not mean the same. "
            "Average their predictions instead, with predict()."
        )
    widest_first = sorted(fits, key=lambda fitted: -fitted.rank)
    names = dict.fromkeys(name for fitted in widest_first for name in fitted.model.schema.coefficient_positions)
    places = {name: j for j, name in enumerate(names)}
    estimates, errors = np.zeros((2, len(fits), len(names)))
    for i, fitted in enumerate(fits):
        own = np.flatnonzero(fitted.model.is_coefficient & ~fitted.estimate.aliased)
        at = [places[fitted.model.names[j]] for j in own]
        estimates[i, at], errors[i, at] = fitted.estimate.coefficients[own], fitted.standard_errors[own]
    return list(names), *averaged(estimates, errors, weights)


def importance(fits: Sequence[Fitted], weights: Array) -> dict[str, float]:
    """The summed weight of the models that have each term."""
    sums: dict[str, float] = {}
    for fitted, weight in zip(fits, weights.tolist(), strict=True):
        for term in model_terms(fitted.model):
            sums[term.label] = sums.get(term.label, 0.0) + weight
    return dict(sorted(sums.items(), key=lambda item: -item[1]))
