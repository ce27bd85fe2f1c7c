"""Random terms as learned from the rows: each grouping's levels, and the columns of its effects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Array, Integers, PerRow
from deviance.data.columns import Factor
from deviance.design.random.matrix import Grouping
from deviance.errors import DataError, without_controls
from deviance.families.base import Predictor
from deviance.formula.coding import Coding, Shape, code
from deviance.formula.syntax import Node
from deviance.formula.terms import Formula, RandomTerm
from deviance.formula.values import Variable
from deviance.model.frame import Frame

MAX_LEVELS = 1_000_000
MAX_EFFECTS = 30  # at each level of one grouping
_FAR = 2.0  # standard deviations from zero, beyond which a column beside an intercept is centred


@dataclass(frozen=True)
class Effects:
    """Correlated effects of a predictor: the `positions` among a coding's columns, less their `centres`."""

    term: RandomTerm
    predictor: int
    prefix: str
    coding: Coding
    positions: tuple[int, ...]
    centres: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        return [without_controls(self.prefix + self.coding.names[j]) for j in self.positions]

    @property
    def label(self) -> str:
        return self.prefix + str(self.term)

    @property
    def to_user(self) -> Array:
        """The matrix that takes effects of the centred columns to those of the user's own."""
        matrix = np.eye(len(self.centres))
        matrix[0] -= self.centres
        return matrix

    def columns(self, variables: Mapping[str, Variable]) -> list[PerRow]:
        """None stands for ones."""
        found: dict[int, PerRow] = {}
        for at, codes, values in self.coding.runs(variables):
            for i, j in enumerate(at.tolist(), start=1):
                found[j] = values if codes is None else (codes == i) * (1.0 if values is None else values)
        return [
            found[j] - centre if centre else found[j] for j, centre in zip(self.positions, self.centres, strict=True)
        ]


@dataclass(frozen=True)
class Groups:
    """One grouping. `labels` has the levels of each of its `nodes`.

    With several nodes, `cells` (nodes, levels) has the codes of each combination that was fitted.
    """

    name: str
    nodes: tuple[Node, ...]
    labels: tuple[tuple[str, ...], ...]
    cells: Integers | None
    terms: tuple[Effects, ...]

    @property
    def count(self) -> int:
        return len(self.labels[0]) if self.cells is None else self.cells.shape[1]

    @property
    def levels(self) -> Sequence[str]:
        if self.cells is None:
            return self.labels[0]
        own = (np.array(labels, dtype=object)[codes] for labels, codes in zip(self.labels, self.cells, strict=True))
        return list(map(":".join, zip(*own, strict=True)))

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        ends = np.cumsum([len(term.positions) for term in self.terms]).tolist()
        return tuple(map(slice, [0, *ends], ends))

    def codes(self, factors: Sequence[Factor]) -> Integers:
        """Each row's level, or -1 for one that was not fitted."""
        pairs = zip(factors, self.labels, strict=True)
        codes = [f.codes if f.levels == own else _known(f.matched(own).codes, len(own)) for f, own in pairs]
        if self.cells is None:
            return codes[0].astype(np.intp)
        both = joint_codes([np.append(own, new) for own, new in zip(self.cells, codes, strict=True)])
        levels = np.full(both.max() + 1, -1)
        levels[both[: self.count]] = np.arange(self.count)
        return np.asarray(levels[both[self.count :]])

    def design(self, codes: Integers, variables: Mapping[str, Variable]) -> Grouping:
        columns = tuple(column for term in self.terms for column in term.columns(variables))
        predictors = tuple(term.predictor for term in self.terms for _ in term.positions)
        return Grouping(
            codes, self.count, columns, predictors, self.slices, self.name, tuple(t.label for t in self.terms)
        )


def _known(codes: Integers, count: int) -> Integers:
    return np.where(codes < count, codes, -1)


def joint_codes(codes: Sequence[Integers]) -> Integers:
    """One code for each combination, in order of the first and then of the others."""
    joint = codes[0].astype(np.int64)
    for own in codes[1:]:
        joint = pd.factorize(joint * (int(own.max(initial=0)) + 2) + own, sort=True)[0]
    return joint


def learn_groups(predictors: Sequence[Predictor], formulas: Mapping[str, Formula], frame: Frame) -> tuple[Groups, ...]:
    """The largest first. Terms with the same columns after the bar share a grouping, whichever part they are in."""
    terms: dict[frozenset[str], list[Effects]] = {}
    for k, predictor in enumerate(predictors):
        for term in formulas[predictor.source].random if predictor.source in formulas else ():
            shapes = (Shape.of(name, frame.variables[text]) for text, name in term.effects.shown_names.items())
            own = _effects(term, k, predictor.prefix, code(term.effects, tuple(shapes)), frame.variables)
            terms.setdefault(frozenset(node.text for node in term.groups), []).extend(own)
    found = [_groups(tuple(own), [frame.factor(node) for node in own[0].term.groups]) for own in terms.values()]
    return tuple(sorted(found, key=lambda groups: -groups.count * len(groups.names)))


def _effects(
    term: RandomTerm, k: int, prefix: str, coding: Coding, variables: Mapping[str, Variable]
) -> Iterator[Effects]:
    if coding.width > MAX_EFFECTS:
        raise DataError(
            f"{term} has {coding.width:,} effects at each level, and the limit is {MAX_EFFECTS}. For a factor of "
            "many levels, write (1 | g) + (1 | g:factor)."
        )
    whole = Effects(term, k, prefix, coding, tuple(range(coding.width)), (0.0,) * coding.width)
    if not term.is_correlated:
        yield from (replace(whole, positions=(j,), centres=(0.0,)) for j in whole.positions)
    elif coding.has_intercept:
        samples = [column[:: len(column) // 1000 + 1] for column in whole.columns(variables)[1:]]
        centres = (float(own.mean()) * (abs(own.mean()) > _FAR * own.std()) for own in samples)
        yield replace(whole, centres=(0.0, *map(float, centres)))
    else:
        yield whole


def _groups(terms: tuple[Effects, ...], factors: list[Factor]) -> Groups:
    nodes, labels, cells = terms[0].term.groups, tuple(factor.used_levels() for factor in factors), None
    if factors[1:]:
        codes = np.array([factor.recoded(own).codes for factor, own in zip(factors, labels, strict=True)], np.intp)
        rows = np.zeros((joint := joint_codes(list(codes))).max() + 1, dtype=np.intp)
        rows[joint] = np.arange(len(joint))
        cells = codes[:, rows]
    name = without_controls(":".join(node.value if node.kind == "name" else node.text for node in nodes))
    groups = Groups(name, nodes, labels, cells, terms)
    if groups.count == 1:
        raise DataError(
            f"{name} is {groups.levels[0]!r} in every row used, and a variance needs two groups or more. "
            f"Remove {terms[0].label}."
        )
    if groups.count > MAX_LEVELS:
        raise DataError(f"{name} has {groups.count:,} levels, and the limit is {MAX_LEVELS:,}. Fit a sample of them.")
    if twice := next((own for own in groups.names if groups.names.count(own) > 1), None):
        raise DataError(
            f"{twice} varies by {name} in two terms, whose variances cannot be told apart. A term has an intercept "
            f"unless it says otherwise: for uncorrelated effects, write (x || {name})."
        )
    return groups
