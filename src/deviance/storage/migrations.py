"""Each function turns a saved model of one format version into the next."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.storage.matrices import matrix_from, sparse_entry


def to_version_2(model: dict[str, Any]) -> dict[str, Any]:
    """Version 1 does not say what its columns held, so new rows are taken as they come, as they were then."""
    family, solution = {**model["family"], "values": None}, _solution_to_version_2(model["solution"])
    return {**model, "columns": [], "family": family, "solution": solution}


def _solution_to_version_2(entry: dict[str, Any]) -> dict[str, Any]:
    limit = entry["limit"] and _limit_to_version_2(entry["limit"])
    kept = {name: value for name, value in entry.items() if name != "objective"}
    return {**kept, "criterion": entry["objective"], "edf": None, "limit": limit}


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
