"""What a function such as `poly` may ask about a column's values, whether or not they are all in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array
from deviance.errors import DataError

R = TypeVar("R")

_EDGES = 4096


class Sample:
    """The finite values, each as often as it occurred."""

    def each(self, function: Callable[[SampleInMemory], R]) -> Iterable[R]:
        """The function's result for each part of the values."""
        raise NotImplementedError

    def order_statistics(self, ranks: Array) -> Array:
        """The values at these whole ranks, counted from 0."""
        raise NotImplementedError

    def sum(self, function: Callable[[Array], Any]) -> Any:
        """Of a function that gives one value for each, or a few rows of such."""
        return np.sum(list(self.each(lambda part: part.weigh(np.asarray(function(part.values))))), axis=0)

    @cached_property
    def _outline(self) -> tuple[float, float, float, float]:
        def outline(part: SampleInMemory) -> list[float]:
            size = len(part.values) if part.counts is None else part.counts.sum()
            return [size, part.weigh(part.values), part.values.min(initial=np.inf), part.values.max(initial=-np.inf)]

        sizes, sums, lows, highs = np.transpose(list(self.each(outline)))
        if not sizes.sum():
            raise DataError("there are no values to learn from.")
        return float(sizes.sum()), float(sums.sum()), float(lows.min()), float(highs.max())

    @property
    def size(self) -> float:
        return self._outline[0]

    def mean(self) -> float:
        return self._outline[1] / self.size

    def range(self) -> list[float]:
        return list(self._outline[2:])

    def sd_about(self, centre: float) -> float:
        return float(np.sqrt(self.sum(lambda x: (x - centre) ** 2) / max(self.size - 1, 1)))

    def sd(self) -> float:
        return self.sd_about(self.mean())

    def distinct(self, most: int) -> int:
        """How many different values there are, up to `most`."""

        def some(part: SampleInMemory) -> Array:
            first = np.unique(part.values[:1000])
            return (first if len(first) >= most else np.unique(part.values))[:most]

        return min(len(np.unique(np.concatenate(list(self.each(some))))), most)

    def quantiles(self, shares: Any) -> list[float]:
        """R's default kind, which interpolates between order statistics."""
        rank = (self.size - 1) * np.asarray(shares, dtype=float)
        below, above = (
            np.split(self.order_statistics(np.append(np.floor(rank), np.ceil(rank))), 2) if len(rank) else (0, 0)
        )
        return list(map(float, below + (rank % 1) * (above - below)))

    def within(self, low: float, high: float) -> Sample:
        if low <= self.range()[0] and self.range()[1] <= high:
            return self
        return ScatteredSample(
            lambda function: self.each(lambda part: function(part.where((part.values >= low) & (part.values <= high))))
        )


@dataclass(frozen=True)
class SampleInMemory(Sample):
    values: Array
    counts: Array | None  # None: once each

    @staticmethod
    def of(x: Array, counts: Array | None) -> SampleInMemory:
        return SampleInMemory(x, counts).where(np.isfinite(x) if counts is None else np.isfinite(x) & (counts > 0))

    def where(self, kept: Any) -> SampleInMemory:
        return (
            self
            if kept.all()
            else SampleInMemory(self.values[kept], None if self.counts is None else self.counts[kept])
        )

    def weigh(self, values: Array) -> Any:
        return values.sum(axis=-1) if self.counts is None else values @ self.counts

    def each(self, function: Callable[[SampleInMemory], R]) -> Iterable[R]:
        return [function(self)]

    def order_statistics(self, ranks: Array) -> Array:
        if self.counts is None:
            return np.asarray(np.partition(self.values, ranks.astype(int))[ranks.astype(int)])
        order = np.argsort(self.values)
        return np.asarray(self.values[order[np.searchsorted(np.cumsum(self.counts[order]), ranks, side="right")]])


class ScatteredSample(Sample):
    """Each question is a pass over the parts."""

    def __init__(self, visit: Callable[[Callable[[SampleInMemory], Any]], Iterable[Any]]) -> None:
        self._visit = visit

    def each(self, function: Callable[[SampleInMemory], R]) -> Iterable[R]:
        return self._visit(function)

    def order_statistics(self, ranks: Array) -> Array:
        """Exactly, in three passes: choose bins of about equal size, count them, and fetch the few that matter."""
        marks = np.sort(
            np.concatenate(list(self.each(lambda part: np.sort(part.values)[:: len(part.values) // 256 + 1])))
        )
        edges = np.unique(marks[:: len(marks) // _EDGES + 1])

        def bins(part: SampleInMemory) -> Any:
            return np.searchsorted(edges, part.values)

        counts = sum(self.each(lambda part: np.bincount(bins(part), part.counts, len(edges) + 1)))
        wanted = np.searchsorted(np.cumsum(counts), ranks, side="right")

        def tallies(part: SampleInMemory) -> tuple[Array, Array]:
            chosen = part.where(np.isin(bins(part), wanted))
            values, places = np.unique(chosen.values, return_inverse=True)
            return values, np.bincount(places, chosen.counts, len(values)).astype(float)

        fetched = SampleInMemory(*map(np.concatenate, zip(*self.each(tallies), strict=True)))
        skipped = np.cumsum(np.where(np.isin(np.arange(len(edges) + 1), wanted), 0, counts))
        return fetched.order_statistics(ranks - skipped[wanted])
