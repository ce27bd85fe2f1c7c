"""Rank-normalized split R-hat, and bulk and tail effective sample sizes (Vehtari and others, 2021), from ArviZ."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from deviance.arrays import Array, Mask

CHAINS = 4
MOST_RHAT, LEAST_ESS = 1.01, 400


def arviz() -> Any:
    """ArviZ's functions of plain arrays. It is imported late, since that takes a while."""
    return import_module("arviz_stats.base").array_stats


@dataclass(frozen=True)
class Convergence:
    """A value for each parameter."""

    rhat: Array
    ess: Array
    ess_tail: Array

    @staticmethod
    def of(chains: Array) -> Convergence:
        """`chains` is (chains, draws, parameters)."""
        stats, by_parameter = arviz(), np.ascontiguousarray(chains.transpose(2, 0, 1))
        tail = stats.ess(by_parameter, method="tail", prob=0.05)
        return Convergence(stats.rhat(by_parameter), stats.ess(by_parameter), tail)

    @property
    def is_good(self) -> Mask:
        return np.asarray((self.rhat <= MOST_RHAT) & (np.minimum(self.ess, self.ess_tail) >= LEAST_ESS))
