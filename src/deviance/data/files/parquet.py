"""Parquet files, read by PyArrow: unlike DuckDB, it keeps the order of categories, which decides baselines."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deviance.data.files.source import blaming, require_same_columns
from deviance.errors import DataError


def parquet_batches(paths: list[str], rows: int) -> Generator[Any, None, None]:
    """Tables of one schema; at least one, even if there are no rows."""
    schemas = {}
    for path in paths:
        with _opened(path) as file:
            schemas[path] = file.schema_arrow
    schema = require_same_schemas(schemas)
    for path in paths:
        with _opened(path) as file:
            batches = map(pa.table, file.iter_batches(rows)) if file.metadata.num_rows else [schema.empty_table()]
            for batch in batches:
                yield as_written(batch if batch.schema == schema else batch.select(schema.names).cast(schema))


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with (
        blaming(path, pa.ArrowException),
        pq.ParquetFile(os.path.abspath(path), buffer_size=2**20, pre_buffer=False) as file,
    ):
        yield file


def require_same_schemas(schemas: Mapping[str, Any]) -> Any:
    """`schemas` are those of each file, by its path. Gives the one that can hold them all."""
    require_same_columns({path: schema.names for path, schema in schemas.items()})
    (first, common), *others = schemas.items()
    for path, schema in others:
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as fault:
            raise DataError(f"The columns of {path} and {first} are of different types: {fault}.") from None
    return common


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
