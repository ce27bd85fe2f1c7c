"""The result of `suggest`: the families that were tried, the one to use, and why."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from math import isnan
from typing import Any

import pandas as pd

from deviance.errors import printable
from deviance.present.markup import html_table, in_notebook
from deviance.present.text import aligned, wrapped


@dataclass(frozen=True, repr=False)
class Suggestion:
    """`best` is the recommended fit, and `name` its row in `table` and its key in `fits`. `code` fits it again."""

    name: str
    fits: dict[str, Any]
    table: pd.DataFrame
    reasons: list[str]
    code: str

    @property
    def best(self) -> Any:
        return self.fits[self.name]

    def _rows(self) -> list[list[str]]:
        def shown(x: float) -> str:
            return "" if isnan(x) else f"{x:,.1f}"

        rows = [
            [row.Index, f"{round(row.n_params, 1):g}", shown(row.aicc), shown(row.delta), row.flags or "none"]
            for row in self.table.itertuples()
        ]
        return [["model", "parameters", "AICc", "delta", "flags"], *rows]

    def __str__(self) -> str:
        rows = self._rows()
        lines = [f"{line}  {row[-1]}" for line, row in zip(_padded([row[:-1] for row in rows]), rows, strict=True)]
        reasons = [wrapped(reason, "- ") for reason in self.reasons]
        return "\n".join([f"Recommended: {self.name}", f"    {printable(self.code)}", "", *reasons, "", *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{escape(reason)}</li>" for reason in self.reasons)
        heading = f"<p><b>Recommended: {escape(self.name)}</b></p><pre>{escape(printable(self.code))}</pre>"
        return in_notebook(f"{heading}<ul>{reasons}</ul>{html_table(self._rows())}")


def _padded(rows: list[list[str]]) -> list[str]:
    lines = aligned(rows)
    return [line.ljust(len(lines[0])) for line in lines]
