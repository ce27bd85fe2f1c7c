"""Long runs: on all cores where that pays, and with a progress bar."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from itertools import chain
from time import monotonic
from typing import Any, Self, TypeVar

from deviance.data import parallel

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE = 1.0  # seconds
# On fewer rows the time goes to Python itself, and threads would only wait for one another.
_THREADS_FROM_ROWS = 5000


def tracked(function: Callable[[T], R], items: Sequence[T], title: str, rows: int) -> list[R]:
    """The function's result for each item, where each is a few passes over `rows` rows."""
    batches = [items] if rows >= _THREADS_FROM_ROWS else ([item] for item in items)
    found = []
    with Progress() as progress:
        progress.begin(title, len(items))
        for result in chain.from_iterable(parallel.each(function, batch) for batch in batches):
            found.append(result)
            progress.advance(1)
    return found


class Progress:
    """Unless `show` decides, the bar appears only on a terminal or in a notebook, and once a run has become long."""

    def __init__(self, show: bool | None = None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        wait = 0.0 if show else _PATIENCE if show is None and is_watched else float("inf")
        self._due = monotonic() + wait
        self._bar: Any = None
        self._stage, self._total, self._done = "", 0, 0

    def begin(self, stage: str, total: int) -> None:
        self._stage, self._total, self._done = stage, total, 0
        self.advance(0)

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is None and monotonic() >= self._due:
            from rich.console import Console
            from rich.progress import Progress as Bar

            self._bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._bar.add_task(self._stage, total=self._total)
            self._bar.start()
        if self._bar is not None:
            show = self._bar.update if count else self._bar.reset
            show(self._task, description=self._stage, total=self._total, completed=self._done)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._bar is not None:
            self._bar.stop()
