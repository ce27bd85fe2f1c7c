"""The linear mixed model against its formulas in dense matrices, and against lme4 on published data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import deviance as dv


@pytest.fixture(scope="module")
def sleep():
    return dv.glm("Reaction ~ Days + (Days | Subject)", dv.datasets.load("sleepstudy"))


def test_the_sleep_study_as_in_lme4(sleep):
    np.testing.assert_allclose(sleep.se, [6.824557, 1.545789], rtol=1e-4)
    np.testing.assert_allclose(sleep.components, [24.74045, 5.922133, 0.065551], rtol=1e-3)
    np.testing.assert_allclose(sleep.table()["df"], 17, rtol=1e-3)
    assert (sleep.loglik, sleep.n_params) == (pytest.approx(-871.814136), 6)
    assert sleep.leverage.sum() == pytest.approx(29.022, abs=1e-3)
    profile = [[237.6807, 265.1295], [7.35865, 13.57592], [14.3814, 37.7160], [3.80117, 8.75339], [-0.4815, 0.6850]]
    np.testing.assert_allclose(sleep.confint(), profile, rtol=2e-4)
    np.testing.assert_allclose(sleep.confint(parameters="sigma").iloc[0], [22.8983, 28.8580], rtol=1e-4)
    assert sleep.random_effects().loc[308, "Days"] == pytest.approx(9.19897, abs=1e-3)


def test_the_bootstrap_draws_new_groups(sleep):
    limits = sleep.confint(method="bootstrap", resamples=200)
    np.testing.assert_allclose(limits.loc["Days"], [7.4, 13.5], atol=0.7)
    np.testing.assert_allclose(limits.loc["sd(Days | Subject)"], [3.6, 8.3], atol=0.8)


def test_simulations_have_the_marginal_or_the_conditional_spread(sleep):
    assert sleep.simulate(400, seed=0).iloc[9].std() == pytest.approx(65.4, rel=0.1)
    assert sleep.simulate(400, seed=0, random="conditional").iloc[9].std() == pytest.approx(25.6, rel=0.1)


def test_reml_compares_only_the_same_fixed_effects(sleep):
    slope, intercepts = sleep.update(". ~ . - Days"), sleep.update(". ~ Days + (1 | Subject)")
    assert dv.anova(slope, sleep)["statistic"].iloc[1] == pytest.approx(23.53654, rel=1e-5)
    assert "refitted" in str(dv.compare(slope, sleep))
    assert dv.anova(slope, sleep, test="F")["statistic"].iloc[1] == pytest.approx(sleep.statistic["Days"] ** 2)
    _, test = dv.anova(intercepts, sleep).to_dict("records")
    assert test["statistic"] == pytest.approx(2 * (sleep.loglik - intercepts.loglik))
    assert test["pvalue"] == pytest.approx(stats.chi2.sf(test["statistic"], [1, 2]).mean())
    with pytest.raises(dv.ComparisonError, match="random effect or a correlation"):
        dv.anova(sleep.update(". ~ 1 + (Days | Subject)"), sleep.update(". ~ poly(Days, 3) + (1 | Subject)"))


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_nested_crossed_and_weighted_against_dense_formulas(method):
    rng, n = np.random.default_rng(1), 220
    data = pd.DataFrame({"x": rng.normal(size=n), "pupil": rng.integers(30, size=n), "item": rng.integers(12, size=n)})
    data = data.assign(school=data["pupil"] // 5, w=rng.uniform(0.5, 2, n))
    data["y"] = np.sin(data["pupil"]) + data["x"] * np.cos(data["item"]) + data["school"] % 3 + data["item"] % 2
    data["y"] += rng.normal(size=n) / np.sqrt(data["w"])
    fit = dv.glm("y ~ x + (1 | pupil) + (1 | school) + (x | item)", data, weights="w", method=method)
    # Cells that were not seen, a pupil in another school, and new levels.
    new = pd.DataFrame({"x": [1, -2, 0.5, 1], "pupil": [3, 3, 99, 99], "item": [0, 5, 2, 99], "school": [0, 4, 1, 99]})
    both, c = pd.concat([data, new]), fit.components
    X = np.column_stack([np.ones(len(both)), both["x"]])
    same = {name: both[name].to_numpy() == both[name].to_numpy()[:, None] for name in ("pupil", "school", "item")}
    sds, r = c[["sd(Intercept | item)", "sd(x | item)"]].to_numpy(), c["cor(Intercept, x | item)"]
    G = sum(c[f"sd(Intercept | {g})"] ** 2 * same[g] for g in ("pupil", "school"))
    G += X @ (np.outer(sds, sds) * [[1, r], [r, 1]]) @ X.T * same["item"]
    inverse = np.linalg.inv(V := G[:n, :n] + np.diag(fit.dispersion / data["w"]))
    covariance = np.linalg.inv(X[:n].T @ inverse @ X[:n])
    beta = covariance @ X[:n].T @ inverse @ data["y"]
    loglik = stats.multivariate_normal(X[:n] @ beta, V).logpdf(data["y"])
    assert fit.loglik == pytest.approx(loglik + (method == "reml") * np.linalg.slogdet(2 * np.pi * covariance)[1] / 2)
    np.testing.assert_allclose(fit.coef, beta)
    np.testing.assert_allclose(fit.vcov, covariance, atol=1e-9)
    gain = G[n:, :n] @ inverse
    gap = X[n:] - gain @ X[:n]
    found = fit.intervals(new)
    np.testing.assert_allclose(found["estimate"], X[n:] @ beta + gain @ (data["y"] - X[:n] @ beta))
    np.testing.assert_allclose(found["se"] ** 2, np.diag(G[n:, n:] - gain @ G[:n, n:] + gap @ covariance @ gap.T))


def test_a_balanced_split_plot_has_its_classical_tests():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"plot": np.repeat(np.arange(12), 4), "b": np.tile(list("wxyz"), 12)})
    data = data.assign(a=data["plot"].map(lambda j: "pqr"[j % 3]), y=3 * np.sin(data["plot"]) + rng.normal(size=48))
    fit = dv.glm("y ~ a * b + (1 | plot)", data)
    whole = dv.glm("y ~ a", data.groupby(["plot", "a"], as_index=False)["y"].mean())
    np.testing.assert_allclose(fit.anova(3)["df_residual"], [9, 27, 27], rtol=1e-3)
    assert fit.anova().loc["a", "pvalue"] == pytest.approx(whole.anova().loc["a", "pvalue"], rel=1e-3)
    np.testing.assert_allclose(fit.contrasts("a").drop(columns="df"), whole.contrasts("a"), rtol=1e-3)
    np.testing.assert_allclose(fit.means("a").drop(columns="df"), whole.means("a"), rtol=1e-3)


def test_a_variance_ten_billion_times_the_residual_one():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(12), 4)
    data = pd.DataFrame({"g": g, "y": 1e6 + 1e3 * rng.normal(size=12)[g] + 0.01 * rng.normal(size=48)})
    fit = dv.glm("y ~ (1 | g)", data)
    assert fit.dispersion == pytest.approx(data.groupby("g")["y"].var().mean(), rel=1e-3)
    assert fit.components.iloc[0] == pytest.approx(data.groupby("g")["y"].mean().std(), rel=1e-3)
    assert fit.table()["df"].iloc[0] == pytest.approx(11, rel=5e-3)


@pytest.mark.parametrize("seed", range(25))
def test_very_unequal_groups_get_the_highest_peak(seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.integers(30, 60, 2), rng.integers(1, 3, 4))
    g = np.repeat(np.arange(6), sizes)
    y = (rng.normal(size=6) * np.where(sizes > 9, 0.05, 1.6))[g] + rng.normal(size=len(g))
    means, within = np.bincount(g, y) / sizes, ((y - (np.bincount(g, y) / sizes)[g]) ** 2).sum()
    weights = sizes / (1 + sizes * np.append(0, np.geomspace(1e-4, 100, 600))[:, None])
    squares = within + (weights * (means - (weights @ means / weights.sum(axis=1))[:, None]) ** 2).sum(axis=1)
    heights = np.log(weights / sizes).sum(axis=1) / 2 - len(y) * (np.log(2 * np.pi * squares / len(y)) + 1) / 2
    assert dv.glm("y ~ (1 | g)", {"y": y, "g": g}, method="ml").loglik == pytest.approx(heights.max(), abs=1e-3)
