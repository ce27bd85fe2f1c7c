"""The codes that stand for missing values, in columns that have types."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data.files.source import Source


def without_codes(values: Any, source: Source) -> Any:
    """Numbers are matched by value, and text as it is written. The default, NA, is for text files alone."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    if kind in (pa.string(), pa.large_string()):
        codes = pa.array([word for word in source.missing if word != "NA"], kind)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        codes = pa.array(np.array(source.missing_codes, dtype=np.float32 if kind == pa.float32() else np.float64))
    else:
        return values
    if not len(codes):
        return values
    plain = values.cast(kind)
    if pa.types.is_decimal(kind):  # by way of text, which gives the nearest float
        plain = plain.cast(pa.string())
    return blanked(values, pc.is_in(plain.cast(codes.type, safe=False), codes))


def blanked(values: Any, rows: Any) -> Any:
    """Null in the `rows` of a mask. In older releases of PyArrow, `if_else` garbles a slice of text."""
    mask = np.asarray(rows)
    return values.take(pa.array(np.arange(len(values)), mask=mask)) if mask.any() else values
