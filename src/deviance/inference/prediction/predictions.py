"""Predictions. A row that the fitted data say nothing about gets NaN and a warning, never an arbitrary number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from deviance.arrays import Array, Integers, Mask, PerRow, per_row, pick
from deviance.design.matrix import Design
from deviance.errors import DataError, NotDefinedError, counted, suggestion, warn
from deviance.estimation.basis import ALIASED_BELOW
from deviance.estimation.estimate import Estimate
from deviance.estimation.rows import Block
from deviance.families.links import IDENTITY
from deviance.families.response import Response
from deviance.families.stages import Eta
from deviance.families.support import COUNTS
from deviance.inference.fitted import with_rows
from deviance.inference.results import Results
from deviance.inference.solution import RowFunction
from deviance.model.model import Model
from deviance.model.new_rows import Target

MAX_COUNTS = 10_000


@dataclass(frozen=True)
class Predictions:
    """Needs no fitted rows, so it serves a saved model too."""

    model: Model
    estimate: Estimate

    def _settled(self, block: Block) -> Block:
        if block.push is None:
            return self.estimate.settle(block)
        return replace(self.estimate.settle(block), push=block.push) if block.random else block

    def eta(self, block: Block) -> list[PerRow]:
        """Each predictor, spelt out for each row, at the estimate's limit if it has one."""
        return [per_row(eta, block.n) for eta in self._settled(block).eta(self.model.family, self.estimate.beta)]

    def _linear(self, block: Block) -> list[Array]:
        """Each predictor on its own scale, where a limit is infinite."""
        block = self._settled(block)
        linear = [per_row(eta, block.n) for eta in block.linear(self.estimate.beta)]
        if (pushes := block.push) is None:
            return linear
        return [np.where(push == 0, eta, np.sign(push) * np.inf) for eta, push in zip(linear, pushes, strict=True)]

    def link(self, block: Block, eta: Eta) -> Array:
        """The predictor that follows the main formula, or a column for each where each level has its own."""
        linear = self._linear(block)
        return np.column_stack(linear) if self.model.predictors[0].prefix else linear[0]

    def mean(self, block: Block, eta: Eta) -> Array:
        mean = np.asarray(self.model.family.mean(eta))
        return mean if self.estimate.limit is None else exact_limits(mean)

    def part(self, name: str, scale: str) -> RowFunction:
        k = part_index(self.model, name)
        link = IDENTITY if scale == "link" else self.model.predictors[k].link
        return lambda block, eta: link.inverse(self._linear(block)[k])

    def chances(self, counts: Integers, trials: int) -> RowFunction:
        """P(Y = k) for each of the counts."""
        response = Response(None, size=float(trials) if self.model.family.has_trials else None)
        return lambda block, eta: self.model.family.distribution(eta, response, 1.0).pmf(counts[:, None]).T

    def averaged(self, function: RowFunction) -> RowFunction:
        """Over the distribution of the random effects."""
        from deviance.variance.random_effects import averaged

        family = self.model.family
        if family.link.effect != "difference" and (np.isfinite(family.bounds).any() or not family.link.unitless):
            raise NotDefinedError(
                f"Under the {family.link.name} link, some values of the effects give no valid mean, so there is no "
                'mean over all of them. Use random="zero", or another link.'
            )
        assert self.estimate.random is not None
        return averaged(self.estimate.random, family, function)

    def evaluate(
        self, target: Target, function: RowFunction, *, checked: bool = True, on_link_scale: bool = False
    ) -> Array:
        """The function's values for each row of the target. Short of a limit, the fitted rows need not be `checked`."""

        def values(block: Block) -> tuple[Array, Mask, Mask]:
            eta = self.eta(block)
            found: Array = function(block, eta)
            if not checked and self.estimate.limit is None:
                return found, np.zeros(0, dtype=bool), np.zeros(0, dtype=bool)
            unknown, outside = self.undetermined(block, eta, function), self.out_of_range(eta) & (not on_link_scale)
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

    def undetermined(self, block: Block, eta: Eta, function: RowFunction | None = None) -> Mask:
        """Rows whose mean, or other `function`, differs between estimates that fit the data equally well."""
        unknown = rests_on_aliased(self.model, self.estimate.null_space, block)
        if self.estimate.limit is not None and block.n:
            unknown |= self._rests_on_direction(
                replace(block, push=self._settled(block).push), eta, function or self.mean
            )
        return unknown

    def _rests_on_direction(self, block: Block, eta: Eta, function: RowFunction) -> Mask:
        """Whether the directions of recession disagree on a row's limit, and that changes the function."""
        from deviance.estimation.limit import moves

        family, limit, pushes = self.model.family, self.estimate.limit, block.push
        assert limit is not None
        assert pushes is not None
        # Of categories, it is the likeliest against which the others must be settled.
        likeliest = Response(np.broadcast_to(family.mean(eta).argmax(axis=-1), block.n) if family.levels else None)
        is_open = [
            limit.cone.signs(moves(block, margin, limit.null)) != _sign(margin.combination, pushes)
            for margin in family.margins(likeliest)
        ]
        unknown: Mask = np.any(is_open, axis=0)
        if family.levels or not len(at := np.flatnonzero(unknown)):
            return unknown
        some, unknown[at] = block.rows(at), False
        chosen = function(some, self.eta(some))
        for ends in product((-1.0, 1.0), repeat=len(is_open)):
            choices = zip(is_open, ends, pushes, strict=True)
            other = replace(some, push=tuple(np.where(mask[at], end, pick(own, at)) for mask, end, own in choices))
            is_same = np.isclose(function(other, self.eta(other)), chosen, rtol=1e-6, atol=1e-12, equal_nan=True)
            unknown[at] |= ~is_same.reshape(len(at), -1).all(axis=1)
        return unknown


def exact_limits(means: Array) -> Array:
    """At a limit, exp(-200) stood for 0 and exp(200) for infinity."""
    return np.where(np.abs(means) < 1e-55, 0.0, np.where(means > 1e55, np.inf, means))


def blend_of(null: Array) -> Array:
    """One direction in a null space (p, dimensions), with irregular weights so that its parts do not cancel."""
    return np.asarray(null @ (1 + np.cos(np.arange(null.shape[1])) / 2))


def rests_on_aliased(model: Model, null: Array, block: Block) -> Mask:
    """Rows whose predictors change along the `null` space of the fitted designs."""
    unknown = np.zeros(block.n, dtype=bool)
    if not null.shape[1]:
        return unknown
    blend = blend_of(null)
    shifts, fitted_rows = block.products(blend), 2 * ALIASED_BELOW * null.shape[1]  # those move by less
    for k, (predictor, at) in enumerate(zip(model.predictors, model.slices, strict=True)):
        if model.codings[k] is not None:
            shift = shifts[k] - (shifts[predictor.constant_in[0]] if predictor.constant_in else 0)
            unknown |= np.abs(shift) > 1e-8 * _magnitude(block.designs[k], blend[at]) + fitted_rows
    return unknown


def _sign(combination: Mapping[int, PerRow], pushes: Eta) -> PerRow:
    """That of a combination of the pushes, in which each row that is moved at all is moved by about 1 or more."""
    total = sum(c * pushes[k] for k, c in combination.items())
    return np.sign(total) * (np.abs(total) > 1e-6 * sum(np.abs(c * pushes[k]) for k, c in combination.items()))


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


def counts_to_predict(fitted: Results, values: object, trials: int) -> Integers:
    family = fitted.family
    if not (family.discrete and family.has_likelihood):
        raise NotDefinedError(f"The {family.title} family gives no probabilities for single values.")
    if values is not None:
        counts = np.atleast_1d(np.asarray(values))
        if counts.dtype.kind not in "iuf" or counts.ndim > 1 or not COUNTS.allows(counts.astype(float)).all():
            raise DataError(f"The values must be counts (0, 1, 2, ...), not {values!r}.")
        return counts.astype(np.int64)
    top = trials if family.has_trials else max(with_rows(fitted).solution.rows.each(lambda b: b.response.y.max()))
    if top > MAX_COUNTS:
        raise DataError(f"The counts go up to {top:,.0f}, too many to list. Choose some with values=.")
    return np.arange(int(top) + 1)
