"""Means, contrasts and slopes of a posterior: each is computed anew for every draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from deviance.arrays import Array, Sparse
from deviance.bayesian.predictive import MOST_INVALID, PIECE_CELLS, interval_summary, warn_of_prior_alone
from deviance.bayesian.sampling import Sampled
from deviance.families.links import BaseLink
from deviance.inference.effects.derived import Columns
from deviance.inference.effects.multiplicity import Adjustment
from deviance.inference.effects.outcome import Outcome
from deviance.inference.effects.scenario import Scenario
from deviance.inference.effects.variables import Variables
from deviance.inference.prediction.predictions import blend_of


@dataclass(frozen=True)
class Drawn:
    """`draws` is (m, draws). `shifts` (m,) are the changes under a move that the likelihood cannot see."""

    draws: Array
    shifts: Array

    def combined(self, weights: Sparse) -> Drawn:
        return Drawn(weights @ self.draws, weights @ self.shifts)

    @np.errstate(all="ignore")
    def intervals(self, back: BaseLink, level: float) -> Columns:
        summary, found = interval_summary(level, False), np.full((len(self.draws), 4), np.nan)
        for i, draws in enumerate(back.inverse(self.draws)):
            if (is_invalid := np.isnan(draws)).mean() <= MOST_INVALID:
                found[i] = summary(draws[~is_invalid])
        warn_of_prior_alone(int((np.abs(self.shifts) > 1e-6 * np.std(np.nan_to_num(self.draws), axis=1)).sum()))
        return dict(zip(("estimate", "se", "lower", "upper"), found.T, strict=True))

    def tests(self, back: BaseLink, level: float, adjustment: Adjustment | None = None) -> Columns:
        """`probability` is that of a difference above 0, or a ratio above 1."""
        columns = self.intervals(back, level)
        return columns | {"probability": np.where(np.isnan(columns["estimate"]), np.nan, (self.draws > 0).mean(axis=1))}


@dataclass(frozen=True)
class FromDraws:
    """A posterior, as the subject of questions."""

    sampled: Sampled
    variables: Variables
    has_tests = False

    @np.errstate(all="ignore")
    def averages(self, scenario: Scenario, outcome: Outcome, link: BaseLink) -> Drawn:
        sampled, null = self.sampled, self.sampled.null_space
        points = np.vstack([sampled.points, sampled.points[0] + blend_of(null)])
        values = np.zeros((len(scenario.index), len(outcome.categories) or 1, len(points)))
        is_seen, (low, high) = np.zeros(len(values), dtype=bool), sampled.family.bounds
        for block, weights, target in scenario.pieces():
            is_seen[slice(None) if target is None else target] = True
            for start in range(0, block.n, most := max(PIECE_CELLS // len(points), 1)):
                eta = sampled.eta(block.rows(rows := slice(start, start + most)), points)
                is_invalid = ((eta[0] < low) | (eta[0] > high)) & outcome.is_checked
                own = np.where(is_invalid[..., None], np.nan, outcome.values(eta)).transpose(1, 2, 0)
                if target is None:
                    values[rows] += weights * own
                else:
                    values[target] += np.tensordot(weights[rows], own, 1)
        values[~is_seen] = np.nan
        found = link(values.reshape(-1, len(points)))
        return Drawn(found[:, :-1], found[:, -1] - found[:, 0])
