"""Counts of the rows that a fit or a prediction left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from deviance.data.levels import label
from deviance.errors import DataError, counted, listed

MOST_NAMED = 5


@dataclass
class Dropped:
    missing: int = 0
    missing_by_variable: dict[str, int] = field(default_factory=dict)
    empty: dict[str, int] = field(default_factory=dict)  # by what was zero: the weight, the frequency or the trials
    # For each call of `cut`, the number of rows outside its bands, and their smallest values.
    outside: dict[str, tuple[int, list[float]]] = field(default_factory=dict)

    def add(self, other: Dropped) -> None:
        self.missing += other.missing
        self.missing_by_variable = dict(Counter(self.missing_by_variable) + Counter(other.missing_by_variable))
        self.empty = dict(Counter(self.empty) + Counter(other.empty))
        for call, (count, values) in other.outside.items():
            earlier, seen = self.outside.get(call, (0, []))
            self.outside[call] = earlier + count, sorted({*seen, *values})[: MOST_NAMED + 1]

    def all_rows_error(self, n_rows: int) -> DataError:
        causes = [f"{name} is missing in {counted(n, 'row')}" for name, n in self.missing_by_variable.items()]
        causes += [f"{reason} is zero in {counted(n, 'row')}" for reason, n in self.empty.items()]
        return DataError(
            " ".join([f"None of the {n_rows:,} rows can be used: {listed(causes)}.", *self.outside_bands()])
        )

    def outside_bands(self, outcome: str = "out of the fit") -> Iterator[str]:
        for call, (count, values) in self.outside.items():
            named = listed([*map(label, values[:MOST_NAMED]), *["others"] * (len(values) > MOST_NAMED)])
            yield (
                f"{call} has no band for {named}, which leaves {counted(count, 'row')} {outcome}. Widen the breaks, as "
                "with -Inf and Inf, or keep the lowest by include.lowest = TRUE."
            )
