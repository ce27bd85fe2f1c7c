"""How well a model predicts rows whose responses are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from deviance.arrays import Array, Integers, per_row
from deviance.data.columns import Factor
from deviance.data.sources import as_table
from deviance.data.table import Table
from deviance.design.matrix import Design, from_matrix
from deviance.errors import ConvergenceError, DataError, counted, listed, warn
from deviance.estimation.estimate import estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, RowsInMemory
from deviance.families.base import Family
from deviance.families.response import Response
from deviance.formula.evaluate import Scope
from deviance.formula.terms import Formula
from deviance.inference.fitted import Fitted
from deviance.inference.prediction.predictions import Predictions
from deviance.inference.results import Results
from deviance.model.model import Model
from deviance.model.new_rows import new_rows
from deviance.model.specification import Specification
from deviance.model.variables import Variables

WEIGHTS = ("weights", "frequencies", "sampling_weights")
_NAMES = ("deviance", "rmse", "mae", "calibration_slope", "observed_over_expected", "gini")


class Predicted(NamedTuple):
    """Rows with their predictors. `unpredicted` counts those that were left out for want of any."""

    response: Response
    counts: Array
    eta: list[Array]
    offset: Array
    unpredicted: int = 0

    @staticmethod
    def of(block: Block, eta: list[Array], unpredicted: int = 0) -> Predicted:
        offset = per_row(0.0 if block.offsets[0] is None else block.offsets[0], block.n)
        return Predicted(block.response, block.counts, eta, offset, unpredicted)


def _joined(parts: Sequence[Predicted]) -> Predicted:
    def column(name: str) -> Any:
        own = [(getattr(part.response, name), len(part.counts)) for part in parts]
        return (
            None
            if all(v is None for v, _ in own)
            else np.concatenate([per_row(1.0 if v is None else v, n) for v, n in own])
        )

    response = Response(*(column(field.name) for field in fields(Response)))
    counts, offset = np.concatenate([part.counts for part in parts]), np.concatenate([part.offset for part in parts])
    eta = list(map(np.concatenate, zip(*(part.eta for part in parts), strict=True)))
    return Predicted(response, counts, eta, offset, sum(part.unpredicted for part in parts))


def of_fitted_rows(fitted: Fitted) -> Predicted:
    predictions = Predictions(fitted.model, fitted.estimate)
    return _joined(list(fitted.solution.source.each(lambda block: Predicted.of(block, predictions.eta(block)))))


def of_new_rows(results: Results, data: Any, unknown: str = "raise") -> Predicted:
    model, table = results.model, as_table(data, results.model.text_columns)
    known, target = _responses(results.specification, model, table), new_rows(model, table, unknown)
    rows: list[Integers] = [np.arange(table.n_rows) if kept is None else kept for kept in (known.kept, target.kept)]
    _, of_known, of_target = np.intersect1d(rows[0], rows[1], assume_unique=True, return_indices=True)
    block, counts = target.rows.sample(target.rows.n).whole.rows(of_target), np.ones(known.n)
    for name in filter(None, (known.frequencies, known.sampling)):
        counts = counts * known.numbers(name, "weights")
    response = model.family.reader.read(known.observed(), model.family).rows(of_known)
    if model.family.classes and not model.family.levels and not np.isin(response.y, (0, 1)).all():
        raise DataError(f"{model.response} must hold the outcomes of the fit, {listed(model.family.classes)}.")
    if (exposure := block.response.exposure) is not None:
        response = response.with_exposure(exposure, model.family.exposure_power or 0)
    block, predictions = (
        replace(block, response=response, frequencies=counts[of_known]),
        Predictions(model, results.estimate),
    )
    with np.errstate(all="ignore"):
        eta = predictions.eta(block)
        valid = np.flatnonzero(~(predictions.undetermined(block, eta) | predictions.out_of_range(eta)))
    return Predicted.of(block.rows(valid), [own[valid] for own in eta], known.n - len(valid))


def _responses(specification: Specification, model: Model, table: Table) -> Variables:
    """The response and the weights, as the fit read them."""
    weights = {name: getattr(specification, name) for name in WEIGHTS}
    for name, value in weights.items():
        if value is not None and (not isinstance(value, str | int | float) or value == "an array"):
            raise DataError(f"{name}= was an array, so other rows have none. Make it a column and fit with its name.")
    node = model.main.formula.response
    assert node is not None
    Scope(table, fitting=False).require_columns(node)
    columns = {name: table.column(name) for name in table.names if name in model.meanings and name not in model.columns}
    columns |= {name: table.column(name) for name in model.columns if name in table}
    columns = {
        name: model.meanings[name].conformed(v, name) if name in model.meanings else v for name, v in columns.items()
    }
    if node.kind == "name" and node.value in model.meanings and isinstance(own := columns[node.value], Factor):
        fitted = model.meanings[node.value].levels
        if own.origin != "logical" and (unseen := [level for level in own.used_levels() if level not in fitted]):
            raise DataError(f"{node.value} has the values {listed(map(repr, unseen))}, which no fitted row had.")
    conformed = table.with_columns(columns, table.index) if model.meanings else table
    scope = Scope(conformed, model.functions, model.learned, fitting=False)
    return Variables(Specification("", **weights), {"formula": Formula(node, (), {}, True, ())}, scope)


@np.errstate(all="ignore")
def scores(family: Family, parts: Sequence[Predicted]) -> dict[str, float]:
    response, counts, eta, offset, unpredicted = rows = _joined(parts)
    if not len(counts):
        raise DataError("No row has both a response and a prediction, so there is nothing to score.")
    if unpredicted:
        warn(
            f"The scores leave out {counted(unpredicted, 'row')} without a prediction, for a missing value, a level "
            "that the fit did not have, or a mean that it does not determine."
        )
    weights = counts * family.trial_weights(response)
    total, y, mean, found = weights.sum(), response.y, family.mean(eta), dict.fromkeys(_NAMES, np.nan)
    found["deviance"] = float(counts @ family.deviance(response, eta) / total)
    if family.levels:
        errors = mean - (y[:, None] == np.arange(len(family.levels)))
        return found | {"brier": float(weights @ (errors**2).sum(axis=1) / total)}
    found["calibration_slope"] = _calibration_slope(family, rows)
    if response.event is not None and not np.all(response.event):  # a censored time is not the time itself
        return found
    exposure = np.exp(offset) if family.link.effect == "ratio" else 1.0
    rates = np.exp(np.round(np.log(mean) - offset, 12)) if np.ndim(exposure) and offset.any() else mean
    sizes, amounts = weights * exposure, weights * y
    found |= {
        "rmse": float(np.sqrt(weights @ (y - mean) ** 2 / total)),
        "mae": float(weights @ np.abs(y - mean) / total),
        "observed_over_expected": float(amounts.sum() / (weights @ mean)),
        "gini": float(_lorenz_area(rates, sizes, amounts) / _lorenz_area(y / exposure, sizes, amounts)),
    }
    return found | ({"auc": (found["gini"] + 1) / 2, "brier": found["rmse"] ** 2} if family.classes else {})


def _lorenz_area(ranking: Array, sizes: Array, amounts: Array) -> Any:
    """Proportional to that between the diagonal and the curve of the amounts against the sizes. Ties share a rank."""
    codes = np.unique(ranking, return_inverse=True)[1]
    tied = np.bincount(codes, sizes)
    return np.bincount(codes, amounts) @ ((np.cumsum(tied) - tied / 2) / tied.sum() - 0.5)


def _calibration_slope(family: Family, rows: Predicted) -> float:
    """The slope of a refit on the linear predictor, with the offset and any other predictors held."""
    n, linear = len(rows.counts), rows.eta[0] - rows.offset
    if not np.isfinite(linear).all() or np.ptp(linear) <= 1e-12 * np.abs(linear).max():
        return np.nan
    designs = from_matrix(linear[:, None], intercept=True), *[Design(n, 0)] * (len(rows.eta) - 1)
    block = Block(designs, (rows.offset, *rows.eta[1:]), rows.response, rows.counts)
    try:
        return float(estimate(Problem(RowsInMemory(block), family), np.array([0.0, 1.0])).coefficients[1])
    except ConvergenceError:
        return np.nan
