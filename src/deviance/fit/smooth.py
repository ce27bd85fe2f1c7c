"""Smooth terms."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from deviance.fit.grouped import Grouped
from deviance.model.new_rows import new_columns
from deviance.present.noted import frame


class Smooths(Grouped):
    @property
    def smooths(self) -> pd.DataFrame:
        """For each smooth term its effective degrees of freedom, `edf`, and the test that it is zero everywhere."""
        from deviance.inference.smooths import smooth_tests

        found = smooth_tests(self._results)
        values = np.reshape([(own.edf, own.test.statistic, own.test.pvalue) for own in found.values()], (-1, 3))
        return frame(values, pd.Index(list(found), dtype=object, name="term"), ("edf", "statistic", "pvalue"))

    def partial(self, term: str, data: Any = None, level: float = 0.95) -> pd.DataFrame:
        """A smooth's own part of the linear predictor, centred, with `estimate`, `se`, `lower` and `upper`.

        `term` is as in `smooths`, such as "s(x)". `data` needs only its columns, and is by default the fitted rows.
        """
        from deviance.inference.smooths import find_smooth, own_columns, partial_values

        smooth = find_smooth(self._model, term)
        if data is None:
            index, rows = self._fitted.cases.index, self._fitted.solution.source
            columns = rows.collect(lambda block: own_columns(self._model, smooth, block))
        else:
            index, columns = new_columns(self._model, smooth, data)
        return frame(
            partial_values(self._results, smooth, columns, level), index.view(), ("estimate", "se", "lower", "upper")
        )
