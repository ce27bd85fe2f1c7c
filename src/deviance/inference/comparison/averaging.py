"""Estimates averaged over models by their weights of evidence."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import product

import numpy as np

from deviance.arrays import Array
from deviance.errors import ComparisonError
from deviance.formula.coding import CodedTerm
from deviance.inference.fitted import Fitted
from deviance.inference.terms import model_terms


def averaged(estimates: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
    """Over the first axis. The standard error includes the spread between the models (Burnham and Anderson 2004)."""
    with np.errstate(invalid="ignore"):  # an infinite estimate has no standard error
        mean = weights @ estimates
        return mean, np.sqrt(weights @ (errors**2 + (estimates - mean) ** 2))


def coefficients(fits: Sequence[Fitted], weights: Array) -> tuple[list[str], Array, Array]:
    """Names, estimates and standard errors. In a model that lacks a coefficient, it is 0 with no error."""
    first = fits[0].family
    if not all(fitted.family.link.is_same(first.link) and fitted.family.levels == first.levels for fitted in fits):
        raise ComparisonError(
            "These fits have different links or levels, so their coefficients do not mean the same. "
            "Average their predictions instead, with predict()."
        )
    widest_first = sorted(fits, key=lambda fitted: -fitted.rank)
    _require_same_codings(widest_first)
    names: dict[Hashable, str] = {}
    for fitted in widest_first:
        names |= {key: fitted.model.names[j] for j, key in _meanings(fitted).items() if key not in names}
    places = {key: j for j, key in enumerate(names)}
    estimates, errors = np.zeros((2, len(fits), len(names)))
    for i, fitted in enumerate(fits):
        own = {j: places[key] for j, key in _meanings(fitted).items() if not fitted.estimate.aliased[j]}
        at, columns = list(own.values()), list(own)
        estimates[i, at], errors[i, at] = fitted.estimate.coefficients[columns], fitted.standard_errors[columns]
    return list(names.values()), *averaged(estimates, errors, weights)


def _coded_terms(fitted: Fitted) -> Iterator[tuple[int, CodedTerm]]:
    terms = ((k, term) for k, coding in enumerate(fitted.model.codings) if coding for term in coding.terms)
    return ((k, term) for k, term in terms if not term.shapes[0].is_smooth)


def _meanings(fitted: Fitted) -> dict[int, Hashable]:
    """For each coefficient, something that does not depend on the order of an interaction's variables."""
    model = fitted.model
    found: dict[int, Hashable] = {j: model.names[j] for j in np.flatnonzero(model.is_coefficient).tolist()}
    for k, term in _coded_terms(fitted):
        for j, cell in enumerate(product(*map(range, reversed(term.sizes))), model.slices[k].start + term.start):
            found[j] = model.predictors[k].name, frozenset(zip(term.variables, reversed(cell), strict=True))
    return found


def _require_same_codings(fits: Sequence[Fitted]) -> None:
    """A coefficient means something else under another baseline, or beside another coding of the same column."""
    terms: dict[Hashable, Hashable] = {}
    factors: dict[Hashable, set[str]] = {}
    for fitted in fits:
        own: dict[Hashable, set[str]] = {}
        for k, term in _coded_terms(fitted):
            part, nodes = fitted.model.predictors[k].name, {node.text: node for node in fitted.model.nodes}
            coding = frozenset(zip(term.variables, (shape.labels for shape in term.shapes), term.skips, strict=True))
            if terms.setdefault((part, frozenset(term.variables)), coding) != coding:
                raise _coded_differently(term.label)
            for text, shape in zip(term.variables, term.shapes, strict=True):
                if shape.is_factor and len(columns := nodes[text].names() if text in nodes else []) == 1:
                    own.setdefault((part, columns[0]), set()).add(text)
        for key, texts in own.items():
            if texts.isdisjoint(first := factors.setdefault(key, texts)):
                raise _coded_differently(f"{min(first)} and {min(texts)}")


def _coded_differently(subject: str) -> ComparisonError:
    return ComparisonError(
        f"These fits code {subject} differently, so its coefficients do not mean the same. Write it alike in each "
        "formula, or average their predictions with predict()."
    )


def importance(fits: Sequence[Fitted], weights: Array) -> dict[str, float]:
    """The summed weight of the models that have each term."""
    sums: dict[str, float] = {}
    labels: dict[Hashable, str] = {}
    for fitted, weight in sorted(zip(fits, weights.tolist(), strict=True), key=lambda pair: -pair[0].rank):
        for term in model_terms(fitted.model):
            name = labels.setdefault((term.source, frozenset(term.variables)), term.label)
            sums[name] = sums.get(name, 0.0) + weight
    return dict(sorted(sums.items(), key=lambda item: -item[1]))
