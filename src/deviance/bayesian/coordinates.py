"""The coordinates in which a posterior is explored: dense, well-conditioned designs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask
from deviance.design.matrix import Design
from deviance.design.parts import Dense
from deviance.engine.basis import Basis
from deviance.engine.rows import Block, Rows
from deviance.engine.ruler import Ruler
from deviance.engine.start import Starter
from deviance.model.model import Model


@dataclass(frozen=True)
class Coordinates:
    """The user's parameters are `to_user @ point`.

    An aliased column keeps its place, as a column of zeros: only the prior says anything about that direction.
    """

    model: Model
    rows: Rows
    to_user: Array
    aliased: Mask

    @staticmethod
    def of(model: Model, rows: Rows) -> Coordinates:
        basis, _ = Basis.find(rows, model.predictors)
        aliased = basis.aliased
        to_user = np.empty((len(aliased), len(aliased)))
        to_user[:, ~aliased], to_user[:, aliased] = basis.expand(np.eye(int(np.sum(~aliased)))), basis.null_space

        def dense(design: Design, kept: Mask) -> Design:
            if not len(kept) or (kept.all() and design.is_constant):
                return design
            columns = np.zeros((design.n, len(kept)), order="F")
            columns[:, kept] = design.array()
            return Design.of(Dense(columns))

        def conditioned(block: Block) -> Block:
            designs = basis.apply(block).designs
            distinct = {id(design): (design, ~aliased[at]) for design, at in zip(designs, model.slices, strict=True)}
            made = {key: dense(*pair) for key, pair in distinct.items()}
            return replace(block, designs=tuple(made[id(design)] for design in designs))

        return Coordinates(model, rows.transformed(conditioned), to_user, aliased)

    @cached_property
    def starter(self) -> Starter:
        return Starter(self.rows, self.model.family)

    @cached_property
    def ruler(self) -> Ruler:
        sizes = np.max(list(self.rows.each(Block.largest)), axis=0)
        return Ruler.of(sizes, self.model.slices, self.model.family)
