"""Tables written to CSV or Parquet, piece by piece."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from deviance.data.files.source import format_of
from deviance.data.files.writing import replacing
from deviance.errors import DataError


def with_columns(table: Any, columns: pd.DataFrame) -> Any:
    """A name that the table already has gets an underscore."""
    for name, values in columns.items():
        while name in table.column_names:
            name += "_"
        table = table.append_column(name, pa.array(values, from_pandas=True))
    return table.replace_schema_metadata()


def write_tables(tables: Iterator[Any], out: str) -> None:
    """One table or more, of one schema. "-" is standard output."""
    if out == "-":
        _write_csv(tables, sys.stdout.buffer)
        return
    if format_of(out) == "workbook":
        raise DataError(f"Cannot write {out}. Name a .csv file, which Excel opens, or a .parquet file.")
    with replacing(out) as draft:
        if format_of(out) == "parquet":
            first = next(tables)
            with parquet.ParquetWriter(draft, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        else:
            with pa.output_stream(draft) as stream:  # compressed, if its name says so
                stream.write("\ufeff".encode())  # without this mark Excel misreads accents
                _write_csv(tables, stream)


def _write_csv(tables: Iterator[Any], stream: Any) -> None:
    for at, table in enumerate(tables):
        csv.write_csv(_for_spreadsheets(table), stream, csv.WriteOptions(include_header=not at))


def _for_spreadsheets(table: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

    def inert(values: Any) -> Any:
        values = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
        if pa.types.is_nested(values.type):
            values = pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
        if values.type not in (pa.string(), pa.large_string(), pa.string_view()):
            return values
        return pc.replace_substring_regex(values.cast(pa.large_string()), r"^(\s*[-=+@])", r"'\1")

    return pa.table(list(map(inert, table.columns)), inert(pa.array(table.column_names)).to_pylist())
