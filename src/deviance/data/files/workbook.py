"""A sheet of an Excel or OpenDocument workbook, read by fastexcel."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import Any

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data.files.grid import HEAD_ROWS, Grid, GridRows, header_row, tidy
from deviance.data.files.source import Source, blaming, option
from deviance.errors import DataError, listed, suggestion, warn

# fastexcel reads a sheet as one type at a time. Only numeric and logical cells can be read as booleans, and only
# dates and times as durations.
_READINGS: tuple[Any, ...] = ("string", "float", "boolean", "duration")


def sheet_grid(path: str, source: Source) -> Grid:
    with blaming(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(os.path.abspath(path))
        sheet = _chosen(book.sheet_names, path, source.sheet)
        readings = [book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_arrow() for kind in _READINGS]
    if source.sheet is None and len(book.sheet_names) > 1:
        others = book.sheet_names[1:]
        warn(
            f"{path} has several sheets, and the first, {sheet!r}, was read. "
            f"To read {listed(map(repr, others), last='or')}, say {option('sheet', others[0])}."
        )
    columns = list(map(_cells, *(reading.columns for reading in readings)))
    texts, numbers = (pa.table([column[k] for column in columns], readings[0].schema.names) for k in range(2))
    top = texts.slice(0, (source.skip or 0) + HEAD_ROWS)
    head = [list(map(tidy, row)) for row in zip(*(column.to_pylist() for column in top.columns), strict=True)]
    at = header_row(path, head, source.skip)
    return Grid(path, head[at], lambda: [GridRows(texts.slice(at + 1), numbers.slice(at + 1))])


def _cells(texts: Any, numbers: Any, truths: Any, spans: Any) -> tuple[Any, Any]:
    """A column as text, and its numeric cells apart from short integers, whose digits can mean only one thing."""
    is_number = pc.and_(pc.is_valid(truths), pc.invert(pc.is_in(texts, pa.array(["true", "false"]))))
    is_whole = pc.equal(numbers, pc.floor(numbers))
    is_short = pc.and_(is_whole, pc.less(pc.abs(numbers), 1e15))
    numbers = pc.if_else(pc.and_kleene(is_number, pc.invert(is_short)), numbers, None)
    in_full = pc.if_else(is_whole, None, numbers).cast(pa.string())  # as text, fastexcel keeps nine decimals
    return pc.coalesce(in_full, _dates_or_durations(texts, spans)), numbers


def _dates_or_durations(texts: Any, spans: Any) -> Any:
    """A sheet stores a duration or a time of day as a date in its first year, 1900."""
    if spans.null_count == len(spans):
        return texts
    if pc.any(pc.greater(spans, pa.scalar(timedelta(days=366), spans.type))).as_py():
        return pc.if_else(pc.is_valid(spans), pc.replace_substring(texts, " 00:00:00", ""), texts)
    clocks = [span if span is None else _clock(span.total_seconds()) for span in spans.to_pylist()]
    return pc.coalesce(pa.array(clocks, pa.string()), texts)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(abs(seconds), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{rest:06.3f}".removesuffix(".000")


def _chosen(names: list[str], path: str, sheet: str | int | None) -> str:
    """By name, or else by its number, counting from 1 as a spreadsheet does."""
    known = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if (wanted := names[0] if sheet is None else str(sheet)) not in known:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, names, 'sheets, numbered from 1,')}")
    return known[wanted]
