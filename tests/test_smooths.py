"""Smooth terms against their definitions, and in every family."""

import numpy as np
import pandas as pd
import pytest
from catalogue import every_family
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.interpolate import make_smoothing_spline

import deviance as dv
from deviance.estimation import smoothing
from deviance.optimize.objective import Order


def curves(n=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(size=n), "z": rng.uniform(size=n), "g": rng.choice(list("abc"), n)})
    eta = np.sin(6 * data.x) + data.z
    return data.assign(y=rng.normal(eta, 0.3), count=rng.poisson(np.exp(eta)), noise=rng.normal(0, 0.3, n))


@pytest.mark.parametrize("basis", ["cr", "tp"])
def test_with_a_knot_at_each_value_it_is_the_smoothing_spline(basis):
    data = curves(25).sort_values("x")
    fitted = dv.glm(f'y ~ s(x, k = 25, bs = "{basis}")', data).fitted

    def gap(log_strength):
        return np.abs(make_smoothing_spline(data.x, data.y, lam=np.exp(log_strength))(data.x) - fitted).max()

    assert optimize.minimize_scalar(gap, bounds=(-14, 0), options={"xatol": 1e-9}).fun < 1e-5


def test_a_random_effect_is_that_of_the_linear_mixed_model():
    sleep = dv.datasets.load("sleepstudy")
    smooth = dv.glm('Reaction ~ Days + s(factor(Subject), bs = "re")', sleep)
    mixed = dv.glm("Reaction ~ Days + (1 | Subject)", sleep)
    assert_allclose(smooth.se, mixed.se, rtol=1e-4)
    assert_allclose(smooth.fitted, mixed.fitted, rtol=1e-5)
    new = {"Days": [3], "Subject": [999]}
    assert_allclose(smooth.predict(new), mixed.predict(new), rtol=1e-6)


def test_a_line_comes_out_as_one():
    data = curves(40)
    data = pd.concat([data.assign(y=2 * data.x + sign * data.noise) for sign in (1, -1)])
    fit, line = dv.glm("y ~ s(x)", data), dv.glm("y ~ x", data)
    assert_allclose(fit.smooths.iloc[0], [1, line.statistic["x"] ** 2, line.pvalues["x"]], rtol=1e-4)
    assert_allclose(fit.intervals({"x": [-1, 0.5]}), line.intervals({"x": [-1, 0.5]}), rtol=1e-4)
    assert fit.aic == pytest.approx(line.aic, abs=1e-3)
    assert "rises with x in a straight line" in fit.describe().results


@every_family
def test_every_family(case, tmp_path, monkeypatch):
    data, searches, climbed = case.data(200, seed=2), [], smoothing._climbed
    monkeypatch.setattr(smoothing, "_climbed", lambda *start: searches.append(start) or climbed(*start))
    fit = case.fit(data, 's(x, k = 5) + g + s(z, k = 4, bs = "cr")')
    criterion, x = searches[0]
    direction = 1e-3 * np.cos(np.arange(len(x)))
    above, below, centre = (criterion.at(x + sign * direction, Order.CURVATURE) for sign in (1, -1, 0))
    assert (above.value - below.value) / 2 == pytest.approx(centre.gradient @ direction, rel=1e-3, abs=1e-8)
    assert fit.smooths["edf"].between(0.999, 4).all()
    assert "s(x)" in fit.describe().results
    assert list(fit.anova().index[-len(fit.smooths) :]) == list(fit.smooths.index)
    assert np.isfinite(fit.confint().loc[fit.coef.index]).all(axis=None)
    fit.save(tmp_path / "model.json")
    loaded = dv.load(tmp_path / "model.json")
    assert loaded.smooths.equals(fit.smooths)
    assert loaded.intervals(data[:3]).equals(fit.intervals(data[:3]))
    assert loaded.n_params == fit.n_params


@pytest.mark.parametrize("term", ["s(x)", 's(x, bs = "ps")', "te(x, z)", "s(x) + ti(x, z)", "g + s(x, by = g)"])
def test_order_units_frequencies_and_dropped_rows_do_not_matter(term):
    data = curves(120).assign(times=lambda d: 1 + (d.g == "a"))
    fit = dv.glm(f"count ~ {term}", data.loc[data.index.repeat(data.times)], "poisson")
    moved = data.assign(x=1e9 + 1e6 * data.x, z=data.z / 1000)[::-1]
    moved = pd.concat([moved, moved[:5].assign(x=0.0, count=np.nan)])
    other = fit.update(data=moved, frequencies="times")
    assert_allclose(other.smooths["edf"], fit.smooths["edf"], atol=2e-3)
    assert_allclose(other.fitted[::-1], fit.predict(data), rtol=1e-3)


def test_partial_terms_add_up_and_cycles_wrap():
    data = curves()
    fit = dv.glm('y ~ s(x, bs = "cc", period = c(0, 1)) + s(z, by = g)', data)
    parts = [fit.partial(name)["estimate"] for name in fit.smooths.index]
    assert_allclose(sum(parts) + fit.coef["Intercept"], fit.fitted)
    assert parts[0].mean() == pytest.approx(0, abs=1e-12)
    assert_allclose(fit.partial("s(z):gb", data[["z", "g"]]), fit.partial("s(z):gb"), atol=1e-12)
    assert_allclose(fit.partial("s(x)", {"x": [0.2, 0]}), fit.partial("s(x)", {"x": [3.2, 1]}))
    assert fit.predict({"x": [0], "z": [0], "g": ["new"]}, unknown="missing").isna().all()
    with pytest.raises(dv.DataError, match="'new'"):
        fit.predict({"x": [0], "z": [0], "g": ["new"]})


def test_a_pilot_leads_to_the_same_fit(monkeypatch):
    data = curves(2000)
    fit = dv.glm("count ~ s(x) + s(z)", data, "negative_binomial")
    monkeypatch.setattr(smoothing, "_PILOT_FROM_ROWS", 1000)
    assert_allclose(fit.update().fitted, fit.fitted, rtol=1e-3)


def test_a_level_of_zeros_is_at_its_limit():
    data = curves().assign(count=lambda d: d["count"] * (d.g != "c"))
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("count ~ g + s(x)", data, "poisson")
    assert fit.coef["g[c]"] == -np.inf
    assert_allclose(fit.fitted[data.g != "c"], fit.update(data=data[data.g != "c"]).fitted, rtol=0.02)
    with pytest.warns(dv.SeparationWarning, match=r"s\(x\)"):
        assert dv.glm("I(x > 0.5) ~ s(x)", data, "binomial").smooths["pvalue"].isna().all()


@pytest.mark.parametrize(
    ("formula", "check", "remedy"),
    [
        ("I(sin(40 * x) + noise / 2 + 3 * sin(12 * x)) ~ s(x)", "mean_structure", "s(x, k = 30)"),
        ("I(y + 8 * x * z) ~ s(x) + s(z)", "mean_structure", "ti(x, z)"),
        ("I(y + 2 * x * (g == 'a')) ~ s(x) + z + g", "mean_structure", "s(x, by = g)"),
        ("I(sin(6 * x) + noise * exp(2 * sin(3 * x))) ~ s(x)", "dispersion", "~ s(x)"),
        ("y ~ s(x) + s(I(exp(x) + noise / 30)) + z", "collinearity", "- s("),
    ],
)
def test_checks_and_their_remedies(formula, check, remedy):
    fit = dv.glm(formula, curves(500))
    found = fit.check().table.loc[check, "remedy"]
    assert remedy in found
    assert check not in eval(found).check().flags


def test_words_plots_and_the_report(tmp_path):
    fit = dv.glm("y ~ s(x) + te(z, noise)", curves())
    assert "rises until x is about 0.2" in fit.describe().results
    assert fit.plot_effects("s(x)").axes[0].get_ylabel() == "s(x)"
    assert fit.plot_effects("te(z, noise)").axes[0].get_ylabel() == "noise"
    assert "te(z,noise)" in fit.report(tmp_path / "report.html").read_text()
    assert fit.slopes("x", at={"x": 0.5})["estimate"].iloc[0] == pytest.approx(6 * np.cos(3), rel=0.2)
    for question in (lambda: fit.confint(method="profile"), lambda: fit.anova(test="lrt"), lambda: dv.stepwise(fit)):
        with pytest.raises(dv.NotDefinedError, match="with smooths"):
            question()


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ("s(g)", {}, "g is a factor"),
        ("s(I(0 * x))", {}, "same value in every row"),
        ("s(round(4 * x), k = 8)", {}, "only 5 different values"),
        ('s(x, bs = "gp")', {}, "The basis of s"),
        ("te(x, z, k = 40)", {}, "1,600 columns"),
        ("s(x, I(2 * x))", {}, "on one line"),
        ("s(x):g", {}, "a term by itself"),
        ("s(x) + s(x, k = 5)", {}, "twice"),
        ("s(x) + (1 | g)", {}, 'bs = "re"'),
        ("s(x)", {"cluster": "g"}, "robust errors"),
    ],
)
def test_refusals(terms, arguments, message):
    with pytest.raises(dv.DevianceError, match=message):
        dv.glm(f"y ~ {terms}", curves(), **arguments)
