"""The limits on a model's size."""

from __future__ import annotations

from collections.abc import Sequence

from deviance.errors import DataError, counted
from deviance.formula.coding import Coding
from deviance.model.groupings import Groups
from deviance.model.schema import Schema

# The information is a dense square, apart from the levels of the largest factor.
MAX_PARAMETERS = 10_000
MAX_LEVELS = 1_000_000
MAX_BESIDE_RANDOM = 2_000
MAX_VALUES = 500_000_000  # in that factor's cross-products with the other columns, or in columns that must be computed
# In a smaller table, a level for each row may be meant: it is the saturated model of counts by group.
IDENTIFIER_FROM_ROWS = 500


def check_size(schema: Schema, nobs: float, n: int) -> None:
    """Before anything is allocated."""
    _refuse_identifiers(schema, nobs)
    widest, levels, computed = schema.widest, schema.most_cells, schema.computed_columns
    if widest.width > nobs:
        raise DataError(
            f"The model has {counted(widest.width, 'coefficient')} but only {counted(nobs, 'row')} to estimate "
            f"them from.{_culprit(widest)} Remove terms, or merge levels."
        )
    rest = schema.size - levels
    if rest > MAX_PARAMETERS or levels > MAX_LEVELS or max(levels * rest, computed * n / 4) > MAX_VALUES:
        raise DataError(
            f"The model has {rest + levels:,} parameters, which is past the limit: {MAX_PARAMETERS:,}, plus one factor "
            f"of up to {MAX_LEVELS:,} levels, within about 16 GB.{_culprit(widest)} Remove terms, or merge levels."
        )
    if (twin := schema.repeated_name) is not None:
        raise DataError(f"Two coefficients would both be named {twin!r}. Rename a column or a level.")


def check_mixed_size(schema: Schema, groups: Sequence[Groups]) -> None:
    effects = sum(own.count * len(own.names) for own in groups)
    if groups and (schema.size > MAX_BESIDE_RANDOM or schema.size * effects > MAX_VALUES / 4):
        raise DataError(
            f"The model has {schema.size:,} fixed and {effects:,} random effects, which is past the limit: "
            f"{MAX_BESIDE_RANDOM:,} fixed ones, and a product of {MAX_VALUES // 4:,}.{_culprit(schema.widest)} "
            "A factor of many levels can be a random effect too."
        )


def _refuse_identifiers(schema: Schema, nobs: float) -> None:
    for name, shape in schema.shapes.items() if nobs >= IDENTIFIER_FROM_ROWS else ():
        if len(shape.labels or ()) == nobs:
            raise DataError(
                f"{name} is different in each of the {nobs:,} rows, so it is an identifier and cannot predict "
                "anything. Leave it out of the formula."
            )


def _culprit(coding: Coding) -> str:
    widths = {term.label: term.stop - term.start for term in coding.terms}
    label = max(widths, key=widths.__getitem__, default="")
    return f" {label} alone has {widths[label]:,}." if widths.get(label, 0) > 1 else ""
