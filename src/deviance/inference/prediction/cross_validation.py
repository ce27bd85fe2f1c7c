"""Predictions of each fold of the rows from a fit to the others."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from deviance.arrays import Integers
from deviance.data.columns import as_factor
from deviance.data.table import Table
from deviance.errors import DataError, DevianceError, FormulaError
from deviance.inference.fitted import Fitted, fit_model
from deviance.inference.prediction.scores import Predicted, of_new_rows
from deviance.inference.prediction.simulation import seeded
from deviance.inference.progress import tracked
from deviance.model.specification import ROW_ARGUMENTS

MAX_FOLDS = 10_000


def out_of_fold(fitted: Fitted, folds: int | str, group: str | None, seed: Any) -> list[Predicted]:
    fitted.cases.checksums.verify()
    codes, model = _folds(fitted, folds, group, seed), fitted.model
    plain = {"cov": "model", "cluster": None, "strata": None, "time": None, "lags": None}
    specification = fitted.specification.updated(formula=model.main.formula, **plain)
    for name in ROW_ARGUMENTS:
        if not isinstance(getattr(specification, name), str | int | float | None):
            raise DataError(f"{name}= was an array, which cannot be split into folds. Make it a column and name it.")
    names = dict.fromkeys([*model.meanings, *model.columns, model.response])
    columns = {name: fitted.cases.column(name) for name in names if name in fitted.cases.table}

    def table(rows: Integers) -> Table:
        return Table({name: column[rows] for name, column in columns.items()}, list(columns), len(rows))

    def predicted(fold: int) -> Predicted:
        try:
            trained = fit_model(specification, table(np.flatnonzero(codes != fold)))
            return of_new_rows(trained, table(np.flatnonzero(codes == fold)), unknown="missing")
        except DevianceError as fault:
            raise type(fault)(f"With fold {fold + 1} left out: {fault}") from None

    return tracked(predicted, range(int(codes.max()) + 1), "Cross-validation", len(codes))


def _folds(fitted: Fitted, folds: int | str, group: str | None, seed: Any) -> Integers:
    if isinstance(folds, str):
        if group is not None:
            raise FormulaError("folds= names the column of the folds, so group= has nothing to decide.")
        units = _codes(fitted, folds)
        count = int(units.max()) + 1
    elif isinstance(folds, Integral) and not isinstance(folds, bool):
        units, count = np.arange(fitted.cases.rows.n) if group is None else _codes(fitted, group), int(folds)
    else:
        raise FormulaError(f"folds= is their number or the name of a column, not {folds!r}.")
    most = min(int(units.max()) + 1, MAX_FOLDS)
    if not 2 <= count <= most:
        raise DataError(f"Cross-validation needs 2 folds or more, and here at most {most:,}, but there are {count:,}.")
    return units if isinstance(folds, str) else np.asarray((seeded(seed).permutation(units.max() + 1) % count)[units])


def _codes(fitted: Fitted, name: str) -> Integers:
    factor = as_factor(fitted.cases.column(name))
    if (factor.codes < 0).any():
        raise DataError(f"{name} is missing in some fitted rows, so they have no fold.")
    return factor.recoded(factor.used_levels()).codes.astype(np.intp)
