"""How robust errors group the rows: by clusters in one or two ways, by strata, or by time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deviance.arrays import Integers
from deviance.data.columns import Factor
from deviance.data.table import Table
from deviance.errors import DataError, FormulaError
from deviance.formula.syntax import Node
from deviance.model.frame import as_node
from deviance.model.groupings import Groups, joint_codes


def cluster_columns(text: str, table: Table) -> list[tuple[Node, ...]]:
    """The columns of each way of clustering: "a + b" has two ways, and "a:b" one way of two columns."""

    def split(node: Node, operator: str) -> tuple[Node, ...]:
        return node.parts if node.kind == "chain" and set(node.words) == {operator} else (node,)

    ways = [split(way, ":") for way in split(as_node(text.removeprefix("~").strip(), table), "+")]
    if len(ways) > 2:
        raise FormulaError(f"Errors can be clustered in one way or two, but cluster= names {len(ways)}: {text}.")
    if calculated := [node.text for way in ways for node in way if node.kind == "chain"]:
        raise FormulaError(
            f'cluster= takes "a", "a + b" for two ways, or "a:b" for their combinations. To cluster on the value of '
            f"{calculated[0]}, write I({calculated[0]})."
        )
    return ways


@dataclass(frozen=True)
class Clusters:
    """A cell is a combination of the values of all the columns. Cells of time are in its order.

    Each of the `ways` gives every cell's cluster, and `strata` its stratum.
    """

    cells: Groups
    ways: tuple[Integers, ...]
    strata: Integers | None

    @property
    def main(self) -> Integers | None:
        """The way with the fewest clusters."""
        return min(self.ways, key=np.max, default=None)

    @property
    def count(self) -> int:
        return 0 if self.main is None else int(self.main.max()) + 1

    @property
    def stratum_names(self) -> tuple[str, ...]:
        return self.cells.labels[0]

    @staticmethod
    def of(factors: dict[str, Factor], ways: Sequence[Sequence[str]], stratum: str | None) -> Clusters:
        """The `stratum` is the first of the factors. Clusters of one name in different strata are different."""
        used = {name: factor.recoded(factor.used_levels()) for name, factor in factors.items()}
        labels, (first, *others) = tuple(factor.levels for factor in used.values()), used.values()
        if others:
            rows = np.unique(joint_codes([factor.codes for factor in used.values()]), return_index=True)[1]
            codes = {name: factor.codes[rows] for name, factor in used.items()}
        else:
            codes = dict.fromkeys(used, np.arange(len(first.levels)))
        found = tuple(joint_codes([codes[name] for name in filter(None, (stratum, *way))]) for way in ways)
        for way, clusters in zip(ways, found, strict=True):
            if not clusters.any():
                raise DataError(
                    f"Clustered errors need two clusters or more, but {way[0]} is {used[way[0]].levels[0]!r} in "
                    "every row."
                )
        cells = Groups("", (), labels, np.array(list(codes.values())) if others else None, ())
        return Clusters(cells, found, codes[stratum] if stratum else None)
