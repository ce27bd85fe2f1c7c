"""One column of any library becomes numbers or a factor, without a copy where that is possible."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from deviance.data.columns import LOGICAL_LEVELS, Column, Factor, concatenated, label, logical, text_factor
from deviance.errors import DataError

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def library_of(thing: object) -> str:
    """The package that an object's class comes from, found without importing anything."""
    return type(thing).__module__.partition(".")[0]


def to_column(values: Any, name: str) -> Column:
    """Convert a Series, an Arrow array, a NumPy array or a list."""
    if type(values) is np.ndarray and values.ndim == 1:
        return _from_numpy(values, name)
    if isinstance(values, pd.Categorical):
        return _declared(values.codes, labels_in(values.categories), name)
    if isinstance(values, Factor):
        return values
    if isinstance(values, pd.Series | pd.Index):
        return to_column(values.values if isinstance(values.dtype, np.dtype) else values.array, name)
    if library_of(values) == "polars":
        return _from_polars(values, name)
    if library_of(values) == "pyarrow":
        return _from_arrow(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension(values, name)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # None where it is masked
    array = values if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
    if array.ndim != 1:
        raise DataError(f"{name!r} must hold one value for each row, but its shape is {array.shape}.")
    return _from_numpy(array, name)


def _from_numpy(array: Any, name: str) -> Column:
    match array.dtype.kind:
        case "f" | "i" | "u":
            return np.ascontiguousarray(array, dtype=np.float64)
        case "b":
            return Factor(array.astype(np.int8), LOGICAL_LEVELS, "logical")
        case "M" | "m":  # one unit for dates and times, since one library's date is another's midnight
            elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
            return np.asarray(elapsed / np.timedelta64(1, "D"))
        case "U" | "T" | "S":
            return _text(array.astype(str).astype(object) if array.dtype.kind == "S" else array.astype(object))
        case "O":
            return _from_objects(array, name)
    raise DataError(f"Column {name!r} holds {array.dtype} values. A model needs real numbers, text or booleans.")


def _from_objects(array: Any, name: str) -> Column:
    absent = pd.isna(array)
    kind = pd.api.types.infer_dtype(array[~absent])
    if kind in _NUMBERS:
        return np.asarray(np.where(absent, np.nan, array), dtype=np.float64)
    if kind == "boolean":
        return logical(np.where(absent, False, array), absent)
    if kind in ("date", "datetime"):
        return _from_extension(pd.to_datetime(array, utc=True).array, name)
    try:
        return _text(array)
    except TypeError:
        raise DataError(f"Column {name!r} holds lists or other containers, not single values.") from None


def _from_extension(array: Any, name: str) -> Column:
    if isinstance(array.dtype, pd.ArrowDtype):
        return _from_arrow(array.__arrow_array__(), name)
    match array.dtype.kind:
        case "f" | "i" | "u":
            return np.ascontiguousarray(array.to_numpy(dtype=np.float64, na_value=np.nan))
        case "b":
            return logical(array.to_numpy(dtype=bool, na_value=False), array.isna())
        case "M":
            return _from_numpy(array.to_numpy(dtype="datetime64[us]"), name)
    return _text(array) if isinstance(array.dtype, pd.StringDtype) else _from_numpy(np.asarray(array), name)


def _from_arrow(array: Any, name: str) -> Column:
    import pyarrow as pa

    kind = array.type
    if pa.types.is_dictionary(kind):
        chunks = (array.chunks if isinstance(array, pa.ChunkedArray) else [array]) or [pa.array([], kind)]
        parts = [_declared(_codes_of(chunk.indices), chunk.dictionary.to_pylist(), name) for chunk in chunks]
        return concatenated(parts, name) if parts[1:] else parts[0]
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return _text(pd.arrays.ArrowExtensionArray(array.cast(pa.large_string())))
    return _from_numpy(array.to_numpy(zero_copy_only=False), name)


def _codes_of(indices: Any) -> Any:
    is_plain = not indices.null_count and str(indices.type).startswith("int")
    return (indices if is_plain else indices.cast("int32").fill_null(-1)).to_numpy()


def _from_polars(series: Any, name: str) -> Column:
    column = _from_arrow(series.to_arrow(), name)
    if isinstance(column, Factor) and series.dtype.base_type().__name__ == "Categorical":
        return text_factor(column.codes, column.levels)  # in Polars only an Enum has an order of its own
    return column


def holds_times(values: Any) -> bool:
    """Whether `to_column` turns these dates, times or durations into days."""
    kind = getattr(values, "dtype", None) or getattr(values, "type", "")
    if hasattr(kind, "kind"):
        return kind.kind in "mM"
    return str(kind).lower().startswith(("date", "timestamp", "duration"))


def labels_in(index: pd.Index) -> list[Any]:
    """pandas hands over Arrow's strings slowly, one by one."""
    if isinstance(values := index.values, pd.arrays.ArrowStringArray):
        return list(values.__arrow_array__().to_pylist())
    return list(index)


def _text(values: Any) -> Factor:
    codes, distinct = pd.factorize(values)
    return text_factor(codes, distinct.tolist())


def _declared(codes: Any, categories: list[Any], name: str) -> Factor:
    levels = tuple(map(label, categories))
    if len(set(levels)) < len(levels):
        raise DataError(f"Column {name!r} has different categories that are written alike. Rename or merge them.")
    return Factor(codes, levels)
