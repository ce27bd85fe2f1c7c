"""Information criteria of several models, and the weight of evidence for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array
from deviance.errors import ComparisonError, require_choice
from deviance.inference.comparison.comparable import on_one_criterion, require_comparable
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood import goodness

CRITERIA = ("aic", "aicc", "bic", "qaic", "qaicc")


@dataclass(frozen=True)
class Criterion:
    """`dispersion` divides the log-likelihood. If it is above 1, estimating it counts as a parameter."""

    name: str
    nobs: int
    dispersion: float = 1.0
    is_quasi: bool = False

    @staticmethod
    def of(name: str, fits: Sequence[Fitted]) -> Criterion:
        require_choice("criterion", name, CRITERIA)
        largest = max(fits, key=lambda fitted: fitted.n_params)
        family, nobs = largest.family, largest.cases.nobs
        if any(fitted.specification.sampling_weights is not None for fitted in fits):
            raise ComparisonError(
                f"A fit with sampling weights has no likelihood, and so no {name.upper()}. Test its terms with "
                "anova(), or compare cross_validate()."
            )
        quasi = [fitted.family.title for fitted in fits if not fitted.family.has_likelihood]
        if quasi and not name.startswith("q"):
            raise ComparisonError(
                f'The {quasi[0]} family has no likelihood, and so no {name.upper()}. Use criterion="qaicc".'
            )
        if not name.startswith("q"):
            return Criterion(name, nobs)
        if quasi and not all(fitted.family.is_same(family) for fitted in fits):
            raise ComparisonError(f"A {quasi[0]} fit can be compared only with others of that family. Refit the rest.")
        if not quasi and (not family.discrete or family.levels):
            raise ComparisonError(
                f'QAIC corrects counts for overdispersion. For {family.title} fits, use criterion="aicc".'
            )
        if not largest.df_residual:
            raise ComparisonError("The largest model is saturated, so it gives no dispersion for QAIC. Leave it out.")
        dispersion = largest.solution.pearson / largest.df_residual
        return Criterion(name, nobs, dispersion if quasi else max(dispersion, 1.0), bool(quasi))

    def loglik(self, fitted: Fitted) -> float:
        """A quasi-likelihood is known only up to a constant, and is taken against the saturated model."""
        return -fitted.deviance / 2 if self.is_quasi else fitted.loglik

    def __call__(self, loglik: float, k: float) -> float:
        loglik, k = loglik / self.dispersion, k + (self.dispersion > 1 and not self.is_quasi)
        if self.name == "bic":
            return goodness.bic(loglik, k, self.nobs)
        return goodness.aicc(loglik, k, self.nobs) if self.name.endswith("cc") else goodness.aic(loglik, k)

    @property
    def notes(self) -> list[str]:
        if not self.name.startswith("q"):
            return []
        quasi = "loglik is the quasi-likelihood against the saturated model: minus half the deviance."
        return [f"All models use the dispersion of the largest, {self.dispersion:.4g}.", *[quasi] * self.is_quasi]


@dataclass(frozen=True)
class Ranking:
    """Models, best first. `order` gives each one's place among those that were given."""

    criterion: Criterion
    order: list[int]
    columns: dict[str, Array]
    notes: list[str]

    @staticmethod
    def of(criterion: Criterion, logliks: Sequence[float], n_params: Sequence[float]) -> Ranking:
        values = np.array([criterion(loglik, k) for loglik, k in zip(logliks, n_params, strict=True)])
        order = np.argsort(values, kind="stable")
        if not np.isfinite(best := values[order[0]]):
            cause = "a model fits every row exactly" if best < 0 else "every model has too many parameters for its rows"
            raise ComparisonError(f"The best {criterion.name.upper()} is infinite, since {cause}. Use simpler models.")
        relative = np.exp((best - values[order]) / 2)
        columns = {
            "n_params": np.array(n_params)[order],
            "loglik": np.array(logliks)[order],
            criterion.name: values[order],
            "delta": values[order] - best,
            "relative_likelihood": relative,
            "weight": relative / np.nansum(relative),
        }
        return Ranking(criterion, order.tolist(), columns, criterion.notes)


def ranking(fits: Mapping[str, Fitted], criterion: str) -> Ranking:
    if not fits:
        raise ComparisonError("There are no fits to compare.")
    require_comparable(fits)
    fits, notes = on_one_criterion(fits)
    measure = Criterion.of(criterion, list(fits.values()))
    found = Ranking.of(measure, [measure.loglik(f) for f in fits.values()], [f.n_params for f in fits.values()])
    return replace(found, notes=[*found.notes, *notes])
