"""Whether residuals are alike within groups, or from one time to the next."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from deviance.arrays import Array, Integers
from deviance.data.columns import Factor, missing_in
from deviance.diagnostics.verdicts import ALPHA, Check, update
from deviance.errors import DataError, FormulaError, counted
from deviance.estimation.rows import Block
from deviance.families.stages import Eta
from deviance.formula.syntax import quoted
from deviance.inference.fitted import Fitted
from deviance.variance.leverage import row_scores

NAME = "independence"
LEAST_DESIGN_EFFECT = 1.25
LEAST_CORRELATION = 0.1
FEWEST_CLUSTERS = 15  # with fewer, clustered errors are themselves too small
_CONSEQUENCE = "The rows hold less information than their number suggests, so p-values may be too small."


def codes_of(fitted: Fitted, name: str, argument: str) -> Integers:
    """Each fitted row's rank among the distinct values of a column."""
    if not isinstance(name, str):
        raise FormulaError(f"{argument}= takes the name of a column, not {type(name).__name__}.")
    column = fitted.cases.column(name)
    if (missing := missing_in(column)).any():
        raise DataError(f"The {argument} {name} is missing in {counted(missing.sum(), 'fitted row')}. Fill it in.")
    if argument == "time" and isinstance(column, Factor) and column.origin == "text":
        raise DataError(f"The time {name} is text, which has no order. Convert it to dates or numbers.")
    return np.asarray(pd.factorize(column.codes if isinstance(column, Factor) else column, sort=True)[0])


def check_independence(fitted: Fitted, group: str | None, time: str | None) -> Check:
    if group is None and time is None:
        return Check(NAME, "not checked", "Give group= or time= if rows share a subject or site, or form a series.")
    rows = _Residuals(fitted)
    groups = None if group is None else codes_of(fitted, group, "group")
    checks = [] if group is None or groups is None else [rows.within(group, groups)]
    if time is not None:
        checks.append(rows.along(time, group, groups))
    flags = [check for check in checks if check.is_flag and check.pvalue < ALPHA / len(checks)]
    made = [check for check in checks if check.verdict != "not checked"]
    if flags or not made:
        return (flags or checks)[0]
    return replace(made[0], verdict="pass", finding=" ".join(check.finding for check in made), remedy=None)


def _sums(codes: Integers, values: Array, counts: Array) -> Array:
    return np.column_stack([np.bincount(codes, counts * column) for column in values.T])


def design_effects(values: Array, groups: Integers, counts: Array) -> tuple[Array, Array]:
    """For each column, the squares of the groups' sums over what random signs would give; and the p-value."""
    squares = _sums(groups, values**2, counts)
    total = squares.sum(axis=0)
    effects = (_sums(groups, values, counts) ** 2).sum(axis=0) / total
    df = total**2 / ((squares**2).sum(axis=0) - counts @ values**4)
    return effects, special.chdtrc(df, df * effects)


class _Residuals:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, family = fitted, fitted.family

        def residuals(block: Block, eta: Eta) -> Array:
            if not family.levels and block.response.event is None:
                return family.pearson_residuals(block.response, eta)[:, None]
            scores = zip(row_scores(fitted.family, block, eta), fitted.model.codings, strict=True)
            return np.column_stack([score for score, coding in scores if coding is fitted.model.main])

        rows = fitted.solution.rows
        self.counts = rows.collect(lambda block: block.counts)
        values = fitted.solution.collect(residuals)
        self.values = values - self.counts @ values / self.counts.sum()  # a column for each predictor
        self.clusters = rows.collect(lambda block: block.clusters) if fitted.cases.n_clusters else None

    def within(self, name: str, groups: Integers) -> Check:
        sizes = np.bincount(groups, self.counts)
        if len(sizes) < 2 or sizes.max() < 2:
            return Check(NAME, "not checked", f"It takes two groups, and a group of two rows, to test {name}.")
        effects, pvalues = design_effects(self.values, groups, self.counts)
        effect, pvalue = float(effects[pvalues.argmin()]), min(float(pvalues.min()) * len(pvalues), 1)
        correlation = (effect - 1) / (sizes @ sizes / sizes.sum() - 1)
        finding = f"Residuals within each {name} have a correlation of {correlation:.2f}."
        check = Check(NAME, "pass", finding, size=correlation, pvalue=pvalue, test="correlation within groups")
        if not (pvalue < ALPHA and effect > LEAST_DESIGN_EFFECT):
            return check
        order = np.argsort(groups, kind="stable")
        is_pair = np.diff(groups[order]) == 0
        if self._is_clustered(order[:-1][is_pair], order[1:][is_pair]):
            return replace(check, finding=f"{finding} The clustered errors allow for that.")
        advice, remedy = self._for_groups(name)
        return replace(
            check,
            verdict="flag",
            finding=f"{finding} The variance of a mean is {effect:,.1f} times that of independent rows.",
            consequence=_CONSEQUENCE,
            advice=advice,
            remedy=remedy,
            explains=("dispersion", "zeros", "distribution"),
        )

    def _for_groups(self, name: str) -> tuple[str, str]:
        """A coefficient for each group is no remedy: it would hide the error of whatever is given to whole groups."""
        family, specification = self.fitted.family, self.fitted.specification
        if self.fitted.model.smooths:
            return "Give the groups a random effect.", update(f'. ~ . + s(factor({quoted(name)}), bs = "re")')
        if not (family.has_likelihood and family.offers_random_effects) or specification.method == "firth":
            return "Cluster the standard errors.", update(cluster=name)
        plain = {"cov": "model", "cluster": None} if specification.is_robust else {}
        return "Give the groups a random effect.", update(f". ~ . + (1 | {quoted(name)})", **plain)

    def along(self, name: str, group: str | None, groups: Integers | None) -> Check:
        """The correlation of neighbours in time. Rows of one time are pooled, so that their order does not count."""
        times = codes_of(self.fitted, name, "time")
        span = times.max() + 1
        keys, first, cells = np.unique(times if groups is None else groups * span + times, True, True)
        series = _sums(cells, self.values, self.counts) / np.sqrt(np.bincount(cells, self.counts))[:, None]
        at = np.flatnonzero(np.diff(keys // span) == 0)
        if len(at) < 8:
            return Check(NAME, "not checked", f"There are too few successive values of {name} to test.")
        products = series[at] * series[at + 1]
        z = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0))
        k = int(z.argmax())
        correlation = float(products[:, k].mean() / np.mean(series[:, k] ** 2))
        pvalue = min(float(special.ndtr(-z[k])) * len(z), 1)
        finding = f"Residuals at successive values of {name} have a correlation of {correlation:.2f}."
        check = Check(NAME, "pass", finding, size=correlation, pvalue=pvalue, test="correlation at lag 1")
        if not (pvalue < ALPHA and correlation > LEAST_CORRELATION):
            return check
        if self._is_clustered(first[at], first[at + 1]):
            return replace(check, finding=f"{finding} The clustered errors allow for that.")
        if self.fitted.model.groups:
            advice = f"Let {name} have a curve or a random slope, if the groups follow paths of their own."
            return replace(check, verdict="flag", consequence=_CONSEQUENCE, advice=advice)
        if self.fitted.model.smooths:
            advice = f'Add s({name}), or raise its k. For errors that allow for the rest, use ns() and cov="HAC".'
            return replace(check, verdict="flag", consequence=_CONSEQUENCE, advice=advice)
        is_panel = groups is not None and groups.max() + 1 >= FEWEST_CLUSTERS
        stretches = int(max(min(np.sqrt(span), span / 8), 2))
        column = (
            quoted(name) if isinstance(self.fitted.cases.column(name), np.ndarray) else f"as.numeric({quoted(name)})"
        )
        return replace(
            check,
            verdict="flag",
            consequence=_CONSEQUENCE,
            advice=f"Cluster the standard errors by {group if is_panel else 'stretches of time'}.",
            remedy=update(cluster=group if is_panel else f"cut({column}, {stretches})"),
            explains=("dispersion", "zeros", "distribution"),
        )

    def _is_clustered(self, rows: Integers, neighbours: Integers) -> bool:
        """Whether nearly all of these pairs share a cluster."""
        return self.clusters is not None and bool(
            (self.clusters[rows] == self.clusters[neighbours]).sum() >= 0.85 * len(rows)
        )
