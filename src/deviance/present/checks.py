"""The result of `check()`, as a table, as text and as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from deviance.diagnostics.verdicts import Check
from deviance.errors import counted, printable, suggestion
from deviance.present.markup import in_notebook
from deviance.present.text import wrapped

if TYPE_CHECKING:
    from deviance.present.page import Verdict

_COLUMNS = ("verdict", "finding", "size", "pvalue", "test", "consequence", "advice", "remedy")


@dataclass(frozen=True, repr=False)
class Checks:
    """Each assumption with its verdict, the likeliest cause of trouble first. `checks["zeros"]` is one of them."""

    checks: Sequence[Check]
    notes: Sequence[str] = ()

    @property
    def flags(self) -> list[str]:
        """The names of the checks that found a fault."""
        return [check.name for check in self.checks if check.is_flag]

    @property
    def ok(self) -> bool:
        return not self.flags

    @property
    def table(self) -> pd.DataFrame:
        """By check name. `remedy` is Python that gives a new fit from `fit`, or empty."""
        rows = [[getattr(check, column) for column in _COLUMNS[:-1]] + [check.remedy or ""] for check in self.checks]
        return pd.DataFrame(rows, pd.Index([check.name for check in self.checks], name="check"), list(_COLUMNS))

    def __getitem__(self, name: str) -> Check:
        by_name = {check.name: check for check in self.checks}
        if name not in by_name:
            raise KeyError(f"There is no check {name!r}. {suggestion(name, by_name, 'checks')}")
        return by_name[name]

    @property
    def headline(self) -> str:
        made, flags = sum(check.verdict != "not checked" for check in self.checks), len(self.flags)
        if not flags:
            return f"No fault was found in {counted(made, 'check')}."
        advice = " Mend the first and check again: one fault can set off the others." * (flags > 1)
        return f"{flags} of {counted(made, 'check')} found a fault.{advice}"

    def verdicts(self) -> list[Verdict]:
        """For a page."""
        from deviance.present.page import Verdict

        return [Verdict(c.verdict, _title(c), _sentences(c), printable(c.remedy or "")) for c in self.checks]

    def __str__(self) -> str:
        width = max(len(check.name) for check in self.checks) + 2
        paragraphs, rest = [wrapped(self.headline)], []
        for check in self.checks:
            if check.is_flag:
                lines = [f"FLAG  {check.name}", *(wrapped(sentence, " " * 6) for sentence in _sentences(check))]
                paragraphs.append("\n".join(lines + [" " * 10 + printable(check.remedy or "")] * bool(check.remedy)))
            else:
                rest.append(wrapped(check.finding, f"{check.verdict:13}{check.name:{width}}"))
        notes = [wrapped(note, "- ") for note in self.notes]
        return "\n\n".join(filter(None, [*paragraphs, "\n".join(rest), "\n".join(notes)]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def row(check: Check) -> str:
            verdict = '<b style="color:#D55E00">flag</b>' if check.is_flag else check.verdict
            words = "<br>".join(map(escape, _sentences(check)))
            code = f"<br><code>{escape(printable(check.remedy))}</code>" if check.remedy else ""
            cells = (verdict, escape(check.name), words + code)
            return "<tr>" + "".join(f'<td style="text-align:left">{cell}</td>' for cell in cells) + "</tr>"

        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return in_notebook(f"<p>{escape(self.headline)}</p><table>{''.join(map(row, self.checks))}</table>{notes}")


def _title(check: Check) -> str:
    return check.name.replace("_", " ").capitalize()


def _sentences(check: Check) -> list[str]:
    return list(filter(None, [check.finding, check.consequence, check.advice] if check.is_flag else [check.finding]))
