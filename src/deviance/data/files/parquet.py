"""Parquet files, read by PyArrow: unlike DuckDB, it keeps the order of categories, which decides baselines."""

from __future__ import annotations

import os
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deviance.data.files.source import blaming, require_same_columns
from deviance.errors import DataError


def read_parquet(paths: list[str]) -> Any:
    tables = {}
    for path in paths:
        with blaming(path, pa.ArrowException), pq.ParquetFile(os.path.abspath(path)) as file:
            tables[path] = file.read()
    require_same_columns({path: table.column_names for path, table in tables.items()})
    first = tables[paths[0]]
    for path in paths[1:]:
        try:
            pa.unify_schemas([first.schema, tables[path].schema], promote_options="permissive")
        except pa.ArrowException as fault:
            raise DataError(f"The columns of {path} and {paths[0]} are of different types: {fault}.") from None
    return as_written(pa.concat_tables(tables.values(), promote_options="permissive") if paths[1:] else first)


def as_written(table: Any) -> Any:
    """Give columns the meaning that they had in pandas or Polars, where Parquet's own types lose it."""
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    categorical = {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
    for j, field in enumerate(table.schema):
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):  # these have no order
            table = table.set_column(j, field.name, table[j].cast(pa.large_string()))
        elif field.name in categorical and not pa.types.is_dictionary(field.type):  # categories that are numbers
            levels = pc.unique(table[j]).drop_null().sort()
            codes = pc.index_in(table[j], levels).combine_chunks()
            table = table.set_column(j, field.name, pa.DictionaryArray.from_arrays(codes, levels))
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
