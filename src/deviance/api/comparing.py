"""The calls that test, rank, search and average several fits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from deviance.arrays import Array
from deviance.errors import ComparisonError, counted, listed
from deviance.fit import Fit
from deviance.inference import wald
from deviance.inference.comparison import averaging
from deviance.inference.comparison.nested import nested_tests
from deviance.inference.comparison.ranking import Ranking, ranking
from deviance.inference.comparison.selection import Search, Subset
from deviance.inference.fitted import Fitted
from deviance.inference.progress import tracked
from deviance.inference.testing.recoding import formulas, submodel
from deviance.model.model import Model
from deviance.present.noted import Noted, noted
from deviance.present.testing import COLUMNS, distribution_of, values_of

MAX_AVERAGED = 4096


def anova(*fits: Fit, test: str | None = None, **named: Fit) -> pd.DataFrame:
    """Test nested models, each against the next smaller. `test` is as in `Fit.anova`.

    The fits may differ in their family, if one is a special case of the next, as the Poisson is of the
    negative binomial. The p-value then allows for a parameter that lies on its boundary, as it does
    for the variance of a random effect.

    Examples:
        >>> import deviance as dv
        >>> large = dv.glm("breaks ~ wool * tension", dv.datasets.load("warpbreaks"), family="poisson")
        >>> print(f"{dv.anova(large.update('. ~ wool + tension'), large)['statistic'].iloc[1]:.2f}")
        28.09
    """
    found = nested_tests(_fitted(_named(fits, named)), test)
    sizes = [(fitted.n_params, fitted.deviance, fitted.loglik) for fitted in found.fits.values()]
    values = np.hstack([sizes, np.vstack([np.full(3, np.nan), values_of(found.tests)])])
    statistics = listed(dict.fromkeys(map(distribution_of, found.tests)), last="or")
    notes = [*found.notes, f"The statistic is {statistics}."]
    return noted(values, pd.Index(list(found.fits), name="model"), ["n_params", "deviance", "loglik", *COLUMNS], notes)


def compare(*fits: Fit, criterion: str = "aicc", **named: Fit) -> pd.DataFrame:
    """Rank fits to the same rows, best first, by "aicc", "aic", "bic", "qaic" or "qaicc".

    `delta` is the distance from the best, `relative_likelihood` is exp(-delta / 2), and the `weight`s are
    those scaled to add up to 1. The models need not be nested. Posteriors are ranked by cross-validation instead.
    """
    models = _named(fits, named)
    if any(hasattr(model, "loo") for model in models.values()):
        return _compare_posteriors(models)
    found, names = ranking(_fitted(models), criterion), list(models)
    return _table(found, [names[i] for i in found.order], _Listed(models, criterion))


def _compare_posteriors(named: Mapping[str, Any]) -> pd.DataFrame:
    from deviance.posterior.comparison import compare_posteriors

    if others := [name for name, model in named.items() if not hasattr(model, "loo")]:
        raise ComparisonError(f"Posteriors compare only with one another. Fit {listed(others)} with bayes() too.")
    return compare_posteriors({name: posterior._candidate() for name, posterior in named.items()})


def all_subsets(fit: Fit, criterion: str = "aicc") -> pd.DataFrame:
    """The table of `compare` for every sub-model in which interactions keep their lower terms, up to 32,768 of them.

    All are fitted to the fit's own rows. The table, or some of its rows, can go to `average`.
    """
    search = Search(_only(fit), criterion)
    subsets, found = search.all_subsets()
    labels = [search.label(subset) for subset in subsets]
    table = _table(found, labels, _Searched(search.fitted, dict(zip(labels, subsets, strict=True)), criterion))
    if failed := int(np.isnan(found.columns["loglik"]).sum()):
        table.notes = (*table.notes, f"No maximum was found for {counted(failed, 'sub-model')}, listed last.")
    return table


def stepwise(fit: Fit, criterion: str = "aic") -> Fit:
    """The sub-model reached by dropping or putting back one term at a time, while that lowers the criterion.

    It keeps the fit's rows. Its p-values and intervals do not allow for the search, and so are too optimistic.
    """
    search = Search(_only(fit), criterion)
    chosen = search.stepwise()
    return fit if len(chosen) == len(search.terms) else Fit(submodel(search.fitted, chosen))


def average(fits: Iterable[Fit] | Mapping[str, Fit] | pd.DataFrame, criterion: str | None = None) -> Average:
    """Average fits by their weights under a criterion, by default "aicc".

    `fits` is a list or a dict, or rows of the table from `compare` or `all_subsets`, whose criterion then applies.
    """
    if not isinstance(fits, pd.DataFrame):
        return Average(_named((fits,), {}), criterion or "aicc")
    origin = getattr(fits, "origin", None)
    if not isinstance(origin, _Listed | _Searched) or not set(fits.index) <= origin.models.keys():
        raise ComparisonError("A table to average must be rows of one from dv.compare or dv.all_subsets.")
    return Average(origin.fits(list(fits.dropna().index)), criterion or origin.criterion)


class Average:
    """Model-averaged coefficients and predictions. A term that a model lacks counts as 0 there."""

    def __init__(self, fits: Mapping[str, Fit], criterion: str) -> None:
        self.models = compare(fits, criterion=criterion)  # type: ignore[arg-type]
        weights = self.models["weight"][self.models["weight"] > 0]
        self._fits, self._weights = [fits[name] for name in weights.index], weights.to_numpy()

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """`estimate`, `se`, `lower` and `upper`. The standard errors include the spread between the models."""
        names, estimates, errors = averaging.coefficients([fit._fitted for fit in self._fits], self._weights)
        reach = wald.cutoff(level, np.inf) * errors
        columns = {"estimate": estimates, "se": errors, "lower": estimates - reach, "upper": estimates + reach}
        return pd.DataFrame(columns, pd.Index(names, dtype=object))

    @property
    def coef(self) -> pd.Series:
        return self.table()["estimate"]

    @property
    def se(self) -> pd.Series:
        return self.table()["se"]

    @property
    def weights(self) -> pd.Series:
        return self.models["weight"]

    @property
    def importance(self) -> pd.Series:
        """For each term, the summed weight of the models that have it."""
        return pd.Series(averaging.importance([fit._fitted for fit in self._fits], self._weights), dtype=float)

    def predict(self, data: Any = None) -> Any:
        """The weighted mean of the models' predicted means."""
        return sum(weight * fit.predict(data) for fit, weight in zip(self._fits, self._weights, strict=True))

    def intervals(self, data: Any = None, level: float = 0.95) -> pd.DataFrame:
        """For the averaged mean. Each limit is the weighted mean of the models' own, widened for their spread."""
        tables = [fit.intervals(data, level=level) for fit in self._fits]
        estimates, errors, lower, upper = np.moveaxis(np.array(tables), -1, 0)
        mean, se = averaging.averaged(estimates, errors, self._weights)
        within = self._weights @ errors
        widening: Array = np.divide(se, within, out=np.ones(len(se)), where=within > 0)
        ends = [mean + widening * (self._weights @ end - mean) for end in (lower, upper)]
        return pd.DataFrame(np.column_stack([mean, se, *ends]), tables[0].index, tables[0].columns)

    def __repr__(self) -> str:
        try:
            coefficients = str(self.table())
        except ComparisonError as reason:
            coefficients = str(reason)
        return f"The average of {counted(len(self.models), 'model')}\n\n{coefficients}\n\n{self.models.head(10)!r}"


@dataclass(frozen=True)
class _Listed:
    """The fits behind a table."""

    models: Mapping[str, Fit]
    criterion: str

    def fits(self, names: list[str]) -> dict[str, Fit]:
        return {name: self.models[name] for name in names}


@dataclass(frozen=True)
class _Searched:
    """The sub-models behind a table, which are fitted in full only when they are asked for."""

    parent: Fitted
    models: Mapping[str, Subset]
    criterion: str

    def fits(self, names: list[str]) -> dict[str, Fit]:
        if len(names) > MAX_AVERAGED:
            raise ComparisonError(f"At most {MAX_AVERAGED:,} sub-models are averaged. Take table[table.delta < 10].")
        found = tracked(
            lambda name: submodel(self.parent, self.models[name]), names, "Refitting", self.parent.cases.rows.n
        )
        return dict(zip(names, map(Fit, found), strict=True))


def _table(found: Ranking, names: list[str], origin: _Listed | _Searched) -> Noted:
    table = noted(found.columns, pd.Index(names, name="model"), None, found.notes)
    table.origin = origin
    return table


def _only(fit: object) -> Fitted:
    if not isinstance(fit, Fit):
        raise ComparisonError(f"This takes fits from dv.glm, not {type(fit).__name__}.")
    return fit._fitted


def _fitted(fits: Mapping[str, Fit]) -> dict[str, Fitted]:
    return {name: _only(fit) for name, fit in fits.items()}


def _named(fits: tuple[Any, ...], named: Mapping[str, Fit]) -> dict[str, Fit]:
    """A fit without a name is called by whatever sets it apart from the others. The fits may come as one collection."""
    single = fits[0] if len(fits) == 1 else None
    if isinstance(single, Mapping):
        return {str(name): fit for name, fit in single.items()} | dict(named)
    fits = tuple(single) if isinstance(single, Iterable) else fits
    traits = [_traits(fit._model if hasattr(fit, "loo") else _only(fit).model) for fit in fits]
    columns = list(zip(*traits, strict=True))
    telling = [column for column in columns if len(set(column)) > 1] or columns[:1]
    found: dict[str, Fit] = {}
    for i, (fit, *words) in enumerate(zip(fits, *telling, strict=True), start=1):
        name = ", ".join(filter(None, words))
        found[f"{name} ({i})" if name in found or name in named else name] = fit
    return found | dict(named)


def _traits(model: Model) -> tuple[str, ...]:
    family, parts = model.family, formulas(model)
    fixed = "".join(f" ({name} = {value:g})" for name, value in family.fixed_parameters.items())
    main, others = parts.pop("formula"), ", ".join(f"{argument} {formula}" for argument, formula in parts.items())
    return main, family.title + fixed, f"{family.link.name} link", others
