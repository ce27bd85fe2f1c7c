"""Many refits: on all cores where that pays, and with a progress bar once they have taken a while."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from time import monotonic
from typing import TypeVar

from deviance.data import parallel

T = TypeVar("T")
R = TypeVar("R")

PATIENCE = 2.0  # seconds
# On fewer rows the time goes to Python itself, and threads would only wait for one another.
_THREADS_FROM_ROWS = 5000


def tracked(function: Callable[[T], R], items: Sequence[T], title: str, rows: int) -> list[R]:
    """The function's result for each item, where each is a few passes over `rows` rows."""
    if rows >= _THREADS_FROM_ROWS:
        results = parallel.each(function, items)
    else:
        results = chain.from_iterable(parallel.each(function, [item]) for item in items)
    found, deadline = [], monotonic() + PATIENCE
    for result in results:
        found.append(result)
        if monotonic() > deadline and len(found) < len(items):
            return found + list(_with_bar(results, title, len(found), len(items)))
    return found


def _with_bar(results: Iterator[R], title: str, done: int, total: int) -> Iterator[R]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    is_watched = console.is_terminal or console.is_jupyter
    yield from track(results, title, total, done, console=console, transient=True, disable=not is_watched)
