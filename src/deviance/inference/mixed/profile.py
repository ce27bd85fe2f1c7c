"""Profile likelihood limits for the standard deviations and correlations of random effects.

With the effects in question first, a Cholesky factor's first row is (sd, 0, ...), and its second is a multiple of
(cor, √(1 − cor²), 0, ...). So holding either leaves a factor that is linear in the other parameters.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import brentq

from deviance.arrays import Array
from deviance.design.covariance import triangle
from deviance.errors import ConvergenceError, listed, warn
from deviance.estimation.mixed.covariances import Term
from deviance.inference import wald
from deviance.inference.fitted import Fitted
from deviance.inference.mixed.components import Component, component_errors, component_values, fitted_terms
from deviance.inference.progress import tracked

_INFLATION = 0.01  # of a level's error variance, which is added so that no start is at the stationary point zero
_ACCURACY = 1e-5  # of a limit, as a share of its bracket
_MOST_STEPS = 30  # that double a standard deviation, before its limit is taken to be infinite
_STEPS_TO_END = 3  # before the end of the range is tried


def limits(fitted: Fitted, components: Sequence[Component], level: float) -> Array:
    """(components, 2), from a fit by maximum likelihood."""
    reach, values, errors = wald.cutoff(level, np.inf), component_values(fitted), component_errors(fitted)

    def limit(task: tuple[Component, int]) -> float:
        component, side = task
        try:
            return _Path(fitted, component).limit(values[component.name], errors[component.name], side, reach)
        except ConvergenceError:
            return np.nan

    found = np.reshape(tracked(limit, list(product(components, (-1, 1))), "Profiling", fitted.cases.rows.n), (-1, 2))
    if lost := [component.name for component, ends in zip(components, found, strict=True) if np.isnan(ends).any()]:
        warn(f"The profile of {listed(lost)} could not be followed to its limit, which is NaN. Try another method.")
    return found


class _Path:
    def __init__(self, fitted: Fitted, component: Component) -> None:
        self.maximum, self.component, self.is_sd = fitted.maximum, component, component.j == component.k
        found, own = self.maximum.peak.evaluation, fitted_terms(fitted)[component.term]
        self.term, self.at = found.roots.terms[component.term].term, found.roots.slices[component.term]
        first = list(dict.fromkeys([component.j, component.k]))
        order = first + [j for j in range(len(own.root)) if j not in first]
        self.to_ordered = (own.effects.to_user @ self.term.whitening)[order]
        whitening, typical = self.term.whitening, found.conditional.expansion.typical[self.term.grouping]
        information = abs(np.vdot(whitening, typical[self.term.at, self.term.at] @ whitening)) / found.dispersion
        self.floor = self.to_ordered / np.sqrt(max(information, _INFLATION))
        self.factor = triangle(np.hstack([own.root[order], np.sqrt(_INFLATION) * self.floor])).T
        self.factor *= np.sign(self.factor.diagonal())

    def _holding(self, value: float) -> tuple[Term, Array]:
        """The term with the component at that value, and its starting θ."""
        q, start = len(self.factor), self.factor.copy()
        origin, units = np.zeros((q, q)), np.eye(q * q).reshape(q, q, q, q)
        basis = [units[i, j] for i in range(1 if self.is_sd else 2, q) for j in range(i + 1)]
        if self.is_sd:
            origin[0, 0] = start[0, 0] = value
        else:
            basis += [units[0, 0], value * units[1, 0] + np.sqrt(1 - value**2) * units[1, 1]]
            start[1] = np.linalg.norm(start[1]) * basis[-1][1]
        inverse = np.linalg.inv(self.to_ordered)
        flat = np.linalg.qr((inverse @ np.reshape(basis, (-1, q, q))).reshape(-1, q * q).T)[0].T
        term = replace(self.term, basis=flat.reshape(-1, q, q), origin=inverse @ origin, is_free=False)
        return term, flat @ (inverse @ (start - origin)).ravel()

    def root(self, value: float) -> float:
        """Of the likelihood ratio."""
        maximum, (term, own) = self.maximum, self._holding(value)
        terms, theta = list(maximum.peak.objective.terms), maximum.theta
        terms[self.component.term], theta = term, np.concatenate([theta[: self.at.start], own, theta[self.at.stop :]])
        found = maximum.refit(maximum.problem, maximum.beta, terms, theta)
        return float(np.sqrt(max(2 * (maximum.criterion - found.criterion), 0)))

    def _outwards(self, estimate: float, step: float, side: int) -> Iterator[float]:
        if not self.is_sd:
            if np.isfinite(step):
                centre, step = np.arctanh(estimate), step / (1 - estimate**2)
                yield from np.tanh(centre + side * step * 2.0 ** np.arange(_STEPS_TO_END))
            yield side
        elif side > 0:
            step = step if np.isfinite(step) else max(estimate / 2, float(np.linalg.norm(self.floor[0])))
            yield from estimate + step * 2.0 ** np.arange(_MOST_STEPS)
        else:
            if np.isfinite(step):
                yield from estimate * np.exp(-step / estimate * 2.0 ** np.arange(_STEPS_TO_END))
            yield 0.0

    def limit(self, estimate: float, error: float, side: int, reach: float) -> float:
        end = side if not self.is_sd else 0.0 if side < 0 else np.inf
        if np.isnan(estimate) or estimate == end:
            return end
        excess, inside = cache(lambda x: (0.0 if x == estimate else self.root(x)) - reach), estimate
        for x in self._outwards(estimate, 1.2 * reach * error, side):
            if excess(x) >= 0:
                return float(brentq(excess, inside, x, xtol=_ACCURACY * abs(x - inside)))
            inside = x
        return end
