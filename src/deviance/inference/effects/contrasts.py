"""What a model means: contrasts between marginal means, and average marginal effects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deviance.arrays import Array, PerRow, per_row, pick
from deviance.data.columns import Column
from deviance.data.levels import label
from deviance.design.covariance import Covariance
from deviance.errors import DataError, NotDefinedError, require_choice, suggestion
from deviance.estimation.rows import Block
from deviance.families.links import IDENTITY, LOG, LOGIT, UNIT
from deviance.families.response import Response
from deviance.families.stages import Eta
from deviance.inference import wald
from deviance.inference.effects.grid import Grid, Variables, evaluated, reference_grid, shown
from deviance.inference.effects.multiplicity import ADJUSTMENTS, adjusted
from deviance.inference.fitted import Fitted
from deviance.inference.prediction.predictions import Predictions
from deviance.inference.progress import tracked
from deviance.variance.delta import mean_slopes

MAX_CONTRASTS = 20_000
_CHUNK = 50_000
_MEASURES = {"difference": IDENTITY, "ratio": LOG, "odds_ratio": LOGIT}


@dataclass(frozen=True)
class Effects:
    """Rows of `estimate`, `se`, `statistic`, `pvalue`, `lower` and `upper`."""

    index: pd.Index
    values: Array
    notes: list[str]


def _standard_errors(covariance: Covariance, gradients: Array) -> Array:
    return np.sqrt(covariance.of_combinations(gradients))


def _index(keys: list[tuple[Any, ...]], names: list[Any]) -> pd.Index:
    index = pd.MultiIndex.from_tuples(keys, names=names)
    return index.get_level_values(0) if len(names) == 1 else index


def _categories(fitted: Fitted, count: int) -> list[tuple[str, ...]]:
    """What tells apart the `count` columns of a prediction, if it has several."""
    levels = fitted.family.levels or ()
    return [(level,) for level in levels[-count:]] if count > 1 else [()]


# Contrasts


def contrasts(
    fitted: Fitted,
    names: Sequence[str],
    by: Sequence[str],
    at: Mapping[str, Any] | None,
    *,
    adjust: str,
    control: Any,
    scale: str,
    measure: str | None,
    level: float,
) -> Effects:
    """Between the combinations of `names`, within each combination of `by`. Each of those is adjusted by itself."""
    require_choice("adjust", adjust, ADJUSTMENTS)
    measure = _measure(fitted, scale, measure)
    grid = reference_grid(fitted, [*names, *by], at)
    keys = [key if isinstance(key, tuple) else (key,) for key in grid.index]
    groups = [" ".join(map(label, group)) for group in dict.fromkeys(key[: len(names)] for key in keys)]
    first, second = _pairs(groups, control, names).T
    values, gradients = _linearized(fitted, grid, scale, measure)
    sign, rows, tables = " - " if measure == "difference" else " / ", [], []
    for start in range(0, len(keys), len(groups)):
        for c, category in enumerate(_categories(fitted, values.shape[1])):
            a, b = start + first, start + second
            with np.errstate(all="ignore"):
                estimates = values[a, c] - values[b, c]
                se = _standard_errors(fitted.covariance, weights := gradients[a, c] - gradients[b, c])
                pvalues, reach = adjusted(estimates / se, fitted.df_of(weights), level, adjust, len(groups))
                table = np.column_stack(
                    [estimates, se, estimates / se, pvalues, estimates - reach * se, estimates + reach * se]
                )
                if measure != "difference":
                    table[:, [0, 4, 5]] = np.exp(table[:, [0, 4, 5]])
                    table[:, 1] *= table[:, 0]
            tables.append(table)
            within = (*keys[start][len(names) :], *category)
            rows += [(groups[i] + sign + groups[j], *within) for i, j in zip(first, second, strict=True)]
    index = _index(
        rows, ["contrast", *grid.index.names[len(names) :], *[fitted.model.response] * (values.shape[1] > 1)]
    )
    what = "Differences on the link scale." if scale == "link" else f"{measure.replace('_', ' ').capitalize()}s."
    how = {
        "tukey": f"P-values and intervals are adjusted by Tukey's method for all pairs among {len(groups)} groups.",
        "holm": "P-values are adjusted by Holm's method, and intervals by Bonferroni's.",
        "none": "P-values and intervals are not adjusted for the number of comparisons.",
    }
    return Effects(index, np.vstack(tables), [what, *grid.notes, *[how[adjust]] * (len(groups) > 2)])


def _measure(fitted: Fitted, scale: str, measure: str | None) -> str:
    family = fitted.family
    require_choice("scale", scale, ("response", "link"))
    require_choice("measure", measure, (None, *_MEASURES))
    if scale == "link" and measure not in (None, "difference"):
        raise NotDefinedError(f'On the link scale there are only differences. For a {measure}, use scale="response".')
    if measure == "odds_ratio" and not (family.levels or family.means == UNIT):
        raise NotDefinedError(f'The mean of a {family.title} model is no probability, so it has no odds. Use "ratio".')
    natural = family.link.effect if scale == "response" and family.link.effect != "difference" else None
    return measure or natural or "difference"


def _pairs(groups: list[str], control: Any, names: Sequence[str]) -> Any:
    if len(groups) < 2:
        raise NotDefinedError(f"A contrast needs two values or more of {' and '.join(names) or 'a variable'}.")
    if control is None:
        if len(groups) * (len(groups) - 1) / 2 > MAX_CONTRASTS:
            raise DataError(f"{len(groups):,} groups have over {MAX_CONTRASTS:,} pairs. Use control=, or at=.")
        return np.array(list(combinations(range(len(groups)), 2)))
    name = " ".join(map(label, control if isinstance(control, tuple | list) else [control]))
    if name not in groups:
        raise DataError(f"The control {control!r} is not one of the groups. {suggestion(name, groups, 'groups')}")
    return np.array([(i, groups.index(name)) for i, group in enumerate(groups) if group != name])


def _linearized(fitted: Fitted, grid: Grid, scale: str, measure: str) -> tuple[Array, Array]:
    """The grid's values (rows, categories) on the scale on which they are subtracted, and their gradients."""
    predictions, block = Predictions(fitted.model, fitted.estimate), grid.block
    function = predictions.link if scale == "link" else predictions.mean
    values = predictions.evaluate(grid.target, function, on_link_scale=scale == "link").reshape(block.n, -1)
    gradients = np.zeros((*values.shape, len(fitted.model.names)))
    with np.errstate(all="ignore"):
        if scale == "link":
            slopes = {k: np.tile(unit, (block.n, 1)) for k, unit in enumerate(np.eye(values.shape[1]))}
            is_at_limit = np.isinf(values)
        else:
            low, high = UNIT if fitted.family.levels else fitted.family.means
            is_at_limit, link = (values <= low) | (values >= high), _MEASURES[measure]
            values = link(values)
            slopes = {
                k: per_row(slope, block.n).reshape(block.n, -1) / link.mean(values).slope
                for k, slope in mean_slopes(fitted.family, predictions.eta(block)).items()
            }
        for k, slope in slopes.items():
            gradients[..., fitted.model.slices[k]] = slope[..., None] * block.designs[k].array()[:, None]
    gradients[is_at_limit] = np.nan
    return values, gradients


# Average marginal effects


class _Change(NamedTuple):
    """A variable is set to `to` and to `start` in every row. The difference of the means is divided by `per`."""

    label: str
    name: str
    to: Column
    start: Column
    per: PerRow = 1.0


def marginal_effects(fitted: Fitted, names: Sequence[str] | None = None, level: float = 0.95) -> Effects:
    """The slope of the mean by each numeric variable, and its change from each factor's first level.

    Both are averaged over the fitted rows. A variable of only 0 and 1 counts as a factor.
    """
    variables = Variables(fitted)
    chosen = variables.names if names is None else [variables.resolved(name) for name in names]
    stepped = {name for name in chosen if _is_stepped(variables, name)}
    changes = [change for name in chosen if name not in stepped for change in _changes(variables, name)]
    averager, count = _Averager(fitted, variables), len(fitted.family.levels or [0])
    found = np.array(tracked(averager.effect, changes, "Marginal effects", fitted.cases.rows.n))
    found = found.reshape(len(changes) * count, 1 + len(fitted.model.names))
    estimates, se = found[:, 0], _standard_errors(fitted.covariance, found[:, 1:])
    with np.errstate(all="ignore"):
        statistics = estimates / se
    pvalues, reach = wald.two_sided(statistics, df := fitted.df_of(found[:, 1:])), wald.cutoff(level, df)
    table = np.column_stack([estimates, se, statistics, pvalues, estimates - reach * se, estimates + reach * se])
    keys = [(change.label, *category) for change in changes for category in _categories(fitted, count)]
    notes = [f"{name} is left out: the formula cuts it into steps, which have no slope." for name in sorted(stepped)]
    notes += ["Random effects are at zero, as in a typical group."] * bool(fitted.model.groups)
    if np.isnan(estimates).any():
        notes.append("An effect is NaN where it depends on coefficients that are aliased or have no finite estimate.")
    return Effects(_index(keys, ["variable", *[fitted.model.response] * (count > 1)]), table, notes)


def _is_stepped(variables: Variables, name: str) -> bool:
    shapes = variables.model.shapes
    is_cut = any(shapes[text].is_factor and name in node.names() for text, node in variables.nodes.items())
    return is_cut and not variables.is_factor(name) and not _is_binary(variables.column(name))


def _is_binary(column: Any) -> bool:
    return bool(((column == 0) | (column == 1)).all())


def _changes(variables: Variables, name: str) -> Iterator[_Change]:
    column: Any = variables.column(name)
    if variables.is_factor(name):
        levels = variables.distinct(name)
        for j, level in enumerate(shown(levels)[1:], start=1):
            yield _Change(f"{name}[{label(level)}]", name, levels[j : j + 1], levels[:1])
    elif _is_binary(column):
        yield _Change(name, name, np.ones(1), np.zeros(1))
    else:
        step = np.full(len(column), 1e-5 * (column.std() or abs(column[0])))
        is_transformed = any(node.kind != "name" and name in node.names() for node in variables.nodes.values())
        if is_transformed and column.min() > 0:  # a logarithm bends ever faster towards zero
            step = np.minimum(step, 1e-3 * column)
        above, below = column + step, column - step
        yield _Change(name, name, above, below, above - below)


class _Averager:
    def __init__(self, fitted: Fitted, variables: Variables) -> None:
        self.model, self.predictions = fitted.model, Predictions(fitted.model, fitted.estimate)
        self.nodes, rows = list(variables.nodes.values()), fitted.solution.source
        self.columns = {name: variables.column(name) for name in variables.names}
        self.shares = variables.frequencies / fitted.cases.nobs
        self.offsets = [
            None if offset is None else rows.collect(lambda block, k=k: block.offsets[k])  # type: ignore[misc]
            for k, offset in enumerate(rows.pool.offsets)
        ]

    def effect(self, change: _Change) -> Array:
        """For each category, the effect and then its gradient."""
        total: Any = 0.0
        for start in range(0, len(self.shares), _CHUNK):
            rows = slice(start, start + _CHUNK)
            weights = self.shares[rows] / pick(change.per, rows)
            try:
                to, base = (self._block(change.name, values, rows) for values in (change.to, change.start))
            except DataError as fault:
                raise NotDefinedError(
                    f"{change.name} has no marginal effect, since the formula fails just beside its values: {fault} "
                    "Name the other variables, or use contrasts() with at=."
                ) from None
            (mean_to, gradient_to), (mean_base, gradient_base) = (self._means(b, weights) for b in (to, base))
            total = total + np.column_stack([weights @ (mean_to - mean_base), gradient_to - gradient_base])
        return np.asarray(total)

    def _block(self, name: str, values: Column, rows: slice) -> Block:
        n = len(self.shares[rows])
        columns = {other: column[rows] for other, column in self.columns.items()}
        columns[name] = values[np.zeros(n, dtype=int)] if len(values) == 1 else values[rows]
        designs = self.model.designs(evaluated(self.model, columns, n, self.nodes))
        return Block(designs, tuple(pick(offset, rows) for offset in self.offsets), Response(None))

    def _means(self, block: Block, weights: Array) -> tuple[Array, Array]:
        """Each row's mean, NaN where the data do not determine it, and the gradient of their weighted sum."""
        eta: Eta = self.predictions.eta(block)
        means = self.predictions.mean(block, eta).reshape(block.n, -1)
        gradient = np.zeros((means.shape[1], len(self.model.names)))
        for k, slopes in mean_slopes(self.model.family, eta).items():
            for c, slope in enumerate(per_row(slopes, block.n).reshape(block.n, -1).T):
                gradient[c, self.model.slices[k]] = block.designs[k].transposed_times(weights * slope)
        is_unknown = self.predictions.undetermined(block, eta)
        return np.where(is_unknown[:, None], np.nan, means), gradient + (np.nan if is_unknown.any() else 0.0)
