"""Which rows meet in which cells, how each term is whitened, and whether the rows can tell its variances apart."""

from __future__ import annotations

from functools import partial
from itertools import product

import numpy as np

from deviance.arrays import Array, Integers
from deviance.design.information import Factorization, Information
from deviance.design.random.matrix import RandomDesign
from deviance.design.random.pattern import ByCell, Pair, Pattern, distinct
from deviance.errors import DataError, listed
from deviance.estimation.mixed.covariances import Term, symmetric_basis
from deviance.estimation.mixed.expansion import Expansion
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows

MAX_CROSSED = 10_000  # levels, which make a dense square
MAX_CROSSED_EFFECTS = 20_000
_SINGULAR = 1e-10  # the eigenvalue of a matrix of correlations below which it is only rounding
_INVOLVED = 1e-3  # the part in its eigenvector from which a term is named


def design_of(rows: Rows) -> RandomDesign:
    design = rows.pool.random
    assert design is not None
    return design


def pattern_of(rows: Rows) -> Pattern:
    design, keys = design_of(rows), dict[Pair, Integers]()
    for more in rows.each(_keys) if design.groupings[1:] else ():
        keys = {pair: distinct(np.append(keys[pair], own)) for pair, own in more.items()} if keys else more
    pattern = Pattern(design.shapes, keys)
    if sum(pattern.shapes[j][1] for j in pattern.core) > MAX_CROSSED or pattern.core_size > MAX_CROSSED_EFFECTS:
        crossed = listed(f"{design.groupings[j].name} ({pattern.shapes[j][1]:,} levels)" for j in pattern.core)
        raise DataError(
            f"The limit is {MAX_CROSSED:,} levels, with {MAX_CROSSED_EFFECTS:,} effects, crossed with the largest "
            f"grouping, {design.groupings[0].name}. This model has {crossed}. Merge levels, or fit a sample of them."
        )
    return pattern


def _keys(block: Block) -> dict[Pair, Integers]:
    assert block.random is not None
    return block.random.keys()


def whitened_terms(problem: Problem, pattern: Pattern) -> list[Term]:
    """Each has uncorrelated columns with a mean square of 1."""
    design, terms, labels = design_of(problem.rows), [], []
    n, counts = problem.rows.total(partial(_counts, pattern))
    for i, grouping in enumerate(design.groupings):
        for at, label in zip(grouping.terms, grouping.labels, strict=True):
            squares = counts[i, i][at, at].sum(axis=2) / n
            if len(_dependent(squares)):
                raise DataError(
                    f"The effects of {label} cannot be told apart: in the rows used, one of its columns is constant, "
                    "or a combination of the others. Leave that one out."
                )
            whitening = np.linalg.inv(np.linalg.cholesky(squares)).T
            terms.append(Term(i, at, whitening, symmetric_basis(len(squares))))
            labels.append(label)
    _require_distinct(problem, terms, labels, counts, n)
    return terms


def _counts(pattern: Pattern, block: Block) -> tuple[float, ByCell]:
    assert block.random is not None
    weights = {(k, k): 1.0 if block.frequencies is None else block.frequencies for k in block.random.predictors}
    return block.total(1.0), block.random.cross_products(pattern, weights)


def _dependent(gram: Array) -> Integers:
    """The positions in a combination that is zero; none if there is none."""
    if not (sizes := np.sqrt(gram.diagonal())).all():
        return np.flatnonzero(sizes == 0)
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    return np.flatnonzero((np.abs(vectors[:, 0]) > _INVOLVED) & (values[0] < _SINGULAR))


def _require_distinct(problem: Problem, terms: list[Term], labels: list[str], counts: ByCell, n: float) -> None:
    """Each parameter adds a matrix Z E Zᵀ to the covariance of the rows, and these must be linearly independent.

    Where a row's own scatter is free too, or only one outcome is seen, so must they be of the identity.
    """
    groupings, family = design_of(problem.rows).groupings, problem.family
    bases = [term.whitening @ term.basis @ term.whitening.T for term in terms]
    owners = np.repeat(np.arange(len(terms)), list(map(len, bases)))
    gram = np.diag(np.append(np.zeros(len(owners)), np.full(len(problem.predictors), n)))
    for (a, left), (b, right) in product(enumerate(terms), repeat=2):
        if (cells := counts.get((left.grouping, right.grouping))) is not None:
            shape = (cells := cells[left.at, right.at]).shape[:2]
            moments = ((flat := cells.reshape(-1, cells.shape[2])) @ flat.T).reshape(shape + shape)
            block = bases[a].reshape(len(bases[a]), -1) @ np.einsum("ikjl,bkl->ijb", moments, bases[b]).reshape(
                -1, len(bases[b])
            )
            rows, columns = np.flatnonzero(owners == a)[:, None], np.flatnonzero(owners == b)
            gram[rows, columns] = gram[columns, rows] = block
        if a == b and (
            (k := groupings[left.grouping].predictors[left.at.start]) or family.classes or not family.discrete
        ):
            gram[columns, len(owners) + k] = gram[len(owners) + k, columns] = n * left.basis.trace(axis1=1, axis2=2)
    if not len(found := _dependent(gram)):
        return
    involved = dict.fromkeys(owners[found[found < len(owners)]].tolist())
    names, grouping = listed(labels[a] for a in involved), groupings[terms[next(iter(involved))].grouping]
    if found[-1] >= len(owners):
        cause = "only one row" if grouping.levels == n else "no more rows than effects"
        raise DataError(
            f"The variance of {names} cannot be told from the scatter of single rows: each level of {grouping.name} "
            f"has {cause}. Remove that term, or check that {grouping.name} is the column that groups the rows."
        )
    if len(involved) > 1:
        raise DataError(
            f"The variances of {names} cannot be told apart, since they describe the same differences between rows. "
            "Keep one."
        )
    raise DataError(
        f"The variances of {names} cannot be estimated: a slope needs a variable that changes within the levels of "
        f"{grouping.name}. Keep that variable among the fixed effects only."
    )


def require_not_fixed(problem: Problem, terms: list[Term], expansion: Expansion) -> None:
    """No variance is left of an effect if the fixed effects have a column for it at each level."""
    groupings, start = design_of(problem.rows).groupings, 0
    for i, grouping in enumerate(groupings):
        own = expansion.border[:, start : (start := start + len(grouping.columns) * grouping.levels)]
        if grouping.levels > problem.layout.size:
            continue
        fixed = Factorization(Information.of(expansion.fixed).restricted(problem.is_free))
        explained = (own * fixed.solve(own)).sum(axis=0).reshape(-1, grouping.levels).sum(axis=1)
        is_lost = np.abs(explained / (expansion.typical[i].diagonal() * grouping.levels) - 1) < 1e2 * _SINGULAR
        for at, label in zip(grouping.terms, grouping.labels, strict=True):
            if is_lost[at].any():
                raise DataError(
                    f"The fixed effects already give each level of {grouping.name} its own coefficient, so nothing is "
                    f"left for {label} to explain. Keep {grouping.name} either as a fixed or as a random effect."
                )
