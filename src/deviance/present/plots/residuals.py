"""The four diagnostic panels. Each draws on its axes and returns its caption."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from propcache.api import cached_property
from scipy import special

from deviance.arrays import Array, Integers, per_row
from deviance.data.levels import label
from deviance.diagnostics.evidence import SEED, Evidence
from deviance.diagnostics.influence import is_screened, screened_distances
from deviance.errors import FormulaError, NotDefinedError, require_choice
from deviance.estimation.rows import RowsInMemory
from deviance.inference.fitted import Fitted
from deviance.inference.prediction.residuals import quantile_residuals
from deviance.present.plots import style
from deviance.present.sentences import response_name

MOST_BARS = 40


class Shown:
    """The rows that a plot shows: each as often as it occurred, or a fair sample of them."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.family = fitted, fitted.family
        self.evidence = Evidence(fitted, 4 * style.MOST_POINTS)
        size = min(round(self.evidence.nobs), style.MOST_POINTS)
        self.rows = self.evidence.evenly(size)
        self.block = self.evidence.block.rows(self.rows)
        self.n, self.response = size, self.block.response
        self.eta = [per_row(eta, size) for eta in self.evidence.solution.eta(self.block)]
        self.mean: Array = self.family.mean(self.eta)
        self.note = f"A sample of {size:,} of the {fitted.cases.nobs:,} rows." * (size < fitted.cases.nobs)

    @cached_property
    def residuals(self) -> tuple[Array, str]:
        try:
            return quantile_residuals(self.fitted, RowsInMemory(self.block), SEED), "quantile"
        except NotDefinedError:
            pearson = self.family.pearson_residuals(self.response, self.eta)
            return pearson / np.sqrt(self.fitted.dispersion), "Pearson"


def row_labels(fitted: Fitted, rows: Integers) -> list[str]:
    """Short names for some fitted rows. Those of a file are counted from 1."""
    table = fitted.cases.table
    labels = table.index[fitted.cases.in_table(rows)]
    return [label(name) for name in (labels + 1 if table.paths else labels)]


def binned(x: Array, y: Array, bins: int) -> tuple[Array, Array, Array]:
    """The means of x and y, and the number of rows, in bins of about equal size that keep ties together."""
    values = np.unique(x)
    edges = values if len(values) <= bins else np.unique(np.quantile(x, np.arange(bins) / bins, method="lower"))
    codes = np.searchsorted(edges, x, side="right") - 1
    sizes = np.bincount(codes).astype(float)
    return np.bincount(codes, x) / sizes, np.bincount(codes, y) / sizes, sizes


def bin_count(n: int) -> int:
    return int(np.clip(np.sqrt(n) / 2, 3, 15))


def _normal_quantiles(shown: Shown, ax: Any) -> str:
    residuals, kind = shown.residuals
    n, ranks = shown.n, np.arange(1, shown.n + 1)
    expected = special.ndtri((ranks - 0.5) / n)
    caption = "A quasi family assumes no distribution, so the points need not follow the line."
    if kind == "quantile":
        at = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200)).clip(0, n - 1))
        lower, upper = (special.ndtri(special.betaincinv(ranks[at], n + 1 - ranks[at], q)) for q in (0.025, 0.975))
        style.band(ax, expected[at], lower, upper, style.GREY)
        caption = "Under the model the points follow the line, and each lies in the band with 95% probability."
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=style.GREY, linewidth=0.9, linestyle="--")
    style.points(ax, expected, np.sort(residuals), among=min(n, 300)).set_rasterized(n > 1000)
    style.label(ax, "Distribution of the residuals", "Normal quantile", f"{kind.capitalize()} residual")
    return f"Sorted {kind} residuals against normal quantiles. {caption}"


def _against_fitted(shown: Shown, ax: Any) -> str:
    (residuals, kind), model = shown.residuals, shown.fitted.model
    x, words = shown.mean, "Fitted chance" if shown.family.has_trials else "Fitted mean"
    if levels := shown.family.levels:
        is_ordered = bool(model.predictors[0].constant_in)
        x = shown.mean @ np.arange(1, len(levels) + 1) if is_ordered else shown.mean[:, 0]
        words = "Fitted mean rank of the level" if is_ordered else f"Fitted chance of {levels[0]}"
    style.reference_line(ax, y=0)
    style.points(ax, x, residuals)
    centres, means, sizes = binned(x, residuals, bin_count(shown.n))
    ax.errorbar(centres, means, 1.96 / np.sqrt(sizes), color=style.ORANGE, marker="o", markersize=3.5, linewidth=1.2)
    if not shown.family.has_trials and not levels and _is_skewed(x):
        style.log_axis(ax, "x")
    style.label(ax, "Residuals against fitted values", words, f"{kind.capitalize()} residual")
    return (
        "Residuals against fitted values, with the means of bins and their 95% intervals. A bend suggests a missing "
        "curve or a wrong link, and a funnel a spread that the model misses."
    )


def _is_skewed(x: Array) -> bool:
    return bool(1e-12 * x.max() < x.min() < x.max() / 20 and x.max() > 4 * np.median(x))


def _influence(shown: Shown, ax: Any) -> str:
    distances = screened_distances(shown.fitted)
    n = len(distances)
    stretches = np.array_split(np.arange(n), min(n, 500))
    rows = np.array([stretch[distances[stretch].argmax()] for stretch in stretches])
    ax.vlines(rows, 0, distances[rows], color=style.BLUE, linewidth=float(np.clip(100 / len(rows), 0.6, 2)))
    named: list[int] = []
    for row in rows[np.argsort(-distances[rows])[:3]]:
        if all(abs(row - r) > n / 8 or distances[r] - distances[row] > distances.max() / 12 for r in named):
            named.append(row)
            text = style.literal(row_labels(shown.fitted, np.array([row]))[0], 16)
            ax.annotate(text, (row, distances[row]), (0, 2), textcoords="offset points", ha="center", fontsize=8)
    ax.set_ylim(0, 1.12 * distances.max() or 1)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    style.label(ax, "Influence", "Position among the fitted rows", "Cook's distance")
    which = "" if n <= 500 else " Each line is the largest in its stretch of the table."
    which += " Only the twentieth of the rows that fit worst were examined." * is_screened(shown.fitted)
    return f"How far the estimates move if one row is left out; a distance near 1 is large.{which}"


def _agreement(shown: Shown, ax: Any) -> str:
    family = shown.family
    if family.levels or family.has_trials:
        return _calibration(shown, ax)
    try:
        return _rootogram(shown, ax) if family.discrete else _observed(shown, ax)
    except NotDefinedError:
        return _observed(shown, ax)


def _calibration(shown: Shown, ax: Any) -> str:
    y, family, levels = shown.response.y, shown.family, shown.family.levels
    curves = [(shown.mean[:, j], 1.0 * (y == j)) for j in range(len(levels))] if levels else [(shown.mean, y)]
    handles, top, bins = [], 0.0, min(bin_count(shown.n), 10)
    for j, (chance, outcome) in enumerate(curves[: len(style.COLOURS)]):
        centres, shares, sizes = binned(chance, outcome, bins)
        bars = None
        if not levels:
            variance = shown.fitted.dispersion * family.variance(shown.eta, shown.response) / shown.response.weight
            reach = 1.96 * np.sqrt(binned(chance, variance, bins)[1] / sizes)
            bars = [np.minimum(reach, shares), np.minimum(reach, 1 - shares)]
        handles.append(ax.errorbar(centres, shares, bars, linewidth=1.1, markersize=4.5, **style.series(j)))
        top = max(top, centres.max(), shares.max())
    ax.plot([0, min(1.1 * top, 1)], [0, min(1.1 * top, 1)], color=style.GREY, linewidth=0.9, linestyle="--", zorder=1)
    if levels:
        style.legend(ax, handles, levels[: len(handles)], shown.fitted.model.response, ncols=1 + (len(handles) > 3))
    style.label(ax, "Calibration", "Fitted chance", "Observed share")
    bars_note = "" if levels else ", with 95% intervals"
    return f"Observed shares in bins of the fitted chance{bars_note}. Under the model they follow the dashed line."


def _rootogram(shown: Shown, ax: Any) -> str:
    counts = np.rint(shown.response.y * shown.response.trials)
    low, high = counts.min(), counts.max() if counts.max() < MOST_BARS else np.quantile(counts, 0.99)
    low = 0 if low < MOST_BARS / 2 else low
    width = np.ceil((high - low + 1) / MOST_BARS)
    edges = np.arange(low - 1, high + width, width)
    distribution = shown.family.distribution(shown.eta, shown.response, shown.fitted.response_dispersion)
    expected = np.sqrt(np.maximum(np.diff([distribution.cdf(edge).sum() for edge in edges]), 0))
    observed = np.sqrt(np.diff([(counts <= edge).sum() for edge in edges]))
    centres = edges[1:] - (width - 1) / 2
    bars = ax.bar(centres, observed, 0.85 * width, expected - observed, color=style.BLUE, alpha=0.45)
    (line,) = ax.plot(centres, expected, color=style.ORANGE, marker="o", markersize=3, linewidth=1.2)
    ax.axhline(0, color=style.INK, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax, [bars, line], ["Observed", "Expected"])
    style.label(ax, "Rootogram", shown.fitted.model.response, "Square root of the number of rows")
    return (
        "The observed numbers of rows hang from the expected ones, on a square-root scale. A bar that ends below "
        "zero is a count that is more common than the model expects."
    )


def _observed(shown: Shown, ax: Any) -> str:
    y, event = shown.response.y, shown.response.event
    seen = np.ones(shown.n, dtype=bool) if event is None else event > 0
    dots = style.points(ax, shown.mean[seen], y[seen], among=shown.n)
    if not seen.all():
        censored = style.points(ax, shown.mean[~seen], y[~seen], style.ORANGE, shown.n, "^")
        style.legend(ax, [dots, censored], ["Event", "Censored"])
    ends = [shown.mean.min(), shown.mean.max()]
    ax.plot(ends, ends, color=style.GREY, linewidth=0.9, linestyle="--")
    if y.min() > 0 and _is_skewed(shown.mean):
        style.log_axis(ax, "x")
        style.log_axis(ax, "y")
    style.label(ax, "Observed against fitted values", "Fitted mean", response_name(shown.fitted.model))
    return "The response against its fitted mean. Under the model it averages to the dashed line."


PANELS: dict[str, Callable[[Shown, Any], str]] = {
    "qq": _normal_quantiles,
    "residuals": _against_fitted,
    "influence": _influence,
    "agreement": _agreement,
}


def diagnostic_figure(fitted: Fitted, which: str | None = None, ax: Any = None) -> tuple[Figure, str]:
    """All four panels, or one; with the caption."""
    require_choice("which", which, (None, *PANELS))
    if which is None and ax is not None:
        raise FormulaError('ax= takes one panel. Choose it, as in plot("qq", ax=ax).')
    if not fitted.dispersion > 0:
        raise NotDefinedError("The model fits every row exactly, so there are no residuals to plot.")
    with np.errstate(all="ignore"):
        shown = Shown(fitted)
        if which:
            figure, ax = style.panel(ax)
            captions = [PANELS[which](shown, ax)]
            style.remark(ax, shown.note * (which != "influence"))
        else:
            figure, axes = style.panels(len(PANELS))
            places = ("Top left", "Top right", "Bottom left", "Bottom right")
            drawn = [draw(shown, ax) for draw, ax in zip(PANELS.values(), axes, strict=True)]
            captions = [f"{place}: {text[0].lower()}{text[1:]}" for place, text in zip(places, drawn, strict=True)]
            style.footnote(figure, shown.note and f"{shown.note} Influence is from all of them.")
    return figure, " ".join(captions)
