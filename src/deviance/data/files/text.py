"""Delimited text. DuckDB finds the separator, and PyArrow splits the lines into cells."""

from __future__ import annotations

import csv
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from deviance.data.files.grid import HEAD_ROWS, Grid, header_row, tidy
from deviance.data.files.source import STANDARD_INPUT, Source, blaming, option, shown
from deviance.errors import DataError

PIECE_BYTES = 4_000_000
_SEPARATORS = ",;\t|"


def text_grid(path: str, source: Source, is_held: bool) -> Grid:
    opened = _opener(path)
    try:
        with opened() as stream, io.TextIOWrapper(stream, source.encoding or "utf-8-sig") as text:
            lines = list(islice(text, (source.skip or 0) + HEAD_ROWS))
    except UnicodeError as fault:
        raise _encoding_error(path, source, fault) from None
    except LookupError:
        raise DataError(f"There is no encoding {source.encoding!r}. Common ones are cp1252 and utf-16.") from None
    separator = source.separator or _sniffed(path, "".join(lines[source.skip :]))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = [(list(map(tidy, row)), reader.line_num) for row in reader]
    head = [row for row, _ in records]
    at = header_row(path, head, source.skip)
    names, below = head[at], [row for row in head[at + 1 :] if any(row)]
    if separator in "\t " and below and all(len(row) == len(names) + 1 and row[-1] for row in below):
        names = ["", *names]  # R's write.table gives its row names no cell in the header
    if below and not source.separator:
        _require_split(path, names, below[0])
    empty = pa.schema((f"c{j}", pa.string()) for j in range(len(names))).empty_table()
    if not below and len(lines) < HEAD_ROWS:
        return Grid(path, names, lambda: [empty], separator)
    pieces = partial(_pieces, path, source, opened, separator, records[at][1], empty, is_held)
    return Grid(path, names, pieces, separator, is_held)


def _opener(path: str) -> Callable[[], Any]:
    """PyArrow decompresses by the file's extension. A pipe can be read only once, so its bytes are kept."""
    if path != STANDARD_INPUT and os.path.isfile(path):
        return partial(pa.input_stream, path)
    return partial(pa.BufferReader, sys.stdin.buffer.read() if path == STANDARD_INPUT else Path(path).read_bytes())


def _sniffed(path: str, head: str) -> str:
    """DuckDB is asked only if there is a choice: marks within cells can mislead it, and it is slow to start."""
    present = [mark for mark in _SEPARATORS if mark in head]
    present = [mark for mark in present if all(mark in line for line in head.split("\n") if line.strip())] or present
    if len(present) < 2:
        return "".join(present) or ","
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory(prefix="deviance-") as folder, duckdb.connect(config=offline) as connection:
        (sample := Path(folder, "head.csv")).write_text(head, "utf-8")
        sniff = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)"
        try:
            return str(connection.execute(sniff, [str(sample)]).fetchall()[0][0])
        except duckdb.Error:
            advice = f"Name it, such as {option('separator', present[0])}."
            raise DataError(f"The separator of the cells in {shown(path)} could not be found. {advice}") from None


def _pieces(
    path: str, source: Source, opened: Callable[[], Any], separator: str, skip: int, empty: Any, is_held: bool
) -> Iterator[Any]:
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    reading = pyarrow.csv.ReadOptions(
        use_threads=False,  # or it would not know the numbers of lines
        block_size=PIECE_BYTES,
        skip_rows=skip,
        column_names=empty.column_names,
        encoding=source.encoding or "utf8",
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
    )
    options = reading, parsing, pyarrow.csv.ConvertOptions(column_types=empty.schema)
    with blaming(path, pa.ArrowException), opened() as stream:
        try:
            if is_held:
                yield pyarrow.csv.read_csv(stream, *options)
            else:
                yield from map(pa.table, pyarrow.csv.open_csv(stream, *options))
                yield empty
        except (pa.ArrowInvalid, UnicodeError) as fault:
            if ragged:
                raise _ragged_error(path, ragged[0], separator) from None
            if isinstance(fault, UnicodeError) or "invalid UTF8" in str(fault):
                raise _encoding_error(path, source, fault) from None
            raise


def _ragged_error(path: str, row: Any, separator: str) -> DataError:
    return DataError(
        f"Line {row.number:,} of {shown(path)} has {'more' if row.actual_columns > row.expected_columns else 'fewer'} "
        f"cells than the header's {row.expected_columns}: {row.text.strip()[:80]!r}. Correct or remove it. If the "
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
    """A separator that is left both in the header and below it shows that DuckDB took the wrong one."""
    for mark in ";\t" if len(names) > 1 else ";\t, ":
        if (joined := [name for name in names if mark in name]) and any(mark in cell for cell in first):
            raise DataError(
                f"The columns of {shown(path)} could not be told apart in {joined[0][:80]!r}. "
                f"Name what separates them, such as {option('separator', mark)}."
            )
