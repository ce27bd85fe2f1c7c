"""Wald tests of linear hypotheses, written as equations between coefficients."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from math import isinf
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from deviance.arrays import Array, Integers, all_finite, dot
from deviance.design.covariance import triangle
from deviance.errors import FormulaError, NotDefinedError, listed, suggestion
from deviance.formula.syntax import Node, parse_expression, quoted
from deviance.inference.results import Results

MAX_RESTRICTIONS = 5000
_MANY = 300  # restrictions, from which Cholesky's speed is worth its lost digits
_ANY_LEVEL = r"[\w.]+(?:\([^][]*?\))?\[[^]]*\]"  # so that a misspelt level is read as an unknown name
_ONLY_LINEAR = "A hypothesis equates sums of coefficients times numbers, as in 2 * x1 + x2 = 1."


class Test(NamedTuple):
    """An F test if `df_residual` is finite, and otherwise a chi-squared test."""

    statistic: float
    df: float
    pvalue: float
    df_residual: float = np.inf

    @staticmethod
    def of(chi_squared: float, df: float, df_residual: float = np.inf) -> Test:
        if not df or not df_residual > 0:
            return Test(np.nan, df, np.nan, df_residual)
        statistic = float(np.maximum(chi_squared, 0.0))
        if isinf(df_residual):
            return Test(statistic, df, float(special.chdtrc(df, statistic)))
        return Test(statistic / df, df, float(special.fdtrc(df, df_residual, statistic / df)), df_residual)


def wald_test(fitted: Results, distance: float, df: int, df_residual: float) -> Test:
    """Under CR2, the distance is referred to Hotelling's T² (Pustejovsky and Tipton 2018)."""
    return Test.of(distance * (df_residual / (df_residual + df - 1) if fitted.is_cr2 and df else 1), df, df_residual)


def wald_distance(
    fitted: Results, at: Integers, combinations: Array | None = None, targets: Array | None = None
) -> float:
    """The squared distance of beta[at] @ combinations from the targets, in standard errors.

    NaN if that has no finite estimate, or if its covariance is singular, as with fewer clusters than restrictions.
    """
    estimate, covariance = fitted.estimate, fitted.covariance
    if not len(at):
        return 0.0
    if len(at) > MAX_RESTRICTIONS:
        raise NotDefinedError(f'A Wald test is limited to {MAX_RESTRICTIONS:,} coefficients. Use test="lrt".')
    root, gaps = covariance.root(at), estimate.beta[at]
    if combinations is not None:
        root, gaps = combinations.T @ root, gaps @ combinations - (0.0 if targets is None else targets)
    if not len(gaps):
        return 0.0
    is_infinite = ~estimate.is_finite[at] & ~estimate.aliased[at]
    if is_infinite.any() or len(gaps) > root.shape[1] or not all_finite(root):
        return np.nan
    if len(gaps) == 1:
        return dot(gaps, gaps) / variance if (variance := dot(root[0], root[0])) else np.nan
    is_many = len(gaps) > _MANY
    upper, failed = linalg.lapack.dpotrf(root @ root.T) if is_many else (triangle(root), False)
    least = 1e-7 if fitted.n_clusters or is_many else 1e-14
    if failed or not (np.abs(upper.diagonal()) > least * np.linalg.norm(root, axis=1)).all():
        return np.nan
    whitened, _ = linalg.lapack.dtrtrs(upper, gaps, trans=1)
    return dot(whitened, whitened)


def linear_test(fitted: Results, hypotheses: Sequence[str]) -> Test:
    model, estimate = fitted.model, fitted.estimate
    positions = model.schema.coefficient_positions
    if not hypotheses or not all(isinstance(text, str) for text in hypotheses):
        raise FormulaError('Give each hypothesis as text, such as fit.test("x1 = x2", "x3 = 0").')
    equations = np.array([row for text in hypotheses for row in _equations(text, positions, len(model.names))])
    at = np.flatnonzero(equations[:, :-1].any(axis=0))
    if unknown := [model.names[j] for j in at if not estimate.is_finite[j]]:
        raise NotDefinedError(
            f"There is no finite estimate of {listed(unknown)}, and so no Wald test. Use anova() or dv.anova()."
        )
    weights, targets = equations[:, at], -equations[:, -1]
    independent = _independent(weights)
    if len(independent) < len(_independent(np.column_stack([weights, targets]))):
        raise FormulaError(f"The hypotheses contradict each other: {listed(map(repr, hypotheses))}.")
    distance = wald_distance(fitted, at, weights[independent].T, targets[independent])
    return wald_test(fitted, distance, len(independent), fitted.joint_df(equations[independent, :-1]))


def _independent(rows: Array) -> Integers:
    scaled = rows / np.maximum(np.abs(rows).max(axis=0), 1e-300)
    upper, order = linalg.qr((scaled / np.abs(scaled).max(axis=1, keepdims=True)).T, mode="r", pivoting=True)
    return np.asarray(order[: np.count_nonzero(np.abs(upper.diagonal()) > 1e-10)])


def parse_with_names(text: str, known: Iterable[str]) -> Node:
    """An expression in which names such as `g[b]:x` need no backticks, and = means ==."""
    names = [*map(re.escape, sorted((name for name in known if name in text), key=len, reverse=True)), _ANY_LEVEL]
    pattern = rf"(?<![\w.])`?({'|'.join(names)})`?(?![\w.\[(])|(?<![<>!])==?"
    return parse_expression(re.sub(pattern, lambda found: quoted(found[1]) if found[1] else "==", text))


def _equations(text: str, positions: dict[str, int], width: int) -> Iterator[Array]:
    """For each equals sign, the multipliers of the coefficients and then the constant, whose sum is to be zero."""
    node = parse_with_names(text, positions)

    def linear(node: Node) -> Array:
        form = np.zeros(width + 1)
        if node.kind == "number":
            form[-1] = float(node.value)
        elif node.kind == "name" and node.value in positions:
            form[positions[node.value]] = 1.0
        elif node.kind == "name":
            raise node.error(f"There is no coefficient {node.value!r}. {suggestion(node.value, positions, 'names')}")
        elif node.kind == "group" or (node.kind == "unary" and node.value in "+-"):
            form = linear(node.parts[0]) * (-1 if node.value == "-" else 1)
        elif node.kind == "chain" and set(node.words) <= set("+-*/"):
            form = linear(node.parts[0])
            for operator, part in zip(node.words, node.parts[1:], strict=True):
                form = _combined(form, operator, linear(part), node)
        else:
            raise node.error(_ONLY_LINEAR)
        return form

    is_equation = node.kind == "chain" and set(node.words) == {"=="}
    for left, right in pairwise(map(linear, node.parts) if is_equation else (linear(node), np.zeros(width + 1))):
        if not (left - right)[:-1].any():
            raise FormulaError(f"The hypothesis {text!r} says nothing about any coefficient.")
        yield left - right


def _combined(left: Array, operator: str, right: Array, node: Node) -> Array:
    if operator in "+-":
        return left + right if operator == "+" else left - right
    if not right[:-1].any() and (operator == "*" or right[-1]):
        return np.asarray(left * right[-1] if operator == "*" else left / right[-1])
    if operator == "*" and not left[:-1].any():
        return np.asarray(left[-1] * right)
    raise node.error(_ONLY_LINEAR)
