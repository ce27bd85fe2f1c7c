"""Starting values: the fit without random effects, and variances from its expansion."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from deviance.arrays import Array
from deviance.design.random.pattern import Pattern
from deviance.errors import ConvergenceError, DataError
from deviance.estimation.estimate import estimate
from deviance.estimation.mixed.conditional import Conditional
from deviance.estimation.mixed.covariances import Roots, Term
from deviance.estimation.mixed.expansion import Expansion, expand
from deviance.estimation.mixed.identification import design_of, require_not_fixed
from deviance.estimation.mixed.laplace import Laplace
from deviance.estimation.mixed.linear import Linear
from deviance.estimation.mixed.marginal import Marginal
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.estimation.starts import family_starts, regressed

_MOST_UPDATES = 12  # enough for a variance that is 1e14 times the residual's
_NEAR = 0.4  # a change of a log standard deviation from which Newton's method does better
_MOST_SHRUNK = 0.1  # that one update may leave of a variance, so that no start is at zero
_WIDEST = 1.5  # standard deviation on a log or logit scale, since a linearization overstates large effects
_SMALL = 0.2  # standard deviation for a second start
_LOW = -4.0  # the logit of a structural zero, in a start that leaves the zeros to the effects
_MANY_ROWS = 5000
_EXACT = 1e-28  # share of the response's squares that is only their rounding


def first_starts(problem: Problem, pattern: Pattern, terms: list[Term]) -> tuple[Marginal, list[Array]]:
    return (_linear if problem.family.is_quadratic else _general)(problem, pattern, terms)


def objective_at(problem: Problem, like: Marginal, terms: list[Term], beta: Array, effects: Array) -> Marginal | None:
    """One of the same kind for another problem."""
    if isinstance(like, Laplace):
        found = expand(problem, like.pattern, beta, effects) or expand(problem, like.pattern, beta, 0 * effects)
        return Laplace(problem, like.pattern, terms, found, like.units) if found else None
    return Linear(problem, like.pattern, terms, _expansion(problem, like.pattern, terms, beta, checks=False))


def _expansion(problem: Problem, pattern: Pattern, terms: list[Term], beta: Array, checks: bool = True) -> Expansion:
    if (found := expand(problem, pattern, beta, np.zeros(pattern.size))) is None:
        raise ConvergenceError("The likelihood overflows at the start. Rescale the response or the offset.")
    if checks:
        require_not_fixed(problem, terms, found)
    return found


def _linear(problem: Problem, pattern: Pattern, terms: list[Term]) -> tuple[Marginal, list[Array]]:
    expansion = _expansion(problem, pattern, terms, problem.placed(np.zeros(problem.layout.size)))
    objective, least = Linear(problem, pattern, terms, expansion), -_EXACT * expansion.value
    if objective.n <= problem.is_free.sum():
        raise DataError("There are as many coefficients as rows, so no variance can be estimated.")
    weight, theta = problem.typical_weight, _identities(terms)
    # Until the unit is known, the variances are relative to that of a typical row.
    objective.terms = _in_units(terms, [weight**-0.5] * len(terms))
    for _ in range(_MOST_UPDATES):
        found = objective.evaluate(np.concatenate([expansion.beta, [0.0], theta]))
        if found is None or not (phi := -2 * found.conditional.value / objective.df) > least / objective.n:
            raise DataError(
                "The effects fit every row exactly, so there is no residual variance. Is the response constant "
                "within groups? Then fit one row for each group, without random effects."
            )
        theta, change = _updated(found.conditional, found.leverages, phi)
        if change < _NEAR:
            break
    unit = max(1.0, np.abs(theta).max())
    objective.terms = _in_units(terms, [unit * np.sqrt(phi / weight)] * len(terms))
    return objective, [np.concatenate([expansion.beta, [np.log(phi)], theta / unit])]


def _general(problem: Problem, pattern: Pattern, terms: list[Term]) -> tuple[Marginal, list[Array]]:
    plain = replace(problem, rows=problem.rows.transformed(Block.given))
    beta = _without_effects(plain)
    expansion, groupings = _expansion(problem, pattern, terms, beta), design_of(problem.rows).groupings
    units, owners = [1.0] * len(problem.predictors), [groupings[t.grouping].predictors[t.at.start] for t in terms]
    for k, term in zip(owners, terms, strict=True):
        if not problem.predictors[k].link.unitless:  # its unit is then the standard error of one row
            level = np.vdot(term.whitening, expansion.typical[term.grouping][term.at, term.at] @ term.whitening)
            units[k] = abs(level * groupings[term.grouping].levels / problem.rows.n / len(term.whitening)) ** -0.5
    terms = _in_units(terms, [units[k] for k in owners])
    theta = _identities(terms) / 2
    for _ in range(2):
        found = Conditional(expansion, Roots(pattern, terms, theta, expansion.typical), beta)
        theta = _updated(found, found.leverages(), 1.0)[0] if found.system.is_definite else theta
        theta /= max(1.0, np.abs(theta).max() / _WIDEST)
    starts = [np.append(beta, theta)]
    # Extra zeros and a wide spread can stand in for the effects, and where groups are few that can be a maximum.
    if problem.rows.n < _MANY_ROWS and not problem.family.is_concave:
        starts.append(np.append(family_starts(plain)[0], _SMALL * _identities(terms)))
    if problem.rows.n < _MANY_ROWS and problem.family.has_peaks:
        lows = [_LOW if predictor.has_peaks else None for predictor in problem.predictors]
        (few_zeros,) = regressed(
            plain, lambda block: [[low or e for low, e in zip(lows, block.linear(beta), strict=True)]]
        )
        starts.append(np.append(few_zeros, _WIDEST * _identities(terms)))
    return Laplace(problem, pattern, terms, expansion, units), starts


def _without_effects(plain: Problem) -> Array:
    """The estimate, unless it is at a limit or an edge, from where nothing would show the way back."""
    with suppress(ConvergenceError):
        if ((found := estimate(plain)).limit is None or plain.family.is_concave) and not found.rows_on_edge:
            return found.beta
    return family_starts(plain)[0]


def _identities(terms: list[Term]) -> Array:
    return np.concatenate([term.basis.trace(axis1=1, axis2=2) for term in terms])


def _in_units(terms: list[Term], units: list[float]) -> list[Term]:
    return [replace(term, whitening=term.whitening * unit) for term, unit in zip(terms, units, strict=True)]


def _updated(found: Conditional, leverages: list[Array], phi: float) -> tuple[Array, float]:
    """Fellner and Schall's update, Σ v vᵀ over its degrees of freedom (Wood and Fasiolo 2017), and how far it goes."""
    theta, change = [], 0.0
    for root, squares, leverage in zip(found.roots.terms, found.squares(), leverages, strict=True):
        sizes = np.sqrt(phi * np.maximum(np.abs(leverage.diagonal()), 1e-300))
        ratios, axes = np.linalg.eigh(squares / sizes / sizes[:, None])
        theta.append(root.times(axes * np.sqrt(np.maximum(ratios, _MOST_SHRUNK))))
        change = max(change, np.log(max(ratios[-1], 1.0)) / 2)
    return np.concatenate(theta), change
