"""Checks, equations, sentences, plots and the report."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from deviance.errors import DataError
from deviance.fit.questions import Questions
from deviance.inference.mixed.components import component_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from deviance.present.checks import Checks
    from deviance.present.equation import Equation
    from deviance.present.sentences import Description


class Explanations(Questions):
    def check(self, group: str | None = None, time: str | None = None) -> Checks:
        """Test each assumption, and say how large any fault is, what it does, and how to mend it.

        Independence is checked only if `group` names a column of subjects or sites, or `time` one of times.
        """
        from deviance.diagnostics.checking import run_checks
        from deviance.present.checks import Checks

        with self._fitted.cases.checksums.verified():
            return Checks(*run_checks(self._fitted, self._findings, group, time))

    def without(self, rows: int | Sequence[int]) -> Self:
        """Fit again without some rows, given by their positions in the table, counted from 0."""
        from deviance.diagnostics.evidence import frequencies_keeping

        kept, positions = np.ones(self._fitted.cases.table.n_rows, dtype=bool), np.atleast_1d(rows)
        if positions.size and (positions.dtype.kind not in "iu" or positions.min() < 0 or positions.max() >= len(kept)):
            raise DataError(f"The rows must be positions from 0 to {len(kept) - 1:,}, not {rows!r}.")
        kept[positions.astype(int)] = False
        return self.update(frequencies=frequencies_keeping(self._fitted, kept))

    def equation(self, estimates: bool = False) -> Equation:
        """The distribution, the link and the linear predictor, with symbols or with the `estimates`."""
        from deviance.present.equation import equation_of

        parameters = dict(self.family_params)
        if self.family.dispersion is None:
            parameters["dispersion"] = self.dispersion
        return equation_of(
            self._model,
            self._results.estimate.coefficients,
            parameters=parameters,
            numeric=estimates,
            is_weighted=self._results.specification.weights is not None,
            components=component_values(self._results) if self._model.groups else None,
        )

    def describe(self, level: float = 0.95) -> Description:
        """A `methods` and a `results` paragraph, with the effects in the response's own terms."""
        from deviance.present.description import describe

        return describe(self._fitted, self._null, self._findings, level, self._shares if self._model.groups else None)

    def plot(self, which: str | None = None, ax: Axes | None = None) -> Figure:
        """Four diagnostic panels, or the one that `which` names: "qq", "residuals", "influence" or "agreement".

        The last is a rootogram for counts, a calibration curve for chances, and otherwise observed against fitted.
        """
        from deviance.present.plots.residuals import diagnostic_figure

        return diagnostic_figure(self._fitted, which, ax)[0]

    def plot_effects(
        self, variable: str | None = None, by: str | None = None, *, level: float = 0.95, ax: Axes | None = None
    ) -> Figure:
        """The data with the fitted mean and its band, along each variable or the one named, with a curve a group.

        The name of a smooth, such as "te(a,b)", gives that term by itself, on the scale of the link.
        """
        from deviance.inference.smooths import smooth_named
        from deviance.present.plots.effects import effects_figure
        from deviance.present.plots.smooths import smooth_figure

        if by is None and (smooth := smooth_named(self._model, variable)):
            return smooth_figure(self._fitted, smooth, level, ax)
        return effects_figure(self._fitted, variable, by, level, ax)[0]

    def plot_coefficients(
        self, *, level: float = 0.95, exponentiate: bool | None = None, ax: Axes | None = None
    ) -> Figure:
        """The coefficients with Wald intervals; by default as ratios under a log or logit link."""
        from deviance.present.description import wald_estimates
        from deviance.present.plots.coefficients import coefficient_figure

        return coefficient_figure(self._model, wald_estimates(self._results, level), exponentiate, ax)[0]

    def report(
        self, path: str | os.PathLike[str], *, group: str | None = None, time: str | None = None, rows: bool = False
    ) -> Path:
        """Write one HTML file that works offline. `group` and `time` are as in `check`; `rows` adds the data."""
        from deviance.present.report import report_of

        checks = self.check(group, time)
        page = report_of(self._fitted, self.summary(), checks, self.equation(), self.describe(), rows)
        return page.write(path, self._fitted.cases.table.paths)
