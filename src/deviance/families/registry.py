"""Families by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deviance.errors import FormulaError, suggestion
from deviance.families.base import Family
from deviance.families.categorical import Multinomial, Ordinal
from deviance.families.continuous import ChiSquared, Exponential, Gamma, Gaussian, InverseGaussian, Weibull
from deviance.families.counts import Geometric, NegativeBinomial, NegativeBinomial1, Poisson
from deviance.families.links import BaseLink
from deviance.families.proportions import Beta, BetaBinomial, Binomial
from deviance.families.quasi import Quasi, QuasiBinomial, QuasiPoisson
from deviance.families.tweedie import Tweedie
from deviance.families.zeros import Hurdle, Truncated, ZeroInflated


def ZeroTruncated(count: str | Family = "poisson", link: str | BaseLink | None = None) -> Family:  # noqa: N802
    """A count family for data in which a zero cannot be observed."""
    return Truncated(as_family(count, link))


def _truncated(count: type[Family]) -> Callable[..., Family]:
    def build(**arguments: Any) -> Family:
        return Truncated(count(**arguments))

    return build


_COUNTS = (Poisson, NegativeBinomial, NegativeBinomial1, Geometric)
_CLASSES = (
    *(Gaussian, Binomial, *_COUNTS, Gamma, InverseGaussian, Exponential, ChiSquared, Tweedie, Weibull),
    *(Beta, BetaBinomial, Multinomial, Ordinal, QuasiPoisson, QuasiBinomial),
)
# A built-in family is rebuilt by FAMILIES[family.name](**family.arguments).
FAMILIES: dict[str, Callable[..., Family]] = {
    **{family.name: family for family in _CLASSES},
    "quasi": Quasi,
    **{f"truncated_{count.name}": _truncated(count) for count in _COUNTS},
}
_SYNONYMS = {
    "normal": "gaussian",
    "bernoulli": "binomial",
    "negbin": "negative_binomial",
    "nb2": "negative_binomial",
    "nbinom2": "negative_binomial",
    "nb1": "negative_binomial_1",
    "nbinom1": "negative_binomial_1",
    "betabinomial": "beta_binomial",
}


def as_family(family: str | Family | type[Family], link: str | BaseLink | None = None) -> Family:
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if not isinstance(family, Family):
        name = str(family).lower().replace(".", "_").replace("-", "_").replace(" ", "_")
        name = _SYNONYMS.get(name, name)
        if name not in FAMILIES:
            raise FormulaError(f"There is no family {family!r}. {suggestion(name, FAMILIES, 'families')}")
        family = FAMILIES[name]()
    return family if link is None else family.with_link(link)


def with_parts(family: Family, *, dispersion: bool, zero_inflation: bool, hurdle: bool) -> Family:
    """Extend a family by the further linear predictors for which there are formulas."""
    if zero_inflation and hurdle:
        raise FormulaError("Give zero_inflation= or hurdle=, not both: they are two accounts of the same zeros.")
    family = family.with_modelled_spread() if dispersion else family
    return ZeroInflated(family) if zero_inflation else Hurdle(family) if hurdle else family


def table_of_families() -> str:
    """The built-in families as a Markdown table, which the manual shows."""
    lines = [
        "| `family` | response | default link | distribution | b(θ) | canonical link θ(μ) | V(μ) |",
        "|" + " --- |" * 7,
    ]
    for name, build in FAMILIES.items():
        family = ChiSquared(df=1) if build is ChiSquared else build()
        cells = [f"`{name}`", family.support.description, family.default_link, family.notation]
        lines.append("| " + " | ".join([*cells, *(family.exponential_form or ("",) * 3)]) + " |")
    return "\n".join(lines)
