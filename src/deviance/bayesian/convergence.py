"""Rank-normalized split R-hat, and bulk and tail effective sample sizes (Vehtari and others, 2021).

ArviZ has the same, but it takes longer to import, and to loop over the parameters, than most models take to sample.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from deviance.arrays import Array, Mask

CHAINS = 4
MOST_RHAT, LEAST_ESS = 1.01, 400


@dataclass(frozen=True)
class Convergence:
    """A value for each parameter."""

    rhat: Array
    ess: Array
    ess_tail: Array

    @staticmethod
    def of(chains: Array) -> Convergence:
        """`chains` is (chains, draws, parameters)."""
        count, length, size = chains.shape
        by_parameter, half = chains.transpose(2, 0, 1), length // 2
        halves = np.concatenate([by_parameter[..., :half], by_parameter[..., -half:]], axis=1)
        scores, ordered = _normal_scores(halves)
        places = np.array([0.05, 0.5, 0.95]) * (2 * count * half - 1)
        low, median, high = (
            (ordered[:, np.floor(places).astype(int)] + ordered[:, np.ceil(places).astype(int)]).T / 2
        ).reshape(3, size, 1, 1)
        rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(halves - median))[0]))
        tails = (_ess((halves <= limit).astype(float)) for limit in (low, high))
        return Convergence(rhat, _ess(scores), np.minimum(*tails))

    @property
    def is_good(self) -> Mask:
        return np.asarray((self.rhat <= MOST_RHAT) & (np.minimum(self.ess, self.ess_tail) >= LEAST_ESS))


def _normal_scores(chains: Array) -> tuple[Array, Array]:
    """The normal quantile of each draw's rank, where ties share their mean rank; and the draws in order."""
    values = chains.reshape(len(chains), -1)
    n = values.shape[1]
    order = (values.argsort(axis=1) + n * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::n] = True
    firsts = np.flatnonzero(is_first)
    ties = np.diff(firsts, append=len(ordered))
    quantiles = special.ndtri((np.arange(2, 2 * n + 1) / 2 - 3 / 8) / (n + 1 / 4))  # at every half rank
    scores = np.empty(len(ordered))
    scores[order] = np.repeat(quantiles[2 * (firsts % n) + ties - 1], ties)
    return scores.reshape(chains.shape), ordered.reshape(values.shape)


def _variances(chains: Array) -> tuple[Array, Array, Array]:
    """The centred chains, the variance within them, and the posterior's variance as all of them estimate it."""
    _, count, n = chains.shape
    centred = chains - (means := chains.mean(axis=2, keepdims=True))
    squares = np.einsum("pcn,pcn->p", centred, centred) / count
    return centred, squares / (n - 1), squares / n + means[..., 0].var(axis=1, ddof=1)


def _rhat(chains: Array) -> Array:
    _, within, overall = _variances(chains)
    return np.asarray(np.sqrt(overall / within))


def _ess(chains: Array) -> Array:
    """Sums the autocorrelations in pairs, for as long as those are positive and falling (Geyer 1992)."""
    size, count, n = chains.shape
    centred, within, overall = _variances(chains)
    lags = 8
    while True:  # the sum usually ends within a few lags, which cost less than a Fourier transform of all
        products = [np.einsum("pcn,pcn->p", centred[..., lag:], centred[..., : n - lag]) for lag in range(lags)]
        correlations = 1 - (within - np.array(products) / (count * n)) / overall
        correlations[0] = 1
        pairs = correlations[::2] + correlations[1::2]
        is_open = np.logical_and.accumulate(pairs > 0)
        if not is_open[-1].any() or lags == (lags := min(2 * lags, (n - 1) // 2 * 2)):
            break
    is_open[-1] = False
    last = correlations[2 * is_open.sum(axis=0), np.arange(size)]
    time = 2 * (np.minimum.accumulate(pairs) * is_open).sum(axis=0) - 1 + np.maximum(last, 0)
    return np.asarray(count * n / np.maximum(time, 1 / np.log10(count * n)))
