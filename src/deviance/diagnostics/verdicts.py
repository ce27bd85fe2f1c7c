"""What a check concludes, and the code of its remedy."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import nan
from typing import Any, Literal

# Each check's share of the error rate. At most seven of them make a test on any one model.
ALPHA = 0.01

Verdict = Literal["pass", "flag", "not checked"]


@dataclass(frozen=True)
class Check:
    """`finding` gives the size of a fault in words, and `consequence` what it does to the conclusions."""

    name: str
    verdict: Verdict
    finding: str
    consequence: str = ""
    advice: str = ""
    remedy: str | None = None  # Python that gives a new fit from `fit`
    size: float = nan
    pvalue: float = nan
    test: str = ""
    explains: tuple[str, ...] = ()  # the checks that this fault is known to upset

    @property
    def is_flag(self) -> bool:
        return self.verdict == "flag"


def call(function: str, formula: str | None, words: list[str], arguments: Mapping[str, Any]) -> str:
    """A call as Python. An argument that is no plain value stands as a variable of its own name."""

    def spelt(name: str, value: Any) -> str:
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return "fit.family.link" if name == "link" else repr(value) if isinstance(value, int | float | None) else name

    first = [spelt("", formula)] if formula else []
    return f"{function}({', '.join(first + words + [f'{name}={spelt(name, x)}' for name, x in arguments.items()])})"


def update(formula: str | None = None, **arguments: Any) -> str:
    return call("fit.update", formula, [], arguments)
