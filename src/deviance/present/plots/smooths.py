"""One smooth term on the scale of the link: a curve with its band, or a surface."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deviance.arrays import Array
from deviance.data.columns import Factor
from deviance.errors import NotDefinedError
from deviance.estimation.rows import systematic_sample
from deviance.inference.effects.variables import like
from deviance.inference.fitted import Fitted
from deviance.inference.smooths import partial_values
from deviance.model.new_rows import new_columns
from deviance.model.smooths import Smooth
from deviance.present.plots import style

_MOST_MARKS = 2000
_FAR = 0.1  # share of the ranges beyond which a surface is too far from any row to be drawn


def smooth_figure(fitted: Fitted, smooth: Smooth, level: float, ax: Any = None) -> Figure:
    names, n = smooth.node.names(), fitted.cases.rows.n
    columns = {name: fitted.cases.column(name) for name in names}
    if len(names) > 2 or "by" in smooth.node.words or any(isinstance(own, Factor) for own in columns.values()):
        raise NotDefinedError(
            f"{smooth.label} is no curve or surface. Name a variable, as in plot_effects({names[0]!r})."
        )
    rows = np.column_stack(list(map(np.asarray, columns.values())))
    axes = np.linspace(rows.min(axis=0), rows.max(axis=0), 60 if names[1:] else 200).T
    grid, marks = np.meshgrid(*axes), rows[systematic_sample(n, min(n, _MOST_MARKS))]
    data = {name: like(columns[name], own.ravel()) for name, own in zip(names, grid, strict=True)}
    values = partial_values(fitted, smooth, new_columns(fitted.model, smooth, data)[1], level)
    figure, ax = style.panel(ax)
    if names[1:]:
        heights = np.where(_is_far(np.reshape(grid, (2, -1)).T, marks), np.nan, values[:, 0]).reshape(grid[0].shape)
        most = np.nanmax(np.abs(heights)) or 1.0
        filled = ax.contourf(*grid, heights, 14, cmap="RdBu_r", vmin=-most, vmax=most)
        figure.colorbar(filled, ax=ax).set_label(style.literal(smooth.label))
        ax.plot(*marks.T, ".", color=style.INK, markersize=1.5, alpha=0.4)
        style.label(ax, x=names[0], y=names[1])
    else:
        style.band(ax, axes[0], values[:, 2], values[:, 3], style.BLUE)
        ax.plot(axes[0], values[:, 0], color=style.BLUE, linewidth=1.8)
        ax.plot(marks[:, 0], np.full(len(marks), 0.02), "|", color=style.GREY, transform=ax.get_xaxis_transform())
        style.label(ax, x=names[0], y=smooth.label)
    return figure


def _is_far(points: Array, rows: Array) -> Any:
    from scipy.spatial import KDTree

    ranges = np.ptp(points, axis=0)
    return KDTree(rows / ranges).query(points / ranges)[0] > _FAR
