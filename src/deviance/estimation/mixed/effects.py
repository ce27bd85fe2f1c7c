"""What a fit knows of its random effects. It needs no rows, and is saved with the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property
from scipy.linalg import block_diag

from deviance.arrays import Array
from deviance.design.random.elimination import Elimination
from deviance.design.random.matrix import RandomDesign
from deviance.design.random.pattern import ByCell, Cells, Pattern, congruent, distinct


@dataclass(frozen=True)
class RandomEffects:
    """`roots` has for each grouping a factor (q, rank) of each term's Σ.

    Given β, the effects have the covariance (`information` + Σ⁻¹)⁻¹. If β errs by column j of the root of its
    covariance, the `modes` (N,) err by row j of `errors`.
    """

    pattern: Pattern
    roots: list[list[Array]]
    modes: Array
    information: ByCell
    errors: Array
    dispersion: float
    is_restricted: bool
    points: int
    quadrature_error: float = 0.0

    @property
    def n_params(self) -> int:
        return sum(len(root) * (len(root) + 1) // 2 for roots in self.roots for root in roots)

    @property
    def is_singular(self) -> bool:
        return any(root.shape[1] < len(root) for roots in self.roots for root in roots)

    @cached_property
    def by_grouping(self) -> list[Array]:
        """The modes (q, L)."""
        return self.pattern.split(self.modes)

    @cached_property
    def factors(self) -> list[Array]:
        """For each grouping, a square Λ with Λ Λᵀ = Σ."""
        padded = [[np.pad(root, ((0, 0), (0, len(root) - root.shape[1]))) for root in roots] for roots in self.roots]
        return [block_diag(*roots) for roots in padded]

    @cached_property
    def covariance(self) -> ByCell:
        """Of the effects, given β."""
        return self._covariance(self.pattern, self.information)

    def _covariance(self, pattern: Pattern, information: ByCell) -> ByCell:
        inverse = Elimination(pattern, congruent(information, self.factors)).inverse
        return congruent(inverse, [factor.T for factor in self.factors])

    def covariance_for(self, design: RandomDesign) -> tuple[Pattern, ByCell]:
        """The same on a pattern that has the cells of some new rows too, with no information in those."""
        old = self.pattern
        keys = {pair: distinct(np.append(old.keys[pair], own)) for pair, own in design.keys().items()}
        if all(len(own) == len(old.keys[pair]) for pair, own in keys.items()):
            return old, self.covariance
        pattern = Pattern(old.shapes, keys)
        information = {(i, i): self.information[i, i] for i in old.order}
        for (i, j), levels in old.cells.items():
            values = self.information[i, j]
            if (i, j) not in pattern.cells:
                i, j, levels, values = j, i, Cells(*levels[::-1]), values.transpose(1, 0, 2)
            information[i, j] = np.zeros((*values.shape[:2], pattern.count(i, j)))
            information[i, j][..., pattern.locate(i, j, *levels)] = values
        return pattern, self._covariance(pattern, information)


@dataclass(frozen=True)
class Variation:
    """How other estimates vary with the variance parameters, as rows that are independent standard normal errors.

    `covariances` (m, entries) is for all terms' Σ laid flat, and `spreads` (m, count) for the parameters that the
    family had left out of its predictors: log φ, and Tweedie's power. In a linear model, `fixed` (m, p, p) is for the
    covariance of β. In the others, the rows are the columns of that covariance's root.
    """

    covariances: Array
    spreads: Array
    fixed: Array | None = None
