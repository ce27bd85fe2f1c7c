"""What an Arrow table's types cannot say about its columns. It is kept in the metadata of their fields."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# The column could be read in two ways. The value is the message for a model that uses it.
AMBIGUOUS = b"deviance.ambiguous"
# The column's dictionary lists categories in a chosen order, and is no mere encoding.
DECLARED = b"deviance.declared"
# The column names the rows, so a dot in a formula leaves it out.
ROW_NAMES = b"deviance.row_names"


def marked(field: Any, mark: bytes, value: str = "") -> Any:
    return field.with_metadata({**(field.metadata or {}), mark: value})


def marked_with(schema: Any, mark: bytes) -> dict[str, str]:
    """The value of a mark, by the name of each column that has it."""
    return {field.name: field.metadata[mark].decode() for field in schema if mark in (field.metadata or ())}


def with_library_marks(schema: Any) -> Any:
    """Mark what pandas or Polars has recorded of the columns' meanings."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    categorical = {column.get("field_name") for column in described if column["pandas_type"] == "categorical"}

    def with_marks(field: Any) -> Any:
        if field.name.startswith("__index_level_"):
            return marked(field, ROW_NAMES)
        is_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
        return marked(field, DECLARED) if is_enum or field.name in categorical else field

    return pa.schema(map(with_marks, schema), schema.metadata)


def as_dictionary(values: Any) -> Any:
    """Parquet stores categories that are numbers as plain numbers. They are taken in ascending order."""
    if pa.types.is_dictionary(values.type):
        return values
    levels = pc.unique(values).drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(values, levels).combine_chunks(), levels)
