"""Each function turns a saved model of one format version into the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.formula.memory import LITERAL
from deviance.storage.matrices import matrix_from, sparse_entry


def to_version_2(model: dict[str, Any]) -> dict[str, Any]:
    """A model of version 1 predicts as it did then.

    It does not say what its columns held, so new rows are taken as they come. Its exposure is only an offset of the
    mean, its comparisons are literal, and its new responses have Pearson's dispersion. Its clustered
    errors keep the model's own degrees of freedom.
    """
    profiled, statistics = {entry["name"] for entry in model["profiled"]}, model["statistics"]
    learned = {name: value for name, value in model["response"]["learned"].items() if name not in profiled}
    robust = model["robust_covariance"]
    return {
        **model,
        "columns": [],
        "groupings": [],
        "formulas": {source: {**formula, "random": []} for source, formula in model["formulas"].items()},
        "summary": {**model["summary"], "components": []},
        "variation": None,
        "typical": None,
        "robust": robust and {"kind": "HC0", "covariance": robust, "df": None, "coefficient_df": None},
        "variance_shares": None,
        "from_matrix": _is_from_matrix(model),
        "exposure": None,
        "learned": {**model["learned"], LITERAL: True},
        "response": {**model["response"], "learned": learned},
        "family": {**model["family"], "values": None},
        "statistics": {**statistics, "response_dispersion": statistics["dispersion"]},
        "solution": _solution_to_version_2(model["solution"]),
    }


def _is_from_matrix(model: dict[str, Any]) -> bool:
    """The columns of a matrix were always called x0, x1, ..."""
    formula, *others = model["formulas"].values()
    is_plain = not others and not any("levels" in variable for variable in formula["variables"])
    return is_plain and all(term["variables"] == [f"x{j}"] for j, term in enumerate(formula["terms"]))


def _solution_to_version_2(entry: dict[str, Any]) -> dict[str, Any]:
    limit = entry["limit"] and _limit_to_version_2(entry["limit"])
    kept = {name: value for name, value in entry.items() if name != "objective"}
    return {
        **kept,
        "criterion": entry["objective"],
        "edf": None,
        "limit": limit,
        "random_effects": None,
        "smoothing": None,
    }


def _limit_to_version_2(entry: dict[str, Any]) -> dict[str, Any]:
    """Version 1 tried its first 20 other directions, each 1,000 times as long as the blend."""
    null, inside = matrix_from(entry["flat_directions"]), np.array(entry["blend"], dtype=float)
    others = np.linalg.lstsq(null, matrix_from(entry["other_directions"])[:, :20])[0].T
    rays, exact = inside + 1e3 * np.abs(inside).max() * others, slice(entry["exact_directions"])
    return {
        "signs": entry["signs"],
        "flat_directions": sparse_entry(null[:, exact]),
        "blend": inside[exact].tolist(),
        "rays": sparse_entry(rays[:, exact]),
    }
