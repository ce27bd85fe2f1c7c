"""Functions of the coefficients, such as the dose that kills half."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from deviance.arrays import Array
from deviance.data.sources import as_table
from deviance.errors import FormulaError, NotDefinedError, listed, suggestion
from deviance.families.links import IDENTITY
from deviance.formula.evaluate import Scope
from deviance.formula.syntax import Node
from deviance.inference.effects.derived import Columns
from deviance.inference.effects.linearized import Expansion, Linearized
from deviance.inference.results import Results
from deviance.inference.testing.hypotheses import parse_with_names

_STEP = 1e-5  # of a coefficient's size or its standard error, whichever is smaller


def parsed(texts: Sequence[str], known: Collection[str]) -> list[Node]:
    if not texts or not all(isinstance(text, str) for text in texts):
        raise FormulaError('Give each expression as text, such as estimate("-Intercept / dose").')
    nodes = [parse_with_names(text, known) for text in texts]
    for node in nodes:
        for part in node.walk():
            if part.kind == "name" and part.value not in known and part.value != "pi":
                raise part.error(f"There is no coefficient {part.value!r}. {suggestion(part.value, known, 'names')}")
        if not any(name in known for name in node.names()):
            raise node.error("This names no coefficient.")
    return nodes


def evaluated(node: Node, values: Mapping[str, Array]) -> Array:
    found = Scope(as_table(dict(values))).variable(node)
    if not isinstance(found, np.ndarray):
        raise node.error("This must be a number. For a hypothesis, use test().")
    if not np.isfinite(found).all():
        raise node.error("This is not a finite number at the estimates, or just beside them.")
    return found


def estimated(results: Results, texts: Sequence[str], level: float) -> Columns:
    """By the delta method, with central differences."""
    positions, estimate = results.model.schema.coefficient_positions, results.estimate
    values, gradients = np.zeros(len(texts)), np.zeros((len(texts), len(estimate.beta)))
    for i, node in enumerate(parsed(texts, positions)):
        at = [positions[name] for name in node.names() if name in positions]
        if unknown := [results.model.names[j] for j in at if not estimate.is_finite[j]]:
            raise NotDefinedError(f"There is no finite estimate of {listed(unknown)}, nor of a function of it.")
        beta, se = estimate.beta[at], np.sqrt(results.covariance.variances[at])
        sizes = np.fmax(np.fmin(np.abs(beta), se), 1e-2 * np.fmax(np.abs(beta), se))
        steps = np.diag(_STEP * np.where(sizes > 0, sizes, 1.0))
        points = np.vstack([beta, beta + steps, beta - steps])
        found = evaluated(node, {results.model.names[j]: column for j, column in zip(at, points.T, strict=True)})
        values[i], gradients[i, at] = found[0], np.subtract(*np.split(found[1:], 2)) / (2 * steps.diagonal())
    return Linearized(results, Expansion(values, gradients), None).intervals(IDENTITY, level)
