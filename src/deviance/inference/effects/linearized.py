"""The delta method for derived numbers, and whether the data determine them.

That is judged for the final combination: a contrast can be determined although its two means are not. A number is
undetermined if it changes along the null space of the design. If it changes along a direction in which the estimate is
infinite, it takes its limit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Mask, PerRow, Sparse, per_row
from deviance.estimation.rows import Block
from deviance.families.links import BaseLink
from deviance.inference import wald
from deviance.inference.effects.derived import Columns
from deviance.inference.effects.multiplicity import Adjustment
from deviance.inference.effects.outcome import Outcome
from deviance.inference.effects.scenario import Scenario
from deviance.inference.effects.variables import Variables
from deviance.inference.prediction.intervals import carried_back
from deviance.inference.prediction.predictions import Predictions, exact_limits
from deviance.inference.results import Results
from deviance.inference.terms import model_terms

_CANCELS = 1e-6  # a sum that is this share of its terms counts as zero


class Expansion(NamedTuple):
    values: Array  # (m,)
    gradients: Array  # (m, p)


@dataclass(frozen=True)
class Linearized:
    """`finite` is at the finite part of the estimate. `sizes` (m, p) are its gradients without any cancellation.

    Without them, the numbers are known to be determined.
    """

    results: Results
    finite: Expansion
    sizes: Array | None
    limit: Expansion | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of valid values

    def combined(self, weights: Sparse) -> Linearized:
        finite, limit = (own and Expansion(weights @ own[0], weights @ own[1]) for own in (self.finite, self.limit))
        assert finite is not None
        return Linearized(self.results, finite, None if self.sizes is None else abs(weights) @ self.sizes, limit)

    def _changes_along(self, directions: Any) -> Mask:
        moves = np.abs(self.finite.gradients @ directions)
        return np.asarray(~(moves <= _CANCELS * (self.sizes @ abs(directions))).all(axis=1))

    def _resolved(self) -> tuple[Expansion, Mask]:
        """And which of them are limits."""
        estimate, (values, gradients) = self.results.estimate, self.finite
        is_limit = np.zeros(len(values), dtype=bool)
        if self.sizes is not None and estimate.aliased.any():
            values = np.where(self._changes_along(_without_noise(self.results)), np.nan, values)
        if estimate.limit and self.limit:
            is_limit = self._changes_along(estimate.limit.null) | ~np.isfinite(self.finite.values)
            values = np.where(is_limit, self.limit.values, values)
            gradients = np.where(is_limit[:, None], self.limit.gradients, gradients)
        return Expansion(values, np.where(np.isfinite(values)[:, None], gradients, np.nan)), is_limit

    def _errors(self, gradients: Array) -> tuple[Array, PerRow]:
        se, df = np.sqrt(self.results.covariance.of_combinations(gradients)), self.results.df_of(gradients)
        return np.where(np.isnan(df), np.nan, se), df

    def _columns(self, back: BaseLink, values: Array, se: Array, df: PerRow, reach: PerRow) -> Columns:
        mean = back.mean(values)
        low, high = np.maximum(self.bounds[0], back.domain[0]), np.minimum(self.bounds[1], back.domain[1])
        lower, upper = carried_back(back, (low, high), mean.value, values - reach * se, values + reach * se)
        columns = {"estimate": mean.value, "se": se * np.abs(mean.slope), "df": df, "lower": lower, "upper": upper}
        return columns if np.ndim(df) else {name: column for name, column in columns.items() if name != "df"}

    @np.errstate(all="ignore")
    def intervals(self, back: BaseLink, level: float) -> Columns:
        (values, gradients), _ = self._resolved()
        se, df = self._errors(gradients)
        return self._columns(back, values, se, df, wald.cutoff(level, df))

    @np.errstate(all="ignore")
    def tests(self, back: BaseLink, level: float, adjustment: Adjustment | None = None) -> Columns:
        (values, gradients), is_limit = self._resolved()
        values = np.where(np.isinf(values) | (is_limit & (values == 0)), np.nan, values)
        se, df = self._errors(gradients)
        se[np.isnan(values) | (is_limit & (se == 0))] = np.nan
        pvalues, reach = wald.two_sided(statistics := values / se, df), wald.cutoff(level, df)
        if adjustment:
            covariance = self.results.covariance
            pvalues, reach = adjustment(statistics, df, level, lambda rows: covariance.between(gradients[rows]))
        columns = self._columns(back, values, se, df, reach)
        ends = {name: columns.pop(name) for name in ("lower", "upper")}
        return columns | {"statistic": statistics, "pvalue": pvalues} | ends


def _without_noise(results: Results) -> Array:
    """The null space, with zeros for the entries that are only rounding beside the others."""
    null, errors = results.estimate.null_space, np.sqrt(results.estimate.covariance.variances)[:, None]
    sizes = np.divide(np.abs(null), errors, out=np.zeros(null.shape), where=errors > 0)
    return np.where((errors > 0) & (sizes < 1e-9 * sizes.max(axis=0)), 0.0, null)


@dataclass(frozen=True)
class Estimated:
    """A fit or a saved model, as the subject of questions."""

    results: Results
    variables: Variables
    has_tests = True

    @np.errstate(all="ignore")
    def averages(self, scenario: Scenario, outcome: Outcome, link: BaseLink) -> Linearized:
        estimate, model = self.results.estimate, self.results.model
        finite = self._expanded(scenario, outcome, link, Predictions(model, replace(estimate, limit=None)))
        limit = self._expanded(scenario, outcome, link, Predictions(model, estimate)) if estimate.limit else None
        if limit and self._averages_infinite_terms(scenario):  # one level of zeros would make every mean 0
            limit.values[np.isnan(limit.gradients).any(axis=1)] = np.nan
        found = Linearized(self.results, finite, np.abs(finite.gradients), limit)
        return replace(found, bounds=model.family.bounds) if outcome.is_link_scale and outcome.is_checked else found

    def _averages_infinite_terms(self, scenario: Scenario) -> bool:
        is_finite, nodes = self.results.estimate.is_finite, self.variables.nodes
        terms = (term for term in model_terms(self.results.model) if not is_finite[term.columns].all())
        return any(
            name in scenario.averaged for term in terms for text in term.variables for name in nodes[text].names()
        )

    def _expanded(self, scenario: Scenario, outcome: Outcome, link: BaseLink, predictions: Predictions) -> Expansion:
        model, shape = self.results.model, (len(scenario.index), len(outcome.categories) or 1)
        values: Array = np.zeros(shape)
        gradients: Array = np.zeros((*shape, len(model.names)))
        is_seen = np.zeros(shape[0], dtype=bool)
        for block, weights, target in scenario.pieces():
            own, slopes = _predicted(outcome, predictions, block)
            if target is None:
                values, is_seen[:] = values + weights * own, True
                for k, slope in slopes.items():
                    gradients[..., model.slices[k]] += weights * slope[..., None] * block.designs[k].array()[:, None]
                continue
            values[target], is_seen[target] = values[target] + weights @ own, True
            for k, slope in slopes.items():
                gradients[target, :, model.slices[k]] += [
                    block.designs[k].transposed_times(weights * s) for s in slope.T
                ]
        values[~is_seen] = np.nan
        values, gradients = values.ravel(), gradients.reshape(values.size, -1)
        if predictions.estimate.limit and scenario.is_level:  # one at the end of its range has no standard error
            values = np.where(np.abs(values - 1) < 1e-14, 1.0, values)
            gradients[(values <= outcome.range[0]) | (values >= outcome.range[1])] = np.nan
        return Expansion(linked := link(values), gradients / per_row(link.mean(linked).slope, len(values))[:, None])


def _predicted(outcome: Outcome, predictions: Predictions, block: Block) -> tuple[Array, dict[int, Array]]:
    """Each row's outcome, NaN if it is not valid or its limit is not determined, and the slopes by its predictors."""
    eta = predictions.eta(block)
    values, is_blank = outcome.values(eta), predictions.out_of_range(eta) & outcome.is_checked
    if predictions.estimate.limit:
        function: Callable[..., Array] = predictions.mean
        if outcome.is_link_scale:
            function = predictions.link
            values = function(block, eta).reshape(block.n, -1) - outcome.log_exposure
        else:
            values = exact_limits(values)
        is_blank |= predictions.undetermined(block, eta, function)
    return np.where(is_blank[:, None], np.nan, values) if is_blank.any() else values, outcome.slopes(eta)
