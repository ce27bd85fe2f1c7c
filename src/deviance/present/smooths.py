"""Smooth terms in tables and in words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deviance.data.columns import Factor
from deviance.errors import listed
from deviance.formula.smooths.functions import variables_of
from deviance.inference.effects.variables import like, shown
from deviance.inference.fitted import Fitted
from deviance.inference.results import Results
from deviance.inference.smooths import partial_values, smooth_tests
from deviance.model.new_rows import new_columns
from deviance.model.smooths import Smooth
from deviance.present.testing import p_equals
from deviance.present.text import number, pvalue

_STRAIGHT = 1.05  # effective degrees of freedom
_MOST_TURNS = 3


def smooth_rows(results: Results) -> list[list[str]]:
    rows = [
        [label, f"{own.edf:.2f}", f"{own.test.statistic:.2f}", pvalue(own.test.pvalue)]
        for label, own in smooth_tests(results).items()
    ]
    return rows and [["smooth", "edf", "chi-squared" if np.isinf(results.df_tests) else "F", "p"], *rows]


def smooth_sentences(fitted: Fitted) -> Iterator[str]:
    for smooth, own in zip(fitted.model.smooths, smooth_tests(fitted).values(), strict=True):
        facts = f"{own.edf:.1f} effective degrees of freedom, {p_equals(own.test.pvalue)}"
        if not own.test.pvalue < 0.05:
            yield f"There is no clear effect of {smooth.label} ({facts})."
        else:
            yield f"The smooth {smooth.label} {_shape(fitted, smooth, own.edf)} ({facts})."


def _shape(fitted: Fitted, smooth: Smooth, edf: float) -> str:
    """Such as "rises to a peak near x = 4, and then falls". A turn counts if it is beyond the curve's errors."""
    node, *others = variables_of(smooth.node)
    if others or node.kind != "name" or isinstance(column := fitted.cases.column(node.value), Factor):
        return "is not zero"
    x = like(column, np.linspace(np.min(np.asarray(column)), np.max(np.asarray(column)), 101))
    values, se = partial_values(fitted, smooth, new_columns(fitted.model, smooth, {node.value: x})[1], 0.95).T[:2]
    ends = [0, *(np.flatnonzero(np.diff(np.sign(np.diff(values)))) + 1), len(x) - 1]
    while ends[2:] and (sizes := np.abs(np.diff(values[ends])) / (se[ends[1:]] + se[ends[:-1]])).min() < 1.5:
        at = int(sizes.argmin())
        del ends[at + (at == len(ends) - 2) : at + 1 + (at > 0)]
    moves = ["rises" if change > 0 else "falls" for change in np.diff(values[ends])]
    if len(moves) == 1:
        return f"{moves[0]} with {node.value}{' in a straight line' * (edf < _STRAIGHT)}"
    if len(moves) > _MOST_TURNS + 1:
        return f"turns {len(moves) - 1} times along {node.value}"
    places = [own if isinstance(own, str) else number(own, 3) for own in shown(x[np.array(ends[1:-1])])]
    steps = [f"{move} until {node.value} is about {place}" for move, place in zip(moves, places, strict=False)]
    return listed([*steps, f"then {moves[-1]}"])
