"""Writing a fit, or its predictions, to a file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from deviance.data.files.reading import open_files, read_pieces
from deviance.data.files.source import Piece, Source, expand, format_of
from deviance.data.progress import Progress
from deviance.data.table import ArrowTable, Table
from deviance.errors import collected_warnings, require_choice, warn
from deviance.fit.questions import Questions
from deviance.present.summary import Summary

if TYPE_CHECKING:
    from deviance.inference.effects.variables import Summaries

_MOST_SUMMARIES = 1000  # columns
BATCH_ROWS = 250_000
SUMMARY_PARTS = ("title", "setup", "coefficients", "measures", "notes", "components")


class Written(NamedTuple):
    rows: int
    without_prediction: int


class Saving(Questions):
    @property
    def _inputs(self) -> Sequence[str]:
        """The files that the model came from, which nothing may replace."""
        return self._fitted.cases.table.paths

    def _summary_without_rows(self) -> Summary:
        """Without the labels of separated rows, or the values that fell outside the bands of a `cut`."""
        summary, findings = self.summary(), self._findings
        outside = list(self._fitted.cases.dropped.outside_bands())
        notes = [note for note in summary.notes if note not in outside]
        plain = findings.without_rows().separation
        return replace(summary, notes=[plain if plain and note == findings.separation else note for note in notes])

    def _summaries(self) -> Summaries | None:
        """What `means` needs of the rows, unless that would take long or hold whole columns of a streamed table."""
        if self._fitted.cases.rows.is_streamed or len(self._model.columns) > _MOST_SUMMARIES:
            return None
        return self._variables().summaries()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without the rows that it was fitted to. `load` reads it.

        An existing file is replaced only if it is a saved model.
        """
        from deviance.storage import document
        from deviance.storage.fitted import fitted_entries
        from deviance.storage.summaries import summaries_entry

        summary = self._summary_without_rows()
        printed = {name: getattr(summary, name) for name in SUMMARY_PARTS}
        entries = fitted_entries(self._results, self._null_statistics, self._findings.without_rows())
        entries["variance_shares"] = self._shares._asdict() if self._model.groups else None
        entries["typical"] = (summaries := self._summaries()) and summaries_entry(summaries)
        document.write(Path(path), {**entries, "iterations": self.iterations, "summary": printed}, self._inputs)

    def predict_file(
        self,
        data: str | os.PathLike[str] | Source,
        out: str | os.PathLike[str],
        *,
        intervals: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        weights: str | None = None,
        unknown: str = "raise",
        random: str = "conditional",
        **options: Any,
    ) -> Written:
        """Copy the rows of a file or a glob to `out`, with their predictions, holding only a piece in memory at a time.

        Args:
            out: A .csv, .tsv or .parquet file, or "-" for standard output. Text can be compressed, as in .csv.gz.
                The file appears whole or not at all, and replaces only earlier predictions.
            intervals: "confidence" or "prediction" adds `se`, `lower` and `upper` beside `predicted`.
            weights: The column with the new rows' weights or trials, for prediction intervals.
            unknown: As in `predict`.
            random: As in `predict`.
            **options: Those of `read`.

        Returns:
            The number of `rows`, and of those that are `without_prediction`.
        """
        from deviance.data.files import output

        require_choice("intervals", intervals, (None, "confidence", "prediction"))
        source = data if isinstance(data, Source) else Source(os.fspath(data), **options)
        source, paths, out = replace(source, known_text=self._model.text_columns), expand(source.path), os.fspath(out)
        output.require_writable(out, [*paths, *self._inputs])
        files = open_files(source, paths)
        needs_types = format_of(out) == "parquet" and format_of(paths[0]) in ("text", "workbook")
        types = output.lossless_types(files, BATCH_ROWS, self._model.columns) if needs_types else {}
        rows = blank = 0
        cautions: dict[str, str] = {}  # the first of each kind, whatever its numbers

        def predicted(piece: Piece) -> Any:
            nonlocal rows, blank
            table = ArrowTable(piece.values, rows)
            table.paths = paths
            with collected_warnings() as messages:
                columns = self._predicted_columns(
                    table, intervals, level, scale, weights, unknown=unknown, random=random
                )
            for message in messages:
                place = f"In data rows {rows + 1:,} to {rows + table.n_rows:,}, and perhaps later ones: "
                kind = re.sub(r"[\d,]+ rows?|(?<=has no band).*", "", message)
                cautions.setdefault(kind, place * (rows + table.n_rows >= BATCH_ROWS) + message)
            rows, blank = rows + table.n_rows, blank + int(columns.isna().all(axis=1).sum())
            progress.advance(table.n_rows)
            return output.copied(piece, types, columns)

        with Progress() as progress:
            progress.begin("Predicting", None)
            output.write_tables(map(predicted, read_pieces(files, source, BATCH_ROWS)), out)
        for caution in cautions.values():
            warn(caution)
        return Written(rows, blank)

    def _predicted_columns(
        self, table: Table, intervals: str | None, level: float, scale: str, weights: str | None, **choices: str
    ) -> pd.DataFrame:
        if not intervals and not weights:
            found = self.predict(table, scale, **choices)
            return found.to_frame("predicted") if found.ndim == 1 else found.add_prefix("predicted ")
        found = self.intervals(table, intervals or "confidence", level, scale, weights=weights, **choices)
        found = found.rename(columns={"estimate": "predicted"})
        if found.index.nlevels == 1:
            return found
        categories = found.index.unique(-1)  # each row of the table has a row here for each category
        return pd.concat([found.xs(name, level=-1).add_suffix(f" {name}") for name in categories], axis=1)
