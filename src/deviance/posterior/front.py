"""`Posterior` only labels what the `bayesian` package computes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.bayesian import summaries
from deviance.bayesian.derived import FromDraws
from deviance.bayesian.predictive import Predictive, Quantity, in_pieces, interval_summary, warn_of_prior_alone
from deviance.bayesian.priors import Prior
from deviance.bayesian.sampling import Sampled, generator
from deviance.errors import FormulaError, NotDefinedError, require_choice, suggestion, warn
from deviance.fit.base import Modelled, warn_of_cautions
from deviance.fit.meanings import Meanings
from deviance.inference.effects.variables import Variables
from deviance.inference.prediction.predictions import rests_on_aliased
from deviance.model.new_rows import Target, new_rows
from deviance.present.noted import interval_table, response_table

if TYPE_CHECKING:
    from pathlib import Path

    from matplotlib.figure import Figure

    from deviance.bayesian.loo import CrossValidation
    from deviance.bayesian.replication import Replication
    from deviance.posterior.comparison import Candidate, Loo
    from deviance.present.checks import Checks
    from deviance.present.equation import Equation
    from deviance.present.sentences import Description
    from deviance.present.summary import Summary

MOST_PLOTTED = 12


class Posterior(Modelled, Meanings):
    """Draws from a posterior, and the questions that they answer. `bayes` makes one."""

    def __init__(self, sampled: Sampled) -> None:
        super().__init__(sampled.model, sampled.cases.nobs)
        self._sampled, self._predictive = sampled, Predictive(sampled)
        self._names = [parameter.name for parameter in sampled.parameters]
        warn_of_cautions(sampled.model, sampled.cases)

    # Parameters

    @property
    def draws(self) -> pd.DataFrame:
        """A column for each coefficient and family parameter. The chains follow one another."""
        index = pd.MultiIndex.from_product(map(range, self._sampled.chains.shape[:2]), names=["chain", "draw"])
        return pd.DataFrame(self._sampled.values.copy(), index, self._names, copy=False)

    @property
    def priors(self) -> dict[str, Prior]:
        """Of each parameter, the defaults included."""
        return {parameter.name: parameter.prior for parameter in self._sampled.parameters}

    @property
    def sampler(self) -> str:
        return self._sampled.sampler

    @property
    def acceptance(self) -> float:
        """The share of proposals that were accepted."""
        return self._sampled.acceptance

    @property
    def coef(self) -> pd.Series:
        """The posterior means of the coefficients."""
        return pd.Series(self._sampled.moments[0], self._names, name="mean", copy=True)[self._model.is_coefficient]

    @property
    def se(self) -> pd.Series:
        """Their posterior standard deviations."""
        return pd.Series(self._sampled.moments[1], self._names, name="sd", copy=True)[self._model.is_coefficient]

    def table(self, level: float = 0.95, exponentiate: bool = False, method: str = "equal-tailed") -> pd.DataFrame:
        """Each parameter's `mean`, `sd`, `median`, `lower`, `upper`, `ess`, `ess_tail` and `rhat`.

        `method="hdi"` gives highest-density intervals. `exponentiate` turns the coefficients into ratios.
        """
        values, found = self._sampled.values, self._sampled.convergence
        with np.errstate(all="ignore"):
            values = np.where(self._model.is_coefficient, np.exp(values), values) if exponentiate else values
            columns = {"mean": values.mean(axis=0), "sd": values.std(axis=0, ddof=1), "median": np.median(values, 0)}
            columns["lower"], columns["upper"] = summaries.credible_limits(values, level, method)
        return pd.DataFrame({**columns, "ess": found.ess, "ess_tail": found.ess_tail, "rhat": found.rhat}, self._names)

    def confint(self, level: float = 0.95, method: str = "equal-tailed") -> pd.DataFrame:
        """Credible intervals: "equal-tailed", or "hdi" for the shortest."""
        return self.table(level, method=method)[["lower", "upper"]]

    def probability(self, statement: str) -> float:
        """The posterior probability of a statement such as "x > 0" or "exp(g[b]) > 1.2 & g[b] > g[c]"."""
        return summaries.probability(statement, dict(zip(self._names, self._sampled.values.T, strict=True)))

    def estimate(self, *expressions: str, level: float = 0.95) -> pd.DataFrame:
        """Functions of the parameters, such as `"-Intercept / dose"`, from their value in each draw."""
        from deviance.inference.effects.expressions import evaluated, parsed

        draws = dict(zip(self._names, self._sampled.values.T, strict=True))
        values = np.column_stack([evaluated(node, draws) for node in parsed(expressions, draws)])
        return interval_table(self._model, interval_summary(level, False)(values), pd.Index(expressions))

    @property
    def _subject(self) -> FromDraws:
        return FromDraws(self._sampled, Variables(self._model, self._sampled.cases, self._sampled.rows))

    # Rows

    def _target(self, data: Any, unknown: str) -> Target:
        if data is None:
            return Target(self._sampled.rows, self._sampled.cases.index)
        target, null = new_rows(self._model, data, unknown), self._sampled.null_space
        warn_of_prior_alone(target.rows.total(lambda block: int(rests_on_aliased(self._model, null, block).sum())))
        return target

    def predict(
        self, data: Any = None, scale: str = "response", *, part: str | None = None, unknown: str = "raise"
    ) -> Any:
        """The posterior mean of each row's mean, or with `scale="link"` or a `part` of that, as in `Fit.predict`."""
        require_choice("scale", scale, ("response", "link"))
        predictive, target = self._predictive, self._target(data, unknown)
        quantity = predictive.part(part, scale) if part else predictive.link if scale == "link" else predictive.mean
        values = predictive.collect(target.rows, quantity, lambda draws: draws.mean(axis=0), checked=scale != "link")
        return self._by_row(target.filled(values), target.index, part or self._model.response)

    @property
    def fitted(self) -> Any:
        return self.predict()

    def intervals(
        self,
        data: Any = None,
        kind: str = "credible",
        level: float = 0.95,
        scale: str = "response",
        *,
        weights: Any = None,
        unknown: str = "raise",
    ) -> pd.DataFrame:
        """`estimate`, `se`, `lower` and `upper` of each row's mean, or with `kind="prediction"` of a new response.

        `weights` are the new rows' prior weights or trials.
        """
        from deviance.inference.prediction.intervals import require_interval, weighted_target

        require_choice("kind", kind, ("credible", "confidence", "prediction"))
        predictive, target, is_new = self._predictive, self._target(data, unknown), kind == "prediction"
        require_interval(self.family, "prediction" if is_new else "confidence", scale)
        target = weighted_target(self.family, self._sampled.specification, target, data, weights, kind)
        quantity: Quantity = predictive.link if scale == "link" else predictive.mean
        if is_new:
            quantity = predictive.response(np.random.default_rng(0))
        values = predictive.collect(target.rows, quantity, interval_summary(level, is_new), checked=scale != "link")
        if is_new:  # the mean of simulated responses is only a noisier estimate of this
            values[:, 0] = predictive.collect(target.rows, predictive.mean, lambda draws: draws.mean(axis=0))
        return interval_table(self._model, target.filled(values), target.index)

    def simulate(self, n: int = 1, seed: Any = None) -> pd.DataFrame:
        """New responses for the fitted rows. Each of the `n` columns has its own draw of the parameters."""
        from deviance.inference.prediction.simulation import require_size

        rng, points = generator(seed), self._sampled.points
        require_size(n, self._sampled.cases.rows.n)
        chosen = points[rng.choice(len(points), n, replace=n > len(points))]
        draw = self._predictive.response(rng)
        with np.errstate(all="ignore"):
            values = np.concatenate(
                [draw(*piece).T for piece in in_pieces(self._sampled, self._sampled.rows, chosen)], dtype=float
            )
        return response_table(self.family, values, self._sampled.cases.index)

    # How well it fits

    @cached_property
    def _cross_validation(self) -> CrossValidation:
        from deviance.bayesian.loo import CrossValidation

        return CrossValidation.of(self._sampled)

    @property
    def _loo(self) -> Loo:
        from deviance.posterior.comparison import Loo

        return Loo.of(self._cross_validation, self._sampled.cases.index)

    def _candidate(self) -> Candidate:
        from deviance.inference.comparison.comparable import Analysis
        from deviance.posterior.comparison import Candidate

        return Candidate(Analysis(self._model, self._sampled.cases), lambda: self._cross_validation)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling. `dv.compare` ranks by it."""
        if (found := self._loo).unreliable:
            warn(found.reliability)
        return found

    def _replication(self) -> Replication:
        from deviance.bayesian.replication import Replication

        return Replication(self._sampled)

    def check(self) -> Checks:
        """Compare the response with replicates from the posterior; check the priors and the influence of rows too."""
        from deviance.diagnostics.verdicts import Check
        from deviance.posterior import wording
        from deviance.posterior.comparison import influence_check
        from deviance.present.checks import Checks

        try:
            replication = self._replication()
            replicated, notes = replication.checks(), replication.notes(self.nobs)
        except NotDefinedError as reason:
            replicated, notes = [Check("distribution", "not checked", str(reason))], []
        first = [wording.convergence_check(self._sampled), wording.prior_check(self._sampled)]
        return Checks([*first, *replicated, influence_check(self._cross_validation, self._sampled.cases.index)], notes)

    # Showing it

    def summary(self) -> Summary:
        from deviance.posterior import wording

        return wording.summarize(self._sampled)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()

    def equation(self, estimates: bool = False) -> Equation:
        """The distribution, the link, the linear predictor and the priors; with `estimates`, the posterior means."""
        from deviance.posterior import wording

        return wording.equation(self._sampled, estimates)

    def describe(self, level: float = 0.95) -> Description:
        """The methods and the results, in plain sentences."""
        from deviance.posterior import wording

        return wording.describe(self._sampled, level)

    def _plot(self, names: str | Sequence[str] | None, kinds: Sequence[str], level: float = 0.95) -> Figure:
        from deviance.posterior import plots

        names = [names] if isinstance(names, str) else self._names[:MOST_PLOTTED] if names is None else list(names)
        for name in set(names or [""]).difference(self._names):
            raise FormulaError(f"There is no parameter {name!r}. {suggestion(name, self._names, 'parameters')}")
        return plots.parameters(self._sampled, [self._names.index(name) for name in names], kinds, level)

    def plot(self, names: str | Sequence[str] | None = None, level: float = 0.95) -> Figure:
        """Each parameter's density beside its chains; by default, of the first twelve."""
        return self._plot(names, ("density", "trace"), level)

    def plot_density(self, names: str | Sequence[str] | None = None, level: float = 0.95) -> Figure:
        return self._plot(names, ("density",), level)

    def plot_trace(self, names: str | Sequence[str] | None = None) -> Figure:
        return self._plot(names, ("trace",))

    def plot_check(self) -> Figure:
        """The response, and each discrepancy of `check`, beside its replicates."""
        from deviance.posterior import plots

        return plots.replicates(self._sampled, self._replication())

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained HTML file."""
        from deviance.posterior.report import page

        parts = self.summary(), self.describe(), self.equation(), self.check(), self._loo
        return page(self.formula, *parts, self.plot, self.plot_check).write(path, self._sampled.cases.table.paths)

    def to_arviz(self, log_likelihood: bool = True) -> Any:
        """An `xarray.DataTree` of the draws, the response and each row's log-likelihood. It needs `arviz-base`."""
        from deviance.posterior.export import as_data_tree

        return as_data_tree(self._sampled, log_likelihood)
