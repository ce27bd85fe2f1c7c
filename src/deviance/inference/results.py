"""What a fit knows without its rows. One that was loaded from a file knows only this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, PerRow
from deviance.design.covariance import Covariance
from deviance.estimation.estimate import Estimate
from deviance.estimation.mixed.effects import Variation
from deviance.families.base import Family
from deviance.model.model import Model
from deviance.model.specification import Specification


@np.errstate(all="ignore")
def satterthwaite(variances: Array, errors: Array) -> Array:
    """The degrees of freedom of estimated variances, from their independent errors (m, ...)."""
    return np.asarray(2 / ((errors / variances) ** 2).sum(axis=0))


@dataclass(frozen=True)
class Results(ABC):
    specification: Specification
    model: Model
    estimate: Estimate
    nobs: int
    n_clusters: int
    # Family parameters that an earlier stage estimated, with their standard errors.
    given: dict[str, tuple[float, float]]

    # The statistics that are taken from the rows

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    @abstractmethod
    def loglik(self) -> float: ...

    @property
    @abstractmethod
    def dispersion(self) -> float:
        """Pearson's estimate, or the known value. It scales the covariance."""

    @property
    @abstractmethod
    def response_dispersion(self) -> float:
        """That of the distribution of a response, as for drawing one."""

    @property
    @abstractmethod
    def covariance(self) -> Covariance: ...

    @property
    @abstractmethod
    def variation(self) -> Variation | None:
        """If there are random effects."""

    # What follows from those

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def is_reml(self) -> bool:
        return bool(self.estimate.random and self.estimate.random.is_restricted)

    @property
    def rank(self) -> int:
        """The coefficients' degrees of freedom: the number that are not aliased."""
        return round(float(self.estimate.edf.dot(self.model.is_coefficient)))

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    @property
    def n_params(self) -> int:
        variances = self.estimate.random.n_params if self.estimate.random else 0
        return round(float(self.estimate.edf.sum())) + (self.family.dispersion is None) + len(self.given) + variances

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of Student's t in tests and intervals; infinite where the dispersion is known."""
        return self.df_residual if self.family.dispersion is None and not self.estimate.random else np.inf

    @property
    def covariance_errors(self) -> Array | None:
        """In a linear mixed model: how `covariance` varies, as (m, p, p) independent standard normal errors."""
        return self.variation.fixed if self.family.is_quadratic and self.variation else None

    def df_of(self, weights: Array) -> PerRow:
        """Those of the combinations (..., p) of the coefficients: `df_tests`, or else Satterthwaite's (1946)."""
        if (errors := self.covariance_errors) is None:
            return self.df_tests
        changes = np.array([np.vecdot(weights @ error, weights) for error in errors])
        return satterthwaite(self.covariance.of_combinations(weights), changes)

    def joint_df(self, weights: Array) -> float:
        """The denominator's, in an F test of the combinations (m, p) (Fai and Cornelius 1996)."""
        if self.covariance_errors is None or not len(weights):
            return self.df_tests
        axes = np.linalg.svd(weights @ self.covariance.root(), full_matrices=False)[0]
        each = self.df_of(axes.T @ weights)
        if not each.min() > 2:  # the statistic then has no mean to match
            return float(each.min())
        return float(2 + len(each) / (1 / (each - 2)).sum())

    @property
    def coefficient_df(self) -> PerRow:
        if (errors := self.covariance_errors) is None:
            return self.df_tests
        return satterthwaite(self.covariance.variances, errors.diagonal(axis1=1, axis2=2))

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
