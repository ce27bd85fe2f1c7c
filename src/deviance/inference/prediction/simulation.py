"""New responses from the fitted model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deviance.arrays import Array, per_row
from deviance.errors import FormulaError, NotDefinedError, require_choice
from deviance.estimation.rows import Block
from deviance.families.response import Response
from deviance.families.stages import Eta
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


def new_effects(fitted: Fitted, generator: np.random.Generator) -> list[Array]:
    """(q, L) for each grouping."""
    random = fitted.estimate.random
    assert random is not None
    return [
        factor @ generator.normal(size=shape)
        for factor, shape in zip(random.factors, random.pattern.shapes, strict=True)
    ]


@np.errstate(all="ignore")
def drawn(fitted: Fitted, response: Response, eta: Eta, n: int, generator: np.random.Generator) -> Array:
    """(n, rows) for rows with these predictors, and the trials and weights of this response."""
    rows, (low, high) = len(response.y), fitted.family.bounds
    if fitted.model.groups and not low <= np.min(eta[0]) <= np.max(eta[0]) <= high:
        raise NotDefinedError(
            f"Under the {fitted.family.link.name} link, some new random effects give no valid mean. "
            'Simulate with random="conditional", or use another link.'
        )
    distribution = fitted.family.distribution([per_row(e, rows) for e in eta], response, fitted.response_dispersion)
    return np.asarray(distribution.rvs(size=(n, rows), random_state=generator) / response.trials)


def simulate(fitted: Fitted, n: int = 1, seed: Any = None, random: str = "marginal") -> Array:
    """(rows, n) draws, one for each row whatever its frequency, and not censored.

    They are on the scale of `Response.y`: a proportion where there are trials, and the code of a category.
    """
    require_size(n, fitted.cases.rows.n)
    require_choice("random", random, ("marginal", "conditional", "zero"))
    if np.isnan(fitted.response_dispersion):
        raise NotDefinedError("There are as many coefficients as rows, so the spread of new responses is unknown.")
    solution, generator = fitted.solution, seeded(seed)

    def columns(count: int, effects: Sequence[Array] | None) -> Array:
        def predictors(block: Block) -> tuple[Response, Eta]:
            return block.response, solution.eta(
                solution.estimate.settle(block if effects is None else block.given(effects))
            )

        # The draws are made here, in the order of the rows, so that they do not depend on the threads.
        return np.concatenate([drawn(fitted, *own, count, generator).T for own in solution.source.each(predictors)])

    if fitted.model.groups and random == "marginal":
        return np.hstack([columns(1, new_effects(fitted, generator)) for _ in range(n)])
    return columns(n, () if random == "zero" else None)
