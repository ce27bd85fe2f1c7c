"""The predict command: a file's rows, with a saved model's predictions beside them."""

from __future__ import annotations

import sys
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

import deviance as dv
from deviance.cli.output import note, require_apart
from deviance.data.files import Source, read_file
from deviance.data.files.source import expand, format_of
from deviance.data.files.writing import replacing
from deviance.errors import DataError, counted


def predict(model: str, source: Source, out: str | None, intervals: str | None, level: float, scale: str) -> None:
    require_apart([model, *expand(source.path)], out)
    if out and format_of(out) == "workbook":
        raise DataError(f"Cannot write {out}: predictions go to a .csv file, which Excel opens, or a .parquet file.")
    fit, table = dv.load(model), read_file(source)
    predicted = predictions(fit, table, intervals, level, scale)
    for name, values in predicted.items():
        while name in table.column_names:
            name += "_"
        table = table.append_column(name, pa.array(values, from_pandas=True))
    if blank := int(predicted.isna().all(axis=1).sum()):
        note(
            f"There is no prediction for {counted(blank, 'row')} of {len(predicted):,}, as when a predictor is missing."
        )
    _write(table, out)


def predictions(fit: dv.Fit, table: Any, intervals: str | None, level: float, scale: str) -> pd.DataFrame:
    if intervals:
        found = fit.intervals(table, kind=intervals, level=level, scale=scale).rename(columns={"estimate": "predicted"})
        if found.index.nlevels == 1:
            return found
        levels = found.index.unique(-1)  # each row of the table has a row here for each category
        return pd.concat([found.xs(level, level=-1).add_suffix(f" {level}") for level in levels], axis=1)
    found = fit.predict(table, scale)
    return found.to_frame("predicted") if found.ndim == 1 else found.add_prefix("predicted ")


def _write(table: Any, out: str | None) -> None:
    if not out:
        csv.write_csv(_for_spreadsheets(table), sys.stdout.buffer)
        return
    with replacing(out) as draft:
        if format_of(out) == "parquet":
            parquet.write_table(table, draft)
        else:
            with pa.output_stream(draft) as stream:  # compressed, if its name says so
                stream.write("\ufeff".encode())  # without this mark Excel misreads accents
                csv.write_csv(_for_spreadsheets(table), stream)
    note(f"Wrote {counted(table.num_rows, 'row')} to {out}.")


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
