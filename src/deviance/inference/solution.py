"""A problem with its estimate, and the sums over its rows there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, PerRow
from deviance.errors import ConvergenceError, listed
from deviance.estimation.estimate import Estimate, NoMaximumError, estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows
from deviance.families.base import Family
from deviance.families.stages import Eta

if TYPE_CHECKING:
    from deviance.estimation.mixed.maximum import Maximum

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
        """The rows as they were given. `rows` have the estimate's limit and its random effects."""
        return self.problem.rows

    @cached_property
    def rows(self) -> Rows:
        is_plain = self.estimate.limit is None and self.estimate.random is None
        return self.source if is_plain else self.source.transformed(self.estimate.settle)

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
    def conditional_loglik(self) -> float:
        """Given any random effects."""
        return self._loglik(self.ml_dispersion) if self.family.has_likelihood else np.nan

    @cached_property
    def loglik(self) -> float:
        return self.conditional_loglik

    def _loglik(self, phi: float) -> float:
        family = self.family
        if not phi:
            return np.inf
        if not family.has_saturated_form:
            return self.total(lambda block, eta: family.loglik(block.response, eta, phi))
        saturated = self.rows.total(lambda block: block.total(family.saturated_loglik(block.response, phi)))
        return saturated - self.deviance / (2 * phi)  # which saves computing the means again


@dataclass(frozen=True)
class MixedSolution(Solution):
    """Its deviance and its residuals are conditional on the modes."""

    maximum: Maximum

    @cached_property
    def ml_dispersion(self) -> float:
        """Or that of REML."""
        assert self.estimate.random is not None
        return self.estimate.random.dispersion

    @cached_property
    def loglik(self) -> float:
        return self.conditional_loglik + self.maximum.adjustment


def solved(problem: Problem, names: list[str], start: Array | None = None) -> Solution:
    """`names` are those of the coefficients, for the error if there is no maximum."""
    if problem.rows.pool.random:
        from deviance.estimation.mixed.maximum import maximum

        found = maximum(problem)
        return MixedSolution(problem, found.estimate(), found)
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
