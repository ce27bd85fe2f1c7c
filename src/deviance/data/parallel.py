"""Run a function over blocks of rows, one thread per core, and add up the results."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")

_in_worker = threading.local()

# glibc returns freed arrays of 128 kB or more to the system, so every pass would fault its temporaries in anew. That
# makes a fit of 10,000 rows half as slow again. Freeing one larger array raises the threshold (see `man mallopt`).
np.empty(2**21)


def thread_count() -> int:
    """`DEVIANCE_THREADS` if it is set, and otherwise the cores that this process may use."""
    if (asked := os.environ.get("DEVIANCE_THREADS", "")).isdigit():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Shared by all fits, so that simultaneous ones do not oversubscribe the cores."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, "deviance", initializer=lambda: setattr(_in_worker, "yes", True))


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # the controller sees only the libraries that are loaded
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """Holds BLAS to one thread from the first entry until the last exit, across threads."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas().limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.restore_original_limits()


single_threaded_blas = _BlasHold()

if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=single_threaded_blas.reset)


def is_worker() -> bool:
    """Whether this thread is one of several that already fill the cores."""
    return getattr(_in_worker, "yes", False)


@contextmanager
def as_worker() -> Iterator[None]:
    was_worker, _in_worker.yes = is_worker(), True
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _in_worker.yes = was_worker


def each(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The function's results, in order. Floating-point trouble shows as inf or NaN, not as warnings."""

    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return function(item)

    if len(items) < 2 or is_worker():
        yield from map(quietly, items)
    else:
        context = copy_context()
        with single_threaded_blas():
            yield from _in_threads(lambda item: context.copy().run(quietly, item), items)


def _in_threads(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    if (threads := thread_count()) > 1:
        with suppress(RuntimeError):  # no pool takes work once the main thread has ended, though others go on
            return _pool(threads).map(function, items)
    return map(function, items)


def total(results: Iterable[R]) -> R:
    """Add numbers, arrays, or tuples, lists and dicts of them. The fixed order makes the sum repeatable."""
    remaining = iter(results)
    running = next(remaining)
    for result in remaining:
        running = _add(running, result)
    return running


def _add(a: Any, b: Any) -> Any:
    if isinstance(a, tuple | list):
        return type(a)(map(_add, a, b))
    if isinstance(a, dict):
        return {key: _add(value, b[key]) for key, value in a.items()}
    return None if a is None else a + b
