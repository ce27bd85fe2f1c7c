"""Inference under separation, boundaries, aliasing, Firth's penalty, bad scales and large designs."""

import numpy as np
import pandas as pd
import pytest
from catalogue import CASES, case_id
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import deviance as dv

load = dv.datasets.load
CUTOFF = stats.chi2.ppf(0.95, 1)
BY_ID = {case_id(case): case for case in CASES}


def test_a_separated_coefficient_has_one_finite_limit():
    data = load("endometrial")
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("HG ~ NV + PI + EH", data, "binomial")
    limits = fit.confint()
    assert limits.loc["NV", "upper"] == np.inf
    held = dv.glm("HG ~ PI + EH", data, "binomial", offset=limits.loc["NV", "lower"] * data["NV"])
    assert held.deviance - fit.deviance == pytest.approx(CUTOFF)
    assert np.isfinite(limits.drop("NV")).all(axis=None)
    assert fit.anova().loc["NV", "pvalue"] < 0.01
    assert "estimate is infinite" in repr(fit.anova(test="wald"))
    assert fit.profile("NV", points=5).table["loglik"].is_monotonic_increasing
    with pytest.raises(dv.NotDefinedError, match="no finite estimate of NV"):
        fit.test("NV = 0")


def test_firth_profiles_and_tests_keep_the_whole_models_penalty():
    data = load("endometrial")
    fit = dv.glm("HG ~ NV + PI + EH", data, "binomial", method="firth")
    X, y = np.column_stack([np.ones(len(data)), data[["NV", "PI", "EH"]]]), data["HG"].to_numpy()

    def penalized(beta):
        p = special.expit(X @ beta)
        return stats.bernoulli.logpmf(y, p).sum() + np.linalg.slogdet(X.T * (p * (1 - p)) @ X)[1] / 2

    def ratio(value):
        best = optimize.minimize(
            lambda b: -penalized(np.insert(b, 1, value)), fit.coef.drop("NV"), method="Nelder-Mead"
        )
        return 2 * (penalized(fit.coef.to_numpy()) + best.fun)

    assert_allclose([ratio(limit) for limit in fit.confint().loc["NV"]], CUTOFF, rtol=1e-5)
    assert fit.anova().loc["NV", "statistic"] == pytest.approx(ratio(0), rel=1e-5)
    assert dv.anova(fit.update(". ~ . - NV"), fit)["statistic"].iloc[1] == pytest.approx(ratio(0), rel=1e-5)
    assert fit.profile("NV", points=3).maximum == pytest.approx(penalized(fit.coef.to_numpy()))
    assert fit.loglik_at(0 * fit.coef) == pytest.approx(len(y) * np.log(0.5))
    with pytest.raises(dv.NotDefinedError, match='method="ml"'):
        dv.stepwise(fit)


def test_theta_on_its_boundary():
    data = pd.DataFrame({"x": np.linspace(0, 1, 60), "y": np.tile([2, 3, 4, 3, 1, 5], 10)})
    fit = dv.glm("y ~ x", data, "negative_binomial")
    lower, upper = fit.confint().loc["theta"]
    assert upper == np.inf
    assert 2 * (fit.loglik - fit.update(family=dv.NegativeBinomial(lower)).loglik) == pytest.approx(CUTOFF, rel=1e-5)
    poisson = fit.update(family="poisson")
    assert dv.anova(poisson, fit)["pvalue"].iloc[1] == 1
    for answer in (lambda f: f.intervals(), lambda f: f.anova(test="score"), lambda f: f.leverage):
        assert_allclose(answer(fit), answer(poisson), rtol=1e-5, atol=1e-12)


def test_a_finite_theta_can_have_no_upper_limit():
    fit = dv.glm("y ~ 1", {"y": [0, 1, 2, 2, 3, 3, 4, 5, 6, 7]}, "negative_binomial")
    assert np.isfinite(fit.family_params["theta"])
    assert fit.confint().loc["theta", "upper"] == np.inf


def test_a_profile_ends_at_the_edge_of_the_valid_means():
    fit = dv.glm("y ~ x", {"x": [0, 0, 1, 2, 3, 4], "y": [0, 0, 3, 4, 5, 9]}, "poisson", "identity")
    lower, upper = fit.confint().loc["Intercept"]
    assert lower == pytest.approx(0, abs=1e-6)
    assert 2 * (fit.loglik - fit.loglik_at({"Intercept": upper}, "profile")) == pytest.approx(CUTOFF, rel=1e-5)
    assert fit.loglik_at({"Intercept": -1}) == -np.inf


def test_aliased_columns():
    data = BY_ID["poisson"].data().assign(twice=lambda t: 2 * t["x"])
    fit, plain = dv.glm("y ~ x + twice + g", data, "poisson"), dv.glm("y ~ x + g", data, "poisson")
    assert_allclose(fit.confint().drop("twice"), plain.confint(), rtol=1e-6)
    assert fit.confint().loc["twice"].isna().all()
    for test in ("lrt", "wald", "score"):
        assert list(fit.anova(2, test)["df"]) == [0, 0, 2]
        assert_allclose(fit.anova(1, test).drop("twice"), plain.anova(1, test), rtol=1e-6)
    table = dv.all_subsets(fit)
    assert_allclose(table.loc["twice + g"], table.loc["x + g"], atol=1e-6)
    assert dv.stepwise(fit).aliased == []
    assert fit.vif().loc["twice", "gvif"] == np.inf
    assert fit.marginal_effects()["estimate"].isna().tolist() == [True, True, False, False]


def test_an_empty_cell_has_no_mean():
    fit = dv.glm("breaks ~ wool * tension", load("warpbreaks").query("wool == 'A' or tension != 'H'"), "poisson")
    with pytest.warns(dv.DevianceWarning, match="cannot determine"):
        assert fit.means("tension")["estimate"].isna().tolist() == [False, False, True]
    assert list(fit.anova()["df"]) == [1, 2, 1]


@pytest.mark.parametrize("name", ["binomial", "gamma", "ordinal", "beta", "poisson-hurdle"])
def test_units_and_origins_change_nothing(name):
    case = BY_ID[name]
    data = case.data()
    fit, far = case.fit(data), case.fit(data.assign(x=1e12 + 1e6 * data["x"]))
    assert_allclose(1e6 * far.confint(parameters="x"), fit.confint(parameters="x"), rtol=1e-5)
    assert_allclose(1e6 * far.update(cov="HC3").se["x"], fit.update(cov="HC3").se["x"], rtol=1e-5)
    for answer in (lambda f: f.anova(), lambda f: f.anova(test="score"), lambda f: f.leverage, lambda f: f.means("g")):
        assert_allclose(answer(far), answer(fit), rtol=1e-5)


@pytest.mark.parametrize("origin", [2e3, 1e5, 1e9])
def test_an_intercept_far_from_the_data_has_finite_limits(origin):
    data = BY_ID["binomial"].data()
    limits = dv.glm("y ~ x", data.assign(x=data["x"] + origin), "binomial").confint()
    assert_allclose(limits.loc["Intercept"], -origin * limits.loc["x"].iloc[::-1], rtol=0.02 if origin < 1e4 else 1e-3)


def test_many_trials_keep_their_digits():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30), "z": rng.normal(size=30), "n": 10**6})
    data["y"] = rng.binomial(data["n"], special.expit(data["x"] / 3 - 11))
    fit = dv.glm("cbind(y, n - y) ~ x + z", data, "binomial")
    changes = [fit.update(f". ~ . - {term}").deviance - fit.deviance for term in "xz"]
    assert_allclose(fit.anova()["statistic"], changes, rtol=1e-7, atol=1e-8)


def test_huge_counts_keep_their_digits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    fit = dv.glm("y ~ x + z", {"x": x, "z": rng.normal(size=50), "y": rng.poisson(np.exp(26 + x))}, "poisson")
    assert_allclose((fit.confint() - fit.confint(method="wald")).div(fit.se, axis=0), 0, atol=1e-4)
    assert fit.anova().loc["z", "statistic"] == pytest.approx(fit.statistic["z"] ** 2, rel=1e-4)
    assert np.isfinite(fit.intervals(kind="prediction")).all(axis=None)


@pytest.mark.parametrize("name", ["poisson", "negative_binomial", "multinomial"])
def test_large_designs_give_the_same_answers(name, as_if_large):
    case = BY_ID[name]
    data = case.data(400).assign(site=[f"s{i % 7}" for i in range(400)], school=np.arange(400) // 10)

    def answers():
        fit = case.fit(data, "x + g + site")
        return [
            *(fit.confint(parameters=list(fit.coef.index[[1, -1]])), fit.anova(), fit.anova(test="wald"), fit.vif()),
            *(fit.leverage, fit.cooks_distance, fit.update(cov="HC2").vcov, fit.update(cluster="school").vcov),
            *(fit.intervals(), fit.contrasts("site", "holm"), fit.marginal_effects(["x", "g"])),
            case.fit(data, "x + g * site").anova(3),
        ]

    expected = answers()
    as_if_large(block_rows=200, absorb_from=5)
    for found, wanted in zip(answers(), expected, strict=True):
        assert_allclose(found, wanted, rtol=2e-5, atol=1e-8)


def test_a_factor_of_many_levels_has_a_wald_test():
    rng = np.random.default_rng(0)
    fit = dv.glm("y ~ factor(site)", {"site": np.arange(1000) % 320, "y": rng.normal(size=1000)})
    assert_allclose(fit.anova(test="wald"), fit.anova(test="F"))


def test_the_guide_for_long_tables_is_as_exact():
    data = BY_ID["binomial"].data(30_000)
    fit = dv.glm("y ~ x + z + g", data, "binomial")
    for term in ("x", "z"):
        change = fit.update(f". ~ . - {term}").deviance - fit.deviance
        assert fit.anova().loc[term, "statistic"] == pytest.approx(change, rel=1e-7, abs=1e-8)
    held = fit.update(". ~ . - x", offset=fit.confint().loc["x", "lower"] * data["x"])
    assert held.deviance - fit.deviance == pytest.approx(CUTOFF, rel=1e-6)


def test_robust_fits_default_to_wald():
    fit = dv.glm("art ~ fem + ment", load("biochemists"), "poisson", cov="HC1")
    assert fit.confint().equals(fit.confint(method="wald"))
    assert_allclose(fit.anova()["pvalue"], fit.pvalues.iloc[1:])
    assert dv.anova(fit.update("art ~ fem"), fit)["pvalue"].iloc[1] == pytest.approx(fit.pvalues["ment"])
    assert "robust (HC1)" in str(fit)
    assert "Wald chi-squared" in str(fit)
    with pytest.warns(dv.DevianceWarning, match="ignore cov="):
        fit.anova(test="lrt")
    with pytest.raises(dv.FormulaError, match="HC3"):
        fit.update(cov="HC3", cluster="kid5")


def test_two_clusters_cannot_test_two_coefficients():
    fit = dv.glm("breaks ~ tension", load("warpbreaks"), "poisson", cluster="wool")
    assert np.isnan(fit.anova().loc["tension", "pvalue"])
    assert "only 2 clusters" in str(fit.update(cov="HC0"))


def test_the_summary_notices_hauck_donner_and_only_then():
    y = np.arange(30) > 14
    y[[14, 15]] = y[[15, 14]]
    assert "Hauck-Donner" in str(dv.glm("y ~ x", {"x": np.arange(30), "y": y}, "binomial"))
    assert "Hauck-Donner" not in str(dv.glm("low ~ age + lwt + ht + ptl", load("birthwt"), "binomial"))


def test_a_saturated_fit_has_no_tests_or_intervals():
    fit = dv.glm("y ~ x", {"x": [1, 2], "y": [3.0, 5.5]})
    assert fit.confint().isna().all(axis=None)
    assert fit.anova()["pvalue"].isna().all()
    assert fit.intervals(kind="prediction")["upper"].isna().all()
    with pytest.raises(dv.NotDefinedError, match="as many coefficients"):
        fit.simulate()


def test_an_outlier_keeps_its_quantile_residual():
    fit = dv.glm("y ~ 1", {"y": [*np.sin(np.arange(500)), 12]})
    assert_allclose(fit.residuals("quantile"), fit.residuals() / fit.dispersion**0.5, atol=1e-6)
