"""What is unusual about an estimate: aliased columns, separation, and parameters on a boundary."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from deviance.arrays import Integers, Mask, per_row
from deviance.engine.estimate import Estimate
from deviance.engine.rows import Block
from deviance.errors import counted, listed
from deviance.inference.fitted import Fitted
from deviance.model.model import Model

_NAMED_ROWS = 6


@dataclass(frozen=True)
class Findings:
    aliased: list[str]
    separated: list[str]
    boundaries: list[str]  # sentences
    separation: str | None  # the warning

    @staticmethod
    def of(fitted: Fitted) -> Findings:
        model, estimate = fitted.model, fitted.estimate
        boundaries, is_separated = _boundaries(fitted) if estimate.limit else ([], None)
        if estimate.rows_on_edge:
            boundaries.append(
                f"The estimate is on the edge of what the {fitted.family.link.name} link allows: in "
                f"{counted(estimate.rows_on_edge, 'row')} the mean is at the end of its range. Standard errors "
                "and Wald tests do not hold there; use likelihood-ratio tests and profile intervals."
            )
        separated = [] if is_separated is None else _named(model, is_separated)
        return Findings(
            _named(model, estimate.aliased),
            separated,
            boundaries,
            _separation(fitted, separated) if separated else None,
        )


def _named(model: Model, mask: Mask) -> list[str]:
    return [model.names[j] for j in mask.nonzero()[0].tolist()]


def _boundaries(fitted: Fitted) -> tuple[list[str], Mask]:
    """A predictor that is at a named limit in all rows is a boundary. Other infinite coefficients are separated."""
    model, estimate = fitted.model, fitted.estimate
    is_separated, sentences = ~estimate.is_finite & ~estimate.aliased, []
    counts = fitted.solution.rows.total(
        lambda block: np.array(
            [[np.sum(per_row(sign * push, block.n) > 0) for sign in (-1, 1)] for push in block.push or ()]
        )
    )
    for predictor, at, at_limits in zip(model.predictors, model.slices, counts, strict=True):
        for sentence, count in zip(predictor.boundaries, at_limits, strict=True):
            if sentence and count == fitted.cases.rows.n:
                sentences.append(sentence)
                is_separated[at] = False
    for j, predictor in model.schema.family_parameters:
        if is_separated[j]:
            value = fitted.family_parameters()[predictor.name][0]
            state = "cannot be estimated from these rows" if np.isnan(value) else f"goes to its limit, {value:g}"
            sentences.append(f"The parameter {predictor.name} {state}.")
            is_separated[j] = False
    return sentences, is_separated


def _separation(fitted: Fitted, separated: list[str]) -> str:
    estimate: Estimate = fitted.estimate
    owners = [k for k, at in enumerate(fitted.model.slices) if set(fitted.model.names[at]) & set(separated)]

    def pushed(block: Block) -> tuple[int, int, Integers]:
        push = [per_row(p, block.n) * (k in owners) for k, p in enumerate(block.push or ())]
        moves = [
            sum(c * push[k] for k, c in margin.combination.items()) for margin in fitted.family.margins(block.response)
        ]
        found = np.flatnonzero(np.abs(moves).max(axis=0) > 0.5)
        return block.n, len(found), found[:_NAMED_ROWS]

    sizes, counts, firsts = zip(*fitted.solution.rows.each(pushed), strict=True)
    positions = np.concatenate([start + first for start, first in zip(np.cumsum([0, *sizes]), firsts, strict=False)])
    count, table = sum(counts), fitted.cases.table
    values = dict(zip(fitted.model.names, estimate.coefficients, strict=True))
    shown = listed(f"{name} ({'either way' if np.isnan(values[name]) else f'{values[name]:+}'})" for name in separated)
    cause = "The rows that would determine this say nothing about it."
    if count:
        names = table.row_names(fitted.cases.in_table(positions[:_NAMED_ROWS]))
        which = f"{counted(count, 'row')} ({'such as ' * (count > _NAMED_ROWS)}{names})"
        which = "all rows" if count == fitted.cases.rows.n else which
        cause = f"The likelihood keeps rising as the fit goes to a limit, such as a probability of 0 or 1, in {which}."
    remedy = 'method="firth", ' if fitted.family.offers_firth else ""
    return (
        f"There is no finite estimate for {shown}. {cause} The other coefficients have their limiting values. "
        f"For finite estimates use {remedy}a prior, or fewer terms and merged levels."
    )
