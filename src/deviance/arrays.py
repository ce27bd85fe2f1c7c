"""Names for the kinds of array that pass between the packages, and a few things that all of them ask of arrays."""

from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

Array: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Selection: TypeAlias = slice | Integers
Sparse: TypeAlias = Any  # a SciPy array in compressed rows; SciPy has no types of its own

# One number for each row, or a single number that stands for all of them.
PerRow: TypeAlias = Any


def per_row(values: PerRow, n: int) -> Array:
    """Spell out a single number for each of `n` rows."""
    return values if isinstance(values, np.ndarray) and values.ndim else np.full(n, values, dtype=float)


def pick(values: PerRow, rows: Selection | Mask) -> PerRow:
    """Select rows; a single number, or None, stands for those too."""
    return values[rows] if isinstance(values, np.ndarray) and values.ndim else values


# On short arrays NumPy's reductions, such as `all`, `max` and `sum`, take several times as long as the calls below.
_SHORT = 2048
_ONES = np.ones(_SHORT)


def dot(a: Array, b: Array) -> float:
    return blas.ddot(a, b) if 0 < len(a) <= _SHORT else float(a @ b)


def sum_of(values: Array) -> float:
    return blas.ddot(values, _ONES) if 0 < len(values) <= _SHORT else float(np.add.reduce(values))


def all_finite(values: Array) -> bool:
    is_plainly_so = 0 < values.size <= _SHORT and isfinite(blas.dasum(values.ravel("K")))
    return is_plainly_so or bool(np.isfinite(values).all())


def all_true(mask: Mask) -> bool:
    return not mask.size or bool(mask.item(mask.argmin()))


def greatest(values: Array) -> float:
    """NaN if any is, and 0 if there are none."""
    return values.item(values.argmax()) if len(values) else 0.0


def magnitude(values: Array) -> float:
    """The largest absolute value, of numbers that are not NaN."""
    return abs(values.item(blas.idamax(values))) if len(values) else 0.0
