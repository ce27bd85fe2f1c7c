"""Refits of a mixed model with some coefficients held. The variances are estimated anew in each."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deviance.arrays import Array
from deviance.estimation.problem import Problem
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.refit import Refit, Refitter


class MixedRefitter(Refitter):
    """Of a fit by maximum likelihood. As for any fit, a loss is in units of the dispersion.

    With `holds_variances`, those stay at their estimates instead.
    """

    _top, may_fork = None, False

    def __init__(self, fitted: Fitted, holds_variances: bool = False) -> None:
        super().__init__(fitted)
        self.maximum = fitted.maximum
        assert not self.maximum.problem.is_restricted
        roots = self.maximum.peak.evaluation.roots.terms
        held = [replace(root.term, basis=root.term.basis[:0], origin=root.factor, is_free=False) for root in roots]
        self._variances = (held, np.zeros(0)) if holds_variances else ()

    def _afresh(self, problem: Problem, start: Array | None = None) -> Refit:
        maximum, beta, p = self.maximum, self.estimate.beta, len(self.estimate.beta)
        if start is None:  # the maximum of the quadratic approximation
            root, gaps = self.estimate.covariance.root(), (problem.placed(beta) - beta)[problem.held]
            sizes = np.maximum(np.linalg.norm(root[problem.held], axis=1), 1e-300)
            start = beta + root @ np.linalg.lstsq(root[problem.held] / sizes[:, None], gaps / sizes)[0]
        values = np.pad(np.broadcast_to(problem.values, p), (0, maximum.problem.layout.size - p))
        own = replace(maximum.problem, held=problem.held, aliased=problem.aliased, values=values)
        found, phi = maximum.refit(own, np.append(start, maximum.beta[p:]), *self._variances), self.fitted.dispersion
        loss = 2 * phi * (maximum.criterion - found.criterion)
        return Refit(loss, found.beta[:p], phi * found.peak.evaluation.score[:p])

    def loglik(self, refit: Refit, penalized: bool = True) -> float:
        return self.fitted.loglik - refit.loss / (2 * self.fitted.dispersion)
