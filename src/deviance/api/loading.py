"""The calls that read a table or a saved model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from deviance.data import marks
from deviance.data.files.reading import data_frame, open_files, read_whole
from deviance.data.files.source import Source, expand
from deviance.errors import DataError, DevianceError, warn
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.fit import Fit
from deviance.fit.base import Modelled
from deviance.fit.saving import SUMMARY_PARTS
from deviance.formula.evaluate import Functions
from deviance.inference.effects.variables import Summaries, Variables
from deviance.inference.likelihood.goodness import Null
from deviance.inference.mixed.shares import Shares
from deviance.present.summary import Summary
from deviance.storage import document
from deviance.storage.fitted import fitted_from
from deviance.storage.summaries import summaries_from


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    skip: int | None = None,
    missing: str | float | Sequence[str | float] = "NA",
    text: str | Sequence[str] = (),
    levels: Mapping[str, Sequence[object]] | None = None,
) -> pd.DataFrame:
    """Read a text, Parquet, Excel, Stata or SPSS file as `glm` does, with options for what it leaves unclear.

    A column that could be read in two ways stays text, with a warning that names the option that settles it.
    Row names become the index, unless they only count the rows.

    Args:
        path: A local file, a glob, a folder of Parquet files, or "-" for standard input.
        sheet: A workbook's sheet: its name, or its number counting from 1.
        encoding: That of a text file, if it is not UTF-8, such as "cp1252".
        separator: The character between cells, if it is not found by itself. " " stands for any run of spaces.
        decimal: "." or ",", for numbers such as 1,234 that can be read both ways.
        dates: The format of dates that do not start with the year, such as "%d/%m/%Y".
        skip: The number of rows above the header, if it is not found by itself.
        missing: What stands for a missing value, besides an empty cell.
        text: Columns that hold labels, however much they look like numbers or dates.
        levels: For each column named, its levels in order. The first is the baseline.
    """
    source = Source(os.fspath(path), sheet, encoding, separator, decimal, dates, skip, missing, text, levels or {})
    table = read_whole(open_files(source, expand(source.path)), source)
    for message in marks.marked_with(table.schema, marks.AMBIGUOUS).values():
        warn(message)
    return data_frame(table)


class SavedFit(Fit):
    """A fit as `load` returns it. What needs the fitted rows, such as `check()`, raises `NotDefinedError`."""

    def __init__(
        self, saved: document.Document, family: Family | None, link: BaseLink | None, functions: Functions
    ) -> None:
        self._results, self._saved_null, self._findings = fitted_from(saved, family, link, functions)
        Modelled.__init__(self, self._results.model, self._results.nobs)
        self._iterations: int = saved["iterations"]
        if self._model.groups:
            self._shares = Shares(**saved["variance_shares"])
        self._saved_summaries = saved["typical"] and summaries_from(saved["typical"], self._model.meanings)
        self._summary = Summary(**{name: saved["summary"][name] for name in SUMMARY_PARTS})

    @property
    def iterations(self) -> int:
        return self._iterations

    @property
    def _inputs(self) -> Sequence[str]:
        return ()

    @property
    def _null_statistics(self) -> Null:
        return self._saved_null

    def _variables(self) -> Variables:
        return Variables(self._model, summaries=self._saved_summaries)

    def _summaries(self) -> Summaries | None:
        return self._saved_summaries

    def _summary_without_rows(self) -> Summary:
        return self._summary

    def summary(self) -> Summary:
        return self._summary


def load(
    path: str | os.PathLike[str],
    *,
    family: Family | None = None,
    link: BaseLink | None = None,
    functions: Functions | None = None,
) -> SavedFit:
    """Read a model that `save` wrote, in this release or an earlier one. No code in the file is run.

    A model that was fitted with a `family`, a `link` or `functions` of your own needs the same ones again.
    """
    saved = document.read(Path(path).expanduser())
    try:
        return SavedFit(saved, family, link, functions or {})
    except DevianceError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as fault:
        raise DataError(f"{path} does not describe a model that can be rebuilt: {fault}.") from None
