"""A table of any library, seen as named columns that are converted when first used."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data import files
from deviance.data.columns import Column, label
from deviance.data.convert import holds_times, labels_in, library_of, to_column
from deviance.data.pandas_shortcuts import Snapshot
from deviance.errors import DataError, listed, suggestion

# Shorter columns are copied. Longer ones are read in place, and `Seal` notices if they change.
COPY_BELOW_ROWS = 20_000


class Table:
    is_file = False

    def __init__(
        self,
        source: Any,
        keys: list[Any],
        n_rows: int,
        index: pd.Index | None = None,
        doubts: Mapping[str, str] | None = None,
    ) -> None:
        """`doubts` has the error for each column that a file left ambiguous, should a model use it."""
        self._source = source
        self._keys, self.names = keys, list(map(str, keys))
        self._positions = {name: j for j, name in enumerate(self.names)}
        self._columns: dict[str, Column] = {}
        self._doubts = doubts or {}
        self.times: list[str] = []  # the columns used so far that became days
        self.n_rows = n_rows
        self.index = pd.RangeIndex(n_rows) if index is None else index

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def require(self, name: str) -> None:
        if name not in self._positions:
            raise DataError(self.no_such_column(name))
        if len(self._positions) < len(self.names) and (twins := Counter(self.names)[name]) > 1:
            raise DataError(f"The table has {twins} columns named {name!r}. Rename all but one of them.")
        if name in self._doubts:
            raise DataError(self._doubts[name])

    def column(self, name: str, rows: Integers | None = None) -> Column:
        if (column := self._columns.get(name)) is None:
            self.require(name)
            values = self._source[self._key(name)]
            column = self._columns[name] = self.aligned(values, name)
            if holds_times(values):
                self.times.append(name)
        return column if rows is None else column[rows]

    def _key(self, name: str) -> Any:
        """What the source calls a column, which need not be text."""
        return self._keys[self._positions[name]]

    def row_names(self, positions: Sequence[int] | Integers) -> str:
        """As the user knows them: by their labels, or in a file by counting."""
        labels = self.index[np.asarray(positions)]
        if self.is_file:
            return ", ".join(f"{row + 1:,}" for row in labels) + " of the file's data"
        return ", ".join(map(label, labels))

    def rows(self, rows: Integers) -> Table:
        part = Table({name: self.column(name, rows) for name in self.names}, self.names, len(rows), self.index[rows])
        part.times, part.is_file = self.times, self.is_file
        return part

    def aligned(self, values: Any, name: str) -> Column:
        """Convert an array that goes with this table's rows, by position."""
        column = to_column(values, name)
        if len(column) != self.n_rows:
            raise DataError(f"{name!r} has {len(column):,} values, but the table has {self.n_rows:,} rows.")
        if self.n_rows >= COPY_BELOW_ROWS:
            return column
        return column.copy()

    def no_such_column(self, name: str) -> str:
        return f"The table has no column {name!r}. {suggestion(name, self.names, 'columns')}"


class _PandasTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        index = frame.index
        super().__init__(Snapshot(frame), labels_in(frame.columns), len(index), index)

    def _key(self, name: str) -> int:
        return self._positions[name]


def as_table(data: Any) -> Table:
    """Accept a pandas, Polars or Arrow table, a dict of columns, or the path of a file."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return _PandasTable(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if library_of(data) == "polars" and hasattr(data, "height"):
        return Table(data.clone(), data.columns, data.height)
    if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        return Table(data, data.column_names, data.num_rows, doubts=files.doubts_of(data))

    from deviance.data.partitions import opened

    if (found := opened(data)) is not None:
        table = as_table(found)
        table.is_file = isinstance(data, str | os.PathLike | files.Source)
        return table
    raise DataError(
        f"The data must be a pandas, Polars, Arrow, DuckDB or Dask table, a dict of columns or a file's path, "
        f"not {type(data).__name__}. For a matrix of predictors, use glm_arrays(X, y)."
    )


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    columns = {name: [values] if _is_single(values) else values for name, values in data.items()}
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        sizes = listed(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise DataError(f"The columns must have equally many values, but {sizes}.")
    return Table(columns, list(columns), next(iter(lengths.values()), 0))


def _is_single(value: Any) -> bool:
    return isinstance(value, str | np.generic) or not hasattr(value, "__len__")
