"""The factorization by cell against dense linear algebra, over nested and crossed groupings."""

from itertools import combinations

import numpy as np
import pytest

from deviance.design.random import elimination
from deviance.design.random.elimination import Elimination
from deviance.design.random.matrix import Grouping, RandomDesign
from deviance.design.random.pattern import Pattern

N = 400


def groupings(rng):
    pupil, item, rater = rng.permutation(np.arange(N) % 40), rng.permutation(np.arange(N) % 9), np.arange(N) % 7
    return {"pupil": pupil, "class": pupil // 4, "school": pupil // 12, "item": item, "rater": rater}


def design_of(effects, seed=0):
    rng = np.random.default_rng(seed)
    codes, parts = groupings(rng), []
    for name, q in effects.items():
        columns = (None, *rng.normal(size=(q - 1, N)))
        parts.append(Grouping(codes[name], codes[name].max() + 1, columns, (0,) * q, (slice(0, q),), name, ("",)))
    design = RandomDesign(tuple(parts))
    pattern = Pattern(design.shapes, design.keys())
    columns = [np.eye(g.levels)[g.codes].T * (1 if z is None else z) for g in parts for z in g.columns]
    return design.located(pattern), pattern, np.vstack(columns).T, rng.uniform(0.5, 2, N)


STRUCTURES = [
    ({"pupil": 3}, [0]),
    ({"pupil": 2, "class": 1, "school": 2}, [0, 1, 2]),
    ({"pupil": 1, "item": 2, "rater": 2}, [0]),
    ({"pupil": 2, "item": 3, "class": 2, "rater": 1, "school": 2}, [0, 2, 4]),
]


@pytest.mark.parametrize("dense_work", [0, 10**9], ids=["compiled", "written out"])
@pytest.mark.parametrize(("effects", "chain"), STRUCTURES)
def test_it_agrees_with_dense_algebra(effects, chain, dense_work, monkeypatch):
    monkeypatch.setattr(elimination, "_DENSE_WORK", dense_work)
    design, pattern, Z, w = design_of(effects)
    system, H = Elimination(pattern, design.cross_products(pattern, {(0, 0): w})), (Z.T * w) @ Z + np.eye(Z.shape[1])
    assert pattern.chain == chain
    assert system.log_determinant == pytest.approx(np.linalg.slogdet(H)[1])
    right = np.random.default_rng(1).normal(size=(3, len(H)))
    np.testing.assert_allclose(system.solve(right), np.linalg.solve(H, right.T).T, atol=1e-10)
    np.testing.assert_allclose(design.between_rows(system.inverse)[0, 0], np.diag(Z @ np.linalg.inv(H) @ Z.T))


def test_draws_have_the_inverse_as_their_covariance():
    design, pattern, Z, w = design_of({"class": 2, "item": 1, "school": 1})
    system, rng = Elimination(pattern, design.cross_products(pattern, {(0, 0): w})), np.random.default_rng(0)
    whitened = [system.draw(rng) for _ in range(3000)] @ np.linalg.cholesky((Z.T * w) @ Z + np.eye(Z.shape[1]))
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(Z.shape[1]), atol=0.1)


def test_every_pair_of_groupings_has_its_cells():
    design, pattern, *_ = design_of(STRUCTURES[-1][0])
    for i, j in combinations(pattern.order, 2):
        first, second = (levels[design.cells[i, j]] for levels in pattern.cells[i, j])
        assert (first == design.groupings[i].codes).all()
        assert (second == design.groupings[j].codes).all()
