"""The likelihood along one parameter or over two: its table, its description and its plots."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deviance.arrays import Array, PerRow
from deviance.errors import FormulaError, require_choice
from deviance.inference.likelihood.landscape import Landscape
from deviance.present.text import number, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCALES = {"loglik": "log-likelihood", "likelihood": "likelihood", "negative_loglik": "negative log-likelihood"}
_DEPTH = 12.0  # of the log-likelihood that a surface shows


class _View:
    def __init__(self, landscape: Landscape) -> None:
        self._landscape = landscape

    @property
    def maximum(self) -> float:
        return self._landscape.maximum

    @property
    def cutoff(self) -> float:
        """The log-likelihood at the edge of the confidence region. NaN for a slice, which gives none."""
        return self._landscape.cutoff

    @property
    def intervals(self) -> pd.DataFrame:
        """Each parameter's `estimate`, and the `lower` and `upper` limits of its profile interval."""
        found = self._landscape
        values = np.column_stack([found.estimates, found.intervals])
        return pd.DataFrame(values, found.names, ["estimate", "lower", "upper"])

    @property
    def table(self) -> pd.DataFrame:
        """For each point: `loglik`, `negative_loglik`, `likelihood`, and that relative to its maximum."""
        found = self._landscape
        index, loglik = pd.MultiIndex.from_product(found.axes, names=found.names), found.loglik.ravel()
        with np.errstate(over="ignore"):
            columns = {
                "loglik": loglik,
                "negative_loglik": -loglik,
                "likelihood": np.exp(loglik),
                "relative_likelihood": np.exp(loglik - found.maximum),
            }
        return pd.DataFrame(columns, index if index.nlevels > 1 else index.get_level_values(0))

    @property
    def _title(self) -> str:
        found = self._landscape
        likelihood = f"{'penalized ' * found.is_penalized}likelihood"
        lead = f"Profile {likelihood}" if found.kind == "profile" else f"Slice of the {likelihood}"
        return f"{lead} for {' and '.join(found.names)}"

    @property
    def _percent(self) -> str:
        return f"{100 * self._landscape.level:g}%"

    def __repr__(self) -> str:
        found = self._landscape
        lines = [self._title, f"The log-likelihood has its maximum, {found.maximum:.2f}, at"]
        for j, name in enumerate(found.names):
            lines.append(f"  {name} = {number(found.estimates[j])} ({self._percent} interval {self._interval(j)})")
        if np.isnan(found.cutoff):
            lines.append("A slice holds the other parameters, so it is too narrow. The intervals are from profiles.")
        return "\n".join(map(wrapped, lines))

    def _on_scale(self, scale: str) -> tuple[str, Callable[[PerRow], PerRow]]:
        """The scale's label, and the way to it from a log-likelihood."""
        require_choice("scale", scale, _SCALES)
        if scale != "likelihood":
            return _SCALES[scale], np.positive if scale == "loglik" else np.negative
        exponent = np.floor(self.maximum / np.log(10))  # the likelihood itself is often too small for a float
        label = f"likelihood, in units of 1e{exponent:.0f}" if exponent else "likelihood"
        return label, lambda loglik: np.exp(loglik - exponent * np.log(10))

    def _interval(self, j: int) -> str:
        return " to ".join(map(number, self._landscape.intervals[j]))


class Profile(_View):
    """The likelihood along one parameter."""

    def plot(self, scale: str = "loglik", ax: Any = None) -> Figure:
        """The curve with its cut-off. `scale` is "loglik", "likelihood" or "negative_loglik"."""
        from deviance.present.plots import style

        found, (label, height) = self._landscape, self._on_scale(scale)
        figure, ax = style.panel(ax)
        (x,), (estimate,), cutoff = found.axes, found.estimates, height(found.cutoff)
        ax.plot(x, height(found.loglik), color=style.BLUE)
        marks, names = [], []
        if x[0] <= estimate <= x[-1]:
            marks += ax.plot(estimate, height(found.maximum), "o", color=style.INK)
            names.append(f"maximum, at {number(estimate)}")
        if np.isfinite(cutoff):
            style.reference_line(ax, y=cutoff)
            ends = np.clip(found.intervals[0], x[0], x[-1])
            marks += ax.plot(ends, [cutoff] * 2, color=style.ORANGE, linewidth=2.5, solid_capstyle="butt")
            names.append(f"{self._percent} interval, {self._interval(0)}")
        style.label(ax, self._title, found.names[0], label)
        if marks:
            style.legend(ax, marks, names)
        return figure


class Surface(_View):
    """The likelihood over two parameters."""

    def plot(self, scale: str = "loglik", kind: str = "heatmap", ax: Any = None) -> Figure:
        """A "heatmap" with the maximum and the joint confidence region, or a "3d" surface.

        `scale` is "loglik", "likelihood" or "negative_loglik".
        """
        from matplotlib import colormaps

        from deviance.present.plots import style

        require_choice("kind", kind, ("heatmap", "3d"))
        found, (label, height) = self._landscape, self._on_scale(scale)
        if kind == "3d" and ax is not None and not hasattr(ax, "plot_surface"):
            raise FormulaError('kind="3d" needs axes that were made with projection="3d".')
        figure, ax = style.panel(ax, size=(6.4, 5.4), projection="3d" if kind == "3d" else None)
        # The corners may lie so far down that they would take all the colours, or all the height.
        floor = np.nanmax(found.loglik) - _DEPTH
        is_cut = scale != "likelihood" and bool(floor > np.nanmin(found.loglik))
        heights = height(np.maximum(found.loglik, floor))
        colours = colormaps[style.COLOUR_MAP + "_r" * (scale == "negative_loglik")]
        x, y = np.meshgrid(*found.axes, indexing="ij")
        style.label(ax, self._title, *found.names)
        if kind == "3d":
            ax.plot_surface(x, y, heights, cmap=colours, rcount=x.shape[0], ccount=x.shape[1], linewidth=0)
            ax.set_zlabel(label + ", cut off" * is_cut, fontsize=9.5)
            ax.set_box_aspect(None, zoom=0.88)
        else:
            image = ax.pcolormesh(x, y, heights, cmap=colours, shading="gouraud")
            beyond = "neither" if not is_cut else "min" if scale == "loglik" else "max"
            figure.colorbar(image, ax=ax, label=label, extend=beyond)
            self._mark(ax, x, y, floor)
        return figure

    def _mark(self, ax: Any, x: Array, y: Array, floor: float) -> None:
        """The maximum, the joint region, and along the edges each parameter's own interval."""
        from matplotlib.patheffects import withStroke

        from deviance.present.plots import style

        found, outline = self._landscape, [withStroke(linewidth=3.5, foreground=style.INK)]
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        ax.grid(visible=False)
        marks = ax.plot(*found.estimates, "P", color="white", markeredgecolor=style.INK, markersize=9)
        names = [f"maximum, at ({', '.join(map(number, found.estimates))})"]
        if np.nanmin(found.loglik) < found.cutoff < np.nanmax(found.loglik):
            heights = np.maximum(found.loglik, floor - 50)
            ax.contour(x, y, heights, [found.cutoff], linestyles="solid", colors="white").set_path_effects(outline)
            marks += ax.plot([], [], color="white", path_effects=outline)
            names.append(f"{self._percent} joint confidence region")
            across, up = (
                np.clip(ends, axis[0], axis[-1]) for ends, axis in zip(found.intervals, found.axes, strict=True)
            )
            bar = {"color": style.ORANGE, "linewidth": 4, "solid_capstyle": "butt", "clip_on": False, "zorder": 3}
            marks += ax.plot(across, [y.min()] * 2, [x.min()] * 2, up, **bar)
            names += [f"{name}: {self._interval(j)}" for j, name in enumerate(found.names)]
        style.legend(ax, marks, names, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2)
