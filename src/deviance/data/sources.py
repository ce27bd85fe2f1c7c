"""Whatever a user hands over as data becomes a `Table`."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deviance.data import partitions
from deviance.data.convert import library_of, refuse_dask
from deviance.data.files.source import Source
from deviance.data.table import ArrowTable, PandasTable, Table, require_same_order
from deviance.errors import DataError, listed


def as_table(data: Any, labels: Collection[str] = ()) -> Table:
    """`labels` are the columns that are known to hold text, however a file spells them."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return PandasTable(data)
    if isinstance(data, Mapping | pd.Series):
        return _from_mapping(dict(data))
    if isinstance(data, str | os.PathLike | Source):
        source = data if isinstance(data, Source) else Source(os.fspath(data))
        return partitions.from_files(replace(source, known_text=tuple(labels)))
    if is_records(data):
        return _from_records(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowTable(pa.table(data))
    if library_of(data) == "polars" and hasattr(data, "height"):
        return Table(data.clone(), data.columns, data.height)
    if (found := partitions.from_query(data)) is not None:
        return as_table(found)
    raise DataError(
        "The data must be a pandas, Polars, Arrow, DuckDB or Dask table, a dict of columns, a list of records or a "
        f"file's path, not {type(data).__name__}. For a matrix of predictors, use glm_arrays(X, y)."
    )


def is_records(data: Any) -> bool:
    """A list of dicts or named tuples, or a structured array."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) or hasattr(row, "_asdict") for row in data)


def _from_records(data: Any) -> Table:
    if isinstance(data, np.ndarray):
        return _from_mapping({name: data[name] for name in data.dtype.names or ()})
    rows: Sequence[Mapping[Any, Any]] = [row if isinstance(row, Mapping) else row._asdict() for row in data]
    names = list(dict.fromkeys(name for row in rows for name in row))
    return Table({name: [row.get(name) for row in rows] for name in names}, names, len(rows))


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    for name, values in data.items():
        refuse_dask(values, name)
    columns = {name: [values] if _is_single(values) else values for name, values in data.items()}
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        sizes = listed(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns must have equally many values, but {sizes}.")
    series = [(name, values) for name, values in columns.items() if isinstance(values, pd.Series)]
    for name, values in series[1:]:
        require_same_order(values, series[0][1].index, repr(name))
    return Table(columns, list(columns), next(iter(lengths.values()), 0))


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes | np.generic) or not hasattr(value, "__len__")
