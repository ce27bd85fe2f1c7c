"""What is unusual about an estimate: aliased columns, separation, and parameters on a boundary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from deviance.arrays import Integers, Mask, per_row
from deviance.errors import counted, listed
from deviance.estimation.estimate import Estimate
from deviance.estimation.rows import Block
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.singular import singular_sentences
from deviance.model.model import Model

_NAMED = 6  # rows, and coefficients


@dataclass(frozen=True)
class Findings:
    aliased: list[str]
    separated: list[str]
    boundaries: list[str]  # sentences
    separation: str | None  # the warning, which names some rows
    separation_without_rows: str | None = None  # the same with only their number

    def without_rows(self) -> Findings:
        """As they may be saved."""
        return replace(self, separation=self.separation_without_rows or self.separation)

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
        if estimate.random:
            boundaries += singular_sentences(fitted)
        separated = [] if is_separated is None else _named(model, is_separated)
        sentences = _separation(fitted, separated) if separated else (None, None)
        return Findings(_named(model, estimate.aliased & ~model.schema.is_smooth), separated, boundaries, *sentences)


def _named(model: Model, mask: Mask) -> list[str]:
    return list(compress(model.names, mask.tolist()))


def _boundaries(fitted: Fitted) -> tuple[list[str], Mask]:
    """A predictor that is at a named limit in all rows is a boundary. Other infinite coefficients are separated."""
    model, estimate = fitted.model, fitted.estimate
    is_separated, sentences = ~estimate.is_finite & ~estimate.aliased, []

    def is_pushed(k: int, sign: int, block: Block) -> bool:
        return block.push is not None and bool(np.all(sign * block.push[k] > 0))

    for k, (predictor, at) in enumerate(zip(model.predictors, model.slices, strict=True)):
        for sentence, sign in zip(predictor.boundaries, (-1, 1), strict=True):
            if sentence and all(fitted.solution.rows.each(partial(is_pushed, k, sign))):
                sentences.append(sentence)
                is_separated[at] = False
    for j, predictor in model.schema.family_parameters:
        if is_separated[j]:
            value = fitted.family_parameters()[predictor.name][0]
            state = "cannot be estimated from these rows" if np.isnan(value) else f"goes to its limit, {value:g}"
            sentences.append(f"The parameter {predictor.name} {state}.")
            is_separated[j] = False
    return sentences, is_separated


def _separation(fitted: Fitted, separated: list[str]) -> tuple[str, str]:
    """The warning with the names of some rows, and without."""
    estimate: Estimate = fitted.estimate
    owners = [k for k, at in enumerate(fitted.model.slices) if not set(separated).isdisjoint(fitted.model.names[at])]

    def pushed(block: Block) -> tuple[int, int, Integers]:
        push = [per_row(p, block.n) * (k in owners) for k, p in enumerate(block.push or ())]
        moves = [
            sum(c * push[k] for k, c in margin.combination.items()) for margin in fitted.family.margins(block.response)
        ]
        found = np.flatnonzero(np.abs(moves).max(axis=0) > 0.5)
        return block.n, len(found), found[:_NAMED]

    sizes, counts, firsts = zip(*fitted.solution.rows.each(pushed), strict=True)
    positions = np.concatenate([start + first for start, first in zip(np.cumsum([0, *sizes]), firsts, strict=False)])
    count, table = sum(counts), fitted.cases.table
    values = estimate.coefficients[list(map(fitted.model.names.index, separated[:_NAMED]))]
    sides = ["either way" if np.isnan(value) else f"{value:+}" for value in values]
    ends = [f"{name} ({side})" for name, side in zip(separated, sides, strict=False)]
    shown = listed(ends + separated[_NAMED:], _NAMED)
    remedy = ('method="firth", ' * fitted.family.offers_firth + "a prior, or ") * (
        not (fitted.model.groups or fitted.model.smooths)
    )

    def warning(cause: str) -> str:
        return (
            f"There is no finite estimate for {shown}. {cause} The other coefficients have their limiting values. "
            f"For finite estimates use {remedy}fewer terms and merged levels."
        )

    cause = "The likelihood keeps rising as the fit goes to a limit, such as a probability of 0 or 1, in"
    if not count or count == fitted.cases.rows.n:
        plain = warning(f"{cause} all rows." if count else "The rows that would determine this say nothing about it.")
        return plain, plain
    names = f"{'such as ' * (count > _NAMED)}{table.row_names(fitted.cases.in_table(positions[:_NAMED]))}"
    return warning(f"{cause} {counted(count, 'row')} ({names})."), warning(f"{cause} {counted(count, 'row')}.")
