"""What is averaged, and over which rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deviance.arrays import Integers, PerRow
from deviance.errors import FormulaError, listed
from deviance.estimation.rows import Block
from deviance.inference.effects.variables import Values, Variables


class Piece(NamedTuple):
    """Rows whose weighted sum is added to the average numbered `target`. If that is None, each row has its own."""

    block: Block
    weights: PerRow = 1.0
    target: int | None = None


@dataclass(frozen=True)
class Scenario:
    """`index` names the averages; its first variable varies fastest. `notes` say what was held and averaged.

    If they are rates, `log_exposure` is that which they are to be divided by. `averaged` are the columns whose values
    are averaged on the link scale.
    """

    index: pd.Index
    sizes: tuple[int, ...]
    pieces: Callable[[], Iterable[Piece]]
    notes: list[str]
    is_level: bool = True  # as against a slope
    is_one_row_each: bool = False
    log_exposure: float | None = None
    averaged: Sequence[str] = ()


class Choices(NamedTuple):
    """The values of the variables that were named, and of the others in at=."""

    focal: dict[str, Values]
    held: dict[str, Values]
    given: list[str]

    @staticmethod
    def of(variables: Variables, names: Sequence[str], at: Mapping[str, Any] | None) -> Choices:
        if not isinstance(at := {} if at is None else at, Mapping):
            raise FormulaError(f'at= takes a dict of values, such as {{"age": [30, 50]}}, not {at!r}.')
        given = {(column := variables.resolved(name)): variables.chosen(column, values) for name, values in at.items()}
        focal = {name: given.get(name) or variables.groups(name) for name in map(variables.resolved, names)}
        if len(focal) < len(names):
            raise FormulaError(f"A variable is named twice among {listed(names)}.")
        return Choices(focal, {name: values for name, values in given.items() if name not in focal}, list(given))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(values.labels) for values in self.focal.values())

    def labels(self) -> pd.Index:
        if len(self.focal) < 2:
            return next((pd.Index(v.labels, name=name) for name, v in self.focal.items()), pd.Index(["overall"]))
        levels = [values.labels for values in self.focal.values()]
        return pd.MultiIndex(levels, list(crossed(self.focal).values()), names=list(self.focal), verify_integrity=False)


def crossed(values: Mapping[str, Values]) -> dict[str, Integers]:
    """The positions of each variable's values in all combinations, of which the first varies fastest."""
    sizes = [len(own.labels) for own in values.values()]
    return dict(zip(values, np.unravel_index(np.arange(prod(sizes)), sizes, "F") if sizes else (), strict=True))


def holding_notes(variables: Variables, others: Mapping[str, Values]) -> list[str]:
    def brief(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    held = [f"{name} = {brief(values.labels[0])}" for name, values in others.items() if len(values.labels) == 1]
    averaged = [name for name, values in others.items() if len(values.labels) > 1]
    notes = [f"Held at {listed(held, 12)}."] * bool(held) + [f"Averaged over {listed(averaged, 12)}."] * bool(averaged)
    return notes + ["Random effects are at zero, as in a typical group."] * bool(variables.model.groups)
