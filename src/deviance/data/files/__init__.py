"""Local files become Arrow tables."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from deviance.data.columns import as_factor, label
from deviance.data.convert import to_column
from deviance.data.files.source import DOUBT, Source, expand, format_of
from deviance.errors import DataError, listed, suggestion

__all__ = ["DOUBT", "Source", "doubts_of", "read_batches", "read_file", "with_levels"]


def read_file(source: str | Source) -> Any:
    """Read a file, or all the files that match a pattern, as one table."""
    import pyarrow as pa

    return pa.concat_tables(read_batches(Source(source) if isinstance(source, str) else source, 2**31 - 1))


def read_batches(source: Source, rows: int) -> Generator[Any, None, None]:
    """The same table in pieces of up to that many rows. There is at least one."""
    paths = expand(source.path)
    if format_of(paths[0]) == "parquet":
        from deviance.data.files.parquet import parquet_batches

        batches = parquet_batches(paths, rows)
    else:
        from deviance.data.files.typed import typed_batches

        batches = typed_batches(paths, source, rows)
    with closing(batches):
        for batch in batches:
            yield with_levels(batch, source)


def doubts_of(table: Any) -> dict[str, str]:
    return {field.name: field.metadata[DOUBT].decode() for field in table.schema if DOUBT in (field.metadata or ())}


def with_levels(table: Any, source: Source) -> Any:
    """Make factors of the columns whose levels the source lists."""
    for name in (*source.text, *source.levels):
        if name not in table.column_names:
            raise DataError(f"{source.name} has no column {name!r}. {suggestion(name, table.column_names, 'columns')}")
    for name, levels in source.levels.items():
        j = table.column_names.index(name)
        table = table.set_column(j, name, _ordered(table[j], name, levels))
    return table


def _ordered(values: Any, name: str, levels: Sequence[object]) -> Any:
    import pyarrow as pa

    wanted, factor = list(dict.fromkeys(map(label, levels))), as_factor(to_column(values, name))
    if others := [level for level in factor.used_levels() if level not in wanted]:
        raise DataError(f"The levels given for {name} leave out {listed(map(repr, others))}. List every level.")
    codes = factor.recoded(wanted).codes
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), pa.array(wanted, pa.string()))
