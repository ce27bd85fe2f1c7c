"""A table that says how it was made."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import Any, ClassVar

import pandas as pd

from deviance.present.text import wrapped


class Noted(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints its `notes` below itself. `origin` is what a later call needs to go on from it."""

    _metadata: ClassVar[list[str]] = ["notes", "origin"]
    notes: Sequence[str] = ()
    origin: Any = None

    @property
    def _constructor(self) -> type[Noted]:
        return Noted

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *(wrapped(note, "- ") for note in self.notes)])

    def _repr_html_(self) -> str | None:
        table: str | None = super()._repr_html_()
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return table and f'{table}<ul class="tex2jax_ignore mathjax_ignore">{notes}</ul>'


def noted(values: Any, index: pd.Index, columns: Sequence[str] | None, notes: Sequence[str]) -> Noted:
    table = Noted(values, index, columns)
    table.notes = tuple(notes)
    return table
