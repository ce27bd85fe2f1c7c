"""The coefficients with their intervals, one above the other."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from deviance.errors import NotDefinedError
from deviance.model.model import Model
from deviance.present.plots import style
from deviance.present.sentences import Estimates

MOST_COEFFICIENTS = 40


def coefficient_figure(
    model: Model, estimates: Estimates, exponentiate: bool | None = None, ax: Any = None
) -> tuple[Figure, str]:
    """Intercepts and thresholds are left out, unless there is nothing else."""
    parts = [
        (p, coding, at) for p, coding, at in zip(model.predictors, model.codings, model.slices, strict=True) if coding
    ]
    slopes = [(p.link.effect, j) for p, coding, at in parts for j in range(at.start + coding.has_intercept, at.stop)]
    slopes = [(effect, j) for effect, j in slopes if model.is_coefficient[j]]
    chosen = slopes or [
        (p.link.effect, j) for p, _, at in parts for j in range(at.start, at.stop) if model.is_coefficient[j]
    ]
    if not chosen:
        raise NotDefinedError("The model has no coefficients to plot.")
    effects, at = {effect for effect, _ in chosen}, [j for _, j in chosen[:MOST_COEFFICIENTS]]
    is_ratio = bool(slopes) and effects <= {"ratio", "odds_ratio"} if exponentiate is None else exponentiate
    centre, lower, upper = (
        np.exp(np.clip(v[at], -200, 200)) if is_ratio else v[at]
        for v in (estimates.centre, estimates.lower, estimates.upper)
    )
    known, y = np.isfinite(estimates.centre[at]), -np.arange(len(at))

    figure, ax = style.panel(ax, (6.5, 1.2 + 0.3 * max(len(at), 2)))
    style.reference_line(ax, x=float(is_ratio))
    ax.hlines(y[known], lower[known], upper[known], color=style.BLUE, linewidth=1.8)
    ax.plot(centre[known], y[known], "o", color=style.BLUE, markersize=7, markeredgecolor="white")
    for row in y[~known]:
        ax.text(
            0.02,
            row,
            "no finite estimate",
            transform=ax.get_yaxis_transform(),
            va="center",
            fontsize=8.5,
            color=style.GREY,
        )
    ax.set_yticks(y, [style.literal(model.names[j], 40) for j in at])
    ax.set_ylim(y[-1] - 0.7, 0.7)
    if is_ratio:
        style.log_axis(ax, "x")
    words = ("Odds ratio" if effects == {"odds_ratio"} else "Ratio") if is_ratio else "Coefficient"
    style.label(ax, x=f"{words}, with its {estimates.interval}")
    if len(chosen) > len(at):
        style.remark(ax, f"The first {len(at)} of {len(chosen):,} coefficients.")
    caption = f"{words}s, for one unit of a term as written, or against a baseline. The dashed line is no effect."
    return figure, caption
