"""Results for other programs to read."""

from __future__ import annotations

import json
from math import isfinite, isnan
from typing import Any

from deviance.fit import Fit

_BY_NAME = ("coef", "se", "statistic", "pvalues", "family_params", "r2")
_PLAIN = (
    *("formula", "link", "nobs", "df_residual", "n_params", "dispersion", "deviance", "null_deviance"),
    *("loglik", "aic", "aicc", "bic", "converged", "iterations", "aliased", "separated"),
)


def _valid(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null and the texts "inf" and "-inf"."""
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value


def as_json(fit: Fit) -> str:
    plain = {name: _valid(getattr(fit, name)) for name in _PLAIN}
    named = {name: {key: _valid(value) for key, value in getattr(fit, name).items()} for name in _BY_NAME}
    return json.dumps({"family": fit.family.name, **plain, **named}, indent=2, allow_nan=False)
