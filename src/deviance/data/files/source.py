"""Which files to read, and how."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from deviance.data.levels import label, spelt_value
from deviance.errors import DataError, FormulaError, require_choice

STANDARD_INPUT = "-"
Format = Literal["text", "parquet", "workbook", "labelled"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".dta", ".sav", ".zsav"), "labelled"),
}


class Piece(NamedTuple):
    """Some rows of a file, as two Arrow tables: what its cells mean, and the cells as they were written."""

    values: Any
    written: Any


@dataclass(frozen=True)
class Source:
    """A path or a glob, with the options of `read`."""

    path: str
    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    skip: int | None = None
    missing: Any = ("NA",)
    text: Any = ()
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)
    known_text: Sequence[str] = ()  # the columns that a model was fitted to as text

    def __post_init__(self) -> None:
        for name in ("missing", "text"):  # each may be given as one value or several
            given = getattr(self, name)
            words = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            object.__setattr__(self, name, tuple(label(word) for word in words if word is not None))
        require_choice("decimal", self.decimal, (None, ".", ","))
        if self.skip is not None and not (isinstance(self.skip, int) and self.skip >= 0):
            raise FormulaError(f"skip= counts the rows above the header, so it cannot be {self.skip!r}.")
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator.encode()) == 1):
            raise FormulaError(f"The separator must be one ASCII character, not {self.separator!r}.")

    @property
    def name(self) -> str:
        return shown(self.path)

    @property
    def missing_codes(self) -> list[float]:
        """The numbers among `missing`. They are matched by value, so -999 also stands for -999.00."""
        words = (word.replace(",", ".") if self.decimal == "," else word for word in self.missing)
        return [float(value) for word in words if not word.isalpha() and (value := spelt_value(word))]


def shown(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def option(name: str, *values: str | int) -> str:
    """An option as both the shell and Python spell it, since a message may reach either."""
    flag = "na" if name == "missing" else name  # --missing is the model's
    spelt = [json.dumps(value, ensure_ascii=False) for value in values]
    flags = " ".join(f"--{flag}={text}" for text in spelt)
    return f"{flags} (in dv.read, {name}={spelt[0] if len(spelt) == 1 else '[' + ', '.join(spelt) + ']'})"


def expand(path: str) -> list[str]:
    """The local files that a path or a glob names, in order. They are all of one format."""
    local = os.path.expanduser(path)
    if os.path.isdir(local):
        return _parquet_files_in(local)
    if path == STANDARD_INPUT or os.path.exists(local):
        return [local]
    if not (paths := sorted(filter(os.path.isfile, glob.glob(local, recursive=True)))):
        advice = " Only local files are read: download it first." if "://" in path else ""
        raise DataError(f"There is no file {path}.{advice}")
    if other := next((other for other in paths if format_of(other) != format_of(paths[0])), None):
        raise DataError(f"{path} matches files of different formats: {paths[0]} and {other}.")
    return paths


def _parquet_files_in(folder: str) -> list[str]:
    """Spark and Hive keep their own bookkeeping under names that start with an underscore."""
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        raise DataError(f"{folder} is a Delta table, whose files include old rows. Read it with a library for Delta.")
    found = glob.glob("**/*", root_dir=folder, recursive=True)
    names = [name for name in found if not any(part[0] == "_" and "=" not in part for part in name.split(os.sep))]
    files = sorted(filter(os.path.isfile, (os.path.join(folder, name) for name in names)))
    if bare := next(
        (path for path in files if "=" in os.path.relpath(path, folder) and format_of(path) != "parquet"), None
    ):
        raise DataError(f"{bare} lies among the partitions, but is not named as Parquet. Rename it, or move it away.")
    if not (paths := [path for path in files if format_of(path) == "parquet"]):
        pattern = os.path.join(folder, "*.csv")
        raise DataError(f"{folder} is a folder without Parquet files. Name a file, or a pattern such as {pattern}.")
    return paths


def format_of(path: str) -> Format:
    return _FORMATS.get(os.path.splitext(path)[1].lower(), "text")


def require_same_columns(names: Mapping[str, Sequence[str]]) -> None:
    """`names` are those of each file, by its path."""
    (first, expected), *others = names.items()
    for path, found in others:
        if odd := sorted(set(found) ^ set(expected)):
            having, lacking = (path, first) if odd[0] in found else (first, path)
            raise DataError(f"The files must have the same columns, but {having} has {odd[0]!r} and {lacking} has not.")
        if list(found) != list(expected) and len(set(found)) < max(len(found), len(expected)):
            raise DataError(f"{path} or {first} has two columns of one name. Rename one of them.")


@contextmanager
def blaming(path: str, *faults: type[Exception], verb: str = "read") -> Iterator[None]:
    """Turn a library's complaint into an error that names the file."""
    expected: tuple[type[Exception], ...] = (OSError, *faults)
    try:
        yield
    except DataError:
        raise
    except expected as fault:
        cause = getattr(fault, "strerror", None) or str(fault).partition("\n")[0]
        raise DataError(f"Cannot {verb} {shown(path)}: {cause.rstrip('.')}.") from None
