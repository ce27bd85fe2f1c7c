"""Confidence intervals for coefficients and family parameters, by any of the three methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.errors import require_choice
from deviance.inference import wald
from deviance.inference.fitted import with_rows
from deviance.inference.parameters import Parameter, parameters, require_known, with_dispersion
from deviance.inference.results import Results


def confidence_limits(
    fitted: Results, names: Sequence[str], level: float, method: str | None, resamples: int = 2000, seed: Any = 0
) -> Array:
    """(names, 2), each on its own scale. A positive parameter's Wald interval is that of its logarithm."""
    require_choice("method", method, (None, "profile", "wald", "bootstrap"))
    own = parameters(fitted)
    if others := [name for name in names if name not in own]:
        require_known(fitted, others)
    if method == "profile":
        wald.warn_if_robust(fitted, "Profile intervals")
    method = method or ("wald" if fitted.specification.is_robust else "profile")

    def limits_in(fit: Results, chosen: list[Parameter]) -> Array:
        ends = _limits(fit, [parameter.at for parameter in chosen], level, method, resamples, seed)
        for j, parameter in enumerate(chosen):
            if parameter.link.effect != "difference":
                ends[j] = parameter.value(ends[j])
        return ends

    chosen = [name for name in names if name in own]
    ends = limits_in(fitted, [own[name] for name in chosen]) if chosen else np.zeros((0, 2))
    if not others:
        return ends
    found = dict(zip(chosen, ends, strict=True)) | (_wald_of_given(fitted, level) if method == "wald" else {})
    if others := [name for name in others if name not in found]:
        known = parameters(fuller := with_dispersion(with_rows(fitted)))
        found.update(zip(others, limits_in(fuller, [known[name] for name in others]), strict=True))
    return np.array([found[name] for name in names])


def _wald_of_given(fitted: Results, level: float) -> dict[str, Array]:
    """For the parameters that a first stage estimated. This reads no rows."""
    found, fuller = {}, fitted.family.first_stage()
    for predictor in fuller.predictors if fuller else ():
        if predictor.name in fitted.given:
            (value, se), link = fitted.given[predictor.name], predictor.link
            with np.errstate(all="ignore"):
                reach = wald.cutoff(level, np.inf) * se / link.mean(link(value)).slope
                found[predictor.name] = link.inverse(link(value) + reach * np.array([-1, 1]))
    return found


def _limits(fitted: Results, positions: list[int], level: float, method: str, resamples: int, seed: Any) -> Array:
    if method == "wald":
        return np.array(wald.limits(fitted, level)).T.take(positions, axis=0)
    from deviance.inference.likelihood import profile
    from deviance.inference.testing import bootstrap

    if method == "profile":
        return profile.limits(with_rows(fitted), positions, level)
    return bootstrap.limits(with_rows(fitted), positions, level, resamples, seed)
