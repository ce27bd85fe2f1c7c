"""Matrices as entries of a saved model."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.arrays import Array


def matrix_entry(matrix: Array) -> dict[str, Any]:
    """The order in memory is kept, since it decides how sums are rounded."""
    return {"shape": matrix.shape, "by": "columns" if np.isfortran(matrix) else "rows", "values": matrix.ravel("A")}


def matrix_from(entry: dict[str, Any]) -> Array:
    order: Any = "F" if entry["by"] == "columns" else "C"
    return np.array(entry["values"], dtype=float).reshape(entry["shape"], order=order)


def sparse_entry(matrix: Any) -> dict[str, Any]:
    from scipy.sparse import coo_array

    entries = coo_array(matrix)
    lists = {"rows": entries.row, "columns": entries.col, "values": entries.data}
    return {"shape": list(entries.shape)} | {name: values.tolist() for name, values in lists.items()}


def sparse_from(entry: dict[str, Any]) -> Any:
    from scipy.sparse import csr_array

    places = np.array(entry["rows"], dtype=int), np.array(entry["columns"], dtype=int)
    return csr_array((np.array(entry["values"], dtype=float), places), tuple(entry["shape"]))
