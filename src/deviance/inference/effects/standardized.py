"""Standardization: some variables are set in every fitted row, and the predictions are averaged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Integers, PerRow, Selection, pick
from deviance.data.columns import Column, as_factor
from deviance.errors import DataError
from deviance.estimation.rows import BLOCK_ROWS, Block
from deviance.families.response import Response
from deviance.formula.syntax import Node
from deviance.formula.transforms import warn_beyond_knots
from deviance.inference.effects import differences
from deviance.inference.effects.scenario import Choices, Piece, Scenario, crossed, holding_notes
from deviance.inference.effects.variables import Values, Variables, like
from deviance.model.groupings import joint_codes

MAX_PREDICTIONS = 2_000_000_000


def standardized(variables: Variables, choices: Choices, by: Sequence[str], slope: str | None = None) -> Scenario:
    """Each level of a variable in `by` has its own rows, unless at= gives its values."""
    within = {name: choices.focal[name] for name in map(variables.resolved, by) if name not in choices.given}
    settings = choices.held | {name: values for name, values in choices.focal.items() if name not in within}
    if (count := prod(len(values.labels) for values in settings.values())) * variables.rows.n > MAX_PREDICTIONS:
        raise DataError(
            f"{count:,} settings of {variables.rows.n:,} rows are over {MAX_PREDICTIONS:,} predictions. "
            "Choose fewer values with at=."
        )
    rows = _Rows(variables, choices, settings, within, slope)
    weighted = ", weighted by the individuals that each stands for" * bool(np.ptp(variables.weights))
    own = f" of each {' and '.join(within)}" * bool(within)
    notes = [f"Averaged over the fitted rows{own}{weighted}.", *holding_notes(variables, choices.held)]
    notes += ["Each row keeps its own exposure or offset."] * (variables.rows.pool.offsets[0] is not None)
    return Scenario(choices.labels(), choices.sizes, rows.pieces, notes, not slope)


def places(variables: Variables, name: str, column: Column, values: Values) -> Integers:
    """Each row's position among the values, which are a column's levels or steps."""
    if variables.summary(name).role == "step" and all(step.names() == [name] for step in variables.steps(name)):
        both = like(column, np.append(np.asarray(values.column), np.asarray(column)))
        known, codes = np.split(
            joint_codes([step.codes for step in variables.step_codes(name, both)]), [len(values.labels)]
        )
        return np.asarray(np.argsort(known)[np.searchsorted(np.sort(known), codes)])
    levels = as_factor(values.column)
    return as_factor(column).recoded([levels.levels[code] for code in levels.codes]).codes.astype(np.intp)


@dataclass(frozen=True)
class _Rows:
    variables: Variables
    choices: Choices
    settings: dict[str, Values]
    within: dict[str, Values]
    slope: str | None

    @cached_property
    def _strides(self) -> dict[str, int]:
        return dict(zip(self.choices.focal, np.cumprod([1, *self.choices.sizes]).tolist(), strict=False))

    @cached_property
    def _changed(self) -> dict[str, Node]:
        nodes = self.variables.nodes | self.variables.offsets
        changed = {text: node for text, node in nodes.items() if not self.settings.keys().isdisjoint(node.names())}
        return changed | (differences.shifted_nodes(self.variables, self.slope) if self.slope else {})

    @cached_property
    def _array_offsets(self) -> list[PerRow]:
        return [self.variables.array_offset(k) for k in range(len(self.variables.model.codings))]

    def _subsets(self) -> Iterator[tuple[int, Selection, Array]]:
        """Some rows, with their shares of the average that they belong to, and that average's first position."""
        variables, most = self.variables, BLOCK_ROWS[1]
        weights = variables.weights / prod(len(values.labels) for values in self.choices.held.values())
        if not self.within:
            for start in range(0, len(weights), most):
                yield 0, (rows := slice(start, start + most)), weights[rows] / variables.weights.sum()
            return
        own = (places(variables, n, variables.columns[n], v) * self._strides[n] for n, v in self.within.items())
        order = np.argsort(targets := np.sum(list(own), axis=0), kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(targets[order])) + 1):
            for some in np.array_split(group, -(-len(group) // most)):
                yield int(targets[some[0]]), some, weights[some] / variables.weights[group].sum()

    def pieces(self) -> Iterator[Piece]:
        combinations = crossed(self.settings)
        for first, rows, weights in self._subsets():
            own = {name: column[rows] for name, column in self.variables.columns.items()}
            for j in range(prod(len(values.labels) for values in self.settings.values())):
                at = {name: int(positions[j]) for name, positions in combinations.items()}
                columns = own | {name: v.column[np.full(len(weights), at[name])] for name, v in self.settings.items()}
                target = first + sum(position * self._strides.get(name, 0) for name, position in at.items())
                if self.slope is None:
                    yield Piece(self._block(columns, rows, len(weights)), weights, target)
                    continue
                x, step = np.asarray(columns[self.slope]), differences.steps(self.variables, self.slope, columns)
                for end, sign in ((x + step, 1), (x - step, -1)):
                    block = self._block(columns | {differences.SHIFTED: like(columns[self.slope], end)}, rows, len(x))
                    yield Piece(block, sign * weights / ((x + step) - (x - step)), target)

    def _block(self, columns: Mapping[str, Column], rows: Selection, n: int) -> Block:
        model, frame = self.variables.model, self.variables.evaluated(columns, n, self._changed.values())
        warn_beyond_knots(frame.scope)
        frame.variables |= {text: v[rows] for text, v in self.variables.values.items() if text not in self._changed}
        offsets = model.offset_values(frame)
        for k, array in enumerate(self._array_offsets):
            if array is not None:
                offsets[k] = pick(array, rows) + (0.0 if offsets[k] is None else offsets[k])
        return Block(model.designs(frame), tuple(offsets), Response(np.broadcast_to(np.nan, n)))
