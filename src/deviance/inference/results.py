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
from deviance.variance.sandwich import Robust

_ROUNDING = 1e-14  # of a variance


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
    def robust(self) -> Robust | None: ...

    @property
    @abstractmethod
    def variation(self) -> Variation | None:
        """If there are random effects."""

    # What follows from those

    @property
    def family(self) -> Family:
        return self.model.family

    @cached_property
    def covariance(self) -> Covariance:
        return self.robust.covariance if self.robust else self.estimate.covariance.scaled(self.dispersion)

    @property
    def is_reml(self) -> bool:
        return bool(self.estimate.random and self.estimate.random.is_restricted)

    @property
    def rank(self) -> float:
        """The coefficients' degrees of freedom: the number that are not aliased, and the smooths' effective ones."""
        if self.estimate.smoothing:
            return float(self.estimate.edf.dot(self.model.is_coefficient | self.model.schema.is_smooth))
        return round(float(self.estimate.edf.dot(self.model.is_coefficient)))

    @property
    def df_residual(self) -> float:
        """A whole number, unless there are smooths."""
        return self.nobs - self.rank

    @property
    def n_params(self) -> float:
        variances = self.estimate.random.n_params if self.estimate.random else 0
        own, smoothing = float(self.estimate.edf.sum()), self.estimate.smoothing
        return (
            (own + smoothing.extra_df if smoothing else round(own))
            + (self.family.dispersion is None)
            + len(self.given)
            + variances
        )

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of Student's t in tests and intervals; infinite where the dispersion is known."""
        if self.robust and self.robust.df is not None:
            return self.robust.df
        return self.df_residual if self.family.dispersion is None and not self.estimate.random else np.inf

    @property
    def covariance_errors(self) -> Array | None:
        """In a linear mixed model: how `covariance` varies, as (m, p, p) independent standard normal errors."""
        return self.variation.fixed if self.family.is_quadratic and self.variation else None

    @property
    def is_cr2(self) -> bool:
        return bool(self.robust and self.robust.kind == "CR2")

    @property
    def has_varied_df(self) -> bool:
        return self.is_cr2 or self.covariance_errors is not None

    def _clustered_df(self, variances: Array, model_variances: Array) -> Array:
        """`df_tests`; NaN where the model fits the clusters exactly, so that their variance is only rounding."""
        return np.where(variances > _ROUNDING * self.dispersion * model_variances, self.df_tests, np.nan)

    @np.errstate(all="ignore")
    def interpolated_df(self, weights: Array) -> Array:
        """The harmonic mean of the coefficients' own, weighted by the variance that each brings to a combination."""
        is_known = np.isfinite(df := self.coefficient_df)
        shares = weights[..., is_known] ** 2 * self.covariance.variances[is_known]
        found = np.where(shares.any(axis=-1), shares.sum(axis=-1) / (shares @ (1 / df[is_known])), self.df_tests)
        return np.where(weights[..., ~is_known & self.estimate.is_finite].any(axis=-1), np.nan, found)

    def df_of(self, weights: Array) -> PerRow:
        """Those of the combinations (..., p) of the coefficients: `df_tests`, or else Satterthwaite's (1946).

        They are NaN for one that has no test.
        """
        if self.robust and (leverages := self.robust.leverages):
            each = [leverages.df(one[None]) for one in weights.reshape(-1, weights.shape[-1])]
            return np.reshape(each, weights.shape[:-1])
        if self.is_cr2:
            return self.interpolated_df(weights)
        if self.robust and self.robust.df is not None:
            df = self._clustered_df(*(v.of_combinations(weights) for v in (self.covariance, self.estimate.covariance)))
            is_lost = np.isnan(self.coefficient_df) & self.estimate.is_finite
            return np.where(weights[..., ~is_lost].any(axis=-1) | ~is_lost.any(), df, np.nan)
        if (errors := self.covariance_errors) is None:
            return self.df_tests
        changes = np.array([np.vecdot(weights @ error, weights) for error in errors])
        return satterthwaite(self.covariance.of_combinations(weights), changes)

    def joint_df(self, weights: Array) -> float:
        """The denominator's, in an F test of the combinations (m, p) (Fai and Cornelius 1996), or in Hotelling's."""
        if self.robust and self.is_cr2 and len(weights):
            found = self.robust.leverages.df(weights) if self.robust.leverages else self.df_of(weights).min()
            return float(found - len(weights) + 1) if found > len(weights) - 1 else np.nan
        if self.robust and self.robust.df is not None and len(weights):
            return float(self.df_of(weights).min())
        if self.covariance_errors is None or not len(weights):
            return self.df_tests
        axes = np.linalg.svd(weights @ self.covariance.root(), full_matrices=False)[0]
        each = self.df_of(axes.T @ weights)
        if not each.min() > 2:  # the statistic then has no mean to match
            return float(each.min())
        return float(2 + len(each) / (1 / (each - 2)).sum())

    @cached_property
    def coefficient_df(self) -> PerRow:
        if self.robust and self.robust.coefficient_df is not None:
            return self.robust.coefficient_df
        if self.is_cr2:
            own = self.df_of(np.eye(len(self.estimate.beta)))
            return np.where(self.model.is_coefficient, own, self.df_tests)  # theta's score is not corrected
        if self.robust and self.robust.df is not None:
            return self._clustered_df(self.covariance.variances, self.estimate.covariance.variances)
        if (errors := self.covariance_errors) is None:
            return self.df_tests
        return satterthwaite(self.covariance.variances, errors.diagonal(axis1=1, axis2=2))

    @cached_property
    def standard_errors(self) -> Array:
        """Of all parameters; NaN for those without a finite estimate, or whose variance the clusters cannot show."""
        errors, estimate = np.sqrt(self.covariance.variances), self.estimate
        errors[estimate.aliased if estimate.limit is None else ~estimate.is_finite] = np.nan
        return np.where(np.isnan(self.coefficient_df), np.nan, errors) if self.n_clusters else np.asarray(errors)

    def family_parameters(self) -> dict[str, tuple[float, float]]:
        """Each one's value and standard error, which is NaN for one that was given."""
        found = {name: (value, np.nan) for name, value in self.family.fixed_parameters.items()} | self.given
        for at, predictor in self.model.schema.family_parameters:
            with np.errstate(all="ignore"):
                value, slope, _ = predictor.link.mean(self.estimate.coefficients[at])
            found[predictor.name] = (float(value), float(abs(slope) * self.standard_errors[at]))
        return found
