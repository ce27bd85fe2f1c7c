"""Particular families against independent answers, and the user's own links and families."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import CASES, assert_same_fit
from scipy import integrate, optimize, special, stats

import deviance as dv
from deviance.families.links import LINKS
from deviance.families.registry import FAMILIES, table_of_families
from deviance.families.special import gamma_excess


def data_for(name):
    return next(case for case in CASES if case.name == name).data()


def test_the_catalogue_and_the_manual_have_every_family():
    assert {case.name for case in CASES} == set(FAMILIES)
    assert table_of_families() in (Path(__file__).parents[1] / "docs/families.md").read_text("utf-8")


def test_a_gaussian_fit_is_least_squares():
    data = data_for("gaussian")
    fit, line = dv.glm("y ~ x", data), stats.linregress(data["x"], data["y"])
    found = (*fit.coef, *fit.se, fit.pvalues["x"], fit.r2["deviance"])
    assert found == pytest.approx(
        (line.intercept, line.slope, line.intercept_stderr, line.stderr, line.pvalue, line.rvalue**2), rel=1e-10
    )


def test_a_two_by_two_table_gives_woolf_s_interval_and_firth_adds_a_half():
    counts = np.array([[12, 5], [7, 20]])
    data = {"yes": counts[:, 0], "no": counts[:, 1], "g": ["a", "b"]}
    row = dv.glm("cbind(yes, no) ~ g", data, "binomial").table(level=0.9, exponentiate=True).loc["g[b]"]
    ratio, reach = 7 * 5 / (20 * 12), stats.norm.ppf(0.95) * np.sqrt((1 / counts).sum())
    assert row[["estimate", "lower", "upper"]].tolist() == pytest.approx(ratio * np.exp([0, -reach, reach]))
    firth = dv.glm("cbind(yes, no) ~ g", data, "binomial", method="firth")
    assert np.exp(firth.coef["g[b]"]) == pytest.approx(7.5 * 5.5 / (20.5 * 12.5))
    rates = dv.glm("y ~ 0 + g", {"y": [0, 0, 3, 4], "g": list("aabb")}, "poisson", method="firth")
    np.testing.assert_allclose(np.exp(rates.coef), [0.5 / 2, 7.5 / 2])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_firth_maximizes_the_penalized_likelihood(link, as_if_large):
    data = data_for("binomial")[:60]
    matrix = np.column_stack([np.ones(60), data["x"], data["g"] == "b", data["g"] == "c"])

    @np.errstate(all="ignore")
    def loss(b):
        mu, slope, _ = LINKS[link].mean(matrix @ b)
        information = matrix.T * (slope**2 / (mu * (1 - mu))) @ matrix
        return -stats.bernoulli.logpmf(data["y"], mu).sum() - np.linalg.slogdet(information)[1] / 2

    fit = dv.glm("y ~ x + g", data, "binomial", link, method="firth")
    np.testing.assert_allclose(
        fit.coef, optimize.minimize(loss, np.zeros(4), bounds=[(-3, 3)] * 4, tol=1e-14).x, atol=1e-5
    )
    as_if_large(block_rows=20, absorb_from=2)
    assert_same_fit(fit.update(), fit)


def test_the_gamma_likelihood_is_maximized_over_the_dispersion():
    y = np.random.default_rng(0).gamma(0.5, size=200)
    assert dv.glm("y ~ 1", {"y": y}, "gamma").loglik == pytest.approx(
        stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0)).sum()
    )


def test_r_squared_by_definition():
    data = data_for("binomial")
    fit, null = dv.glm("y ~ x", data, "binomial"), stats.bernoulli.logpmf(data["y"], data["y"].mean()).sum()
    cox_snell = 1 - np.exp(-2 * (fit.loglik - null) / 300)
    assert fit.r2.tolist() == pytest.approx(
        [1 - fit.loglik / null] * 2 + [cox_snell, cox_snell / (1 - np.exp(null / 150))]
    )


@pytest.mark.parametrize("name", ["negative_binomial", "beta", "weibull", "beta_binomial", "tweedie"])
def test_a_parameter_that_is_given_is_fixed(name):
    case = next(case for case in CASES if case.arguments == {"family": name})
    free = case.fit()
    fixed = case.fit(family=FAMILIES[name](**free.family_params))
    np.testing.assert_allclose(fixed.coef, free.coef, rtol=1e-7)
    assert (fixed.loglik, fixed.n_params) == (pytest.approx(free.loglik), free.n_params - 1)
    assert fixed.family_params_se.isna().all()
    assert (free.family_params_se > 0).all()


@pytest.mark.parametrize(("power", "phi"), [(1.05, 0.5), (1.5, 3), (1.5, 1e-3), (1.9, 0.3), (1.99, 0.1)])
@np.errstate(all="ignore")  # as in the engine
def test_the_tweedie_density_has_mass_one_and_the_right_mean(power, phi):
    family, mu = dv.Tweedie(power=power), 2.0
    log_y = np.log(mu) + min(np.sqrt(phi), 1) * np.linspace(-25, 7, 8001)
    y = np.exp(log_y)
    density = np.exp(family.log_peak(y, phi).value - family.unit_deviance(y, np.log(mu)) / (2 * phi))
    at_zero = np.exp(-(mu ** (2 - power)) / (phi * (2 - power)))
    assert at_zero + integrate.trapezoid(density * y, log_y) == pytest.approx(1, rel=1e-8)
    assert integrate.trapezoid(density * y * y, log_y) == pytest.approx(mu, rel=1e-8)


def test_gamma_excess_is_continuous_where_its_method_changes():
    x = np.linspace(0.01, 40, 1000)
    np.testing.assert_allclose(gamma_excess(x), special.gammaln(x) - x * np.log(x) + x, atol=1e-13)
    np.testing.assert_allclose(gamma_excess(x, 1), special.digamma(x) - np.log(x), rtol=1e-12)
    np.testing.assert_allclose(gamma_excess(np.tile(x, 2), 2), np.tile(special.polygamma(1, x) - 1 / x, 2), rtol=1e-12)


def test_two_categories_are_the_binomial():
    data = data_for("binomial")
    binomial = dv.glm("y ~ x", data, "binomial")
    np.testing.assert_allclose(dv.glm("y ~ x", data, "multinomial").table(), binomial.table(), rtol=1e-6)
    np.testing.assert_allclose(dv.glm("y ~ x", data, "ordinal").coef, [binomial.coef["x"], -binomial.coef["Intercept"]])


def test_an_ordinal_response_keeps_the_order_that_it_is_given():
    data = data_for("ordinal")
    words = data.assign(y=np.array(["low", "medium", "high", "top"])[data["y"]])
    fit = dv.glm('factor(y, levels = c("low", "medium", "high", "top")) ~ x', words, "ordinal")
    assert list(fit.coef.index) == ["x", "low|medium", "medium|high", "high|top"]
    np.testing.assert_allclose(fit.coef, dv.glm("y ~ x", data, "ordinal").coef)
    assert fit.predict_class({"x": [-30, 30, None]}).tolist() == ["low", "top", np.nan]


def test_a_hurdle_is_a_logistic_and_a_truncated_fit():
    data = data_for("negative_binomial")
    fit = dv.glm("y ~ x", data, "negative_binomial", hurdle="~ z")
    cleared, amount = (
        dv.glm("y > 0 ~ z", data, "binomial"),
        dv.glm("y ~ x", data[data["y"] > 0], dv.ZeroTruncated("negative_binomial")),
    )
    np.testing.assert_allclose(fit.table(), pd.concat([amount.table(), cleared.table()]), rtol=1e-6)
    assert fit.loglik == pytest.approx(cleared.loglik + amount.loglik)
    np.testing.assert_allclose(fit.predict(data, part="positive"), cleared.fitted)
    np.testing.assert_allclose(fit.fitted, cleared.fitted * amount.predict(data))


def test_the_parts_and_probabilities_of_a_zero_inflated_fit():
    data = data_for("geometric")
    fit = dv.glm("y ~ x", data, "poisson", zero_inflation="~ z")
    zero, count = (fit.predict(data, part=part) for part in ("zero", "count"))
    np.testing.assert_allclose(fit.fitted, (1 - zero) * count)
    chances = fit.predict_probabilities(data, range(60))
    np.testing.assert_allclose(chances[0], zero + (1 - zero) * np.exp(-count))
    np.testing.assert_allclose(chances @ np.arange(60), fit.fitted)
    assert list(fit.predict_probabilities().columns) == list(range(data["y"].max() + 1))
    with pytest.raises(dv.NotDefinedError, match="'count' and 'zero'"):
        fit.predict(part="theta")


def test_censoring_may_be_coded_one_and_two():
    data = data_for("weibull").assign(event=lambda d: d["z"] > 0)
    assert_same_fit(dv.glm("Surv(y, event + 1) ~ x", data, "weibull"), dv.glm("Surv(y, event) ~ x", data, "weibull"))


REBUILT = {
    "poisson": dv.ExponentialFamily(np.exp, lambda y, phi: -special.gammaln(y + 1), dispersion=1, discrete=True),
    "gamma": dv.ExponentialFamily(
        lambda t: -np.log(-t), lambda y, phi: np.log(y / phi) / phi - np.log(y) - special.gammaln(1 / phi)
    ),
    "gaussian": dv.ExponentialFamily(lambda t: t**2 / 2, lambda y, phi: -(y**2 / phi + np.log(2 * np.pi * phi)) / 2),
    "binomial": dv.ExponentialFamily(lambda t: np.log1p(np.exp(t)), lambda y, phi: 0 * y, dispersion=1, discrete=True),
    "inverse_gaussian": dv.ExponentialFamily(
        lambda t: -np.sqrt(-2 * t), lambda y, phi: -(1 / (y * phi) + np.log(2 * np.pi * phi * y**3)) / 2
    ),
}


@pytest.mark.parametrize("name", REBUILT)
def test_a_family_rebuilt_from_its_cumulant_gives_the_built_in_fit(name):
    data = data_for(name).assign(w=lambda d: 1 + (d["z"] > 0))
    link = "probit" if name == "binomial" else "sqrt"
    assert_same_fit(
        dv.glm("y ~ x + g", data, REBUILT[name], link, weights="w"), dv.glm("y ~ x + g", data, name, link, weights="w")
    )
    mine, built_in = dv.glm("y ~ x + g", data, REBUILT[name]), dv.glm("y ~ x + g", data, name)
    np.testing.assert_allclose(mine.fitted, built_in.fitted, rtol=1e-9)
    np.testing.assert_allclose(mine.pvalues, built_in.pvalues, rtol=1e-5)
    assert mine.aic == pytest.approx(built_in.aic)


def test_a_rebuilt_family_knows_its_support_and_its_limits():
    data = data_for("poisson").assign(y=lambda d: d["y"] * (d["g"] != "c"))
    with pytest.warns(dv.SeparationWarning):
        assert dv.glm("y ~ g", data, REBUILT["poisson"]).coef["g[c]"] == -np.inf
    with pytest.raises(dv.DataError, match="y is 0"):
        dv.glm("y ~ g", data, REBUILT["gamma"])
    assert np.isnan(dv.glm("y ~ x", data, dv.ExponentialFamily(np.exp)).aic)
    with pytest.raises(dv.FormulaError, match="convex"):
        dv.ExponentialFamily(np.sin)
    with pytest.raises(dv.FormulaError, match="Cannot differentiate"):
        dv.ExponentialFamily(np.floor)
    spread = dv.glm("y ~ x", data_for("gamma"), REBUILT["gamma"], "log", dispersion="~ z")
    assert_same_fit(spread, spread.update(family="gamma", link="log"))


@pytest.mark.parametrize(
    ("name", "link", "own"),
    [
        ("poisson", "log", dv.Link(np.log, np.exp)),
        ("poisson", "sqrt", dv.Link(np.sqrt, np.square)),
        ("gamma", "inverse", dv.Link(np.reciprocal, np.reciprocal)),
        ("gaussian", "identity", dv.Link(lambda mu: mu, lambda eta: eta)),
        ("binomial", "probit", dv.Link(special.ndtri, special.ndtr)),
        ("beta", "logit", dv.Link(special.logit, special.expit)),
        ("ordinal", "logit", dv.Link(special.logit, lambda eta: 1 / (1 + np.exp(-eta)))),
    ],
)
def test_a_rebuilt_link_gives_the_built_in_fit(name, link, own):
    assert_same_fit(dv.glm("y ~ x + g", data_for(name), name, own), dv.glm("y ~ x + g", data_for(name), name, link))


def test_a_link_must_match_its_inverse():
    with pytest.raises(dv.FormulaError, match="not the inverse"):
        dv.Link(np.log10, np.exp)


@pytest.mark.parametrize(
    ("formula", "arguments", "phrase"),
    [
        ("y ~ g", {}, 'use family="poisson"'),
        ("2 * x + 1 ~ x", {}, "fits the rows exactly"),
        ("y > 2 ~ g", {}, 'use family="binomial"'),
        ("y + 1 ~ g", {"family": "gamma"}, "a positive coefficient lowers the mean"),
        ("y ~ g", {"family": "poisson"}, "Baseline level: g = a"),
        ("y ~ g", {"family": "poisson", "weights": "z > 0"}, "where the weight is zero"),
        ("y ~ g", {"family": "negative_binomial", "dispersion": "~ z"}, "a positive one means less spread"),
        ("y + 1 ~ g", {"family": "gamma", "dispersion": "~ z"}, "a positive one means more spread"),
    ],
)
def test_the_summary_explains(formula, arguments, phrase):
    assert phrase in " ".join(str(dv.glm(formula, data_for("geometric"), **arguments)).split())


def test_a_family_that_was_chosen_is_not_questioned_and_names_stay_text():
    data = data_for("poisson").replace({"g": {"b": "<b>\x1b[2J"}})
    fit = dv.glm("y ~ g", data, "gaussian")
    assert "family=" not in str(fit)
    assert "\x1b" not in str(fit)
    assert "<b>" not in fit._repr_html_()
