"""Answers from SciPy's classical tests, and from R with car, emmeans, sandwich, ordinal, betareg, pscl and MuMIn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import deviance as dv
from deviance.inference.effects.multiplicity import tukey_pvalue

load = dv.datasets.load


def close(ours, theirs, rtol=2e-6):
    assert_allclose(np.ravel(ours), theirs, rtol=rtol)


def test_t_tests():
    femurs, breaks = load("femurs"), load("warpbreaks")
    one = stats.ttest_1samp(femurs["length"], 65)
    fit = dv.glm("length ~ 1", femurs)
    close(fit.confint(), one.confidence_interval(), 1e-12)
    close(fit.test("Intercept = 65").pvalue, one.pvalue, 1e-12)
    two = stats.ttest_ind(*(group for _, group in breaks.groupby("wool")["breaks"]))
    fit = dv.glm("breaks ~ wool", breaks)
    close(fit.anova().iloc[:, :3], [1, two.statistic**2, two.pvalue], 1e-10)
    close(fit.contrasts("wool")[["lower", "upper"]], two.confidence_interval(), 1e-10)


def test_analysis_of_variance_and_tukey():
    breaks = load("warpbreaks")
    groups = [group for _, group in breaks.groupby("tension")["breaks"]]
    fit, classic, tukey = dv.glm("breaks ~ tension", breaks), stats.f_oneway(*groups), stats.tukey_hsd(*groups)
    for test in (None, "wald"):
        squares = sum(len(group) * (group.mean() - breaks["breaks"].mean()) ** 2 for group in groups)
        close(fit.anova(test=test), [2, *classic, squares, fit.r2["deviance"]], 1e-10)
    assert f"F = {classic.statistic:.3f} on 2 and 51 df, p = {classic.pvalue:.4f}" in str(fit)
    pairs, upper = fit.contrasts("tension"), np.triu_indices(3, 1)
    assert list(pairs.index) == ["L - M", "L - H", "M - H"]
    close(pairs["pvalue"], tukey.pvalue[upper])
    close(pairs["lower"], tukey.confidence_interval().low[upper])


def test_analysis_of_covariance():
    births = load("birthwt")
    full = np.column_stack([births["lwt"], pd.get_dummies(births["race"])]).astype(float)
    smaller = np.column_stack([births["lwt"], np.ones(len(births))])
    within, total = (np.linalg.lstsq(X, births["bwt"])[1][0] for X in (full, smaller))
    found = dv.glm("bwt ~ lwt + factor(race)", births).anova().loc["factor(race)", "statistic"]
    close(found, (total - within) / 2 / (within / 185), 1e-10)


@pytest.mark.parametrize(("groups", "df"), [(3, 1), (3, 4), (6, 30), (40, 5000), (5, np.inf), (200, 10)])
def test_studentized_range(groups, df):
    for t in (0.5, 2.5, 4.5):
        close(tukey_pvalue(t, groups, df), stats.studentized_range.sf(t * 2**0.5, groups, df), 1e-5)


def test_range_of_two_is_students_t_far_into_the_tail():
    for t, df in [(12, np.inf), (50, 7), (9, 300)]:
        close(tukey_pvalue(t, 2, df), 2 * stats.t.sf(t, df), 1e-8)


def test_ordinal_profile():
    fit = dv.glm("factor(rating) ~ temp + contact", load("wine"), "ordinal")
    close(fit.confint().iloc[:2], [1.509763, 3.595225, 0.6157925, 2.492404], 1e-4)  # clm interpolates


@pytest.fixture
def births():
    return load("birthwt").astype({"race": "category"})


def test_types_2_and_3_with_interactions(births):
    fit = dv.glm("low ~ race * factor(smoke) + lwt * race", births, "binomial")
    close(fit.anova(2, "wald")["statistic"], [7.802797, 6.909733, 3.222672, 2.454206, 1.493165])
    close(fit.anova(3)["statistic"], [2.218017, 6.028904, 4.705993, 2.537286, 1.63238])
    close(fit.anova(3, "wald")["statistic"], [2.108976, 5.897272, 4.183955, 2.454206, 1.493165])


def test_means_odds_ratios_and_risk_ratios(births):
    fit, where = dv.glm("low ~ race * smoke + lwt * race", births, "binomial"), {"by": "lwt", "at": {"lwt": [100, 150]}}
    means = fit.means("race", **where)
    close(means["estimate"], [0.2075012, 0.490955, 0.50122, 0.1453479, 0.4138982, 0.2058465])
    close(means["se"], [0.07279691, 0.1629689, 0.0920668, 0.04798669, 0.1021799, 0.09615476])
    odds = fit.contrasts("race", "holm", **where)
    close(odds["estimate"], [0.2714792, 0.260557, 0.9597678, 0.2408234, 0.6561154, 2.724466])
    close(odds["pvalue"], [0.1961208, 0.05853563, 0.9562717, 0.03821247, 0.5492688, 0.3318674])
    close(odds["lower"], [0.04114313, 0.06564576, 0.1597889, 0.06130352, 0.1217146, 0.4820656])
    risks = fit.contrasts("race", measure="ratio", **where)
    close(risks["estimate"], [0.4226482, 0.4139923, 0.97952, 0.3511681, 0.7060983, 2.010713])
    close(risks["lower"], [0.1362635, 0.1636503, 0.4025899, 0.1336318, 0.1847726, 0.5828723], 1e-5)


def test_rates_are_per_unit_of_exposure():
    insurance, rates = load("insurance"), np.array([0.2201177, 0.182559, 0.1571197, 0.1299627])
    for exposure in (insurance["Holders"].to_numpy(), "Holders"):
        fit = dv.glm("Claims ~ Group + Age", insurance, "poisson", exposure=exposure)
        close(fit.means("Age")["estimate"], rates)
    assert "per unit of Holders" in repr(fit.means("Age"))
    close(fit.means("Age", at={"Holders": 1000})["estimate"], 1000 * rates)


def test_influence_and_sandwiches_beyond_the_glm(births):
    articles = load("biochemists")
    fit = dv.glm("art ~ fem + ment", articles, "negative_binomial", cov="HC3")
    close(fit.leverage[:3], [0.002108838, 0.002366228, 0.002366228])
    close(fit.cooks_distance[:3], [0.0006653875, 0.000662039, 0.000662039])
    close(fit.se, [0.05808926, 0.06969967, 0.003220015])
    inflated = dv.glm("art ~ fem + ment", articles, "poisson", zero_inflation="~ ment", cov="HC0")
    close(
        inflated.se, [0.06370139, 0.07015036, 0.003697324, 0.2426378, 0.05260171], 2e-3
    )  # pscl's Hessian is numerical
    beta = dv.glm("`yield` ~ temp", load("gasoline"), "beta", cov="HC0")
    close(beta.leverage[:3], [0.1068389, 0.0568565, 0.03269105])
    close(beta.se, [0.414639, 0.001187933])
    close(dv.glm("bwt ~ age + lwt", births, cluster="ftv", cov="HC1").se, [188.3718, 22.38606, 2.27728])


def test_model_averaging(births):
    averaged = dv.average(dv.all_subsets(dv.glm("low ~ lwt + smoke + age", births, "binomial")))
    close(averaged.coef, [0.7731093, -0.01058788, 0.5159565, -0.01884021])
    close(averaged.se, [1.099254, 0.007510219, 0.4049634, 0.03026441])  # adjust.se = FALSE


def test_trees():
    trees = load("trees")
    fit = dv.glm("Volume ~ log(Girth)", trees, "gamma", "log")
    close(fit.residuals("studentized")[:3], [0.2086161, -0.5064604, -1.05159])
    close(dv.anova(fit, fit.update(". ~ poly(log(Girth), 3)"), test="score")["pvalue"].iloc[1], 0.5677641)
    weighted, new = dv.glm("Volume ~ Girth", trees, weights="1 / Height"), {"Girth": [10, 60], "Height": [70, 80]}
    limits = weighted.intervals(new, "prediction", weights="1 / Height")[["lower", "upper"]]
    close(limits, [5.126308, 22.43396, 238.4974, 289.5872])
    with pytest.warns(dv.DevianceWarning, match="weight 1"):
        weighted.intervals(new, "prediction")


def test_cooks_distance_and_studentized_residuals_leave_a_row_out():
    trees = load("trees")
    fit = dv.glm("Volume ~ Girth + Height", trees)
    rest = fit.update(data=trees.iloc[:-1])
    close(fit.cooks_distance.iloc[-1], ((fit.fitted - rest.predict(trees)) ** 2).sum() / (3 * fit.dispersion), 1e-10)
    new = rest.intervals(trees.iloc[-1:], "prediction").iloc[0]
    close(fit.residuals("studentized").iloc[-1], (trees["Volume"].iloc[-1] - new["estimate"]) / new["se"], 1e-10)
