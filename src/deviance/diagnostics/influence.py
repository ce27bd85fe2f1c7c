"""Single rows that the model cannot account for, and that change the answer."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import Array, Integers, per_row
from deviance.diagnostics.evidence import Evidence
from deviance.diagnostics.verdicts import ALPHA, Check
from deviance.errors import NotDefinedError
from deviance.estimation.rows import Block
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted
from deviance.inference.prediction.influence import cook
from deviance.variance.leverage import hat, unexplained

NAME, TEST = "influence", "Bonferroni outlier test, and Cook's distance"
SUSPECTS = 12
MOST_WORK = 2e9  # rows times squared columns
LEAST_SHIFT = 0.7  # standard errors
LEAST_SHARE = 0.04  # of the deviance


def check_influence(evidence: Evidence) -> tuple[Check, list[int]]:
    """The check, and the positions in the table of the rows that it flags."""
    fitted = evidence.fitted
    rows, z, shares, distances = _suspects(evidence).T
    if not len(rows):
        return Check(NAME, "not checked", "Each row is fitted exactly."), []
    single = 2 * special.stdtr(min(fitted.df_residual - 1, 1e9), -z)
    adjusted, shifts = np.minimum(single * fitted.cases.nobs, 1), np.sqrt(distances * fitted.rank)
    is_outlier = (adjusted < ALPHA) & ((shifts > LEAST_SHIFT) | (shares > LEAST_SHARE))
    is_fault = is_outlier | ((distances > 1) & (single < ALPHA))
    size, pvalue = float(shifts.max()), float(adjusted.min())
    if not is_fault.any():
        finding = "No row is both far from the model and able to change the conclusions."
        return Check(NAME, "pass", finding, size=size, pvalue=pvalue, test=TEST), []

    faulty = np.sort(rows[is_fault].astype(int))
    shift, share = shifts[is_fault].max(), min(shares[is_fault].sum(), 1)
    positions = fitted.cases.in_table(faulty).tolist()
    names, is_one = fitted.cases.table.row_names(positions), len(faulty) == 1
    check = Check(
        NAME,
        "flag",
        f"{'Row' if is_one else 'Rows'} {names} {'lies' if is_one else 'lie'} far from the model, and "
        f"{'holds' if is_one else 'hold'} {share:.0%} of the deviance.",
        f"Leaving {'it' if is_one else 'one'} out moves the estimates by up to {shift:.1f} standard errors"
        + (", and changes the standard errors." if share > LEAST_SHARE else "."),
        "Look for a recording error. If there is none, report the fit both with and without.",
        f"fit.without({positions})",
        float(shift),
        pvalue,
        TEST,
    )
    return check, positions


def is_screened(fitted: Fitted) -> bool:
    """Whether the leverages of all rows would cost several fits, so that only ill-fitting rows get theirs."""
    return fitted.cases.rows.n * len(fitted.model.names) * len(fitted.cases.rows.layout.core) > MOST_WORK


def _largest(values: Array, count: int) -> Integers:
    return np.argpartition(-values, min(count, len(values) - 1))[:count]


def _screened(block: Block, deviances: Array, screens: bool) -> tuple[Integers, Block]:
    if not screens:
        return np.arange(block.n), block
    rows = np.sort(_largest(deviances, max(block.n // 20, SUSPECTS)))
    return rows, block.rows(rows)


def screened_distances(fitted: Fitted) -> Array:
    """Cook's distance of each row, or zero where the row was passed over."""
    solution, distance, screens = fitted.solution, cook(fitted), is_screened(fitted)

    def distances(block: Block, eta: Eta) -> Array:
        rows, some = _screened(block, solution.family.deviance(block.response, eta), screens)
        found = np.zeros(block.n)
        found[rows] = np.nan_to_num(distance(some, solution.eta(some)))
        return found

    return solution.collect(distances)


def _suspects(evidence: Evidence) -> Array:
    """For the rows that fit worst: the position, a normal score, the share of the deviance, and Cook's distance."""
    fitted, family = evidence.fitted, evidence.family
    solution, screens = fitted.solution, is_screened(fitted)
    leverages = hat(solution.problem, solution.estimate)

    def worst(block: Block) -> tuple[int, Any, Array, Array, Block, float]:
        deviances = family.deviance(block.response, solution.eta(block)) / family.repeats(block.response)
        rows, some = _screened(block, deviances, screens)
        kept = unexplained(fitted.family, per_row(leverages(some, solution.eta(some)), some.n))
        misfits = np.nan_to_num(deviances[rows] / kept)
        top = _largest(misfits, SUSPECTS)
        return block.n, rows[top], misfits[top], kept[top], some.rows(top), block.total(deviances)

    blocks = list(solution.rows.each(worst))
    least = max(np.sort(np.concatenate([found[2] for found in blocks]))[-SUSPECTS:][0], 1e-300)
    deviance, distance = sum(found[-1] for found in blocks), cook(fitted)
    start, suspects = 0, [np.zeros((0, 4))]
    for n, top, misfits, kept, block, _ in blocks:
        if (chosen := misfits >= least).any():
            z = _normal_scores(
                evidence, block, misfits * kept, np.maximum(deviance - misfits, 1e-15 * deviance), deviance
            )
            distances = np.nan_to_num(distance(block, solution.eta(block)))
            suspects.append(np.column_stack([start + top, z / np.sqrt(kept), misfits / deviance, distances])[chosen])
        start += n
    return np.concatenate(suspects)


def _normal_scores(evidence: Evidence, block: Block, deviances: Array, others: Array, whole: float) -> Array:
    """How far each row is in a tail of its own distribution, given the spread of the other rows."""
    fitted, family, df = evidence.fitted, evidence.family, evidence.fitted.df_residual - 1
    if family.classes:
        return np.asarray(-special.ndtri_exp(-deviances / 2 - np.log(2)))
    phi = family.dispersion or evidence.phi * others / whole * fitted.cases.nobs / df
    excess = np.maximum(others / (df * phi), 1) if family.dispersion else 1.0
    try:
        below, upto = family.cdf_range(block.response, evidence.solution.eta(block), phi)  # type: ignore[arg-type]
    except NotDefinedError:
        return np.asarray(np.sqrt(deviances / np.maximum(others / df, fitted.dispersion * others / whole)))
    tail = np.minimum(np.minimum(upto, 1 - below), 0.5)
    z = np.where(tail > 1e-14, -special.ndtri(tail), np.maximum(np.sqrt(deviances / phi), 7.6))
    return np.asarray(z / np.sqrt(excess))
