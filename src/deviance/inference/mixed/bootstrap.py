"""The parametric bootstrap: refits to responses that are drawn from the fit, with new effects for every group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from deviance.arrays import Array
from deviance.errors import ConvergenceError, NotDefinedError
from deviance.estimation.rows import RowsInMemory
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.components import Component, terms_of
from deviance.inference.prediction.simulation import drawn, new_effects, require_size


def refitter(fitted: Fitted, components: Sequence[Component]) -> Callable[[np.random.Generator], Array]:
    """A function that gives one resample's coefficients, and after them its components."""
    solution, maximum, estimate, p = fitted.solution, fitted.maximum, fitted.estimate, len(fitted.estimate.beta)
    require_size(1, fitted.nobs)
    own, whole = (rows.sample(rows.n).whole for rows in (solution.source, maximum.problem.rows))
    if own.response.event is not None and not np.all(own.response.event):
        raise NotDefinedError(
            'The model does not say how times were censored, so it cannot draw them. Use method="profile".'
        )
    if own.frequencies is not None:  # each occurrence has a response of its own
        occurrences = np.repeat(np.arange(own.n), own.frequencies.astype(int))
        own, whole = (replace(block.rows(occurrences), frequencies=None) for block in (own, whole))

    def refit(generator: np.random.Generator) -> Array:
        given = estimate.settle(own.given(new_effects(fitted, generator)))
        y = drawn(fitted, own.response, solution.eta(given), 1, generator)[0].astype(own.response.y.dtype)
        rows = RowsInMemory(replace(whole, response=whole.response.with_y(y)))
        try:
            found = maximum.refit(replace(maximum.problem, rows=rows), maximum.beta)
        except ConvergenceError:
            return np.full(p + len(components), np.nan)
        terms = terms_of(fitted.model, found.roots)
        return np.append(found.coefficients, [each.of(terms[each.term].covariance) for each in components])

    return refit
