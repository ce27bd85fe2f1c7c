"""What separates the cells of a text file, and how its lines are split."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from deviance.data.files.source import option, shown
from deviance.errors import DataError, listed

# Runs of spaces and tabs, as in a table whose columns are lined up.
SPACES = " "
_MARKS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A quoted cell, whichever mark stands before and after it. What it holds says nothing about the separator.
_QUOTED = re.compile(r"""(?<![^,;\t| \n])"(?:[^"]|"")*"(?![^,;\t| \n])""")


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """The cells of each row, with the number of its last line."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((row, reader.line_num) for row in reader)


def find_separator(path: str, lines: list[str]) -> str:
    """The mark that splits the longest run of lines into equally many cells; spaces if no mark splits two alike."""
    lines = [line for line in lines if line.strip()]
    runs = {mark: _longest_run(lines, mark) for mark in _MARKS}
    longest = max(runs.values())
    if longest < 2 and _longest_run(lines, SPACES) >= 2:
        return SPACES
    tied = [mark for mark, run in runs.items() if run == longest]
    if longest and len(tied) > 1:
        raise DataError(
            f"The cells of {shown(path)} could be separated by {listed(map(_MARKS.get, tied), last='or')}, which "
            f"split its lines equally well. Name the separator, such as {option('separator', tied[-1])}."
        )
    return tied[0]


def _longest_run(lines: list[str], separator: str) -> int:
    widths = (len(row) for row, _ in records(_QUOTED.sub("x", "".join(lines)).split("\n"), separator))
    return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)
