"""The call that draws from a posterior."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from deviance.bayesian.priors import Prior
from deviance.bayesian.sampling import sample_model
from deviance.data.sources import as_table
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.formula.evaluate import Functions
from deviance.model.specification import DEFAULT_FAMILY, Specification
from deviance.posterior import Posterior


def bayes(
    formula: str,
    data: Any,
    family: str | Family = DEFAULT_FAMILY,
    link: str | BaseLink | None = None,
    *,
    priors: Mapping[str, Prior | str] | None = None,
    draws: int = 4000,
    seed: Any = None,
    progress: bool | None = None,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    exposure: Any = None,
    zero_inflation: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    missing: str = "drop",
    functions: Functions | None = None,
) -> Posterior:
    """Draw from the posterior of a generalized linear model. The arguments not listed here are those of `glm`.

    Args:
        priors: From a coefficient, a term, a family parameter or "*" (all others) to `Normal`, `StudentT`
            or `Flat`. A positive family parameter's prior is on its logarithm. Those left out get
            weakly informative priors, which the summary shows.
        draws: How many to keep, in four chains together.
        seed: The same seed gives the same draws.
        progress: Whether to show a progress bar. By default, a long run does so on a terminal.

    Examples:
        >>> import deviance as dv
        >>> post = dv.bayes("breaks ~ wool + tension", dv.datasets.load("warpbreaks"), "poisson", seed=1)
        >>> print(f"{post.probability('wool[B] < 0'):.2f}")
        1.00
    """
    model = {name: value for name, value in locals().items() if name not in _NOT_OF_THE_MODEL}
    return Posterior(sample_model(Specification(**model), as_table(data), priors, draws, seed, progress))


_NOT_OF_THE_MODEL = ("data", "priors", "draws", "seed", "progress")
