"""What every fit holds: its estimates, measures of fit and predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Array
from deviance.data.sources import as_table
from deviance.errors import NotDefinedError, SeparationWarning, require_choice, warn
from deviance.families.base import Family
from deviance.formula.terms import updated_formula
from deviance.inference import wald
from deviance.inference.findings import Findings
from deviance.inference.fitted import Fitted, fit_model, with_rows
from deviance.inference.likelihood import goodness
from deviance.inference.prediction.predictions import Predictions, counts_to_predict
from deviance.inference.results import Results
from deviance.model.cases import Cases
from deviance.model.model import Model
from deviance.model.new_rows import Target, fitted_rows, new_rows
from deviance.present.robust import untestable

if TYPE_CHECKING:
    from deviance.inference.mixed.shares import Shares
    from deviance.present.summary import Summary

MAX_VCOV = 20_000
_QUADRATURE_ERROR = 0.01  # of the log-likelihood, from which it could matter


def warn_of_cautions(model: Model, cases: Cases) -> None:
    for caution in (*model.cautions, *cases.dropped.outside_bands()):
        warn(caution)


class Modelled:
    """What a fit and a posterior have in common."""

    def __init__(self, model: Model, nobs: int) -> None:
        self._model, self._nobs = model, nobs

    @property
    def formula(self) -> str:
        """The formula, with its terms spelt out."""
        return str(self._model.main.formula)

    @property
    def family(self) -> Family:
        return self._model.family

    @property
    def link(self) -> str:
        return self.family.link.name

    @property
    def nobs(self) -> int:
        return self._nobs

    def _by_row(self, values: Array, index: pd.Index, name: str) -> Any:
        if values.ndim == 1:
            return pd.Series(values, index.view(), name=name, copy=False)
        levels = self.family.levels or ()
        return pd.DataFrame(values, index.view(), list(levels[len(levels) - values.shape[1] :]), copy=False)


class Estimates(Modelled):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted.model, fitted.nobs)
        self._results: Results = fitted
        self._findings = Findings.of(fitted)
        warn_of_cautions(fitted.model, fitted.cases)
        if fitted.estimate.random and (error := fitted.estimate.random.quadrature_error) > _QUADRATURE_ERROR:
            warn(
                f"Even {fitted.estimate.random.points} points of quadrature leave the log-likelihood unsure by about "
                f"{error:.2g}, since the groups differ so much. Their variance is only roughly estimated."
            )
        if fitted.n_clusters and (caution := untestable(fitted)):
            warn(caution)
        if self._findings.separation:
            warn(self._findings.separation, SeparationWarning)

    @property
    def _fitted(self) -> Fitted:
        """For the questions that need the rows."""
        return with_rows(self._results)

    def update(self, formula: str | None = None, **arguments: Any) -> Self:
        """Fit again with some of `glm`'s arguments changed. In the formula, a dot stands for the old side.

        A new `family` takes its own default link, unless `link` is given too.
        """
        self._fitted.cases.checksums.verify()
        table = as_table(arguments.pop("data", self._fitted.cases.table))
        if formula is not None:
            arguments["formula"] = updated_formula(self._model.main.formula, formula)
        asked = self._fitted.specification
        if self._fitted.cases.has_recast_weights:
            asked = asked.updated(weights=asked.sampling_weights, sampling_weights=None)
        return type(self)(fit_model(asked.updated(**arguments), table))

    # Coefficients

    @property
    def _names(self) -> pd.Index:
        """A view, since fits share the names and a caller may rename an index."""
        return self._model.schema.coefficient_names.view()

    def _series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values[self._model.is_coefficient], self._names, name=name, copy=False)

    @property
    def coef(self) -> pd.Series:
        """The estimates: NaN for an aliased column, and infinite under separation."""
        return self._series(self._results.estimate.coefficients, "estimate")

    @property
    def se(self) -> pd.Series:
        return self._series(self._results.standard_errors, "se")

    @property
    def statistic(self) -> pd.Series:
        """Each estimate over its standard error: t where the dispersion is estimated, and otherwise z."""
        return self._series(wald.statistics(self._results), "statistic")

    @property
    def pvalues(self) -> pd.Series:
        return self._series(wald.pvalues(self._results), "pvalue")

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        at = np.flatnonzero(self._model.is_coefficient)
        if len(at) > MAX_VCOV:
            raise NotDefinedError(f"The covariance matrix of {len(at):,} coefficients is too large to form. Use se.")
        known = np.where(self._results.estimate.is_finite[at], 1.0, np.nan)
        return pd.DataFrame(self._results.covariance.matrix(at) * known * known[:, None], self._names, self._names)

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of phi, or its known value. With random effects, that of the fit's own criterion."""
        return self._results.dispersion

    @property
    def family_params(self) -> pd.Series:
        """Theta, precision, shape or power, whether given or estimated."""
        return pd.Series({name: value for name, (value, _) in self._results.family_parameters().items()}, dtype=float)

    @property
    def family_params_se(self) -> pd.Series:
        """Their standard errors; NaN for one that was given, or is on its boundary."""
        return pd.Series({name: se for name, (_, se) in self._results.family_parameters().items()}, dtype=float)

    # How the fit went

    @property
    def converged(self) -> bool:
        """Always true: a fit that does not converge raises `ConvergenceError`."""
        return True

    @property
    def iterations(self) -> int:
        return self._results.estimate.iterations

    @property
    def aliased(self) -> list[str]:
        """The coefficients whose columns are combinations of earlier ones."""
        return list(self._findings.aliased)

    @property
    def separated(self) -> list[str]:
        """The coefficients that have no finite estimate."""
        return list(self._findings.separated)

    # How well it fits

    @property
    def df_residual(self) -> float:
        return self._results.df_residual

    @property
    def n_params(self) -> float:
        """The k of AIC: the coefficients, and the dispersion and family parameters where they are estimated."""
        return self._results.n_params

    @property
    def deviance(self) -> float:
        return self._results.deviance

    @cached_property
    def _null(self) -> goodness.NullModel:
        return goodness.NullModel(self._fitted)

    @property
    def _null_statistics(self) -> goodness.Null:
        return self._null

    @property
    def null_deviance(self) -> float:
        """Of the model with only the intercept and the offset, and no random effects."""
        return self._null_statistics.deviance

    @property
    def loglik(self) -> float:
        """The maximum of the log-likelihood, over the dispersion too; NaN for a quasi family."""
        return self._results.loglik

    @property
    def aic(self) -> float:
        return goodness.aic(self.loglik, self.n_params)

    @property
    def aicc(self) -> float:
        return goodness.aicc(self.loglik, self.n_params, self.nobs)

    @property
    def bic(self) -> float:
        return goodness.bic(self.loglik, self.n_params, self.nobs)

    @cached_property
    def _shares(self) -> Shares:
        from deviance.inference.mixed.shares import shares

        return shares(self._fitted)

    @property
    def r2(self) -> pd.Series:
        """`deviance`, `mcfadden`, `cox_snell` and `nagelkerke`; the last three only for a discrete response.

        For the linear model, `deviance` is the usual R², and there is `adjusted` too.
        With random effects: `marginal` for the fixed effects alone, and `conditional` for both kinds.
        """
        if self._model.groups:
            return pd.Series(self._shares.r2, name="r2")
        return pd.Series(goodness.r_squared(self._results, self._null_statistics), name="r2")

    # Rows

    def _target(self, data: Any, unknown: str, random: str) -> Target:
        require_choice("random", random, ("conditional", "zero", "marginal"))
        if data is None:
            return fitted_rows(self._fitted.solution.source, self._fitted.cases.index, random)
        return new_rows(self._model, data, unknown, random)

    def _is_marginal(self, random: str) -> bool:
        return random == "marginal" and bool(self._model.groups)

    @property
    def fitted(self) -> Any:
        """The mean of each row used; for a categorical response, a DataFrame of probabilities."""
        return self.predict()

    def predict(
        self,
        data: Any = None,
        scale: str = "response",
        *,
        part: str | None = None,
        unknown: str = "raise",
        random: str = "conditional",
    ) -> Any:
        """One value for each row of `data` (by default, the fitted rows), NaN where a predictor is missing.

        `scale="link"` gives the linear predictor. `part` gives one parameter of the distribution in place
        of the mean, such as "count", "zero", "positive" or "theta". `unknown` is for a level that no fitted row
        had: "raise" refuses it, "missing" predicts NaN, and "baseline" takes it for the factor's first level.

        `random` is for random effects. "conditional" uses each row's own, which are 0 in a new group. "zero" is for
        a typical group, and "marginal" is the mean over all groups, which differs unless the link is the identity.
        """
        require_choice("scale", scale, ("response", "link"))
        predictions, target = Predictions(self._model, self._results.estimate), self._target(data, unknown, random)
        function = predictions.part(part, scale) if part else predictions.link if scale == "link" else predictions.mean
        if self._is_marginal(random) and scale == "response":
            function = predictions.averaged(function)
        values = predictions.evaluate(target, function, checked=data is not None, on_link_scale=scale == "link")
        return self._by_row(values, target.index, part or self._model.response)

    def predict_probabilities(
        self,
        data: Any = None,
        values: Any = None,
        *,
        trials: int = 1,
        unknown: str = "raise",
        random: str = "conditional",
    ) -> pd.DataFrame:
        """P(Y = k) for each row, with a column for each k in `values`.

        By default these are the categories, or the counts from 0 to the largest that was fitted.
        For a binomial, k counts the successes in `trials`.
        """
        if self.family.levels:
            probabilities: pd.DataFrame = self.predict(data, unknown=unknown, random=random)
            return probabilities if values is None else probabilities[list(map(str, np.atleast_1d(values)))]
        predictions, target = Predictions(self._model, self._results.estimate), self._target(data, unknown, random)
        counts = counts_to_predict(self._results, values, trials)
        function = predictions.chances(counts, trials)
        function = predictions.averaged(function) if self._is_marginal(random) else function
        found = predictions.evaluate(target, function, checked=data is not None)
        return pd.DataFrame(found, target.index.view(), counts)

    def predict_class(self, data: Any = None, *, unknown: str = "raise", random: str = "conditional") -> pd.Series:
        """The likeliest category of each row."""
        if not (classes := self.family.classes):
            raise NotDefinedError(f"The response of this {self.family.title} model is not a category. Use predict().")
        chances = self.predict(data, unknown=unknown, random=random)
        values = chances.to_numpy() if self.family.levels else np.column_stack([1 - chances, chances])
        codes = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1))
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(classes)), chances.index, name=self._model.response)

    # Showing it

    def summary(self) -> Summary:
        from deviance.present.summary import summarize

        with self._fitted.cases.checksums.verified():
            return summarize(self._fitted, self._null, self._findings, self._shares if self._model.groups else None)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()
