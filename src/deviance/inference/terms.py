"""The terms of all of a model's formulas, with the coefficients that belong to each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deviance.arrays import Integers, Mask
from deviance.formula.terms import Term
from deviance.model.model import Model


@dataclass(frozen=True, eq=False)
class ModelTerm:
    label: str  # with its part's prefix, as in "zero: x"
    source: str  # the argument of `glm` that gave its formula
    variables: Term
    columns: Integers  # among all parameters; a multinomial term has some for each level

    def contains(self, other: ModelTerm) -> bool:
        """Whether this is an interaction that the other term is part of."""
        return self.source == other.source and set(other.variables) < set(self.variables)


def model_terms(model: Model) -> list[ModelTerm]:
    terms = []
    for source in dict.fromkeys(predictor.source for predictor in model.predictors):
        ks = [k for k, predictor in enumerate(model.predictors) if predictor.source == source]
        coding, prefix = model.codings[ks[0]], "" if source == "formula" else model.predictors[ks[0]].prefix
        starts = np.array([model.slices[k].start for k in ks])[:, None]
        for term in coding.terms if coding else ():
            columns = np.ravel(starts + np.arange(term.start, term.stop))
            terms.append(ModelTerm(prefix + term.label, source, term.variables, columns))
    return terms


def columns_of(model: Model, terms: Iterable[ModelTerm]) -> Mask:
    mask = np.zeros(len(model.names), dtype=bool)
    for term in terms:
        mask[term.columns] = True
    return mask
