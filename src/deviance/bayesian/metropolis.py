"""Metropolis-Hastings with independent proposals, which can all be scored before any is accepted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from deviance.arrays import Array, Integers
from deviance.bayesian.convergence import CHAINS
from deviance.bayesian.density import NEGLIGIBLE, LogPosterior, log_mass
from deviance.bayesian.proposals import Component, Mixture
from deviance.bayesian.scoring import log_densities
from deviance.data.progress import Progress
from deviance.optimize.newton import Result

# Efficiency is the effective size of an importance sample over its actual size.
_GOOD_EFFICIENCY = 0.7
# Below this, or after so many runs, gradients pay; by whether the proposal can have several components.
_LEAST_EFFICIENCY, _MOST_RUNS = {True: 0.02, False: 0.2}, {True: 5, False: 2}
_PILOTS = (500, 1000, 2000, 4000, 4000, 8000, 8000, 8000)
_MOST_MIXED_DIMENSIONS = 40  # beyond this, a pilot is too small to fit several components
_PROBES = 7 * 2.4 ** np.arange(12)  # in standard deviations
_MOST_ANCHORS = 12
_BURN_IN = 10  # kept draws' worth; a chain starts from an importance resample, so it is all but there
_BATCH_POINTS, _BATCH_CELLS = 20_000, 100_000_000


@dataclass(frozen=True)
class _Weighted:
    """Proposals, with the logarithms of their importance weights."""

    points: Array
    log_weights: Array

    @property
    def weights(self) -> Array:
        """They add up to 1, unless no point is valid."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.asarray(np.nan_to_num(weights / weights.sum()))

    @property
    def efficiency(self) -> float:
        weights = self.weights
        return float(1 / (len(weights) * (weights @ weights))) if weights.any() else 0.0

    @property
    def worst(self) -> Array:
        return np.asarray(self.points[self.log_weights.argmax()])


class Metropolis:
    """`runs` gives chains for as long as the proposals are accepted often enough."""

    name = "independence Metropolis-Hastings"

    def __init__(
        self, density: LogPosterior, peaks: list[Result], rng: np.random.Generator, progress: Progress
    ) -> None:
        self._density, self._rng, self._progress = density, rng, progress
        self._batch = int(np.clip(_BATCH_CELLS // density.problem.rows.n, 200, _BATCH_POINTS))
        shares = np.exp([log_mass(peak) - log_mass(peaks[0]) for peak in peaks]).clip(0.05)
        components = zip(shares, peaks, strict=True)
        self._proposal = Mixture([Component(s, p.point.x, p.factorization.inverse.root()) for s, p in components])
        self._can_mix = len(peaks[0].x) <= _MOST_MIXED_DIMENSIONS
        self._pilot = _Weighted(peaks[0].point.x[None], np.zeros(1))
        further = [at.start for at in density.problem.layout.slices[1:] if at.start < at.stop]
        if along := list(range(density.problem.layout.size)) if self._can_mix else further:
            self._reach_plateaus(peaks[0].point.value, along)
        self.acceptance = np.nan

    def _weighted(self, points: Array) -> _Weighted:
        return _Weighted(points, log_densities(self._density, points) - self._proposal.log_density(points))

    def _reach_plateaus(self, top: float, along: list[int]) -> None:
        """Far from the mode, a likelihood may level off and leave much mass to the prior, as when theta is infinite.

        Proposals would seldom land there, and no diagnostic would miss it. So look `along` some parameters,
        once alone and once with the others following it, and anchor a component wherever mass is being missed.
        """
        main = self._proposal.components[0]
        covariance = main.root @ main.root.T
        sds = np.sqrt(covariance.diagonal())
        lines = np.vstack([np.diag(sds)[along], (covariance / sds[:, None])[along]])
        lines = np.vstack([lines, -lines])
        found: list[tuple[float, float, Array]] = []
        for distance in _PROBES:
            heights = log_densities(self._density, probes := main.centre + distance * lines) - top
            found += zip(np.exp(heights) * distance, heights, probes, strict=True)
            if not len(lines := lines[np.exp(heights) * distance > NEGLIGIBLE / 100]):
                break
        for _, height, probe in sorted((one for one in found if one[0] > NEGLIGIBLE), key=lambda one: -one[0]):
            there, here = self._proposal.log_density(np.array([probe, main.centre]))
            if height > there - here + 1 and len(self._proposal.components) <= _MOST_ANCHORS:
                self._proposal = self._proposal.reaching(probe, 0.03, is_anchored=True)

    def _propose(self, count: int) -> _Weighted:
        proposals = self._weighted(self._proposal.draw(count, self._rng))
        self._progress.advance(count)
        return proposals

    def _adapt(self, sizes: tuple[int, ...], enough: float) -> float:
        """Improve the proposal, and give its efficiency: the better of the last two measures, which are noisy."""
        measured = [0.0]
        for done, size in enumerate(sizes):
            self._progress.begin("Fitting the proposals", size)
            pilot = self._propose(size)
            measured.append(efficiency := pilot.efficiency)
            if not efficiency or (done > 2 and not self._can_mix and efficiency < _LEAST_EFFICIENCY[False] / 2):
                return 0.0
            self._pilot, self._proposal = pilot, self._proposal.refitted(pilot.points, pilot.weights)
            if efficiency > enough and (len(self._proposal.components) == 1 or done > 1):
                break
            if self._can_mix and 0 < done < len(sizes) - 2:
                self._proposal = self._proposal.reaching(pilot.worst, 0.1)
        return max(measured[-2:])

    def starts(self) -> Array:
        """A point for each chain, resampled from the last pilot by its weights."""
        return np.asarray(self._rng.choice(self._pilot.points, CHAINS, p=self._pilot.weights))

    def runs(self, length: int) -> Iterator[Array]:
        """Each is (chains, length, parameters). The next has better proposals, and more of them for each kept draw."""
        for attempt in range(_MOST_RUNS[self._can_mix]):
            efficiency = self._adapt(_PILOTS[-2:], 1.0) if attempt else self._adapt(_PILOTS, _GOOD_EFFICIENCY)
            if efficiency < _LEAST_EFFICIENCY[self._can_mix]:
                return
            # A chain's autocorrelation time is about (2 - efficiency) / efficiency.
            chains, worst = self._run(length, 2**attempt * ceil(0.55 * (2 - efficiency) / efficiency))
            yield chains
            self._proposal = self._proposal.reaching(worst, 0.1)

    def _run(self, length: int, thin: int) -> tuple[Array, Array]:
        """The chains, and the point at which they stuck the longest. The proposal stays fixed, so they are exact."""
        self._progress.begin("Sampling", CHAINS * (_BURN_IN + length) * thin)
        starts = self.starts()
        states = self._weighted(starts)
        kept, worst, moves, left = [], (-np.inf, starts[0]), 0, _BURN_IN + length
        while left:
            count = min(left, max(self._batch // (CHAINS * thin), 1))
            new = self._propose(CHAINS * count * thin)
            points, log_weights = np.vstack([states.points, new.points]), np.append(states.log_weights, new.log_weights)
            luck = self._rng.standard_exponential(len(points))
            paths = _paths(log_weights, luck)
            kept.append(points[paths[:, thin::thin]])
            states = _Weighted(points[paths[:, -1]], log_weights[paths[:, -1]])
            worst = max(worst, (new.log_weights.max(), new.worst), key=lambda pair: pair[0])
            moves, left = moves + int(np.count_nonzero(np.diff(paths))), left - count
        self.acceptance = moves / (CHAINS * (_BURN_IN + length) * thin)
        return np.concatenate(kept, axis=1)[:, _BURN_IN:], worst[1]


def _paths(log_weights: Array, luck: Array) -> Integers:
    """The positions that each chain visits. Chain c starts at position c, and is offered every CHAINS-th after it.

    A move is accepted with chance min(1, w_new / w_now): that is, if log w_new + an exponential `luck` > log w_now.
    """
    levels, reaches = log_weights.tolist(), (log_weights + luck).tolist()
    paths = []
    for now in range(CHAINS):
        offers = range(now, len(levels), CHAINS)
        paths.append([now := offer if reaches[offer] > levels[now] else now for offer in offers])
    return np.array(paths)
