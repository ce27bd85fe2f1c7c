"""Slopes as central differences, with a step for each row that suits how fast the formula bends there."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Column
from deviance.errors import NotDefinedError
from deviance.formula.syntax import Node
from deviance.formula.values import Matrix, numbers
from deviance.inference.effects import roles
from deviance.inference.effects.variables import Variables, like

SHIFTED = "\0shifted"  # no table has this column
_FIRST_STEP = 3e-5  # of the column's standard deviation: truncation and rounding then both cost about 1e-10
_SHRINK = 16
_MOST_SHRINKS = 14
_SETTLED = 1e-7  # the change of a slope, as its step shrinks
_ROUNDING = 1e-14


def shifted_nodes(variables: Variables, name: str) -> dict[str, Node]:
    """The variables and offsets that vary smoothly with a column, reading `SHIFTED` for it. Steps keep their value."""
    nodes = (node for node in (variables.nodes | variables.offsets).values() if name in node.names())
    found = {node.text: roles.renamed(node, name, SHIFTED, variables.factors) for node in nodes}
    return {text: node for text, node in found.items() if SHIFTED in node.names()}


@np.errstate(all="ignore")
def steps(variables: Variables, name: str, columns: Mapping[str, Column]) -> Array:
    """For each row of the `columns`."""
    x = np.asarray(columns[name])
    found = np.full(len(x), _FIRST_STEP * (variables.summary(name).sd or abs(x[0]) or 1.0))
    if not (nodes := [node for node in shifted_nodes(variables, name).values() if not roles.is_polynomial(node)]):
        return found
    read, rows = variables.read_by(*nodes), np.arange(len(x))

    def slopes(step: Array) -> tuple[Array, Array]:
        """Of the columns of all the nodes, and what rounding may have added to them."""
        ends, some = (x[rows] + step, x[rows] - step), {other: columns[other][rows] for other in read}
        frames = (
            variables.evaluated(some | {SHIFTED: like(columns[name], end)}, len(rows), nodes, False) for end in ends
        )
        above, below = (
            np.column_stack([v.values if isinstance(v, Matrix) else numbers(v) for v in frame.variables.values()])
            for frame in frames
        )
        width = (ends[0] - ends[1])[:, None]
        slope = (above - below) / width
        return slope, _ROUNDING * (np.abs(above) + np.abs(slope * x[rows, None])) / width

    coarse = slopes(found)[0]
    for _ in range(_MOST_SHRINKS):
        fine, rounding = slopes(found[rows] / _SHRINK)
        is_open = ~(np.abs(fine - coarse) <= _SETTLED * np.abs(fine) + rounding + _SETTLED * _usual(fine, len(x))).all(
            axis=1
        )
        if not is_open.any():
            return found
        rows, coarse = rows[is_open], fine[is_open]
        found[rows] /= _SHRINK
    raise NotDefinedError(
        f"{name} has no marginal effect or slope at {x[rows[0]]:.6g}, since the formula jumps there, or "
        "fails just beside it. Name the other variables, or use contrasts() with at=."
    )


def _usual(slopes: Array, n: int) -> Array | float:
    """Beside the other rows' slopes, one that vanishes need not be known to many digits of its own."""
    return np.median(np.abs(np.nan_to_num(slopes[:1000])), axis=0) if len(slopes) == n else 0.0
