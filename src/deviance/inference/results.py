"""What a fit knows without its rows. One that was loaded from a file knows only this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array
from deviance.design.covariance import Covariance
from deviance.estimation.estimate import Estimate
from deviance.families.base import Family
from deviance.model.model import Model
from deviance.model.specification import Specification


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

    # What follows from those

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def rank(self) -> int:
        """The coefficients' degrees of freedom: the number that are not aliased."""
        return round(float(self.estimate.edf.dot(self.model.is_coefficient)))

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    @property
    def n_params(self) -> int:
        return round(float(self.estimate.edf.sum())) + (self.family.dispersion is None) + len(self.given)

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of Student's t in tests and intervals; infinite where the dispersion is known."""
        return self.df_residual if self.family.dispersion is None else np.inf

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
