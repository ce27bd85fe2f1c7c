"""Checksums of columns that are read in place. One pass finds missing values and later changes alike."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.data.parallel import each, thread_count
from deviance.errors import DataError

# Unequal multipliers make the sums depend on the order of the rows.
_PROBE = 1 + np.cos(np.arange(2048.0)) / 2
_verified: ContextVar[Checksums | None] = ContextVar("verified", default=None)


def _checksums(array: Any) -> Array:
    flat = array.ravel(order="K")
    if flat.dtype.kind != "f":
        octets = flat.view(np.uint8)
        flat = np.append(octets[: len(octets) // 4 * 4].view(np.uint32), octets[-3:]).astype(np.float64)
    whole = len(flat) - len(flat) % len(_PROBE)
    return np.append(flat[:whole].reshape(-1, len(_PROBE)) @ _PROBE, flat[whole:] @ _PROBE[: len(flat) - whole])


class Checksums:
    """Remembers what some named arrays held."""

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._arrays = arrays
        self._sums = self._measure()

    def _measure(self) -> dict[str, Array]:
        def measured(names: list[str]) -> dict[str, Array]:
            return {name: _checksums(self._arrays[name]) for name in names}

        names, threads = list(self._arrays), thread_count()
        shares = [names[i::threads] for i in range(min(threads, len(names)))]  # one column is too small a task
        return {name: sums for share in each(measured, shares) for name, sums in share.items()}

    def is_finite(self, name: str) -> bool:
        """True only if the array is among these and holds no NaN or infinity."""
        return name in self._sums and bool(np.isfinite(self._sums[name]).all())

    @contextmanager
    def verified(self) -> Iterator[None]:
        """Verify once, for a question that reads the rows many times."""
        self.verify()
        token = _verified.set(self)
        try:
            yield
        finally:
            _verified.reset(token)

    def verify(self) -> None:
        if not self._arrays or _verified.get() is self:
            return
        for name, sums in self._measure().items():
            if sums.tobytes() == self._sums[name].tobytes():
                continue
            # Another processor may round the sums differently, when a fit has been pickled.
            if not np.allclose(sums, self._sums[name], rtol=1e-13, atol=0, equal_nan=True):
                raise DataError(
                    f"{name!r} was changed in place after the fit, which reads large arrays without "
                    "copying them. Fit again, or hand the fit a copy."
                )


NO_CHECKSUMS = Checksums({})  # for rows that are copies
