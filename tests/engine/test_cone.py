"""Cones against a general linear-programming solver."""

import numpy as np
import pytest
from scipy import optimize, sparse

from deviance.errors import ConvergenceError
from deviance.optimize.cone import Cone, interior


def can_be_positive(function, constraints):
    return optimize.linprog(-function, -constraints, np.zeros(len(constraints)), bounds=(-1, 1)).fun < -1e-8


def tied_rows(rng, count, width):
    """Small whole numbers, many of them zero, so that constraints tie and variables are one-sided."""
    rows = rng.integers(-2, 3, (count, width)) * (rng.random((count, width)) < 0.5) * 1.0
    return rows[rows.any(axis=1)]


@pytest.mark.parametrize("seed", range(15))
def test_the_interior_meets_strictly_all_that_can_be_met(seed):
    constraints = tied_rows(np.random.default_rng(seed), 10, 5)
    direction, is_strict = interior(sparse.csr_array(constraints))
    assert is_strict.tolist() == [can_be_positive(row, constraints) for row in constraints]
    assert (constraints[is_strict] @ direction > 1e-9).all()
    np.testing.assert_allclose(constraints[~is_strict] @ direction, 0, atol=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_a_sign_is_given_just_where_the_whole_cone_agrees(seed):
    rng = np.random.default_rng(seed)
    inside, rows = rng.normal(size=5), tied_rows(rng, 9, 5)
    constraints = rows * np.sign(rows @ inside)[:, None]
    functions = np.vstack([tied_rows(rng, 8, 5), constraints[:2], -constraints.sum(axis=0), np.zeros(5)])
    ways = [[can_be_positive(sign * function, constraints) for sign in (1, -1)] for function in functions]
    signs = Cone(sparse.csr_array(constraints), inside).signs(sparse.csr_array(functions))
    np.testing.assert_array_equal(signs, [np.nan if up and down else 1 * up - down for up, down in ways])


def test_a_wrong_answer_of_the_solver_is_never_taken_for_no_separation(monkeypatch):
    constraints = sparse.csr_array([[1.0, -0.9], [-1, 1], [-0.5, 1], [-0.2, 1], [0.5, -0.1]])
    monkeypatch.setattr(optimize, "nnls", lambda a, b, **_: (np.ones(a.shape[1]), 0.0))
    assert interior(constraints)[1].all()
    monkeypatch.setattr(optimize, "lsq_linear", lambda a, *_, **__: optimize.OptimizeResult(x=np.ones(a.shape[1])))
    with pytest.raises(ConvergenceError, match="could not be decided"):
        interior(constraints)
