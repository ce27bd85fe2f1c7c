"""A file's rows, copied as they were written, with predictions beside them."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from deviance.data.files import compression
from deviance.data.files.reading import Files
from deviance.data.files.source import Piece, format_of
from deviance.data.files.writing import STANDARD_OUTPUT, Output, require_no_input
from deviance.errors import DataError, printable_lines

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
# How a cell must be spelt if its value is to say all that its text does: 1.5 does, but not 1.10 or 007.
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_PLAIN = {
    pa.int64(): _WHOLE,
    pa.float64(): rf"{_WHOLE}(\.(0|0*\d{{0,16}}[1-9]))?|-?[1-9](\.\d{{0,15}}[1-9])?e[-+]\d\d",
    pa.bool_(): "(?i:true|false)",
    pa.date32(): r"\d{4}-\d\d-\d\d",
    pa.timestamp("us"): r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?",
}
# A spreadsheet runs a cell that starts like a formula. A signed number, or a dash, is none.
_FORMULA = r"^\s*[-=+@]"
_SIGNED = r"^\s*(-+|[-+]([\d.,' ]+([eE][-+]?\d+| ?%)?|(?i:inf)))\s*$"


def _holds_predictions(path: Path) -> bool:
    with suppress(DataError, OSError, pa.ArrowException, *compression.FAULTS):
        if format_of(str(path)) == "parquet":
            names = parquet.read_schema(path).names
        else:
            with compression.opened(str(path), "r") as stream:
                names = csv.open_csv(
                    stream, parse_options=csv.ParseOptions(delimiter=_separator(str(path)))
                ).schema.names
        ending = " ".join(name.partition(" ")[0].rstrip("_") for name in names[-4:])
        is_by_level = ending.endswith("predicted predicted")
        return names[-1].rstrip("_") == "predicted" or is_by_level or ending == "predicted se lower upper"
    return False


PREDICTIONS = Output("a table of predictions", _holds_predictions)


def _separator(out: str) -> str:
    if out == STANDARD_OUTPUT or (os.path.exists(out) and not os.path.isfile(out)):  # such as a pipe
        return ","
    if separator := _SEPARATORS.get(os.path.splitext(compression.split_compression(out)[0])[1].lower()):
        return separator
    raise DataError(
        f"Cannot write {out}: its name must say its format. Use .csv, which Excel opens, .tsv or .parquet. "
        "Text can be compressed, as in .csv.gz."
    )


def require_writable(out: str, inputs: Sequence[str]) -> None:
    if format_of(out) != "parquet":
        _separator(out)
    if out == STANDARD_OUTPUT:
        require_no_input(out, inputs)
    else:
        PREDICTIONS.require_free(out, inputs)


def lossless_types(files: Files, rows: int, typed: Collection[str]) -> dict[int, Any]:
    """For a text file's columns, by position, the types in which no cell would lose anything.

    The columns that are `typed` in any case keep the type in which they were read.
    """
    fitting: dict[int, list[Any]] = {}
    for values, written in files.pieces(rows):
        for j, field in enumerate(values.schema):
            kinds = fitting.setdefault(j, [pa.int64(), field.type] if field.type == pa.float64() else [field.type])
            cells = written[j].filter(pc.is_valid(values[j]))
            is_kept = field.name in typed and field.type != pa.string()
            fitting[j] = [kind for kind in kinds if (is_kept and kind == field.type) or _are_plain(cells, kind)]
            if values[j].null_count and not is_kept:  # a code such as -999 would be lost
                gaps = written[j].filter(pc.is_null(values[j]))
                fitting[j] *= _all_fit(gaps, "|NA")
    return {j: kinds[0] for j, kinds in fitting.items() if kinds}


def _are_plain(cells: Any, kind: Any) -> bool:
    return kind in _PLAIN and _all_fit(cells, _PLAIN[kind])


def _all_fit(cells: Any, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py() is not False


def copied(piece: Piece, types: dict[int, Any], predictions: pd.DataFrame) -> Any:
    """A prediction's name gets an underscore if the table has it already."""
    table = piece.written
    for j, kind in types.items():
        table = table.set_column(j, table.column_names[j], piece.values[j].cast(kind))
    names = _distinct([*table.column_names, *predictions])[table.num_columns :]
    for name, (_, values) in zip(names, predictions.items(), strict=True):
        table = table.append_column(name, pa.array(values, from_pandas=True))
    return table


def _distinct(names: list[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:
            name += "_"
        distinct[name] = None
    return list(distinct)


def _renamed(table: Any, names: list[str]) -> Any:
    return table if names == table.column_names else table.rename_columns(names)


def write_tables(tables: Iterator[Any], out: str) -> None:
    """One table or more, of one schema, in the format that the name says."""
    if out == STANDARD_OUTPUT:
        for text in _delimited(tables, ","):
            sys.stdout.buffer.write(printable_lines(text.decode()).encode() if sys.stdout.isatty() else text)
        return
    with PREDICTIONS.replacing(out) as draft:
        if format_of(out) == "parquet":
            first = next(tables)
            names = _distinct(first.column_names)  # other programs cannot read two columns of one name
            with parquet.ParquetWriter(draft, _renamed(first, names).schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(_renamed(table, names))
        else:
            with compression.opened(str(draft), "w") as stream:
                stream.write("\ufeff".encode())  # without this mark Excel misreads accents
                for text in _delimited(tables, _separator(out)):
                    stream.write(text)


def _delimited(tables: Iterator[Any], separator: str) -> Iterator[bytes]:
    """Text is quoted only in a piece where some cell needs it."""
    for at, table in enumerate(tables):
        names = _as_cells(pa.array(table.column_names)).to_pylist()
        cells = pa.table(list(map(_as_cells, table.columns)), names)
        options = partial(csv.WriteOptions, include_header=not at, delimiter=separator)
        try:
            csv.write_csv(cells, buffer := pa.BufferOutputStream(), options(quoting_style="none"))
        except pa.ArrowInvalid:
            csv.write_csv(cells, buffer := pa.BufferOutputStream(), options(quoting_style="needed"))
        yield buffer.getvalue().to_pybytes()


def _as_cells(values: Any) -> Any:
    """In a type that Arrow writes legibly, and with an apostrophe before what looks like a formula."""
    values = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
    kind = values.type
    if pa.types.is_primitive(kind) and not (pa.types.is_duration(kind) or pa.types.is_interval(kind)):
        return values
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        is_pandas = getattr(kind, "extension_name", "").startswith("pandas.") or pa.types.is_duration(kind)
        cells = values.to_pandas() if is_pandas else values.to_pylist()
        values = pa.array(list(map(_text_of, cells, values.is_valid().to_pylist())), pa.string())
    values = values.cast(pa.large_string())
    rows = np.flatnonzero(pc.match_substring_regex(values, _FORMULA).fill_null(False))
    is_formula = np.zeros(len(values), dtype=bool)
    is_formula[rows] = ~np.asarray(pc.match_substring_regex(values.take(rows), _SIGNED), dtype=bool)
    return pc.if_else(is_formula, pc.utf8_replace_slice(values, 0, 0, "'"), values) if is_formula.any() else values


def _text_of(cell: Any, is_valid: bool) -> str | None:
    if not is_valid:
        return None
    return (
        cell.decode(errors="backslashreplace")
        if isinstance(cell, bytes)
        else f"{cell:f}"
        if isinstance(cell, Decimal)
        else str(cell)
    )
