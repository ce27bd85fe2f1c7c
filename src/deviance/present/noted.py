"""Results as pandas tables, which can say how they were made."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any, ClassVar

import pandas as pd

from deviance.arrays import Array
from deviance.errors import printable_lines
from deviance.families.base import Family
from deviance.model.model import Model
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
        # In a narrow window pandas would hide the middle columns, which here hold the answer.
        rows = {name: pd.get_option(f"display.{name}") for name in ("max_rows", "min_rows", "max_colwidth")}
        table = self.to_string(line_width=200, show_dimensions="truncate", **rows)
        return "\n".join([printable_lines(table), *(wrapped(note, "- ") for note in self.notes)])

    def _repr_html_(self) -> str | None:
        table: str | None = super()._repr_html_()
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return table and f'{table}<ul class="tex2jax_ignore mathjax_ignore">{notes}</ul>'


@cache
def _headings(names: tuple[str, ...]) -> pd.Index:
    """Building an index of text takes longer than most answers do."""
    return pd.Index(names)


def frame(values: Array, index: pd.Index, columns: tuple[str, ...]) -> pd.DataFrame:
    """It takes `values` over."""
    return pd.DataFrame(values, index, _headings(columns).view(), copy=False)


def noted(values: Any, index: pd.Index, columns: Sequence[str] | None, notes: Sequence[str]) -> Noted:
    table = Noted(values, index, _headings(columns).view() if isinstance(columns, tuple) else columns)
    table.notes = tuple(notes)
    return table


def interval_table(model: Model, values: Array, index: pd.Index) -> Noted:
    """From (rows, 4), or from (rows, categories, 4), whose categories become the index's last level."""
    if values.ndim == 3:
        index = model.by_category(index, (model.family.levels or ())[-values.shape[1] :])
    return noted(values.reshape(-1, 4), index.view(), ("estimate", "se", "lower", "upper"), ())


def response_table(family: Family, draws: Array, index: pd.Index) -> pd.DataFrame:
    """From (rows, draws), in which a category is its code."""
    if not family.levels:
        return pd.DataFrame(draws, index.view(), copy=False)
    columns = (pd.Categorical.from_codes(codes.astype(int), family.levels) for codes in draws.T)
    return pd.DataFrame(dict(enumerate(columns)), index.view())
