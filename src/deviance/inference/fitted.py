"""A model with its rows and its estimate, and the few statistics on which all others rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, PerRow
from deviance.data.table import Table
from deviance.design.information import Covariance
from deviance.engine.estimate import Estimate, NoMaximumError, estimate
from deviance.engine.rows import Block, Rows
from deviance.errors import ConvergenceError, FormulaError, listed
from deviance.families.base import Family
from deviance.families.stages import Eta
from deviance.model.cases import Cases
from deviance.model.model import Model
from deviance.model.preparation import prepare
from deviance.model.specification import Specification

RowFunction = Callable[[Block, Eta], PerRow]


@dataclass(frozen=True)
class Solution:
    """A family's estimate on some rows: a whole fit, or one with some coefficients held."""

    family: Family
    source: Rows
    estimate: Estimate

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
        phi = self.deviance / self.rows.total(lambda block: block.total(1.0))
        for _ in range(100 if phi > 0 else 0):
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
        if not self.family.has_likelihood:
            return np.nan
        family, phi = self.family, self.ml_dispersion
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

    def restricted(self, free: Mask, held: Array | None = None, start: Array | None = None) -> Solution:
        """Refit on the same rows, with the parameters that are not `free` at their values in `held` (or zero)."""
        rows = self.solution.source.transformed(lambda block: block.restricted(free, held))
        return _solve(
            self.family, rows, [name for name, kept in zip(self.model.names, free, strict=True) if kept], start=start
        )

    def with_spread_held(self, free: Mask) -> Solution:
        """Refit with theta and its like as they were fitted for each row, even if that is at a limit."""
        solution, spread = self.solution, [predictor.spread for predictor in self.model.predictors]

        def held(block: Block) -> Block:
            offsets = tuple(
                e if yes else o for yes, e, o in zip(spread, solution.eta(block), block.offsets, strict=True)
            )
            return replace(block.restricted(free), offsets=offsets, push=None)

        names = [name for name, kept in zip(self.model.names, free, strict=True) if kept]
        return _solve(self.family, solution.rows.transformed(held), names)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return int(np.count_nonzero(self.model.is_coefficient & ~self.estimate.aliased))

    @property
    def df_residual(self) -> int:
        return self.cases.nobs - self.rank

    @property
    def n_params(self) -> int:
        return int(np.count_nonzero(~self.estimate.aliased)) + (self.family.dispersion is None) + len(self.given)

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
        pearson = abs(2 * self.estimate.value) if self.family.is_quadratic else self._solution.pearson
        return pearson / self.df_residual if self.df_residual else np.nan

    @cached_property
    def covariance(self) -> Covariance:
        if self.specification.is_robust:
            from deviance.inference.robust import sandwich

            return sandwich(self)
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
    firth = specification.method == "firth"
    if firth and not model.family.offers_firth:
        raise FormulaError(
            f'method="firth" is offered for the binomial and Poisson families, not for {model.family.title}.'
        )
    given = {}
    if fuller := model.family.first_stage():
        given = _first_stage(specification, model, cases, fuller)
        model = replace(model, family=model.family.given({name: value for name, (value, _) in given.items()}))
    fitted = Fitted(specification, model, cases, _solve(model.family, cases.rows, model.names, firth=firth), given)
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
    found = Fitted(specification, fuller, cases, _solve(family, rows, fuller.names)).family_parameters()
    return {p.name: found[p.name] for _, p in fuller.schema.family_parameters if p.source == "constant"}


def _solve(
    family: Family, rows: Rows, names: list[str], *, firth: bool = False, start: Array | None = None
) -> Solution:
    try:
        return Solution(family, rows, estimate(rows, family, firth=firth, start=start))
    except NoMaximumError as failure:
        moving = listed(name for name, moves in zip(names, failure.moving, strict=True) if moves)
        raise ConvergenceError(
            f"No maximum of the {family.title} likelihood was found{f': {moving} kept changing' if moving else ''}. "
            "The likelihood may be unbounded, as when a group is fitted without any error, or the data may be too "
            "few to tell the parameters apart. Try a simpler model, or another link or family."
        ) from None
