"""A model with its rows and its estimate, and the few statistics on which all others rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, PerRow
from deviance.data.table import Table
from deviance.design.covariance import Covariance
from deviance.engine.rows import Block, Rows
from deviance.errors import ConvergenceError, FormulaError, listed
from deviance.estimation.estimate import Estimate, NoMaximumError, estimate
from deviance.estimation.penalties import Jeffreys
from deviance.estimation.problem import Problem
from deviance.families.base import Family
from deviance.families.stages import Eta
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
        found = list(map(self._dispersion_near, [usual, *self.family.dispersion_guesses(self.rows.pool.response)]))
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
class Fitted:
    specification: Specification
    model: Model
    cases: Cases
    _solution: Solution
    # Family parameters that an earlier stage estimated, with their standard errors.
    given: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def estimate(self) -> Estimate:
        return self._solution.estimate

    @property
    def solution(self) -> Solution:
        """The way to the rows, once it is certain that the caller has not changed them."""
        self.cases.seal.verify()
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

    @property
    def rank(self) -> int:
        """The coefficients' degrees of freedom: the number that are not aliased."""
        return round(float(self.estimate.edf.dot(self.model.is_coefficient)))

    @property
    def df_residual(self) -> int:
        return self.cases.nobs - self.rank

    @property
    def n_params(self) -> int:
        return round(float(self.estimate.edf.sum())) + (self.family.dispersion is None) + len(self.given)

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of Student's t in tests and intervals; infinite where the dispersion is known."""
        return self.df_residual if self.family.dispersion is None else np.inf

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
    def covariance(self) -> Covariance:
        if self.specification.is_robust:
            counts = self.cases.n_clusters, self.cases.nobs, self.df_residual
            return sandwich(self.solution.problem, self.estimate, self.specification.cov, *counts)
        return self.estimate.covariance.scaled(self.dispersion)

    @cached_property
    def standard_errors(self) -> Array:
        """Of all parameters; NaN for those without a finite estimate."""
        errors, estimate = np.sqrt(self.covariance.variances), self.estimate
        errors[estimate.aliased if estimate.limit is None else ~estimate.is_finite] = np.nan
        return np.asarray(errors)

    def family_parameters(self) -> dict[str, tuple[float, float]]:
        """Each one's value and standard error, which is NaN for one that was given."""
        found = {name: (value, np.nan) for name, value in self.family.fixed_parameters.items()} | self.given
        for at, predictor in self.model.schema.family_parameters:
            with np.errstate(all="ignore"):
                value, slope, _ = predictor.link.mean(self.estimate.coefficients[at])
            found[predictor.name] = (float(value), float(abs(slope) * self.standard_errors[at]))
        return found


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
        model = replace(model, family=model.family.given({name: value for name, (value, _) in found.items()}))
    fitted = Fitted(
        specification, model, cases, solved(Problem(cases.rows, model.family, penalties), model.names), given
    )
    fitted.covariance  # noqa: B018  # it may read the rows, so take it while they are surely unchanged
    return fitted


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
    return Fitted(specification, fuller, cases, solved(Problem(rows, family), fuller.names)).family_parameters()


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
