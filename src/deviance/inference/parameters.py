"""A fit's parameters by the names and on the scales on which users read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import PerRow
from deviance.errors import FormulaError, NotDefinedError, suggestion
from deviance.families.base import POWERS_OF_PHI
from deviance.families.links import IDENTITY, BaseLink
from deviance.inference.fitted import Fitted, fit_prepared, with_constants
from deviance.inference.mixed.components import Component, components
from deviance.inference.results import Results


@dataclass(frozen=True)
class Parameter:
    """Position `at` of a fit's beta holds link(value ** (1 / power))."""

    name: str
    at: int
    link: BaseLink = IDENTITY
    power: float = 1.0

    def value(self, beta: PerRow) -> PerRow:
        with np.errstate(all="ignore"):
            return self.link.inverse(beta) ** self.power

    def beta(self, value: PerRow) -> PerRow:
        low, high = self.link.means
        if not np.all((low < value) & (value < high)):
            raise FormulaError(f"{self.name} must lie between {low:g} and {high:g}, not at {value}.")
        return self.link(value ** (1 / self.power))


def parameters(fitted: Results) -> dict[str, Parameter]:
    """Those among the fit's own beta."""
    schema = fitted.model.schema
    found = {name: Parameter(name, at) for name, at in schema.coefficient_positions.items()}
    for at, predictor in schema.family_parameters:
        for name in POWERS_OF_PHI if predictor.is_dispersion else [predictor.name]:
            found.setdefault(name, Parameter(name, at, predictor.link, POWERS_OF_PHI.get(name, 1.0)))
    return found


def default_names(fitted: Results) -> list[str]:
    """The coefficients, and the family's parameters that were estimated, and the random effects' components."""
    model = fitted.model
    own = [predictor.name for _, predictor in model.schema.family_parameters]
    return [*model.schema.coefficient_positions, *own, *fitted.given, *components_by_name(fitted)]


def components_by_name(fitted: Results) -> dict[str, Component]:
    return {each.name: each for each in components(fitted)} if fitted.model.groups else {}


def has_spread(fitted: Results) -> bool:
    """Whether theta or its like is among the parameters. Two fits' deviances are then on different scales."""
    return any(predictor.spread for predictor in fitted.model.predictors)


def has_dispersion_parameter(fitted: Results) -> bool:
    return fitted.family.dispersion is None and fitted.family.has_likelihood


def require_known(fitted: Results, names: Sequence[str]) -> None:
    known = [*parameters(fitted), *fitted.given, *(POWERS_OF_PHI if has_dispersion_parameter(fitted) else ())]
    for name in set(names).difference(known):
        if name in components_by_name(fitted):
            raise NotDefinedError(f"The likelihood along {name} is followed only to its limits, by confint().")
        hint = suggestion(name, [*known, *components_by_name(fitted)], "parameters")
        raise FormulaError(f"The model estimates no parameter {name!r}. {hint}")


def with_dispersion(fitted: Fitted) -> Fitted:
    """The same fit, with the dispersion and Tweedie's power among the parameters in its beta."""
    if not has_dispersion_parameter(fitted):
        return fitted
    model, rows = with_constants(fitted.model, fitted.solution.source, fitted.family.with_modelled_spread())
    specification = fitted.specification.updated(method="ml") if fitted.is_reml else fitted.specification
    return fit_prepared(specification, model, replace(fitted.cases, rows=rows))
