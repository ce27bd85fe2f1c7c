"""Figures of a posterior: its chains, its densities, its intervals, and its replicates beside the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deviance.arrays import Array
from deviance.bayesian.convergence import arviz
from deviance.bayesian.replication import Discrepancy, Replication
from deviance.bayesian.sampling import Sampled
from deviance.bayesian.summaries import credible_limits
from deviance.present.plots import style
from deviance.present.sentences import response_name

_STRIP = (4.6, 1.9)  # inches
_MOST_BARS, _MOST_CURVES = 30, 40


def _shown(sampled: Sampled, j: int) -> tuple[str, Array]:
    """A parameter that ranges over orders of magnitude is shown on the scale of its prior."""
    parameter, values = sampled.parameters[j], sampled.values[:, j]
    if parameter.subject != parameter.name and values.max() / 10 >= np.median(values):
        return parameter.subject, parameter.factor * sampled.points[:, j]
    return parameter.name, values


def _trace(ax: Any, sampled: Sampled, j: int) -> None:
    name, values = _shown(sampled, j)
    for chain in values.reshape(len(sampled.chains), -1):
        ax.plot(chain, linewidth=0.4, alpha=0.6, rasterized=True)
    ax.margins(x=0)
    style.label(ax, f"{name}: R-hat {sampled.convergence.rhat[j]:.3f}, ESS {sampled.convergence.ess[j]:,.0f}", "draw")


def _density(ax: Any, sampled: Sampled, j: int, level: float) -> None:
    name, values = _shown(sampled, j)
    low, high = np.quantile(values, [0.0005, 0.9995])  # a few far draws would squeeze the rest
    spread = high - low
    x, density, _ = arviz().kde((values[(values >= low) & (values <= high)] - low) / spread, bw="silverman")
    x, density = low + spread * x, density / spread
    lower, upper = credible_limits(values[:, None], level)[:, 0]
    inside = (x >= lower) & (x <= upper)
    ax.plot(x, density, color=style.BLUE)
    style.band(ax, x[inside], 0 * x[inside], density[inside])
    if low < 0 < high:
        style.reference_line(ax, x=0)
    ax.set(ylim=(0, None), yticks=[])
    ax.xaxis.set_major_locator(MaxNLocator(6))
    style.label(ax, f"{name}, with its {100 * level:g}% interval")


def parameters(sampled: Sampled, positions: Sequence[int], kinds: Sequence[str], level: float) -> Figure:
    """For each parameter its "density", its "trace", or both side by side."""
    figure, axes = style.panels(len(positions) * len(kinds), size=_STRIP)
    for ax, (j, kind) in zip(axes, ((j, kind) for j in positions for kind in kinds), strict=True):
        if kind == "trace":
            _trace(ax, sampled, j)
        else:
            _density(ax, sampled, j, level)
    return figure


def replicates(sampled: Sampled, replication: Replication) -> Figure:
    shown = [
        one
        for one in replication.discrepancies.values()
        if np.ptp(np.quantile(one.replicated, [0.01, 0.99])) or one.pvalue < 1
    ]
    figure, (first, *others) = style.panels(1 + len(shown))
    _responses(first, sampled, replication)
    for ax, discrepancy in zip(others, shown, strict=True):
        _discrepancy(ax, discrepancy)
    return figure


def _responses(ax: Any, sampled: Sampled, replication: Replication) -> None:
    """The share of each value if there are few, and otherwise the distribution function."""
    family, observed, replicated = sampled.family, replication.observed[0], replication.replicated
    if family.discrete and (observed % 1 == 0).all() and observed.max() < _MOST_BARS:
        values = np.arange(len(family.classes) or int(observed.max()) + 2)
        lower, upper = np.quantile([(replicated == k).mean(axis=1) for k in values], [0.025, 0.975], axis=1)
        theirs = ax.vlines(values, lower, upper, color=style.BLUE, linewidth=6, alpha=0.4)
        (ours,) = ax.plot(values, [(observed == k).mean() for k in values], "o", color=style.INK, markersize=4)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if family.classes:
            ax.set_xticks(values, [style.literal(name, 12) for name in family.classes])
        names, share = ["observed", "95% of replicates"], "share of rows"
    else:
        heights = np.arange(1, len(observed) + 1) / len(observed)
        curves = np.sort(replicated[:: max(len(replicated) // _MOST_CURVES, 1)], axis=1)
        theirs, *_ = ax.step(curves.T, heights, where="post", color=style.BLUE, lw=0.6, alpha=0.3, rasterized=True)
        (ours,) = ax.step(np.sort(observed), heights, where="post", color=style.INK)
        low, high = min(np.median(curves[:, 0]), observed.min()), max(np.median(curves[:, -1]), observed.max())
        if low < high:
            ax.set_xlim(low - (high - low) / 20, high + (high - low) / 20)
        names, share = ["observed", "replicates"], "share of rows at or below"
    style.legend(ax, [ours, theirs], names)
    style.label(ax, "The response and its replicates", response_name(sampled.model), share)


def _discrepancy(ax: Any, discrepancy: Discrepancy) -> None:
    both = np.array([discrepancy.replicated, discrepancy.observed])
    edges = np.histogram_bin_edges(both, 30, tuple(np.quantile(both, [0.002, 0.998])))
    theirs = ax.hist(both[0], edges, color=style.BLUE, alpha=0.4)[2][0]
    if np.ptp(both[1]):
        ours = ax.hist(both[1], edges, histtype="step", color=style.INK)[2][0]
    else:
        ours = ax.axvline(both[1, 0], color=style.INK)
    style.legend(ax, [ours, theirs], ["observed", "replicates"])
    style.label(ax, discrepancy.title, y="draws")
