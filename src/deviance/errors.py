"""The errors and warnings that users can catch, and the wording that their messages share."""

import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class DevianceError(Exception):
    """The base of every error that this package raises."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class FormulaError(DevianceError, ValueError):
    """A formula, or another argument that describes the model, cannot be understood."""


class DataError(DevianceError, ValueError):
    """The data do not suit the model."""


class ConvergenceError(DevianceError, RuntimeError):
    """No maximum of the likelihood was found."""


class ComparisonError(DevianceError, ValueError):
    """The fits cannot be compared in the way that was asked."""


class NotDefinedError(DevianceError, TypeError):
    """The question has no meaning for this model."""


class DevianceWarning(UserWarning):
    """The base of every warning that this package gives."""


class SeparationWarning(DevianceWarning):
    """Some coefficients have no finite estimate."""


def warn(message: str, category: type[DevianceWarning] = DevianceWarning) -> None:
    """Warn, pointing at the caller's own line."""
    if (collected := _collected.get()) is not None:
        collected.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("deviance.", "contextlib", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Hold this package's warnings back in a list. Unlike `warnings.catch_warnings`, it leaves other threads alone."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def printable(text: str) -> str:
    """Users' names must not break a line or steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def without_controls(text: str) -> str:
    """For names that pandas will print. It escapes tabs and line ends itself, but nothing else."""
    return text if text.isprintable() else _CONTROLS.sub(lambda found: printable(found[0]), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """`1 row`, `2,500 rows`."""
    return f"{round(count, 1):,.15g} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 6, last: str = "and") -> str:
    """`a, b and c`, cut short when there are many."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def suggestion(word: object, known: Iterable[str], noun: str = "choices") -> str:
    """Point to the nearest of the known names, or else list them."""
    from difflib import get_close_matches

    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    if near := get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=0.7):
        return f"Did you mean {by_lower_case[near[0]]!r}?"
    return f"The {noun} are {listed(map(repr, names), most=24)}."


def require_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option that is not one of its choices."""
    if not (value is None or isinstance(value, (str, int))) or value not in choices:
        hint = listed(map(repr, choices), most=24, last="or")
        raise FormulaError(f"{argument}={value!r} is not known. Use {hint}.")
