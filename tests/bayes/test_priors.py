import numpy as np
import pandas as pd
import pytest
from catalogue import CASES

import deviance as dv

BREAKS, TUMOURS = dv.datasets.load("warpbreaks"), dv.datasets.load("endometrial")
QUICK = {"draws": 2000, "seed": 1}


def assert_like_the_likelihood(formula, data, *arguments, **options):
    post, fit = dv.bayes(formula, data, *arguments, **options, **QUICK), dv.glm(formula, data, *arguments, **options)
    assert np.abs((post.coef - fit.coef) / fit.se).max() < 0.3
    np.testing.assert_allclose(post.se, fit.se, rtol=0.15)


def test_a_coefficient_overrules_its_term_which_overrules_the_star():
    a, b, c = dv.Normal(0, 1), dv.Normal(0, 2), dv.StudentT(3, 0, 1)
    priors = {"tension[H]": a, "tension": b, "*": c}
    post = dv.bayes("breaks ~ wool + tension", BREAKS, "negative_binomial", priors=priors, **QUICK)
    assert post.priors == {"Intercept": c, "wool[B]": c, "tension[M]": b, "tension[H]": a, "theta": c}
    assert "log(theta) ~ StudentT(3, 0, 1)" in str(post)


def test_a_term_covers_every_level_of_a_multinomial_but_no_other_part():
    tight = dv.Normal(0, 0.1)
    data = next(case for case in CASES if case.name == "multinomial").data()
    post = dv.bayes("y ~ x + g", data, "multinomial", priors={"g": tight, "r: g": "Normal(0, 2)"}, **QUICK)
    assert [name for name, prior in post.priors.items() if prior == tight] == ["q: g[b]", "q: g[c]"]
    post = dv.bayes("breaks ~ wool", BREAKS, "poisson", zero_inflation="~ wool", priors={"wool": tight}, **QUICK)
    assert [name for name, prior in post.priors.items() if prior == tight] == ["wool[B]"]


@pytest.mark.parametrize(
    ("family", "key", "name", "value"),
    [
        ("gaussian", "sigma", "sigma", 9),
        ("gaussian", "dispersion", "sigma", 3),
        ("gamma", "dispersion", "dispersion", 9),
        ("gamma", "sigma", "dispersion", 81),
        ("weibull", "shape", "shape", 9),
    ],
)
def test_a_family_parameter_has_its_prior_on_its_logarithm(family, key, name, value):
    post = dv.bayes("breaks ~ 1", BREAKS, family, "log", priors={key: dv.Normal(np.log(9), 1e-4)}, **QUICK)
    assert post.table().loc[name, "mean"] == pytest.approx(value, rel=1e-3)


def test_defaults_follow_the_units_and_origins():
    trees = dv.datasets.load("trees").set_axis(["x", "z", "y"], axis=1)
    moved = trees.assign(x=1e6 + trees["x"] * 1e3, y=1e9 - 1e-2 * trees["y"])
    one, other = (dv.bayes("y ~ x + z", data, **QUICK) for data in (trees, moved))
    assert other.priors["x"].sd == pytest.approx(one.priors["x"].sd * 1e-5, rel=1e-2)
    assert other.priors["Intercept"].sd == pytest.approx(one.priors["Intercept"].sd * 1e-2, rel=1e-2)
    assert abs(other.coef["x"] * -1e5 - one.coef["x"]) < 0.2 * one.se["x"]


def test_defaults_stay_weak_where_a_plain_rule_would_not():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": rng.uniform(1990, 2020, 200), "g": rng.choice(["a", "b"], 200)})
    noise = rng.normal(size=200)
    assert_like_the_likelihood("y ~ year + I(year^2)", data.assign(y=(data["year"] - 2005) ** 2 / 50 + noise))
    assert_like_the_likelihood("y ~ 0 + g", data.assign(y=5000 + noise))
    assert_like_the_likelihood("y ~ year", data.assign(y=data["year"] + 1e-7 * noise))
    assert_like_the_likelihood("y ~ g", data.assign(y=rng.gamma(20, np.where(data["g"] == "a", 1e-3, 1e2))), "gamma")
    assert_like_the_likelihood("y ~ year", data.assign(y=rng.poisson(5, 200)), "poisson", exposure=np.full(200, 1e9))
    assert_like_the_likelihood("y ~ year", data.assign(y=np.digitize(data["year"] / 8 + noise, [250, 251])), "ordinal")


def test_the_summary_says_where_a_default_matters():
    post = dv.bayes("HG ~ NV + EH", TUMOURS, "binomial", **QUICK)
    assert any("say little about NV," in note for note in post.summary().notes)
    assert "say little about NV," in post.describe().results
    assert f"NV ~ {post.priors['NV']} (default)" in str(post)


def test_a_flat_prior_is_refused_only_on_what_is_separated():
    with pytest.raises(dv.DataError, match="flat prior on NV the posterior is improper: the data are separated"):
        dv.bayes("HG ~ NV + EH", TUMOURS, "binomial", priors={"*": dv.Flat()})
    post = dv.bayes("HG ~ NV + EH", TUMOURS, "binomial", priors={"*": dv.Flat(), "NV": dv.Normal(0, 3)}, **QUICK)
    assert post.probability("NV > 0") > 0.99


@pytest.mark.parametrize(
    ("formula", "options", "culprit"),
    [
        ("breaks ~ wool", {"family": "negative_binomial"}, "theta"),
        ("breaks ~ wool", {"family": "poisson", "zero_inflation": "~ 1"}, "zero: Intercept"),
        ("breaks ~ wool + I(wool == 'B')", {"family": "poisson"}, r"I\(wool"),
        ("I(breaks * (wool == 'A')) ~ wool", {"family": "poisson"}, r"wool\[B\]"),
    ],
)
def test_other_improper_posteriors_are_refused(formula, options, culprit):
    with pytest.raises(dv.DataError, match=f"flat prior on {culprit}.* improper"):
        dv.bayes(formula, BREAKS, priors={"*": dv.Flat()}, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"tensoin": dv.Flat()}}, "Did you mean 'tension'"),
        ({"priors": {"theta": dv.Flat()}}, "no coefficient, term or estimated parameter"),
        ({"priors": dv.Flat()}, "takes a dict"),
        ({"priors": {"*": (0, 1)}}, "is not a prior"),
        ({"priors": {"*": "Normal(0)"}}, "is not a prior"),
        ({"priors": {"*": "Normal(0, -1)"}}, "sd of a Normal prior must be a finite number above 0"),
        ({"priors": {"*": "StudentT(3, nan, 1)"}}, "location of a StudentT"),
        ({"draws": 10}, "100 or more"),
        ({"draws": 10**9}, "past the limit"),
        ({"seed": "one"}, "seed="),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(dv.DevianceError, match=message):
        dv.bayes("breaks ~ tension", BREAKS, "poisson", **options)
