"""What a column of cells means: numbers, truth values, dates or labels, judged by all of its cells.

A column that could mean two things stays text, marked as ambiguous with the message that a model gets
if it uses that column. So a stray cell in a column that no formula names stops nothing.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from deviance.data.files.source import Source, option

# How people and spreadsheets write that there is no value.
MISSING_MARKS = ("na", "n/a", "n.a.", "nan", "null", "none", "nd", "n.d.", "missing", "?", ".", "-", "--", "–", "—")

_EXPONENT = r"([eE][-+]?\d+)?"
_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A cell has the first of these spellings that fits it.
SPELLINGS = {
    "whole": r"[-+−]?(0|[1-9]\d{0,14})",
    "code": r"0\d+|\d{16,}",  # as numbers these would lose their zeros or their last digits
    "markless": r"[-+−]?\d+[eE][-+]?\d+|[-+−]\d+",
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
    "duration": r"(-?\d+ days? [+]?|-)?\d+:[0-5]\d:[0-5]\d(\.\d+)?",
    "local date": rf"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?, \d{{4}})( .*)?",
    "total": "(?i:(grand )?totals?|sum|mean|average):?",
    "mark": f"(?i:{'|'.join(map(re.escape, MISSING_MARKS))})|#[A-Z/0]+[!?]?",
    "dressed": r"[-−(]?[$€£¥]? ?-?\d[\d.,]* ?[-%$€£)]?",
}
_NUMBERS = {
    "whole",
    "markless",
    "limit",
    "grouped",
    *(f"{kind} {mark}" for kind in ("either", "decimal", "grouped") for mark in ".,"),
}
_NUMERALS = _NUMBERS | {"code"}
_DATES = {"date", "time", "given date", "local date", "duration"}


class Seen(NamedTuple):
    """The cells of one column that are spelt in one way."""

    cells: int
    example: str
    place: str  # of the example: its file and row


# A column's cells, by their spellings.
Tally = dict[str, Seen]


class Ambiguity(NamedTuple):
    seen: Seen
    reason: str

    def message(self, name: str) -> str:
        return f"In {self.seen.place} of column {name!r} holds {self.seen.example[:80]!r}, {self.reason}"


class Reading(NamedTuple):
    kind: Literal["text", "decimal .", "decimal ,", "truth", "date", "time", "duration"] = "text"
    ambiguity: Ambiguity | None = None


def _marks_shown(tally: Tally) -> set[str]:
    return {name[-1] for name in tally if name[:-2] in ("decimal", "grouped")}


def decimal_mark(columns: list[Tally], separator: str | None) -> str | None:
    """The one that a file's numbers show, or else the one that goes with its separator. None if they disagree."""
    if separator == ",":
        return "."
    shown = {mark for tally in columns if tally.keys() <= _NUMERALS for mark in _marks_shown(tally)}
    return None if len(shown) > 1 else shown.pop() if shown else "," if separator == ";" else "."


def reading(name: str, tally: Tally, source: Source, usual_mark: str | None) -> Reading:
    kinds = tally.keys()
    if name in source.text or name in source.levels or name in source.known_text:
        return Reading()
    if kinds <= _NUMBERS or (kinds <= _NUMERALS and not kinds <= {"code", "whole", "limit"}):
        return _numbers(name, tally, source, usual_mark)
    if kinds in ({"truth"}, {"duration"}):
        return Reading("truth" if "truth" in kinds else "duration")
    if kinds == {"given date"} and source.dates:
        has_clock = any(f"%{part}" in source.dates.replace("%-", "%") for part in "HI")
        return Reading("time" if has_clock else "date")
    if kinds <= {"date", "time"}:
        return Reading("time" if "time" in kinds else "date")
    return Reading(ambiguity=_ambiguity(name, tally, source))


def _numbers(name: str, tally: Tally, source: Source, usual_mark: str | None) -> Reading:
    shown, either = _marks_shown(tally), {mark for mark in ".," if f"either {mark}" in tally}
    if len(shown) > 1:
        point, comma = (tally.get(f"decimal {mark}") or tally[f"grouped {mark}"] for mark in ".,")
        return Reading(
            ambiguity=Ambiguity(comma, f"but also {point.example!r}. Use one decimal mark in all its cells.")
        )
    if "decimal ," in tally and usual_mark == "." and source.decimal != ",":
        reason = f"whose comma may mark decimals or a list. Say {option('decimal', ',')} or {option('text', name)}."
        return Reading(ambiguity=Ambiguity(tally["decimal ,"], reason))
    mark = shown.pop() if shown else source.decimal or (usual_mark if either <= {usual_mark} else None)
    if either and (mark is None or (either != {mark} and source.decimal != mark and f"grouped {mark}" not in tally)):
        unclear = min(either - {mark})
        reason = (
            f"whose {'comma' if unclear == ',' else 'point'} may mark decimals or thousands. Name the decimal mark: "
            f"{option('decimal', '.')} or {option('decimal', ',')}."
        )
        return Reading(ambiguity=Ambiguity(tally[f"either {unclear}"], reason))
    return Reading("decimal ," if mark == "," else "decimal .")


def _ambiguity(name: str, tally: Tally, source: Source) -> Ambiguity | None:
    """Text that is more likely to be spoilt numbers or dates than the levels of a factor."""

    def ambiguity(kind: str, reason: str, advice: str = "") -> Ambiguity:
        advice = advice or option("missing", *source.missing, tally[kind].example)
        return Ambiguity(tally[kind], f"{reason} {advice}. If the column holds labels, say {option('text', name)}.")

    def are_most(kinds: set[str]) -> bool:
        counts = {kind: seen.cells for kind, seen in tally.items()}
        return sum(counts.get(kind, 0) for kind in kinds) >= 0.8 * sum(counts.values())

    if "mark" in tally and "word" not in tally and len(tally) > 1:
        return ambiguity("mark", "which may mean missing. If so, say")
    if "local date" in tally and tally.keys() <= _DATES:
        return ambiguity("local date", "a date that needs its format, such as", option("dates", "%d/%m/%Y"))
    if (odd := tally.keys() - _NUMERALS) and (odd == {"dressed"} or are_most(_NUMERALS)):
        return ambiguity(min(odd), "which is not a plain number. Correct it, or make it missing with")
    if (odd := tally.keys() - _DATES) and are_most(_DATES):
        return ambiguity(min(odd), "which is not a date or a time. Correct it, or make it missing with")
    return None


def merged(*tallies: Tally) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for kind, seen in tally.items():
            total[kind] = total[kind]._replace(cells=total[kind].cells + seen.cells) if kind in total else seen
    return total
