"""Posterior predictive checks: does the response look like those that the model itself produces?

Each discrepancy is computed under each draw, for the real responses and for ones simulated from that draw
(Gelman, Meng and Stern 1996). As for other fits, a flag needs a fault that is both unlikely and large.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array
from deviance.bayesian.predictive import Predictive
from deviance.bayesian.sampling import Sampled
from deviance.diagnostics.verdicts import ALPHA, Check
from deviance.estimation.rows import Block

_REPLICATES, _MOST_ROWS = 1000, 2000
_BINS = 10


@dataclass(frozen=True)
class Discrepancy:
    """A value for each draw."""

    title: str
    observed: Array
    replicated: Array

    @property
    def above(self) -> float:
        """The chance that a replicate is at least as large."""
        return float(np.mean(self.replicated >= self.observed))

    @property
    def pvalue(self) -> float:
        return min(2 * self.above, 2 * float(np.mean(self.replicated <= self.observed)), 1.0)

    @property
    def typical(self) -> tuple[float, float]:
        return float(np.median(self.observed)), float(np.median(self.replicated))


class Replication:
    """The same posterior always gives the same replicates. Of a large table, a sample of the rows is used."""

    def __init__(self, sampled: Sampled) -> None:
        self.family, rng = sampled.family, np.random.default_rng(0)
        block = _repeated(sampled.rows.sample(_MOST_ROWS).whole, rng)
        points = sampled.points[:: max(len(sampled.points) // _REPLICATES, 1)][:_REPLICATES]
        self._response, self.n = block.response, block.n
        with np.errstate(all="ignore"):
            self._eta = sampled.eta(block, points)
            self.replicated = Predictive(sampled).response(rng)(block, self._eta).astype(block.response.y.dtype)
            self.observed = np.broadcast_to(block.response.y, self.replicated.shape)
            if block.response.event is not None:  # a censored time is replaced by one that it might have been
                chances = rng.uniform(*self.family.cdf_range(block.response, self._eta, sampled.phi))
                later = self.family.distribution(self._eta, block.response, sampled.phi).ppf(
                    np.minimum(chances, 1 - 1e-16)
                )
                self.observed = np.where(block.response.event, self.observed, np.maximum(later, self.observed))
            self.discrepancies = dict(self._discrepancies())

    def _residuals(self, responses: Array) -> Array:
        """Pearson's, as (draws, rows, categories or 1)."""
        found = [
            self.family.pearson_residuals(self._response.with_y(y), [e[i] for e in self._eta])
            for i, y in enumerate(responses)
        ]
        residuals: Array = np.nan_to_num(found) / np.sqrt(self.family.dispersion or 1.0)
        return residuals.reshape(*responses.shape, -1)

    def _discrepancies(self) -> Iterator[tuple[str, Discrepancy]]:
        family, responses = self.family, (self.observed, self.replicated)
        residuals = [self._residuals(y) for y in responses]
        # Rows with equal predictors share a group, so that the order of the rows does not matter.
        linear = self._eta[0].mean(axis=0)
        groups = np.searchsorted(np.quantile(linear, np.arange(1, _BINS) / _BINS), linear)
        members = (np.unique(groups)[:, None] == groups).astype(float)
        members /= np.sqrt(members.sum(axis=1, keepdims=True) * self.n)
        squares = [(r * r).mean(axis=(1, 2)) for r in residuals]
        if not family.classes:  # so that a wrong dispersion does not set off the other checks
            residuals = [r / np.sqrt(s + 1e-300)[:, None, None] for r, s in zip(residuals, squares, strict=True)]
        trends = (np.sqrt(((members @ r) ** 2).sum(axis=(1, 2))) for r in residuals)
        yield "mean_structure", Discrepancy("Trend in the residuals", *trends)
        if family.classes:
            return
        yield "dispersion", Discrepancy("Mean squared Pearson residual", *squares)
        if family.means[0] == 0 and np.all(family.support.allows(np.zeros(1))):
            yield "zeros", Discrepancy("Share of zeros", *((y == 0).mean(axis=1) for y in responses))
        scaled = [r[..., 0] for r in residuals]
        yield "distribution", Discrepancy("Skewness of the residuals", *((z * z * z).mean(axis=1) for z in scaled))
        yield "outliers", Discrepancy("Largest residual", *(np.abs(z).max(axis=1) for z in scaled))

    def notes(self, nobs: int) -> list[str]:
        return [f"The replicates are of {self.n:,} observations from all over the table."] * (self.n < nobs)

    def checks(self) -> list[Check]:
        return [_RULES[name].judge(name, found) for name, found in self.discrepancies.items()]


def _repeated(block: Block, rng: np.random.Generator) -> Block:
    """With each row as often as it occurred, or a random few of those."""
    if block.frequencies is None:
        return block
    ends = np.cumsum(block.frequencies)
    taken = np.sort(rng.choice(int(ends[-1]), min(int(ends[-1]), 2 * _MOST_ROWS), replace=False))
    return replace(block.rows(np.searchsorted(ends, taken, side="right")), frequencies=None)


@dataclass(frozen=True)
class _Rule:
    """`finding` and `is_large` take a discrepancy's typical value in the data, and that in the replicates."""

    finding: str
    is_large: Callable[[float, float], bool]
    consequence: str
    advice: str
    is_two_sided: bool = True

    def judge(self, name: str, found: Discrepancy) -> Check:
        (observed, replicated), pvalue = found.typical, found.pvalue if self.is_two_sided else found.above
        finding = self.finding.format(observed, replicated)
        check = Check(name, "pass", finding, size=observed - replicated, pvalue=pvalue, test="posterior predictive")
        if pvalue < ALPHA and self.is_large(observed, replicated):
            return replace(check, verdict="flag", consequence=self.consequence, advice=self.advice)
        return check


_RULES = {
    "mean_structure": _Rule(
        "In groups of rows with like predictions, the mean residual is typically {:.2f} standard deviations from "
        "zero, against {:.2f} in replicates.",
        lambda observed, replicated: observed**2 - replicated**2 > 0.1**2,
        "Predictions are too high in some places and too low in others.",
        "Try a curve such as ns(x, 3), an interaction or another link.",
        is_two_sided=False,
    ),
    "dispersion": _Rule(
        "The mean squared Pearson residual is {:.2f}, against {:.2f} in replicates.",
        lambda observed, replicated: not replicated / 1.2 <= observed <= replicated * 1.2,
        "With more spread than the model allows, the credible intervals are too narrow; with less, too wide.",
        "Use a family whose spread is estimated, such as negative_binomial or beta_binomial, or model it with "
        "dispersion=.",
    ),
    "zeros": _Rule(
        "Zeros make up {:.1%} of the rows, against {:.1%} in replicates.",
        lambda observed, replicated: abs(observed - replicated) > 0.01,
        "Predicted chances are wrong.",
        "If the dispersion is right, give the zeros a model of their own: for counts, zero_inflation= or hurdle=.",
    ),
    "distribution": _Rule(
        "The residuals have a skewness of {:.2f}, against {:.2f} in replicates.",
        lambda observed, replicated: abs(observed - replicated) > 0.4,
        "Prediction intervals miss more often on one side than they claim.",
        "Try another family, and compare the two with compare().",
    ),
    "outliers": _Rule(
        "The largest residual is {:.1f} standard deviations, against {:.1f} in replicates.",
        lambda observed, replicated: observed > 1.25 * replicated,
        "A few rows may decide the estimates.",
        "Look for errors in the rows that loo().pointwise predicts worst, or try a family with a longer tail.",
        is_two_sided=False,
    ),
}
