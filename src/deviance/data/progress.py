"""A progress bar for long runs."""

from __future__ import annotations

import sys
from time import monotonic
from typing import Any, Self

_PATIENCE = 1.0  # seconds


class Progress:
    """Unless `show` decides, the bar appears only on a terminal or in a notebook, and once a run has become long."""

    def __init__(self, show: bool | None = None) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        wait = 0.0 if show else _PATIENCE if show is None and is_watched else float("inf")
        self._due = monotonic() + wait
        self._bar: Any = None
        self._stage, self._done = "", 0
        self._total: int | None = 0

    def begin(self, stage: str, total: int | None) -> None:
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
