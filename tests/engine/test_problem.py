"""A problem keeps its penalties and its held coefficients through everything that is done to it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import deviance as dv
from deviance.estimation.estimate import estimate
from deviance.estimation.penalties import Barrier, Jeffreys, Ridge
from deviance.estimation.problem import Problem
from deviance.optimize.objective import Order

pytestmark = pytest.mark.filterwarnings("ignore::deviance.SeparationWarning")
storages = pytest.mark.parametrize("storage", ["dense", "sampled", "absorbed"])


@pytest.fixture
def stored(storage, as_if_large):
    if storage != "dense":
        as_if_large(block_rows=500, absorb_from=2 if storage == "absorbed" else None)


def table(n=1500):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.resize(list("abcd"), n)})
    return data.assign(y=1 * (data["x"] - 1 + rng.logistic(size=n) > 0))


def stated(formula, data, *family, penalties=()):
    """The problem, and its design written out."""
    problem = replace(dv.glm(formula, data, *family)._fitted.problem, penalties=penalties)
    return problem, problem.rows.whole.designs[0].array()


@storages
def test_a_ridge_has_the_closed_form_and_its_degrees_of_freedom(stored):
    data, strength = table(), np.array([0, 0, 300, 300, 300, 300.0])
    problem, x = stated("z ~ I(x + 1e3) + g + I(g == 'a')", data, penalties=(Ridge(np.arange(2, 6), strength[2:]),))
    found, inverse = estimate(problem), np.linalg.inv(x.T @ x + np.diag(strength))
    assert not found.aliased.any()  # the penalty determines what the rows do not
    np.testing.assert_allclose(found.beta, inverse @ x.T @ data["z"], rtol=1e-6)
    np.testing.assert_allclose(found.covariance.matrix(), inverse, rtol=1e-6, atol=1e-10)
    np.testing.assert_allclose(found.edf, np.diag(inverse @ x.T @ x), rtol=1e-5)
    assert found.criterion == pytest.approx(-(np.sum((data["z"] - x @ found.beta) ** 2) + strength @ found.beta**2) / 2)


@storages
def test_a_penalty_and_a_held_coefficient_survive_separation(stored):
    data = table().assign(y=lambda d: d["y"] * d["g"].isin(["a", "b"]))
    ridge, held = Ridge(np.array([1, 4]), np.array([50.0, 2])), np.arange(6) == 2
    problem, x = stated("y ~ x + z + g", data, "binomial", penalties=(ridge,))
    found = estimate(problem.holding(held, np.full(6, 0.3)))

    def loss(b):
        eta = (x[:, [0, 1, 3, 4]] @ b + 0.3 * x[:, 2])[rows := data["g"] != "d"]
        return np.sum(np.logaddexp(0, eta) - data["y"][rows] * eta) + 25 * b[1] ** 2 + b[3] ** 2

    best = optimize.minimize(loss, np.zeros(4))
    np.testing.assert_allclose(found.coefficients, [*best.x[:2], 0.3, *best.x[2:], -np.inf], atol=1e-5)
    assert found.criterion == pytest.approx(-best.fun)
    assert found.edf[2] == found.covariance.variances[2] == 0


def test_a_penalty_survives_the_barrier():
    x, y = np.repeat(np.arange(5.0), 6), np.repeat([0, 0, 1, 5, 9], 6)
    ridge = Ridge(np.array([1]), np.array([10.0]))
    found = estimate(stated("y ~ x", {"x": x, "y": y}, "poisson", "identity", penalties=(ridge,))[0])
    assert found.rows_on_edge == 6
    np.testing.assert_allclose(found.beta, [0, max(np.roots([10, x.sum(), -y.sum()]))], atol=1e-6)


@storages
def test_penalties_combine(stored):
    data, ridge = table(), Ridge(np.array([1]), np.array([40.0]), 2.0)
    problem, x = stated("y ~ x + g", data, "binomial", penalties=(Jeffreys(), ridge))

    def loss(b):
        w = special.expit(x @ b) * special.expit(-x @ b)
        penalties = np.linalg.slogdet(x.T * w @ x)[1] / 2 - 20 * (b[1] - 2) ** 2
        return np.sum(np.logaddexp(0, x @ b) - data["y"] * (x @ b)) - penalties

    np.testing.assert_allclose(estimate(problem).beta, optimize.minimize(loss, np.zeros(5)).x, atol=1e-5)


@pytest.mark.parametrize("penalty", [Ridge(np.array([1]), np.array([3.0]), 1.0), Jeffreys(), Barrier(0.5, 1.5)])
@np.errstate(all="ignore")
def test_a_penalty_s_derivatives_match_finite_differences(penalty):
    problem = stated("y ~ x + z", table(50), "binomial", "log")[0]
    beta, steps = np.array([-1.0, 0.2, -0.1]), 1e-6 * np.eye(3)
    point = penalty.at(problem, beta, Order.CURVATURE)
    pairs = [[penalty.at(problem, beta + sign * step, Order.GRADIENT) for sign in (1, -1)] for step in steps]
    np.testing.assert_allclose(point.gradient, [(a.value - b.value) / 2e-6 for a, b in pairs], atol=1e-6)
    assert (point.curvature is not None) == penalty.is_exact
    if penalty.is_exact:
        np.testing.assert_allclose(
            point.curvature.core, [(b.gradient - a.gradient) / 2e-6 for a, b in pairs], atol=1e-5
        )


def test_firth_s_profile_does_not_depend_on_a_column_s_origin():
    near, far = (dv.glm(f"y ~ I(x + {shift}) + z", table(60), "binomial", method="firth") for shift in (0, 1e5))
    np.testing.assert_allclose(far.confint(parameters=["z"]), near.confint(parameters=["z"]), rtol=1e-5)


@storages
def test_the_covariance_answers_as_its_matrix_would(stored):
    problem, x = stated("y ~ x + g", table(), "binomial")
    covariance, at, b = estimate(problem).covariance, np.array([1, 2, 4]), np.arange(5.0)
    matrix = covariance.matrix()
    np.testing.assert_allclose(covariance.times(b), matrix @ b)
    np.testing.assert_allclose(covariance.root(at) @ covariance.root(at).T, matrix[np.ix_(at, at)])
    assert covariance.log_determinant(at) == pytest.approx(np.linalg.slogdet(matrix[np.ix_(at, at)])[1])
    for variances in covariance.of_combinations(x), covariance.of_rows(problem.rows.whole.designs[0], slice(None)):
        np.testing.assert_allclose(variances, np.einsum("ij,jk,ik->i", x, matrix, x))


def test_the_order_of_the_rows_does_not_mislead_the_pilot(monkeypatch):
    rng, passes, at = np.random.default_rng(0), [], Problem.at
    g, x = rng.integers(0, 150, 200_000), rng.normal(size=200_000)
    data = pd.DataFrame({"g": g, "x": x, "y": rng.poisson(np.exp(1 + x / 3 + rng.normal(0, 0.3, 150)[g]))})
    monkeypatch.setattr(Problem, "at", lambda self, *given: passes.append(self.rows.n) or at(self, *given))
    counts = []
    for rows in data, data.sort_values(["g", "y"]):
        passes.clear()
        dv.glm("y ~ x + factor(g)", rows, "poisson")
        counts.append(passes.count(len(data)))
    assert counts[1] <= counts[0] <= 8
