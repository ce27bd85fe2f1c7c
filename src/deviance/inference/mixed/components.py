"""The effects' standard deviations and correlations, in the user's own columns."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from deviance.arrays import Array
from deviance.errors import NotDefinedError
from deviance.estimation.mixed.effects import RandomEffects
from deviance.inference.results import Results
from deviance.model.groupings import Effects, Groups
from deviance.model.model import Model


class FittedTerm(NamedTuple):
    """`root` (q, rank) is a factor of its covariance, in the user's columns."""

    groups: Groups
    effects: Effects
    root: Array

    @property
    def covariance(self) -> Array:
        return np.asarray(self.root @ self.root.T)


class Component(NamedTuple):
    """The standard deviation of effect j of a term if k is j, and otherwise the correlation of the two."""

    name: str
    term: int
    j: int
    k: int

    def of(self, covariance: Array) -> float:
        if self.j == self.k:
            return float(np.sqrt(covariance[self.j, self.j]))
        if not (product := covariance[self.j, self.j] * covariance[self.k, self.k]):
            return np.nan
        return float(np.clip(covariance[self.j, self.k] / np.sqrt(product), -1, 1))


def random_of(results: Results) -> RandomEffects:
    if results.estimate.random is None:
        raise NotDefinedError("This model has no random effects. They are written as in y ~ x + (1 | group).")
    return results.estimate.random


def fitted_terms(results: Results) -> list[FittedTerm]:
    return terms_of(results.model, random_of(results).roots)


def terms_of(model: Model, by_grouping: list[list[Array]]) -> list[FittedTerm]:
    pairs = zip(model.groups, by_grouping, strict=True)
    return [
        FittedTerm(g, own, own.to_user @ root) for g, roots in pairs for own, root in zip(g.terms, roots, strict=True)
    ]


def components(results: Results) -> Iterator[Component]:
    for i, (groups, effects, _) in enumerate(fitted_terms(results)):
        names = effects.names
        for j, name in enumerate(names):
            yield Component(f"sd({name} | {groups.name})", i, j, j)
        for j, k in combinations(range(len(names)), 2):
            yield Component(f"cor({names[j]}, {names[k].removeprefix(effects.prefix)} | {groups.name})", i, j, k)


def component_values(results: Results) -> dict[str, float]:
    """Under a rank of 1, a correlation is exactly 1 or −1."""
    terms, found = fitted_terms(results), {}
    for component in components(results):
        value, rank = component.of(terms[component.term].covariance), terms[component.term].root.shape[1]
        found[component.name] = float(np.sign(value)) if rank == 1 and component.j != component.k else value
    return found


def component_errors(results: Results) -> dict[str, float]:
    """By the delta method. NaN for a term that is singular."""
    terms, variation, found = fitted_terms(results), results.variation, {}
    assert variation is not None
    ends = np.cumsum([len(term.root) ** 2 for term in terms])
    for component in components(results):
        _, effects, root = term = terms[component.term]
        if root.shape[1] < (q := len(root)):
            found[component.name] = np.nan
            continue
        changes = variation.covariances[:, ends[component.term] - q * q : ends[component.term]].reshape(-1, q, q)
        changes, covariance, (_, _, j, k) = effects.to_user @ changes @ effects.to_user.T, term.covariance, component
        shares = (changes[:, j, j] / covariance[j, j] + changes[:, k, k] / covariance[k, k]) / 2
        scale = np.sqrt(covariance[j, j] * covariance[k, k])
        slopes = (
            component.of(covariance) * shares / 2 if j == k else (changes[:, j, k] - covariance[j, k] * shares) / scale
        )
        found[component.name] = float(np.linalg.norm(slopes))
    return found


def modes(results: Results, i: int) -> tuple[Array, Array]:
    """Those (L, q) of one grouping, and their standard errors given the fixed effects."""
    random, to_user = random_of(results), block_diag(*(term.to_user for term in results.model.groups[i].terms))
    variances = np.einsum("ab,bcl,ac->la", to_user, random.covariance[i, i], to_user)
    return (to_user @ random.by_grouping[i]).T, np.sqrt(np.maximum(variances, 0))
