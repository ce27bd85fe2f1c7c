"""Special functions, in forms that keep their digits for huge counts and huge shape parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from deviance.arrays import PerRow

_SERIES_FROM = 12.0
# B_2k / (2k (2k - 1)), the coefficients of Stirling's series in odd powers of 1 / x.
_STIRLING = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
_POWERS = np.arange(1, 14, 2)
_SERIES = [_STIRLING, -_POWERS * _STIRLING, _POWERS * (_POWERS + 1) * _STIRLING]


def gamma_excess(x: PerRow, order: int = 0) -> PerRow:
    """log Gamma(x) - x log x + x, or its first or second derivative.

    Differences of log Gamma cancel when x is large. This part of it stays small, and the rest
    usually combines into a logarithm of a ratio.
    """
    x = np.asarray(x, dtype=float)
    small = x < _SERIES_FROM
    if small.all():
        return _excess_of_small(x, order)[()]
    out = np.asarray(_excess_by_series(x, order))
    if small.any():
        out[small] = _excess_of_small(x[small], order)
    return out[()]


def _excess_by_series(x: PerRow, order: int) -> PerRow:
    u = 1 / x
    series, square = 0.0, u * u
    for coefficient in _SERIES[order][::-1].tolist():
        series = series * square + coefficient
    if order == 0:
        return 0.5 * np.log(2 * np.pi * u) + u * series
    return -u / 2 + square * series if order == 1 else square * (0.5 + u * series)


def _excess_of_small(x: PerRow, order: int) -> PerRow:
    if order == 0:
        return special.gammaln(x) - x * np.log(x) + x
    if order == 1:
        return special.digamma(x) - np.log(x)
    if x.size < 300:
        return special.zeta(2, x) - 1 / x
    far = x + _SERIES_FROM  # on long arrays the recurrence is several times faster than SciPy's zeta
    return sum((x + i) ** -2 for i in range(int(_SERIES_FROM))) + _excess_by_series(far, 2) + 1 / far - 1 / x


def trigamma(x: PerRow) -> PerRow:
    return gamma_excess(x, 2) + 1 / x


def excess_step(count: PerRow, start: PerRow, order: int = 0) -> PerRow:
    """gamma_excess(start + count) - gamma_excess(start), for whole counts."""

    def step(k: PerRow) -> PerRow:
        return gamma_excess(start + k, order) - gamma_excess(start, order)

    return by_count(step, count) if np.shape(start)[-1:] in ((), (1,)) else step(count)


def factorial_excess(count: PerRow) -> PerRow:
    """log k! - k log k + k, which is zero at zero."""
    positive = np.where(count > 0, count, 1.0)
    return np.where(count > 0, gamma_excess(positive) + np.log(positive), 0.0)


def log_choose(n: PerRow, k: PerRow) -> PerRow:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


def by_count(function: Callable[[PerRow], PerRow], count: PerRow) -> PerRow:
    """Counts repeat, so a costly function of them is worked out once for each value."""
    if np.size(count) > 64 and (top := count.max()) < count.shape[-1] / 2:
        values, at = function(np.arange(top + 1)), count.astype(np.intp)
        if values.ndim > 1 and at.ndim > 1:  # a table for each draw
            return np.take_along_axis(values[(None,) * (at.ndim - values.ndim)], at, -1)
        return values.take(at, -1)
    return function(count)


def log_ratio(a: PerRow, b: PerRow, difference: PerRow) -> PerRow:
    """log(a / b), given a - b, to full precision whether the two are close or far apart."""
    return np.copysign(np.log1p(np.abs(difference) / np.minimum(a, b)), difference)


def squarable_exp(x: PerRow) -> PerRow:
    """For a shape parameter. Long before its square would overflow, the likelihood is at its limit."""
    return np.exp(np.minimum(np.maximum(x, -300.0), 300.0))


def log_one_minus_exp(x: PerRow) -> PerRow:
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def softplus(x: PerRow) -> PerRow:
    """log(1 + exp(x))."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
