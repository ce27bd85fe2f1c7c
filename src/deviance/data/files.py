"""Files become Arrow tables."""

from __future__ import annotations

import glob
import os
from typing import Any

from deviance.errors import DataError


def read_file(path: str) -> Any:
    """Read a CSV or Parquet file, or all the files that match a pattern."""
    import duckdb
    import pyarrow as pa

    paths = [path] if os.path.isfile(path) else sorted(glob.glob(os.path.expanduser(path)))
    if not paths:
        raise DataError(f"There is no file {path!r}.")
    try:
        return _read_parquet(paths) if paths[0].lower().endswith((".parquet", ".pq")) else _read_text(paths)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path!r}: {str(error).splitlines()[0]}") from None


def _read_parquet(paths: list[str]) -> Any:
    import pyarrow.parquet as pq  # unlike DuckDB, it keeps the order of categories, which decides baselines

    return pq.read_table(paths)


def _read_text(paths: list[str]) -> Any:
    import duckdb

    # Left to itself, DuckDB rounds a late 2.5 in a column of whole numbers and reads the level F as false.
    options: dict[str, Any] = {"auto_type_candidates": ["DOUBLE"], "sample_size": -1, "na_values": ["", "NA"]}
    with duckdb.connect() as connection:
        return connection.read_csv(list(map(glob.escape, paths)), header=True, **options).to_arrow_table()
