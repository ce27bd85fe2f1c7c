"""The likelihood along one parameter or over two: its table, its description and its plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deviance.arrays import PerRow
from deviance.errors import FormulaError, require_choice
from deviance.inference.likelihood import Landscape
from deviance.present.text import number, wrapped

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCALES = {"loglik": "log-likelihood", "likelihood": "likelihood", "negative_loglik": "negative log-likelihood"}
# Below this, the likelihood itself is too small for an axis, and it is shown relative to its maximum.
_SMALLEST_LOGLIK = -200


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
        for name, estimate, (low, high) in zip(found.names, found.estimates, found.intervals, strict=True):
            lines.append(f"  {name} = {number(estimate)} ({self._percent} interval {number(low)} to {number(high)})")
        if np.isnan(found.cutoff):
            lines.append("A slice holds the other parameters, so it is too narrow. The intervals are from profiles.")
        return "\n".join(map(wrapped, lines))

    def _on_scale(self, scale: str) -> tuple[str, PerRow, float, float]:
        """The scale's label; then the heights, their maximum and the cut-off on it."""
        require_choice("scale", scale, _SCALES)
        found, label = self._landscape, _SCALES[scale]
        heights = np.where(np.isfinite(found.loglik), found.loglik, np.nan), found.maximum, found.cutoff
        if scale != "likelihood":
            return label, *(height * (1 if scale == "loglik" else -1) for height in heights)  # type: ignore[return-value]
        if abs(found.maximum) < -_SMALLEST_LOGLIK:
            return label, *map(np.exp, heights)  # type: ignore[return-value]
        return "likelihood, relative to its maximum", *(np.exp(h - found.maximum) for h in heights)  # type: ignore[return-value]


class Profile(_View):
    """The likelihood along one parameter."""

    def plot(self, scale: str = "loglik", ax: Any = None) -> Figure:
        """The curve with its cut-off. `scale` is "loglik", "likelihood" or "negative_loglik"."""
        from deviance.present.plots import style

        found, (label, heights, top, cutoff) = self._landscape, self._on_scale(scale)
        figure, ax = style.panel(ax)
        (x,), (estimate,), ((low, high),) = found.axes, found.estimates, found.intervals
        ax.plot(x, heights, color=style.BLUE)
        marks, names = [], []
        if x[0] <= estimate <= x[-1]:
            marks += ax.plot(estimate, top, "o", color=style.INK)
            names.append(f"maximum, at {number(estimate)}")
        if np.isfinite(cutoff):
            style.reference_line(ax, y=cutoff)
            ends = np.clip([low, high], x[0], x[-1])
            marks += ax.plot(ends, [cutoff] * 2, color=style.ORANGE, linewidth=2.5, solid_capstyle="butt")
            names.append(f"{self._percent} interval, {number(low)} to {number(high)}")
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
        from matplotlib import colormaps, patheffects

        from deviance.present.plots import style

        require_choice("kind", kind, ("heatmap", "3d"))
        found, (label, heights, _, _) = self._landscape, self._on_scale(scale)
        if kind == "3d" and ax is not None and not hasattr(ax, "plot_surface"):
            raise FormulaError('kind="3d" needs axes that were made with projection="3d".')
        figure, ax = style.panel(ax, size=(6.4, 5), projection="3d" if kind == "3d" else None)
        # The corners lie so far down that they would take all the colours, or all the height.
        floor = max(np.nanmin(found.loglik), np.nanmax(found.loglik) - 12)
        is_cut = scale != "likelihood" and floor > np.nanmin(found.loglik)
        shown = np.where(found.loglik < floor, floor * (1 if scale == "loglik" else -1), heights) if is_cut else heights
        colours = colormaps.get_cmap(style.COLOUR_MAP)
        colours = colours.reversed() if scale == "negative_loglik" else colours
        x, y = np.meshgrid(*found.axes, indexing="ij")
        style.label(ax, self._title, *found.names)
        if kind == "3d":
            ax.plot_surface(x, y, shown, cmap=colours, rcount=x.shape[0], ccount=x.shape[1], linewidth=0)
            ax.set_zlabel(label + ", cut off" * bool(is_cut))
            ax.set_box_aspect(None, zoom=0.88)
            return figure

        image = ax.pcolormesh(x, y, shown, cmap=colours, shading="gouraud")
        beyond = "min" if scale == "loglik" else "max"
        figure.colorbar(image, ax=ax, label=label, extend=beyond if is_cut else "neither")
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        ax.grid(visible=False)
        line = {"color": "white", "path_effects": [patheffects.withStroke(linewidth=3.5, foreground=style.INK)]}
        marks = ax.plot(*found.estimates, "P", color="white", markeredgecolor=style.INK, markersize=9)
        names = [f"maximum, at ({', '.join(map(number, found.estimates))})"]
        if np.nanmin(found.loglik) < found.cutoff < np.nanmax(found.loglik):
            contour = ax.contour(
                x, y, np.maximum(found.loglik, floor - 50), [found.cutoff], linestyles="solid", colors="white"
            )
            contour.set_path_effects(line["path_effects"])
            marks += ax.plot([], [], **line)
            names.append(f"{self._percent} joint confidence region")
        style.legend(ax, marks, names)
        return figure
