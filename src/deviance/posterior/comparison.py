"""Leave-one-out cross-validation as the user reads it: of one posterior, and to rank several."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from deviance.bayesian.loo import CrossValidation
from deviance.diagnostics.verdicts import Check
from deviance.errors import counted, listed
from deviance.inference.comparison.comparable import Analysis, require_same_data
from deviance.present.noted import noted
from deviance.present.text import wrapped

_LARGE_GAIN = 1.0  # in a row's log predictive density


@dataclass(frozen=True, repr=False)
class Loo:
    """`elpd` is the log predictive density of each row given the others, summed; higher is better."""

    elpd: float
    se: float
    p_loo: float  # the effective number of parameters
    pointwise: pd.DataFrame  # `elpd` and `pareto_k` by row
    unreliable: list[object]  # the rows whose Pareto k is too high

    @staticmethod
    def of(found: CrossValidation, index: pd.Index) -> Loo:
        pointwise = pd.DataFrame({"elpd": found.elpd, "pareto_k": found.pareto_k}, index.view())
        complexity, _ = found.total(found.complexity)
        return Loo(*found.total(found.elpd), complexity, pointwise, index[found.is_unreliable].tolist())

    @property
    def looic(self) -> float:
        """On the scale of AIC."""
        return -2 * self.elpd

    @property
    def reliability(self) -> str:
        largest = f"Pareto k is at most {self.pointwise['pareto_k'].max():.2f}"
        if not self.unreliable:
            return f"No row moves the posterior much when it is left out ({largest})."
        return (
            f"The posterior depends so much on {counted(len(self.unreliable), 'row')} ({listed(self.unreliable)}) "
            f"that the estimate for leaving one out is unreliable, and probably too favourable ({largest})."
        )

    def __repr__(self) -> str:
        return wrapped(
            f"Leave-one-out cross-validation: elpd {self.elpd:.1f} (std. error {self.se:.1f}), LOOIC {self.looic:.1f}, "
            f"with {self.p_loo:.1f} effective parameters. {self.reliability}"
        )


def influence_check(found: CrossValidation, index: pd.Index) -> Check:
    """Pareto's k is noisy, so a row must also be predicted far better by the posterior that has seen it."""
    rows = index[found.is_unreliable & (found.complexity > _LARGE_GAIN)].tolist()
    check = Check(
        "influence", "pass", "No single row decides the posterior.", size=found.pareto_k.max(), test="Pareto k"
    )
    if not rows:
        return check
    return replace(
        check,
        verdict="flag",
        finding=f"The posterior moves much when one of these rows is left out: {listed(rows)}.",
        consequence="Conclusions may rest on single rows.",
        advice="Look at them, and fit again without them.",
    )


class Candidate(NamedTuple):
    analysis: Analysis
    cross_validation: Callable[[], CrossValidation]  # put off until the data are known to be the same


def compare_posteriors(named: Mapping[str, Candidate]) -> pd.DataFrame:
    """Best first. The differences are paired by row, so their standard errors are far smaller than those of `elpd`."""
    require_same_data({name: candidate.analysis for name, candidate in named.items()})
    found = {name: candidate.cross_validation() for name, candidate in named.items()}
    loos = {name: Loo.of(found[name], named[name].analysis.cases.index) for name in named}
    order = sorted(loos, key=lambda name: -loos[name].elpd)
    best = found[order[0]]
    rows = [
        (loos[name].elpd, loos[name].se, loos[name].p_loo, *best.total(found[name].elpd - best.elpd)) for name in order
    ]
    notes = ["A higher elpd predicts better. A delta within 4, or within twice its standard error, decides nothing."]
    notes += [f"{name}: {loos[name].reliability}" for name in order if loos[name].unreliable]
    return noted(np.array(rows), pd.Index(order, name="model"), ["elpd", "se", "p_loo", "delta", "delta_se"], notes)
