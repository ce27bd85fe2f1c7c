"""Reference grids: rows for chosen values of some variables, with the others held or averaged.

A numeric variable is held at its mean. A factor's levels, or a variable's steps, are averaged with equal weights on the
link scale (Searle, Speed and Milliken 1980).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, PerRow
from deviance.data.columns import Column
from deviance.design.matrix import Design
from deviance.design.parts import Dense
from deviance.errors import DataError, listed
from deviance.estimation.rows import Block
from deviance.families.response import Response
from deviance.formula.syntax import Node
from deviance.formula.transforms import warn_beyond_knots
from deviance.inference.effects import differences
from deviance.inference.effects.outcome import is_proportional
from deviance.inference.effects.scenario import Choices, Piece, Scenario, crossed, holding_notes
from deviance.inference.effects.variables import Values, Variables, like
from deviance.model.frame import Frame

MAX_CELLS = 10_000_000
_FEW_CELLS = 2000  # up to which one crossing of all variables is quicker than one for each term


def reference_grid(variables: Variables, choices: Choices, slope: str | None = None) -> Scenario:
    """A row for each combination of the focal variables; or two, whose difference is the `slope` by a column."""
    model, n = variables.model, prod(choices.sizes)
    if n * len(model.names) > 5 * MAX_CELLS:
        raise DataError(f"{n:,} means of {len(model.names):,} coefficients are too many. Choose values with at=.")
    known = {*variables.names, *choices.focal, *choices.held, slope}
    followed = {text: node for text, node in variables.offsets.items() if not known.isdisjoint(node.names())}
    names = [name for name in (*variables.names, *variables.read_by(*followed.values())) if name not in choices.focal]
    others = {name: choices.held.get(name) or variables.typical(name) for name in names}
    offsets, log_exposure, notes = _held_offsets(variables, followed)
    grid = _Grid(variables, choices.focal, others, followed, offsets)
    if slope is None:
        pieces = [Piece(grid.block())]
    else:
        step = differences.steps(variables, slope, grid.columns([slope])).min()
        pieces = [Piece(grid.block(slope, sign * step), sign / (2 * step)) for sign in (1, -1)]
    averaged, notes = [name for name, own in others.items() if own.labels[1:]], holding_notes(variables, others) + notes
    return Scenario(
        choices.labels(), choices.sizes, lambda: pieces, notes, not slope, not slope, log_exposure, averaged
    )


def _held_offsets(variables: Variables, followed: Mapping[str, Node]) -> tuple[list[PerRow], float | None, list[str]]:
    """Those that no chosen value decides. Under the log link they are an exposure, and otherwise at their mean."""
    model, typical = variables.model, variables.typical_offsets()
    own = [[n.text for n in model.offset_nodes(k) if n.text not in followed] for k in range(len(model.codings))]
    own = [texts + [str(k)] * (str(k) in typical) for k, texts in enumerate(own)]
    exposures = {*own[0], *(text for text in typical if text.isdigit())} if model.family.link.effect == "ratio" else ()
    offsets = [sum(typical[text][text in exposures] for text in texts) if texts else None for texts in own]
    notes = [
        f"The offset{'' if text.isdigit() else ' ' + text} is held at its mean, {typical[text][0]:.5g}."
        for text in dict.fromkeys(text for texts in own for text in texts if text not in exposures)
    ]
    if not (exposures and own[0]):
        return offsets, None, notes
    unit = " × ".join(_unit(variables.offsets.get(text)) for text in own[0])
    if is_proportional(model.family) and not any(text in exposures for texts in own[1:] for text in texts):
        return offsets, offsets[0], [f"Rates per unit of {unit}: the offset is 0.", *notes]
    rate = (
        f"Rates per unit of {unit}, at its mean of {np.exp(offsets[0] or 0):.5g}: the mean is not proportional to it."
    )
    return offsets, offsets[0], [rate, *notes]


def _unit(offset: Node | None) -> str:
    if offset is None:
        return "exposure"
    is_logarithm = offset.kind == "call" and offset.value in ("log", "np.log") and len(offset.parts) == 1
    return offset.parts[0].text if is_logarithm else f"exp({offset.text})"


@dataclass(frozen=True)
class _Grid:
    variables: Variables
    focal: dict[str, Values]
    others: dict[str, Values]
    followed: dict[str, Node]  # the offsets that are evaluated
    held_offsets: list[PerRow]

    @cached_property
    def values(self) -> dict[str, Values]:
        return self.others | self.focal

    def columns(self, varied: list[str]) -> dict[str, Column]:
        """All combinations of the `varied` columns. The rest stay at their first value."""
        if (n := prod(len(self.values[name].labels) for name in varied)) > MAX_CELLS:
            raise DataError(
                f"The grid over {listed(varied)} has more than {MAX_CELLS:,} cells. Choose values with at=."
            )
        places, first = crossed({name: self.values[name] for name in varied}), np.zeros(n, dtype=int)
        return {name: values.column[places.get(name, first)] for name, values in self.values.items()}

    def _varied(self, *nodes: Node) -> tuple[str, ...]:
        """Each term is averaged over only the variables that it reads, so many factors do not multiply."""
        is_few = prod(len(own.labels) for own in self.values.values()) <= _FEW_CELLS
        read = self.values if is_few else self.variables.read_by(*nodes)
        return tuple(name for name, own in self.values.items() if name in read and own.labels[1:])

    def block(self, shifted: str | None = None, step: float = 0.0) -> Block:
        variables, model, n = self.variables, self.variables.model, prod(len(v.labels) for v in self.focal.values())
        terms: dict[tuple[str, ...], list[tuple[int, slice | Node]]] = {}
        for k, coding in enumerate(model.codings):
            for term in coding.terms if coding else ():
                varied = self._varied(*(variables.nodes[text] for text in term.variables))
                terms.setdefault(varied, []).append((k, slice(term.start, term.stop)))
            for node in (node for node in model.offset_nodes(k) if node.text in self.followed):
                terms.setdefault(self._varied(node), []).append((k, node))
        matrices, offsets = [np.ones((n, at.stop - at.start)) for at in model.slices], list(self.held_offsets)
        for varied, places in terms.items():
            frame = self._frame(varied, shifted, step)
            cells, rows = self._averaging(varied, n)
            designs = model.designs(frame)
            means = {k: _group_means(designs[k], cells) for k in {k for k, at in places if isinstance(at, slice)}}
            for k, at in places:
                if isinstance(at, slice):
                    matrices[k][:, at] = means[k][rows, at]
                else:
                    own = frame.numbers(at.text, "offset").reshape(-1, cells).mean(axis=1)[rows]
                    offsets[k] = own if offsets[k] is None else own + offsets[k]
        designs = tuple(Design.of(Dense(matrix)) for matrix in matrices)
        filled = tuple(offset if offset is None else offset + np.zeros(n) for offset in offsets)
        return Block(designs, filled, Response(np.broadcast_to(np.nan, n)))

    def _frame(self, varied: tuple[str, ...], shifted: str | None, step: float) -> Frame:
        columns, nodes = self.columns(list(varied)), self.variables.nodes | self.followed
        if shifted:
            columns[differences.SHIFTED] = like(columns[shifted], np.asarray(columns[shifted]) + step)
            nodes |= differences.shifted_nodes(self.variables, shifted)
        frame = self.variables.evaluated(columns, len(next(iter(columns.values()), [0])), nodes.values())
        warn_beyond_knots(frame.scope)
        return frame

    def _averaging(self, varied: tuple[str, ...], n: int) -> tuple[int, Integers]:
        """How many neighbouring combinations are averaged, and which of the averages each row of the grid takes."""
        rows, stride = np.zeros(n, dtype=int), 1
        for name, places in crossed(self.focal).items():
            if name in varied:
                rows, stride = rows + stride * places, stride * len(self.focal[name].labels)
        return prod(len(self.others[name].labels) for name in varied if name in self.others), rows


def _group_means(design: Design, size: int) -> Array:
    """The mean of each run of `size` rows."""
    if design.n * design.width <= 100_000 or size == 1:
        return np.asarray(design.array().reshape(-1, size, design.width).mean(axis=1))
    return np.array([design.rows(slice(i, i + size)).transposed_times(1 / size) for i in range(0, design.n, size)])
