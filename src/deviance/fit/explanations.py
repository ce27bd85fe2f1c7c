"""Checks, equations, sentences, plots and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from deviance.errors import DataError
from deviance.fit.questions import Questions

if TYPE_CHECKING:
    from deviance.present.checks import Checks
    from deviance.present.equation import Equation


class Explanations(Questions):
    def check(self, group: str | None = None, time: str | None = None) -> Checks:
        """Test each assumption, and say how large any fault is, what it does, and how to mend it.

        Independence is checked only if `group` names a column of subjects or sites, or `time` one of times.
        """
        from deviance.diagnostics.checking import run_checks
        from deviance.present.checks import Checks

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
            self._fitted.estimate.coefficients,
            parameters=parameters,
            numeric=estimates,
            is_weighted=self._fitted.specification.weights is not None,
        )
