"""A model's smooth terms: their columns among the parameters, and their penalties."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Integers
from deviance.errors import FormulaError
from deviance.formula.evaluate import Functions
from deviance.formula.smooths.functions import is_smooth
from deviance.formula.syntax import Node
from deviance.formula.terms import Formula
from deviance.model.schema import Schema


class Smooth(NamedTuple):
    """One curve or surface of predictor `k`. Each row of `penalties` is a diagonal that has its own strength."""

    label: str
    k: int
    node: Node
    columns: Integers
    penalties: Array


def smooths_of(schema: Schema, learned: Mapping[str, Any]) -> Iterator[Smooth]:
    for k, coding, term in schema.smooth_terms:
        facts, node = learned[term.variables[0]], coding.formula.variables[term.variables[0]]
        blocks = np.split(schema.slices[k].start + np.arange(term.start, term.stop), len(facts["labels"]))
        for label, columns in zip(facts["labels"], blocks, strict=True):
            yield Smooth(schema.predictors[k].prefix + label, k, node, columns, np.array(facts["penalties"]))


def smooth_nodes(formulas: Sequence[Formula], functions: Functions) -> list[Node]:
    """Each must be a term by itself."""
    found = []
    for formula in formulas:
        alone = {term[0] for term in formula.terms} - {name for term in formula.terms if term[1:] for name in term}
        for node in (*formula.nodes, *formula.groups, *filter(None, [formula.response])):
            for part in (part for part in node.walk() if is_smooth(part, functions)) if node.parts else ():
                if part is not node or formula.variables.get(node.text) is not node or node.text not in alone:
                    raise part.error(
                        "A smooth is a term by itself. For an interaction, write s(x, by = g) or te(x, z)."
                    )
                found.append(node)
    return found


def require_distinct(smooths: Sequence[Smooth]) -> None:
    labels = [smooth.label for smooth in smooths]
    for label in (label for label in labels if labels.count(label) > 1):
        raise FormulaError(f"The formula has {label} twice. Keep one of them.")
