"""The predict command."""

from __future__ import annotations

from typing import Any

import deviance as dv
from deviance.cli.wording import note
from deviance.data.files.source import Source
from deviance.data.files.writing import STANDARD_OUTPUT, require_no_input
from deviance.errors import counted


def predict(model: str, source: Source, out: str | None, **arguments: Any) -> None:
    require_no_input(out or STANDARD_OUTPUT, [model])
    rows, blank = dv.load(model).predict_file(source, out or STANDARD_OUTPUT, **arguments)
    if blank:
        note(f"There is no prediction for {counted(blank, 'row')} of {rows:,}, as when a predictor is missing.")
    if out:
        note(f"Wrote {counted(rows, 'row')} to {out}.")
