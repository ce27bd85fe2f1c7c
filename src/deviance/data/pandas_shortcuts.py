"""The only uses of pandas' internals. By its public calls, pandas would take a third of a small fit's time.

Tests hold each of these to the public call that it stands for.
"""

from __future__ import annotations

from typing import Any

import pandas as pd
from pandas.core.internals import SingleBlockManager

from deviance.arrays import Array


class Snapshot:
    """Like `frame.copy(deep=False)`: under copy-on-write it costs nothing, and later edits do not reach it."""

    def __init__(self, frame: Any) -> None:
        stored = frame._mgr
        self._blocks = [block.copy(deep=False) for block in stored.blocks]
        self._owners, self._places = stored.blknos.tolist(), stored.blklocs.tolist()

    def __getitem__(self, position: int) -> Any:
        """A column's NumPy or extension array, which must not be written to."""
        return self._blocks[self._owners[position]].iget(self._places[position])


def series(values: Array, index: pd.Index, name: str) -> pd.Series:
    """`pd.Series(values, index, name=name, copy=False)`, for as many numbers as there are labels."""
    made: pd.Series = pd.Series._from_mgr(SingleBlockManager.from_array(values, index), [index])
    object.__setattr__(made, "_name", name)
    return made
