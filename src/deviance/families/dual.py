"""Exact derivatives of a function that the user writes with NumPy, by dual numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from deviance.errors import FormulaError


class Dual(NDArrayOperatorsMixin):
    """A value with its slope. Both may be dual themselves, which gives higher derivatives."""

    def __init__(self, value: Any, slope: Any) -> None:
        self.value, self.slope = value, slope

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _PARTIALS:
            return NotImplemented
        values = [x.value if isinstance(x, Dual) else x for x in inputs]
        pairs = zip(_PARTIALS[ufunc], inputs, strict=True)
        return Dual(ufunc(*values), sum(partial(*values) * x.slope for partial, x in pairs if isinstance(x, Dual)))


def _polygamma(order: int, x: Any) -> Any:
    if isinstance(x, Dual):
        return Dual(_polygamma(order, x.value), _polygamma(order + 1, x.value) * x.slope)
    return special.polygamma(order, x)


_POWER = [lambda x, y: y * x ** (y - 1.0), lambda x, y: np.log(x) * x**y]
_PARTIALS: dict[Any, list[Callable[..., Any]]] = {
    np.add: [lambda x, y: 1.0, lambda x, y: 1.0],
    np.subtract: [lambda x, y: 1.0, lambda x, y: -1.0],
    np.multiply: [lambda x, y: y, lambda x, y: x],
    np.divide: [lambda x, y: 1 / y, lambda x, y: -x / y / y],
    np.power: _POWER,
    np.float_power: _POWER,
    np.logaddexp: [lambda x, y: special.expit(x - y), lambda x, y: special.expit(y - x)],
    np.negative: [lambda x: -1.0],
    np.positive: [lambda x: 1.0],
    np.square: [lambda x: 2 * x],
    np.sqrt: [lambda x: 0.5 / np.sqrt(x)],
    np.cbrt: [lambda x: np.cbrt(x) / (3 * x)],
    np.reciprocal: [lambda x: -1 / (x * x)],
    np.exp: [np.exp],
    np.expm1: [np.exp],
    np.log: [lambda x: 1 / x],
    np.log2: [lambda x: 1 / (x * np.log(2))],
    np.log10: [lambda x: 1 / (x * np.log(10))],
    np.log1p: [lambda x: 1 / (1 + x)],
    np.sin: [np.cos],
    np.cos: [lambda x: -np.sin(x)],
    np.tan: [lambda x: np.cos(x) ** -2],
    np.arcsin: [lambda x: (1 - x * x) ** -0.5],
    np.arctan: [lambda x: 1 / (1 + x * x)],
    np.sinh: [np.cosh],
    np.cosh: [np.sinh],
    np.tanh: [lambda x: np.cosh(x) ** -2],
    np.arcsinh: [lambda x: (1 + x * x) ** -0.5],
    np.arctanh: [lambda x: 1 / (1 - x * x)],
    special.expit: [lambda x: special.expit(x) * special.expit(-x)],
    special.logit: [lambda x: 1 / (x * (1 - x))],
    special.ndtr: [lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi)],
    special.gammaln: [special.digamma],
    special.digamma: [lambda x: _polygamma(1, x)],
    special.xlogy: [lambda x, y: np.log(y), lambda x, y: x / y],
}


@dataclass(frozen=True)
class Derivative:
    """The derivative of a function of one variable, itself such a function."""

    function: Callable[[Any], Any]

    def __call__(self, x: Any) -> Any:
        try:
            result = self.function(Dual(x, 1.0))
        except TypeError as error:
            known = ", ".join(sorted(ufunc.__name__ for ufunc in _PARTIALS))
            raise FormulaError(
                f"Cannot differentiate your function ({error}). Write it with arithmetic and these functions "
                f"of NumPy and scipy.special: {known}."
            ) from None
        return result.slope if isinstance(result, Dual) else 0.0
