"""What separates the cells of a text file, and how its lines are split."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from deviance.data.files.grid import is_numeral
from deviance.data.files.source import option, shown
from deviance.data.files.spelling import MISSING_MARKS
from deviance.errors import DataError, listed

# Runs of spaces and tabs, as in a table whose columns are lined up.
SPACES = " "
_MARKS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
# A quoted cell, whichever mark stands before and after it. What it holds says nothing about the separator.
_QUOTED = re.compile(r"""(?<![^,;\t| \n])"(?:[^"]|"")*"(?![^,;\t| \n])""")
_PADDED_MARK = re.compile(r" *([,;|]) *")


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """The cells of each row, with the number of its last line."""
    if separator == SPACES:  # old files end in the character Ctrl-Z
        lines = (line.replace("\t", " ").strip(" \r\n\x1a") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((row, reader.line_num) for row in reader)


def find_separator(path: str, lines: list[str]) -> str:
    """The mark that splits the longest run of lines into equally many cells; or spaces, if they split a longer one."""
    lines = [line for line in _QUOTED.sub('"x"', "".join(lines)).split("\n") if line.strip()]
    runs = {mark: len(_longest_run([row for row, _ in records(lines, mark)])) for mark in _MARKS}
    longest = max(runs.values())
    if len(aligned_table([_PADDED_MARK.sub(r"\1", line) for line in lines])) > max(longest, 1):
        return SPACES
    tied = [mark for mark, run in runs.items() if run == longest]
    if longest and len(tied) > 1:
        raise DataError(
            f"The cells of {shown(path)} could be separated by {listed(map(_MARKS.get, tied), last='or')}, which "
            f"split its lines equally well. Name the separator, such as {option('separator', tied[-1])}."
        )
    return tied[0]


def aligned_table(lines: list[str]) -> list[int]:
    """The positions of the lines that form a table if they are split at spaces, from its header on.

    Titles hold spaces too. So the header is the first line without numbers that stands above a line with them; it may
    lack a cell for row names. A table without any numbers has no title.
    """
    places = [at for at, line in enumerate(lines) if line.strip()]
    rows = [next(records([lines[at]], SPACES))[0] for at in places]
    has_numbers = [any(is_numeral(cell) or cell.lower() in MISSING_MARKS for cell in row) for row in rows]
    if not (run := _longest_run(rows)):
        return []
    for i in range(max(run[0] - 1, 0), run[-1]):
        if has_numbers[i + 1] and not has_numbers[i] and len(rows[i]) >= max(len(rows[i + 1]) - 1, 2):
            return places[i : run[-1] + 1] if len(rows[i]) <= len(rows[i + 1]) else []
    return places[: len(run)] if run[0] == 0 else []


def _longest_run(rows: list[list[str]]) -> list[int]:
    """The positions of the longest run of rows that have equally many cells, and more than one."""
    runs = (list(run) for width, run in groupby(range(len(rows)), lambda i: len(rows[i])) if width > 1)
    return max(runs, key=len, default=[])
