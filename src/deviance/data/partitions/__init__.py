"""Tables that are too large for memory, or lie on a cluster, and are visited one partition at a time."""

from __future__ import annotations

import os
from typing import Any

from deviance.data import files
from deviance.data.convert import library_of
from deviance.data.files.source import STANDARD_INPUT, expand, format_of
from deviance.data.partitions.base import PartitionedTable

# A table of fewer cells than this is simply loaded.
STREAM_FROM_CELLS = 40_000_000
_BYTES_IN_A_CELL = {".gz": 2, ".zst": 2}  # and otherwise about 6


def opened(data: Any) -> Any:
    """A partitioned table for a large file or query, a loaded one for a small, and None for other kinds of data."""
    if isinstance(data, str | os.PathLike | files.Source):
        return _file(data if isinstance(data, files.Source) else files.Source(os.fspath(data)))
    if library_of(data) in ("dask", "dask_expr") and hasattr(data, "columns"):
        from deviance.data.partitions.cluster import DaskTable

        return DaskTable(data)
    if library_of(data) == "polars" and hasattr(data, "collect"):
        from deviance.data.partitions.spilled import from_lazy_frame

        return from_lazy_frame(data, STREAM_FROM_CELLS)
    if library_of(data).strip("_") == "duckdb" and hasattr(data, "to_arrow_reader"):
        from deviance.data.partitions.spilled import from_relation

        return from_relation(data, STREAM_FROM_CELLS)
    return None


def _file(source: files.Source) -> Any:
    paths = expand(source.path)
    if format_of(paths[0]) == "parquet":
        from deviance.data.partitions.parquet import ParquetTable

        table: PartitionedTable = ParquetTable(source, paths)
        return table if table.n_rows * len(table.names) >= STREAM_FROM_CELLS else files.read_file(source)
    if format_of(paths[0]) == "text" and paths != [STANDARD_INPUT]:
        cells = sum(os.path.getsize(path) / _BYTES_IN_A_CELL.get(os.path.splitext(path)[1], 6) for path in paths)
        if cells >= STREAM_FROM_CELLS:
            from deviance.data.partitions.spilled import from_text

            return from_text(source)
    return files.read_file(source)
