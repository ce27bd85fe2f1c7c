"""Tests as tables and as phrases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from math import isinf, isnan

import numpy as np
import pandas as pd

from deviance.arrays import Array
from deviance.errors import listed
from deviance.inference.testing.hypotheses import Test
from deviance.inference.testing.tests import TITLES
from deviance.present.noted import noted
from deviance.present.text import number, pvalue

COLUMNS = ("df", "statistic", "pvalue")
_ORDERS = {
    1: "each term after those above it",
    2: "each term after all that do not contain it",
    3: "each term after all others, under sum-to-zero coding",
}


def values_of(tests: Iterable[Test]) -> Array:
    """A row of `COLUMNS` for each."""
    return np.array([(test.df, test.statistic, test.pvalue) for test in tests], dtype=float).reshape(-1, 3)


def distribution_of(test: Test) -> str:
    return (
        "chi-squared"
        if isinf(test.df_residual)
        else f"F with {round(test.df_residual, 1):,.12g} residual degrees of freedom"
    )


def term_table(
    tests: Mapping[str, Test], kind: int, test: str, is_varied: bool = False, more: Sequence[str] = ()
) -> pd.DataFrame:
    """If the residual degrees of freedom differ (`is_varied`), they get a column."""
    notes = [f"Type {kind} {TITLES[test]} tests: {_ORDERS[kind]}."] + [
        f"The statistic is {distribution_of(first)}." for first in list(tests.values())[:1]
    ]
    if is_varied:
        notes[1:] = ["The statistic is F, with Satterthwaite's residual degrees of freedom."]
    if aliased := [name for name, found in tests.items() if not found.df]:
        notes.append(f"Nothing is left to test of {listed(aliased)}: other terms span the same columns.")
    if failed := [name for name, found in tests.items() if found.df and isnan(found.statistic)]:
        cause = {
            "wald": "an estimate is infinite, or there are too few clusters or rows",
            "score": "the information at the smaller model is not positive definite",
        }.get(test, "the smaller model has no maximum, or no degrees of freedom are left")
        notes.append(f"There is no {TITLES[test]} test of {listed(failed)}: {cause}.")
    table = noted(values_of(tests.values()), pd.Index(list(tests), dtype=object, name="term"), COLUMNS, [*notes, *more])
    if is_varied:
        table.insert(1, "df_residual", [found.df_residual for found in tests.values()])
    return table


def p_equals(value: float) -> str:
    text = pvalue(value)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def phrase(test: Test, kind: str) -> str:
    """`F = 4.846 on 2 and 27 df, p = 0.0159`."""
    name, df = ("chi-squared", "") if isinf(test.df_residual) else ("F", f" and {test.df_residual:,.0f}")
    title = "" if kind == "F" else TITLES[kind] + " "
    return f"{title}{name} = {number(test.statistic)} on {test.df:,}{df} df, {p_equals(test.pvalue)}"
