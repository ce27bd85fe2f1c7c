"""From rows and a family to estimates: condition the designs, start, climb, and map back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deviance.arrays import Array, Mask, PerRow
from deviance.data.parallel import single_threaded_blas
from deviance.design.information import Covariance
from deviance.engine.basis import Basis
from deviance.engine.limits import Limit
from deviance.engine.objective import Need, Objective
from deviance.engine.rows import Block, Rows
from deviance.engine.search import Search, scouts_for
from deviance.engine.solver import Iterate
from deviance.engine.start import scored_start
from deviance.engine.summit import Summit
from deviance.errors import ConvergenceError
from deviance.families.base import Family

# Beyond this magnification of rounding, the designs are conditioned again under the fit's own weights.
_ILL_CONDITIONED = 1e8


@dataclass(frozen=True)
class Estimate:
    """`beta` is always finite. It is 0 where `aliased`; under a `limit`, the estimate lies infinitely far from it."""

    beta: Array
    covariance: Covariance  # for a dispersion of 1
    aliased: Mask
    null_space: Array  # changes of beta that change no fitted row
    value: float  # of the objective
    path: list[Iterate]  # with beta in the user's terms only while no coefficient is held at a limit
    limit: Limit | None = None
    rows_on_edge: int = 0

    def settle(self, block: Block) -> Block:
        """Rows whose `eta(family, beta)` is that of the estimate, limit included."""
        return block if self.limit is None else self.limit.recession.push(block)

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

    @property
    def iterations(self) -> int:
        return len(self.path)


class NoMaximumError(ConvergenceError):
    """`moving` marks the coefficients that were still changing most."""

    def __init__(self, moving: Mask) -> None:
        super().__init__("No maximum of the likelihood was found.")
        self.moving = moving

    def __reduce__(self) -> tuple[type, tuple[Mask]]:
        return NoMaximumError, (self.moving,)


def estimate(rows: Rows, family: Family, *, firth: bool = False, start: Array | None = None) -> Estimate:
    """Maximize the likelihood, or Firth's penalized one. A `start` is used only if it gives valid means."""
    # On thin matrices BLAS's threads cost more than they gain, and they would compete with ours.
    if (rows.n > 2000 or rows.layout.size > 64) and len(rows.layout.core) < 1000:
        with single_threaded_blas():
            return _estimate(rows, family, firth, start)
    return _estimate(rows, family, firth, start)


@np.errstate(all="ignore")
def _estimate(rows: Rows, family: Family, firth: bool, start: Array | None) -> Estimate:
    scouts, basis = scouts_for(rows), None
    if (scored := scored_start(scouts, family)) is not None:
        search = Search(rows, scouts, family, firth, scored)
    else:
        basis, grams = Basis.find(scouts, family.predictors)
        if scouts is not rows and basis.aliased.any():  # only all rows can show that a column is aliased
            basis, grams = Basis.find(rows, family.predictors)[0], [None] * len(grams)
        conditioned = rows.transformed(basis.apply)
        scouts = conditioned if scouts is rows else scouts.transformed(basis.apply)
        search = Search(conditioned, scouts, family, firth, grams=grams)
    basis = basis or Basis.plain(rows.layout.size)
    summit = search.summit(None if start is None else basis.reduce(start))
    if summit.recession is None and not summit.rows_on_edge and _is_doubtful(summit):
        beta = basis.expand(summit.beta)
        basis = Basis.find(rows, family.predictors, partial(_own_weights, family, beta), improving=basis)[0]
        conditioned = rows.transformed(basis.apply)
        search = Search(conditioned, conditioned, family, firth)
        summit = search.summit(basis.reduce(beta))
    # Where the spread is estimated and a mean is known to more digits than it has, only rounding made the peak.
    is_unbounded = len(family.predictors) > 1 and search.ruler.resolution(summit.beta, summit.covariance()) < 1e-15
    found = _mapped_back(summit, basis) if summit.is_reached and not is_unbounded else None
    if found and not basis.is_plain and (found.limit or found.rows_on_edge):
        found = _confirmed(found, rows, family, summit.ascent.spread)
    if found is None:
        moves = np.zeros(len(basis.aliased))
        moves[~basis.aliased] = np.abs(summit.widened(summit.ascent.step)) * search.ruler.sizes
        raise NoMaximumError(moves > 0.1 * moves.max())
    return found


def _own_weights(family: Family, beta: Array, block: Block, k: int) -> PerRow:
    mass = block.mass(family)
    own = family.reported_information(block.response, block.eta(family, beta))[k, k]
    return np.abs(own if mass is None else own * mass)


def _confirmed(found: Estimate, rows: Rows, family: Family, spread: float) -> Estimate | None:
    """Rounding in the user's coefficients can put a row just over the edge, or, far out, lose the fit altogether."""
    objective, inward = Objective(rows.transformed(found.settle), family), found.path[0].beta - found.beta
    for share in (0, 1e-10, 1e-8, 1e-6):
        value = objective.at(beta := found.beta + share * inward, Need.VALUE).value
        if value > found.value - 1e-9 * abs(found.value) - 1e-3 * spread:
            return replace(found, beta=beta)
    return None


def _is_doubtful(summit: Summit) -> bool:
    return not (summit.is_reached and summit.ascent.factorization.magnification() < _ILL_CONDITIONED)


def _mapped_back(summit: Summit, basis: Basis) -> Estimate:
    limit = None
    if summit.recession:
        null = basis.expand(summit.recession.null)
        null = np.where(np.abs(null) > 1e-10 * basis.expand(np.abs(summit.recession.null), magnitudes=True), null, 0.0)
        limit = Limit.of(summit.recession, null)
    path = summit.path
    if not basis.is_plain:
        path = [
            replace(step, beta=basis.expand(step.beta)) if len(step.beta) == len(summit.beta) else step for step in path
        ]
    beta, covariance = basis.expand(summit.beta), basis.covariance(summit.covariance())
    return Estimate(beta, covariance, basis.aliased, basis.null_space, summit.value, path, limit, summit.rows_on_edge)
