"""Confidence and prediction intervals for rows. They need the estimates and their covariance, not the fitted rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import Array, PerRow
from deviance.design.covariance import Covariance
from deviance.errors import DataError, FormulaError, NotDefinedError, require_choice, warn
from deviance.estimation.rows import Block, RowsInMemory
from deviance.families.base import Family
from deviance.families.links import LOG, LOGIT, UNIT, BaseLink
from deviance.families.response import Response
from deviance.families.stages import Eta, Pairs
from deviance.formula.evaluate import Scope
from deviance.inference import wald
from deviance.inference.mixed.rows import marginal_variances, row_df
from deviance.inference.parameters import has_spread
from deviance.inference.prediction.predictions import Predictions
from deviance.inference.results import Results
from deviance.model.frame import Frame
from deviance.model.new_rows import Target
from deviance.model.specification import Specification
from deviance.variance.delta import is_inverse_link, mean_slopes, predictor_covariances, variance_along
from deviance.variance.random_effects import RowErrors


def intervals(
    fitted: Results,
    target: Target,
    kind: str = "confidence",
    level: float = 0.95,
    scale: str = "response",
    *,
    checked: bool = True,
    is_marginal: bool = False,
) -> Array:
    """Each row's estimate, standard error and two limits: (rows, 4), or (rows, categories, 4).

    A prediction interval takes each row's weight or trials from the target's response.
    The fitted rows need not be `checked` for whether the data determine them. If the estimate `is_marginal`,
    it is the mean over the random effects, and the rows have no levels.
    """
    require_interval(fitted.family, kind, scale)
    if is_marginal and kind == "confidence" and (scale == "link" or fitted.family.link.effect == "difference"):
        target, is_marginal = replace(target, rows=target.rows.transformed(Block.given)), False
    bands = _Bands(fitted, Predictions(fitted.model, fitted.estimate), fitted.covariance, level)
    if fitted.estimate.random and target.rows.pool.random:
        new = target.rows.sample(target.rows.n).whole.random if checked else None
        bands = replace(
            bands, errors=RowErrors.of(fitted.estimate.random, fitted.covariance, new), is_marginal=is_marginal
        )
    of_mean = bands.of_marginal_mean if is_marginal else bands.of_mean
    function = bands.of_link if scale == "link" else of_mean if kind == "confidence" else bands.of_response
    return bands.predictions.evaluate(target, function, checked=checked, on_link_scale=scale == "link")


def require_interval(family: Family, kind: str, scale: str) -> None:
    require_choice("kind", kind, ("confidence", "prediction"))
    require_choice("scale", scale, ("response", "link"))
    if kind == "prediction" and scale == "link":
        raise NotDefinedError('A new response has no value on the link scale. Use scale="response".')
    if kind == "prediction" and family.levels:
        raise NotDefinedError('A category has no prediction interval. kind="confidence" bounds the chance of each.')


def weighted_target(
    family: Family, specification: Specification, target: Target, data: Any, weights: Any, kind: str
) -> Target:
    """Only a prediction for new rows depends on their weights; the fitted rows have their own."""
    if kind == "prediction" and data is not None:
        return _with_weights(family, specification, target, weights)
    if weights is not None:
        raise FormulaError('weights= is for the new rows of kind="prediction".')
    return target


def _with_weights(family: Family, specification: Specification, target: Target, weights: Any) -> Target:
    """New rows with their prior weights, which are the trials, or the exposure of a rate, where there are any."""
    values = np.ones(len(target.index))
    if weights is not None:
        assert target.table is not None
        frame = Frame(Scope(target.table, fitting=False))
        values = frame.numbers(frame.add_argument(weights, "weights"), "weights")
    elif family.has_likelihood and (specification.weights is not None or (family.has_trials and not family.classes)):
        warn(f"Each new row is taken to have {'one trial' if family.has_trials else 'weight 1'}. Give weights=.")
    values = values if target.kept is None else values[target.kept]
    if not ((values > 0) & (values < np.inf)).all() or (family.has_trials and (values % 1).any()):
        raise DataError("The weights of new rows must be above 0, and whole if they are trials.")
    size = values if family.has_trials or family.is_rate else None
    whole = target.rows.sample(target.rows.n).whole  # whose weights are those of the exposure, if any
    response = Response(values * np.nan, values * whole.response.weight, size, exposure=whole.response.exposure)
    block = replace(whole, response=response)
    return replace(target, rows=RowsInMemory(block))


def carried_back(link: BaseLink, bounds: tuple[float, float], mean: Array, *ends: Array) -> tuple[Array, Array]:
    """The limits of a mean, from the `ends` of its predictor's interval."""
    first, second = (link.inverse(np.clip(end, *bounds) + 0.0) for end in ends)
    lower, upper = np.minimum(first, second), np.maximum(first, second)
    # Where the interval of the predictor spans a pole of the inverse link, that of the mean has no end.
    return (
        np.where(mean > upper, upper, np.where(mean < lower, -np.inf, lower)),
        np.where(mean > upper, np.inf, np.where(mean < lower, lower, upper)),
    )


def _stacked(*columns: PerRow) -> Array:
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


@dataclass(frozen=True)
class _Bands:
    fitted: Results
    predictions: Predictions
    covariance: Covariance
    level: float
    errors: RowErrors | None = None  # if the rows have random effects
    is_marginal: bool = False

    def _reach(self, block: Block, scatter: PerRow = 0.0) -> PerRow:
        """In standard errors. The `scatter` of a new response has degrees of freedom too."""
        if self.fitted.is_cr2:  # Bell and McCaffrey's own would cost a pass over the clusters for each row
            p = len(self.fitted.model.names)
            rows = (np.pad(x := tile.designs[0].array(), ((0, 0), (0, p - x.shape[1]))) for tile in block.tiles(p))
            return wald.cutoff(self.level, np.concatenate(list(map(self.fitted.interpolated_df, rows))))
        if self.fitted.covariance_errors is None:
            return wald.cutoff(self.level, self.fitted.df_tests)
        return wald.cutoff(self.level, row_df(self.fitted, self.errors, block, scatter))

    def _covariances(self, block: Block, which: Iterable[int]) -> Pairs:
        if self.errors:
            return self.errors.covariances(block, self.fitted.family, which)
        return predictor_covariances(self.covariance, block, self.fitted.family, which)

    def of_link(self, block: Block, eta: Eta) -> Array:
        link, slices = self.predictions.link(block, eta), self.fitted.model.slices
        count = link.shape[1] if link.ndim == 2 else 1
        if self.errors:
            variances = self._covariances(block, [0])[0, 0]
        else:
            tiles = block.tiles(self.covariance.width)
            variances = np.block(
                [[self.covariance.of_rows(tile.designs[k], slices[k])[:, None] for k in range(count)] for tile in tiles]
            )
        se = np.where(np.isfinite(link), np.sqrt(variances).reshape(link.shape), np.nan)
        reach = (self._reach(block) * se.T).T
        return _stacked(link, se, link - reach, link + reach)

    def of_mean(self, block: Block, eta: Eta) -> Array:
        """Wald's interval on a scale that has no ends, carried back to that of the mean."""
        family, mean = self.fitted.family, self.predictions.mean(block, eta)
        slopes = mean_slopes(family, eta)
        if is_inverse_link(family, eta):
            _, se, *ends = self.of_link(block, eta).T
            return _stacked(mean, se * np.abs(slopes[0]), *carried_back(family.link, family.bounds, mean, *ends))
        return self._around(block, mean, variance_along(slopes, self._covariances(block, slopes)))

    def of_marginal_mean(self, block: Block, eta: Eta) -> Array:
        assert self.errors is not None
        mean = self.predictions.averaged(self.predictions.mean)(block, eta)
        return self._around(block, mean, marginal_variances(self.fitted, block, eta))

    def _around(self, block: Block, mean: Array, variance: Array) -> Array:
        link = LOGIT if self.fitted.family.levels or self.fitted.family.means == UNIT else LOG
        centre = link(mean)
        se = np.where(np.isfinite(centre), np.sqrt(variance), np.nan)
        reach = self._reach(block) * se / link.mean(centre).slope
        return _stacked(mean, se, link.inverse(centre - reach), link.inverse(centre + reach))

    def of_response(self, block: Block, eta: Eta) -> Array:
        """Quantiles of the response's distribution, under a mean that is itself moved outwards.

        The distance to a limit is shared between the response's own scatter and the error of its mean, each in
        proportion to its variance. For the linear model that gives Student's interval exactly.
        """
        fitted, family, response = self.fitted, self.fitted.family, block.response
        slopes, every = mean_slopes(family, eta), range(len(eta))
        covariances = self._covariances(block, every)
        error = variance_along(slopes, covariances)
        scatter = (
            fitted.response_dispersion * family.variance(eta, response) * family.repeats(response) / response.weight
        )
        se = np.sqrt(error + scatter)
        shifts = [np.nan_to_num(sum(covariances[min(k, j), max(k, j)] * slopes[j] for j in slopes) / se) for k in every]

        # An estimated spread widens the interval as Student's t does.
        z, phi, reach = wald.cutoff(self.level, np.inf), fitted.response_dispersion, self._reach(block, scatter)
        if family.dispersion is None:
            phi *= (reach / z) ** 2
        elif has_spread(fitted):
            z = min(wald.cutoff(self.level, fitted.df_residual), 7.0)

        def limit(sign: float) -> PerRow:
            moved = [e + sign * reach * shift for e, shift in zip(eta, shifts, strict=True)]
            moved[0] = np.clip(moved[0], family.bounds[0] + 1e-9 * np.abs(eta[0]), family.bounds[1])
            own = sign * z * np.nan_to_num(np.sqrt(scatter) / se)
            found = family.distribution(moved, response, phi).ppf(special.ndtr(own)) / response.trials
            # SciPy has no quantiles for counts in the billions, which are as good as normal.
            return np.where(np.isnan(found), family.mean(moved) + own * np.sqrt(scatter), found)

        mean = (self.predictions.averaged(self.predictions.mean) if self.is_marginal else self.predictions.mean)(
            block, eta
        )
        return _stacked(mean, se, *((limit(-1), limit(1)) if fitted.response_dispersion else (mean, mean)))
