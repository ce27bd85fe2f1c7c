"""Hypotheses, the likelihood and its plots, tests of fit, seeds and bad arguments."""

import io

import numpy as np
import pandas as pd
import pytest
from catalogue import CASES, case_id
from numpy.testing import assert_allclose
from scipy import stats

import deviance as dv
from deviance.data import progress
from deviance.present.plots import style

load = dv.datasets.load
BY_ID = {case_id(case): case for case in CASES}


@pytest.fixture(scope="module")
def fit():
    return dv.glm("low ~ lwt * smoke + factor(race) + I(age >= 30)", load("birthwt"), "binomial")


@pytest.fixture(scope="module")
def femurs():
    return dv.glm("length ~ 1", load("femurs"))


def test_hypotheses_are_read_as_equations(fit):
    joint = fit.anova(test="wald").loc["factor(race)", "statistic"]
    a, b = "factor(race)[2]", "factor(race)[3]"
    for texts in ([f"{a} = {b} = 0"], [a, f"`{b}` == 0"], [f"({a} + {b}) / 2 = 0", f"-{a} * 3 = 0", f"{b} = {a}"]):
        assert fit.test(*texts)[:2] == pytest.approx((joint, 2))
    for name in fit.coef.index:
        assert fit.test(f"{name}=0").pvalue == pytest.approx(fit.pvalues[name])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f: f.test("smok = 0"), "Did you mean 'smoke'"),
        (lambda f: f.test("factor(race)[9] = 0"), "no coefficient 'factor"),
        (lambda f: f.test("lwt * smoke = 0"), "sums of coefficients"),
        (lambda f: f.test("lwt > 0"), "sums of coefficients"),
        (lambda f: f.test("lwt = 0", "lwt = 1"), "contradict"),
        (lambda f: f.test("lwt = lwt"), "says nothing"),
        (lambda f: f.test(), "as text"),
        (lambda f: f.anova(4), "type=4"),
        (lambda f: f.confint(95), "between 0 and 1"),
        (lambda f: f.confint(parameters="sigma"), "no parameter 'sigma'"),
        (lambda f: f.confint(method="bootstrap", resamples=10), "40 or more"),
        (lambda f: f.means("lwt"), "choose its values"),
        (lambda f: f.means("rase"), "Did you mean 'race'"),
        (lambda f: f.means("race", by="race"), "named twice"),
        (lambda f: f.means("race", at={"race": 7}), "'7'"),
        (lambda f: f.means("race", at={"lwt": "heavy"}), "fitted to numbers in lwt, but is given text such as 'heavy'"),
        (lambda f: f.contrasts("race", control=9), "not one of the groups"),
        (lambda f: f.contrasts("race", "scheffe"), "'holm'"),
        (lambda f: f.intervals(kind="prediction", scale="link"), "link scale"),
        (lambda f: f.simulate(0), "1 or more"),
        (lambda f: f.residuals("quantile", seed="a"), "seed"),
        (lambda f: f.surface("lwt", "lwt"), "same parameter"),
        (lambda f: f.loglik_at({"lwt": np.nan}), "finite number"),
        (lambda f: f.loglik_at([1, 2]), "dict"),
    ],
)
def test_bad_arguments_name_their_fault(fit, ask, message):
    with pytest.raises(dv.DevianceError, match=message):
        ask(fit)


def test_means_of_numbers_that_stand_for_groups(fit):
    assert fit.means("factor(race)").equals(fit.means("race"))
    assert list(fit.means("smoke").index) == [0, 1]
    assert list(fit.contrasts("race", control=1).index) == ["2 / 1", "3 / 1"]
    effects = fit.marginal_effects()
    assert list(effects.index) == ["lwt", "smoke", "race[2]", "race[3]"]
    assert "age is left out" in repr(effects)


def test_a_matrix_has_variables_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    y = rng.poisson(np.exp(X[:, 0]))
    fit = dv.glm_arrays(X, y, "poisson")
    assert_allclose(fit.marginal_effects()["estimate"], fit.coef.iloc[1:] * fit.fitted.mean())
    chosen = dv.stepwise(fit, "bic")
    assert_allclose(chosen.intervals(X[:2]), dv.glm("y ~ x0", {"x0": X[:, 0], "y": y}, "poisson").intervals()[:2])


def test_many_factors_do_not_multiply():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice(list("abcde"), (300, 20))).add_prefix("f").assign(y=rng.normal(size=300))
    fit = dv.glm("y ~ .", data)
    expected = fit.coef["Intercept"] + fit.coef.iloc[5:].sum() / 5
    assert fit.means("f0").loc["a", "estimate"] == pytest.approx(expected)


def test_a_marginal_effects_error_is_by_the_delta_method():
    fit = BY_ID["negative_binomial-hurdle"].fit()
    effect, data = fit.marginal_effects("g").loc["g[b]"], BY_ID["negative_binomial-hurdle"].data()
    fitted, rng = fit._fitted, np.random.default_rng(0)
    draws = rng.multivariate_normal(fitted.estimate.beta, fitted.covariance.matrix(), 2000).T[:, :, None]
    x, z = data["x"].to_numpy(), data["z"].to_numpy()
    a, b = (
        fit.family.mean([draws[0] + draws[1] * x + shift, draws[4], draws[5] + draws[6] * z]) for shift in (0, draws[2])
    )
    assert effect["se"] == pytest.approx((b - a).mean(axis=1).std(), rel=0.05)


def test_the_likelihood_of_the_femurs(femurs):
    lengths = load("femurs")["length"].to_numpy()
    assert femurs.loglik_at({"Intercept": 65, "sigma": 2}) == pytest.approx(stats.norm.logpdf(lengths, 65, 2).sum())
    surface = femurs.surface("Intercept", "sigma", points=7)
    assert "63.47 to 68.61" in repr(surface)
    for (mean, sigma), row in surface.table.iterrows():
        assert row["likelihood"] == pytest.approx(stats.norm.pdf(lengths, mean, sigma).prod(), rel=1e-7, abs=0)
    profile = femurs.profile("Intercept", femurs.confint().iloc[0])
    assert_allclose(profile.table["loglik"], profile.cutoff)
    sliced = femurs.profile("Intercept", [60, 70], kind="slice")
    assert_allclose(sliced.table["loglik"], [stats.norm.logpdf(lengths, m, lengths.std()).sum() for m in (60, 70)])
    assert np.isnan(sliced.cutoff)
    assert_allclose(femurs.confint(parameters="sigma") ** 2, femurs.confint(parameters="dispersion"))
    with pytest.raises(dv.FormulaError, match="between 0 and inf"):
        femurs.loglik_at({"sigma": -1})


def test_the_joint_region_of_a_linear_model_is_fishers():
    fit = dv.glm("Volume ~ Girth + Height", load("trees"))
    surface = fit.surface("Girth", "Height", points=7)
    for (girth, height), loglik in surface.table["loglik"].items():
        assert (loglik > surface.cutoff) == (fit.test(f"Girth = {girth}", f"Height = {height}").pvalue > 0.05)


def test_null_and_saturated_likelihoods():
    breaks = load("warpbreaks")
    fit, y = dv.glm("breaks ~ wool", breaks, "poisson"), breaks["breaks"]
    assert fit.null_loglik == pytest.approx(stats.poisson.logpmf(y, y.mean()).sum())
    assert fit.saturated_loglik == pytest.approx(stats.poisson.logpmf(y, y).sum())


def test_tweedies_power_has_a_profile():
    fit = BY_ID["tweedie"].fit(BY_ID["tweedie"].data(100))
    limits = fit.confint(parameters="power").iloc[0]
    for power in limits:
        assert 2 * (fit.loglik - fit.update(family=dv.Tweedie(power)).loglik) == pytest.approx(3.84146, rel=1e-4)
    assert_allclose(fit.confint(method="wald").loc["power"], limits, atol=0.02)


@pytest.mark.parametrize("scale", ["loglik", "likelihood", "negative_loglik"])
def test_plots(scale):
    fit = dv.glm("`a$b$_` ~ `$x^$`", load("trees").rename(columns={"Volume": "a$b$_", "Girth": "$x^$"}))
    profile, surface = fit.profile("$x^$", points=9), fit.surface("$x^$", "sigma", points=9)
    with style.off_screen():
        figures = [profile.plot(scale), surface.plot(scale), surface.plot(scale, "3d")]
    for figure in figures:
        figure.savefig(io.BytesIO(), dpi=20)
    heights = figures[0].axes[0].lines[0].get_ydata()
    assert np.argmax(heights * (-1 if scale == "negative_loglik" else 1)) == 4
    assert "95% joint confidence region" in [text.get_text() for text in figures[1].axes[0].get_legend().get_texts()]


def test_a_test_of_fit_has_a_pvalue_only_where_it_holds(fit, femurs):
    rng = np.random.default_rng(0)

    def pvalues(mean, n):
        return dv.glm("y ~ 1", {"y": rng.poisson(mean, n)}, "poisson").goodness_of_fit()["pvalue"]

    assert pvalues(20, 50).notna().all()
    assert pvalues(2, 50).isna().all()
    assert pvalues(6, 20_000).notna().to_dict() == {"pearson": True, "deviance": False}
    assert "far from normal" in repr(fit.goodness_of_fit())
    assert "same residuals" in repr(femurs.goodness_of_fit())


def test_seeds(fit):
    assert fit.simulate(3, seed=1).equals(fit.simulate(3, seed=1))
    assert not fit.simulate(3).equals(fit.simulate(3))
    assert fit.residuals("quantile").equals(fit.residuals("quantile"))
    assert not fit.residuals("quantile").equals(fit.residuals("quantile", seed=1))


def test_a_seed_does_not_repeat_the_users_own_numbers():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    fit = dv.glm("y ~ x", {"x": x, "y": rng.random(2000) < 0.5}, "binomial")
    for drawn in (fit.residuals("quantile"), fit.simulate(seed=0)[0]):
        assert abs(np.corrcoef(x, drawn)[0, 1]) < 0.07


def test_the_bootstrap_draws_clusters():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"school": np.arange(400) // 10, "y": rng.normal(size=40).repeat(10)})
    for cluster in (None, "school"):
        fit = dv.glm("y ~ 1", data, cluster=cluster)
        found = fit.confint(0.8, "bootstrap", resamples=300)
        assert_allclose(found, fit.confint(0.8, "wald"), atol=0.3 * fit.se.iloc[0])


def test_the_bootstrap_warns_of_a_rare_level():
    fit = dv.glm("y ~ g", {"g": ["a"] + ["b"] * 15 + ["c"] * 15, "y": [50, *np.sin(np.arange(30))]})
    with pytest.warns(dv.DevianceWarning, match="rare level"):
        limits = fit.confint(method="bootstrap", resamples=60)
    assert_allclose(limits.loc["Intercept"], 50)


@pytest.mark.parametrize("name", ["gamma", "inverse_gaussian", "weibull", "beta", "tweedie-given"])
def test_prediction_intervals_cover(name):
    case, inside = BY_ID[name], []
    for seed in range(30):
        data = case.data(160, seed)
        new, limits = data.iloc[60:], case.fit(data.iloc[:60]).intervals(data.iloc[60:], "prediction", 0.8)
        inside.append([new["y"] <= limits["upper"], new["y"] >= limits["lower"]])
    below, above = np.mean(inside, axis=(0, 2))
    assert below == pytest.approx(0.9, abs=0.035)
    assert above > 0.865  # Tweedie's lower limit is mostly its mass at zero


def test_a_long_run_shows_a_bar(monkeypatch, capsys, fit):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    fit.anova()
    assert not capsys.readouterr().err
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit.anova()
    assert "Testing terms" in capsys.readouterr().err
