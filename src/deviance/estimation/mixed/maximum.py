"""From a problem whose rows have random effects to its estimate."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array
from deviance.data.parallel import single_threaded_blas
from deviance.design.covariance import Covariance
from deviance.design.information import Factorization, Information
from deviance.design.random.pattern import Pattern
from deviance.errors import ConvergenceError, listed
from deviance.estimation.basis import Basis, find_basis
from deviance.estimation.estimate import Estimate
from deviance.estimation.mixed.covariances import Term
from deviance.estimation.mixed.effects import RandomEffects, Variation
from deviance.estimation.mixed.identification import design_of, pattern_of, whitened_terms
from deviance.estimation.mixed.laplace import Laplace
from deviance.estimation.mixed.marginal import Differences
from deviance.estimation.mixed.quadrature import enough_points
from deviance.estimation.mixed.search import Peak, climb, highest
from deviance.estimation.mixed.starts import first_starts, objective_at
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block

if TYPE_CHECKING:
    from deviance.estimation.limit import Limit

_WIDE_CORE = 500  # on a narrower one, BLAS's threads would only compete with ours
_FEW_ROWS = 2000  # on fewer it starts none


@dataclass(frozen=True)
class Maximum:
    """`problem` has the user's columns, and among its predictors any dispersion that must be estimated with them.

    `size` coefficients are the caller's own. The `peak` is in the coordinates of the `basis`.
    """

    problem: Problem
    size: int
    basis: Basis
    peak: Peak
    quadrature_error: float = 0.0

    @property
    def criterion(self) -> float:
        return self.peak.evaluation.height

    @property
    def adjustment(self) -> float:
        """What the criterion adds to the log-likelihood of the rows given the modes."""
        return self.criterion - self.peak.evaluation.loglik

    @property
    def beta(self) -> Array:
        """With log φ, if that is estimated."""
        found, p = self.peak.evaluation, self.problem.layout.size
        return np.append(self.basis.expand(found.x[:p]), found.x[p : len(found.score)])

    @property
    def theta(self) -> Array:
        return self.peak.evaluation.x[len(self.peak.evaluation.score) :]

    @property
    def roots(self) -> list[list[Array]]:
        """As in `RandomEffects`."""
        found, roots = self.peak.evaluation, [list[Array]() for _ in self.peak.objective.pattern.shapes]
        for own in found.roots.terms:
            roots[own.term.grouping].append(np.sqrt(found.dispersion) * own.matrix[:, own.is_positive])
        return roots

    @cached_property
    def limit(self) -> Limit | None:
        if self.peak.recession is None:
            return None
        limit = self.peak.recession.limit(self.basis.matrix())
        return replace(limit, null=limit.null[: self.size], signs=limit.signs[: self.size])

    @property
    def coefficients(self) -> Array:
        """The caller's, with their infinities."""
        beta = self.beta[: self.size]
        return beta if self.limit is None else np.where(self.limit.signs == 0, beta, self.limit.signs * np.inf)

    @cached_property
    def _errors(self) -> tuple[Differences, Array]:
        """The neighbours of the maximum, and a root of the inverse of the information in their coordinates."""
        found = self.peak.evaluation
        is_moved = np.ones(len(found.x), dtype=bool)
        for root, at in zip(found.roots.terms, found.roots.slices, strict=True):
            is_moved[len(found.score) :][at] = root.is_positive.any()
        with np.errstate(all="ignore"), _threads(self.problem, self.peak.objective.pattern):
            if (differences := self.peak.objective.differences(found, is_moved)) is None:
                raise _no_maximum(self.problem, replace(self.peak, step=0 * found.x))
        count = len(differences.changes)
        hessian = differences.hessian if count else np.zeros((0, 0))
        return differences, Factorization(Information.of(hessian)).inverse.root()

    def _varied(self, name: str) -> Array:
        differences, root = self._errors
        changes = [getattr(change, name) for change in differences.changes]
        return np.tensordot(root.T, changes, 1) if changes else np.zeros((0, 0))

    @cached_property
    def variation(self) -> Variation:
        differences, root = self._errors
        spreads, fixed = (differences.steps @ root)[self.size : len(self.peak.evaluation.score)].T, None
        if self.peak.evaluation.conditional.inner:
            fixed = np.array([self.basis.expand(self.basis.expand(own).T) for own in self._varied("fixed_covariance")])
        return Variation(self._varied("covariances"), spreads, fixed)

    @np.errstate(all="ignore")
    def estimate(self) -> Estimate:
        """Of the caller's coefficients. Like any other, its covariance is divided by the dispersion."""
        peak, p, beta = self.peak, self.size, self.beta
        found, last, pattern = peak.evaluation, peak.objective.problem, peak.objective.pattern
        conditional, phi = found.conditional, float(np.exp(beta[p])) if len(beta) > p else 1 / self.problem.weight
        if conditional.inner:
            root = conditional.inner.inverse.root() * np.sqrt(phi)
        else:
            root = (self._errors[0].steps @ self._errors[1])[: len(beta)]
        errors = -found.roots.times(root.T @ conditional.ratios)
        information = {pair: own / found.dispersion for pair, own in conditional.expansion.random.items()}
        how = self.problem.is_restricted, self.problem.points or 1, self.quadrature_error
        random = RandomEffects(pattern, self.roots, found.effects(), information, errors, phi, *how)
        edf, aliased = last.all_but(last.held, last.aliased)[:p].astype(float), ~last.all_but(last.aliased)[:p]
        covariance = Covariance(self.basis.expand(root)[:p] / np.sqrt(phi))
        return Estimate(
            beta[:p],
            covariance,
            self.criterion,
            edf,
            aliased,
            self.basis.null[:p],
            peak.iterations,
            self.limit,
            0,
            random,
        )

    @np.errstate(all="ignore")
    def refit(
        self, problem: Problem, beta: Array, terms: list[Term] | None = None, theta: Array | None = None
    ) -> Maximum:
        """The maximum of a problem like this one, next to `beta`. Other `terms` come with their own `theta`."""
        objective, p = self.peak.objective, problem.layout.size
        with _threads(problem, objective.pattern):
            basis, effects = find_basis(problem), self.peak.evaluation.effects()
            gamma = basis.reduce(problem.placed(beta[:p]))
            x = np.concatenate([gamma, beta[p:], self.theta if theta is None else theta])
            like = objective_at(basis.apply(problem), objective, terms or objective.terms, gamma, effects)
            peak = climb(like, x) if like else None
        return Maximum(problem, self.size, basis, _require_maximum(problem, peak))


@np.errstate(all="ignore")
def maximum(problem: Problem) -> Maximum:
    """The highest that is found, by as many points of quadrature as it needs if the problem leaves that open."""
    assert not problem.penalties
    size, pattern = problem.layout.size, pattern_of(problem.rows)
    with _threads(problem, pattern):
        problem = _with_dispersion(replace(problem, rows=problem.rows.transformed(partial(_located, pattern))))
        basis = find_basis(problem)
        objective, starts = first_starts(basis.apply(problem), pattern, whitened_terms(problem, pattern))
        peak, points, error = highest(objective, starts), problem.points or 1, 0.0
        is_open = problem.points is None and isinstance(objective, Laplace) and pattern.size == pattern.shapes[0][1]
        while peak and is_open:
            needed, error = enough_points(peak.objective.problem, peak.evaluation.conditional, points)
            if needed == points:
                break
            start = peak.evaluation.x if peak.step is None else starts[0]
            peak, points = climb(peak.objective.but(points=needed), start, peak.recession), needed
    return Maximum(replace(problem, points=points), size, basis, _require_maximum(problem, peak), error)


def _located(pattern: Pattern, block: Block) -> Block:
    return replace(block, random=block.random and block.random.located(pattern))


def _with_dispersion(problem: Problem) -> Problem:
    """Outside the linear model, the modes and their information depend on φ, which is then one more predictor."""
    family = problem.family
    if family.dispersion is not None or family.is_quadratic:
        return replace(problem, weight=problem.weight / (family.dispersion or 1.0))
    fuller = family.with_modelled_spread()
    extra = len(fuller.predictors) - len(family.predictors)
    values = np.pad(problem.values, (0, extra)) if np.ndim(problem.values) else problem.values
    rows = problem.rows.transformed(partial(Block.with_constants, count=extra))
    return replace(problem, rows=rows, family=fuller, values=values)


def _threads(problem: Problem, pattern: Pattern) -> AbstractContextManager[None]:
    return single_threaded_blas() if problem.rows.n > _FEW_ROWS and pattern.core_size < _WIDE_CORE else nullcontext()


def _require_maximum(problem: Problem, peak: Peak | None) -> Peak:
    if peak is None or peak.step is not None:
        raise _no_maximum(problem, peak)
    return peak


def _no_maximum(problem: Problem, peak: Peak | None) -> ConvergenceError:
    labels = listed(dict.fromkeys(label for grouping in design_of(problem.rows).groupings for label in grouping.labels))
    if problem.bounds:
        cause = (
            f"Under the {problem.family.link.name} link, normal effects can push a mean out of its range. "
            "Use a link that has no ends, such as the log for amounts or the logit for chances."
        )
    elif problem.family.discrete:
        cause = (
            "A variance may be infinite, as when the groups alone settle every outcome, or the groups may be too small "
            "for Laplace's approximation. Try a simpler model."
        )
    else:
        cause = (
            "The effects may fit the rows exactly, as when they are as many as the rows, or the response is constant "
            "within groups."
        )
    return ConvergenceError(f"No maximum of the {problem.family.title} likelihood with {labels} was found. {cause}")
