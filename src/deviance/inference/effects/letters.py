"""A compact letter display: groups that share a letter do not differ (Piepho 2004)."""

from __future__ import annotations

from collections.abc import Iterable
from string import ascii_letters

import numpy as np

from deviance.arrays import Array
from deviance.errors import NotDefinedError

_MOST_SETS = 1000


def letters(means: Array, different: Iterable[tuple[int, int]]) -> list[str]:
    """The lowest mean has an a. One that is NaN has no letter."""
    sets = {frozenset(np.flatnonzero(~np.isnan(means)).tolist())}
    for pair in different:
        both = {own for own in sets if own.issuperset(pair)}
        parts, sets = {own - {member} for own in both for member in pair}, sets - both
        sets |= {part for part in parts if not any(part < other for other in sets | parts)}
        if len(sets) > _MOST_SETS:
            break
    if len(sets) > len(ascii_letters):
        raise NotDefinedError(f"These groups would need over {len(ascii_letters)} letters. Use contrasts().")
    ordered = sorted(sets, key=lambda own: sorted(means[list(own)]))
    return ["".join(x for x, own in zip(ascii_letters, ordered, strict=False) if i in own) for i in range(len(means))]
