"""Boundaries, limits, refusals and checks of fits with random effects."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit, gammaln

import deviance as dv
from deviance.cli.main import main
from deviance.estimation.mixed import identification
from deviance.model import groupings


def table(groups=30, size=8, seed=0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "e": rng.normal(size=len(g)), "u": rng.random(len(g))})
    data = data.assign(b=rng.normal(size=groups)[g], c=rng.normal(size=groups)[g], t=np.tile(np.arange(size), groups))
    return data.assign(y=data["b"] + data["x"] + data["e"], arm=g % 2, row=np.arange(len(g)))


def remedy_in(fit):
    (note,) = (note for note in fit.summary().notes if note.startswith("Singular"))
    return eval(note.partition("simpler model is ")[2][:-1], {"fit": fit})


def test_the_cattle_as_in_glmmtmb_and_lme4():
    fit = dv.glm("cbind(incidence, size - incidence) ~ period + (1 | herd)", dv.datasets.load("cbpp"), "binomial")
    assert fit.components.iloc[0] == pytest.approx(0.6475, abs=2e-4)
    laplace = fit.update(quadrature=1)
    assert laplace.loglik == pytest.approx(-92.02628, abs=1e-5)
    np.testing.assert_allclose(laplace.confint().loc["period[4]"], [-2.50076, -0.80076], atol=1e-3)
    assert dv.anova(fit.update(". ~ period"), laplace)["pvalue"].iloc[1] == pytest.approx(9.1122e-05, rel=1e-3)
    new = pd.DataFrame({"period": ["1", "2"]})
    np.testing.assert_allclose(laplace.predict(new, random="marginal"), [0.216093, 0.097043], rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_variance_of_zero_is_exact_and_gives_the_ordinary_fit(family):
    data = table().assign(y=lambda d: (d["t"] * 5 + d["g"]) % 8)
    fit, plain = dv.glm("y ~ x + (1 | g)", data, family), dv.glm("y ~ x", data, family)
    assert fit.singular
    assert fit.components.iloc[0] == 0
    assert not fit.random_effects().to_numpy().any()
    np.testing.assert_allclose(fit.table()[["estimate", "se"]], plain.table()[["estimate", "se"]], rtol=1e-3)
    assert fit.confint().iloc[-1, 0] == 0 < fit.confint().iloc[-1, 1] < 1
    assert remedy_in(fit).formula == "y ~ x"


def test_a_correlation_of_one_is_exact():
    data = table().assign(e=lambda d: np.tile([1, -1, -1, 1], 60) * (1 + d["g"] % 3))
    fit = dv.glm("y ~ t + (t | g)", data.assign(y=data["b"] * (2 - data["t"]) + data["e"]))
    assert fit.components["cor(Intercept, t | g)"] == -1
    assert fit.confint().iloc[-1, 0] == -1
    assert remedy_in(fit).formula == "y ~ t + (1 + t || g)"
    assert (
        remedy_in(fit.update(". ~ t + (t || g)", data=data.assign(y=3 * data["b"] + data["e"]))).formula
        == "y ~ t + (1 | g)"
    )


def test_separation_and_infinite_theta_are_as_for_any_fit():
    data = table().assign(y=lambda d: 1 * (d["u"] < expit(d["b"])) * (d["t"] > 1))
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("y ~ x + (t < 2) + (1 | g)", data, "binomial")
    rest = dv.glm("y ~ x + (1 | g)", data[data["t"] > 1], "binomial")
    assert fit.coef.iloc[-1] == -np.inf
    np.testing.assert_allclose([*fit.se[:2], fit.loglik], [*rest.se, rest.loglik], rtol=1e-3)
    assert fit.confint().iloc[2, 0] == -np.inf < fit.confint().iloc[2, 1] < 0
    counts = data.assign(y=np.rint(np.exp(1.5 + data["b"] / 2) + data["e"] / 2).clip(0))
    wide, poisson = (dv.glm("y ~ x + (1 | g)", counts, name) for name in ("negative_binomial", "poisson"))
    assert wide.family_params["theta"] == np.inf
    assert wide.loglik == pytest.approx(poisson.loglik)


def test_binary_pairs_get_quadrature_by_default():
    data = table(300, 2).assign(y=lambda d: d["u"] < expit(d["x"] + 3 * d["b"]))
    fit = dv.glm("y ~ x + (1 | g)", data, "binomial")
    assert fit.loglik == pytest.approx(fit.update(quadrature=200).loglik, abs=1e-3)
    assert abs(fit.loglik - fit.update(quadrature=1).loglik) > 1


def test_spellings_of_terms():
    data = table().assign(h=lambda d: d["t"] // 4, y=lambda d: d["y"] + d["c"] * (d["t"] // 4))
    nested, spelt = (dv.glm(f"y ~ x + {terms}", data) for terms in ("(1 | g/h)", "(1 | g) + (1 | g:h)"))
    pd.testing.assert_series_equal(nested.components, spelt.components)
    assert list(nested.random_effects("h:g").index[:3]) == ["0:0", "0:1", "1:0"]
    apart, two = (dv.glm(f"y ~ x + {terms}", data) for terms in ("(h || g)", "(1 | g) + (0 + h | g)"))
    pd.testing.assert_series_equal(apart.components, two.components)
    assert dv.glm("y ~ . + (1 | g)", data[["y", "x", "g"]]).formula == "y ~ x + (1 | g)"
    assert dv.glm("y ~ x + (1 | g)", data.assign(g=data["g"].mask(data["t"] == 0).astype("string"))).nobs == 210


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x + (1 | site)", {}, "no column 'site'"),
        ("y ~ x + (1 | row)", {}, "each level of row has only one row"),
        ("y > 0 ~ x + (1 | row)", {"family": "binomial"}, "only one row"),
        ("y ~ x + (1 | I(g > -1))", {}, "two groups or more"),
        ("y ~ x + (factor(t) | g)", {}, "no more rows than effects"),
        ("y ~ x + (arm | g)", {}, "changes within the levels of g"),
        ("y ~ x + (1 | g) + (1 | I(2 * g))", {}, "cannot be told apart"),
        ("y ~ x + (1 | g) + (x | g)", {}, r"write \(x \|\| g\)"),
        ("y ~ x + (x + I(2 * x) | g)", {}, "combination of the others"),
        ("y ~ factor(g) + (1 | g)", {}, "either as a fixed or as a random"),
        ("b ~ (1 | g)", {}, "constant within groups"),
        ("b > 0 ~ (1 | g)", {"family": "binomial"}, "infinite"),
        ("y ~ x + 1 | g", {}, "needs its brackets"),
        ("y ~ x * (1 | g)", {}, "part of an interaction"),
        ("y ~ x + (0 | g)", {}, "nothing that varies"),
        ("y ~ x + (x | 1)", {}, "goes after the bar"),
        ("t ~ (1 | g)", {"family": "quasipoisson"}, "no likelihood to integrate"),
        ("t ~ (1 | g)", {"family": "multinomial"}, "multinomial"),
        ("t ~ (1 | g)", {"family": "poisson", "method": "firth"}, "firth"),
        ("t ~ (1 | g)", {"family": "poisson", "method": "reml"}, "and for the linear model"),
        ("t ~ (x | g)", {"family": "poisson", "quadrature": 5}, "single random effect"),
        ("t ~ (1 | g)", {"quadrature": 0}, "number of points"),
        ("y ~ (1 | g)", {"cluster": "g"}, "cluster="),
    ],
)
def test_refusals_name_their_cause(formula, arguments, message):
    with pytest.raises(dv.DevianceError, match=message):
        dv.glm(formula, table(), **arguments)


def test_limits_of_size(monkeypatch):
    monkeypatch.setattr(identification, "MAX_CROSSED", 7)
    with pytest.raises(dv.DataError, match="crossed with the largest grouping, g"):
        dv.glm("y ~ (1 | g) + (1 | t)", table())
    assert len(dv.glm("y ~ (1 | g) + (1 | I(g %/% 2))", table()).components) == 2  # nesting has no such limit
    monkeypatch.setattr(groupings, "MAX_LEVELS", 29)
    with pytest.raises(dv.DataError, match="g has 30 levels"):
        dv.glm("y ~ (1 | g)", table())


def test_checks_find_missing_groups_slopes_and_odd_effects():
    data = table(80)
    checks = (fit := dv.glm("y ~ x", data)).check(group="g")
    assert checks["independence"].remedy == 'fit.update(". ~ . + (1 | g)")'
    fit = eval(checks["independence"].remedy)
    assert fit.check(group="g")["independence"].verdict == "pass"
    checks = (fit := fit.update(data=data.assign(y=data["y"] + data["c"] * data["x"]))).check()
    assert checks.flags[0] == "random_slopes"
    assert eval(checks["random_slopes"].remedy).check().ok
    assert fit.update(data=data.assign(y=data["y"] + 3 * np.exp(data["c"]))).check().flags == ["random_effects"]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_checks_pass_right_models(family):
    flags = 0
    for seed in range(12):
        data, rng = table(40, 4, seed), np.random.default_rng(seed + 100)
        eta = data["b"] + data["x"] / 2
        data["y"] = {
            "gaussian": eta + data["e"],
            "binomial": data["u"] < expit(eta),
            "poisson": rng.poisson(np.exp(eta)),
        }[family]
        flags += not dv.glm("y ~ x + (1 | g)", data, family).check(group="g").ok
    assert flags <= 2


def test_plots_the_report_and_the_command_line(tmp_path, capsys):
    (data := table().assign(g=lambda d: "<b>$" + d["g"].astype(str))).to_csv(rows := tmp_path / "d.csv", index=False)
    figure = dv.glm("y ~ x + (x | g)", data).plot_random_effects()
    assert [ax.get_title("left") for ax in figure.axes] == ["Intercept", "x"]
    pyplot.close(figure)
    model, page = str(tmp_path / "m.json"), tmp_path / "r.html"
    main(["fit", str(rows), "y ~ x + (1 | g)", "--method", "ml", "--json", "--save", model, "--report", str(page)])
    assert json.loads(capsys.readouterr().out)["components"] == dict(dv.load(model).components)
    assert "Random effects" in page.read_text("utf-8")
    assert "<b>$" not in page.read_text("utf-8")
    data[["x"]].to_csv(rows, index=False)
    main(["predict", model, str(rows), "--random", "zero", "--out", str(tmp_path / "p.csv")])
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "p.csv")["predicted"], dv.load(model).predict(data, random="zero")
    )


@pytest.mark.parametrize("terms", ["period + (1 | herd)", "s(size, k = 5)"])
def test_the_users_own_family_fits_as_the_built_in_one(terms):
    own = dv.ExponentialFamily(b=np.exp, c=lambda y, phi: -gammaln(y + 1), dispersion=1, discrete=True)
    mine, known = (dv.glm(f"incidence ~ {terms}", dv.datasets.load("cbpp"), family) for family in (own, "poisson"))
    np.testing.assert_allclose(mine.table(), known.table(), rtol=1e-3)
    assert mine.loglik == pytest.approx(known.loglik)
