"""Writing a fit, or its predictions, to a file."""

from __future__ import annotations

import os
import re
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from deviance.data.files import Source, read_batches
from deviance.data.files.source import expand
from deviance.data.progress import Progress
from deviance.data.table import Table, as_table
from deviance.errors import DevianceWarning, require_choice, warn
from deviance.fit.questions import Questions

BATCH_ROWS = 250_000
SUMMARY_PARTS = ("title", "setup", "coefficients", "measures", "notes")


class Written(NamedTuple):
    rows: int
    without_prediction: int


class Saving(Questions):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without the rows that it was fitted to. `load` reads it."""
        from deviance.storage import document
        from deviance.storage.fitted import fitted_entries

        summary = self.summary()
        printed = {name: getattr(summary, name) for name in SUMMARY_PARTS}
        entries = fitted_entries(self._fitted, self._null, self._findings)
        document.write(Path(path), {**entries, "iterations": self.iterations, "summary": printed})

    def predict_file(
        self,
        data: str | os.PathLike[str] | Source,
        out: str | os.PathLike[str],
        *,
        intervals: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        weights: str | None = None,
        **options: Any,
    ) -> Written:
        """Copy the rows of a file or a glob to `out`, with their predictions, holding only a piece in memory at a time.

        Args:
            out: A .csv, .csv.gz or .parquet file, which appears whole or not at all, or "-" for standard output.
            intervals: "confidence" or "prediction" adds `se`, `lower` and `upper` beside `predicted`.
            weights: The column with the new rows' weights or trials, for prediction intervals.
            **options: Those of `read`.

        Returns:
            The number of `rows`, and of those that are `without_prediction`.
        """
        from deviance.data.files.tables import with_columns, write_tables
        from deviance.data.files.writing import require_apart

        require_choice("intervals", intervals, (None, "confidence", "prediction"))
        source = data if isinstance(data, Source) else Source(os.fspath(data), **options)
        require_apart(expand(source.path), os.fspath(out))
        rows = blank = 0
        cautions: dict[str, str] = {}  # the first of each kind, whatever its counts

        def predicted(batch: Any) -> Any:
            nonlocal rows, blank
            table = as_table(batch)
            table.index, table.is_file = pd.RangeIndex(rows, rows + table.n_rows), True
            with warnings.catch_warnings(record=True, action="always", category=DevianceWarning) as caught:
                columns = self._predicted_columns(table, intervals, level, scale, weights)
            for message in (str(caution.message) for caution in caught):
                place = f"In data rows {rows + 1:,} to {rows + table.n_rows:,}"
                cautions.setdefault(re.sub(r"[\d,]+ rows?", "", message), f"{place}, and perhaps later ones: {message}")
            rows, blank = rows + table.n_rows, blank + int(columns.isna().all(axis=1).sum())
            progress.advance(table.n_rows)
            return with_columns(batch, columns)

        with Progress() as progress, closing(read_batches(source, BATCH_ROWS)) as batches:
            progress.begin("Predicting", None)
            write_tables(map(predicted, batches), os.fspath(out))
        for caution in cautions.values():
            warn(caution)
        return Written(rows, blank)

    def _predicted_columns(
        self, table: Table, intervals: str | None, level: float, scale: str, weights: str | None
    ) -> pd.DataFrame:
        if not intervals and not weights:
            found = self.predict(table, scale)
            return found.to_frame("predicted") if found.ndim == 1 else found.add_prefix("predicted ")
        found = self.intervals(table, intervals or "confidence", level, scale, weights=weights)
        found = found.rename(columns={"estimate": "predicted"})
        if found.index.nlevels == 1:
            return found
        categories = found.index.unique(-1)  # each row of the table has a row here for each category
        return pd.concat([found.xs(name, level=-1).add_suffix(f" {name}") for name in categories], axis=1)
