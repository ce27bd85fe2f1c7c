"""Leave-one-out cross-validation without refits, by Pareto-smoothed importance sampling (Vehtari and others, 2017)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from deviance.arrays import Array, Mask
from deviance.bayesian.convergence import arviz
from deviance.bayesian.predictive import in_pieces
from deviance.bayesian.sampling import Sampled


@dataclass(frozen=True)
class CrossValidation:
    """For each row. One that occurred several times is left out once, and counts each time."""

    elpd: Array  # the log of its predictive density, given the other rows
    pareto_k: Array
    complexity: Array  # how much better it is predicted when it is not left out
    frequencies: Array
    most_k: float

    @staticmethod
    def of(sampled: Sampled) -> CrossValidation:
        draws = len(sampled.points)
        efficiency = float(np.clip(np.median(sampled.convergence.ess) / draws, 0.05, 1))
        found = np.array([_left_out(row, efficiency) for piece in log_likelihoods(sampled) for row in piece.T])
        counts = sampled.rows.collect(lambda block: block.counts)
        elpd, pareto_k, complexity = found.T
        return CrossValidation(elpd, pareto_k, complexity, counts, min(1 - 1 / np.log10(draws), 0.7))

    def total(self, values: Array) -> tuple[float, float]:
        """A sum over the rows, with its standard error."""
        total, n = self.frequencies @ values, self.frequencies.sum()
        squares = self.frequencies @ (values - total / n) ** 2
        return float(total), float(np.sqrt(squares * n / (n - 1))) if n > 1 else np.nan

    @property
    def is_unreliable(self) -> Mask:
        return self.pareto_k > self.most_k


def log_likelihoods(sampled: Sampled) -> Iterator[Array]:
    """(draws, rows), a few rows at a time."""
    for block, eta in in_pieces(sampled, sampled.rows, sampled.points):
        with np.errstate(all="ignore"):
            values = sampled.family.loglik(block.response, eta, sampled.phi)
        yield values


def _left_out(log_likelihood: Array, efficiency: float) -> tuple[float, float, float]:
    try:
        with np.errstate(all="ignore"):
            elpd, k, complexity = arviz().loo(log_likelihood[None], r_eff=efficiency)
    except ValueError:  # the largest weights are all equal, so there is no tail to smooth
        return float(np.log(len(log_likelihood)) - special.logsumexp(-log_likelihood)), 0.0, 0.0
    return float(elpd), float(k), float(complexity)
