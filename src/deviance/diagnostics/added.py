"""Tests of columns that the model lacks, from one Newton step and without a refit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

import numpy as np
from propcache.api import cached_property
from scipy import special

from deviance.arrays import Array, Integers
from deviance.diagnostics.evidence import Evidence
from deviance.variance.leverage import row_scores

T = TypeVar("T")
_CONFIRMED = 4  # of the candidates with the best scores


@dataclass(frozen=True)
class Candidate(Generic[T]):
    """Columns for some predictors. If `is_shared`, all those predictors get the same coefficients."""

    about: T
    columns: Mapping[int, Array]
    is_shared: bool = False
    weight: float = 1.0  # its claim on the error rate


@dataclass(frozen=True)
class Gain(Generic[T]):
    about: T
    df: int
    raw: float  # the score statistic for a dispersion of 1: the weighted sum of squares of the missed pattern
    statistic: float  # that over the dispersion
    pvalue: float  # adjusted for the number of candidates


@dataclass(frozen=True)
class Linearized:
    """Each row's score and information at the estimate, with the designs whose coefficients were estimated."""

    designs: Sequence[Array]
    scores: Sequence[Array]
    information: Mapping[tuple[int, int], Array]  # with both (k, l) and (l, k)
    counts: Array
    least_dispersion: float = 0.0
    is_dispersed: bool = True  # whether the scores can vary more than the information says
    clusters: Integers | None = None

    @staticmethod
    def of(evidence: Evidence, clusters: Integers | None = None) -> Linearized:
        family, pairs = evidence.family, evidence.information
        return Linearized(
            evidence.designs,
            row_scores(evidence.family, evidence.block, evidence.eta),
            pairs | {(j, k): w for (k, j), w in pairs.items()},
            evidence.counts,
            family.dispersion or 0.0,
            not family.classes,
            evidence.block.clusters if clusters is None else clusters,
        )

    @cached_property
    def _slices(self) -> list[slice]:
        return _slices([design.shape[1] for design in self.designs])

    @cached_property
    def _weights(self) -> dict[tuple[int, int], Array]:
        return {pair: self.counts * w for pair, w in self.information.items()}

    def _cross(self, left: Mapping[int, Array], right: Mapping[int, Array]) -> Array:
        """The information between two sets of columns."""
        rows, columns = (_slices([z.shape[1] for z in side.values()]) for side in (left, right))
        out = np.zeros((rows[-1].stop, columns[-1].stop))
        for (k, a), row in zip(left.items(), rows, strict=True):
            for (j, b), column in zip(right.items(), columns, strict=True):
                if (k, j) in self._weights:
                    out[row, column] = (a.T * self._weights[k, j]) @ b
        return out

    def _score(self, columns: Mapping[int, Array]) -> Array:
        return np.concatenate([(self.counts * self.scores[k]) @ z for k, z in columns.items()])

    @cached_property
    def _own(self) -> dict[int, Array]:
        return dict(enumerate(self.designs))

    @cached_property
    def _root(self) -> Array:
        information = self._cross(self._own, self._own)
        return inverse_root(information, information.diagonal(), 1e-12)

    @cached_property
    def _own_score(self) -> Array:
        """Not zero on a sample, or under a penalty."""
        return np.asarray(self._score(self._own) @ self._root)

    @cached_property
    def df(self) -> float:
        return float(self.counts.sum() - self._root.shape[1])

    def size(self, ks: Sequence[int]) -> float:
        """The information on a constant in these predictors."""
        return float(sum(self._weights[k, k].sum() for k in ks))

    def _dispersion(self, scores: Sequence[Array], ks: Sequence[int], df: float) -> float:
        if self.least_dispersion and not self.is_dispersed:
            return self.least_dispersion
        squares = sum(self.counts @ scores[k] ** 2 for k in ks)
        return max(float(np.divide(squares, self.size(ks)) * self.counts.sum() / df), self.least_dispersion)

    def _step(self, candidate: Candidate[T]) -> tuple[Array, Array, Array]:
        """New directions of unit information, as combinations of the added and the own columns; and their scores."""
        added = candidate.columns
        information, overlap = self._cross(added, added), self._cross(added, self._own) @ self._root
        width = len(information)
        tie = np.tile(np.eye(width // len(added)), (len(added), 1)) if candidate.is_shared else np.eye(width)
        information, overlap = tie.T @ information @ tie, tie.T @ overlap
        root = inverse_root(information - overlap @ overlap.T, information.diagonal(), 1e-7)
        score = (self._score(added) @ tie - overlap @ self._own_score) @ root
        return tie @ root, -self._root @ overlap.T @ root, score

    def _confirmed(self, candidate: Candidate[T], step: tuple[Array, Array, Array]) -> float:
        """The larger p-value of two tests: one trusts the family's variance, and one (HC3) does not."""
        of_added, of_own, score = step
        ks, q = list(candidate.columns), len(score)
        directions = [design @ of_own[at] for design, at in zip(self.designs, self._slices, strict=True)]
        leverage = np.zeros(len(self.counts))
        for k, at in zip(ks, _slices([z.shape[1] for z in candidate.columns.values()]), strict=True):
            directions[k] = directions[k] + candidate.columns[k] @ of_added[at]
            squares = ((self.designs[k] @ self._root[self._slices[k]]) ** 2).sum(1) + (directions[k] ** 2).sum(1)
            leverage += self.information[k, k] * squares / len(ks)
        left, moves = list(self.scores), [direction @ score for direction in directions]
        for (k, j), w in self.information.items():
            left[k] = left[k] - w * moves[j]
        shares = sum(d * (s / (1 - np.clip(leverage, 0, 0.9)))[:, None] for d, s in zip(directions, left, strict=True))
        df = robust_df = self.df - q
        if self.clusters is None:
            shares = shares * np.sqrt(self.counts)[:, None]
        else:
            shares = np.column_stack([np.bincount(self.clusters, self.counts * s) for s in np.transpose(shares)])
            robust_df = min(len(np.unique(self.clusters)) - q, df)
        if robust_df < 2 or not np.isfinite(shares).all():
            return 1.0
        plain = score @ score / self._dispersion(left, ks, df)
        robust = score @ np.linalg.pinv(np.transpose(shares) @ shares, hermitian=True) @ score
        return float(np.nan_to_num(special.fdtrc(q, [df, robust_df], [plain / q, robust / q]).max(), nan=1.0))

    def gains(self, candidates: Sequence[Candidate[T]]) -> list[Gain[T]]:
        """The most promising candidates, by the Bayesian information criterion."""
        steps, dispersions = [], {}
        for candidate in candidates:
            if (ks := tuple(candidate.columns)) not in dispersions:
                dispersions[ks] = self._dispersion(self.scores, ks, self.df)
            if len(score := (step := self._step(candidate))[2]) and dispersions[ks] > 0:
                statistic = float(score @ score / dispersions[ks])
                steps.append((statistic - len(score) * np.log(self.counts.sum()), statistic, candidate, step))
        gains: list[Gain[T]] = []
        weight = sum(found[2].weight for found in steps)
        for _, statistic, candidate, step in sorted(steps, key=lambda found: -found[0]):
            score = step[2]
            pvalue = float(special.chdtrc(len(score), statistic))
            if pvalue < 0.02 and len(gains) < _CONFIRMED:
                pvalue = self._confirmed(candidate, step)
            elif gains:
                continue
            adjusted = min(pvalue * weight / candidate.weight, 1)
            gains.append(Gain(candidate.about, len(score), float(score @ score), statistic, adjusted))
        return gains


def least_pvalue(gains: Sequence[Gain[T]]) -> float:
    return min((gain.pvalue for gain in gains), default=np.nan)


def _slices(widths: list[int]) -> list[slice]:
    return [slice(stop - width, stop) for width, stop in zip(widths, accumulate(widths), strict=True)]


def inverse_root(matrix: Array, diagonal: Array, tolerance: float) -> Array:
    """R, such that R @ R.T inverts the matrix in the directions where it is clearly positive."""
    scale = np.where(np.abs(diagonal) > 1e-60, 1 / np.sqrt(np.abs(diagonal)), 0.0)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix * scale * scale[:, None], posinf=0, neginf=0))
    kept = values > tolerance
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) * scale[:, None])
