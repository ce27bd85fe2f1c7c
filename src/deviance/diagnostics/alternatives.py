"""Other families that could take the place of a fit's own, as arguments for `update`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.diagnostics.evidence import Evidence
from deviance.errors import FormulaError
from deviance.families.base import Family
from deviance.families.links import LINKS, BaseLink
from deviance.families.registry import FAMILIES, as_family

Arguments = dict[str, Any]


def with_family(evidence: Evidence, name: str) -> Arguments:
    """Change the family, and nothing else that can be kept."""
    link, family = evidence.family.link, as_family(name)
    arguments: Arguments = {"family": name}
    if not link.is_same(family.link):
        arguments["link"] = link_argument(link)
    return arguments | without_penalty(evidence)


def link_argument(link: BaseLink) -> str | BaseLink:
    """A built-in link goes by its name."""
    return next((name for name, known in LINKS.items() if known.is_same(link)), link)


def without_penalty(evidence: Evidence) -> Arguments:
    return {} if evidence.fitted.specification.method in (None, "ml") else {"method": "ml"}


def _freedom(family: Family) -> int:
    return len(family.predictors) + (family.dispersion is None)


def wider_families(evidence: Evidence, *, both_ways: bool) -> Iterator[str]:
    """Those of which the fit's family is a special case; with `both_ways`, not one on their boundary."""
    family = evidence.family
    if family.is_rate:  # which only its own family reads
        return
    for name in FAMILIES:
        try:
            other = evidence.fitted.specification.updated(family=name).full_family()
        except FormulaError:
            continue
        boundaries = other.nests(family)
        if boundaries is not None and _freedom(other) > _freedom(family) and not (both_ways and boundaries):
            yield name


def quasi_family(evidence: Evidence) -> str | None:
    """The family with the same variance function and a free dispersion."""
    return (
        evidence.family.quasi
        if evidence.fitted.specification.dispersion is None and not evidence.model.groups
        else None
    )


def robust_errors(evidence: Evidence, kind: str) -> Arguments:
    """None are offered beside random effects or smooths."""
    return {} if evidence.model.groups or evidence.model.smooths else {"cov": kind}


def for_amounts(y: Array) -> list[Arguments]:
    """The families with a density that these values allow."""
    if np.min(y) < 0:
        return [{"family": "gaussian"}]
    if np.min(y) == 0:
        return [{"family": "tweedie"}, {"family": "gaussian"}]
    skewed: list[Arguments] = [{"family": name, "link": "log"} for name in ("gamma", "inverse_gaussian")]
    return [*[{"family": "beta"}] * bool(np.max(y) < 1), {"family": "gaussian"}, *skewed, {"family": "weibull"}]
