"""Tests of a model's terms. Each compares two sub-models, named by the coefficients that they drop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import starmap

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Mask
from deviance.design.information import Factorization
from deviance.errors import ConvergenceError, NotDefinedError, require_choice
from deviance.estimation.basis import find_basis
from deviance.inference import wald
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.goodness import NullModel
from deviance.inference.likelihood.refit import Refit, Refitter
from deviance.inference.likelihood.refitters import refitter_for
from deviance.inference.parameters import has_spread
from deviance.inference.smooths import refuse_smooths, smooth_tests
from deviance.inference.terms import ModelTerm, columns_of, model_terms
from deviance.inference.testing.hypotheses import Test, wald_distance, wald_test
from deviance.inference.wald import warn_if_robust
from deviance.optimize.objective import Order

TITLES = {"lrt": "likelihood-ratio", "F": "F", "score": "score", "wald": "Wald"}
_MOST_CELLS = 20_000_000  # of the design, over all the refits that a summary may make
_COSTLIER = 100  # times, is a refit with random effects


def chosen_test(fitted: Fitted, test: str | None) -> str:
    require_choice("test", test, (None, *TITLES))
    if fitted.model.smooths:
        if test not in (None, "wald"):
            refuse_smooths(fitted.model, f"{TITLES[test][0].upper()}{TITLES[test][1:]} tests are", "Leave test= out.")
        return "wald"
    if fitted.model.groups:
        if test == "score" or (test == "F" and not fitted.family.is_quadratic):
            raise NotDefinedError(
                f'There is no {TITLES[test]} test for this model with random effects. Use test="lrt".'
            )
        return test or ("F" if fitted.family.is_quadratic else "lrt")
    if test is None:
        return "wald" if fitted.specification.is_robust else "F" if fitted.family.dispersion is None else "lrt"
    if test == "F" and (len(fitted.model.predictors) > 1 or fitted.family.levels):
        raise NotDefinedError(f'This {fitted.family.title} model has no one dispersion for an F test. Use test="lrt".')
    if test == "score" and fitted.specification.method == "firth":
        raise NotDefinedError('Score tests are not offered under Firth\'s penalty. Use test="lrt", which is penalized.')
    if test != "wald":
        warn_if_robust(fitted, f"{TITLES[test][0].upper()}{TITLES[test][1:]} tests")
    return test


def scaled_test(change: float, df: float, test: str, largest: Fitted) -> Test:
    """From a change of deviance, or a statistic on that scale, with the dispersion of the largest model."""
    phi, df_residual = largest.dispersion, largest.df_residual
    if test == "F" and df_residual:
        phi = largest.solution.pearson / df_residual
    with np.errstate(all="ignore"):  # an exact fit has no dispersion
        return Test.of(np.float64(change) / phi, df, df_residual if test == "F" else np.inf)


class Tester:
    """`largest` gives the dispersion, if that is another fit."""

    def __init__(self, fitted: Fitted, test: str, largest: Fitted | None = None) -> None:
        self.test = "wald" if test == "F" and fitted.model.groups else test  # on Satterthwaite's degrees of freedom
        self.refitter = Refitter(fitted) if self.test == "wald" else refitter_for(fitted)
        self.fitted = self.refitter.fitted
        self.largest = largest if largest and not fitted.model.groups else self.fitted

    def between(self, pairs: list[tuple[Mask, Mask]]) -> list[Test]:
        """For each pair, the model that drops the first set of coefficients against the one that drops the second."""
        masks = {mask.tobytes(): mask for pair in pairs for mask in pair}
        dfs = [self.refitter.df(smaller) - self.refitter.df(larger) for smaller, larger in pairs]
        if self.test == "wald":
            distances = [self._wald(smaller) - self._wald(larger) for smaller, larger in pairs]
            return list(map(partial(wald_test, self.fitted), distances, dfs, starmap(self._df_residual, pairs)))
        found = self.refitter.each(self._refit, list(masks.values()), "Testing terms")
        refits, tests = dict(zip(masks, found, strict=True)), []
        for (smaller, larger), df in zip(pairs, dfs, strict=True):
            low, high, change = refits[smaller.tobytes()], refits[larger.tobytes()], np.nan
            if low and high and df:
                change = self._score(low, smaller, larger) if self.test == "score" else low.loss - high.loss
            tests.append(scaled_test(change, df, self.test, self.largest))
        return tests

    def _refit(self, dropped: Mask) -> Refit | None:
        try:
            return self.refitter.without(dropped)
        except ConvergenceError:
            return None  # such as a model with no intercept left, whose means are out of range

    def _wald(self, dropped: Mask) -> float:
        return wald_distance(self.fitted, np.flatnonzero(dropped), self.refitter.testable(dropped))

    def _df_residual(self, smaller: Mask, larger: Mask) -> float:
        """For the coefficients in which the two differ, less what the larger's own would say of them."""
        if not self.fitted.has_varied_df:
            return self.fitted.df_tests
        root, is_used, units = self.fitted.covariance.root(), ~self.fitted.estimate.aliased, np.eye(len(smaller))
        own, others = smaller & ~larger & is_used, larger & is_used
        if not (others.any() and np.isfinite(root).all() and root[others].any(axis=1).all()):
            return self.fitted.joint_df(units[own])
        sizes = np.linalg.norm(root[others], axis=1)[:, None]
        overlap = np.linalg.lstsq((root[others] / sizes).T, root[own].T)[0] / sizes
        return self.fitted.joint_df(units[own] - overlap.T @ units[others])

    def _score(self, refit: Refit, smaller: Mask, larger: Mask) -> float:
        """Rao's statistic: the larger model's Newton decrement at the smaller one's estimate."""
        problem, fixed = self.fitted.solution.problem, larger
        if refit.solution and (limit := refit.solution.estimate.limit):
            if limit.null.shape[1] < np.count_nonzero(limit.signs):
                return np.nan  # some combination of the infinite coefficients is still free
            problem, fixed = replace(problem, rows=refit.solution.rows), larger | (limit.signs != 0)
        problem = problem.holding(fixed, refit.beta)
        with np.errstate(all="ignore"):
            basis = find_basis(problem)
            point = basis.apply(problem).at(basis.reduce(refit.beta), Order.FINAL)
        if point.curvature is None or not (factorization := Factorization(point.curvature)).is_definite:
            return np.nan
        return float(point.gradient @ factorization.solve(point.gradient))


def sums_of_squares(fitted: Fitted, kind: int, f_tests: dict[str, Test] | None) -> list[float]:
    """Of a linear model's terms, from their F tests."""
    found = term_tests(fitted, kind, "F") if f_tests is None else f_tests
    return [test.statistic * test.df * fitted.deviance / (fitted.df_residual or np.nan) for test in found.values()]


def term_tests(fitted: Fitted, kind: int, test: str) -> dict[str, Test]:
    """Type 1 adds the terms in order. Type 2 tests each after all that do not contain it, and type 3 after all."""
    require_choice("type", kind, (1, 2, 3))
    model = fitted.model
    terms = [term for term in model_terms(model) if not model.schema.is_smooth[term.columns].any()]
    if kind != 2:
        refuse_smooths(model, f"Tests of type {kind} are", "Use type 2.")
    if kind == 3 and any(len(t.shapes) > 1 and any(t.skips) for c in model.codings if c for t in c.terms):
        from deviance.inference.testing.recoding import sum_coded

        fitted = sum_coded(fitted)
    absent: Callable[[int, ModelTerm], list[ModelTerm]] = {
        1: lambda i, term: terms[i + 1 :],
        2: lambda i, term: [other for other in terms if other.contains(term)],
        3: lambda i, term: [],
    }[kind]
    larger = [columns_of(model, absent(i, term)) for i, term in enumerate(terms)]
    pairs = [(mask | columns_of(model, [term]), mask) for mask, term in zip(larger, terms, strict=True)]
    found = dict(zip((term.label for term in terms), Tester(fitted, test).between(pairs), strict=True))
    return found | {label: own.test for label, own in smooth_tests(fitted).items()}


class Highlights:
    """The tests that the summary reports."""

    def __init__(self, fitted: Fitted, null: NullModel) -> None:
        self.fitted, self.null, self.test = fitted, null, chosen_test(fitted, None)

    @cached_property
    def _tester(self) -> Tester:
        return Tester(self.fitted, self.test)

    def whole_model(self) -> Test:
        """Of all terms together, against the null model."""
        fitted, dropped = self.fitted, ~self.null.free
        if fitted.model.smooths:
            return Test.of(np.nan, 0)
        if self.test == "wald" or fitted.specification.method == "firth":
            try:
                return self._tester.between([(dropped, np.zeros_like(dropped))])[0]
            except (ConvergenceError, NotDefinedError):
                return Test.of(np.nan, 0)
        if (null := self.null.solution) is None:
            return Test.of(np.nan, 0)
        df = int(np.count_nonzero(dropped) - fitted.estimate.aliased.sum() + null.estimate.aliased.sum())
        change = 2 * (fitted.loglik - null.loglik) if has_spread(fitted) else null.deviance - fitted.deviance
        return scaled_test(change, df, self.test, fitted)

    def collapsed(self) -> dict[str, float]:
        """The likelihood-ratio p-values of coefficients whose Wald test is weak only because they are so large.

        Hauck and Donner (1977): far out, a standard error grows faster than its estimate. Only a coefficient that
        moves a predictor a long way can suffer, so the few largest are refitted.
        """
        fitted, model = self.fitted, self.fitted.model
        most = min(_MOST_CELLS // (_COSTLIER if model.groups else 1) // (fitted.cases.rows.n * len(model.names) + 1), 5)
        if self.test == "wald" or fitted.specification.method == "firth" or not (most and fitted.family.link.unitless):
            return {}
        pvalues = wald.pvalues(fitted)
        if not len(weak := np.flatnonzero((pvalues > 0.01) & ~self.null.free)):
            return {}
        sizes = fitted.solution.source.pool.largest()
        moves = np.abs(fitted.estimate.beta * sizes)[weak]
        suspects = weak[np.argsort(-moves)[: min(np.count_nonzero(moves > 2), most)]]
        masks = [np.arange(len(sizes)) == j for j in suspects]
        tests = self._tester.between([(mask, np.zeros_like(mask)) for mask in masks]) if masks else []
        return {
            model.names[j]: test.pvalue
            for j, test in zip(suspects, tests, strict=True)
            if test.pvalue < min(0.01, pvalues[j] / 10)
        }
