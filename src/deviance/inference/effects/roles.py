"""How a formula uses a column. Where it is only compared, rounded or made a factor, it has no mean and no slope."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from deviance.formula.syntax import Node

FACTOR_CALLS = frozenset(
    ("factor", "as.factor", "as.character", "ordered", "C", "relevel", "droplevels", "interaction")
)
_STEP_CALLS = FACTOR_CALLS | {"cut", "floor", "ceil", "ceiling", "trunc", "round", "sign", "as.integer", "is.na"}
_STEP_OPERATORS = frozenset(("<", ">", "<=", ">=", "==", "!=", "%in%", "&", "|", "%/%"))
_SUMMARIES = frozenset(("mean", "median", "min", "max", "sd", "var", "sum", "quantile"))  # constants, once learned
_POLYNOMIALS = frozenset(("poly", "ns", "bs", "scale", "center"))


def _is_step(node: Node, factors: Collection[str]) -> bool:
    """`factors` are the texts of the variables that came out as factors, as one of the user's functions may."""
    if node.kind == "chain":
        return not _STEP_OPERATORS.isdisjoint(node.words)
    is_factor = node.kind == "call" and node.text in factors
    return is_factor or node.function in _STEP_CALLS or (node.kind == "unary" and node.value == "!")


def uses(node: Node, factors: Collection[str]) -> Iterator[Node]:
    """The columns that the expression varies smoothly with, and its largest pieces that move in steps."""
    if node.kind == "name" or _is_step(node, factors):
        yield node
    elif node.function not in _SUMMARIES:
        for part in node.parts:
            yield from uses(part, factors)


def renamed(node: Node, name: str, other: str, factors: Collection[str]) -> Node:
    """Reading the `other` column wherever it varies smoothly with `name`. Its text, and so what it learned, stays."""
    if node.kind == "name":
        return replace(node, value=other) if node.value == name else node
    if _is_step(node, factors):
        return node
    return replace(node, parts=tuple(renamed(part, name, other, factors) for part in node.parts))


def is_polynomial(node: Node) -> bool:
    """Whether it is a column or a piecewise polynomial of one, which bends on the scale of the column's spread."""
    return node.kind == "name" or (node.function in _POLYNOMIALS and node.parts[0].kind == "name")
