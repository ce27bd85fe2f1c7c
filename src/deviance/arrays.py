"""Names for the kinds of array that pass between the packages, and a few things that all of them ask of arrays."""

from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Selection: TypeAlias = slice | Integers

# One number for each row, or a single number that stands for all of them.
PerRow: TypeAlias = Any


def per_row(values: PerRow, n: int) -> Array:
    """Spell out a single number for each of `n` rows."""
    return values if isinstance(values, np.ndarray) and values.ndim else np.full(n, values, dtype=float)


def pick(values: PerRow, rows: Selection | Mask) -> PerRow:
    """Select rows; a single number, or None, stands for those too."""
    return values[rows] if isinstance(values, np.ndarray) and values.ndim else values


_ONES = np.ones(1024)

# On short arrays NumPy's reductions, such as `all`, `max` and `sum`, take several times as long as these.


def all_finite(values: Array) -> bool:
    """It may overflow on the way, so callers set `np.errstate`."""
    flat = values.ravel("K")
    return isfinite(flat.dot(flat)) or bool(np.isfinite(flat).all())


def all_true(mask: Mask) -> bool:
    return not mask.size or bool(mask.item(mask.argmin()))


def greatest(values: Array) -> float:
    """Of numbers that are not negative; 0 if there are none."""
    return values.item(values.argmax()) if len(values) else 0.0


def sum_of(values: Array) -> float:
    return float(values.dot(_ONES[: len(values)]) if len(values) <= len(_ONES) else np.add.reduce(values))
