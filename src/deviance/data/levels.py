"""The names of levels: how a value is written, what a name spells, and how several lists of names become one."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Array
from deviance.errors import DataError, listed

LOGICAL_LEVELS = ("False", "True")
# From here on, two integers can share one float64.
EXACT_UP_TO = 2**53
# How spreadsheets, in any language, and SPSS write a value that could not be computed: #N/A, #DIV/0!, #NULL!
# R and pandas print a missing level as <NA>.
_CAPITAL = r"(?:[A-Z]|[^\x00-\x7f])"
ERROR_CELL = rf"#(?:{_CAPITAL}|[/0_.])+[!?]|#{_CAPITAL}/{_CAPITAL}|#N[ABV]|#GETTING_DATA|Err:5\d\d|<NA>"

_WHOLE = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Spaces, and punctuation beside a letter or at the end. Signs stay, since A+ is not A-, and so do marks within numbers.
_MARKS = r"""[ \t._,;:!?'\u2019"/()\-–]"""
_INESSENTIAL = re.compile(rf"(?<=[^\W\d]){_MARKS}+(?=\w)|(?<=\d){_MARKS}+(?=[^\W\d])|[.,;:!?)]+(?=\0)|[ \t\r\n]+")


def label(value: Any) -> str:
    """The name of a level. A number has at most 15 significant digits, as in R, so rounding does not show.

    >>> label(1990.0), label(0.1 + 0.2), label(np.float32(0.1))
    ('1990', '0.3', '0.1')
    """
    if not isinstance(value, float | np.floating):
        return str(value)
    if not (number := float(value)).is_integer():
        short = float(f"{number:.6g}")  # the digits that float32 keeps
        number = short if float(np.float32(short)) == number else float(f"{number:.15g}")
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else str(number)


def date_label(days: float) -> str:
    """
    >>> date_label(19723), date_label(19723.5)
    ('2024-01-01', '2024-01-01 12:00:00')
    """
    text = str(np.datetime64(round(days * 86_400_000), "ms")).replace("T", " ")
    return text.removesuffix(".000").removesuffix(" 00:00:00")


def spelt_days(text: str) -> float | None:
    """The days since 1970 of a date or time that starts with its year."""
    with suppress(ValueError):
        if _ISO_DATE.match(text):
            time = datetime.fromisoformat(text)
            return (time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)) / timedelta(days=1)
    return None


def spelt_value(text: str) -> str | None:
    """The label of the number that a text spells, exactly: a numeral, a truth value or a date.

    >>> spelt_value("007"), spelt_value("1.50"), spelt_value("TRUE"), spelt_value("1970-01-03"), spelt_value("a")
    ('7', '1.5', '1', '2', None)
    """
    text = text.strip()
    if _WHOLE.fullmatch(text):
        return str(int(text))
    number = float(text) if _DECIMAL.fullmatch(text) else spelt_days(text)
    return {"true": "1", "false": "0"}.get(text.lower()) if number is None else label(number)


def parse_numbers(levels: Sequence[str]) -> Array:
    """The number that each text spells, or NaN."""
    return np.asarray(pd.to_numeric(pd.Series(levels, dtype=object).str.strip(), errors="coerce"), dtype=float)


def words_among(levels: Sequence[str]) -> list[str]:
    """The texts that spell no number."""
    return [level for level, x in zip(levels, parse_numbers(levels), strict=True) if np.isnan(x)]


@lru_cache(maxsize=32)
def look_alikes(levels: tuple[str, ...]) -> list[list[str]]:
    """The groups of levels that differ only in case, spacing or punctuation.

    >>> look_alikes(("North", "north.", "A+", "A-", "1.5", "15"))
    [['North', 'north.']]
    """
    text = unicodedata.normalize("NFKC", "\0".join([level.replace("\0", "") for level in levels]) + "\0").casefold()
    keys = _INESSENTIAL.sub("", text).split("\0")[:-1]
    if len(set(keys)) == len(keys):
        return []
    groups: dict[str, list[str]] = {}
    for key, level in zip(keys, levels, strict=True):
        groups.setdefault(key, []).append(level)
    return [group for group in groups.values() if len(group) > 1]


def merged_levels(parts: Iterable[tuple[str, ...]], is_ordered: bool, name: str) -> tuple[str, ...]:
    """One order of the levels that the parts of a table list, each in its own order.

    It is the only order that agrees with every part. If there is no such order, ordered levels are refused. Others
    are sorted if each part has them sorted, and otherwise follow the fullest part.
    """
    orders = sorted(dict.fromkeys(parts), key=len, reverse=True)
    levels = tuple(dict.fromkeys(level for order in orders for level in order))
    if len(orders) == 1:
        return levels
    if only := _only_order(levels, orders):
        return only
    if is_ordered:
        shown = listed((f"({listed(map(repr, order), last='then')})" for order in orders), 4)
        raise DataError(
            f"The ordered categories of column {name!r} are {shown} in different parts of the table, which settles no "
            "one order. Give every part the same categories."
        )
    if len(levels) > len(orders[0]):
        values = dict(zip(levels, parse_numbers(levels).tolist(), strict=True))
        keys: list[Any] = [str] if np.isnan(list(values.values())).any() else [values.get, str]
        for key in keys:
            if all(list(order) == sorted(order, key=key) for order in orders):
                return tuple(sorted(levels, key=key))
    return levels


def _only_order(levels: tuple[str, ...], orders: list[tuple[str, ...]]) -> tuple[str, ...] | None:
    """A topological order is the only one if each level stands directly before the next in some part."""
    steps = {step for order in orders for step in pairwise(order)}
    sorter = TopologicalSorter[str](dict.fromkeys(levels, ()))
    for earlier, later in steps:
        sorter.add(later, earlier)
    try:
        found = tuple(sorter.static_order())
    except CycleError:
        return None
    return found if steps.issuperset(pairwise(found)) else None
