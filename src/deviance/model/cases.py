"""The rows that a model is fitted to, and where they came from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Integers
from deviance.data.checksums import Checksums
from deviance.data.columns import Column
from deviance.data.table import Table
from deviance.estimation.rows import Rows
from deviance.model.clusters import Clusters
from deviance.model.dropped import Dropped


def skipping(left_out: Integers, rows: Integers) -> Integers:
    """The positions in a table of some of the rows that remain without those `left_out`."""
    return np.asarray(rows + np.searchsorted(left_out - np.arange(len(left_out)), rows, side="right"))


@dataclass(frozen=True)
class Cases:
    rows: Rows
    nobs: int
    table: Table
    left_out: Integers  # ascending positions in the table
    dropped: Dropped
    checksums: Checksums
    clusters: Clusters | None = None
    has_recast_weights: bool = False  # whether weights= could only be sampling weights

    @property
    def n_clusters(self) -> int:
        return self.clusters.count if self.clusters else 0

    @cached_property
    def kept(self) -> Integers | None:
        """Positions in the table; None for all."""
        return np.delete(np.arange(self.table.n_rows), self.left_out) if len(self.left_out) else None

    def in_table(self, rows: Integers) -> Integers:
        """The positions in the table of some of the rows used."""
        return skipping(self.left_out, rows)

    def column(self, name: str, rows: Integers | None = None) -> Column:
        """A column of the table, at the rows used or at some of those."""
        return self.table.column(name, self.kept if rows is None else self.in_table(rows))

    @property
    def index(self) -> pd.Index:
        return self.table.index if self.kept is None else self.table.index[self.kept]
