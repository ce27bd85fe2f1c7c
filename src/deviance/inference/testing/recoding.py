"""A fit's rows under other columns that its own span: sum-to-zero coding, or a sub-model's own coding.

Every column is a product of numeric variables and of indicators of levels. With each first level's
indicator written as one less the others, two codings can be matched by algebra, without the table.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from math import prod

import numpy as np

from deviance.arrays import Array, Mask
from deviance.design.matrix import Design
from deviance.errors import NotDefinedError
from deviance.estimation.rows import Block
from deviance.formula.coding import Coding, Shape, code
from deviance.inference.fitted import Fitted, fit_prepared
from deviance.inference.terms import ModelTerm, columns_of, model_terms
from deviance.model.model import Model

MAX_COLUMNS = 3000

# A product of (variable, its level or column) pairs, and a linear combination of such products.
_Monomial = frozenset[tuple[str, int]]
_Polynomial = dict[_Monomial, float]


def _pieces(name: str, shape: Shape, skip: int, centred: bool) -> list[_Polynomial]:
    count, one = len(shape.labels or [name]), frozenset[tuple[str, int]]()
    own: list[_Polynomial] = [{frozenset([(name, j)]): 1.0} for j in range(count)]
    if not shape.is_factor:
        return own
    if skip:
        return [piece | {one: -1 / count} if centred else piece for piece in own[1:]]
    return [{one: 1.0} | {frozenset([(name, j)]): -1.0 for j in range(1, count)}, *own[1:]]


def _columns(coding: Coding, centred: bool) -> Iterator[_Polynomial]:
    if coding.has_intercept:
        yield {frozenset(): 1.0}
    for term in coding.terms:
        pieces = [_pieces(*each, centred) for each in zip(term.variables, term.shapes, term.skips, strict=True)]
        for cell in product(*reversed(pieces)):
            yield {
                frozenset().union(*(monomial for monomial, _ in choice)): prod(amount for _, amount in choice)
                for choice in product(*(piece.items() for piece in cell))
            }


def _transformation(old: Coding, new: Coding, centred: bool, constant_elsewhere: bool) -> Array:
    """M such that the old design @ M is the new one."""
    if old.width > MAX_COLUMNS:
        raise NotDefinedError(f"This needs the model recoded, which is limited to {MAX_COLUMNS:,} coefficients.")
    columns = [*_columns(old, False), *_columns(new, centred)]
    places = {monomial: i for i, monomial in enumerate(dict.fromkeys(m for column in columns for m in column))}
    matrix = np.zeros((len(places), len(columns)))
    for j, column in enumerate(columns):
        for monomial, amount in column.items():
            matrix[places[monomial], j] = amount if monomial or not constant_elsewhere else 0.0
    have, want = matrix[:, : old.width], matrix[:, old.width :]
    found = np.linalg.lstsq(have, want)[0]
    if np.abs(have @ found - want).max(initial=0) > 1e-8:
        raise NotDefinedError(
            f"The model {old.formula} depends on how its factors are coded, since an interaction lacks some of its "
            "lower terms. Add them."
        )
    # Exact ones and zeros let most columns stay as they are.
    return np.asarray(np.where(np.abs(found - np.rint(found)) < 1e-11, np.rint(found), found))


def _times(design: Design, matrix: Array) -> Design:
    """design @ matrix, in which a column that is only moved keeps its storage."""
    is_moved = (np.count_nonzero(matrix, axis=0) == 1) & (matrix.sum(axis=0) == 1)
    places = np.full(design.width, -1)
    for j in np.flatnonzero(is_moved):
        places[matrix[:, j].argmax()] = j
    derived = np.setdiff1d(np.arange(matrix.shape[1]), places)
    moved = design.placed(places, matrix.shape[1])
    return moved.with_columns(derived, np.array(design.times_matrix(matrix[:, derived]))) if len(derived) else moved


def recoded(fitted: Fitted, model: Model, matrices: Sequence[Array | None], shift: Array | None = None) -> Fitted:
    """The fit of `model` on the same rows, with each design times its matrix. X @ `shift` joins the offsets."""

    def recode(block: Block) -> Block:
        designs = tuple(d if m is None else _times(d, m) for d, m in zip(block.designs, matrices, strict=True))
        offsets = block.offsets if shift is None else tuple(block.linear(shift))
        return replace(block, designs=designs, offsets=offsets)

    return _refitted(fitted, model, recode)


def _refitted(fitted: Fitted, model: Model, recode: Callable[[Block], Block]) -> Fitted:
    specification = fitted.specification.updated(**formulas(model))
    return fit_prepared(specification, model, replace(fitted.cases, rows=fitted.solution.source.transformed(recode)))


def formulas(model: Model) -> dict[str, str]:
    """By the argument of `glm` that takes each."""
    return {p.source: str(c.formula) for p, c in zip(model.predictors, model.codings, strict=True) if c}


def _matrices(old: Model, new: Model, centred: bool) -> list[Array | None]:
    return [
        _transformation(a, b, centred, bool(predictor.constant_in)) if a and b else None
        for predictor, a, b in zip(old.predictors, old.codings, new.codings, strict=True)
    ]


def sum_coded(fitted: Fitted) -> Fitted:
    """The same fit with columns whose spans, term by term, are those of sum-to-zero contrasts."""
    return recoded(fitted, fitted.model, _matrices(fitted.model, fitted.model, centred=True))


def model_with(model: Model, terms: Sequence[ModelTerm]) -> Model:
    """The model with only these terms, coded as its own formulas would code it."""
    codings: dict[str, Coding] = {}
    for predictor, coding in zip(model.predictors, model.codings, strict=True):
        if coding and predictor.source not in codings:
            formula = coding.formula.with_terms(term.variables for term in terms if term.source == predictor.source)
            codings[predictor.source] = code(
                formula, tuple(model.shapes[text] for text in formula.variables), bool(predictor.constant_in)
            )
    return replace(model, codings=tuple(codings.get(predictor.source) for predictor in model.predictors))


def is_subset(model: Model, terms: Sequence[ModelTerm]) -> bool:
    """Whether the model with only these terms has just the columns that they have now."""
    return model_with(model, terms).names == list(compress(model.names, _kept(model, terms)))


def _kept(model: Model, terms: Sequence[ModelTerm]) -> Mask:
    return columns_of(model, terms) | ~columns_of(model, model_terms(model))


def submodel(fitted: Fitted, terms: Sequence[ModelTerm]) -> Fitted:
    """The fit with only these terms, on the same rows."""
    model, kept = model_with(fitted.model, terms), _kept(fitted.model, terms)
    if is_subset(fitted.model, terms):
        return _refitted(fitted, model, lambda block: block.restricted(kept))
    return recoded(fitted, model, _matrices(fitted.model, model, centred=False))
