"""What is asked of a smooth term: its degrees of freedom, its test, and its values."""

from __future__ import annotations

from math import floor, sqrt
from typing import NamedTuple

import numpy as np

from deviance.arrays import Array
from deviance.errors import FormulaError, NotDefinedError, suggestion
from deviance.estimation.rows import Block
from deviance.inference import wald
from deviance.inference.results import Results
from deviance.inference.testing.hypotheses import Test
from deviance.model.model import Model
from deviance.model.smooths import Smooth


class SmoothTest(NamedTuple):
    edf: float
    test: Test


def refuse_smooths(model: Model, subject: str, advice: str) -> None:
    if model.smooths:
        raise NotDefinedError(f"{subject} not offered for a model with smooths. {advice}")


def smooth_named(model: Model, name: object) -> Smooth | None:
    """Spaces do not matter."""
    return {"".join(smooth.label.split()): smooth for smooth in model.smooths}.get("".join(str(name).split()))


def find_smooth(model: Model, name: str) -> Smooth:
    if (found := smooth_named(model, name)) is None:
        labels = [smooth.label for smooth in model.smooths]
        hint = suggestion(name, labels, "smooths") if labels else "It has none."
        raise FormulaError(f"The model has no smooth {name!r}. {hint}")
    return found


def smooth_tests(results: Results) -> dict[str, SmoothTest]:
    """That each is zero everywhere."""
    if (smoothing := results.estimate.smoothing) is None:
        return {}
    estimate, at = results.estimate, np.flatnonzero(results.model.schema.is_smooth)
    covariance = estimate.covariance.matrix(at)
    shrunk, found = covariance * smoothing.strength[at], {}
    references = ~estimate.aliased[at] - (shrunk * shrunk.T).sum(axis=1)  # the diagonal of 2 F − F²
    for smooth in results.model.smooths:
        own = np.searchsorted(at, smooth.columns)
        beta, block = estimate.beta[smooth.columns] / np.sqrt(results.dispersion), np.ix_(own, own)
        if not (estimate.is_finite | estimate.aliased)[smooth.columns].all():
            test = Test(np.nan, references[own].sum(), np.nan)
        elif smooth.penalties.any(axis=0).all():
            test = _variance_test(beta, covariance[block], smoothing.strength[smooth.columns], results.df_tests)
        else:
            test = _wald_test(
                beta, covariance[block], smoothing.information[block], references[own].sum(), results.df_tests
            )
        found[smooth.label] = SmoothTest(float(estimate.edf[smooth.columns].sum()), test)
    return found


def _wald_test(beta: Array, covariance: Array, information: Array, rank: float, df: float) -> Test:
    """Of the fitted values, by a pseudo-inverse of their covariance whose rank need not be whole (Wood 2013a).

    The last two directions share what is left of the rank. Their relative sign is arbitrary, so both are averaged.
    The statistic has the mean and the variance of a chi-squared on `rank` degrees of freedom.
    """
    sizes, axes = np.linalg.eigh(information)
    root = (axes * np.sqrt(np.maximum(sizes, 0))).T
    variances, directions = np.linalg.eigh(root @ covariance @ root.T)
    is_seen = variances > 1e-14 * variances[-1]
    z = np.append(((root @ beta) @ directions[:, is_seen] / np.sqrt(variances[is_seen]))[::-1], [0.0, 0.0])
    whole = floor(rank := min(max(rank, 1), max(is_seen.sum(), 1)))
    part = rank - whole
    plain, cross = (z[:whole] ** 2).sum() + part * z[whole] ** 2, sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole]
    pvalue = np.mean([Test.of(plain + sign * cross, rank, df).pvalue for sign in (1, -1)])
    return Test.of(plain, rank, df)._replace(pvalue=float(pvalue))


def _variance_test(beta: Array, covariance: Array, strength: Array, df: float) -> Test:
    """For a term that the penalty can remove altogether (Wood 2013b).

    Without the term, βᵀ A β is a sum of chi-squareds with the weights eig(V A)², where A = V⁻¹ − S. It is referred to
    the scaled chi-squared with the same mean and variance.
    """
    lost, axes = np.linalg.eigh(covariance * (root := np.sqrt(strength)) * root[:, None])
    lost = np.clip(lost, 1e-300, 1)
    weights, statistic = (1 - lost) ** 2, ((root * beta) @ axes) ** 2 @ ((1 - lost) / lost)
    if not (squares := (weights**2).sum()):
        return Test(0.0, 1, 1.0, df)
    return Test.of(statistic * weights.sum() / squares, weights.sum() ** 2 / squares, df)


def partial_values(results: Results, smooth: Smooth, columns: Array, level: float) -> Array:
    """(rows, 4): the estimate, its standard error and its limits, from the smooth's own columns of the design."""
    estimate = results.estimate
    beta = np.where((estimate.is_finite | estimate.aliased)[smooth.columns], estimate.beta[smooth.columns], np.nan)
    values = columns @ beta
    se = np.sqrt(np.maximum(np.vecdot(columns @ results.covariance.matrix(smooth.columns), columns), 0)) + 0 * values
    reach = wald.cutoff(level, results.df_tests) * se
    return np.column_stack([values, se, values - reach, values + reach])


def own_columns(model: Model, smooth: Smooth, block: Block) -> Array:
    design, places = block.designs[smooth.k], np.full(block.designs[smooth.k].width, -1)
    places[smooth.columns - model.slices[smooth.k].start] = np.arange(len(smooth.columns))
    return design.placed(places, len(smooth.columns)).array()
