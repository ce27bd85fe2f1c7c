"""Local files become Arrow tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deviance.data.columns import as_factor, label
from deviance.data.convert import to_column
from deviance.data.files.source import Source, expand, format_of
from deviance.errors import DataError, listed, suggestion

__all__ = ["DOUBT", "Source", "doubts_of", "read_file", "with_levels"]

# The key in a field's metadata for the reason why a model must not use that column as it is.
DOUBT = b"deviance.doubt"


def read_file(source: str | Source) -> Any:
    """Read a file, or all the files that match a pattern, as one table."""
    source = Source(source) if isinstance(source, str) else source
    paths = expand(source.path)
    if format_of(paths[0]) == "parquet":
        from deviance.data.files.parquet import read_parquet

        return with_levels(read_parquet(paths), source)
    return with_levels(_read_cells(source), source)


def _read_cells(source: Source) -> Any:
    import pyarrow as pa

    from deviance.data.files.cells import open_cells

    with open_cells(source) as cells:
        table = cells.relation.to_arrow_table()
    fields = [
        pa.field(name, kind, metadata={DOUBT: cells.doubts[name]} if name in cells.doubts else None)
        for name, kind in zip(cells.names, table.schema.types, strict=True)
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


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
