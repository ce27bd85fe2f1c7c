"""From a problem to its estimate: condition the designs, search, and map back."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from deviance.arrays import Array, Mask, PerRow
from deviance.data.parallel import single_threaded_blas
from deviance.design.covariance import Covariance
from deviance.errors import ConvergenceError
from deviance.estimation.basis import Basis, find_basis
from deviance.estimation.problem import Problem
from deviance.estimation.recovery import Supremum
from deviance.estimation.rows import Block
from deviance.estimation.search import pilot_of, search
from deviance.estimation.starts import scoring_step
from deviance.families.base import Family
from deviance.optimize.objective import Order

if TYPE_CHECKING:
    from deviance.estimation.limit import Limit
    from deviance.estimation.mixed.effects import RandomEffects

# Beyond this magnification of rounding, the designs are conditioned again under the fit's own weights.
_ILL_CONDITIONED = 1e8
_WIDE_CORE = 1000  # on a narrower one, BLAS's threads would only compete with ours
_FEW_CELLS = 5000  # on a smaller design it starts none, and holding them back would cost more than the fit
_RETREATS = (0, 1e-10, 1e-8, 1e-6)  # shares of the way back to the start, if rounding has crossed the boundary
_LOST_SHARE = 1e-9  # of the criterion, that the rounding of the user's coefficients may cost
_LOST_UNITS = 1e-3  # and besides, a change of the log-likelihood that no test would notice
_MOVING = 0.1  # share of the largest move from which an error names a coefficient


class Smoothing(NamedTuple):
    """The chosen ridge (p,), the information among the smooths' columns, and what the choice adds to AIC's k."""

    strength: Array
    information: Array
    extra_df: float


@dataclass(frozen=True)
class Estimate:
    """The arrays are (p,). `beta` is always finite. Under a `limit`, the estimate lies infinitely far from it."""

    beta: Array
    covariance: Covariance  # for a dispersion of 1
    criterion: float  # the maximum: the problem's log-likelihood plus its penalties
    edf: Array  # each coefficient's effective degrees of freedom: 1, less under a ridge, and 0 if held or aliased
    aliased: Mask
    null_space: Array  # (p, aliased): changes of beta that change no fitted row
    iterations: int = 0
    limit: Limit | None = None
    rows_on_edge: int = 0
    random: RandomEffects | None = None
    smoothing: Smoothing | None = None

    def settle(self, block: Block) -> Block:
        """Rows whose `eta(family, beta)` is that of the estimate, with its limit and its random effects."""
        if self.random and block.random:
            block = replace(block, random=block.random.among(fitted=True)).given(self.random.by_grouping)
        return block if self.limit is None else block.pushed(self.limit.direction)

    @property
    def coefficients(self) -> Array:
        coefficients = self.beta.copy()
        if self.limit is not None:
            is_infinite = self.limit.signs != 0
            coefficients[is_infinite] = self.limit.signs[is_infinite] * np.inf
        coefficients[self.aliased] = np.nan
        return coefficients

    @property
    def is_finite(self) -> Mask:
        return ~self.aliased if self.limit is None else ~self.aliased & (self.limit.signs == 0)


class NoMaximumError(ConvergenceError):
    """`moving` marks the coefficients that were still changing most."""

    def __init__(self, moving: Mask) -> None:
        super().__init__("No maximum of the likelihood was found.")
        self.moving = moving

    def __reduce__(self) -> tuple[type, tuple[Mask]]:
        return NoMaximumError, (self.moving,)


@np.errstate(all="ignore")
def estimate(problem: Problem, start: Array | None = None) -> Estimate:
    """The highest maximum that is found; or the one next to a `start`, if that gives valid means."""
    assert problem.rows.pool.random is None
    layout = problem.layout
    is_thin = problem.rows.n * layout.size > _FEW_CELLS and len(layout.core) < _WIDE_CORE
    with single_threaded_blas() if is_thin else nullcontext():
        pilot = pilot_of(problem)
        basis = Basis.identity(layout.size) if (scoring := scoring_step(pilot)) else find_basis(pilot)
        if pilot is not problem and len(basis.aliased):  # only all rows can show that a column is aliased
            basis = find_basis(problem)
        found = search(basis.apply(problem), start if start is None else basis.reduce(start), scoring)
        is_accurate = found.result.is_converged and found.result.factorization.magnification() < _ILL_CONDITIONED
        if not (is_accurate or found.recession or found.rows_on_boundary):
            beta, known = basis.expand(found.result.x), np.union1d(problem.aliased, basis.aliased)
            better = find_basis(replace(problem, aliased=known), partial(_own_weights, problem.family, beta))
            basis = better._replace(aliased=basis.aliased, null=basis.null)
            found = search(basis.apply(problem), basis.reduce(beta))
        if found.result.is_converged and (mapped := _mapped_back(problem, basis, found)):
            return mapped
    moves = np.abs(found.result.step.change) * found.problem.scale.sizes
    raise NoMaximumError(moves > _MOVING * moves.max())


def _own_weights(family: Family, beta: Array, block: Block, k: int) -> PerRow:
    own, weights = family.reported_information(block.response, block.eta(family, beta))[k, k], block.weights(family)
    return np.abs(own if weights is None else own * weights)


def _mapped_back(problem: Problem, basis: Basis, found: Supremum) -> Estimate | None:
    """In the user's coefficients. None if their rounding loses the fit, as it can far out."""
    result, last = found.result, found.problem
    beta, covariance = basis.expand(result.x), result.factorization.inverse.mapped(basis.expand)
    edf, aliased = last.all_but(last.held, last.aliased).astype(float), ~last.all_but(last.aliased)
    for penalty in problem.penalties:
        edf[penalty.columns] -= penalty.lost_df(covariance)
    unusual = found.recession.limit(basis.matrix()) if found.recession else None, found.rows_on_boundary
    mapped = Estimate(beta, covariance, result.value, edf, aliased, basis.null, found.iterations, *unusual)
    if found.is_regular or not len(basis.derived):
        return mapped
    settled = replace(problem, rows=problem.rows.transformed(mapped.settle), aliased=last.aliased)
    least = result.value - _LOST_SHARE * abs(result.value) - _LOST_UNITS * found.unit
    nearer = (beta + share * (basis.expand(found.interior) - beta) for share in _RETREATS)
    return next((replace(mapped, beta=x) for x in nearer if settled.at(x, Order.VALUE).value > least), None)
