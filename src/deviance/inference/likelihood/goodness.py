"""How well a model fits: the null model, information criteria and R²."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Mask
from deviance.errors import ConvergenceError
from deviance.inference.fitted import Fitted
from deviance.inference.results import Results
from deviance.inference.solution import Solution


def aic(loglik: float, k: float) -> float:
    return 2 * k - 2 * loglik


def aicc(loglik: float, k: float, n: float) -> float:
    return aic(loglik, k) + (2 * k * (k + 1) / (n - k - 1) if n > k + 1 else np.inf)


def bic(loglik: float, k: float, n: float) -> float:
    return float(k * np.log(n) - 2 * loglik)


class Null(Protocol):
    """The statistics of the null model."""

    @property
    def deviance(self) -> float: ...

    @property
    def loglik(self) -> float: ...

    @property
    def df_residual(self) -> int: ...


class NullModel:
    """Only the intercepts and the offsets, on the fit's own rows."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, model = fitted, fitted.model
        self.free: Mask = np.zeros(len(model.names), dtype=bool)
        self._spread = self.free.copy()
        for predictor, coding, at in zip(model.predictors, model.codings, model.slices, strict=True):
            self.free[at][:1] = coding is None or coding.has_intercept
            self._spread[at] = predictor.spread

    @cached_property
    def solution(self) -> Solution | None:
        """None where it gives no valid means, as under the inverse link without an intercept."""
        try:
            return self._fitted.restricted(self.free)
        except ConvergenceError:
            return None

    @cached_property
    def deviance(self) -> float:
        """Theta and its like keep the fit's values, so that the two deviances are on one scale."""
        if not self._spread.any():
            return self.solution.deviance if self.solution else np.nan
        try:
            return self._fitted.with_spread_held(self.free & ~self._spread).deviance
        except ConvergenceError:
            return np.nan

    @property
    def loglik(self) -> float:
        return self.solution.loglik if self.solution and self._fitted.specification.sampling_weights is None else np.nan

    @property
    def df_residual(self) -> int:
        return self._fitted.cases.nobs - int(np.count_nonzero(self.free & self._fitted.model.is_coefficient))


def deviance_explained(fitted: Results, null: Null) -> float:
    return 1 - fitted.deviance / null.deviance if null.deviance > 0 else np.nan


def adjusted_r_squared(fitted: Results, null: Null) -> float:
    if not fitted.df_residual:
        return np.nan
    return 1 - (1 - deviance_explained(fitted, null)) * null.df_residual / fitted.df_residual


def r_squared(fitted: Results, null: Null) -> dict[str, float]:
    """Those that compare likelihoods need probabilities: a density has units, and can exceed 1."""
    mcfadden = cox_snell = nagelkerke = np.nan
    if fitted.family.discrete and fitted.family.has_likelihood and null.loglik < -1e-12:
        n = fitted.nobs
        mcfadden = 1 - fitted.loglik / null.loglik
        cox_snell = -np.expm1(2 * (null.loglik - fitted.loglik) / n)
        nagelkerke = cox_snell / -np.expm1(2 * null.loglik / n)
    return {
        "deviance": deviance_explained(fitted, null),
        **({"adjusted": adjusted_r_squared(fitted, null)} if fitted.family.is_quadratic else {}),
        "mcfadden": mcfadden,
        "cox_snell": cox_snell,
        "nagelkerke": nagelkerke,
    }
