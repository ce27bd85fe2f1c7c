"""A family as its name, arguments and link. One of the user's own is code, so it is known by a few of its values."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from deviance.arrays import PerRow
from deviance.errors import FormulaError
from deviance.families.base import Family
from deviance.families.links import LINKS, PROBES, BaseLink, PowerLink
from deviance.families.registry import FAMILIES, as_family
from deviance.families.response import Response
from deviance.formula.own_functions import are_same
from deviance.storage.document import Document

_RESPONSES = np.array([0.0, 0.25, 0.75, 1.0, 2.0, 5.0])


def family_entry(family: Family, fitted: Family) -> Document:
    """Of a family as it was given to `glm`, without the parts that further formulas add to the `fitted` one."""
    is_own = family.name not in FAMILIES or not _is_built_in(family)
    arguments = {} if is_own else family.arguments
    link, values = _link_entry(family.link), _values(fitted) if is_own else None
    return {"name": family.name, "own": is_own, "arguments": arguments, "link": link, "values": values}


def _values(family: Family) -> list[float]:
    """The dispersion, and the mean, the variance and the likelihood at some predictors and responses."""
    y = np.repeat(_RESPONSES[np.broadcast_to(family.support.allows(_RESPONSES), len(_RESPONSES))], len(PROBES))
    response = Response(y)
    eta = [np.resize(PROBES, len(y)), *(np.float64(k / 4) for k in range(1, len(family.predictors)))]
    questions: list[Callable[[], PerRow]] = [
        lambda: np.nan if family.dispersion is None else family.dispersion,
        lambda: family.mean(eta),
        lambda: family.variance(eta, response),
        lambda: family.loglik(response, eta, 1.5) if family.has_likelihood else np.nan,
    ]
    values: list[float] = []
    for question in questions:
        with np.errstate(all="ignore"), suppress(Exception):  # the user's code need not answer for made-up rows
            values += np.ravel(question()).tolist()
    return values


def require_same_family(entry: Document, family: Family) -> None:
    if entry["values"] is not None and not are_same(_values(family), entry["values"]):
        raise changed("family", entry["name"])


def _is_built_in(family: Family) -> bool:
    def classes(of: Family) -> list[type]:
        return [type(part) for part in (of, *vars(of).values()) if isinstance(part, Family)]

    try:
        return classes(FAMILIES[family.name](**family.arguments)) == classes(family)
    except (TypeError, FormulaError):  # a subclass with arguments of its own
        return False


def _link_entry(link: BaseLink) -> Document:
    if type(link) is PowerLink:
        return {"name": link.name, "power": link.k}
    if type(link) is type(LINKS.get(link.name)):
        return {"name": link.name}
    return {"name": link.name, "own": True, "means": link.means_at_probes()}


def family_from(entry: Document, own_family: Family | None, own_link: BaseLink | None) -> Family:
    if not entry["own"]:
        family = FAMILIES[entry["name"]](**entry["arguments"])
    elif own_family is None or (family := as_family(own_family)).name != entry["name"]:
        raise needed("family", entry["name"], "family=...")
    link = entry["link"]
    if not link.get("own"):
        return family.with_link(PowerLink(link["power"]) if "power" in link else link["name"])
    family = as_family(family, own_link)
    if not np.allclose(family.link.means_at_probes(), link["means"], rtol=1e-9, atol=0, equal_nan=True):
        raise needed("link", link["name"], "link=...")
    return family


def changed(kind: str, name: Any) -> FormulaError:
    return FormulaError(
        f"The {kind} {name!r} does not give the values that it gave when the model was fitted, so predictions would be "
        f"wrong. Hand over the same {kind} as then, or fit again."
    )


def with_learned(family: Family, entry: Document) -> Family:
    """`entry` has the fields of its reader."""
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in entry.items()}
    return family.changed(reader=replace(family.reader, **values))


def needed(kind: str, name: Any, argument: str) -> FormulaError:
    return FormulaError(
        f"The model was fitted with your own {kind} {name!r}, and a saved model holds no code. "
        f"Hand over the same {kind} again: dv.load(path, {argument})."
    )
