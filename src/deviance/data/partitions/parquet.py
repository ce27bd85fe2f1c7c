"""Parquet files, read anew at each pass. A partition is a row group."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from deviance.data import parallel
from deviance.data.files.parquet import ParquetFiles
from deviance.data.files.reading import Files, with_levels
from deviance.data.files.source import Source
from deviance.data.partitions import base
from deviance.data.table import ArrowTable, Table

R = TypeVar("R")


class ParquetTable(base.PartitionedTable):
    def __init__(self, files: Files, source: Source) -> None:
        assert isinstance(files, ParquetFiles)
        self._files, self._options = files, source
        self._empty = with_levels(files.empty().values, source)
        self._starts = base.starts_of(group.n_rows for group in files.groups)
        super().__init__(self._empty.column_names, self._starts[-1])
        self.row_name_columns = ArrowTable(self._empty).row_name_columns

    def open(self, columns: Collection[str]) -> int:
        return len(self._files.groups)

    def without_rows(self, columns: Sequence[str]) -> Table:
        return ArrowTable(self._empty.select(columns))

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        return parallel.each(lambda i: list(map(function, self._pieces(i, columns))), range(self.open(columns)))

    def _pieces(self, partition: int, columns: Sequence[str]) -> Iterator[Table]:
        levels = {name: order for name, order in self._options.levels.items() if name in columns}
        options, start = replace(self._options, text=(), levels=levels), self._starts[partition]
        for arrow in self._files.encoded(self._files.groups[partition], columns, base.PIECE_ROWS):
            yield ArrowTable(with_levels(arrow, options), start)
            start += arrow.num_rows
