"""One schema for several files whose columns have types of their own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from deviance.data import marks
from deviance.data.files.source import require_same_columns
from deviance.errors import DataError


def common_schema(schemas: Mapping[str, Any]) -> Any:
    """`schemas` are those of each file, by its path. Gives the one that can hold them all."""
    schemas = {path: marks.with_library_marks(schema) for path, schema in schemas.items()}
    everywhere = set.intersection(*(set(schema.names) for schema in schemas.values()))
    schemas = {path: _plain(schema, everywhere) for path, schema in schemas.items()}
    require_same_columns({path: schema.names for path, schema in schemas.items()})
    (first, common), *others = schemas.items()
    for path, schema in others:
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as fault:
            raise DataError(f"The columns of {path} and {first} are of different types: {fault}.") from None
    return common


def _plain(schema: Any, everywhere: set[str]) -> Any:
    """Without dictionaries that are only encodings, or row names that some of the files lack."""
    declared, row_names = (marks.marked_with(schema, mark) for mark in (marks.DECLARED, marks.ROW_NAMES))

    def decoded(field: Any) -> Any:
        is_encoding = pa.types.is_dictionary(field.type) and not (field.type.ordered or field.name in declared)
        return field.with_type(field.type.value_type) if is_encoding else field

    kept = [field for field in schema if field.name in everywhere or field.name not in row_names]
    return pa.schema(map(decoded, kept), schema.metadata if len(kept) == len(schema) else None)
