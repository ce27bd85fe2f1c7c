"""An estimate at infinity, without the rows that send it there.

The faces of its cone are the separated rows themselves. So a constraint is saved only if it says no more than which
levels it involves, or as the average of several. The saved cone is thereby wider than the fit's, and never narrower:
a saved model may give NaN close to the gap between classes, but no sure prediction that the fit would not give.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from deviance.arrays import Array
from deviance.estimation.limit import NOISE, Limit
from deviance.optimize.cone import Cone, fingerprints
from deviance.storage.document import Document
from deviance.storage.matrices import sparse_entry, sparse_from

_ROWS_IN_AN_AVERAGE = 3  # the fewest from which one who knows a row cannot work out another
_MOST_AVERAGES = 256  # which keeps the file small


@dataclass(frozen=True)
class _Rays(Cone):
    """A cone of format version 1, of which only some directions are known: the rows of `constraints`."""

    def signs(self, functions: Any) -> Array:
        signs = np.sign(functions @ self.inside)
        is_sure = (signs != 0) | (np.diff(functions.indptr) == 0)
        for ray in self.constraints.toarray():
            is_sure &= np.sign(functions @ ray) == signs
        return np.where(is_sure, signs, np.nan)


@dataclass(frozen=True)
class _Saved(Cone):
    """Its constraints have been averaged already."""


def limit_entry(limit: Limit) -> Document:
    cone = limit.cone
    rows = cone.constraints if isinstance(cone, _Rays | _Saved) else _without_rows(cone)
    return {
        "signs": limit.signs,
        "flat_directions": sparse_entry(limit.null),
        "blend": cone.inside,
        "rays" if isinstance(cone, _Rays) else "constraints": sparse_entry(rows),
    }


def limit_from(entry: Document) -> Limit:
    kind, rows = (_Rays, entry["rays"]) if "rays" in entry else (_Saved, entry["constraints"])
    cone = kind(sparse_from(rows), np.array(entry["blend"], dtype=float))
    return Limit(sparse_from(entry["flat_directions"]), cone, np.array(entry["signs"], dtype=float))


def _without_rows(cone: Cone) -> Any:
    """The constraints that hold only 1 and -1, and averages of the others: of like ones, and the tightest first."""
    rows = cone.constraints
    is_pattern = abs(rows).sum(axis=1) > np.diff(rows.indptr) - NOISE
    patterns, rows = rows[is_pattern], rows[~is_pattern]
    kinds, margins = fingerprints(abs(rows).sign()) * np.sign(rows.data[rows.indptr[:-1]]), rows @ cone.inside
    order = np.lexsort((margins, kinds))
    places = np.arange(len(order))
    ranks, left = (
        places - np.searchsorted(kinds[order], kinds[order]),
        np.searchsorted(kinds[order], kinds[order], "right") - places,
    )
    firsts = places[(ranks % _ROWS_IN_AN_AVERAGE == 0) & (left >= _ROWS_IN_AN_AVERAGE)]
    firsts = firsts[np.argsort(ranks[firsts], kind="stable")[:_MOST_AVERAGES]]
    averages = sum(rows[order[firsts + j]] for j in range(_ROWS_IN_AN_AVERAGE)) / _ROWS_IN_AN_AVERAGE
    return sparse.vstack([patterns, averages], "csr")
