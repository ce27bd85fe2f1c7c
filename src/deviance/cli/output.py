"""Results for people and for other programs."""

from __future__ import annotations

import json
from math import isfinite, isnan
from typing import Any

import numpy as np
import pandas as pd

from deviance.data.levels import label
from deviance.present.text import aligned, number, pvalue, wrapped


def shown(table: pd.DataFrame) -> str:
    """Every row and column, with the table's notes."""

    def cell(name: str, value: float) -> str:
        if name == "pvalue" or isnan(value):
            return pvalue(value)
        if name in ("df", "n_params") and float(value).is_integer():
            return f"{value:.0f}"
        if name in ("partial_eta_squared", "probability", "weight", "relative_likelihood"):
            return f"{value:.3f}"
        return number(value) if name in ("estimate", "se", "lower", "upper", "sum_squares") else f"{value:.2f}"

    rows = [[_label(key), *(cell(name, value) for name, value in row.items())] for key, row in table.iterrows()]
    notes = [wrapped(text, "- ") for text in getattr(table, "notes", ())]
    return "\n".join([*aligned([["", *table.columns], *rows]), *notes])


def _label(key: Any) -> str:
    return ", ".join(map(label, key if isinstance(key, tuple) else [key]))


def print_json(results: dict[str, Any]) -> None:
    print(json.dumps(_valid(results), indent=2, allow_nan=False))


def _valid(value: Any) -> Any:
    """JSON has no NaN or infinity: they become null and the texts "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    if isinstance(value, dict | pd.Series):
        return {_label(key): _valid(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value
