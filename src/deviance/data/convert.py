"""The one way from a column of any library to numbers or a factor, without a copy where that is possible.

Dates are days since 1970, and durations and times of day are days. A type that is not listed here is refused.
"""

from __future__ import annotations

import datetime
import re
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import types

from deviance.arrays import Array
from deviance.data.columns import Column, Factor, TypedNumbers, concatenated, logical, text_factor
from deviance.data.levels import ERROR_CELL, EXACT_UP_TO, LOGICAL_LEVELS, label
from deviance.errors import DataError, listed

_DAY = np.timedelta64(1, "D")
_IS_ERROR = re.compile(ERROR_CELL).fullmatch
# A Python object is of the first of these kinds that fits it.
_KINDS: dict[str, Any] = {
    "text": str | bytes | UUID,
    "booleans": bool | np.bool_,
    "dates": datetime.date | np.datetime64,
    "durations": datetime.timedelta | np.timedelta64 | datetime.time,
    "numbers": Real | Decimal,
}
_ARROW_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_ARROW_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def library_of(thing: object) -> str:
    """The package that an object's class comes from, found without importing anything."""
    return type(thing).__module__.partition(".")[0]


def to_column(values: Any, name: str) -> Column:
    """Convert a Series, an Arrow array, a NumPy array or a list."""
    if type(values) is np.ndarray and values.ndim == 1:
        return _from_numpy(values, name)
    if isinstance(values, pd.Series | pd.Index):
        return to_column(values.values if isinstance(values.dtype, np.dtype) else values.array, name)
    if isinstance(values, pd.Categorical):
        return _declared(values.codes, labels_in(values.categories), bool(values.ordered), name)
    if isinstance(values, Factor | TypedNumbers):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(values, name)
    if library_of(values) == "polars":
        return _from_polars(values, name)
    refuse_dask(values, name)
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return _from_extension(values, name)
    if isinstance(values, np.ma.MaskedArray):
        values = [None if cell is np.ma.masked else cell for cell in values]
    array = np.asarray(values) if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
    if array.ndim != 1:
        raise DataError(f"{name!r} must hold one value for each row, but its shape is {array.shape}.")
    return _from_numpy(array, name)


def labels_in(index: pd.Index) -> list[Any]:
    """pandas hands over Arrow's strings one by one, which is slow for a factor of many levels."""
    return list(pa.array(index.array).to_pylist() if isinstance(index.dtype, pd.StringDtype) else index)


def refuse_dask(values: Any, name: str) -> None:
    if library_of(values) in ("dask", "dask_expr"):
        raise DataError(
            f"{name!r} is a Dask collection by itself, and Dask does not promise that its rows come in the order of "
            "the others. Hand glm() one Dask DataFrame that has all the columns, or call dask.compute() on all at once."
        )


def _refusal(name: str, found: object) -> DataError:
    return DataError(
        f"Column {name!r} holds {found}, which a model cannot use. Convert it to single values of one kind: real "
        "numbers, dates, durations, booleans, or text or categories if it is a factor."
    )


def _from_numpy(array: Any, name: str) -> Column:
    match array.dtype.kind:
        case "f":
            return np.ascontiguousarray(array, dtype=np.float64)
        case "i" | "u":
            return _integers(array)
        case "b":
            return Factor(array.astype(np.int8), LOGICAL_LEVELS, "logical")
        case "M":  # one unit for dates and times, since one library's date is another's midnight
            return TypedNumbers.of((array - np.datetime64(0, "s")) / _DAY, "dates")
        case "m" if np.datetime_data(array.dtype)[0] not in ("Y", "M"):
            return TypedNumbers.of(array / _DAY, "durations")
        case "U" | "T" | "S":
            return _text(array.astype(object), name)
        case "O":
            return _from_objects(array, name)
    raise _refusal(name, f"{array.dtype} values")


def _integers(whole: Any, absent: Any = None) -> Array:
    """`whole` is an array of NumPy's or Python's integers, with any value where it is `absent`."""
    values = np.ascontiguousarray(whole, dtype=np.float64)
    is_large = whole.itemsize > 4 and len(whole) and max(values.max(), -values.min()) >= EXACT_UP_TO
    if absent is not None:
        values[absent] = np.nan
    return TypedNumbers.of(values, exact=whole) if is_large else values


def _from_objects(array: Any, name: str) -> Column:
    if pd.api.types.infer_dtype(array) == "string":
        return _text(array, name)
    absent = pd.isna(array)
    classes = set(map(type, array[~absent]))
    kinds = {next((kind for kind, known in _KINDS.items() if issubclass(of, known)), of.__name__) for of in classes}
    if kinds == {"booleans"}:
        return logical(np.where(absent, False, array), absent)
    if kinds <= {"numbers", "booleans"}:
        return _from_number_objects(np.where(absent, 0, array), absent)
    if kinds <= {"text", "numbers", "booleans"}:  # labels, or numbers that stray text has spoilt
        is_error = np.array([isinstance(cell, str) and bool(_IS_ERROR(cell)) for cell in array])
        return _from_objects(np.where(is_error, np.nan, array), name) if is_error.any() else _text(array, name)
    if kinds in ({"dates"}, {"durations"}):
        codes, distinct = pd.factorize(array)
        if kinds == {"dates"}:
            return _from_numpy(np.array([*map(_instant, distinct), None], "datetime64[us]")[codes], name)
        spans = [str(cell.replace(tzinfo=None)) if isinstance(cell, datetime.time) else cell for cell in distinct]
        return _from_numpy(pd.to_timedelta([*spans, None]).to_numpy()[codes], name)
    raise _refusal(name, listed(sorted(kind if kind in _KINDS else f"{kind} objects" for kind in kinds)))


def _from_number_objects(cells: Any, absent: Any) -> Array:
    values = np.where(absent, np.nan, cells.astype(np.float64))
    large = np.abs(values) >= EXACT_UP_TO
    are_exact = large.any() and not any(isinstance(cell, float | np.floating) for cell in cells[large])
    if are_exact and np.isfinite(values[large]).all() and all(cell == int(cell) for cell in cells):
        return _integers(np.array(list(map(int, cells)), dtype=object), absent)
    return values


def _instant(cell: Any) -> Any:
    """In UTC and without its zone, for NumPy, whose dates reach further than pandas' nanoseconds."""
    return cell.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(cell, "tzinfo", None) else cell


def _from_extension(array: Any, name: str) -> Column:
    if isinstance(array.dtype, pd.ArrowDtype):
        return from_arrow(pa.array(array), name)
    if isinstance(array.dtype, pd.StringDtype):
        return _text(array, name)
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        array = array.tz_convert(None)
    if isinstance(array, pd.arrays.IntegerArray):
        return _integers(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())
    if isinstance(array, pd.arrays.FloatingArray):
        return np.ascontiguousarray(array.to_numpy(np.float64, na_value=np.nan))
    if isinstance(array, pd.arrays.BooleanArray):
        return logical(array.to_numpy(bool, na_value=False), array.isna())
    return _from_numpy(np.asarray(array), name)


def from_arrow(array: Any, name: str, is_declared: bool = False) -> Column:
    """A dictionary is only an encoding, unless it is ordered or its table says that it `is_declared` as categories."""
    kind = array.type
    if types.is_dictionary(kind) and (kind.ordered or is_declared or is_arrow_text(kind.value_type)):
        chunks = (array.chunks if isinstance(array, pa.ChunkedArray) else [array]) or [pa.array([], kind)]
        parts = [_from_dictionary(chunk, kind.ordered or is_declared, name) for chunk in chunks]
        return concatenated(parts, name) if parts[1:] else parts[0]
    if types.is_dictionary(kind):
        return from_arrow(array.cast(kind.value_type), name)
    if is_arrow_text(kind):
        plain = array.cast(pa.large_string() if kind in _ARROW_TEXT else pa.large_binary())
        return _text(pd.arrays.ArrowExtensionArray(plain), name)
    if types.is_integer(kind) and array.null_count:
        return _integers(array.fill_null(0).to_numpy(), np.asarray(array.is_null()))
    if types.is_interval(kind):
        return _from_intervals(array.to_pylist(), name)
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return to_column(array.to_pylist(), name)
    if isinstance(kind, pa.BaseExtensionType) or types.is_nested(kind):
        raise _refusal(name, f"{kind} values")
    return _from_numpy(array.to_numpy(zero_copy_only=False), name)


def is_arrow_text(kind: Any) -> bool:
    return kind in _ARROW_TEXT or kind in _ARROW_BYTES


def _from_dictionary(chunk: Any, is_declared: bool, name: str) -> Factor:
    is_plain = not chunk.indices.null_count and types.is_signed_integer(chunk.indices.type)
    codes = (chunk.indices if is_plain else chunk.indices.cast("int32").fill_null(-1)).to_numpy()
    values = chunk.dictionary.to_pylist()
    if is_declared:
        return _declared(codes, values, chunk.type.ordered, name)
    return _encoded_text(codes, values, name)


def _from_intervals(spans: list[Any], name: str) -> Array:
    if any(span and span.months for span in spans):
        raise DataError(f"Column {name!r} holds intervals of months or years, whose lengths vary. Give them in days.")
    days = [np.nan if span is None else span.days + span.nanoseconds / 86_400e9 for span in spans]
    return TypedNumbers.of(np.array(days, dtype=float), "durations")


def _from_polars(series: Any, name: str) -> Column:
    kind = series.dtype.base_type().__name__
    if kind in ("Object", "Int128", "UInt128"):  # which Arrow lacks
        return to_column(series.to_list(), name)
    return from_arrow(series.to_arrow(), name, is_declared=kind == "Enum")


def _level(value: Any, name: str) -> str:
    """A null gets the name of an error cell, which is no level either."""
    try:
        return "#N/A" if value is None else value.decode() if isinstance(value, bytes) else label(value)
    except UnicodeDecodeError:
        raise _refusal(name, "bytes that are not UTF-8 text") from None


def _without_errors(factor: Factor) -> Factor:
    return factor.recoded([level for level in factor.levels if level[:1] not in "#E<" or not _IS_ERROR(level)])


def _text(values: Any, name: str) -> Factor:
    codes, distinct = pd.factorize(values)
    return _encoded_text(codes, distinct.tolist(), name)


def _encoded_text(codes: Any, values: list[Any], name: str) -> Factor:
    return _without_errors(text_factor(codes, [_level(value, name) for value in values]))


def _declared(codes: Any, categories: list[Any], is_ordered: bool, name: str) -> Factor:
    levels = categories if set(map(type, categories)) == {str} else [_level(value, name) for value in categories]
    factor = Factor(codes, tuple(levels), "declared", is_ordered)
    if len(set(levels)) < len(categories):
        if len({type(value) for value in categories if value is not None}) > 1:  # such as 1 and "1"
            raise DataError(f"Column {name!r} has different categories that are written alike. Rename or merge them.")
        factor = factor.recoded(list(dict.fromkeys(levels)))
    return _without_errors(factor)
