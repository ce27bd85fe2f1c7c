"""New responses from the fitted model."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Array, per_row
from deviance.errors import FormulaError, NotDefinedError
from deviance.inference.fitted import Fitted

MAX_VALUES = 500_000_000
_SALT = 0x9E3779B9


def require_count(argument: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise FormulaError(f"{argument} must be a whole number of {least} or more, not {value!r}.")


def require_size(n: int, rows: int) -> None:
    require_count("n", n)
    if n * rows > MAX_VALUES:
        raise FormulaError(f"That would be more than {MAX_VALUES:,} values. Simulate fewer at a time.")


def seeded(seed: Any) -> np.random.Generator:
    """A number is salted: the user's own `default_rng` of it may have made the data, and would repeat them here."""
    try:
        return np.random.default_rng([int(seed), _SALT] if isinstance(seed, int | np.integer) else seed)
    except (TypeError, ValueError):
        raise FormulaError(
            f"The seed must be a whole number of 0 or more, or a NumPy Generator, not {seed!r}."
        ) from None


def simulate(fitted: Fitted, n: int = 1, seed: Any = None) -> Array:
    """(rows, n) draws, one for each row whatever its frequency, and not censored.

    They are on the scale of `Response.y`: a proportion where there are trials, and the code of a category.
    """
    require_size(n, fitted.cases.rows.n)
    if np.isnan(fitted.response_dispersion):
        raise NotDefinedError("There are as many coefficients as rows, so the spread of new responses is unknown.")
    solution, generator, draws = fitted.solution, seeded(seed), []
    # The draws are made here, in the order of the rows, so that they do not depend on the threads.
    for response, eta in solution.rows.each(lambda block: (block.response, solution.eta(block))):
        rows = len(response.y)
        with np.errstate(all="ignore"):
            distribution = fitted.family.distribution(
                [per_row(e, rows) for e in eta], response, fitted.response_dispersion
            )
            draws.append((distribution.rvs(size=(n, rows), random_state=generator) / response.trials).T)
    return np.concatenate(draws)
