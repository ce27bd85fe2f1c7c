"""What a formula's functions learn from the fitted rows and recall for new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from deviance.arrays import Array, Mask
from deviance.data.columns import Factor
from deviance.formula.functions import factor_with
from deviance.formula.samples import Sample, SampleInMemory
from deviance.formula.syntax import Node
from deviance.formula.values import Variable

# Among the learned facts of a model that was saved in format version 1, which must predict as it was fitted.
LITERAL = "literal comparisons"


class WholeTable(Protocol):
    """Answers about all the rows, when those at hand are only some of a table's."""

    def sample(self, node: Node) -> Sample: ...

    def distinct(self, node: Node) -> Variable:
        """At some rows that between them show each of its values."""


@dataclass
class Learning:
    """What the calls in a formula share while they are evaluated on some rows."""

    learned: dict[str, Any]  # plain lists and numbers, by the text of each call
    fitting: bool = True
    skips_unknown: bool = False  # whether a level that the fit lacked is to be missing
    frequencies: Array | None = None
    whole: WholeTable | None = None
    # The rows that were made missing on purpose, and for each call of `cut` the values outside its bands.
    blank: Mask | bool = False
    outside: dict[str, tuple[Mask, Array]] = field(default_factory=dict)
    # For each call of `bs` that was taken far beyond its boundary knots: those knots.
    extrapolated: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def is_literal(self) -> bool:
        """Whether the model was fitted with comparisons that allow for no rounding and no other spelling."""
        return LITERAL in self.learned

    def leave_blank(self, rows: Mask) -> None:
        self.blank = self.blank | rows


@dataclass(frozen=True)
class Memory:
    """One call's place among the learned facts, which are about its first argument."""

    call: Node
    shared: Learning

    @property
    def _subject(self) -> Node:
        return self.call.parts[self.call.words.index("x" if "x" in self.call.words else "")]

    def about(self, x: Array, learn: Callable[[Sample], Any]) -> Any:
        learned, whole = self.shared.learned, self.shared.whole
        if self.call.text not in learned:
            sample = whole.sample(self._subject) if whole else SampleInMemory.of(x, self.shared.frequencies)
            learned[self.call.text] = learn(sample)
        return learned[self.call.text]

    def about_levels(self, x: Factor, learn: Callable[[Factor], Any]) -> Any:
        learned, whole = self.shared.learned, self.shared.whole
        if self.call.text not in learned:
            learned[self.call.text] = learn(factor_with(whole.distinct(self._subject)) if whole else x)
        return learned[self.call.text]
