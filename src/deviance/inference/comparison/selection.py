"""Searches among a fit's sub-models: all of them, or step by step. An interaction always keeps its lower terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from deviance.errors import ComparisonError, ConvergenceError, NotDefinedError
from deviance.inference.comparison.ranking import Criterion, Ranking
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.refitters import refitter_for
from deviance.inference.parameters import with_dispersion
from deviance.inference.terms import ModelTerm, columns_of, model_terms
from deviance.inference.testing.recoding import is_subset, submodel

MAX_MODELS = 2**15

Subset: TypeAlias = tuple[ModelTerm, ...]


class Search:
    def __init__(self, fitted: Fitted, criterion: str) -> None:
        if fitted.specification.method == "firth":
            raise NotDefinedError(
                "Information criteria need the maximum of the likelihood, which Firth's estimates are not. Choose the "
                'terms on fit.update(method="ml"), whose likelihood is right under separation too.'
            )
        fitted = fitted.by_ml
        self.fitted, self.criterion, self.terms = fitted, Criterion.of(criterion, [fitted]), model_terms(fitted.model)
        # Each sub-model estimates Tweedie's power for itself.
        self._refitter = refitter_for(with_dispersion(fitted) if fitted.given else fitted)
        self._parts = {term: {other for other in self.terms if term.contains(other)} for term in self.terms}
        # Without an intercept or some lower term, a factor's coding depends on which other terms are there.
        self._may_recode = any(
            shape.is_factor and not skip
            for coding in filter(None, fitted.model.codings)
            for term in coding.terms
            for shape, skip in zip(term.shapes, term.skips, strict=True)
        ) or any(len(parts) < 2 ** len(term.variables) - 2 for term, parts in self._parts.items())

    def measured(self, subsets: Sequence[Subset]) -> tuple[list[float], list[float]]:
        """Each one's log-likelihood, NaN if it has no maximum, and its number of parameters."""
        found = self._refitter.each(self._measure, subsets, "Fitting sub-models")
        return [loglik for loglik, _ in found], [k for _, k in found]

    def _measure(self, subset: Subset) -> tuple[float, float]:
        fitted, refitter = self.fitted, self._refitter
        dropped = columns_of(refitter.fitted.model, set(self.terms).difference(subset))
        k = fitted.n_params - refitter.df(dropped)
        try:
            if self._may_recode and not is_subset(fitted.model, subset):
                own = submodel(fitted, subset)
                return self.criterion.loglik(own), own.n_params
            refit = refitter.without(dropped)
        except ConvergenceError:
            return np.nan, k
        return -(fitted.deviance + refit.loss) / 2 if self.criterion.is_quasi else refitter.loglik(refit), k

    def _subsets(self) -> list[Subset]:
        subsets: list[Subset] = [()]
        for term in self.terms:  # lower terms come first
            subsets += [(*subset, term) for subset in subsets if self._parts[term].issubset(subset)]
            if len(subsets) > MAX_MODELS:
                raise ComparisonError(
                    f"These {len(self.terms)} terms have more than {MAX_MODELS:,} sub-models, which is the limit (15 "
                    "terms, if there are no interactions). Remove terms, or use dv.stepwise."
                )
        return subsets

    def all_subsets(self) -> tuple[list[Subset], Ranking]:
        """Best first."""
        subsets = self._subsets()
        ranking = Ranking.of(self.criterion, *self.measured(subsets))
        return [subsets[i] for i in ranking.order], ranking

    def stepwise(self) -> Subset:
        """From the whole model, drop or put back whichever term lowers the criterion most, until none does."""
        current = tuple(self.terms)
        while True:
            changes = [tuple(t for t in self.terms if (t in current) != (t is term)) for term in self.terms]
            options = [current, *(s for s in changes if all(self._parts[term].issubset(s) for term in s))]
            values = np.nan_to_num(list(map(self.criterion, *self.measured(options))), nan=np.inf, posinf=1e300)
            # Of equals the smallest wins, so a wholly aliased term goes too.
            chosen = min((s for s, value in zip(options, values, strict=True) if value <= values.min() + 1e-6), key=len)
            if chosen is current:
                return current
            current = chosen

    def label(self, subset: Subset) -> str:
        """Its formula's right side. The terms of other parts carry their prefix."""
        formula = self.fitted.model.main.formula
        labels = [term.label for term in subset]
        return " + ".join(labels or ["1"]) if formula.intercept else " + ".join(["0", *labels])
