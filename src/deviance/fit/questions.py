"""Intervals, tests, residuals and effects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from deviance.errors import require_choice
from deviance.fit.base import Estimates
from deviance.inference import wald


class Questions(Estimates):
    def table(self, level: float = 0.95, exponentiate: bool = False, method: str = "wald") -> pd.DataFrame:
        """The coefficients with `estimate`, `se`, `statistic`, `pvalue`, `lower` and `upper`.

        `exponentiate` gives ratios, such as odds ratios; their `se` is by the delta method.
        """
        require_choice("method", method, ("wald",))
        lower, upper = (self._series(limit, "") for limit in wald.limits(self._fitted, level))
        table = pd.DataFrame(
            {
                "estimate": self.coef,
                "se": self.se,
                "statistic": self.statistic,
                "pvalue": self.pvalues,
                "lower": lower,
                "upper": upper,
            }
        )
        if exponentiate:
            with np.errstate(over="ignore"):
                table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
            table["se"] *= table["estimate"]
        return table

    def residuals(self, kind: str = "deviance") -> Any:
        """One for each row used. `kind` is "deviance", "pearson" or "response"."""
        from deviance.inference.residuals import residuals

        return self._by_row(residuals(self._fitted, kind), self._fitted.cases.index, kind)
