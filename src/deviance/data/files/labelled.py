"""Stata's and SPSS's files, read by pyreadstat. Value labels become a factor's levels, in the order of their codes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deviance.data import marks
from deviance.data.files.missing import blanked, without_codes
from deviance.data.files.schemas import common_schema
from deviance.data.files.source import Piece, Source, blaming, option
from deviance.data.levels import label
from deviance.errors import DataError

Labels = Mapping[Any, str]


class LabelledFiles:
    def __init__(self, paths: list[str], source: Source) -> None:
        tables, labels = {}, dict[str, dict[Any, str]]()
        for path in paths:
            tables[path], found = _read(path, source)
            for name, own in found.items():
                if any(labels.setdefault(name, {}).setdefault(code, text) != text for code, text in own.items()):
                    raise DataError(f"{path} and {paths[0]} give different labels to the codes of column {name!r}.")
        schema = common_schema({path: table.schema for path, table in tables.items()})
        codes = pa.concat_tables(table.select(schema.names).cast(schema) for table in tables.values())
        self._values = self._written = codes
        for j, name in enumerate(codes.column_names):
            field, values = _meant(name, without_codes(codes[j], source), labels.get(name, {}), source)
            self._values = self._values.set_column(j, field, values)
            if pa.types.is_dictionary(values.type):
                self._written = self._written.set_column(j, name, _labelled(codes[j], labels[name]))

    def pieces(self, rows: int) -> Iterator[Piece]:
        for start in range(0, max(len(self._values), 1), rows):
            yield Piece(self._values.slice(start, rows), self._written.slice(start, rows))


def _read(path: str, source: Source) -> tuple[Any, Mapping[str, Labels]]:
    """The codes, and each column's labels. What either program counts as missing is null, and so is empty text."""
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"Reading {path} needs the package pyreadstat. Install it with pip install pyreadstat."
        ) from None
    read = pyreadstat.read_dta if path.lower().endswith(".dta") else pyreadstat.read_sav
    with blaming(path, Exception):  # its errors share no other class
        frame, about = read(path, encoding=source.encoding)
    columns = {name: pa.array(values.mask(values.isin([""])), from_pandas=True) for name, values in frame.items()}
    return pa.table(columns), about.variable_value_labels


def _meant(name: str, codes: Any, labels: Labels, source: Source) -> tuple[Any, Any]:
    """A factor if every value has a label. If only some have, they may be answers or may stand for no answer."""
    codes = blanked(codes, np.isin(codes.to_numpy(), [code for code, text in labels.items() if text in source.missing]))
    present = pc.unique(codes).drop_null().to_pylist() if labels else []
    named = [code for code in present if code in labels]
    if name in source.text and not pa.types.is_temporal(codes.type):
        values = pa.array([code if code is None else label(code) for code in codes.to_pylist()], pa.string())
        return pa.field(name, values.type), values
    field = pa.field(name, codes.type)
    if not named:
        return field, codes
    if len(named) == len(present) or name in source.levels:
        values = _labelled(codes, labels)
        return marks.marked(field.with_type(values.type), marks.DECLARED), values
    code = label(max(named))
    message = (
        f"In {source.name}, column {name!r} holds {code}, which has the label {labels[max(named)]!r}, among values "
        f"that have none. If it stands for no answer, say {option('missing', code)}. To use the codes as they are, "
        f"say {option('text', name)} and write as.numeric() or factor() around the column."
    )
    return marks.marked(field, marks.AMBIGUOUS, message), codes


def _labelled(codes: Any, labels: Labels) -> Any:
    dictionary = marks.as_dictionary(codes)
    names, levels = pd.factorize(
        pd.Series([labels.get(c, label(c)) for c in dictionary.dictionary.to_pylist()], dtype=object)
    )
    return pa.DictionaryArray.from_arrays(
        pa.array(names).take(dictionary.indices), pa.array(levels.tolist(), pa.string())
    )
