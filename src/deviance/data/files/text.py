"""Delimited text, and tables that are lined up with spaces."""

from __future__ import annotations

import csv
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from deviance.data.files import compression
from deviance.data.files.grid import HEAD_ROWS, Grid, GridRows, header_row, is_numeral, tidy
from deviance.data.files.separators import SPACES, aligned_table, find_separator, records
from deviance.data.files.source import STANDARD_INPUT, Source, blaming, option, shown
from deviance.errors import DataError

PIECE_BYTES = 4_000_000
_BYTES_IN_A_CELL = 8


def text_grid(path: str, source: Source, is_held: bool) -> Grid:
    file = _TextFile(path, source, _opener(path))
    with file.lines() as text:
        lines = list(islice(text, (source.skip or 0) + HEAD_ROWS))
        separator = source.separator or find_separator(path, lines[source.skip :])
        rows = list(records(lines, separator))
    head = [list(map(tidy, row)) for row, _ in rows]
    table = aligned_table(lines) if separator == SPACES and source.skip is None else []
    at = header_row(path, head, table[0] if table and not all(map(is_numeral, head[table[0]])) else source.skip)
    names, below, skip = head[at], [row for row in head[at + 1 :] if any(row)], rows[at][1]
    is_aligned = separator == SPACES
    if is_aligned and (single := _at_single_spaces(lines[skip - 1 :])):
        (names, *below), is_aligned = single, False
    if _has_row_names(names, below, lines[skip - 1], separator):
        names = ["", *names]
    if below and not source.separator:
        _require_split(path, names, below[0])
    schema = pa.schema((f"c{j}", pa.string()) for j in range(len(names)))
    if not below and len(lines) < HEAD_ROWS:
        return Grid(path, names, lambda: [GridRows(schema.empty_table())], separator)
    read = file.aligned if is_aligned else partial(file.delimited, separator, is_held)
    return Grid(path, names, lambda: map(GridRows, read(skip, schema)), separator, is_held)


def _at_single_spaces(lines: list[str]) -> list[list[str]]:
    """The header and the rows, if a program has put one space between the cells. An empty cell then shows as two."""
    rows = [list(map(tidy, row)) for row in csv.reader(lines, delimiter=" ") if row]
    names, *below = rows
    is_regular = all(names[1:]) and len(names) > 1 and {len(row) - len(names) for row in below} in ({0}, {1})
    return rows if is_regular and all(row[0] for row in below) and "\t" not in "".join(lines) else []


def _has_row_names(names: list[str], below: list[list[str]], header: str, separator: str) -> bool:
    """R gives its row names no cell in the header. They all differ.

    A header may also lack a name by mistake, and a cell may hold the separator. So there must be another sign of R:
    its quotation marks or its indent, names that count the rows, or labels that cannot be the start of the next cell.
    """
    if not below or any(len(row) != len(names) + 1 for row in below) or not any(row[-1] for row in below):
        return False
    first, is_lone = [row[0] for row in below], len(names) == 1  # a lone name may head numbers with decimal commas
    if len(set(first)) < len(first):
        return False
    if header.startswith(('"', " ")) or separator == "\t":
        return True
    are_labels = not any(cell[:1].isdigit() or is_numeral(cell) for cell in first)
    stand_apart = separator != SPACES or any(is_numeral(row[1]) for row in below)
    return not is_lone and (first == [str(i + 1) for i in range(len(first))] or (are_labels and stand_apart))


def _opener(path: str) -> Callable[[], Any]:
    """A pipe can be read only once, so its bytes are kept."""
    if path != STANDARD_INPUT and os.path.isfile(path):
        return partial(compression.opened, path, "r")
    with blaming(path):
        return partial(pa.BufferReader, sys.stdin.buffer.read() if path == STANDARD_INPUT else Path(path).read_bytes())


@dataclass(frozen=True)
class _TextFile:
    path: str
    source: Source
    opener: Callable[[], Any]

    @contextmanager
    def _stream(self) -> Iterator[Any]:
        with blaming(self.path, csv.Error, pa.ArrowException, *compression.FAULTS), self.opener() as stream:
            try:
                yield stream
            except (pa.ArrowInvalid, UnicodeError) as fault:
                if isinstance(fault, UnicodeError) or "invalid UTF8" in str(fault):
                    raise _encoding_error(self.path, self.source, fault) from None
                raise

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with self._stream() as stream:
            try:
                text = io.TextIOWrapper(stream, self.source.encoding or "utf-8-sig")
            except LookupError:
                encoding = self.source.encoding
                raise DataError(f"There is no encoding {encoding!r}. Common ones are cp1252 and utf-16.") from None
            with text:
                yield text

    def aligned(self, skip: int, schema: Any) -> Iterator[Any]:
        """The rows below the first `skip` lines, split at runs of spaces."""
        with self.lines() as text:
            rows = self._aligned_rows(text, skip, len(schema))
            while batch := list(islice(rows, PIECE_BYTES // (_BYTES_IN_A_CELL * len(schema)) + 1)):
                yield pa.table(list(zip(*batch, strict=True)), schema=schema)
        yield schema.empty_table()

    def _aligned_rows(self, text: Iterator[str], skip: int, width: int) -> Iterator[list[str]]:
        for number, line in enumerate(islice(text, skip, None), skip + 1):
            row = next(records([line], SPACES))[0]
            if len(row) == width:
                yield row
            elif row:
                raise _ragged_error(self.path, number, line, len(row), width, SPACES)

    def delimited(self, separator: str, is_held: bool, skip: int, schema: Any) -> Iterator[Any]:
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.replace(separator, "").strip():
                return "skip"
            ragged.append(_ragged_error(self.path, row.number, row.text, row.actual_columns, len(schema), separator))
            return "error"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or it would not know the numbers of lines
            block_size=PIECE_BYTES,
            skip_rows=skip,
            column_names=schema.names,
            encoding=self.source.encoding or "utf8",
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
        )
        options = reading, parsing, pyarrow.csv.ConvertOptions(column_types=schema)
        with self._stream() as stream:
            try:
                if is_held:
                    yield pyarrow.csv.read_csv(stream, *options)
                else:
                    yield from map(pa.table, pyarrow.csv.open_csv(stream, *options))
                    yield schema.empty_table()
            except pa.ArrowInvalid as fault:
                raise (ragged[0] if ragged else fault) from None


def _ragged_error(path: str, number: int, line: str, cells: int, width: int, separator: str) -> DataError:
    return DataError(
        f"Line {number:,} of {shown(path)} has {'more' if cells > width else 'fewer'} "
        f"cells than the header's {width}: {line.strip()[:80]!r}. Correct or remove it, or name each column. If the "
        f"header or the separator ({separator!r}) was mistaken, give the right one, as in {option('skip', 2)} or "
        f"{option('separator', ';')}."
    )


def _encoding_error(path: str, source: Source, fault: Exception) -> DataError:
    place = ""
    if isinstance(fault, UnicodeDecodeError):
        place = f" near {fault.object[max(fault.start - 15, 0) : fault.start + 15].decode('utf-8', 'replace')!r}"
    elif found := re.search(r"Row #(\d+)", str(fault)):
        place = f" in line {int(found[1]):,}"
    return DataError(
        f"{shown(path)} is not {source.encoding or 'UTF-8'} text{place}. Name its encoding: Excel's CSV on Windows in "
        f"western languages needs {option('encoding', 'cp1252')}, and its Unicode text needs utf-16."
    )


def _require_split(path: str, names: list[str], first: list[str]) -> None:
    """A separator that is left both in the header and below it shows that the wrong one was taken."""
    for mark in ";\t" if len(names) > 1 else ";\t, ":
        if (joined := [name for name in names if mark in name]) and any(mark in cell for cell in first):
            raise DataError(
                f"The columns of {shown(path)} could not be told apart in {joined[0][:80]!r}. "
                f"Name what separates them, such as {option('separator', mark)}."
            )
