"""Z for some rows, as codes and columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product

import numpy as np

from deviance.arrays import Array, Integers, PerRow, Selection, per_row, pick
from deviance.design.information import Weights
from deviance.design.matrix import Design
from deviance.design.random.pattern import ByCell, Pair, Pattern, distinct


@dataclass(frozen=True)
class Grouping:
    """Effect c of a row's level is multiplied by `columns[c]` (None for ones), and added to `predictors[c]`.

    Effects are correlated only within each of the `terms`.
    """

    codes: Integers
    levels: int
    columns: tuple[PerRow, ...]
    predictors: tuple[int, ...]
    terms: tuple[slice, ...]
    name: str  # for messages, like the terms' labels
    labels: tuple[str, ...]

    def rows(self, rows: Selection) -> Grouping:
        return replace(self, codes=self.codes[rows], columns=tuple(pick(column, rows) for column in self.columns))

    def effects(self) -> Iterator[tuple[int, int, PerRow]]:
        """Each one's position, predictor and column."""
        return zip(range(len(self.columns)), self.predictors, self.columns, strict=True)

    def sums(self, values: PerRow) -> Array:
        """By level."""
        return _sums(self.codes, values, self.levels)


@dataclass(frozen=True)
class RandomDesign:
    """The largest grouping comes first. Once it is `located`, `cells` has each row's cell for each pair."""

    groupings: tuple[Grouping, ...]
    cells: Mapping[Pair, Integers] = field(default_factory=dict)
    width: int = 0  # of the sums by level and by cell

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(len(grouping.columns), grouping.levels) for grouping in self.groupings]

    @property
    def predictors(self) -> list[int]:
        return sorted({k for grouping in self.groupings for k in grouping.predictors})

    def rows(self, rows: Selection) -> RandomDesign:
        groupings = tuple(grouping.rows(rows) for grouping in self.groupings)
        return RandomDesign(groupings, {pair: codes[rows] for pair, codes in self.cells.items()}, self.width)

    def among(self, *, fitted: bool) -> RandomDesign:
        """With only the effects of levels that were fitted, or of those that were not, whose code is -1."""

        def own(grouping: Grouping) -> Grouping:
            if (is_kept := (grouping.codes >= 0) == fitted).all():
                return grouping
            columns = tuple(_times(1.0 * is_kept, column) for column in grouping.columns)
            return replace(grouping, codes=np.maximum(grouping.codes, 0), columns=columns)

        return replace(self, groupings=tuple(map(own, self.groupings)))

    def keys(self) -> dict[Pair, Integers]:
        """These rows' part of a `Pattern`. A level that was not fitted has no cells."""
        pairs = combinations(enumerate(self.groupings), 2)
        return {(i, j): distinct((a.codes * b.levels + b.codes)[(a.codes | b.codes) >= 0]) for (i, a), (j, b) in pairs}

    def located(self, pattern: Pattern) -> RandomDesign:
        codes, pairs = [g.codes for g in self.groupings], [*((i, i) for i in pattern.order), *pattern.cells]
        cells = {(i, j): pattern.locate(i, j, codes[i], codes[j]) for i, j in pairs}
        return RandomDesign(self.groupings, cells, sum(pattern.count(*pair) for pair in pairs))

    def times(self, effects: Sequence[Array]) -> dict[int, Array]:
        """Z b for each predictor that has random effects, from effects (q, L), or (q, L, m) for m vectors."""
        found: dict[int, Array] = {}
        for grouping, own in zip(self.groupings, effects, strict=True):
            for c, k, column in grouping.effects():
                values = _times(own[c].take(grouping.codes, axis=0).T, column).T
                found[k] = found[k] + values if k in found else values
        return found

    def transposed_times(self, values: Sequence[PerRow] | Mapping[int, PerRow]) -> Array:
        """Zᵀ r, from each predictor's r."""
        return np.concatenate([g.sums(_times(values[k], z)) for g in self.groupings for _, k, z in g.effects()])

    def cross_products(self, pattern: Pattern, weights: Weights) -> ByCell:
        """Zᵀ W Z."""
        found = {}
        for (i, j), codes in self.cells.items():
            left, right, count = self.groupings[i], self.groupings[j], pattern.count(i, j)
            found[i, j] = sums = np.zeros((len(left.columns), len(right.columns), count))
            for (a, k, x), (b, m, z) in product(left.effects(), right.effects()):
                if i == j and b < a:
                    sums[a, b] = sums[b, a]
                elif (w := weights.get((min(k, m), max(k, m)))) is not None:
                    sums[a, b] = _sums(codes, _times(_times(w, x), z), count)
        return found

    def crossed_with(self, designs: Sequence[Design], weights: Weights) -> Array:
        """Xᵀ W Z (p, effects), for the designs of all predictors."""
        found = np.zeros((sum(design.width for design in designs), sum(q * levels for q, levels in self.shapes)))
        effects, at = [(g, k, z) for g in self.groupings for _, k, z in g.effects()], slice(0)
        for grouping, k, column in effects:
            at, start = slice(at.stop, at.stop + grouping.levels), 0
            for m, design in enumerate(designs):
                if (w := weights.get((min(k, m), max(k, m)))) is not None:
                    w = per_row(_times(w, column), design.n)
                    for positions, part in design.parts:
                        found[start + positions, at] = part.sums_by(grouping.codes, grouping.levels, w)
                start += design.width
        return found

    def between_rows(self, covariance: ByCell) -> dict[Pair, Array]:
        """Row by row, the covariance of Z b in each pair of predictors, from that of b."""
        found: dict[Pair, Array] = {}
        for (i, j), codes in self.cells.items():
            for (a, k, x), (b, m, z) in product(self.groupings[i].effects(), self.groupings[j].effects()):
                if i != j or a <= b:
                    times = 2 if k == m and (i, a) != (j, b) else 1
                    values, pair = (
                        _times(_times((times * covariance[i, j][a, b]).take(codes), x), z),
                        (min(k, m), max(k, m)),
                    )
                    found[pair] = found[pair] + values if pair in found else values
        return found


def _times(values: PerRow, column: PerRow) -> PerRow:
    return values if column is None else values * column


def _sums(codes: Integers, values: PerRow, count: int) -> Array:
    if np.ndim(values):
        return np.bincount(codes, values, count).astype(float, copy=False)
    return np.asarray(np.bincount(codes, minlength=count) * float(values))
