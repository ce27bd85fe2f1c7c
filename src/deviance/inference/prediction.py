"""Predictions. A row that the fitted data say nothing about gets NaN and a warning, never an arbitrary number."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from deviance.arrays import Array, Integers, Mask, PerRow, per_row
from deviance.design.matrix import Design
from deviance.engine.estimate import Estimate
from deviance.engine.rows import Block
from deviance.errors import DataError, NotDefinedError, counted, suggestion, warn
from deviance.families.links import IDENTITY
from deviance.families.response import COUNTS, Response
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted, RowFunction
from deviance.model.model import Model
from deviance.model.new_rows import Target

MAX_COUNTS = 10_000


@dataclass(frozen=True)
class Predictions:
    """Needs no fitted rows, so it serves a saved model too."""

    model: Model
    estimate: Estimate

    def eta(self, block: Block, direction: Array | None = None) -> list[PerRow]:
        """Each predictor, spelt out for each row, at the estimate's limit if it has one."""
        block = self.estimate.settle(block) if direction is None else block.pushed(direction)
        return [per_row(eta, block.n) for eta in block.eta(self.model.family, self.estimate.beta)]

    def _linear(self, block: Block) -> list[Array]:
        """Each predictor on its own scale, where a limit is infinite."""
        linear = [per_row(eta, block.n) for eta in block.linear(self.estimate.beta)]
        if (pushes := self.estimate.settle(block).push) is None:
            return linear
        return [np.where(push == 0, eta, np.sign(push) * np.inf) for eta, push in zip(linear, pushes, strict=True)]

    def link(self, block: Block, eta: Eta) -> Array:
        """The predictor that follows the main formula, or a column for each where each level has its own."""
        linear = self._linear(block)
        return np.column_stack(linear) if self.model.predictors[0].prefix else linear[0]

    def mean(self, block: Block, eta: Eta) -> Array:
        mean = np.asarray(self.model.family.mean(eta))
        if self.estimate.limit is None:
            return mean
        return np.where(np.abs(mean) < 1e-55, 0.0, np.where(mean > 1e55, np.inf, mean))  # exp(-200) stood for 0

    def part(self, name: str, scale: str) -> RowFunction:
        k = part_index(self.model, name)
        link = IDENTITY if scale == "link" else self.model.predictors[k].link
        return lambda block, eta: link.inverse(self._linear(block)[k])

    def chances(self, counts: Integers, trials: int) -> RowFunction:
        """P(Y = k) for each of the counts."""
        response = Response(None, size=float(trials) if self.model.family.has_trials else None)
        return lambda block, eta: self.model.family.distribution(eta, response, 1.0).pmf(counts[:, None]).T

    def evaluate(
        self, target: Target, function: RowFunction, *, checked: bool = True, on_link_scale: bool = False
    ) -> Array:
        """The function's values for each row of the target. The fitted rows need not be `checked`."""

        def values(block: Block) -> tuple[Array, Mask, Mask]:
            eta = self.eta(block)
            found: Array = function(block, eta)
            if not checked:
                return found, np.zeros(0, dtype=bool), np.zeros(0, dtype=bool)
            unknown, outside = self.undetermined(block, eta), self.out_of_range(eta) & (not on_link_scale)
            if (blank := unknown | outside).any():
                found = np.where(blank.reshape(-1, *[1] * (found.ndim - 1)), np.nan, found)
            return found, unknown, outside

        found, unknown, outside = map(np.concatenate, zip(*target.rows.each(values), strict=True))
        if unknown.any():
            warn(
                f"The fitted data cannot determine the prediction for {counted(unknown.sum(), 'row')}, which get NaN: "
                "it depends on coefficients that are aliased or have no finite estimate."
            )
        if outside.any():
            warn(
                f"Under the {self.model.family.link.name} link, the model gives no valid mean for "
                f"{counted(outside.sum(), 'row')}, which get NaN. They lie outside the range of the fitted data."
            )
        return target.filled(found)

    def out_of_range(self, eta: Eta) -> Mask:
        low, high = self.model.family.bounds
        return np.asarray((eta[0] < low - 1e-9 * abs(low) - 1e-12) | (eta[0] > high + 1e-9))

    def undetermined(self, block: Block, eta: Eta) -> Mask:
        """Rows whose prediction differs between estimates that fit the data equally well."""
        family, estimate = self.model.family, self.estimate
        unknown = np.zeros(block.n, dtype=bool)
        if estimate.null_space.shape[1]:
            blend = estimate.null_space @ (1 + np.cos(np.arange(estimate.null_space.shape[1])) / 2)
            shifts, sizes = (
                block.products(blend),
                [_magnitude(d, blend[at]) for d, at in zip(block.designs, self.model.slices, strict=True)],
            )
            for k, predictor in enumerate(self.model.predictors):
                if self.model.codings[k] is not None:
                    shift = shifts[k] - (shifts[predictor.constant_in[0]] if predictor.constant_in else 0)
                    unknown |= np.abs(shift) > 1e-8 * sizes[k]
        if estimate.limit is not None:
            recession, mean = estimate.limit.recession, family.mean(eta)
            blend = recession.null[:, : recession.exact] @ np.cos(
                np.arange(recession.null[:, : recession.exact].shape[1])
            )
            moved = family.at_limit(block.linear(estimate.beta + blend), estimate.settle(block).push or ())
            scale = 1e3 * np.abs(recession.inside).max()
            others = [self.eta(block, recession.direction + scale * other) for other in estimate.limit.others.T[:20]]
            for other in ([per_row(e, block.n) for e in moved], *others):
                differs = ~np.isclose(family.mean(other), mean, rtol=1e-6, atol=1e-12)
                unknown |= differs.reshape(block.n, -1).any(axis=1) if block.n else False
        return unknown


def part_index(model: Model, name: str) -> int:
    names = [] if model.family.levels else [predictor.name for predictor in model.predictors]
    if name not in names:
        hint = suggestion(name, names, "parts") if names else "Predict its probabilities instead."
        raise NotDefinedError(f"The {model.family.title} model has no part {name!r}. {hint}")
    return names.index(name)


def _magnitude(design: Design, b: Array) -> PerRow:
    """|X| @ |b|: the size of the terms whose sum must cancel."""
    b = np.abs(b)
    total: PerRow = 0.0
    for at, part in design.parts:
        used = np.flatnonzero(b[at] > 0)
        if len(used):
            some = part.columns(used)
            total = total + (np.abs(some.times(b[at][used])) if part.is_sparse else np.abs(some.array()) @ b[at][used])
    return total


def counts_to_predict(fitted: Fitted, values: object, trials: int) -> Integers:
    family = fitted.family
    if not (family.discrete and family.has_likelihood):
        raise NotDefinedError(f"The {family.title} family gives no probabilities for single values.")
    if values is not None:
        counts = np.atleast_1d(np.asarray(values))
        if counts.dtype.kind not in "iuf" or counts.ndim > 1 or not COUNTS.allows(counts.astype(float)).all():
            raise DataError(f"The values must be counts (0, 1, 2, ...), not {values!r}.")
        return counts.astype(np.int64)
    top = trials if family.has_trials else max(fitted.solution.rows.each(lambda block: block.response.y.max()))
    if top > MAX_COUNTS:
        raise DataError(f"The counts go up to {top:,.0f}, too many to list. Choose some with values=.")
    return np.arange(int(top) + 1)
