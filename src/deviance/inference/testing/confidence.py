"""Confidence intervals for coefficients and family parameters, by any of the three methods."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.errors import require_choice
from deviance.inference import wald
from deviance.inference.fitted import with_rows
from deviance.inference.mixed.components import Component, component_errors, component_values
from deviance.inference.parameters import Parameter, components_by_name, parameters, require_known, with_dispersion
from deviance.inference.results import Results
from deviance.inference.smooths import refuse_smooths


def confidence_limits(
    fitted: Results, names: Sequence[str], level: float, method: str | None, resamples: int = 2000, seed: Any = 0
) -> Array:
    """(names, 2), each on its own scale. A positive parameter's Wald interval is that of its logarithm."""
    require_choice("method", method, (None, "profile", "wald", "bootstrap"))
    own, variances = parameters(fitted), components_by_name(fitted)
    spelt = {"".join(name.split()): each for name, each in variances.items()}
    components = {name: spelt[key] for name in names if spelt and (key := "".join(name.split())) in spelt}
    if others := [name for name in names if name not in own and name not in components]:
        require_known(fitted, others)
    if method == "profile":
        wald.warn_if_robust(fitted, "Profile intervals")
    method = method or ("wald" if fitted.specification.is_robust or fitted.model.smooths else "profile")
    if method != "wald":
        refuse_smooths(fitted.model, f"{method.capitalize()} intervals are", "Leave method= out.")

    def limits_in(fit: Results, chosen: list[Parameter], components: Sequence[Component] = ()) -> Array:
        ends = _limits(fit, [parameter.at for parameter in chosen], components, level, method, resamples, seed)
        for j, parameter in enumerate(chosen):
            if parameter.link.effect != "difference":
                ends[j] = parameter.value(ends[j])
        return ends

    chosen = [name for name in names if name in own]
    ends = (
        limits_in(fitted, [own[name] for name in chosen], list(components.values()))
        if chosen or components
        else np.zeros((0, 2))
    )
    if not (others or components):
        return ends
    found = dict(zip([*chosen, *components], ends, strict=True))
    found |= _wald_of_given(fitted, level) if method == "wald" else {}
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


def _wald_of_components(fitted: Results, components: Sequence[Component], level: float) -> Array:
    """On the scale of a standard deviation's logarithm, and of a correlation's inverse hyperbolic tangent."""
    values, errors, ends = component_values(fitted), component_errors(fitted), []
    for each in components:
        value, reach = values[each.name], wald.cutoff(level, np.inf) * errors[each.name] * np.array([-1, 1])
        with np.errstate(all="ignore"):
            ends.append(
                value * np.exp(reach / value)
                if each.j == each.k
                else np.tanh(np.arctanh(value) + reach / (1 - value**2))
            )
    return np.array(ends)


def _limits(
    fitted: Results,
    positions: list[int],
    components: Sequence[Component],
    level: float,
    method: str,
    resamples: int,
    seed: Any,
) -> Array:
    if method == "wald":
        ends = np.array(wald.limits(fitted, level)).T.take(positions, axis=0)
        return np.vstack([ends, _wald_of_components(fitted, components, level)]) if components else ends
    if method == "bootstrap":
        from deviance.inference.testing import bootstrap

        return bootstrap.limits(with_rows(fitted), positions, level, resamples, seed, components)
    from deviance.inference.likelihood import profile

    ends = profile.limits(with_rows(fitted), positions, level)
    if not components:
        return ends
    from deviance.inference.mixed.profile import limits

    return np.vstack([ends, limits(with_rows(fitted).by_ml, components, level)])
