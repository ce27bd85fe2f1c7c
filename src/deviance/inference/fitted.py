"""A model with its rows and its estimate, and the few statistics on which all others rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Mask
from deviance.data.table import Table
from deviance.errors import FormulaError, NotDefinedError
from deviance.estimation.mixed.effects import Variation
from deviance.estimation.penalties import Jeffreys
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows
from deviance.families.base import Family
from deviance.families.support import is_whole
from deviance.inference.results import Results
from deviance.inference.solution import MixedSolution, Solution, solved
from deviance.model.cases import Cases
from deviance.model.frame import as_node
from deviance.model.model import Model
from deviance.model.preparation import prepare
from deviance.model.specification import Specification
from deviance.variance.sandwich import Robust, Sandwich, usual_lags

if TYPE_CHECKING:
    from deviance.estimation.mixed.maximum import Maximum


@dataclass(frozen=True)
class Fitted(Results):
    cases: Cases
    _solution: Solution

    @staticmethod
    def of(
        specification: Specification,
        model: Model,
        cases: Cases,
        solution: Solution,
        given: dict[str, tuple[float, float]] | None = None,
    ) -> Fitted:
        return Fitted(
            specification, model, solution.estimate, cases.nobs, cases.n_clusters, given or {}, cases, solution
        )

    @property
    def solution(self) -> Solution:
        """The way to the rows, once it is certain that the caller has not changed them."""
        self.cases.checksums.verify()
        return self._solution

    @property
    def problem(self) -> Problem:
        """For a caller that reads the rows only through `solution`, or has just done so."""
        return self._solution.problem

    def restricted(self, kept: Mask) -> Solution:
        """The maximum-likelihood fit of the model that has only some of the parameters, and no random effects."""
        return self._submodel(kept, self.solution.source.transformed(lambda block: block.restricted(kept).given()))

    def _submodel(self, kept: Mask, rows: Rows) -> Solution:
        return solved(Problem(rows, self.family), [self.model.names[j] for j in np.flatnonzero(kept)])

    def with_spread_held(self, free: Mask) -> Solution:
        """Refit with theta and its like as they were fitted for each row, even if that is at a limit."""
        solution, spread = self.solution, [predictor.spread for predictor in self.model.predictors]

        def held(block: Block) -> Block:
            eta = solution.eta(self.estimate.settle(block))
            offsets = tuple(e if yes else o for yes, e, o in zip(spread, eta, block.offsets, strict=True))
            return replace(block.restricted(free).given(), offsets=offsets, push=None)

        return self._submodel(free, solution.source.transformed(held))

    @cached_property
    def by_ml(self) -> Fitted:
        """The same model by maximum likelihood, if it was fitted by REML."""
        if not self.is_reml:
            return self
        self.cases.checksums.verify()
        return fit_prepared(self.specification.updated(method="ml"), self.model, self.cases)

    @cached_property
    def deviance(self) -> float:
        return self.solution.deviance

    @cached_property
    def loglik(self) -> float:
        return self.solution.loglik if self.specification.sampling_weights is None else np.nan

    @cached_property
    def dispersion(self) -> float:
        if self.family.dispersion is not None:
            return self.family.dispersion
        if self.estimate.random:
            return self.estimate.random.dispersion
        # Least squares has just minimized Pearson's statistic, which saves a pass.
        is_least_squares = self.family.is_quadratic and not self.estimate.smoothing
        pearson = abs(2 * self.estimate.criterion) if is_least_squares else self._solution.pearson
        return pearson / self.df_residual if self.df_residual else np.nan

    @cached_property
    def response_dispersion(self) -> float:
        """That of maximum likelihood, since a few large residuals can make Pearson's many times too large.

        The linear model keeps the estimate under which its intervals are exact.
        """
        if self.family.is_quadratic or not (self.family.has_likelihood and self.df_residual):
            return self.dispersion
        return self.solution.ml_dispersion

    @property
    def maximum(self) -> Maximum:
        """What the search left, if there are random effects."""
        solution = self.solution
        assert isinstance(solution, MixedSolution)
        return solution.maximum

    @property
    def variation(self) -> Variation | None:
        return self._solution.maximum.variation if isinstance(self._solution, MixedSolution) else None

    @property
    def lags(self) -> int:
        """Of Newey-West errors."""
        assert self.cases.clusters is not None
        return usual_lags(self.cases.clusters.cells.count) if (asked := self.specification.lags) is None else asked

    @cached_property
    def robust(self) -> Robust | None:
        asked, clusters = self.specification, self.cases.clusters
        if not asked.is_robust:
            return None
        cells, ways = (clusters.cells.count, clusters.ways) if clusters else (0, ())
        sandwich = Sandwich(self.solution.problem, self.estimate, self.nobs, self.df_residual, cells, ways)
        if asked.cov == "HAC":
            return sandwich.of_series(self.lags)
        if asked.is_survey and asked.cov == "model":
            strata = clusters.strata if clusters else None
            return sandwich.of_survey(strata, clusters.stratum_names if clusters and strata is not None else ())
        return sandwich.of_clusters(asked.cov) if ways else sandwich.of_rows(asked.cov)


def with_rows(results: Results) -> Fitted:
    if not isinstance(results, Fitted):
        raise NotDefinedError(
            "This needs the rows that the model was fitted to, and a saved model holds none. It gives its "
            "estimates, Wald intervals and tests, and predictions for data that you hand it. For the rest, fit again."
        )
    return results


def fit_model(specification: Specification, table: Table) -> Fitted:
    names = specification.cluster
    is_text = isinstance(names, list | tuple) and len(names) and all(isinstance(name, str) for name in names)
    if is_text and (len(names) != table.n_rows or all(name in table for name in names)):  # not a value for each row
        specification = specification.updated(cluster=" + ".join(as_node(name, table).text for name in names))
    model, cases = prepare(specification, table)
    if specification.sampling_weights is None and _weights_are_no_trials(specification, model, cases):
        specification = specification.updated(weights=None, sampling_weights=specification.weights)
        model, cases = prepare(specification, table)
        cases = replace(cases, has_recast_weights=True)
    return fit_prepared(specification, model, cases)


def _weights_are_no_trials(specification: Specification, model: Model, cases: Cases) -> bool:
    if specification.weights is None or not (model.family.has_trials and model.family.classes):
        return False
    return not all(cases.rows.each(lambda block: is_whole(block.response.weights).all()))


def fit_prepared(specification: Specification, model: Model, cases: Cases) -> Fitted:
    if model.groups:
        return _fit_mixed(specification, model, cases)
    penalties = (Jeffreys(),) if specification.method == "firth" else ()
    if penalties and not model.family.offers_firth:
        raise FormulaError(
            f'method="firth" is offered for the binomial and Poisson families, not for {model.family.title}.'
        )
    given = {}
    if fuller := model.family.first_stage():
        found = _first_stage(specification, model, cases, fuller)
        given = {p.name: found[p.name] for p in fuller.predictors if p.source == "constant"}
        model, cases = _given(model, cases, found)
    fitted = Fitted.of(specification, model, cases, _solved(model, Problem(cases.rows, model.family, penalties)), given)
    fitted.covariance  # noqa: B018  # it may read the rows, so take it while they are surely unchanged
    return fitted


def _solved(model: Model, problem: Problem) -> Solution:
    if not model.smooths:
        return solved(problem, model.names)
    from deviance.estimation.smoothing import smoothed

    size, schema = len(model.names), model.schema
    diagonals = np.array([np.bincount(s.columns, own, size) for s in model.smooths for own in s.penalties], dtype=float)
    return Solution(problem, smoothed(problem, diagonals, schema.is_smooth, ~schema.is_smooth & ~schema.is_coefficient))


def _fit_mixed(specification: Specification, model: Model, cases: Cases) -> Fitted:
    """All parameters are estimated together, even those that an ordinary fit takes from a first stage."""
    if (specification.quadrature or 1) > 1 and (model.groups[1:] or model.groups[0].names[1:]):
        raise FormulaError(
            "Quadrature needs a single random effect, such as (1 | g). For more, Laplace's approximation is used: "
            "leave quadrature= out."
        )
    is_restricted = model.family.is_quadratic and specification.method != "ml"
    problem = Problem(cases.rows, model.family, is_restricted=is_restricted, points=specification.quadrature)
    solution, given = solved(problem, model.names), {}
    assert isinstance(solution, MixedSolution)
    if fuller := model.family.first_stage():
        values, errors = (
            solution.maximum.beta[len(model.names) :],
            np.linalg.norm(solution.maximum.variation.spreads, axis=0),
        )
        for predictor, value, error in zip(fuller.predictors[len(model.predictors) :], values, errors, strict=True):
            mean = predictor.link.mean(value)
            given[predictor.name] = float(mean.value), float(mean.slope * error) or np.nan
        model, cases = _given(model, cases, given)
        solution = replace(solution, problem=replace(problem, rows=cases.rows, family=model.family))
        given = {p.name: given[p.name] for p in fuller.predictors if p.source == "constant"}
    return Fitted.of(specification, model, cases, solution, given)


def _given(model: Model, cases: Cases, parameters: dict[str, tuple[float, float]]) -> tuple[Model, Cases]:
    family = model.family.given({name: value for name, (value, _) in parameters.items()})
    if change := (family.exposure_power or 0) - (model.family.exposure_power or 0):
        cases = replace(cases, rows=cases.rows.transformed(partial(_reweighted, change)))
    return replace(model, family=family), cases


def _reweighted(change: float, block: Block) -> Block:
    """For a `change` in the power of the exposure that the weights hold."""
    exposure = block.response.exposure
    return block if exposure is None else replace(block, response=block.response.with_exposure(exposure, change))


def with_constants(model: Model, rows: Rows, family: Family) -> tuple[Model, Rows]:
    """The same model under a family that has further predictors, each a single constant."""
    extra = len(family.predictors) - len(model.codings)
    return replace(model, family=family, codings=model.codings + (None,) * extra), rows.transformed(
        lambda block: block.with_constants(extra)
    )


def _first_stage(
    specification: Specification, model: Model, cases: Cases, family: Family
) -> dict[str, tuple[float, float]]:
    fuller, rows = with_constants(model, cases.rows, family)
    return Fitted.of(specification, fuller, cases, _solved(fuller, Problem(rows, family))).family_parameters()
