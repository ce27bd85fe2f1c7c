"""Messages and remedies name Python's arguments. In the shell they name flags."""

from __future__ import annotations

import re
import sys
from contextlib import suppress

from deviance.errors import printable_lines

_ARGUMENTS = (
    "family|link|method|missing|cov|cluster|weights|frequencies|offset|exposure|zero_inflation|hurdle|dispersion"
    "|group|time|criterion|draws|unknown"
)


def for_the_shell(message: str) -> str:
    """
    >>> for_the_shell('Use method="firth", or zero_inflation= for the zeros.')
    'Use --method="firth", or --zero-inflation for the zeros.'
    >>> for_the_shell('fit.update(". ~ . + z", family="gamma", link=fit.family.link, hurdle=None)')
    'Fit again with the formula ". ~ . + z" --family="gamma" (keeping the link) (without --hurdle)'
    """
    message = re.sub(r" \(in dv\.read, \w+=(\"[^\"]*\"|\[[^]]*\]|\d+)\)", "", message)
    message = re.sub(r"fit\.update\((.*)\)$", _refit, message, flags=re.MULTILINE)
    message = re.sub(r"dv\.glm\((.*), data, (.*)\)$", _command, message, flags=re.MULTILINE)
    message = re.sub(r"(?<=\s)(\.best\.)?check\(\)", "--check", message)
    return re.sub(rf"""(?<=\s)({_ARGUMENTS})(?:(=)(?=["'\d])|=(?=[\s.,)]))""", _flag, printable_lines(message))


def note(text: str) -> None:
    """On standard error. If that is closed, the work must still go on."""
    with suppress(OSError):
        print(for_the_shell(text), file=sys.stderr)


def _flag(found: re.Match[str]) -> str:
    return f"--{found[1].replace('_', '-')}{found[2] or ''}"


def _spaced(arguments: str) -> str:
    return re.sub(r", (?=\w+=)", " ", arguments)


def _command(call: re.Match[str]) -> str:
    return f"deviance fit DATA {call[1]} {_spaced(call[2])}"


def _refit(call: re.Match[str]) -> str:
    words = _spaced(call[1]).replace("link=fit.family.link", "(keeping the link)")
    words = re.sub(r"(\w+)=None", r"(without \1=)", words)
    return f"Fit again with {'the formula ' * words.startswith(chr(34))}{words}"
