"""A Dask DataFrame. It runs once, into the workers' memory or else a temporary file, which fixes the order of its rows.

On a cluster a function travels to the workers, and its sums travel back.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import cloudpickle
import dask
import pandas as pd

from deviance.data import parallel
from deviance.data.columns import Column
from deviance.data.partitions import base
from deviance.data.partitions.stored import Converted, Outline, Spill, Store, StoredTable, converted, piece_of
from deviance.data.table import PandasTable, Table
from deviance.errors import DataError

R = TypeVar("R")

# While a fit lives, further fits to its shuffled frame share its rows, so that they can be compared row by row.
_shuffled: WeakValueDictionary[tuple[str, str | None], Store] = WeakValueDictionary()


class DaskTable(StoredTable):
    remedy = "Call persist() on it, or write it to Parquet files and fit those."

    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns, len(frame))
        self._frame = frame
        # A shuffle, as in a merge, orders the rows anew at each run. So no column can be added to them later.
        steps = {type(step).__name__ for step in frame.optimize(fuse=False).expr.walk()}
        self.is_shuffled = any("Shuffle" in step or "Join" in step for step in steps)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "store": None}

    def aligned(self, values: Any, name: str) -> Column:
        if self.store is None:  # later arrays go with the rows as they were fitted
            raise DataError(
                f"Dask does not promise the order of these rows, so the array for {name!r} cannot be matched to them. "
                "Make it a column and give its name."
            )
        return super().aligned(values, name)

    def run(self, columns: list[str]) -> tuple[Store, Collection[str]]:
        client = getattr(dask.base.get_scheduler(), "__self__", None)  # the user's own
        if not self.is_shuffled:
            return _stored(self._frame[[self._key(name) for name in columns]], client), columns
        if (store := _shuffled.get(key := (dask.base.tokenize(self._frame), client and client.id))) is None:
            store = _shuffled[key] = _stored(self._frame, client)
        return store, self.names


def _stored(frame: Any, client: Any) -> Store:
    parts = frame.to_delayed()
    if client is not None:
        return _Workers(client, parts)
    spill = Spill()

    def put(i: int, part: pd.DataFrame) -> None:
        for start in range(0, max(len(part), 1), base.PIECE_ROWS):
            spill.put((i, start), PandasTable(part.iloc[start : start + base.PIECE_ROWS]))

    dask.compute(*(dask.delayed(put, pure=False)(i, part) for i, part in enumerate(parts)), scheduler="threads")
    return spill


class _Workers:
    """The partitions in the workers' memory. If a worker is lost, Dask makes its share again."""

    def __init__(self, client: Any, parts: list[Any]) -> None:
        self._client = client
        self._parts = client.persist([dask.delayed(_convert)(part) for part in parts])
        summaries = client.compute([dask.delayed(itemgetter(1))(part) for part in self._parts])
        self.outlines: list[Outline] = client.gather(summaries)
        self.bytes_sent = 0  # in the last pass, once for each worker

    def without_rows(self, columns: Sequence[str]) -> Table:
        first = next((i for i, outline in enumerate(self.outlines) if outline.n_rows), 0)
        table: Table = self._client.compute(dask.delayed(_no_rows)(self._parts[first], columns)).result()
        return table

    def visit(self, function: Callable[[Table], R], columns: Sequence[str]) -> Iterator[list[R]]:
        _Packer(buffer := io.BytesIO()).dump(function)
        self.bytes_sent, packed = buffer.tell(), dask.delayed(buffer.getvalue())
        starts = base.starts_of(outline.n_rows for outline in self.outlines)
        tasks = [
            dask.delayed(_work)(packed, part, columns, start, _order_of(outline))
            for part, start, outline in zip(self._parts, starts, self.outlines, strict=False)
        ]
        futures = self._client.compute(tasks)[::-1]
        try:
            while futures:
                yield futures.pop().result()
        finally:
            self._client.cancel(futures)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A function of rows often refers to the table that they come from, which it has no need of on a worker."""

    def reducer_override(self, thing: Any) -> Any:
        return (type(None), ()) if isinstance(thing, base.StaysHome) else super().reducer_override(thing)


def _convert(frame: pd.DataFrame) -> tuple[Converted, Outline]:
    return converted(PandasTable(frame))


def _no_rows(part: tuple[Converted, Outline], columns: Sequence[str]) -> Table:
    return piece_of(part[0], columns, slice(0, 0), 0)


def _order_of(outline: Outline) -> int:
    return sum(ranked for _, ranked in outline.sums.values())


def _work(packed: bytes, part: tuple[Converted, Outline], columns: Sequence[str], start: int, order: int) -> list[Any]:
    (stored, outline), function = part, pickle.loads(packed)
    if _order_of(outline) != order:
        raise DataError(
            "A worker was lost, and Dask made its rows again in another order. Fit again, or write the table to "
            "Parquet files and fit those."
        )
    with parallel.as_worker():  # Dask has its own thread for each core
        pieces = (slice(at, at + base.PIECE_ROWS) for at in range(0, outline.n_rows, base.PIECE_ROWS))
        return [function(piece_of(stored, columns, rows, start)) for rows in pieces]
