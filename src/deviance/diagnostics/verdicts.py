"""What a check concludes, and the code of its remedy."""

from __future__ import annotations

import json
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


def update(formula: str | None = None, **arguments: Any) -> str:
    """A call of `fit.update`, as Python."""

    def spelt(value: Any) -> str:
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return "None" if value is None else "fit.family.link"  # the only object that a remedy passes on

    words = [spelt(formula)] if formula else []
    return f"fit.update({', '.join(words + [f'{name}={spelt(value)}' for name, value in arguments.items()])})"
