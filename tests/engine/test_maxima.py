"""Likelihoods with several maxima."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import deviance as dv

pytestmark = pytest.mark.filterwarnings("ignore::deviance.SeparationWarning")


def cauchit(rng, x):
    y = 1 * (x @ [0, 2, 1, 0] + rng.standard_cauchy(len(x)) > 0)
    return y, {"family": "binomial", "link": "cauchit"}, lambda b: stats.cauchy._logcdf((2 * y - 1) * (x @ b)).sum()


def gamma_identity(rng, x):
    def loglik(b):
        return -np.sum(y / mu + np.log(mu)) if ((mu := x @ b) > 0).all() else -1e6

    y = rng.gamma(0.8, np.exp(x @ [0, 0.8, 0.3, 0]))
    return y, {"family": "exponential", "link": "identity"}, loglik


def inflated(rng, x):
    y = rng.poisson(np.exp(x @ [0, 1, 0, 0])) * (rng.random(len(x)) > special.expit(x @ [-1, 0, 1, 0]))
    return y, {"family": "negative_binomial_1", "zero_inflation": "~ 1"}, None


def problem(kind, n, seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 2)), rng.random(n) < 0.3])
    y, arguments, loglik = kind(rng, x)
    return pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=y), arguments, loglik


@pytest.mark.parametrize("seed", [0, 1, 2, 11, 12, 21, 30, 33])
@pytest.mark.parametrize("kind", [cauchit, gamma_identity])
def test_no_random_start_finds_a_higher_maximum(kind, seed):
    data, arguments, loglik = problem(kind, 25, seed)
    starts = np.random.default_rng(seed).normal([3, 0, 0, 0], 3 if kind is cauchit else 0.5, (6, 4))
    best = max(-optimize.minimize(lambda b: -loglik(b), start).fun for start in starts)
    assert dv.glm("y ~ x0 + x1 + x2", data, **arguments).loglik > best - 1e-4


@pytest.mark.parametrize("seed", [0, 13, 14])
@pytest.mark.parametrize("kind", [cauchit, gamma_identity, inflated])
def test_the_maximum_depends_only_on_the_set_of_rows(kind, seed, as_if_large):
    data, arguments, _ = problem(kind, 40, seed)
    data["n"] = np.where(np.arange(40) < 4, 300, 1)
    counted = dv.glm("y ~ x0 + x1 + x2", data, frequencies="n", **arguments)
    as_if_large(block_rows=2000)
    rows = data.loc[data.index.repeat(data["n"])]
    for ordered in rows.sort_values("y"), rows.sample(frac=1, random_state=0):
        assert dv.glm("y ~ x0 + x1 + x2", ordered, **arguments).loglik == pytest.approx(counted.loglik, abs=1e-5)


@pytest.mark.parametrize("unit", [1, 2.5])
def test_an_estimated_tweedie_power_is_no_worse_than_a_given_one(unit):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(3), 15)
    data = {"g": g, "y": unit * rng.poisson(rng.gamma(6, np.array([2, 6, 14])[g] / 6))}
    free = dv.glm("y ~ factor(g)", data, "tweedie")
    given = [free.update(family=dv.Tweedie(power=power)).loglik for power in (1.002, 1.01, 1.03, 1.2, 1.5)]
    assert free.loglik >= max(given)
    assert given[0] > given[1] > given[2]  # each at the highest of its maxima in the dispersion


@pytest.mark.parametrize("seed", [1, 4, 28])
def test_a_profile_limit_has_the_likelihood_ratio_that_it_claims(seed):
    rng = np.random.default_rng(seed)
    x, h = rng.normal(size=80), np.arange(80) % 2
    y = rng.poisson(np.exp(x / 2)) * (rng.random(80) > special.expit(-2 + 1.5 * h))
    fit = dv.glm("y ~ x", {"y": y, "x": x, "h": h}, "poisson", zero_inflation="~ h")

    def ratio(value):
        def loss(b):
            count, zero = stats.poisson._logpmf(y, np.exp(np.clip(b[0] + b[1] * x, -30, 30))), b[2] + value * h
            return -(np.where(y == 0, np.logaddexp(zero, count), count) - np.logaddexp(0, zero)).sum()

        return 2 * (fit.loglik + min(optimize.minimize(loss, [0, 0, a]).fun for a in (0, -3, -value, -value - 3)))

    for limit, far in zip(fit.confint(parameters=["zero: h"]).iloc[0], (-40, 40), strict=True):
        assert ratio(limit) == pytest.approx(3.8415, abs=0.01) if np.isfinite(limit) else ratio(far) < 3.8415
