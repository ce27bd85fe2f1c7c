"""The No-U-Turn sampler of the mici library, in coordinates that the curvature at the mode makes about spherical."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Any

import mici
import numpy as np

from deviance.arrays import Array
from deviance.bayesian.convergence import LEAST_ESS, Convergence
from deviance.bayesian.density import LogPosterior
from deviance.data.progress import Progress
from deviance.errors import ConvergenceError
from deviance.optimize.newton import Result
from deviance.optimize.objective import Order

# Transitions of each chain in each stage of the warm-up, and whether the stage learns the parameters' scales.
_WARM_UP = ((30, False), (50, True), (100, True), (60, False))
_MOST_THINNING = 8
# Leapfrog steps that are allowed at first, and for each transition. A posterior that needs more would take hours.
_FIRST_STEPS, _STEPS_EACH = 20_000, 200
_MOST_DIVERGENT = 0.002  # share of the transitions
_MOST_HALVINGS = 3  # of the step size, against divergences


class NoUTurn:
    name = "the No-U-Turn sampler"

    def __init__(
        self, density: LogPosterior, peak: Result, starts: Array, rng: np.random.Generator, progress: Progress
    ) -> None:
        self._density, self._rng, self._progress = density, rng, progress
        self._centre, self._root = peak.point.x, peak.factorization.inverse.root()
        system = mici.systems.EuclideanMetricSystem(lambda z: self._slope(z)[1], grad_neg_log_dens=self._slope)
        self._integrator = mici.integrators.LeapfrogIntegrator(system)
        self._refresh = mici.transitions.IndependentMomentumTransition(system)
        self._transition = mici.transitions.MultinomialDynamicIntegrationTransition(system, self._integrator)
        positions = np.linalg.solve(self._root, (starts - self._centre).T).T
        self._states = [mici.states.ChainState(pos=z, mom=rng.standard_normal(len(z)), dir=1) for z in positions]
        self._is_outside, self._steps_left = False, _FIRST_STEPS
        # Means must stay in their range, and the thresholds that stand in for an intercept in their order.
        self._has_edges = bool(density.problem.bounds) or any(p.constant_in for p in density.problem.predictors)
        self._accepted: list[float] = []

    @property
    def acceptance(self) -> float:
        return float(np.mean(self._accepted))

    def _slope(self, z: Array) -> tuple[Array, float]:
        """The gradient and the value of minus the log density."""
        point = self._density.problem.at(self._centre + self._root @ z, Order.GRADIENT)
        self._is_outside |= self._has_edges and not isfinite(point.value)
        return (-point.gradient @ self._root, -point.value) if isfinite(point.value) else (np.zeros(len(z)), np.inf)

    def _step(self, chain: int) -> dict[str, Any]:
        self._is_outside = False
        state, _ = self._refresh.sample(self._states[chain], self._rng)
        self._states[chain], statistics = self._transition.sample(state, self._rng)
        self._progress.advance(1)
        self._steps_left += _STEPS_EACH - statistics["n_step"]
        if self._steps_left < 0:
            raise _too_uneven("needs too many steps for each draw")
        if self._is_outside:  # a path that ends at the edge of the valid region has missed nothing
            statistics |= {"diverging": False, "accept_stat": statistics["av_metrop_accept_prob"]}
        return dict(statistics)

    def _warm_up(self, length: int, adapters: Sequence[Any]) -> None:
        learned = []
        for chain, state in enumerate(self._states):
            learned.append([adapter.initialize(state, self._transition) for adapter in adapters])
            for _ in range(length):
                statistics = self._step(chain)
                for adapter, own in zip(adapters, learned[-1], strict=True):
                    adapter.update(own, self._states[chain], statistics, self._transition)
        for adapter, by_chain in zip(adapters, zip(*learned, strict=True), strict=True):
            adapter.finalize(list(by_chain), self._states, self._transition, [self._rng] * len(self._states))

    def _advance(self, length: int, thin: int) -> Array | None:
        """None once too many paths have diverged: the steps are then too long to enter some part of the posterior."""
        total = len(self._states) * length * thin
        self._progress.begin("Sampling", total)
        chains, divergences, self._accepted = np.empty((len(self._states), length, len(self._centre))), 0, []
        for i, chain, _ in np.ndindex(length, len(self._states), thin):
            statistics = self._step(chain)
            self._accepted.append(statistics["accept_stat"])
            chains[chain, i] = self._states[chain].pos
            if (divergences := divergences + statistics["diverging"]) > _MOST_DIVERGENT * total:
                return None
        return np.asarray(self._centre + chains @ self._root.T)

    def runs(self, length: int) -> Iterator[Array]:
        """Each is (chains, length, parameters). The next goes on for as long again, and keeps every other draw."""
        self._progress.begin("Warming up", len(self._states) * sum(count for count, _ in _WARM_UP))
        try:
            for count, learns_scales in _WARM_UP:
                scales = [mici.adapters.OnlineVarianceMetricAdapter()] * learns_scales
                self._warm_up(count, [mici.adapters.DualAveragingStepSizeAdapter(), *scales])
        except mici.errors.AdaptationError:
            raise _too_uneven("found no step that it could take") from None
        chains, thin, halvings = None, 1, 0
        while thin <= _MOST_THINNING:
            if (more := self._advance(length, thin)) is None:
                if (halvings := halvings + 1) > _MOST_HALVINGS:
                    raise _too_uneven("keeps diverging")
                chains, self._integrator.step_size = None, self._integrator.step_size / 2
                continue
            chains, thin = (more, thin) if chains is None else (np.hstack([chains, more])[:, 1::2], 2 * thin)
            yield chains
            if Convergence.of(chains).ess.min() * _MOST_THINNING / thin < LEAST_ESS / 4:
                return  # even the longest run would fall far short


def _too_uneven(symptom: str) -> ConvergenceError:
    return ConvergenceError(
        f"The sampler {symptom}: the posterior is far narrower in some places than in others, so its draws could "
        "not be trusted. Try narrower priors or a simpler model."
    )
