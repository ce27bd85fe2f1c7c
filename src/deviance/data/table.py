"""A table of any library, seen as named columns that are converted when first used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Integers
from deviance.data import marks
from deviance.data.columns import Column
from deviance.data.convert import from_arrow, labels_in, to_column
from deviance.data.levels import label
from deviance.errors import DataError, suggestion

# Shorter columns are copied. Longer ones are read in place, and checksums show if they change.
COPY_BELOW_ROWS = 20_000
_PANDAS_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


class Table:
    """`source[key]` gives a column. `refusals` has the error for each column that a model must not use."""

    # The files that it was read from.
    paths: Sequence[str] = ()
    # The columns that only name the rows.
    row_name_columns: Collection[str] = ()
    # Whether the order of the rows is one that the user cannot get again.
    is_shuffled = False

    def __init__(
        self,
        source: Any,
        keys: list[Any],
        n_rows: int,
        index: pd.Index | None = None,
        refusals: Mapping[str, str] | None = None,
    ) -> None:
        self._source = source
        self._keys, self.names = keys, list(map(str, keys))
        self._positions = {name: j for j, name in enumerate(self.names)}
        self._columns: dict[str, Column] = {}
        self._refusals = refusals or {}
        self.n_rows = n_rows
        self.index = pd.RangeIndex(n_rows) if index is None else index

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    @property
    def variable_names(self) -> list[str]:
        """The columns that a dot in a formula can stand for."""
        return [name for name in self.names if name not in self.row_name_columns]

    def require(self, name: str) -> None:
        if name not in self._positions:
            raise DataError(self.no_such_column(name))
        if len(self._positions) < len(self.names) and (twins := Counter(self.names)[name]) > 1:
            raise DataError(f"The table has {twins} columns named {name!r}. Rename all but one of them.")
        if name in self._refusals:
            raise DataError(self._refusals[name])

    def column(self, name: str, rows: Integers | None = None) -> Column:
        if (column := self._columns.get(name)) is None:
            self.require(name)
            column = self._columns[name] = self._read(name)
        return column if rows is None else column[rows]

    def _read(self, name: str) -> Column:
        return self.aligned(self._source[self._key(name)], name)

    def _key(self, name: str) -> Any:
        """What the source calls a column, which need not be text."""
        return self._keys[self._positions[name]]

    def loaded(self, names: Collection[str]) -> dict[str, Column]:
        """Some whole columns, in memory."""
        return {name: self.column(name) for name in names}

    def row_names(self, positions: Sequence[int] | Integers) -> str:
        """As the user knows them: by their labels, or in a file by counting."""
        labels = self.index[np.asarray(positions)]
        if self.paths:
            return ", ".join(f"{row + 1:,}" for row in labels) + " of the file's data"
        return ", ".join(map(label, labels))

    def with_columns(self, columns: Mapping[str, Column], index: pd.Index) -> Table:
        """A table that holds other columns, or other rows, from the same source."""
        table = Table(columns, list(columns), len(index), index)
        table._columns, table.paths = dict(columns), self.paths
        return table

    def rows(self, rows: Integers) -> Table:
        return self.with_columns({name: self.column(name, rows) for name in self.names}, self.index[rows])

    def aligned(self, values: Any, name: str) -> Column:
        """Convert an array that goes with this table's rows, by position."""
        column = to_column(values, name)
        if len(column) != self.n_rows:
            raise DataError(f"{name!r} has {len(column):,} values, but the table has {self.n_rows:,} rows.")
        return column if self.n_rows >= COPY_BELOW_ROWS else column.copy()

    def no_such_column(self, name: str) -> str:
        return f"The table has no column {name!r}. {suggestion(name, self.names, 'columns')}"


class PandasTable(Table):
    """Later edits of the DataFrame do not reach it. Before pandas 3, that takes copies."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._is_shared = not _PANDAS_COPIES_ON_WRITE and len(frame) >= COPY_BELOW_ROWS
        own = frame.copy(deep=not (_PANDAS_COPIES_ON_WRITE or self._is_shared))
        super().__init__(own, labels_in(frame.columns), len(frame), frame.index)
        own.columns = pd.RangeIndex(len(self.names))  # by which a column is found more quickly than by its name

    def _read(self, name: str) -> Column:
        column = to_column(self._source[self._positions[name]], name)
        return column.copy() if self._is_shared or self.n_rows < COPY_BELOW_ROWS else column


class ArrowTable(Table):
    def __init__(self, arrow: Any, start: int = 0) -> None:
        """Its rows are labelled by counting from `start`."""
        schema, index = marks.with_library_marks(arrow.schema), pd.RangeIndex(start, start + arrow.num_rows)
        super().__init__(arrow, arrow.column_names, len(index), index, marks.marked_with(schema, marks.AMBIGUOUS))
        self.row_name_columns = marks.marked_with(schema, marks.ROW_NAMES)
        self._declared = marks.marked_with(schema, marks.DECLARED)

    def _read(self, name: str) -> Column:
        values, is_declared = self._source[name], name in self._declared
        return self.aligned(from_arrow(values, name, is_declared), name)


def require_same_order(values: Any, index: pd.Index, name: str) -> None:
    """Arrays are matched by position, which is a mistake for a Series whose labels are the table's in another order."""
    is_reordered = isinstance(values, pd.Series) and len(values) == len(index) and not values.index.equals(index)
    if is_reordered and values.index.isin(index).all():
        raise DataError(
            f"{name} has the table's row labels, but in another order, and arrays are matched by position. "
            "Put it in the order of the table, or make it one of the table's columns."
        )
