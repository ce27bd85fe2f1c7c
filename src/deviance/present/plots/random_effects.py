"""Each level's random effects with their intervals, in order of size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deviance.errors import FormulaError
from deviance.inference import wald
from deviance.inference.mixed.components import modes
from deviance.inference.results import Results
from deviance.present.plots import style

MOST_PANELS = 6
MOST_NAMED = 40
MOST_LEVELS = 300  # of more, these many are taken at equal steps through their order


def random_effects_figure(
    results: Results, chosen: Sequence[int] | None = None, level: float = 0.95, ax: Any = None
) -> tuple[Figure, str]:
    """A panel for each effect. Those of one grouping have its levels in the order of the first."""
    groupings, reach = results.model.groups, wald.cutoff(level, np.inf)
    chosen = range(len(groupings)) if chosen is None else chosen
    panels = [(i, j) for i in chosen for j in range(len(groupings[i].names))][:MOST_PANELS]
    if ax is not None and len(panels) > 1:
        raise FormulaError("ax= takes one panel, so it needs a grouping with a single effect.")
    height = 1.3 + 0.17 * max(own.count if own.count <= MOST_NAMED else 16 for own in (groupings[i] for i in chosen))
    if len(panels) == 1:
        figure, ax = style.panel(ax, (5.5, max(height, 2.4)))
        axes = [ax]
    else:
        figure, axes = style.panels(len(panels), 3, (4.0, max(height, 2.4)))
    for (i, j), ax in zip(panels, axes, strict=True):
        groups, (centres, errors) = groupings[i], modes(results, i)
        ranks = np.unique(np.linspace(0, groups.count - 1, MOST_LEVELS).round().astype(int))
        order, is_named = np.argsort(centres[:, 0], kind="stable")[ranks], groups.count <= MOST_NAMED
        x, half = centres[order, j], reach * errors[order, j]
        style.reference_line(ax, x=0)
        ax.hlines(
            ranks + 1,
            x - half,
            x + half,
            color=style.BLUE,
            linewidth=1.5 if is_named else 0.5,
            alpha=0.9 if is_named else 0.45,
        )
        ax.plot(x, ranks + 1, "o", color=style.BLUE, markersize=4.5 if is_named else 1.8)
        if is_named:
            ax.set_yticks(ranks + 1, [style.literal(groups.levels[at], 24) for at in order], fontsize=8)
        ax.grid(False, axis="y")
        words = groups.name if is_named else f"{groups.name}, by rank of {groups.names[0]}"
        style.label(ax, groups.names[j], f"Effect, with its {100 * level:g}% interval", words)
        style.remark(ax, f"{len(ranks)} of {groups.count:,} levels" * (len(ranks) < groups.count))
    caption = "How far each group departs from the fixed effects, on the link scale. Small groups are shrunk most."
    return figure, caption
