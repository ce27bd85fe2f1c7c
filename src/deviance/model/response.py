"""A family learns what it must from the whole response."""

from __future__ import annotations

from deviance.errors import DataError
from deviance.families.base import Family
from deviance.families.readers import Observed


def with_response(family: Family, observed: Observed) -> Family:
    has_spread = not family.discrete and any(p.spread for p in (family.first_stage() or family).predictors)
    if has_spread and observed.form == "column":
        y = observed.numbers(family.title)
        if y.min() == y.max() and family.support.allows(y[:1]).all():
            raise DataError(
                f"{observed.name} is {y[0]:g} in every row, so the {family.title} family has no spread to estimate."
            )
    reader = family.reader.learn(observed, family)
    return family if reader is family.reader else family.changed(reader=reader)
