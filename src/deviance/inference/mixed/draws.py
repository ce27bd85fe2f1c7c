"""One draw of the random effects from their distribution given the data.

If the model is right, the response and such a draw are together a draw from the model (Waagepetersen 2006). So given
it, the rows are an ordinary sample, and the effects themselves are normal. The modes are neither: they are shrunk.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from deviance.arrays import Array
from deviance.design.random.elimination import Elimination
from deviance.design.random.pattern import congruent
from deviance.estimation.rows import Block
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.components import random_of

_SWEEPS = 12  # of Metropolis's method, which mend the normal approximation where groups are small
_STRIDE = 2.4  # standard deviations, the best step for a random walk in one dimension (Gelman et al. 1996)
_SHARP = 0.05  # a variance on the link scale, below which the normal approximation needs no mending


@np.errstate(all="ignore")
def with_drawn_effects(fitted: Fitted, seed: int) -> Fitted:
    """The same fit, with a draw in place of its modes."""
    if fitted.estimate.random is None:
        return fitted
    random, generator = random_of(fitted), np.random.default_rng(seed)
    system = Elimination(random.pattern, congruent(random.information, random.factors))
    pairs = zip(random.factors, random.by_grouping, random.pattern.split(system.draw(generator)), strict=True)
    spherical = [np.linalg.pinv(factor) @ modes + error for factor, modes, error in pairs]
    if not fitted.family.is_quadratic:
        _mend(fitted, spherical, generator)
    effects = np.concatenate([(factor @ own).ravel() for factor, own in zip(random.factors, spherical, strict=True)])
    estimate = replace(fitted.estimate, random=replace(random, modes=effects))
    return replace(fitted, estimate=estimate, _solution=replace(fitted.solution, estimate=estimate))


def _mend(fitted: Fitted, spherical: list[Array], generator: np.random.Generator) -> None:
    """Given the other groupings, the levels of one are independent, so each takes or refuses its own step."""
    random = random_of(fitted)

    def heights(i: int, own: Array) -> Array:
        effects = [factor @ (own if j == i else spherical[j]) for j, factor in enumerate(random.factors)]
        return np.asarray(
            fitted.solution.source.total(partial(_by_level, fitted, i, effects)) - (own**2).sum(axis=0) / 2
        )

    for i, factor in enumerate(random.factors):
        if np.median(random.covariance[i, i].trace()) < _SHARP and fitted.family.link.unitless:
            continue
        information = congruent({(0, 0): random.information[i, i]}, [factor])[0, 0]
        widths = _STRIDE / np.sqrt(len(factor) * (1 + np.abs(information.diagonal().T)))
        now = heights(i, spherical[i])
        for _ in range(_SWEEPS):
            proposal = spherical[i] + widths * generator.normal(size=widths.shape)
            is_taken = np.log(generator.random(len(now))) < (new := heights(i, proposal)) - np.nan_to_num(
                now, nan=-np.inf
            )
            spherical[i], now = np.where(is_taken, proposal, spherical[i]), np.where(is_taken, new, now)


def _by_level(fitted: Fitted, i: int, effects: list[Array], block: Block) -> Array:
    assert block.random is not None
    eta = fitted.estimate.settle(block.given(effects)).eta(fitted.family, fitted.estimate.beta)
    return block.random.groupings[i].sums(block.counts * fitted.family.loglik(block.response, eta, fitted.dispersion))
