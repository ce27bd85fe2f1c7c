"""Credible intervals, and the probability of a statement about the parameters."""

from __future__ import annotations

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Factor
from deviance.data.sources import as_table
from deviance.errors import FormulaError, require_choice, suggestion
from deviance.formula.evaluate import Scope
from deviance.inference import wald


def tails(level: float) -> list[float]:
    wald.cutoff(level, np.inf)  # it refuses a level that is none
    return [(1 - level) / 2, (1 + level) / 2]


def credible_limits(values: Array, level: float, method: str = "equal-tailed") -> Array:
    """The lower and the upper limit of each column. The highest-density interval is the shortest one."""
    require_choice("method", method, ("equal-tailed", "hdi"))
    chances = tails(level)
    if method == "equal-tailed":
        with np.errstate(invalid="ignore"):  # between two draws that overflow
            limits = np.quantile(values, chances, axis=0)
        return np.where(np.isnan(limits), np.inf, limits)
    ordered, span = np.sort(values, axis=0), int(level * len(values))
    first = (ordered[span:] - np.nan_to_num(ordered[: len(values) - span])).argmin(axis=0)
    return np.take_along_axis(ordered, np.array([first, first + span]), axis=0)


def probability(statement: str, draws: dict[str, Array]) -> float:
    """The share of the draws in which a condition of the formula language holds. Names need no backticks."""
    from deviance.inference.testing.hypotheses import parse_with_names

    if not isinstance(statement, str):
        raise FormulaError(f'The statement must be text, such as "x > 0", not {statement!r}.')
    node = parse_with_names(statement, draws)
    for part in node.walk():
        if part.kind == "name" and part.value not in draws:
            raise part.error(f"There is no parameter {part.value!r}. {suggestion(part.value, draws, 'parameters')}")
        if part.kind == "chain" and {"==", "!="} & set(part.words):
            raise part.error("No parameter has any chance of one exact value. Ask for a range: abs(x) < 0.1.")
    holds = Scope(as_table(draws)).variable(node)
    if not (isinstance(holds, Factor) and holds.origin == "logical"):
        raise node.error("This is neither true nor false. Make it a comparison, such as x > 0.")
    if (holds.codes < 0).any():
        raise node.error("This is undefined in some draws, as the logarithm of a negative number is.")
    return float(holds.codes.mean())
