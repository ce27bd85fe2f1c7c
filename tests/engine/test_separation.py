"""Limits, what they leave undetermined, and what is saved of them."""

import json

import numpy as np
import pandas as pd
import pytest
from catalogue import every_family
from scipy import optimize

import deviance as dv

pytestmark = pytest.mark.filterwarnings("ignore::deviance.DevianceWarning")


def limit_sign(function, signed):
    """By linear programming on the whole table."""
    down, up = (
        optimize.linprog(s * function, -signed, np.zeros(len(signed)), bounds=(-1, 1)).fun < -1e-7 for s in (1, -1)
    )
    return np.nan if up and down else 1 * up - down


def signs(values):
    return np.where(np.isfinite(values), 0, np.sign(values))


@pytest.mark.parametrize("absorbed", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_coefficients_and_new_rows_have_the_limits_that_linear_programming_gives(seed, absorbed, as_if_large, tmp_path):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=(40, 1 + seed % 4)).round(seed % 2 * 2), np.resize(np.arange(5), 40)
    y = 1 * (x @ rng.normal(0, 5, x.shape[1]) + rng.normal(0, 4, 5)[g] + rng.logistic(size=40) > 0)
    data = pd.DataFrame(x * 1e3 + 2e6).add_prefix("x").assign(g=[f"g{j}" for j in g], y=y)
    if absorbed:
        as_if_large(block_rows=20, absorb_from=2)
    fit, design = (
        dv.glm("y ~ .", data[:30], "binomial"),
        np.column_stack([np.ones(40), x, g[:, None] == np.arange(1, 5)]),
    )
    signed = design[:30] * (2 * y[:30, None] - 1)
    np.testing.assert_array_equal(signs(fit.coef[1:]), [limit_sign(unit, signed) for unit in np.eye(len(fit.coef))[1:]])
    np.testing.assert_array_equal(
        signs(fit.predict(data[30:], scale="link")), [limit_sign(z, signed) for z in design[30:]]
    )
    assert (fit.predict(data[:30]) == fit.fitted).all()
    fit.save(tmp_path / "model.json")
    saved = dv.load(tmp_path / "model.json").predict(data)
    assert (saved.isna() | (saved == fit.predict(data))).all()


@every_family
def test_the_fitted_table_is_predicted_as_it_was_fitted(case):
    data = case.data(60, seed=3).assign(twice=lambda d: 2 * d["x"] + 1e3)
    if "n" not in data and (least := data["y"].min()) in (0, 1, "p"):
        data.loc[data["g"] == "a", "y"] = least
    fit = case.fit(data, "x + g + twice")
    assert fit.fitted.notna().all(axis=None)
    np.testing.assert_array_equal(fit.predict(data), fit.fitted)


def test_aliased_dummies_leave_every_fitted_row_determined():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.integers(0, size, 900) for name, size in (("a", 8), ("b", 8), ("year", 4))})
    data = data.assign(x=rng.normal(7, 1, 900), y=rng.poisson(3, 900))
    fit = dv.glm("y ~ x + interaction(a, year) + interaction(b, year)", data, "poisson")
    assert len(fit.aliased) == 3
    np.testing.assert_array_equal(fit.predict(data), fit.fitted)


def test_a_level_that_never_clears_the_hurdle_gets_the_least_count():
    data = {"g": list("aaaabbbbcccc"), "y": [0, 1, 2, 4, 0, 0, 3, 2, 0, 0, 0, 0]}
    fit = dv.glm("y ~ g", data, "poisson", hurdle="~ 1")
    assert np.isnan(fit.coef["g[c]"])
    assert fit.predict({"g": ["c"]})[0] == pytest.approx(5 / 12)


@pytest.mark.parametrize("seed", [*range(6), 103])
def test_positive_responses_never_have_a_mean_of_zero(seed):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(20), 5), rng.normal(size=100)
    y = np.exp(2 + rng.normal(0, 2.5, 20)[g] + x) * rng.lognormal(0, 0.4, 100)
    fit = dv.glm("y ~ x + factor(g)", {"y": y, "x": x, "g": g}, link="log")
    assert not fit.separated
    shape = np.exp(fit.coef["x"] * x)  # given the slope, each level is a least-squares problem of its own
    np.testing.assert_allclose(fit.fitted, shape * (np.bincount(g, y * shape) / np.bincount(g, shape**2))[g], rtol=1e-6)


def test_a_group_whose_responses_average_below_zero_does_have():
    data = {"g": list("aaabbb"), "y": [4, 5, 7, -1, 0.2, 0.3]}
    assert dv.glm("y ~ g", data, link="log").coef.tolist() == [pytest.approx(np.log(16 / 3)), -np.inf]


@pytest.mark.parametrize("baseline", [0, 1])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_thousands_of_separated_levels_are_counted(family, baseline, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(np.arange(4000), 6), "x": rng.normal(size=24_000)})
    data["y"] = 1 * (data["x"] / 2 - 2.5 + rng.logistic(size=24_000) > 0)
    data.loc[:5, "y"] = [baseline, 0, 0, 0, 0, 0]
    has_event = data.groupby("g")["y"].transform("max") > 0
    fit, rest = (dv.glm("y ~ x + factor(g)", rows, family) for rows in (data, data[has_event]))
    np.testing.assert_allclose(fit.table().loc["x"], rest.table().loc["x"], rtol=1e-5)
    np.testing.assert_allclose(fit.fitted[has_event], rest.fitted, rtol=1e-6)
    assert (fit.predict(data[~has_event]) == 0).all()
    assert fit.iterations <= 2 * rest.iterations
    empty = fit.coef[2:][~has_event[6::6].to_numpy()]
    assert (empty == -np.inf).all() if baseline else empty.isna().all()
    fit.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 400 * len(fit.coef)
    np.testing.assert_array_equal(dv.load(path).predict(data), fit.fitted)


def test_an_identifier_is_refused():
    with pytest.raises(dv.DataError, match="id is different in each of the 3,000 rows"):
        dv.glm("y ~ id", {"y": np.arange(3000) % 2, "id": [f"P{i}" for i in range(3000)]}, "binomial")


def test_findings_can_be_worded_without_rows():
    data = pd.DataFrame({"g": list("aaaabb"), "y": [0, 1, 0, 1, 0, 0]}, index=[*"uvwx", "Ada", "Grace"])
    findings = dv.glm("y ~ g", data, "binomial")._findings
    assert "Ada" in findings.separation
    assert findings.without_rows().separation == findings.separation.replace(" (Ada, Grace)", "")


def test_no_row_can_be_read_from_a_saved_limit(tmp_path):
    x = np.random.default_rng(0).uniform(-900, 900, 40)
    dv.glm("y ~ x", {"x": x, "y": x > 100}, "binomial").save(path := tmp_path / "model.json")
    limit = json.loads(path.read_text())["model"]["solution"]["limit"]
    loaded = dv.load(path)
    null, cone = (own := loaded._results.estimate.limit).null.toarray(), own.cone
    rows = cone.constraints.toarray() @ np.linalg.inv(null)
    readings = np.concatenate([rows[:, 1] / rows[:, 0], 1 / np.array(limit["flat_directions"]["values"])])
    readings = np.append(readings, own.direction[0] / own.direction[1])
    assert np.abs(np.abs(readings[:, None]) - np.abs(x)).min() > 1e-3
    assert loaded.predict({"x": [-500, 500]}).tolist() == [0, 1]
