"""Means, contrasts, slopes and scores whose right values can be worked out directly."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import deviance as dv
from deviance.cli.main import main
from deviance.datasets import load

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"g": np.repeat(list("abcd"), 60), "age": RNG.integers(55, 76, 240), "t": RNG.uniform(1, 9, 240)})
DATA = DATA.assign(y=RNG.poisson(DATA.t * np.repeat([1, 1.1, 1.5, 3], 60)), site=RNG.choice(list("pqr"), 240))


@pytest.mark.parametrize(
    "term", ["ifelse(age >= 65, 1, 0)", "I((age >= 65) * 3)", "floor(age / 65)", "cut(age, c(0, 64, 99))"]
)
def test_a_step_is_a_factor(term):
    fit, plain = (dv.glm(f"y ~ g + {own}", DATA.assign(old=DATA.age >= 65), "poisson") for own in (term, "old"))
    assert_allclose(fit.means("g"), plain.means("g"), rtol=1e-6)
    assert_allclose(fit.means("g", by="age", over="rows"), plain.means("g", by="old", over="rows"), rtol=1e-6)
    assert "age" not in fit.marginal_effects().index
    with pytest.raises(dv.NotDefinedError, match="only in steps"):
        fit.slopes("age")


def test_slopes_skip_jumps_and_follow_sharp_bends():
    fit = dv.glm("y ~ age + I(age >= 65)", DATA)
    assert fit.slopes("age", at={"age": 65})["estimate"].iloc[0] == pytest.approx(fit.coef["age"])
    data = DATA.assign(income=np.where(DATA.age < 60, 0, np.exp(2 * DATA.t)))
    fit = dv.glm("y ~ log1p(income) + I((age - 60)^3)", data, "poisson")
    exact = [
        (fit.fitted * b * d).mean()
        for b, d in zip(fit.coef[1:], [1 / (1 + data.income), 3 * (data.age - 60) ** 2], strict=True)
    ]
    assert_allclose(fit.marginal_effects()["estimate"], exact, rtol=1e-6)


def test_a_rate_has_its_true_unit():
    fit = dv.glm("y ~ g + offset(log(t / 10)) + offset(log(age))", DATA, "poisson")
    rates = DATA.y.groupby(DATA.g).sum() / (DATA.t / 10 * DATA.age).groupby(DATA.g).sum()
    assert_allclose(fit.means("g")["estimate"], rates)
    assert "per unit of t/10 × age" in str(fit.means("g"))
    assert_allclose(fit.means("g", at={"t": 50})["estimate"], 5 * rates)
    array = dv.glm("y ~ g", DATA, "poisson", exposure=(DATA.t / 10 * DATA.age).to_numpy())
    for over in ("grid", "rows"):
        assert_allclose(array.means("g", over=over), fit.means("g", over=over), rtol=1e-6)


def test_dates_in_at():
    data = DATA.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.age, "D"))
    fit, days = dv.glm("y ~ day", data), pd.to_datetime(["2024-03-01", "2024-03-05"])
    for given in (days, days.to_numpy(), list(days.date), ["2024-03-01", "2024-03-05"]):
        means = fit.means("day", at={"day": given})
        assert list(means.index) == ["2024-03-01", "2024-03-05"]
        assert_allclose(means, fit.intervals({"day": days}))


def test_a_site_of_zeros_leaves_ratios_but_no_means():
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("y ~ g + site", DATA.assign(y=DATA.y * (DATA.site != "p")), "poisson")
    rest = fit.update(data=DATA.query("site != 'p'"))
    assert_allclose(fit.contrasts("g"), rest.contrasts("g"), rtol=1e-5, atol=1e-12)
    assert_allclose(
        fit.means("site")["estimate"],
        [0, *fit.intervals({"site": list("qr"), "g": list("aa")})["estimate"] * np.exp(fit.coef[1:4].sum() / 4)],
    )
    assert (fit.means("g", over="rows")["se"] > 0).all()
    with pytest.warns(dv.DevianceWarning, match="cannot determine"):
        assert list(map(bool, fit.means("site", letters=True)["letters"])) == [False, True, True]
    with pytest.warns(dv.DevianceWarning, match="cannot determine"):
        assert fit.means("g").isna().all(axis=None)
    with pytest.warns(dv.DevianceWarning, match="cannot determine"):
        assert fit.contrasts("site")["pvalue"].isna().tolist() == [True, True, False]


def test_dunnett_letters_and_planned_contrasts():
    fit, groups = dv.glm("y ~ g", DATA), [own for _, own in DATA.groupby("g")["y"]]
    found, known = fit.contrasts("g", control="a"), stats.dunnett(*groups[1:], control=groups[0], random_state=0)
    assert_allclose(found["pvalue"], known.pvalue, atol=5e-4)
    assert_allclose(found["lower"], known.confidence_interval().low, atol=0.02)
    letters, pairs = fit.means("g", letters=True)["letters"], fit.contrasts("g")
    shared = [bool(set(letters[name[0]]) & set(letters[name[-1]])) for name in pairs.index]
    assert shared == list(pairs["pvalue"] >= 0.05)
    means = np.array([group.mean() for group in groups])
    assert_allclose(
        fit.contrasts("g", among="polynomial")["estimate"], [[-3, -1, 1, 3], [1, -1, -1, 1], [-1, 3, -3, 1]] @ means
    )
    assert_allclose(fit.contrasts("g", among="consecutive")["estimate"], np.diff(means))
    assert_allclose(fit.contrasts("g", among={"ends": {"a": 1, "d": 1}})["estimate"], means[0] + means[3])
    plain = fit.contrasts("g", "none")["pvalue"]
    assert_allclose(fit.contrasts("g", "fdr")["pvalue"], stats.false_discovery_control(plain))


def test_interaction_contrasts_are_the_interaction_coefficients():
    fit = dv.glm("breaks ~ wool * tension", load("warpbreaks"), "poisson")
    found = fit.contrasts(["wool", "tension"], "none", interaction=True)
    assert_allclose(found[:2], fit.table(exponentiate=True)[-2:], rtol=1e-8)


@pytest.mark.parametrize(("response", "shift"), [("log(t)", 0), ("log10(t)", 0), ("log1p(t)", 1), ("log2(t + 3)", 3)])
def test_logarithms_are_carried_back(response, shift):
    geometric = np.exp(np.log(DATA.t + shift).groupby(DATA.g).mean()) - shift
    assert_allclose(dv.glm(f"{response} ~ g", DATA).means("g")["estimate"], geometric)


def test_a_function_of_coefficients():
    fit = dv.glm("y ~ t + g", DATA, "poisson")
    a, b = fit.coef[:2]
    gradient = np.array([-1 / b, a / b**2])
    assert_allclose(
        fit.estimate("-Intercept / t").iloc[0, :2], [-a / b, np.sqrt(gradient @ fit.vcov.iloc[:2, :2] @ gradient)]
    )
    assert_allclose(fit.estimate("exp(g[b])").iloc[0, :2], fit.table(exponentiate=True).loc["g[b]"][:2])


def test_a_posterior_answers_from_its_draws():
    posterior = dv.bayes("y ~ g + t", DATA, "poisson", seed=1)
    ratio = np.exp(posterior.draws["g[b]"].to_numpy())
    for over in ("grid", "rows"):
        found = posterior.contrasts("g", control="a", over=over).iloc[0]
        assert_allclose(
            found, [ratio.mean(), ratio.std(ddof=1), *np.quantile(ratio, [0.025, 0.975]), (ratio > 1).mean()]
        )
    assert_allclose(posterior.slopes("t", scale="link").iloc[:, :4], posterior.estimate("t"), rtol=1e-6)
    empty = dv.bayes("y ~ g * site + t", DATA.query("g != 'd' or site != 'r'"), "poisson", seed=1)
    assert empty.slopes("t", scale="link")["estimate"].iloc[0] > 0
    with pytest.warns(dv.DevianceWarning, match="1 estimate,.*priors alone"):
        empty.means("g")


def test_averaging_matches_terms_by_meaning():
    fits = [dv.glm(formula, DATA, "poisson") for formula in ("y ~ g * site", "y ~ site * g")]
    assert_allclose(dv.average(fits).coef[fits[0].coef.index], fits[0].coef, atol=1e-7)
    assert_allclose(dv.average(fits).importance, [1, 1, 1])
    for other in ("y ~ 0 + g + t", "y ~ relevel(g, 'b') + t"):
        with pytest.raises(dv.ComparisonError, match="differently"):
            dv.average([fits[0].update("y ~ g + t"), fits[0].update(other)]).table()


def test_a_spline_far_beyond_its_knots_warns():
    fit = dv.glm("y ~ bs(t, df = 5)", DATA)
    assert fit.predict({"t": [9.1]}).notna().all()
    for question in (lambda: fit.predict({"t": [14]}), lambda: fit.means(at={"t": 14})):
        with pytest.warns(dv.DevianceWarning, match="boundary knots"):
            question()


def test_cross_validation_pools_refits():
    fit, data = dv.glm("I(y > 6) ~ ns(t, 2) + g", DATA, "binomial"), DATA.assign(event=DATA.y > 6)
    chances = pd.concat(
        [fit.update(data=data[data.site != s]).predict(data[data.site == s]) for s in "pqr"]
    ).sort_index()
    found = fit.cross_validate("site")
    assert found["brier"] == pytest.approx(((data.event - chances) ** 2).mean())
    pairs = data.event.sum() * (~data.event).sum()
    assert found["auc"] == pytest.approx(
        stats.mannwhitneyu(chances[data.event], chances[~data.event]).statistic / pairs
    )
    assert_allclose(fit.cross_validate(3, group="site"), found)
    assert fit.cross_validate(5, seed=2).equals(fit.cross_validate(5, seed=2))


def test_cross_validation_of_groups_and_of_rare_levels():
    fit = dv.glm("Reaction ~ Days + (1 | Subject)", load("sleepstudy"))
    assert fit.score()["rmse"] < fit.cross_validate(6)["rmse"] < fit.cross_validate(6, "Subject")["rmse"]
    with pytest.warns(dv.DevianceWarning, match="leave out 1 row"):
        dv.glm("y ~ g", DATA.assign(g=["z", *DATA.g[1:]])).cross_validate(4)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda fit: fit.contrasts("g", among={"a": [1, -1]}), "needs 4 numbers"),
        (lambda fit: fit.contrasts("g", "tukey", among="polynomial"), "pairs of groups"),
        (lambda fit: fit.contrasts("g", among="consecutive", control="a"), "does not go with"),
        (lambda fit: fit.contrasts("g", interaction=True), "two variables"),
        (lambda fit: fit.means("g", over="all"), "over"),
        (lambda fit: fit.slopes("g"), "is a factor"),
        (lambda fit: fit.estimate("t / dose"), "no coefficient 'dose'"),
        (lambda fit: fit.estimate("t > 0"), "must be a number"),
        (lambda fit: fit.cross_validate(1), "2 folds or more"),
        (lambda fit: fit.score(DATA.drop(columns="y")), "no column 'y'"),
        (lambda fit: fit.score(DATA.assign(y=-1)), "Poisson"),
    ],
)
def test_refusals(question, message):
    with pytest.raises(dv.DevianceError, match=message):
        question(dv.glm("y ~ g + t", DATA, "poisson"))


def test_the_command_line(tmp_path, capsys):
    DATA.to_csv(path := str(tmp_path / "data.csv"), index=False)
    flags = ["--means", "g | site", "--contrasts", "g", "--cov", "HAC", "--time", "t", "--lags", "2", "--json"]
    main(["fit", path, "y ~ g + site", *flags])
    found, fit = json.loads(capsys.readouterr().out), dv.glm("y ~ g + site", DATA, cov="HAC", time="t", lags=2)
    assert found["means of g | site"]["b, q"] == pytest.approx(dict(fit.means("g", "site").loc["b", "q"]))
    assert found["contrasts of g"]["a - b"] == pytest.approx(dict(fit.contrasts("g").iloc[0]))
