"""Further starts around a maximum, for a likelihood that is not concave. Like the first, they come from sums."""

from __future__ import annotations

from math import isfinite
from typing import Any

import numpy as np

from deviance.arrays import Array, Integers
from deviance.design.covariance import Covariance
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block
from deviance.estimation.starts import regressed
from deviance.families.stages import Eta, information_of
from deviance.optimize.objective import Order

_MOST_SLOPES = 6  # each costs two fits
_MOST_COLUMNS = 50  # that are looked through for them
_LOW = -3.0  # the logit in the middle of a sloped start: 5% of rows
_SLOPE = 3.0  # its change for a standard deviation, so that a sixth of the rows are past one half
_LOOSE = 0.25  # if no standard error moves a predictor by more, the likelihood is quadratic wherever it is high
_DISTANCES = (4.0, 2.0, 6.0)  # in standard errors: a maximum of like height is seldom nearer or farther
_MOST_PAIRS = 12  # of scattered starts
_LEAST_PAIRS = 2  # on a large table, where each costs more and other maxima are rarer
_CELLS = 4_000_000  # of the design, over all pairs between those
_RETREATS = 0.6 ** np.arange(8)  # shares of a step that are tried, until one gives valid means


def sloped_starts(problem: Problem, beta: Array) -> list[Array]:
    """For a predictor that shares out the rows between two explanations, as the zero part of a mixture does.

    It is started low, and with a steep slope each way along its own columns and along the first predictor.
    """
    starts = []
    for k, (predictor, at) in enumerate(zip(problem.predictors, problem.layout.slices, strict=True)):
        if not (predictor.has_peaks and problem.is_free[at].any()):
            continue
        units = np.eye(min(at.stop - at.start, _MOST_COLUMNS), len(beta), at.start)
        axes = [(k, unit) for unit in units] + [(0, beta)] * (len(units) > 1)

        def powers(block: Block, axes: list[tuple[int, Array]] = axes) -> Array:
            values = (block.products(axis)[j] for j, axis in axes)
            return np.array([[block.total(term) for term in (1.0, z, z * z, (z != 0) * (z != 1))] for z in values])

        count, total, squares, others = problem.rows.total(powers).T
        means, sds = total / count, np.sqrt(squares / count - (total / count) ** 2)
        chosen = np.flatnonzero((others > 0) & (sds > 0))  # an indicator needs no slope
        slopes = [(*axes[i], means[i], sds[i]) for i in np.union1d(chosen[:_MOST_SLOPES], chosen[-1:])]

        def guesses(block: Block, k: int = k, slopes: list[Any] = slopes) -> list[Eta]:
            eta, scores = block.linear(beta), [(block.products(axis)[j] - mean) / sd for j, axis, mean, sd in slopes]
            own = (_LOW - 1, *(_LOW + sign * _SLOPE * z for z in scores for sign in (1, -1)))
            return [[*eta[:k], guess, *eta[k + 1 :]] for guess in own]

        starts += regressed(problem, guesses)
    return starts


@np.errstate(all="ignore")
def loosely_determined(problem: Problem, beta: Array, covariance: Covariance, beyond: float = _LOOSE) -> Integers:
    """The coefficients along which another maximum may lie, the loosest first.

    A standard error of each moves its predictor `beyond` a distance, and that predictor is a spread,
    or one in which some row's log-likelihood is not concave.
    """
    family, moves = problem.family, np.sqrt(covariance.variances) * problem.scale.sizes
    if not problem.predictors[0].link.unitless:  # it is then measured by the row that has least of it
        moves[problem.layout.slices[0]] /= min(
            problem.rows.each(lambda block: np.abs(block.eta(family, beta)[0]).min())
        )

    def convex_rows(block: Block) -> Array:
        information = information_of(problem.stages(block, block.eta(family, beta)))
        return np.array([np.sum(information[k, k] < 0) for k in range(len(problem.predictors))])

    if (moves > beyond).any():
        for predictor, at, count in zip(
            problem.predictors, problem.layout.slices, problem.rows.total(convex_rows), strict=True
        ):
            moves[at] *= bool(predictor.spread or count)
    return np.argsort(-moves, kind="stable")[: np.count_nonzero(moves > beyond)]


def scattered_starts(problem: Problem, beta: Array, covariance: Covariance) -> list[Array]:
    """Pairs on either side of a maximum, along its loosest coefficients and along fixed mixtures of those.

    The other coefficients follow as the covariance has them, so the starts lie along the ridges of the likelihood.
    """
    if not len(loose := loosely_determined(problem, beta, covariance)):
        return []
    pairs = int(
        np.clip(_CELLS / (problem.rows.total(lambda block: block.total(1.0)) * len(beta)), _LEAST_PAIRS, _MOST_PAIRS)
    )
    axes = np.eye(min(len(loose), pairs // 2), len(loose))
    mixtures = np.random.default_rng(0).normal(size=((pairs - len(axes)) * (len(loose) > 1), len(beta)))[:, loose]
    starts = []
    for weights, distance in zip([*axes, *mixtures], [_DISTANCES[0]] * len(axes) + [*_DISTANCES] * pairs, strict=False):
        pull = np.zeros(len(beta))
        pull[loose] = weights / np.sqrt(covariance.variances[loose])
        step = distance * covariance.times(pull)
        step /= max(problem.scale.length(step, beta).excess, 1)
        for sign in (1, -1):
            trials = (beta + sign * share * step for share in _RETREATS)
            starts += [next((x for x in trials if isfinite(problem.at(x, Order.VALUE).value)), beta)]
    return starts
