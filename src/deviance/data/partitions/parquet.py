"""Parquet files, read anew at each pass. A partition is a row group."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from deviance.data import files
from deviance.data.files.parquet import as_written, require_same_schemas
from deviance.data.files.source import blaming
from deviance.data.partitions import base
from deviance.data.table import Table
from deviance.errors import DataError


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


class ParquetTable(base.PartitionedTable):
    def __init__(self, source: files.Source, paths: list[str]) -> None:
        self._options, self._groups, schemas, sizes = source, [], {}, []
        for path in paths:
            with blaming(path, pa.ArrowException), pq.ParquetFile(os.path.abspath(path)) as file:
                schemas[path], about = file.schema_arrow, file.metadata
                for group in range(about.num_row_groups):
                    if size := about.row_group(group).num_rows:
                        self._groups.append(
                            (os.path.abspath(path), _stamp(path), group, base.text_columns(schemas[path]))
                        )
                        sizes.append(size)
        require_same_schemas(schemas)
        self._empty = files.with_levels(as_written(schemas[paths[0]].empty_table()), source)
        super().__init__(self._empty.column_names, sizes)

    def without_rows(self, columns: Sequence[str]) -> Table:
        return base.piece_of(self._empty.select(columns), 0, ())

    def pieces(self, partition: int, columns: Sequence[str]) -> Iterator[Table]:
        (path, stamp, group, texts), start = self._groups[partition], self.starts[partition]
        levels = {name: order for name, order in self._options.levels.items() if name in columns}
        with blaming(path, pa.ArrowException):
            if _stamp(path) != stamp:
                raise DataError(f"{path} has changed since the fit began to read it. Fit again.")
            with pq.ParquetFile(path, read_dictionary=texts, buffer_size=2**20, pre_buffer=False) as file:
                for batch in file.iter_batches(base.PIECE_ROWS, [group], columns, use_threads=False):
                    arrow: Any = as_written(pa.Table.from_batches([batch]))
                    arrow = files.with_levels(arrow, replace(self._options, text=(), levels=levels))
                    yield base.piece_of(arrow, start, set(texts) - set(levels))
                    start += batch.num_rows
