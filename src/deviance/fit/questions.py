"""Intervals, tests, residuals and scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deviance.fit.meanings import Meanings, Names, listed_names
from deviance.fit.smooth import Smooths
from deviance.inference import wald
from deviance.inference.parameters import default_names
from deviance.inference.testing.confidence import confidence_limits
from deviance.present.noted import frame, interval_table, noted, response_table

if TYPE_CHECKING:
    from deviance.inference.effects.linearized import Estimated
    from deviance.inference.effects.variables import Variables
    from deviance.inference.testing.hypotheses import Test
    from deviance.present.likelihood import Profile, Surface

_ESTIMATES = ("estimate", "se", "statistic", "pvalue", "lower", "upper")


class Questions(Smooths, Meanings):
    # Coefficients

    def table(self, level: float = 0.95, exponentiate: bool = False, method: str = "wald") -> pd.DataFrame:
        """The coefficients with `estimate`, `se`, `statistic`, `pvalue`, `lower` and `upper`.

        `method` is that of the limits, as in `confint`. `exponentiate` gives ratios, such as odds ratios;
        their `se` is by the delta method. Where each coefficient has its own degrees of freedom, `df` has them.
        """
        if method == "wald":  # without looking up each name, of which there may be a million
            limits = np.column_stack(wald.limits(self._results, level))[self._model.is_coefficient]
        else:
            limits = confidence_limits(self._results, self._names.tolist(), level, method)
        values = np.column_stack([self.coef, self.se, self.statistic, self.pvalues, limits])
        if exponentiate:
            with np.errstate(all="ignore"):
                values[:, [0, 4, 5]] = np.exp(values[:, [0, 4, 5]])
                values[:, 1] *= values[:, 0]
        table = frame(values, self._names, _ESTIMATES)
        if np.ndim(df := self._results.coefficient_df):
            table.insert(2, "df", df[self._model.is_coefficient])
        return table

    def confint(
        self,
        level: float = 0.95,
        method: str | None = None,
        *,
        parameters: Names = None,
        resamples: int = 2000,
        seed: Any = 0,
    ) -> pd.DataFrame:
        """`lower` and `upper` limits for the coefficients, the family's estimated parameters and the `components`.

        Args:
            method: "profile" (the default, unless the errors are robust), "wald" or "bootstrap".
            parameters: Only these. An estimated dispersion can be named too, as "dispersion" or "sigma".
            resamples: For the bootstrap, which draws rows, or clusters if there are any. With random effects, it
                draws new effects and responses from the model.
        """
        names = default_names(self._results) if parameters is None else listed_names(parameters)
        limits = confidence_limits(self._results, names, level, method, resamples, seed)
        is_usual = parameters is None and len(names) == len(self._names)
        return frame(limits, self._names if is_usual else pd.Index(names, dtype=object), ("lower", "upper"))

    # Tests

    def anova(self, type: int = 2, test: str | None = None) -> pd.DataFrame:
        """A test of each term, with `df`, `statistic` and `pvalue`.

        A linear model also has `sum_squares` and `partial_eta_squared`.

        Args:
            type: 1 adds the terms in order. 2 tests each after all that do not contain it.
                3 tests each after all others, under sum-to-zero coding.
            test: "lrt", "F", "score" or "wald". By default Wald's if the errors are robust, F if the
                dispersion is estimated, and otherwise the likelihood ratio. With random effects, only a linear
                model has F tests.
        """
        from deviance.inference.testing import tests
        from deviance.present.testing import term_table

        test = tests.chosen_test(self._fitted, test)
        is_varied = self._results.has_varied_df and test in ("wald", "F" * bool(self._model.groups))
        notes = ["The model was refitted by maximum likelihood for these tests."] * (
            test == "lrt" and self._results.is_reml
        )
        table = term_table(found := tests.term_tests(self._fitted, type, test), type, test, is_varied, notes)
        if (
            self.family.is_quadratic
            and not (self._model.groups or self._model.smooths)
            and self._results.specification.sampling_weights is None
        ):
            table["sum_squares"] = tests.sums_of_squares(self._fitted, type, found if test == "F" else None)
            table["partial_eta_squared"] = table["sum_squares"] / (table["sum_squares"] + self.deviance)
        return table

    def test(self, *hypotheses: str) -> Test:
        """Wald's test that all the hypotheses hold, such as `"x1 = x2"` and `"2 * x1 + g[b] = 1"`.

        The `statistic` is F where the dispersion is estimated, and otherwise chi-squared.
        """
        from deviance.inference.testing.hypotheses import linear_test

        return linear_test(self._results, hypotheses)

    def goodness_of_fit(self) -> pd.DataFrame:
        """Pearson's statistic and the deviance, with a `pvalue` only where they follow a chi-squared distribution."""
        from deviance.inference.likelihood.adequacy import goodness_of_fit

        found = goodness_of_fit(self._fitted)
        columns = {
            "statistic": [found.pearson, found.deviance],
            "df": found.df,
            "pvalue": [found.pearson_pvalue, found.deviance_pvalue],
        }
        notes = [f"{found.reason} Use check()."] if found.reason else []
        return noted(columns, pd.Index(["pearson", "deviance"]), None, notes)

    # Rows

    def residuals(self, kind: str = "deviance", *, seed: Any = 0) -> Any:
        """One for each row used.

        `kind` is "deviance", "pearson", "response", "working", "standardized", "studentized" or "quantile".
        The last is randomized, by `seed`, where the response is discrete or censored.
        """
        from deviance.inference.prediction.residuals import residuals

        return self._by_row(residuals(self._fitted, kind, seed), self._fitted.cases.index, kind)

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix; with frequencies, that of one occurrence of each row."""
        from deviance.inference.prediction.influence import leverage

        return self._by_row(leverage(self._fitted), self._fitted.cases.index, "leverage")

    @property
    def cooks_distance(self) -> pd.Series:
        from deviance.inference.prediction.influence import cooks_distance

        return self._by_row(cooks_distance(self._fitted), self._fitted.cases.index, "cooks_distance")

    def vif(self) -> pd.DataFrame:
        """Each term's `gvif` and `df`. `se_factor`, gvif^(1 / (2 df)), is the inflation of a standard error."""
        from deviance.inference.prediction.influence import gvif

        table = pd.DataFrame(gvif(self._fitted), columns=["term", "gvif", "df"]).set_index("term")
        return table.assign(se_factor=table["gvif"] ** (0.5 / table["df"]))

    def intervals(
        self,
        data: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        scale: str = "response",
        *,
        weights: Any = None,
        unknown: str = "raise",
        random: str = "conditional",
    ) -> pd.DataFrame:
        """`estimate`, `se`, `lower` and `upper` for each row of `data`, and for each category if there are any.

        `kind="confidence"` is for the mean, and "prediction" for a new response. The latter depends on the
        new rows' `weights`, or trials: a number, an array or a column's name, and by default 1.
        `unknown` and `random` are as in `predict`. An interval for a new group includes the spread of groups.
        """
        from deviance.inference.prediction.intervals import intervals, weighted_target

        target = self._target(data, unknown, random)
        target = weighted_target(self.family, self._results.specification, target, data, weights, kind)
        values = intervals(
            self._results, target, kind, level, scale, checked=data is not None, is_marginal=self._is_marginal(random)
        )
        return interval_table(self._model, values, target.index)

    def simulate(self, n: int = 1, seed: Any = None, *, random: str = "marginal") -> pd.DataFrame:
        """`n` columns of new responses for the fitted rows, drawn at the estimates.

        They are on the scale of `fitted`, so proportions where there are trials. Times are not censored.
        Each column has new random effects; with `random="conditional"` the fitted ones, and with "zero" none.
        """
        from deviance.inference.prediction.simulation import simulate

        return response_table(self.family, simulate(self._fitted, n, seed, random), self._fitted.cases.index)

    # Meaning

    @property
    def _subject(self) -> Estimated:
        from deviance.inference.effects.linearized import Estimated

        return Estimated(self._results, self._variables())

    def _variables(self) -> Variables:
        from deviance.inference.effects.variables import Variables

        return Variables(self._model, self._fitted.cases, self._fitted.solution.source)

    def estimate(self, *expressions: str, level: float = 0.95) -> pd.DataFrame:
        """Functions of the coefficients, such as `"-Intercept / dose"`, with errors by the delta method."""
        from deviance.inference.effects.expressions import estimated

        return noted(estimated(self._results, expressions, level), pd.Index(expressions), None, ())

    # Predictive accuracy

    def score(self, data: Any = None) -> pd.Series:
        """How well the model predicts the rows of `data`, by default the fitted ones.

        It has the mean unit `deviance`, `rmse`, `mae`, `calibration_slope`, `observed_over_expected` and `gini`,
        and for binary data `auc` and `brier`. Rows weigh by their prior weights or trials.
        """
        from deviance.inference.prediction import scores

        found = scores.of_fitted_rows(self._fitted) if data is None else scores.of_new_rows(self._results, data)
        return pd.Series(scores.scores(self.family, [found]), name="score")

    def cross_validate(self, folds: int | str = 10, group: str | None = None, seed: Any = 0) -> pd.Series:
        """`score` for predictions of each fold from a fit to the others, which learns even its knots anew.

        `folds` is their number, or a column that holds them. Rows with the same value of `group` stay in one fold.
        """
        from deviance.inference.prediction.cross_validation import out_of_fold
        from deviance.inference.prediction.scores import scores

        return pd.Series(scores(self.family, out_of_fold(self._fitted, folds, group, seed)), name="score")

    # The likelihood

    @property
    def null_loglik(self) -> float:
        """Of the model with only the intercept and the offset."""
        return self._null_statistics.loglik

    @property
    def saturated_loglik(self) -> float:
        """Of the model with a mean for each row, under this fit's spread."""
        from deviance.inference.likelihood.landscape import saturated_loglik

        return saturated_loglik(self._fitted)

    def loglik_at(self, values: Mapping[str, float], kind: str = "slice") -> float:
        """The log-likelihood at values of your choice, such as `{"Intercept": 65, "sigma": 2}`.

        The other parameters stay at their estimates; with `kind="profile"` they are maximized over.
        """
        from deviance.inference.likelihood.landscape import loglik_at

        return loglik_at(self._fitted, values, kind)

    def profile(
        self, name: str, values: Any = None, *, kind: str = "profile", level: float = 0.95, points: int = 61
    ) -> Profile:
        """The likelihood along one coefficient, family parameter or "sigma".

        A "profile" maximizes over the other parameters, and a "slice" holds them at their estimates.
        """
        from deviance.inference.likelihood.landscape import landscape
        from deviance.present.likelihood import Profile

        return Profile(landscape(self._fitted, listed_names([name]), [values], kind, level, points))

    def surface(
        self,
        x: str,
        y: str,
        x_values: Any = None,
        y_values: Any = None,
        *,
        kind: str = "profile",
        level: float = 0.95,
        points: int = 41,
    ) -> Surface:
        """The likelihood over two parameters. The arguments are those of `profile`."""
        from deviance.inference.likelihood.landscape import landscape
        from deviance.present.likelihood import Surface

        return Surface(landscape(self._fitted, listed_names([x, y]), [x_values, y_values], kind, level, points))
