"""Every method on every family, each checked against its definition."""

import numpy as np
import pandas as pd
import pytest
from catalogue import every_family
from numpy.testing import assert_allclose
from scipy import stats

import deviance as dv
from deviance.inference.prediction.residuals import KINDS

NEW = pd.DataFrame({"x": [0.3, -0.5], "z": [0.0, 1.0], "g": ["b", "c"]})


def is_slow(case):
    """Each refit sums Tweedie's series three times over, or climbs from several starts."""
    return case.arguments["family"] == "tweedie" or "zero_inflation" in case.arguments


@every_family
def test_every_method(case):
    data = case.data(100 if is_slow(case) else 150, seed=3)
    fit = case.fit(data)
    for check in (_intervals, _tests, _rows, _meaning, _likelihood, _comparison):
        check(case, data, fit)


def _slope(fit):
    return "q: x" if "q: x" in fit.coef else "x"


def _intervals(case, data, fit):
    name = _slope(fit)
    limits, wald = fit.confint(parameters=name).loc[name], fit.confint(method="wald")
    assert_allclose(limits, wald.loc[name], atol=0.5 * fit.se[name])
    assert list(wald.index[: len(fit.coef)]) == list(fit.coef.index)
    if name == "x":
        # With x held at a limit through an offset, the test against the fit is just significant.
        held = case.fit(data, f"g + offset({limits['upper']:.17g} * x)")
        assert dv.anova(held, fit)["pvalue"].iloc[1] == pytest.approx(0.05, rel=1e-5)
    if not is_slow(case):
        boot = fit.confint(0.5, "bootstrap", parameters=name, resamples=12).loc[name]
        assert boot["lower"] < boot["upper"]
        assert abs(boot.mean() - fit.coef[name]) < 2 * fit.se[name]

    bands = fit.intervals(NEW)
    assert_allclose(bands["estimate"], np.ravel(fit.predict(NEW)))
    assert ((bands["lower"] < bands["estimate"]) & (bands["estimate"] < bands["upper"])).all()
    assert_allclose(fit.intervals(NEW, scale="link")["estimate"], np.ravel(fit.predict(NEW, "link")))
    if fit.family.levels or not fit.family.has_likelihood:
        with pytest.raises(dv.NotDefinedError):
            fit.intervals(NEW, "prediction")
    else:
        wide = fit.intervals(NEW, "prediction", weights=1)
        assert ((wide["lower"] <= bands["estimate"]) & (bands["upper"] < wide["upper"])).all()


def _tests(case, data, fit):
    table, smaller = fit.anova().iloc[:, :3], case.fit(data, "x")
    assert_allclose(table.loc["g"], dv.anova(smaller, fit).iloc[1][table.columns], rtol=1e-6)
    for test in ("score", "wald"):
        own = fit.anova(test=test).loc["g", table.columns]
        assert_allclose(own, dv.anova(smaller, fit, test=test).iloc[1][table.columns], rtol=1e-5)
        assert own["df"] == table.loc["g", "df"]
    assert fit.test(f"{_slope(fit)} = 0").pvalue == pytest.approx(fit.pvalues[_slope(fit)])
    assert "Against the null" in str(fit)
    ratios = fit.update(cov="HC3").se / fit.se
    assert 0.6 < ratios[_slope(fit)] < 1.6


def _rows(case, data, fit):
    for kind in KINDS:
        if kind == "quantile" and not fit.family.has_likelihood:
            with pytest.raises(dv.NotDefinedError):
                fit.residuals(kind)
        else:
            assert np.isfinite(np.asarray(fit.residuals(kind))).all()
    assert (fit.residuals() ** 2).sum() == pytest.approx(fit.deviance)
    assert fit.goodness_of_fit().loc["deviance", "df"] == fit.df_residual
    assert fit.leverage.sum() == pytest.approx(len(fit.coef) if fit.family.levels else 4)
    assert (fit.leverage >= 0).all()
    assert (fit.cooks_distance >= 0).all()
    assert (fit.vif()["gvif"] >= 1 - 1e-9).all()
    if fit.family.has_likelihood:
        assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
        draws = fit.simulate(40, seed=1)
        if fit.family.levels:
            assert_allclose([(draws == level).to_numpy().mean() for level in fit.fitted], fit.fitted.mean(), atol=0.03)
        else:
            assert draws.to_numpy().mean() == pytest.approx(fit.fitted.mean(), rel=0.08)


def _meaning(case, data, fit):
    means = fit.means("g")
    grid = pd.DataFrame({"g": list("abc"), "x": data["x"].mean(), "z": data["z"].mean()})
    assert_allclose(means, fit.intervals(grid))
    estimates = means["estimate"].to_numpy().reshape(3, -1)
    differences = fit.contrasts("g", control="a", measure="difference")["estimate"]
    assert_allclose(differences, (estimates[1:] - estimates[0]).T.ravel())

    trials = fit._fitted.cases.rows.whole.response.size if fit.family.has_trials else None

    def change(name, to, start):
        changes = fit.predict(data.assign(**{name: to})) - fit.predict(data.assign(**{name: start}))
        return np.average(changes, 0, trials)

    effects = fit.marginal_effects()["estimate"]
    assert_allclose(effects["g[b]"], change("g", "b", "a"))
    assert_allclose(effects["x"], change("x", data["x"] + 1e-4, data["x"] - 1e-4) / 2e-4, rtol=1e-6)


def _likelihood(case, data, fit):
    name = _slope(fit)
    if not fit.family.has_likelihood:
        with pytest.raises(dv.NotDefinedError, match="no likelihood"):
            fit.profile(name)
        return
    assert fit.null_loglik < fit.loglik < fit.saturated_loglik
    values = fit.coef[name] + fit.se[name] * np.array([0, 1])
    heights = fit.profile(name, values).table["loglik"]
    assert_allclose(heights - fit.loglik, [0, -0.5], atol=0.15)
    assert heights.iloc[0] == pytest.approx(fit.loglik, abs=1e-6)
    assert fit.loglik_at({name: values[1]}) <= heights.iloc[1] + 1e-9
    if not is_slow(case):
        other = fit.coef.index[-1]
        surface = fit.surface(name, other, values, fit.coef[other] + np.array([0, 0.01]))
        assert surface.table["loglik"].max() == pytest.approx(fit.loglik, abs=1e-6)


def _comparison(case, data, fit):
    criterion = "aicc" if fit.family.has_likelihood else "qaicc"
    table, smaller = dv.all_subsets(fit, criterion), case.fit(data, "x")
    pair = dv.compare(small=smaller, large=fit, criterion=criterion)
    label = " + ".join(term for term in fit.vif().index if term != "g")
    assert_allclose(table.loc[label].iloc[:3], pair.loc["small"].iloc[:3], rtol=1e-7)
    if not is_slow(case):
        assert dv.stepwise(fit, criterion).n_params in set(table["n_params"].iloc[:2])
    averaged = dv.average(pair)
    expected = pair.loc["small", "weight"] * smaller.predict(NEW) + pair.loc["large", "weight"] * fit.predict(NEW)
    assert_allclose(averaged.predict(NEW), expected)
    assert_allclose(averaged.intervals(NEW)["estimate"], np.ravel(expected))


ANSWERS = {
    "confint": lambda fit: fit.confint(parameters=_slope(fit)),
    "score": lambda fit: fit.anova(1, "score"),
    "HC3": lambda fit: fit.update(cov="HC3").se,
    "cluster": lambda fit: fit.update(cluster="site").se,
    "vif": lambda fit: fit.vif(),
    "means": lambda fit: fit.means("g"),
    "effects": lambda fit: fit.marginal_effects(["x", "g"]),
    "goodness": lambda fit: fit.goodness_of_fit(),
}
BY_ROW = {
    "leverage": lambda fit: fit.leverage,
    "cook": lambda fit: fit.cooks_distance,
    "studentized": lambda fit: fit.residuals("studentized"),
}


@every_family
def test_frequencies_are_repeated_rows(case):
    data = case.data(120, seed=5).assign(f=np.arange(120) % 3 + 1, site=np.arange(120) // 4)
    counted, repeated = case.fit(data, frequencies="f"), case.fit(data.loc[data.index.repeat(data["f"])])
    for name, answer in ANSWERS.items():
        if not (is_slow(case) and name in ("HC3", "cluster", "score")):
            assert_allclose(answer(counted), answer(repeated), rtol=1e-4, atol=1e-7, err_msg=name)
    for name, answer in BY_ROW.items():
        assert_allclose(answer(counted).repeat(data["f"]), answer(repeated), rtol=1e-4, atol=1e-7, err_msg=name)
