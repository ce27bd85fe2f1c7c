"""The cells of one column in one piece of a file: how they are spelt, and their values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from propcache.api import cached_property

from deviance.arrays import Mask
from deviance.data.files.grid import tidy
from deviance.data.files.missing import blanked, without_codes
from deviance.data.files.source import Source
from deviance.data.files.spelling import SPELLINGS, Reading, Seen, Tally, merged
from deviance.data.levels import ERROR_CELL
from deviance.errors import FormulaError

_ANY_SPELLING = "|".join(SPELLINGS.values())
_DECIMAL = re.compile(rf"(?!({SPELLINGS['either .']})$)-?\d+\.\d+")


def _fit(cells: Any, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False))


class Cells:
    """Plain decimals are converted at once. Of other cells, only the distinct ones are looked at."""

    def __init__(self, raw: Any, source: Source) -> None:
        self._raw, self._source = raw, source
        self._longest_word = max((len(word.encode()) for word in source.missing), default=0)

    def _without_missing(self, cells: Any) -> Any:
        if (pc.min(pc.binary_length(cells)).as_py() or 0) > self._longest_word:
            return cells  # which spares looking up every long number
        return blanked(cells, pc.is_in(cells, pa.array(["", *self._source.missing])))

    @cached_property
    def _decimals(self) -> tuple[int, Any] | None:
        """The first row whose point surely marks decimals, and the values, if all the cells are plain numbers."""
        head = self._raw[:16].to_pylist()
        row = next((row for row, cell in enumerate(head) if cell and _DECIMAL.fullmatch(cell)), None)
        try:
            return None if row is None else (row, self._without_missing(self._raw).cast(pa.float64()))
        except pa.ArrowInvalid:
            return None

    @cached_property
    def _distinct(self) -> tuple[Any, Any]:
        """The distinct cells in order of appearance, tidied and null if missing; and which one each row has."""
        encoded = self._raw.fill_null("").dictionary_encode().combine_chunks()
        cells = encoded.dictionary
        if not _fit(cells, "([!-~]([ -~]*[!-~])?)?").all():
            # After a space, a quotation mark is not taken for the start of a quoted cell.
            cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, '^ +"(.*)" *$', r"\1"))
            odd = pc.invert(pc.string_is_ascii(cells))
            cells = pc.replace_with_mask(cells, odd, pa.array(map(tidy, cells.filter(odd).to_pylist()), pa.string()))
        cells = self._without_missing(cells)
        # A code is also looked for as text, since the column may hold dates or labels.
        codes = (re.escape(f"{code:.15g}").replace(r"\.", "[.,]") + "([.,]00?)?" for code in self._source.missing_codes)
        return blanked(cells, _fit(cells, "|".join([ERROR_CELL, *codes]))), encoded.indices

    def tally(self, place: Callable[[int], str]) -> Tally:
        if self._decimals:
            row, values = self._decimals
            return {"decimal .": Seen(len(values) - values.null_count, self._raw[row].as_py(), place(row))}
        cells, rows = self._distinct
        rows = np.asarray(rows)
        counts = np.bincount(rows, minlength=len(cells))
        return {
            kind: Seen(int(counts[at].sum()), cells[at[0]].as_py(), place(int((rows == at[0]).argmax())))
            for kind, at in self._spellings(cells)
            if len(at)
        }

    def _spellings(self, cells: Any) -> Iterator[tuple[str, Any]]:
        """Each spelling, with the positions of the cells that have it."""
        left, cells = np.flatnonzero(cells.is_valid()), cells.drop_null()
        for kind, test in self._tests():
            if not len(left):
                return
            fits = test(cells)
            yield kind, left[fits]
            if fits.any():
                left, cells = left[~fits], cells.filter(~fits)
        yield "no date", left  # such as 2024-02-30

    def _tests(self) -> Iterator[tuple[str, Callable[[Any], Mask]]]:
        if self._source.dates:
            yield "given date", lambda cells: self._times(cells, self._source.dates).notna()
        for kind, pattern in SPELLINGS.items():
            yield kind, partial(self._is_date if kind in ("date", "time") else _fit, pattern=pattern)
            if kind == "whole":  # one test spares labels the rest of the list
                yield "word", lambda cells: ~_fit(cells, _ANY_SPELLING)

    def _is_date(self, cells: Any, pattern: str) -> Mask:
        fits = _fit(cells, pattern)
        return fits & self._times(cells, "ISO8601").notna() if fits.any() else fits

    @staticmethod
    def _times(cells: Any, pattern: str | None) -> Any:
        try:
            return pd.to_datetime(cells.to_pylist(), format=pattern, errors="coerce", utc=True).tz_localize(None)
        except ValueError as fault:
            raise FormulaError(f"{pattern!r} is not a format of dates: {fault}.") from None

    def swallowed_rows(self, separator: str, width: int) -> tuple[int, str] | None:
        """The row and text of a cell that holds whole lines, as when a stray quotation mark has joined them."""
        if self._decimals or not pc.any(pc.match_substring(self._distinct[0], separator)).as_py():
            return None
        breaks, marks = (np.asarray(pc.count_substring(self._raw, mark)) for mark in ("\n", separator))
        # One that is never closed also takes the file's last line end, with no separators after it.
        is_open = np.asarray(pc.ends_with(self._raw, "\n")) & (np.arange(len(breaks)) == len(breaks) - 1)
        rows = np.flatnonzero((breaks > 0) & ((marks == breaks * (width - 1)) | is_open))
        return (int(rows[0]), self._raw[rows[0]].as_py()) if len(rows) else None

    def values(self, reading: Reading) -> Any:
        if reading.kind == "decimal ." and self._decimals:
            return without_codes(self._decimals[1], self._source)
        cells, rows = self._distinct
        if reading.kind == "truth":
            cells = pc.equal(pc.utf8_lower(cells), "true")
        elif reading.kind in ("date", "time"):
            is_given = self._source.dates and self._times(cells.drop_null(), self._source.dates).notna().all()
            times = self._times(cells, self._source.dates if is_given else "ISO8601")
            cells = pa.array(times.as_unit("us")).cast(pa.date32() if reading.kind == "date" else pa.timestamp("us"))
        elif reading.kind == "duration":
            cells = pa.array(pd.to_timedelta(cells.to_pylist()).as_unit("us"))
        elif reading.kind != "text":
            cells = without_codes(_numbers(cells, mark=reading.kind[-1]), self._source)
        return cells.take(rows)


class SheetCells(Cells):
    """A sheet's `numbers` are taken as they are stored. Only its other cells are read as text."""

    def __init__(self, raw: Any, numbers: Any, source: Source) -> None:
        super().__init__(blanked(raw, numbers.is_valid()), source)
        self._numbers = without_codes(numbers, source)
        self._shown = blanked(raw, self._numbers.is_null())

    def tally(self, place: Callable[[int], str]) -> Tally:
        rows = np.flatnonzero(self._numbers.is_valid()).tolist()
        stored = {"markless": Seen(len(rows), self._shown[rows[0]].as_py(), place(rows[0]))} if rows else {}
        return merged(super().tally(place), stored)

    def values(self, reading: Reading) -> Any:
        others = super().values(reading)
        if self._numbers.null_count == len(others):
            return others
        return pc.coalesce(self._shown if reading.kind == "text" else self._numbers, others)


def _numbers(cells: Any, mark: str) -> Any:
    if not _fit(cells.drop_null(), r"-?\d+").all():
        cells = pc.replace_substring_regex(cells, rf"[{'.' if mark == ',' else ','}'\x{{2019}}\x{{202f}} +]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")
    return cells.cast(pa.float64())
