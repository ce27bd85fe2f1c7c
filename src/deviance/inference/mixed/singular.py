"""What it means that a term is singular, and the simpler model that fits as well."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from deviance.errors import counted
from deviance.formula.terms import RandomTerm
from deviance.inference.mixed.components import FittedTerm, component_values, components, fitted_terms
from deviance.inference.results import Results
from deviance.model.model import Model


def with_term_replaced(model: Model, k: int, old: RandomTerm, new: RandomTerm | None) -> str:
    """The call that changes one random term of predictor k."""
    source, coding = model.predictors[k].source, model.codings[k]
    assert coding is not None
    if source == "formula":
        return f"fit.update({json.dumps(f'. ~ . - {old}' + f' + {new}' * bool(new), ensure_ascii=False)})"
    terms = tuple(filter(None, (new if str(term) == str(old) else term for term in coding.formula.random)))
    return f"fit.update({source}={json.dumps(str(replace(coding.formula, random=terms)), ensure_ascii=False)})"


def singular_sentences(results: Results) -> Iterator[str]:
    values, terms = component_values(results), fitted_terms(results)
    for i, own in enumerate(terms):
        if (rank := own.root.shape[1]) == len(own.root):
            continue
        names = [each.name for each in components(results) if each.term == i]
        if not rank:
            finding = (
                f"{names[0] if len(names) == 1 else f'Every variance of {own.effects.label}'} is estimated as exactly "
                f"0: the levels of {own.groups.name} differ no more than chance would make them."
            )
        elif len(own.root) == 2:
            finding = (
                f"{names[-1]} is estimated as exactly {values[names[-1]]:g}: the data show the levels of "
                f"{own.groups.name} differing in only one way."
            )
        else:
            finding = f"The {len(own.root)} effects of {own.effects.label} vary in only {counted(rank, 'direction')}."
        remedy = with_term_replaced(results.model, own.effects.predictor, own.effects.term, _simpler(own, terms))
        yield f"Singular fit. {finding} This is the maximum, not a failure. A simpler model is {remedy}."


def _simpler(own: FittedTerm, terms: list[FittedTerm]) -> RandomTerm | None:
    """Without the effects that have no variance; or without correlations."""
    term = own.effects.term
    if term.is_correlated:
        return replace(term, is_correlated=False) if own.root.shape[1] else None
    kept = {other.effects.positions[0] for other in terms if other.effects.term is term and other.root.shape[1]}
    slopes = [each.variables for each in own.effects.coding.terms if not kept.isdisjoint(range(each.start, each.stop))]
    effects = replace(term.effects.with_terms(slopes), intercept=term.effects.intercept and 0 in kept)
    return replace(term, effects=effects, is_correlated=len(kept) == 1) if kept else None
