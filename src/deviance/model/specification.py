"""What the user asked for, before any data are read."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from deviance.errors import FormulaError, require_choice, suggestion
from deviance.families.base import Family
from deviance.families.links import BaseLink
from deviance.families.registry import as_family, with_parts
from deviance.formula.evaluate import Functions
from deviance.formula.terms import Formula

ROW_ARGUMENTS = ("weights", "frequencies", "offset", "exposure", "cluster", "sampling_weights", "strata", "time")
PART_ARGUMENTS = ("dispersion", "zero_inflation", "hurdle")
MAX_POINTS = 300


class _Default(str):
    """Reads as plain text, but shows that the caller did not choose it."""

    __slots__ = ()


DEFAULT_FAMILY: str = _Default("gaussian")


@dataclass(frozen=True)
class Specification:
    """The arguments of `glm`, apart from the data."""

    formula: str | Formula
    family: str | Family = DEFAULT_FAMILY
    link: str | BaseLink | None = None
    weights: Any = None
    frequencies: Any = None
    offset: Any = None
    exposure: Any = None
    zero_inflation: str | None = None
    hurdle: str | None = None
    dispersion: str | None = None
    method: str | None = None
    quadrature: int | None = None
    cov: str = "model"
    cluster: Any = None
    missing: str = "drop"
    functions: Functions | None = None
    sampling_weights: Any = None
    strata: Any = None
    time: Any = None
    lags: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str | Formula):
            raise FormulaError(f'The formula comes first, as text such as "y ~ x", not {type(self.formula).__name__}.')
        require_choice("method", self.method, (None, "ml", "reml", "firth"))
        if (points := self.quadrature) is not None and (
            isinstance(points, bool) or not isinstance(points, Integral) or not 1 <= points <= MAX_POINTS
        ):
            raise FormulaError(f"quadrature= is a number of points from 1 (Laplace) to {MAX_POINTS}, not {points!r}.")
        require_choice("cov", self.cov, ("model", "HC0", "HC1", "HC2", "HC3", "CR2", "HAC"))
        require_choice("missing", self.missing, ("drop", "raise"))

    def require_consistent_errors(self) -> None:
        cov, lags, is_clustered = self.cov, self.lags, self.cluster is not None
        is_series, is_stratified = self.time is not None, self.strata is not None
        faults = {
            f'cluster= does not go with cov="{cov}". Leave cov= out, for CR2.': is_clustered
            and cov in ("HC2", "HC3", "HAC"),
            'cov="CR2" needs cluster=. For independent rows, use cov="HC2".': cov == "CR2" and not is_clustered,
            'cov="HAC" needs time=, the column that orders the rows.': cov == "HAC" and not is_series,
            'time= and lags= are for cov="HAC".': cov != "HAC" and (is_series or lags is not None),
            f"lags= is a whole number from 0, not {lags!r}.": lags is not None
            and (isinstance(lags, bool) or not isinstance(lags, Integral) or lags < 0),
            f'strata= does not go with cov="{cov}". Leave cov= out.': is_stratified and cov != "model",
        }
        for fault in (fault for fault, applies in faults.items() if applies):
            raise FormulaError(fault)

    @property
    def has_default_family(self) -> bool:
        return isinstance(self.family, _Default)

    @property
    def is_robust(self) -> bool:
        return self.cov != "model" or self.cluster is not None or self.is_survey

    @property
    def is_survey(self) -> bool:
        return self.sampling_weights is not None or self.strata is not None

    def full_family(self) -> Family:
        parts = {name: getattr(self, name) is not None for name in PART_ARGUMENTS}
        return with_parts(as_family(self.family, self.link), **parts)

    def updated(self, **arguments: Any) -> Specification:
        """A new family starts from its own default link, unless one is given with it."""
        known = [field.name for field in fields(self)]
        for name in arguments.keys() - known:
            raise FormulaError(f"There is no argument {name!r}. {suggestion(name, [*known, 'data'], 'arguments')}")
        if "family" in arguments:
            arguments.setdefault("link", None)
        return replace(self, **arguments)
