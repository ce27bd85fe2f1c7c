"""The log-likelihood itself: at chosen values, and over a grid of one or two parameters.

A *profile* maximizes over the other parameters. A *slice* holds them at their estimates.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from deviance.arrays import Array
from deviance.errors import ConvergenceError, FormulaError, NotDefinedError, require_choice
from deviance.inference.fitted import Fitted
from deviance.inference.likelihood.profile import Path
from deviance.inference.likelihood.refitters import refitter_for
from deviance.inference.parameters import Parameter, parameters, require_known, with_dispersion
from deviance.inference.prediction.simulation import require_count
from deviance.inference.testing.confidence import confidence_limits
from deviance.optimize.objective import Order

MAX_POINTS = 250_000


@dataclass(frozen=True)
class Landscape:
    """`loglik` has an axis for each parameter. `intervals` are each one's profile interval at `level`.

    The confidence region lies above `cutoff`. That is NaN for a slice, whose width would be too small for one.
    """

    names: list[str]
    axes: list[Array]
    loglik: Array
    estimates: list[float]
    maximum: float
    kind: str
    level: float
    cutoff: float
    intervals: Array
    is_penalized: bool


def saturated_loglik(fitted: Fitted) -> float:
    """With a mean for each row, and the spread as it was fitted."""
    phi = fitted.solution.ml_dispersion
    return fitted.solution.conditional_loglik + fitted.deviance / (2 * phi) if phi else np.inf


class _Likelihood:
    def __init__(self, fitted: Fitted, names: Sequence[str], kind: str) -> None:
        require_choice("kind", kind, ("profile", "slice"))
        if not fitted.family.has_likelihood:
            raise NotDefinedError(
                f"The {fitted.family.title} family has no likelihood. confint() profiles its deviance instead."
            )
        if np.isinf(fitted.loglik):
            raise NotDefinedError("The model fits every row exactly, so its likelihood has no maximum.")
        require_known(fitted, names)
        self.fitted = with_dispersion(fitted)
        self.refitter, known, estimate = (
            refitter_for(self.fitted, kind == "slice"),
            parameters(self.fitted),
            self.fitted.estimate,
        )
        problem = self.refitter.problem
        with np.errstate(all="ignore"):
            self.penalty = sum(penalty.at(problem, estimate.beta, Order.VALUE).value for penalty in problem.penalties)
        self.parameters = [known[name] for name in names]
        self.at = [parameter.at for parameter in self.parameters]
        if len(set(self.at)) < len(self.at):
            raise FormulaError(f"{' and '.join(names)} name the same parameter. Choose different ones.")
        for parameter in self.parameters:
            if estimate.aliased[parameter.at]:
                raise NotDefinedError(f"{parameter.name} is aliased: the likelihood is the same at all its values.")
        self.chosen = np.isin(np.arange(len(estimate.beta)), self.at)
        self.is_slice = kind == "slice" and bool((~self.chosen & ~estimate.aliased).any())
        if self.is_slice and not (estimate.is_finite | estimate.aliased | self.chosen).all():
            raise NotDefinedError('Some estimates are infinite, so they cannot be held. Use kind="profile".')

    def __call__(self, betas: Sequence[float], penalized: bool = True) -> float:
        """Minus infinity where the means are out of range; NaN if a maximum over the others was not found."""
        values = self.fitted.estimate.beta.copy()
        values[self.at] = betas
        try:
            refit = self.refitter.holding(self.chosen | self.is_slice, values)
        except ConvergenceError:
            is_bounded = np.isfinite(self.fitted.family.bounds).any()
            return -np.inf if self.is_slice or self.chosen.all() or is_bounded else np.nan
        return self.refitter.loglik(refit, penalized) + self.penalty * penalized

    def axis(self, parameter: Parameter, drop: float, points: int) -> Array:
        """Values out to somewhat beyond where the log-likelihood has fallen by `drop`."""
        fixed = ~self.chosen if self.is_slice else None
        ends = np.array(
            [Path(self.refitter, parameter.at, side, fixed).limit(1.25 * np.sqrt(2 * drop)) for side in (-1, 1)]
        )
        anchors = [x for x in (*ends, self.fitted.estimate.coefficients[parameter.at]) if np.isfinite(x)] or [0.0]
        span = max(2 * np.ptp(anchors), 4 / self.refitter.sizes[parameter.at])
        low, high = np.where(np.isfinite(ends), ends, [min(anchors) - span, max(anchors) + span])
        if np.isfinite(ends).all():
            return np.linspace(parameter.value(low), parameter.value(high), points)
        return np.asarray(parameter.value(np.linspace(low, high, points)))


def _numbers(name: str, values: Any, ndim: int) -> Array:
    try:
        found = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        found = np.full(1, np.nan)
    if found.ndim != ndim or not np.isfinite(found).all() or (ndim and len(np.unique(found)) < 2):
        raise FormulaError(
            f"{name} needs {'two finite numbers or more' if ndim else 'a finite number'}, not {values!r}."
        )
    return found


def loglik_at(fitted: Fitted, values: Mapping[str, Any], kind: str) -> float:
    if not hasattr(values, "keys"):
        raise FormulaError(f'Give the values as a dict by name, such as {{"Intercept": 1.5}}, not {values!r}.')
    likelihood = _Likelihood(fitted, list(values.keys()), kind)
    return likelihood([p.beta(_numbers(p.name, values[p.name], 0)) for p in likelihood.parameters], penalized=False)


def landscape(
    fitted: Fitted, names: list[str], values: Sequence[Any], kind: str, level: float, points: int
) -> Landscape:
    """`values` holds the grid of each parameter, or None for `points` values around its interval."""
    require_count("points", points, least=3)
    likelihood = _Likelihood(fitted := fitted.by_ml, names, kind)
    intervals = confidence_limits(fitted, names, level, "profile")
    maximum, drop = fitted.loglik + likelihood.penalty, special.chdtri(len(names), 1 - level) / 2
    if np.isfinite(df := fitted.df_tests) and set(names) <= set(parameters(fitted)):
        # The dispersion is estimated, so coefficients take Student's or Fisher's cut-off, as in confint().
        drop = fitted.cases.nobs / 2 * np.log1p(len(names) * special.fdtri(len(names), df, level) / df)
        if len(names) == 1 and not likelihood.is_slice and np.isfinite(intervals).any():
            drop = maximum - np.mean([likelihood([end]) for end in intervals[0] if np.isfinite(end)])
    axes = [
        likelihood.axis(p, drop, points) if given is None else np.unique(_numbers(p.name, given, 1))
        for p, given in zip(likelihood.parameters, values, strict=True)
    ]
    if np.prod([len(axis) for axis in axes]) > MAX_POINTS:
        raise FormulaError(f"The grid is limited to {MAX_POINTS:,} points. Choose fewer.")
    grid = list(product(*(p.beta(axis) for p, axis in zip(likelihood.parameters, axes, strict=True))))
    heights = np.reshape(likelihood.refitter.each(likelihood, grid, "Likelihood"), [len(axis) for axis in axes])
    estimates = [float(p.value(likelihood.fitted.estimate.coefficients[p.at])) for p in likelihood.parameters]
    cutoff = np.nan if likelihood.is_slice else maximum - drop
    return Landscape(
        names,
        axes,
        heights,
        estimates,
        maximum,
        kind,
        level,
        cutoff,
        intervals,
        bool(likelihood.refitter.problem.penalties),
    )
