"""A sheet of an Excel or OpenDocument workbook, read by fastexcel."""

from __future__ import annotations

import os
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data.files.grid import HEAD_ROWS, Grid, header_row, tidy
from deviance.data.files.source import Source, blaming, option
from deviance.errors import DataError, listed, suggestion, warn


def sheet_grid(path: str, source: Source) -> Grid:
    with blaming(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(os.path.abspath(path))
        sheet = _chosen(book.sheet_names, path, source.sheet)
        texts, numbers = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_arrow() for kind in ("string", "float")
        )
    if source.sheet is None and len(book.sheet_names) > 1:
        others = book.sheet_names[1:]
        warn(
            f"{path} has several sheets, and the first, {sheet!r}, was read. "
            f"To read {listed(map(repr, others), last='or')}, say {option('sheet', others[0])}."
        )
    top = texts.slice(0, (source.skip or 0) + HEAD_ROWS)
    head = [list(map(tidy, row)) for row in zip(*(column.to_pylist() for column in top.columns), strict=True)]
    at = header_row(path, head, source.skip)
    below = pa.table(list(map(_in_full, texts.columns, numbers.columns)), texts.schema.names).slice(at + 1)
    return Grid(path, head[at], lambda: [below])


def _in_full(texts: Any, numbers: Any) -> Any:
    """As text, fastexcel rounds a number to nine decimals."""
    shown = pc.if_else(pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$"), texts, None).cast(pa.float64())
    return pc.if_else(pc.not_equal(shown, numbers).fill_null(False), numbers.cast(pa.string()), texts)


def _chosen(names: list[str], path: str, sheet: str | int | None) -> str:
    """By name, or else by its number, counting from 1 as a spreadsheet does."""
    known = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if (wanted := names[0] if sheet is None else str(sheet)) not in known:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, names, 'sheets, numbered from 1,')}")
    return known[wanted]
