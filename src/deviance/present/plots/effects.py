"""The data with the fitted mean and its band, along one variable and by group."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deviance.arrays import pick
from deviance.data.levels import label
from deviance.diagnostics.evidence import SEED
from deviance.errors import FormulaError, NotDefinedError
from deviance.inference.effects.linearized import Estimated
from deviance.inference.effects.means import Question, means
from deviance.inference.effects.standardized import places
from deviance.inference.effects.variables import Variables, like
from deviance.inference.fitted import Fitted
from deviance.present.plots import style
from deviance.present.plots.residuals import Shown, bin_count, binned
from deviance.present.sentences import mean_name, response_name

MOST_PANELS = 6
MOST_GROUPS = 4  # unless the user chooses the grouping
MOST_LEVELS = 30


def effects_figure(
    fitted: Fitted, name: str | None = None, by: str | None = None, level: float = 0.95, ax: Any = None
) -> tuple[Figure, str]:
    """A panel for each variable, or for the one named; with the caption."""
    variables = Variables(fitted.model, fitted.cases, fitted.solution.source)
    by = None if by is None else variables.resolved(by)
    if by is not None and fitted.family.levels:
        raise FormulaError("Each level of the response has its own curve, which leaves no room for by=. Use means().")
    candidates = [other for other in variables.names if other != by]
    names = [variables.resolved(name)] if name is not None else _default_names(variables, candidates)
    if not names:
        raise NotDefinedError("The model has no predictor to plot the response against.")
    if ax is not None and len(names) > 1:
        raise FormulaError(f"ax= takes one panel. Choose its variable, as in plot_effects({names[0]!r}, ax=ax).")
    with np.errstate(all="ignore"):
        rows = Shown(fitted)
        panels = [_Panel(rows, variables, name, by or _default_group(variables, name), level) for name in names]
        if len(panels) == 1:
            figure, ax = style.panel(ax)
            axes = [ax]
        else:
            figure, axes = style.panels(len(panels), size=(4.6, 3.3))
        for panel, ax in zip(panels, axes, strict=True):
            panel.draw(ax)
    data = "observed averages" if _is_binned(rows) else "the data"
    if len(panels) > 1:
        style.footnote(figure, f"Faint marks are {data}, not adjusted for the other predictors. {rows.note}")
    elif rows.note:
        style.remark(ax, " ".join([*panels[0].notes, rows.note]))
    caption = (
        f"The fitted {'chance' if fitted.family.levels or fitted.family.has_trials else 'mean'} with its {level:.0%} "
        f"confidence interval, beside {data}."
    )
    rest = len(candidates) - len(names) if name is None else 0
    return figure, caption + f" Of {len(candidates):,} variables, {len(names)} are shown." * bool(rest)


def _default_names(variables: Variables, names: list[str]) -> list[str]:
    def is_legible(name: str) -> bool:
        return not variables.is_factor(name) or len(variables.groups(name).labels) <= MOST_LEVELS

    return [name for name in names[: 3 * MOST_PANELS] if is_legible(name)][:MOST_PANELS]


def _is_grouping(variables: Variables, name: str) -> bool:
    return variables.is_factor(name) or (
        (groups := variables.summary(name).groups) is not None
        and not groups.labels[MOST_LEVELS if variables.summary(name).role == "step" else 2 :]
    )


def _default_group(variables: Variables, name: str) -> str | None:
    """A small factor that interacts with the variable; for a numeric one, failing that, the first small factor."""
    if variables.model.family.levels:
        return None
    terms = [variables.read_by(*map(variables.nodes.__getitem__, term)) for term in variables.model.main.formula.terms]
    partners = [other for term in terms if name in term for other in term]
    for other in partners + ([] if _is_grouping(variables, name) else variables.names[:20]):
        if other != name and _is_grouping(variables, other) and len(variables.groups(other).labels) <= MOST_GROUPS:
            return other
    return None


def _is_binned(rows: Shown) -> bool:
    """Single outcomes, and rare events, show their pattern only in averages."""
    return bool(rows.family.classes) or (rows.n > 200 and np.mean(rows.response.y == 0) > 0.6)


class _Panel:
    def __init__(self, rows: Shown, variables: Variables, name: str, by: str | None, level: float) -> None:
        self.rows, self.name, self.by, fitted = rows, name, by, rows.fitted
        column = rows.evidence.column(name)[rows.rows]
        self.ticks = variables.groups(name) if _is_grouping(variables, name) else None
        self.x = np.asarray(column) if self.ticks is None else places(variables, name, column, self.ticks)
        self.grid_x: Any = (
            np.linspace(self.x.min(), self.x.max(), 80)
            if self.ticks is None
            else np.arange(0.0, len(self.ticks.labels))
        )
        at: dict[str, Any] = {name: like(column, self.grid_x)} if self.ticks is None else {}
        self.labels, self.groups = list(fitted.family.levels or ()), np.zeros(rows.n)
        if by is not None:
            self.labels, self.groups = self._grouped(variables, by, at)
        question = Question(Estimated(fitted, variables), [name], [by] if by else [], at, carries_back=False)
        found, self.notes = means(question, level).columns, question.scenario.notes
        bands = np.column_stack([found[heading] for heading in ("estimate", "se", "lower", "upper")])
        is_by_level, points = bool(fitted.family.levels), len(self.grid_x)
        self.bands = bands.reshape(points, -1, 4).transpose(1, 0, 2) if is_by_level else bands.reshape(-1, points, 4)
        offset = pick(rows.evidence.offset, rows.rows)
        self.is_rate = offset is not None and question.scenario.log_exposure is not None
        self.exposure = np.exp(offset) if self.is_rate else np.ones(rows.n)
        self.y = rows.response.y / self.exposure

    def _grouped(self, variables: Variables, by: str, at: dict[str, Any]) -> tuple[list[str], Any]:
        """A numeric variable is shown at three typical values, each with the rows that are nearest to it."""
        column = self.rows.evidence.column(by)[self.rows.rows]
        if _is_grouping(variables, by):
            values = variables.groups(by)
            if len(values.labels) > len(style.COLOURS):
                raise FormulaError(
                    f"{by} has {len(values.labels):,} levels, and at most {len(style.COLOURS)} can be told apart."
                )
            return [label(value) for value in values.labels], places(variables, by, column, values)
        at[by] = like(column, np.unique(np.quantile(np.asarray(column), [1 / 6, 1 / 2, 5 / 6], method="lower")))
        return [f"{value:.4g}" for value in at[by]], np.abs(np.asarray(column)[:, None] - at[by]).argmin(axis=1)

    def draw(self, ax: Any) -> None:
        handles = [self._series(ax, j) for j in range(len(self.bands))]
        if self.ticks is not None:
            step = -(-len(self.grid_x) // MOST_LEVELS)
            names = [style.literal(label(value), 18) for value in self.ticks.labels][::step]
            is_crowded = len(names) * max(map(len, names)) > 48
            ax.set_xticks(self.grid_x[::step], names, **({"rotation": 45, "ha": "right"} if is_crowded else {}))
            ax.set_xlim(-0.6, len(self.grid_x) - 0.4)
            ax.grid(False, axis="x")
        model = self.rows.fitted.model
        if self.labels:
            outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
            style.legend(ax, handles, self.labels, self.by or model.response, **outside)
        words = response_name(model) + " per unit of exposure" * self.is_rate
        if model.family.levels or model.family.has_trials:
            words = mean_name(model).replace("the chance", "Chance", 1)
        style.label(ax, x=self.name, y=words)
        style.remark(ax, " ".join(self.notes))
        if not _is_binned(self.rows):  # a band may run to infinity, far from any data
            seen = np.concatenate([self.y, self.bands[..., 0][np.isfinite(self.bands[..., 0])]])
            if room := 1.5 * np.ptp(seen):
                ax.set_ylim(np.clip(ax.get_ylim(), seen.min() - room, seen.max() + room))

    def _series(self, ax: Any, j: int) -> Any:
        """One group, or one level of the response. At a factor's levels, the data stand left of the estimate."""
        look, (estimate, _, lower, upper) = style.series(j), self.bands[j].T
        if self.ticks is None:
            self._data(ax, j, 0.0)
            style.band(ax, self.grid_x, lower, upper, look["color"])
            return ax.plot(self.grid_x, estimate, color=look["color"], linestyle=style.dashes(j), linewidth=1.8)[0]
        centre, beside = 0.7 * ((j + 0.5) / len(self.bands) - 0.5), 0.13 / len(self.bands)
        self._data(ax, j, centre - beside)
        x = self.grid_x + centre + beside
        ax.vlines(x, lower, upper, color=look["color"], linewidth=1.8, zorder=3)
        return ax.plot(x, estimate, linestyle="", markeredgecolor="white", markersize=7.5, zorder=4, **look)[0]

    def _data(self, ax: Any, j: int, shift: float) -> None:
        family, look = self.rows.family, style.series(j)
        chosen = np.ones(self.rows.n, dtype=bool) if family.levels else self.groups == j
        x, y = self.x[chosen] + shift, self.y[chosen]
        if not len(x):
            return
        if _is_binned(self.rows):
            weights = (self.exposure * self.rows.response.weight)[chosen]
            bins = bin_count(len(x)) if self.ticks is None else len(self.grid_x)
            centres, totals, _ = binned(x, weights * (y == j if family.levels else y), bins)
            ax.plot(centres, totals / binned(x, weights, bins)[1], linestyle="", alpha=0.45, markersize=4.5, **look)
            return
        if self.ticks is not None or len(np.unique(self.x)) <= 10:
            width = 1 / len(self.bands) if self.ticks is not None else np.diff(np.unique(self.x)).min() / 2
            x = x + width * np.random.default_rng([SEED, j]).uniform(-0.15, 0.15, len(x))
        style.points(ax, x, y, look["color"], max(self.rows.n, 200), look["marker"])
