"""A Dask DataFrame. The workers hold the rows; a function travels to them, and its sums travel back."""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import cloudpickle
import dask
import pandas as pd

from deviance.data import parallel
from deviance.data.partitions import base
from deviance.data.table import Table, as_table

R = TypeVar("R")


def _client() -> Any:
    """The user's own, if there is one."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A function of rows often refers to the table that they come from, which it has no need of on a worker."""

    def reducer_override(self, thing: Any) -> Any:
        return (type(None), ()) if isinstance(thing, base.StaysHome) else super().reducer_override(thing)


def _work(packed: bytes, frame: pd.DataFrame, keys: list[Any], start: int) -> list[Any]:
    function, results = pickle.loads(packed), []
    with parallel.as_worker():  # Dask has its own thread for each core
        for at in range(0, len(frame), base.PIECE_ROWS):
            rows = frame.iloc[at : at + base.PIECE_ROWS]
            index = pd.RangeIndex(start + at, start + at + len(rows))
            results.append(function(Table(rows, keys, len(rows), index)))
    return results


class DaskTable(base.PartitionedTable):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, [len(frame)])
        self._frame = frame
        self._held: dict[frozenset[str], tuple[list[Any], list[int]]] = {}
        self.bytes_sent = 0  # in the last pass, once for each worker

    def open(self, columns: Collection[str]) -> list[int]:
        return self._partitions(columns)[1]

    def _partitions(self, columns: Collection[str]) -> tuple[list[Any], list[int]]:
        """A model's columns stay in the workers' memory. If a worker is lost, Dask makes its share again.

        How Dask divides the rows depends on the columns, so each choice of them is counted anew.
        """
        if (held := next((held for names, held in self._held.items() if names >= set(columns)), None)) is None:
            chosen = self._frame[[self._key(name) for name in columns]]
            parts = (chosen.persist() if _client() else chosen).to_delayed()
            starts = base.starts_of(dask.compute(*map(dask.delayed(len), parts)))
            held = self._held[frozenset(columns)] = parts, starts
        return held

    def without_rows(self, columns: Sequence[str]) -> Table:
        return as_table(self._frame._meta[[self._key(name) for name in columns]])

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        client, buffer = _client(), io.BytesIO()
        _Packer(buffer).dump(function)
        self.bytes_sent, packed = buffer.tell(), dask.delayed(buffer.getvalue())
        (parts, starts), keys = self._partitions(columns), [self._key(name) for name in columns]
        tasks = [dask.delayed(_work)(packed, part, keys, start) for part, start in zip(parts, starts, strict=False)]
        if not client:
            yield from dask.compute(*tasks)
            return
        futures = client.compute(tasks)[::-1]
        try:
            while futures:
                yield futures.pop().result()
        finally:
            client.cancel(futures)
