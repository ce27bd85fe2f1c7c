"""The coordinates in which a posterior is explored: dense, well-conditioned designs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array, Mask
from deviance.design.matrix import Design
from deviance.design.parts import Dense
from deviance.estimation.basis import find_basis
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows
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
        basis = find_basis(problem := Problem(rows, model.family))
        aliased, to_user = ~problem.all_but(basis.aliased), basis.expand(np.eye(problem.layout.size))
        to_user[:, basis.aliased] = basis.null / basis.null[basis.aliased].diagonal()

        def dense(design: Design, kept: Mask) -> Design:
            if not len(kept) or (kept.all() and design.is_constant):
                return design
            columns = np.asfortranarray(np.where(kept, design.array(), 0.0))
            return Design.of(Dense(columns))

        def densified(block: Block) -> Block:
            designs = block.designs
            distinct = {id(design): (design, ~aliased[at]) for design, at in zip(designs, model.slices, strict=True)}
            made = {key: dense(*pair) for key, pair in distinct.items()}
            return replace(block, designs=tuple(made[id(design)] for design in designs))

        return Coordinates(model, basis.apply(problem).rows.transformed(densified), to_user, aliased)
