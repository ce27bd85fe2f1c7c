"""Parquet files, with the columns that Hive's partitions keep in the names of their folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from deviance.data import marks
from deviance.data.files import spelling
from deviance.data.files.cells import Cells
from deviance.data.files.missing import without_codes
from deviance.data.files.schemas import common_schema
from deviance.data.files.source import Piece, Source, blaming
from deviance.errors import DataError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class RowGroup(NamedTuple):
    path: str
    number: int
    n_rows: int


class ParquetFiles:
    def __init__(self, paths: list[str], source: Source) -> None:
        self._source, self.groups = source, list[RowGroup]()
        self._places = {path: os.path.abspath(path) for path in paths}  # the working folder may change
        self._stamps = {path: self._stamp(path) for path in paths}
        self._stored = {}
        for path in paths:
            with self._opened(path) as file:
                self._stored[path] = file.schema_arrow
                sizes = (file.metadata.row_group(j).num_rows for j in range(file.num_row_groups))
                self.groups += [RowGroup(path, j, size) for j, size in enumerate(sizes) if size]
        self._keys = _partition_keys(paths, source)
        self._schema = common_schema({path: self._own_schema(path) for path in paths})

    def _own_schema(self, path: str) -> Any:
        schema = self._stored[path]
        for name, value in self._keys[path].items():
            schema = schema if name in schema.names else schema.append(pa.field(name, value.type))
        return schema

    def _stamp(self, path: str) -> tuple[int, int]:
        with blaming(path):
            status = os.stat(self._places[path])
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _opened(self, path: str, encoded: Sequence[str] = ()) -> Iterator[Any]:
        if self._stamp(path) != self._stamps[path]:
            raise DataError(f"{path} has changed since the fit began to read it. Fit again.")
        # As nanoseconds, Spark's INT96 times would wrap outside the years 1677 to 2262.
        options = {"coerce_int96_timestamp_unit": "us", "buffer_size": 2**20, "pre_buffer": False}
        with (
            blaming(path, pa.ArrowException),
            pq.ParquetFile(self._places[path], read_dictionary=encoded, **options) as file,
        ):
            yield file

    def empty(self) -> Piece:
        return Piece(self._values(self._schema.empty_table()), self._schema.empty_table())

    def pieces(self, rows: int) -> Iterator[Piece]:
        if not self.groups:
            yield self.empty()
        for path in dict.fromkeys(group.path for group in self.groups):
            with self._opened(path) as file:
                for batch in file.iter_batches(rows):
                    written = self._conformed(batch, path, self._schema)
                    yield Piece(self._values(written), written)

    def encoded(self, group: RowGroup, columns: Sequence[str], rows: int) -> Iterator[Any]:
        """The values of some columns of one row group, in one thread. Text is left as the dictionary that stores it."""
        own = self._stored[group.path]
        stored = [name for name in columns if name in own.names]
        texts = [name for name in stored if own.field(name).type in (pa.string(), pa.large_string())]
        with self._opened(group.path, texts) as file:
            for batch in file.iter_batches(rows, [group.number], stored, use_threads=False):
                fields = (self._schema.field(name) for name in columns)
                schema = pa.schema(
                    f.with_type(batch.schema.field(f.name).type) if f.name in texts else f for f in fields
                )
                yield self._values(self._conformed(batch, group.path, schema))

    def _conformed(self, batch: Any, path: str, schema: Any) -> Any:
        """With the partitions' columns, and in the types that all the files share."""
        if batch.schema.equals(schema):
            return pa.Table.from_arrays(batch.columns, schema=schema)
        columns = [
            batch[name] if name in batch.schema.names else pa.repeat(self._keys[path][name], batch.num_rows)
            for name in schema.names
        ]
        return pa.Table.from_arrays([c.cast(f.type) for c, f in zip(columns, schema, strict=True)], schema=schema)

    def _values(self, written: Any) -> Any:
        declared = marks.marked_with(written.schema, marks.DECLARED)
        for j, field in enumerate(written.schema):
            values = without_codes(written[j], self._source)
            values = marks.as_dictionary(values) if field.name in declared else values
            written = written.set_column(j, field.with_type(values.type), values)
        return written


def _partition_keys(paths: list[str], source: Source) -> Mapping[str, dict[str, Any]]:
    """For each file, the values in folder names such as year=2020, below the folder or pattern that was asked for.

    They are read as the cells of a text file are.
    """
    asked = os.path.expanduser(source.path)
    root = asked if os.path.isdir(asked) else os.path.dirname(re.split(r"[*?[]", asked)[0])
    cells = {path: {} if path == asked else _folder_cells(os.path.relpath(path, root or ".")) for path in paths}
    keys: dict[str, dict[str, Any]] = {path: {} for path in paths}
    for name in dict.fromkeys(name for own in cells.values() for name in own):
        having = [path for path in paths if name in cells[path]]
        texts = [None if cells[path][name] == _HIVE_NULL else cells[path][name] for path in having]
        column = Cells(pa.chunked_array([texts], pa.string()), replace(source, missing=()))
        tally = column.tally(lambda row: source.name)
        values = column.values(spelling.reading(name, tally, source, "."))
        if tally.keys() == {"whole"} and pa.types.is_floating(values.type):
            values = values.cast(pa.int64())
        for path, value in zip(having, values, strict=True):
            keys[path][name] = value
    return keys


def _folder_cells(path: str) -> dict[str, str]:
    folders = (name.partition("=") for name in os.path.dirname(path).split(os.sep))
    return {unquote(key): unquote(value) for key, equals, value in folders if equals}
