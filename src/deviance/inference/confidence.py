"""Confidence intervals for coefficients and family parameters, by any of the three methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.errors import require_choice, warn
from deviance.inference import wald
from deviance.inference.fitted import Fitted
from deviance.inference.parameters import parameters, require_known, with_dispersion


def confidence_limits(
    fitted: Fitted, names: Sequence[str], level: float, method: str | None, resamples: int = 2000, seed: Any = 0
) -> Array:
    """(names, 2), each on its own scale. A positive parameter's Wald interval is that of its logarithm."""
    require_choice("method", method, (None, "profile", "wald", "bootstrap"))
    require_known(fitted, names)
    if method == "profile":
        warn_if_robust(fitted, "Profile intervals")
    method = method or ("wald" if fitted.specification.is_robust else "profile")

    def limits_in(fit: Fitted, chosen: list[str]) -> dict[str, Array]:
        known = parameters(fit)
        ends = _limits(fit, [known[name].at for name in chosen], level, method, resamples, seed)
        return {name: known[name].value(pair) for name, pair in zip(chosen, ends, strict=True)}

    own = parameters(fitted)
    found = _wald_of_given(fitted, level) if method == "wald" else {}
    if chosen := [name for name in names if name in own]:
        found |= limits_in(fitted, chosen)
    if others := [name for name in names if name not in found]:
        found |= limits_in(with_dispersion(fitted), others)
    return np.reshape([found[name] for name in names], (-1, 2))


def _wald_of_given(fitted: Fitted, level: float) -> dict[str, Array]:
    """For the parameters that a first stage estimated. This reads no rows."""
    found, fuller = {}, fitted.family.first_stage()
    for predictor in fuller.predictors if fuller else ():
        if predictor.name in fitted.given:
            (value, se), link = fitted.given[predictor.name], predictor.link
            with np.errstate(all="ignore"):
                reach = wald.cutoff(level, np.inf) * se / link.mean(link(value)).slope
                found[predictor.name] = link.inverse(link(value) + reach * np.array([-1, 1]))
    return found


def _limits(fitted: Fitted, positions: list[int], level: float, method: str, resamples: int, seed: Any) -> Array:
    if method == "wald":
        return np.column_stack(wald.limits(fitted, level))[positions]
    from deviance.inference import bootstrap, profile

    if method == "profile":
        return profile.limits(fitted, positions, level)
    return bootstrap.limits(fitted, positions, level, resamples, seed)


def warn_if_robust(fitted: Fitted, subject: str) -> None:
    if fitted.specification.is_robust:
        warn(f"{subject} rest on the likelihood, so they ignore cov= and cluster=. Wald's use the robust errors.")
