"""Tables that are too large for memory, or lie on a cluster, and are visited one partition at a time."""

from __future__ import annotations

import os
from typing import Any

from deviance.data.convert import library_of
from deviance.data.files.compression import text_bytes
from deviance.data.files.reading import open_files, read_whole
from deviance.data.files.source import STANDARD_INPUT, Source, expand, format_of
from deviance.data.partitions import queries
from deviance.data.table import ArrowTable, Table

# A table of fewer cells than this is simply loaded.
STREAM_FROM_CELLS = 40_000_000
_BYTES_IN_A_CELL = 6


def from_files(source: Source) -> Table:
    paths = expand(source.path)
    files, kind = open_files(source, paths), format_of(paths[0])
    table: Table | None = None
    if kind == "parquet":
        from deviance.data.partitions.parquet import ParquetTable

        table = ParquetTable(files, source)
        table = table if table.n_rows * len(table.names) >= STREAM_FROM_CELLS else None
    elif kind == "text" and text_bytes(paths) >= STREAM_FROM_CELLS * _BYTES_IN_A_CELL:
        table = queries.from_text(files, source)
    table = table or ArrowTable(read_whole(files, source))
    table.paths = [path if path == STANDARD_INPUT else os.path.abspath(path) for path in paths]
    return table


def from_query(data: Any) -> Any:
    """A partitioned table for a large query, the loaded rows of a small one, and None for other kinds of data."""
    if library_of(data) in ("dask", "dask_expr") and hasattr(data, "columns"):
        from deviance.data.partitions.cluster import DaskTable

        return DaskTable(data)
    if library_of(data) == "polars" and hasattr(data, "collect"):
        return queries.from_lazy_frame(data, STREAM_FROM_CELLS)
    if library_of(data).strip("_") == "duckdb" and hasattr(data, "project"):
        return queries.from_relation(data, STREAM_FROM_CELLS)
    return None
