"""What a column of cells means: numbers, truth values, dates or labels, judged by all of its cells.

A column that could mean two things stays text and carries a *doubt*: the message that a model gets
if it uses that column. So a stray cell in a column that no formula names stops nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from deviance.data.files.grid import literal
from deviance.data.files.source import Source, option

# How people and spreadsheets write that there is no value.
MISSING_MARKS = ("na", "n/a", "n.a.", "nan", "null", "none", "nd", "n.d.", "missing", "?", ".", "-", "--", "–", "—")

_EXPONENT = r"([eE][-+]?\d+)?"
_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A cell has the first of these spellings that fits it.
_SPELLINGS = {
    "whole": r"[-+−]?(0|[1-9]\d{0,14})",
    "code": r"0\d+|\d{16,}",  # as numbers these would lose their zeros or their last digits
    "either .": r"[-+−]?[1-9]\d{0,2}\.\d{3}",
    "decimal .": rf"[-+−]?(\d+\.?\d*|\.\d+){_EXPONENT}",
    "either ,": r"[-+−]?[1-9]\d{0,2},\d{3}",
    "decimal ,": rf"[-+−]?\d*,\d+{_EXPONENT}",
    "grouped .": r"[-+−]?[1-9]\d{0,2}([,'\x{2019}\x{202f} ]\d{3})+\.\d+|[-+−]?[1-9]\d{0,2}(,\d{3})+",
    "grouped ,": r"[-+−]?[1-9]\d{0,2}([.'\x{2019}\x{202f} ]\d{3})+,\d+|[-+−]?[1-9]\d{0,2}(\.\d{3})+",
    "grouped": r"[-+−]?[1-9]\d{0,2}(['\x{2019}\x{202f} ]\d{3})+",
    "limit": r"(?i:[-+−]?inf(inity)?)|NaN|nan",
    "truth": "(?i:true|false)",
    "date": rf"{_ISO_DATE}([ T]00:00(:00)?)?",
    "time": rf"{_ISO_DATE}[ T]\d\d?:\d\d(:\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?",
    "local date": rf"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})( .*)?",
    "total": "(?i:(grand )?totals?|sum|mean|average):?",
    "mark": f"(?i:{'|'.join(map(re.escape, MISSING_MARKS))})|#[A-Z/0]+[!?]?",
    "dressed": r"[-−(]?[$€£¥]? ?-?\d[\d.,]* ?[-%$€£)]?",
}
_ANY_SPELLING = "|".join(_SPELLINGS.values())
_NUMBERS = {
    "whole",
    "limit",
    "grouped",
    *(f"{kind} {mark}" for kind in ("either", "decimal", "grouped") for mark in ".,"),
}
_NUMERALS = _NUMBERS | {"code"}
_DATES = {"date", "time", "given date", "local date"}
_NOTHING = {"blank", "missing"}


class Seen(NamedTuple):
    """The cells of one column that are spelt in one way."""

    cells: int
    example: str


Census = dict[str, Seen]


class Doubt(NamedTuple):
    example: str
    reason: str


class Reading(NamedTuple):
    sql: str = "{}"  # of the cleaned cell
    doubt: Doubt | None = None


def tidied(cell: str) -> str:
    """SQL. Most cells are plain ASCII, which is much quicker to trim."""
    is_plain = f"strlen({cell}) = length({cell}) AND {cell} >= '!' AND ascii({cell}[-1]) > 32"
    unquoted = rf"""regexp_replace({cell}, '^ +"(.*)" *$', '\1')"""  # DuckDB sees quotes after one space at most
    return (
        f"CASE WHEN {cell} IS NULL OR ({is_plain}) THEN {cell} "
        f"ELSE nullif(nfc_normalize(trim(replace({unquoted}, chr(160), ' '), e' \\t\\n')), '') END"
    )


def _among(cell: str, words: Iterable[str]) -> str:
    return f"{cell} IN ({', '.join(map(literal, ['', *words]))})"


def _is_missing(cell: str, source: Source) -> str:
    """The code -999 also stands for -999.0."""
    codes = [word for word in source.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
    by_value = (
        f" OR try_cast(regexp_replace({cell}, ',(\\d\\d?)$', '.\\1') AS DOUBLE) IN ({', '.join(codes)})"
        if codes
        else ""
    )
    return _among(cell, source.missing) + by_value


def cleaned(cell: str, source: Source) -> str:
    """SQL for a tidied cell, or NULL if it is missing."""
    return f"CASE WHEN {_is_missing(cell, source)} THEN NULL ELSE {cell} END"


def spelling(cell: str, source: Source) -> str:
    """SQL for the way in which a tidied cell is spelt."""
    tests = {"blank": f"{cell} IS NULL", "missing": _is_missing(cell, source)}
    if source.dates:
        tests["given date"] = f"try_strptime({cell}, {literal(source.dates)}) IS NOT NULL"
    # One test spares most labels the whole list.
    tests["word"] = f"ascii({cell}) >= 65 AND NOT regexp_full_match({cell}, {literal(_ANY_SPELLING)})"
    for name, pattern in _SPELLINGS.items():
        tests[name] = f"regexp_full_match({cell}, {literal(pattern)})"
    for name in ("date", "time"):
        tests[name] += f" AND try_cast({cell} AS TIMESTAMP) IS NOT NULL"
    return f"CASE {' '.join(f'WHEN {test} THEN {literal(name)}' for name, test in tests.items())} ELSE 'word' END"


def is_empty(census: Census) -> bool:
    return census.keys() <= _NOTHING


def _marks_shown(census: Census) -> set[str]:
    return {name[-1] for name in census if name[:-2] in ("decimal", "grouped")}


def decimal_mark(columns: list[Census], separator: str | None) -> str | None:
    """The one that a file's numbers show, or else the one that goes with its separator. None if they disagree."""
    if separator == ",":
        return "."
    shown = {mark for census in columns if census.keys() <= _NUMERALS | _NOTHING for mark in _marks_shown(census)}
    return None if len(shown) > 1 else shown.pop() if shown else "," if separator == ";" else "."


def reading(name: str, census: Census, source: Source, usual_mark: str | None) -> Reading:
    kinds = census.keys() - _NOTHING
    if name in source.text or name in source.levels:
        return Reading()
    if kinds <= _NUMBERS or (kinds <= _NUMERALS and not kinds <= {"code", "whole", "limit"}):
        return _numbers(name, census, source, usual_mark)
    if kinds == {"truth"}:
        return Reading("lower({}) = 'true'")
    if kinds == {"given date"} and source.dates:
        has_clock = any(f"%{part}" in source.dates.replace("%-", "%") for part in "HI")
        pattern = literal(source.dates).replace("{", "{{").replace("}", "}}")
        return Reading(f"strptime({{}}, {pattern})::{'TIMESTAMP' if has_clock else 'DATE'}")
    if kinds <= {"date", "time"}:
        return Reading("{}::TIMESTAMPTZ::TIMESTAMP" if "time" in kinds else "{}::DATE")
    return Reading(doubt=_doubt(name, {kind: census[kind] for kind in kinds}, source))


def _numbers(name: str, census: Census, source: Source, usual_mark: str | None) -> Reading:
    shown, either = _marks_shown(census), {mark for mark in ".," if f"either {mark}" in census}
    if len(shown) > 1:
        point, comma = (census.get(f"decimal {mark}") or census[f"grouped {mark}"] for mark in ".,")
        return Reading(
            doubt=Doubt(comma.example, f"but also {point.example!r}. Use one decimal mark in all its cells.")
        )
    if "decimal ," in census and usual_mark == "." and source.decimal != ",":
        reason = f"whose comma may mark decimals or a list. Say {option('decimal', ',')} or {option('text', name)}."
        return Reading(doubt=Doubt(census["decimal ,"].example, reason))
    mark = shown.pop() if shown else source.decimal or (usual_mark if either <= {usual_mark} else None)
    if either and (mark is None or (either != {mark} and not source.decimal and f"grouped {mark}" not in census)):
        example = census[f"either {min(either - {mark})}"].example
        reason = (
            f"whose {'comma' if ',' in example else 'point'} may mark decimals or thousands. Name the decimal mark: "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )
        return Reading(doubt=Doubt(example, reason))
    if mark != "," and census.keys() <= {"whole", "decimal .", "either .", *_NOTHING}:
        return Reading("replace({}, '−', '-')::DOUBLE")
    grouping = literal(rf"[{'.' if mark == ',' else ','}'\x{{{{2019}}}}\x{{{{202f}}}} ]")
    return Reading(f"translate(regexp_replace({{}}, {grouping}, '', 'g'), ',−', '.-')::DOUBLE")


def _doubt(name: str, census: Census, source: Source) -> Doubt | None:
    """Text that is more likely to be spoilt numbers or dates than the levels of a factor."""

    def doubt(kind: str, reason: str, advice: str = "") -> Doubt:
        example = census[kind].example
        advice = advice or option("missing", *source.missing, example)
        return Doubt(example, f"{reason} {advice}. If the column holds labels, say {option('text', name)}.")

    def are_most(kinds: set[str]) -> bool:
        counts = {kind: seen.cells for kind, seen in census.items()}
        return sum(counts.get(kind, 0) for kind in kinds) >= 0.8 * sum(counts.values())

    if "mark" in census and "word" not in census and len(census) > 1:
        return doubt("mark", "which may mean missing. If so, say")
    if "local date" in census and census.keys() <= _DATES:
        return doubt("local date", "a date that needs its format, such as", option("dates", "%d/%m/%Y"))
    if (odd := census.keys() - _NUMERALS) and (odd == {"dressed"} or are_most(_NUMERALS)):
        return doubt(min(odd), "which is not a plain number. Correct it, or make it missing with")
    if (odd := census.keys() - _DATES) and are_most(_DATES):
        return doubt(min(odd), "which is not a date. Correct it, or make it missing with")
    return None
