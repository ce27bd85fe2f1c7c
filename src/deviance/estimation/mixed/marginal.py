"""The marginal log-likelihood as a function for the solver to maximize."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from math import inf, isfinite
from typing import NamedTuple, Self

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask, all_finite
from deviance.design.information import Factorization, Information
from deviance.design.random.pattern import Pattern
from deviance.estimation.mixed.conditional import Conditional
from deviance.estimation.mixed.covariances import Roots, Term
from deviance.estimation.mixed.expansion import Expansion
from deviance.estimation.problem import Problem
from deviance.optimize.objective import Order, Point
from deviance.optimize.scale import Scale

_DIFFERENCE = 3e-4  # standard errors. A forward difference of the gradient is then right to four digits or more
_CENTRAL = 1e-3  # where rounding calls for a longer step than this, the difference is a central one
_MOST_ROUNDING = 1e-2  # beyond which the value means nothing
_THETA_SIZE = 4.0  # so that a step changes a standard deviation by at most 2 units, or else triples it
_RIDGE = 1e-10  # for θ, so that a term about which no row says anything still gives a definite matrix
_ROUNDING = 1e-15  # of the information of a level, relative to that of its distribution


@dataclass(frozen=True)
class Evaluation:
    """At x = (β, θ). For each term, `slopes` has Λᵀ (∂L/∂Σ) Λ, and `leverages` those of the `conditional`."""

    x: Array
    value: float
    loglik: float  # of the rows, given the modes
    score: Array  # by β
    slopes: list[Array]
    leverages: list[Array]
    conditional: Conditional
    dispersion: float = 1.0  # to which the conditional's Λ and v are relative

    @property
    def roots(self) -> Roots:
        return self.conditional.roots

    @cached_property
    def directions(self) -> list[Array]:
        return [root.directions() for root in self.roots.terms]

    @cached_property
    def gradient(self) -> Array:
        by_theta = (own.reshape(-1, g.size) @ g.ravel() for own, g in zip(self.directions, self.slopes, strict=True))
        return np.concatenate([self.score, *by_theta])

    @cached_property
    def height(self) -> float:
        """The value, without what the floor under the roots has added."""
        pairs = zip(self.roots.terms, self.slopes, strict=True)
        return self.value - sum(float(root.raised @ slope.diagonal()) for root, slope in pairs)

    @cached_property
    def rounding(self) -> float:
        """The error that elimination leaves in the value, where levels are known far better than their spread."""
        pairs = zip(self.conditional.expansion.typical, self.roots.factors, strict=True)
        return _ROUNDING * max(abs(float(np.vdot(factor, own @ factor))) for own, factor in pairs)

    def changed(self, changes: dict[int, Array]) -> Array:
        """x, with some terms' Λ multiplied on the right by a matrix."""
        x = self.x.copy()
        for i, change in changes.items():
            x[len(self.score) :][self.roots.slices[i]] = self.roots.terms[i].times(change)
        return x

    def covariances(self) -> list[Array]:
        """Each term's Σ."""
        return [self.dispersion * root.covariance for root in self.roots.terms]

    def effects(self) -> Array:
        """The modes b, which are exactly zero along an axis without variance."""
        modes = self.conditional.modes.copy()
        for root, own in zip(self.roots.terms, self.roots.by_term(modes), strict=True):
            own[~root.is_positive] = 0
        return self.roots.times(modes)


class Curvatures(IntEnum):
    """Where the solver's curvature comes from, the cheapest first."""

    APPROXIMATION = 0
    SECANTS = 1  # that correct the approximation
    DIFFERENCES = 2  # of the gradient


class Visit(NamedTuple):
    point: Point
    evaluation: Evaluation


class Marginal(ABC):
    """A function of x = (β, θ). It keeps the expansion at its highest point, from which the next modes are foreseen.

    So where the effects have several modes, a step that is refused does not change which of them is followed.
    """

    is_quadratic, reuse_below, curvatures = False, 0.0, Curvatures.SECANTS
    height = -inf
    latest: Visit

    def __init__(self, problem: Problem, pattern: Pattern, terms: list[Term], expansion: Expansion) -> None:
        self.problem, self.pattern, self.terms, self.expansion = problem, pattern, terms, expansion

    def but(self, **attributes: object) -> Self:
        vars(other := copy(self)).update(attributes, height=-inf)
        return other

    @property
    def is_exact(self) -> bool:
        return self.curvatures is not Curvatures.SECANTS

    def is_running_away(self, found: Evaluation) -> bool:
        """Whether the search is on its way to where there is no maximum, such as an infinite variance."""
        return False

    @abstractmethod
    def evaluate(self, x: Array) -> Evaluation | None:
        """None where it is not defined."""

    @abstractmethod
    def information(self, found: Evaluation) -> Array:
        """About minus the Hessian, for covariances that are linear in θ."""

    @property
    @abstractmethod
    def is_outer(self) -> Mask:
        """The coefficients that the solver moves."""

    @property
    def scale(self) -> Scale:
        sizes, groups, is_unitless = self.problem.scale
        count = sum(len(term.basis) for term in self.terms)
        return Scale(
            np.append(sizes, np.full(count, _THETA_SIZE)), [*groups, slice(len(sizes), None)], [*is_unitless, True]
        )

    def at(self, x: Array, order: Order) -> Point:
        if (
            (found := self.evaluate(x)) is None
            or not (isfinite(found.value) and all_finite(found.gradient))
            or found.rounding > _MOST_ROUNDING
        ):
            return Point(x, order, -inf, x)
        point = Point(x, order, found.height, found.gradient, unit=1.0, rounding=found.rounding**2)
        self.latest = Visit(point, found)
        if point.value > self.height:
            self.expansion, self.height = found.conditional.expansion, point.value
        if order >= Order.CURVATURE:
            matrix = self.curvature(found)
            if self.curvatures is Curvatures.DIFFERENCES and (differences := self.differences(found)):
                inverse = np.linalg.pinv(differences.steps)
                matrix = inverse.T @ differences.hessian @ inverse
            point.curvature = self._among_free(matrix)
        return point

    def curvature(self, found: Evaluation) -> Array:
        matrix, p = self.information(found), len(found.score)
        for root, at, slope in zip(found.roots.terms, found.roots.slices, found.slopes, strict=True):
            matrix[p:, p:][at, at] += root.bend(slope) + _RIDGE * np.eye(len(root.term.basis))
        return matrix

    def _among_free(self, matrix: Array, is_moved: Mask | None = None) -> Information:
        is_free = np.append(self.is_outer, np.ones(len(matrix) - len(self.is_outer), dtype=bool))
        return Information.of(matrix).restricted(is_free if is_moved is None else is_free & is_moved)

    def differences(self, found: Evaluation, is_moved: Mask | None = None) -> Differences | None:
        """Along the axes of the approximate curvature, so that all are about equally well determined."""
        size, base, changes = max(np.cbrt(found.rounding), _DIFFERENCE), Changes.of(found), []
        steps = size * Factorization(self._among_free(self.curvature(found), is_moved)).inverse.root()

        is_forward = size < _CENTRAL and not found.conditional.inner  # with inner coefficients, few are left to move

        def moved(step: Array) -> Changes | None:
            near = self.but(expansion=found.conditional.expansion).evaluate(found.x + step)
            return Changes.of(near) if near else None

        for step in steps.T:
            ends = (moved(step), base) if is_forward else (moved(step / 2), moved(-step / 2))
            if ends[0] is None or ends[1] is None:
                return None
            changes.append(ends[0] - ends[1])
        return Differences(steps, changes)


@dataclass(frozen=True)
class Changes:
    """What is wanted of the neighbours of a point, which is far less than they hold."""

    gradient: Array
    covariances: Array  # the entries of all terms' Σ
    fixed_covariance: Array  # of the inner coefficients

    @staticmethod
    def of(found: Evaluation) -> Changes:
        inner = found.conditional.inner
        fixed = found.dispersion * inner.inverse.matrix() if inner else np.zeros(0)
        entries = np.concatenate([covariance.ravel() for covariance in found.covariances()])
        return Changes(found.gradient, entries, fixed)

    def __sub__(self, other: Changes) -> Changes:
        return Changes(*map(np.subtract, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Differences:
    steps: Array  # (size of x, m)
    changes: list[Changes]

    @cached_property
    def hessian(self) -> Array:
        """Minus the Hessian in the coordinates of the steps, (m, m)."""
        matrix = -np.array([change.gradient for change in self.changes]) @ self.steps
        return np.asarray((matrix + matrix.T) / 2)
