"""What the questions ask of a fit or a posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from deviance.arrays import Array, Sparse
from deviance.families.links import BaseLink
from deviance.inference.effects.multiplicity import Adjustment
from deviance.inference.effects.outcome import Outcome
from deviance.inference.effects.scenario import Scenario
from deviance.inference.effects.variables import Variables

Columns = dict[str, Array]


class Derived(Protocol):
    """Some numbers with their uncertainty."""

    def combined(self, weights: Sparse) -> Derived: ...

    def intervals(self, back: BaseLink, level: float) -> Columns:
        """`estimate`, `se`, `lower` and `upper` of the inverse link of each."""

    def tests(self, back: BaseLink, level: float, adjustment: Adjustment | None = None) -> Columns:
        """Those, and the evidence that each is not 0."""


class Subject(Protocol):
    """A fit, a saved model or a posterior."""

    @property
    def variables(self) -> Variables: ...

    @property
    def has_tests(self) -> bool: ...

    def averages(self, scenario: Scenario, outcome: Outcome, link: BaseLink) -> Derived:
        """The link of each average. An outcome's columns vary fastest."""


@dataclass(frozen=True)
class Effects:
    index: pd.Index
    columns: Columns
    notes: Sequence[str]
