"""Delimited text, read by DuckDB."""

from __future__ import annotations

import csv
import glob
import io
import os
import shutil
import sys
import tempfile
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa

from deviance.data.files.grid import HEAD_ROWS, Grid, header_row, literal, tidy
from deviance.data.files.source import STANDARD_INPUT, Source, option, shown
from deviance.errors import DataError

# DuckDB reads only UTF-8 with one kind of line end, and needs a file that it can read twice. So text is
# copied in that form first, unless it is so large that the copy would matter.
IN_PLACE_FROM_BYTES = 100_000_000


def text_grid(connection: Any, path: str, source: Source, scratch: str) -> Grid:
    try:
        plain = _plain(path, source.encoding, scratch)
        file = literal(glob.escape(os.path.abspath(plain)))
        skip = f", skip = {source.skip}" if source.skip else ""
        sniff = f"SELECT Delimiter FROM sniff_csv({file}, all_varchar = true, ignore_errors = true{skip})"
        with _opened(plain, None) as text:
            lines = list(islice(text, (source.skip or 0) + HEAD_ROWS))
    except UnicodeError as fault:
        raise _encoding_error(path, source.encoding, fault) from None
    has_text = any(map(str.strip, lines[source.skip :]))
    separator = source.separator or (connection.execute(sniff).fetchall()[0][0] if has_text else ",")
    head = [list(map(tidy, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    at = header_row(path, head, source.skip)
    names, below = head[at], [row for row in head[at + 1 :] if any(row)]
    if separator in "\t " and below and all(len(row) == len(names) + 1 and row[-1] for row in below):
        names = ["", *names]  # R's write.table gives its row names no cell in the header
    if below and not source.separator:
        _require_split(path, names, below[0])
    columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(len(names)))
    cells = (
        f"read_csv({file}, columns = {{{columns}}}, delim = {literal(separator)}, skip = {at + 1}, header = false, "
        """quote = '"', escape = '"', auto_detect = false, hive_partitioning = false, store_rejects = true)"""
    )
    return Grid(path, names, cells, separator)


def require_whole_rows(connection: Any, grid: Grid) -> None:
    """After a pass over the grid: refuse the lines that DuckDB set aside, unless they are blank."""
    odd = connection.execute(
        r"SELECT line, error_type, csv_line FROM reject_errors WHERE regexp_matches(csv_line, '[^\s,;]') "
        "ORDER BY line LIMIT 1"
    ).fetchall()
    if not odd:
        return
    line, kind, text = odd[0]
    place = f"Line {line:,} of {shown(grid.path)}"
    if "COLUMNS" in kind:
        raise DataError(
            f"{place} has {'more' if 'MANY' in kind else 'fewer'} cells than the header's {len(grid.names)}: "
            f"{text.strip()[:80]!r}. Correct or remove it. If the header or the separator ({grid.separator!r}) was "
            f"mistaken, give the right one, as in {option('skip', 2)} or {option('separator', ';')}."
        )
    if "QUOTE" in kind:
        raise DataError(f"{place} has a quotation mark that does not enclose a whole cell: {text.strip()[:80]!r}.")
    advice = f" Name its encoding, such as {option('encoding', 'cp1252')}." if "ENCODING" in kind else ""
    raise DataError(f"{place} cannot be read: {kind.lower()}.{advice}")


def _opened(path: str, encoding: str | None) -> TextIO:
    """PyArrow decompresses by the file's extension."""
    raw: Any
    if path == STANDARD_INPUT:
        raw = io.BytesIO(sys.stdin.buffer.read())
    else:
        raw = pa.input_stream(path) if os.path.isfile(path) else open(path, "rb")  # noqa: SIM115
    try:
        return io.TextIOWrapper(raw, encoding or "utf-8-sig")
    except LookupError:
        raw.close()
        raise DataError(f"There is no encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None


def _plain(path: str, encoding: str | None, scratch: str) -> str:
    if not encoding and os.path.isfile(path) and os.path.getsize(path) >= IN_PLACE_FROM_BYTES:
        return path
    handle, copy = tempfile.mkstemp(".csv", dir=scratch)
    with open(handle, "w", encoding="utf-8", newline="\n") as out, _opened(path, encoding) as text:
        shutil.copyfileobj(text, out)
    return copy


def _encoding_error(path: str, encoding: str | None, fault: UnicodeError) -> DataError:
    place = ""
    if isinstance(fault, UnicodeDecodeError):
        near = fault.object[max(fault.start - 15, 0) : fault.start + 15].decode("utf-8", "replace")
        place = f" near {near!r}"
    return DataError(
        f"{shown(path)} is not {encoding or 'UTF-8'} text{place}. Name its encoding: Excel's CSV on Windows in "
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
