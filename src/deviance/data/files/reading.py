"""The files of any format, as Arrow tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from deviance.data import marks
from deviance.data.columns import as_factor
from deviance.data.convert import from_arrow, to_column
from deviance.data.files.source import Piece, Source, format_of
from deviance.data.levels import label
from deviance.errors import DataError, listed, suggestion


class Files(Protocol):
    def pieces(self, rows: int) -> Iterator[Piece]:
        """At least one, all with the same schemas, of up to that many rows. They can be read again."""


def open_files(source: Source, paths: list[str]) -> Files:
    match format_of(paths[0]):
        case "parquet":
            from deviance.data.files.parquet import ParquetFiles

            return ParquetFiles(paths, source)
        case "labelled":
            from deviance.data.files.labelled import LabelledFiles

            return LabelledFiles(paths, source)
    from deviance.data.files.typed import TypedFiles

    return TypedFiles(paths, source)


def read_pieces(files: Files, source: Source, rows: int) -> Iterator[Piece]:
    return (piece._replace(values=with_levels(piece.values, source)) for piece in files.pieces(rows))


def read_whole(files: Files, source: Source) -> Any:
    return pa.concat_tables(piece.values for piece in read_pieces(files, source, 2**31 - 1))


def data_frame(table: Any) -> pd.DataFrame:
    """With categories in the order that a model would give them, and with row names as the index."""
    frame = table.replace_schema_metadata().to_pandas()
    for j, (name, values) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_dictionary(values.type) and values.num_chunks > 1:
            by_label = {label(category): category for category in frame.iloc[:, j].cat.categories}
            levels = as_factor(from_arrow(values, name, is_declared=True)).levels
            frame.isetitem(j, frame.iloc[:, j].cat.set_categories([by_label[level] for level in levels]))
    if names := list(marks.marked_with(table.schema, marks.ROW_NAMES)):
        frame = frame.set_index(names).rename_axis([None] * len(names))
        if frame.index.dtype.kind == "f" and (frame.index % 1 == 0).all():
            frame.index = frame.index.astype(int)
        if frame.index.dtype.kind == "i" and np.isin(frame.index[:1], (0, 1)).all() and _counts_on(frame.index):
            frame = frame.reset_index(drop=True)
    return frame


def _counts_on(index: pd.Index) -> bool:
    """By ones, starting again at 0 or 1 in each file."""
    return bool(((np.diff(index) == 1) | np.isin(index[1:], index[:1])).all())


def with_levels(table: Any, source: Source) -> Any:
    """Make factors of the columns whose levels the source lists."""
    for name in (*source.text, *source.levels):
        if name not in table.column_names:
            raise DataError(f"{source.name} has no column {name!r}. {suggestion(name, table.column_names, 'columns')}")
    for name, levels in source.levels.items():
        j, values = table.column_names.index(name), _in_order(table[name], name, levels)
        table = table.set_column(j, marks.marked(pa.field(name, values.type), marks.DECLARED), values)
    return table


def _in_order(values: Any, name: str, levels: Sequence[object]) -> Any:
    wanted = list(dict.fromkeys(map(label, levels)))
    factor = as_factor(to_column(values, name)).matched(wanted)
    if others := [level for level in factor.used_levels() if level not in wanted]:
        raise DataError(f"The levels given for {name} leave out {listed(map(repr, others))}. List every level.")
    codes = factor.recoded(wanted).codes
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(wanted, pa.string()))
