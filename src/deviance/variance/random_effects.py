"""What the random effects add to the predictors of any rows: their variance, their error, and the mean over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import numpy as np

from deviance.arrays import Array, PerRow, per_row
from deviance.design.covariance import Covariance
from deviance.design.information import Layout
from deviance.design.random.matrix import RandomDesign
from deviance.design.random.pattern import ByCell, Pattern
from deviance.estimation.mixed.effects import RandomEffects
from deviance.estimation.rows import Block
from deviance.families.base import Family
from deviance.families.stages import Eta, Pairs

_REACH = 7.0  # standard deviations, and beyond that as far as an exponential mean shifts the integrand
_MOST_SHIFT = 20.0
_WIDEST_STEP = 0.7  # in standard deviations, and on the link scale. The trapezoid rule is then right to 1e-10


def design_of(block: Block) -> RandomDesign:
    design = block.random or block.realized
    assert design is not None
    return design


def prior_covariances(random: RandomEffects, design: RandomDesign, entries: Array | None = None) -> Pairs:
    """zᵀ Σ z for each row and predictor. Other `entries` can stand for those of all terms' Σ, laid flat."""
    if entries is None:
        entries = np.concatenate([(root @ root.T).ravel() for roots in random.roots for root in roots])
    found, start = dict[tuple[int, int], PerRow](), 0
    for grouping in design.groupings:
        for at in grouping.terms:
            columns, k = [1.0 if z is None else z for z in grouping.columns[at]], grouping.predictors[at.start]
            own = entries[start : (start := start + len(columns) ** 2)]
            found[k, k] = sum(
                (e * x * z for e, (x, z) in zip(own, product(columns, repeat=2), strict=True)), found.get((k, k), 0.0)
            )
    return found


@dataclass(frozen=True)
class RowErrors:
    """The errors of X β + Z b. They come from β, from the modes given β, and from levels that were not fitted.

    `covariance` is that of β. `conditional` is that of the modes given β, on a `pattern` that has the rows' cells.
    """

    random: RandomEffects
    covariance: Covariance
    pattern: Pattern
    conditional: ByCell

    @staticmethod
    def of(random: RandomEffects, covariance: Covariance, new: RandomDesign | None = None) -> RowErrors:
        """For the fitted rows, or for `new` ones."""
        found = (random.pattern, random.covariance) if new is None else random.covariance_for(new)
        return RowErrors(random, covariance, *found)

    def roots(self, block: Block, which: Iterable[int]) -> dict[int, Array]:
        """For some predictors, each row's error (n, m) for each column of the root of β's covariance."""
        errors = [np.moveaxis(own, 0, -1) for own in self.pattern.split(self.random.errors)]
        carried, slices = design_of(block).among(fitted=True).times(errors), Layout(block.designs).slices
        return {k: block.designs[k].times_matrix(self.covariance.root(slices[k])) + carried.get(k, 0.0) for k in which}

    def of_modes(self, design: RandomDesign) -> Pairs:
        return design.among(fitted=True).located(self.pattern).between_rows(self.conditional)

    def of_new_levels(self, design: RandomDesign, entries: Array | None = None) -> Pairs:
        return prior_covariances(self.random, design.among(fitted=False), entries)

    def covariances(self, block: Block, family: Family, which: Iterable[int], fixed_only: bool = False) -> Pairs:
        """As `predictor_covariances`. With `fixed_only`, just the part that comes from β."""
        ks, origin, tiles = sorted(which), min(family.predictors[0].constant_in, default=None), []
        for tile in block.tiles(len(ks) * self.covariance.width):
            roots, design = self.roots(tile, ks), design_of(tile)
            own = () if fixed_only else (self.of_modes(design), self.of_new_levels(design))
            roots = {k: root - roots[origin] for k, root in roots.items()} if origin in roots else roots
            pairs = combinations_with_replacement(ks, 2)
            tiles.append({(k, j): np.vecdot(roots[k], roots[j]) + sum(c.get((k, j), 0) for c in own) for k, j in pairs})
        return {pair: np.concatenate([tile[pair] for tile in tiles]) for pair in tiles[0]}


def nodes(family: Family, eta: Eta, variances: Pairs) -> Iterator[tuple[float, list[PerRow], dict[int, float]]]:
    """A rule for the mean over normal effects: each node's weight, predictors, and standard normal deviates."""
    rules = {}
    for (k, _), variance in variances.items():
        widest = float(np.sqrt(np.max(variance, initial=0))) * family.predictors[k].link.unitless
        step = _WIDEST_STEP / max(widest, 1)
        half = np.arange(step / 2, _REACH + min(widest, _MOST_SHIFT), step)
        weights = np.exp(-(np.append(-half, half) ** 2) / 2)
        rules[k] = list(zip(np.append(-half, half), weights / weights.sum(), strict=True))
    sds = {k: np.sqrt(variance) for (k, _), variance in variances.items()}
    for node in product(*rules.values()):
        deviates = {k: float(z) for k, (z, _) in zip(rules, node, strict=True)}
        moved = [e + deviates[k] * sds[k] if k in sds else e for k, e in enumerate(eta)]
        yield float(np.prod([weight for _, weight in node])), moved, deviates


def averaged(
    random: RandomEffects, family: Family, function: Callable[[Block, Eta], PerRow]
) -> Callable[[Block, Eta], PerRow]:
    """A function's mean over the effects. The rows have no fitted levels."""

    def mean(block: Block, eta: Eta) -> Array:
        total: PerRow = 0.0
        for weight, moved, _ in nodes(family, eta, prior_covariances(random, design_of(block))):
            shifts = (per_row(new - old, block.n) for new, old in zip(moved, eta, strict=True))
            offsets = tuple(s if o is None else s + o for s, o in zip(shifts, block.offsets, strict=True))
            total = total + weight * function(replace(block, offsets=offsets), moved)
        return np.asarray(total)

    return mean
