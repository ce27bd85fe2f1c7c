"""Many refits: on all cores where that pays, and with a progress bar."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from deviance.data import parallel
from deviance.data.progress import Progress

T = TypeVar("T")
R = TypeVar("R")

# On fewer rows the time goes to Python itself, and threads would only wait for one another.
_THREADS_FROM_ROWS = 5000


def tracked(function: Callable[[T], R], items: Sequence[T], title: str, rows: int) -> list[R]:
    """The function's result for each item, where each is a few passes over `rows` rows."""
    found = []
    with Progress() as progress, np.errstate(all="ignore"):
        progress.begin(title, len(items))
        for result in (parallel.each if rows >= _THREADS_FROM_ROWS else map)(function, items):
            found.append(result)
            progress.advance(1)
    return found
