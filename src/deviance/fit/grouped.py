"""What a fit says of its random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from deviance.errors import FormulaError, suggestion
from deviance.fit.base import Estimates
from deviance.inference.mixed import components

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Grouped(Estimates):
    @property
    def components(self) -> pd.Series:
        """The standard deviations and correlations of the random effects, such as `sd(Intercept | subject)`."""
        return pd.Series(components.component_values(self._results), name="estimate")

    @property
    def singular(self) -> bool:
        """Whether a variance is 0 or a correlation is 1 or -1. The fit is right, but a simpler one is as good."""
        return components.random_of(self._results).is_singular

    @property
    def icc(self) -> float:
        """The share of the unexplained variance, on the link scale, that lies between groups."""
        components.random_of(self._results)
        return self._shares.icc

    def _grouping(self, name: str | None) -> int:
        components.random_of(self._results)
        names = [groups.name for groups in self._model.groups]
        if name is None and len(names) == 1:
            return 0
        for i, own in enumerate(names):
            if isinstance(name, str) and (own == name or sorted(own.split(":")) == sorted(name.split(":"))):
                return i
        lead = "Name a grouping." if name is None else f"The model has no random effects by {name!r}."
        raise FormulaError(f"{lead} {suggestion(name, names, 'groupings')}")

    def random_effects(self, group: str | None = None, *, se: bool = False) -> pd.DataFrame:
        """The modes of the effects, with a row for each level of `group` and a column for each effect.

        `se=True` adds their standard errors given the fixed effects, in columns such as `se(Intercept)`.
        """
        groups = self._model.groups[i := self._grouping(group)]
        modes, errors = components.modes(self._results, i)
        names = groups.names + [f"se({name})" for name in groups.names] * se
        index, meaning = pd.Index(groups.levels, name=groups.name), self._model.meanings.get(groups.name)
        if meaning and meaning.kind == "numbers":  # so that it joins the user's own table
            index = pd.to_numeric(index)
        return pd.DataFrame(np.hstack([modes, errors]) if se else modes, index, names)

    def plot_random_effects(self, group: str | None = None, *, level: float = 0.95, ax: Axes | None = None) -> Figure:
        """Each level's effects with their intervals, in order of size: of all groupings, or of the one named."""
        from deviance.present.plots.random_effects import random_effects_figure

        components.random_of(self._results)
        return random_effects_figure(self._results, None if group is None else [self._grouping(group)], level, ax)[0]
