"""Smoothness by restricted maximum likelihood (Wood 2011; Wood, Pya and Säfken 2016).

The penalty is Σ λ_j βᵀ S_j β / 2 with diagonal S_j. With all coefficients integrated out by Laplace's approximation,

    V = P / φ + log L_sat(φ) + (log|S| − log|H + S| + m log φ) / 2,

where P is minus half the penalized deviance at its minimum, H the observed information for a dispersion of 1, and m the
number of coefficients without a penalty. Theta and its like, and an unknown φ, are maximized in V along with the λ.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite

import numpy as np
from scipy.linalg import qr

from deviance.arrays import Array, Integers, Mask
from deviance.data.parallel import single_threaded_blas
from deviance.design.covariance import Covariance
from deviance.design.information import Factorization, Information
from deviance.errors import ConvergenceError
from deviance.estimation.basis import Basis, find_basis
from deviance.estimation.estimate import Estimate, Smoothing, estimate
from deviance.estimation.mixed.expansion import row_determinant_slopes
from deviance.estimation.penalties import Ridge
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.estimation.starts import family_starts
from deviance.optimize.newton import maximize
from deviance.optimize.objective import Order, Point
from deviance.optimize.scale import Scale
from deviance.optimize.stopping import Tolerance

_CONVERGED = 2e-5  # the last decrement of V, whose step is then taken unseen
_NEARLY = 1e-3  # a solver that is stuck below this decrement is held up only by rounding
_INNER = 1e-9  # the last decrement of the coefficients, whose error the gradient of log|H + S| has
_FLOOR = 1e-10  # under the variance of a straight term, which keeps the digits of its slope
_NEAR_ZERO = 0.05
_MOST_FAILURES = 10  # to find the coefficients' maximum, after which the search is lost
_NEAR = 0.5  # within this change of x, the last information guides the search for the coefficients
_ROUGHER = 2.0  # in x: a second start, since V can have one maximum with a term straight and one with it bent
_PILOT_FROM_ROWS = 40_000
_PILOT_SHARE = 8
_SIZE = 4.0  # so that a step changes a parameter by at most 2
_EXACT = 1e-24  # of the deviance at the start, below which the rows are fitted exactly


@dataclass(frozen=True)
class _Visit:
    x: Array
    beta: Array
    moves: Array  # (p, size of x): the derivatives of β
    point: Point
    system: Factorization  # of H + S


class _Criterion:
    """V as a function of x: a number for each λ, then the `outer` coefficients, then log φ if that is unknown.

    1 / λ is proportional to sinh² x. That is like a logarithm for wiggly terms, and puts a straight one at x = 0, an
    ordinary stationary point, rather than at infinity.
    """

    is_quadratic, is_exact, reuse_below = False, False, 0.0

    def __init__(self, problem: Problem, columns: Integers, diagonals: Array, outer: Mask, beta: Array) -> None:
        self.problem, self.columns, self.diagonals, self.outer = problem, columns, diagonals, outer
        self.is_inner, self.beta = problem.is_free & ~outer, beta
        self.best: _Visit | None = None
        self.failures = 0
        family, rows = problem.family, problem.rows
        self.nobs, self.count = rows.total(lambda block: block.total(1.0)), len(diagonals)
        self.has_phi, self.is_normal = family.dispersion is None, family.is_quadratic or not family.has_likelihood
        point = problem.likelihood(beta, Order.FINAL)
        deviance = rows.total(lambda block: block.total(family.deviance(block.response, block.eta(family, beta))))
        self.saturated, self.deviance = (point.value + deviance / 2) * self.has_phi, deviance
        self.unit = family.dispersion or max(deviance, 1e-300) / self.nobs
        etas = rows.pool.eta(family, beta)
        self.units = [
            1.0 if p.link.unitless else np.abs(e).mean() for p, e in zip(problem.predictors, etas, strict=True)
        ]
        size = self.count + outer.sum() + self.has_phi
        self.scale = Scale(np.full(size, _SIZE), [slice(j, j + 1) for j in range(size)], [True] * size)

    def start(self, x: Array) -> Array:
        return np.concatenate([x, self.beta[self.outer], [np.log(self.unit)] * self.has_phi])

    def strengths(self, x: Array) -> Array:
        """(smooths, columns): each λ_j S_j."""
        return np.asarray(self.diagonals / (np.sinh(x[: self.count]) ** 2 + _FLOOR)[:, None])

    def ridge(self, x: Array) -> Ridge:
        return Ridge(self.columns, self.strengths(x).sum(axis=0))

    def _modes(self, x: Array) -> tuple[Array, Point] | None:
        """The coefficients at their maximum, and the log-likelihood there."""
        best = self.best
        if self.failures > _MOST_FAILURES:
            return None
        for beta in [best.beta + best.moves @ (x - best.x), best.beta.copy()] if best else [self.beta.copy()]:
            beta[self.outer] = x[self.count : self.count + self.outer.sum()]
            inner = self.problem.penalized(self.ridge(x))
            inner = inner.holding(self.outer, beta) if self.outer.any() else inner
            guide = best.system if best and inner.reuse_below and np.abs(x - best.x).max() < _NEAR else None
            if isfinite((point := inner.at(beta, Order.GRADIENT if guide else Order.CURVATURE)).value):
                tolerance = Tolerance(self.unit, _INNER, terms=inner.rows.n, final=Order.GRADIENT, iterations=40)
                found = maximize(inner, point, tolerance, guide)
                if found.step.decrement < _NEARLY * self.unit:
                    return found.x, self.problem.likelihood(found.x, Order.CURVATURE)
        self.failures += 1
        return None

    def at(self, x: Array, order: Order) -> Point:
        if (modes := self._modes(x)) is None or (information := modes[1].curvature) is None:
            return Point(x, order, -inf, x)
        (beta, likelihood), own, at, m = modes, self.strengths(x), self.columns, self.count
        total, outer = own.sum(axis=0), np.flatnonzero(self.outer)
        system = Factorization(information.ridged(Ridge(at, total).diagonal(len(beta))).restricted(self.is_inner))
        if not system.is_definite:
            return Point(x, order, -inf, x)
        phi = float(np.exp(x[-1])) if self.has_phi else self.unit
        fit = likelihood.value - self.saturated - total @ beta[at] ** 2 / 2
        flat, (saturated, slope) = self.is_inner.sum() - len(at), self._saturated(phi)
        value = fit / phi + saturated + (np.log(total).sum() - system.log_determinant() + flat * np.log(phi)) / 2

        # By log λ and the outer coefficients. `pulls` are the derivatives of the penalized score.
        pulls = np.zeros((m + len(outer), len(beta)))
        pulls[:m, at] = -own * beta[at]
        for row, j in zip(pulls[m:], outer, strict=True):
            row[:] = -information.times(1.0 * (np.arange(len(beta)) == j))
        moves = np.array([system.solve(pull) for pull in pulls]).T
        moves[outer, m + np.arange(len(outer))] = 1.0
        covariance, shares, squares = system.inverse.matrix(at), own / total, own @ beta[at] ** 2 / (2 * phi)
        explicit = (shares.sum(axis=1) - own @ covariance.diagonal()) / 2 - squares
        gradient = np.append(explicit, likelihood.gradient[outer] / phi) + self._through_weights(beta, system) @ moves
        curvature = -pulls @ moves / phi
        curvature[m:, :m] = curvature[:m, m:].T
        curvature[:m, :m] += (shares @ shares.T - own @ covariance**2 @ own.T) / 2 - np.diag(explicit)
        if self.has_phi:
            edge = np.append(-squares, np.zeros(len(outer)))[:, None]
            gradient = np.append(gradient, slope + flat / 2 - fit / phi)
            curvature = np.block([[curvature, edge], [edge.T, np.array([[-fit / phi]])]])
            moves = np.pad(moves, ((0, 0), (0, 1)))

        variances, first, second = np.sinh(x[:m]) ** 2 + _FLOOR, np.ones(len(x)), np.zeros(len(x))
        first[:m] = -np.sinh(2 * x[:m]) / variances
        second[:m] = first[:m] ** 2 - 2 * np.cosh(2 * x[:m]) / variances
        curvature = curvature * first * first[:, None] - np.diag(gradient * second)
        if not (isfinite(value) and np.isfinite(curvature).all()):
            return Point(x, order, -inf, x)
        point = Point(x, order, value, gradient * first, Information.of(curvature), unit=1.0)
        if self.best is None or value > self.best.point.value:
            self.best = _Visit(x, beta, moves * first, point, system)
        return point

    def _saturated(self, phi: float) -> tuple[float, float]:
        """log L_sat and its slope by log φ. A quasi family takes the normal's (Nelder and Pregibon 1987)."""
        if not self.has_phi or self.is_normal:
            return -self.has_phi * self.nobs * np.log(phi) / 2, -self.nobs / 2
        family = self.problem.family
        return self.problem.rows.total(
            lambda block: (
                block.total(family.saturated_loglik(block.response, phi)),
                block.total(family.dispersion_slopes(block.response, phi)[0]),
            )
        )

    def _through_weights(self, beta: Array, system: Factorization) -> Array:
        """The slope of −log|H + S| / 2 by β."""
        if self.problem.family.is_quadratic:
            return np.zeros(len(beta))
        which = [k for k, at in enumerate(self.problem.layout.slices) if self.is_inner[at].any()]
        return self.problem.rows.total(partial(_slopes, self.problem, beta, system.inverse, which, self.units))


def _slopes(
    problem: Problem, beta: Array, covariance: Covariance, which: list[int], units: Sequence[float], block: Block
) -> Array:
    variances = covariance.between_rows({k: (block.designs[k], problem.layout.slices[k]) for k in which})
    slopes = row_determinant_slopes(problem, block, block.eta(problem.family, beta), variances, which, units)
    return block.transposed_times(slopes)


@np.errstate(all="ignore")
def smoothed(problem: Problem, diagonals: Array, is_smooth: Mask, of_family: Mask) -> Estimate:
    """`diagonals` (smooths, p) are the S_j. The parameters `of_family` are maximized over, rather than integrated.

    So, while the λ are chosen, are the free coefficients of a predictor with a boundary, such as that of extra zeros.
    The likelihood levels off there, and has no finite integral.
    """
    outer = of_family.copy()
    for predictor, at in zip(problem.predictors[1:], problem.layout.slices[1:], strict=True):
        outer[at] |= any(predictor.boundaries) & ~diagonals[:, at].any(axis=0)
    with single_threaded_blas():
        columns = np.flatnonzero(diagonals.any(axis=0))
        diagonals, x = _scaled(problem, diagonals[:, columns], columns)
        x, start = _from_pilot(problem, diagonals, columns, outer, x)
        criterion, best, basis, is_regular = _searched(problem, diagonals, columns, outer, x, start)
        beta = basis.expand(best.beta)
        last, held = problem.penalized(criterion.ridge(best.x)), of_family & criterion.outer
        found = estimate(last.holding(held, beta) if held.any() else last, beta if is_regular else None)
    return _with_smoothing(found, problem, criterion, replace(best, moves=basis.expand(best.moves)), is_smooth, held)


def _from_pilot(
    problem: Problem, diagonals: Array, columns: Integers, outer: Mask, x: Array
) -> tuple[Array, Array | None]:
    """The λ say how rough the true curves are, so a sample of a large table gives nearly those of all of it."""
    if problem.rows.n < _PILOT_FROM_ROWS:
        return x, None
    pilot = replace(problem, rows=problem.rows.sample(problem.rows.n // _PILOT_SHARE))
    try:
        _, best, basis, is_regular = _searched(
            pilot, diagonals, columns, outer, *_from_pilot(pilot, diagonals, columns, outer, x)
        )
    except ConvergenceError:
        return x, None
    return np.maximum(np.abs(best.x[: len(x)]), 0.5), basis.expand(best.beta) if is_regular else None


def _searched(
    problem: Problem, diagonals: Array, columns: Integers, outer: Mask, x: Array, start: Array | None
) -> tuple[_Criterion, _Visit, Basis, bool]:
    """The maximum in the coordinates of a basis, and whether all coefficients are finite.

    An ordinary fit at the first λ finds any limit. That lies among the coefficients without a penalty, whatever the λ.
    """
    ridged = problem.penalized(Ridge(columns, (diagonals / np.sinh(x)[:, None] ** 2).sum(axis=0)))
    first = estimate(ridged, start)
    reduced = replace(problem, aliased=np.flatnonzero(first.aliased))
    basis = Basis.identity(len(outer)) if first.limit else find_basis(ridged)
    if first.limit:
        receding = qr(first.limit.null.toarray().T, mode="r", pivoting=True)[1][: first.limit.null.shape[1]]
        reduced = reduced.at_limit(first.limit.direction, receding, first.beta)
    criterion = _Criterion(basis.apply(reduced), columns, diagonals, outer & reduced.is_free, basis.reduce(first.beta))
    if criterion.has_phi and criterion.deviance <= _EXACT * _total_squares(problem):
        raise ConvergenceError("The model fits the rows exactly, so nothing decides its smoothness.")
    starts = [x] if start is not None else [x, x + _ROUGHER]
    if not (peaks := list(filter(None, (_climbed(copy(criterion), criterion.start(own)) for own in starts)))):
        raise ConvergenceError(
            f"No best smoothness was found for this {problem.family.title} model. A smooth may separate the outcomes "
            "or fit the rows exactly, or a mean may lie on the edge of its range. Lower k, or use another link."
        )
    return criterion, max(peaks, key=lambda peak: peak.point.value), basis, first.limit is None


def _total_squares(problem: Problem) -> float:
    is_linear = problem.family.is_quadratic
    return problem.rows.total(lambda b: b.total(b.response.weight * (b.response.y**2 if is_linear else 1.0)))


def _scaled(problem: Problem, diagonals: Array, columns: Integers) -> tuple[Array, Array]:
    """The S_j in units where λ = 1 leaves about one degree of freedom; and the x that leave each about half."""
    point = problem.likelihood(family_starts(problem)[0], Order.FINAL)
    if point.curvature is None:
        raise ConvergenceError("The likelihood overflows at the start. Rescale the response or the offset.")
    information = np.maximum(np.abs(point.curvature.diagonal()[columns]), 1e-300)
    ratios = [information[own > 0] / own[own > 0] for own in diagonals]
    units, middles = np.array([own.sum() for own in ratios]), np.array([np.median(own) for own in ratios])
    return diagonals * units[:, None], np.arcsinh(np.sqrt(units / middles))


def _climbed(criterion: _Criterion, x: Array) -> _Visit | None:
    """Zero is always a stationary point, so a search that ends there goes on if V rises away from it."""
    tolerance, found = Tolerance(1.0, _CONVERGED, terms=criterion.problem.rows.n, iterations=50), None
    for _ in range(3):
        if not isfinite((point := criterion.at(x, Order.CURVATURE)).value):
            break
        result, best = maximize(criterion, point, tolerance), criterion.best
        assert best is not None
        assert best.point.curvature is not None
        is_rising = (np.abs(best.x) < _NEAR_ZERO) & (best.point.curvature.diagonal() < -_NEARLY)
        is_rising[criterion.count :] = False
        if result.step.decrement < _NEARLY:
            step = result.x - best.x if result.point is best.point and not result.step.is_damped else 0 * x
            found = replace(best, x=best.x + step, beta=best.beta + best.moves @ step)
        if not is_rising.any():
            break
        x = np.where(is_rising, 0.5, best.x)
    return found


def _with_smoothing(
    found: Estimate, problem: Problem, criterion: _Criterion, best: _Visit, is_smooth: Mask, held: Mask
) -> Estimate:
    """With errors for the family's `held` parameters, and the degrees of freedom that the choice of the λ has cost.

    Those are tr(J Σ Jᵀ H) / φ, for J = ∂β/∂x and the covariance Σ of x, and at most what 2 F − F² adds to F.
    """
    assert best.point.curvature is not None
    outer, at, m = criterion.outer, criterion.columns, criterion.count
    settled = replace(problem, rows=problem.rows.transformed(found.settle))
    information = settled.likelihood(found.beta, Order.FINAL).curvature
    assert information is not None
    errors, strength = Factorization(best.point.curvature).inverse.root(), np.zeros(len(outer))
    strength[at] = criterion.strengths(best.x).sum(axis=0)
    phi, shrunk = (
        np.exp(best.x[-1]) if criterion.has_phi else criterion.unit,
        found.covariance.matrix(at) * strength[at],
    )
    cost = sum(own @ information.times(own) for own in (best.moves[:, :m] @ errors[:m]).T) / phi
    root, diagonal = found.covariance.arrays()
    own = np.zeros((len(outer), held.sum()))
    own[held] = np.diag(np.linalg.norm(errors[m : m + outer.sum()][held[outer]], axis=1))
    places = np.searchsorted(information.positions.core, np.flatnonzero(is_smooth))
    extra = min(cost, np.trace(shrunk) - (shrunk * shrunk.T).sum())
    smoothing = Smoothing(strength, information.core[np.ix_(places, places)], float(max(extra, 0)))
    return replace(
        found, covariance=Covariance(np.hstack([root, own]), diagonal), edf=found.edf + held, smoothing=smoothing
    )
