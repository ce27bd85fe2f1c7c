"""A model with its rows and its estimate, and the few statistics on which all others rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, PerRow
from deviance.data.table import Table
from deviance.design.covariance import Covariance
from deviance.errors import ConvergenceError, FormulaError, NotDefinedError, listed
from deviance.estimation.estimate import Estimate, NoMaximumError, estimate
from deviance.estimation.penalties import Jeffreys
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows
from deviance.families.base import Family
from deviance.families.stages import Eta
from deviance.inference.results import Results
from deviance.model.cases import Cases
from deviance.model.model import Model
from deviance.model.preparation import prepare
from deviance.model.specification import Specification
from deviance.variance.sandwich import sandwich

RowFunction = Callable[[Block, Eta], PerRow]


@dataclass(frozen=True)
class Solution:
    """A problem with its estimate: a whole fit, or one with some coefficients held."""

    problem: Problem
    estimate: Estimate

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def source(self) -> Rows:
        """The rows as they were given. In `rows`, those that the estimate sends to a limit are there."""
        return self.problem.rows

    @cached_property
    def rows(self) -> Rows:
        return self.source if self.estimate.limit is None else self.source.transformed(self.estimate.settle)

    def eta(self, block: Block) -> list[PerRow]:
        return block.eta(self.family, self.estimate.beta)

    def total(self, function: RowFunction) -> float:
        """The sum over all rows, each as often as it occurred."""
        return self.rows.total(lambda block: block.total(function(block, self.eta(block))))

    def collect(self, function: RowFunction) -> Array:
        return self.rows.collect(lambda block: function(block, self.eta(block)))

    @cached_property
    def deviance(self) -> float:
        return self.total(lambda block, eta: self.family.deviance(block.response, eta))

    @cached_property
    def pearson(self) -> float:
        def squares(block: Block, eta: Eta) -> Array:
            residuals = self.family.pearson_residuals(block.response, eta)
            return residuals * residuals if residuals.ndim == 1 else np.einsum("ij,ij->i", residuals, residuals)

        return self.total(squares)

    @cached_property
    def ml_dispersion(self) -> float:
        """The dispersion that maximizes the likelihood, by Newton's method on its logarithm."""
        if self.family.dispersion is not None or not self.family.has_likelihood:
            return self.family.dispersion or np.nan
        usual = self.deviance / self.rows.total(lambda block: block.total(1.0))
        if not usual > 0:
            return usual
        found = list(map(self._dispersion_near, [usual, *self.family.starts.dispersions(self.rows.pool.response)]))
        return max(found, key=self._loglik) if found[1:] else found[0]

    def _dispersion_near(self, phi: float) -> float:
        for _ in range(100):
            slope, curvature = self.rows.total(
                lambda block, phi=phi: tuple(map(block.total, self.family.dispersion_slopes(block.response, phi)))  # type: ignore[misc]
            )
            misfit = self.deviance / (2 * phi)
            step = float(np.clip((slope + misfit) / abs(misfit - curvature), -2, 2))
            phi *= np.exp(step)
            if not abs(step) > 1e-7:
                break
        return float(phi)

    @cached_property
    def loglik(self) -> float:
        return self._loglik(self.ml_dispersion) if self.family.has_likelihood else np.nan

    def _loglik(self, phi: float) -> float:
        family = self.family
        if not phi:
            return np.inf
        if not family.has_saturated_form:
            return self.total(lambda block, eta: family.loglik(block.response, eta, phi))
        saturated = self.rows.total(lambda block: block.total(family.saturated_loglik(block.response, phi)))
        return saturated - self.deviance / (2 * phi)  # which saves computing the means again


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
        """The maximum-likelihood fit of the model that has only some of the parameters."""
        return self._submodel(kept, self.solution.source.transformed(lambda block: block.restricted(kept)))

    def _submodel(self, kept: Mask, rows: Rows) -> Solution:
        return solved(Problem(rows, self.family), [self.model.names[j] for j in np.flatnonzero(kept)])

    def with_spread_held(self, free: Mask) -> Solution:
        """Refit with theta and its like as they were fitted for each row, even if that is at a limit."""
        solution, spread = self.solution, [predictor.spread for predictor in self.model.predictors]

        def held(block: Block) -> Block:
            offsets = tuple(
                e if yes else o for yes, e, o in zip(spread, solution.eta(block), block.offsets, strict=True)
            )
            return replace(block.restricted(free), offsets=offsets, push=None)

        return self._submodel(free, solution.rows.transformed(held))

    @cached_property
    def deviance(self) -> float:
        return self.solution.deviance

    @cached_property
    def loglik(self) -> float:
        return self.solution.loglik

    @cached_property
    def dispersion(self) -> float:
        if self.family.dispersion is not None:
            return self.family.dispersion
        # Least squares has just minimized Pearson's statistic, which saves a pass.
        pearson = abs(2 * self.estimate.criterion) if self.family.is_quadratic else self._solution.pearson
        return pearson / self.df_residual if self.df_residual else np.nan

    @cached_property
    def response_dispersion(self) -> float:
        """That of maximum likelihood, since a few large residuals can make Pearson's many times too large.

        The linear model keeps the estimate under which its intervals are exact.
        """
        if self.family.is_quadratic or not (self.family.has_likelihood and self.df_residual):
            return self.dispersion
        return self.solution.ml_dispersion

    @cached_property
    def covariance(self) -> Covariance:
        if self.specification.is_robust:
            counts = self.cases.n_clusters, self.cases.nobs, self.df_residual
            return sandwich(self.solution.problem, self.estimate, self.specification.cov, *counts)
        return self.estimate.covariance.scaled(self.dispersion)


def with_rows(results: Results) -> Fitted:
    if not isinstance(results, Fitted):
        raise NotDefinedError(
            "This needs the rows that the model was fitted to, and a saved model holds none. It gives its "
            "estimates, Wald intervals and tests, and predictions for data that you hand it. For the rest, fit again."
        )
    return results


def fit_model(specification: Specification, table: Table) -> Fitted:
    return fit_prepared(specification, *prepare(specification, table))


def fit_prepared(specification: Specification, model: Model, cases: Cases) -> Fitted:
    penalties = (Jeffreys(),) if specification.method == "firth" else ()
    if penalties and not model.family.offers_firth:
        raise FormulaError(
            f'method="firth" is offered for the binomial and Poisson families, not for {model.family.title}.'
        )
    given = {}
    if fuller := model.family.first_stage():
        found = _first_stage(specification, model, cases, fuller)
        given = {p.name: found[p.name] for p in fuller.predictors if p.source == "constant"}
        family = model.family.given({name: value for name, (value, _) in found.items()})
        if change := (family.exposure_power or 0) - (model.family.exposure_power or 0):
            cases = replace(cases, rows=cases.rows.transformed(partial(_reweighted, change)))
        model = replace(model, family=family)
    fitted = Fitted.of(
        specification, model, cases, solved(Problem(cases.rows, model.family, penalties), model.names), given
    )
    fitted.covariance  # noqa: B018  # it may read the rows, so take it while they are surely unchanged
    return fitted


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
    return Fitted.of(specification, fuller, cases, solved(Problem(rows, family), fuller.names)).family_parameters()


def solved(problem: Problem, names: list[str], start: Array | None = None) -> Solution:
    """`names` are those of the coefficients, for the error if there is no maximum."""
    try:
        return Solution(problem, estimate(problem, start))
    except NoMaximumError as failure:
        moving = listed(name for name, moves in zip(names, failure.moving, strict=True) if moves)
        symptom = f": {moving} kept changing" if moving else ""
        raise ConvergenceError(
            f"No maximum of the {problem.family.title} likelihood was found{symptom}. "
            "The likelihood may be unbounded, as when a group is fitted without any error, or the data may be too "
            "few to tell the parameters apart. Try a simpler model, or another link or family."
        ) from None
