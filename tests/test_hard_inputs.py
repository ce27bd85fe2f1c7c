"""The kinds of input on which a fit can be wrong without a word."""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from catalogue import CASES, assert_same_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import deviance as dv
from deviance.estimation.problem import Problem
from deviance.optimize.objective import Order

INF = np.inf
storages = pytest.mark.parametrize("storage", ["dense", "compiled", "absorbed"])


@pytest.fixture
def stored(storage, as_if_large):
    if storage != "dense":
        as_if_large(block_rows=50, absorb_from=2 if storage == "absorbed" else None)


def groups(n=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.resize(list("abcd"), n)})
    latent = data["x"] + rng.logistic(size=n)
    counts = rng.poisson(rng.gamma(3, np.exp(1 + data["x"] / 2) / 3)) * (rng.random(n) < 0.7)
    return data.assign(
        binary=1 * (latent > 0), count=counts, grade=np.digitize(latent, [-1, 1]), amount=counts * rng.gamma(2, size=n)
    )


def separated(formula, data, *family, **more):
    with pytest.warns(dv.SeparationWarning) as caught:
        fit = dv.glm(formula, data, *family, **more)
    assert all(name in str(caught[0].message) for name in fit.separated[:5])
    assert fit.pvalues[fit.separated].isna().all()
    return fit


# No finite estimate

ONE_SIDED = [
    *[
        ("binary", 1, {"family": "binomial", "link": link}, INF)
        for link in ("logit", "probit", "cloglog", "loglog", "cauchit")
    ],
    ("binary", 0, {"family": "binomial", "link": "cloglog"}, -INF),
    *[
        ("count", 0, {"family": name}, -INF)
        for name in ("poisson", "quasipoisson", "negative_binomial", "nb1", "geometric")
    ],
    ("count", 0, {"family": "poisson", "zero_inflation": "~ 1"}, -INF),
    ("count", 1, {"family": "poisson", "hurdle": "~ 1"}, -INF),
    ("amount", 0, {"family": dv.Tweedie(power=1.5)}, -INF),
    ("amount", 0, {"family": "gaussian", "link": "log"}, -INF),
    ("grade", 2, {"family": "ordinal"}, INF),
    ("grade", 0, {"family": "ordinal", "link": "probit"}, -INF),
]


@storages
@pytest.mark.parametrize(("response", "value", "arguments", "limit"), ONE_SIDED)
def test_a_level_with_one_outcome_leaves_the_fit_of_the_other_rows(response, value, arguments, limit, stored):
    data = groups()
    data.loc[data["g"] == "c", response] = value
    fit = separated(f"{response} ~ x + g", data, **arguments)
    rest = dv.glm(f"{response} ~ x + g", data[data["g"] != "c"], **arguments)
    assert fit.separated == ["g[c]"]
    assert fit.coef["g[c]"] == limit
    shared = [name for name in rest.coef.index if not name.startswith("positive")]
    np.testing.assert_allclose(fit.coef[shared], rest.coef[shared], rtol=1e-6)
    np.testing.assert_allclose(
        (fit.se / fit.dispersion**0.5)[shared], (rest.se / rest.dispersion**0.5)[shared], rtol=1e-5
    )
    np.testing.assert_allclose(fit.predict(data), fit.fitted)


@storages
def test_a_baseline_of_zeros_takes_every_level_along(stored):
    data = groups().assign(count=lambda d: d["count"] * (d["g"] != "a"))
    fit = separated("count ~ x + g", data, "poisson")
    assert fit.coef.drop("x").tolist() == [-INF, INF, INF, INF]
    np.testing.assert_allclose(
        fit.fitted[data["g"] != "a"], dv.glm("count ~ x + g", data[data["g"] != "a"], "poisson").fitted
    )
    assert (fit.fitted[data["g"] == "a"] == 0).all()


@storages
def test_a_level_of_zeros_beside_a_baseline_of_zeros_can_go_either_way(stored):
    fit = separated("count ~ x + g", groups().assign(count=lambda d: d["count"] * d["g"].isin(["b", "d"])), "poisson")
    np.testing.assert_array_equal(fit.coef.drop("x"), [-INF, INF, np.nan, INF])
    assert "g[c]" in fit.separated


def test_complete_separation_and_the_gap_that_it_leaves():
    data = {"x": [1, 2, 3, 7, 8, 9], "y": [0, 0, 0, 1, 1, 1]}
    fit = separated("y ~ x", data, "binomial")
    assert fit.coef.tolist() == [-INF, INF]
    assert fit.loglik == pytest.approx(0)
    with pytest.warns(dv.DevianceWarning, match="cannot determine the prediction for 2 rows"):
        np.testing.assert_array_equal(fit.predict({"x": [0, 3.5, 6.5, 10]}), [0, np.nan, np.nan, 1])
    assert np.isnan(separated("y ~ I(x - 5)", data, "binomial").coef["Intercept"])
    assert np.isfinite(dv.glm("y ~ x", data, "binomial", method="firth").table()).all(axis=None)


def test_separation_by_a_timestamp():
    stamps = 1.7e12 + 1e4 * np.arange(30)
    assert separated("y ~ t", {"t": stamps, "y": stamps > stamps[11]}, "binomial").coef.tolist() == [-INF, INF]


def test_a_category_that_one_level_never_shows():
    data = groups()
    data.loc[(data["g"] == "c") & (data["grade"] == 2), "grade"] = 1
    fit = separated("grade ~ x + g", data, "multinomial")
    assert fit.separated == ["2: g[c]"]
    assert (fit.fitted.loc[data["g"] == "c", "2"] == 0).all()
    data.loc[(data["g"] == "d") & (data["grade"] == 0), "grade"] = 2
    fit = separated("grade ~ g", data, "multinomial")
    assert fit.coef[["1: g[d]", "2: g[d]"]].tolist() == [INF, INF]
    np.testing.assert_allclose(
        fit.fitted.groupby(data["g"]).first(), pd.crosstab(data["g"], data["grade"], normalize="index")
    )


def test_separation_in_the_zero_parts():
    data = groups()
    data.loc[data["g"] == "c", "count"] += 1
    assert separated("count ~ x", data, "poisson", hurdle="~ g").coef["positive: g[c]"] == INF
    assert separated("count ~ x", data, "poisson", zero_inflation="~ g").coef["zero: g[c]"] == -INF
    data.loc[data["g"] == "c", "count"] = 0
    assert np.isnan(separated("count ~ g", data, "poisson", hurdle="~ x").coef["g[c]"])


def test_a_group_in_which_all_are_censored():
    data = groups().assign(time=lambda d: np.exp(d["x"]), event=lambda d: (d["g"] != "c") & (d["binary"] == 0))
    assert separated("Surv(time, event) ~ g", data, "weibull").coef["g[c]"] == INF


@pytest.mark.parametrize("seed", range(60))
def test_separation_agrees_with_linear_programming_on_the_whole_table(seed):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([np.ones(14), rng.integers(-2, 3, (14, 2)), rng.random(14) < 0.25, rng.normal(size=14)])
    y = matrix @ rng.normal(size=5) + rng.logistic(size=14) > 0
    with warnings.catch_warnings(action="ignore", category=dv.SeparationWarning):
        fit = dv.glm_arrays(matrix, y, "binomial", intercept=False)
    kept = [j for j in range(5) if f"x{j}" not in fit.aliased]
    signed = matrix[:, kept] * (2 * y[:, None] - 1)
    for j, unit in zip(kept, np.eye(len(kept)), strict=True):
        down, up = (
            optimize.linprog(sign * unit, -signed, np.zeros(14), bounds=(-1, 1)).fun < -1e-8 for sign in (1, -1)
        )
        coef = fit.coef[f"x{j}"]
        assert np.isnan(coef) if up and down else coef == INF if up else coef == -INF if down else np.isfinite(coef)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("far", [1e2, 1e5, 1e9])
def test_a_far_point_is_no_separation(far, link):
    data = groups()
    data.loc[len(data)] = [far, "a", 1, 0, 0, 0]
    fit, without = (dv.glm("binary ~ x", rows, "binomial", link) for rows in (data, groups()))
    np.testing.assert_allclose(fit.table(), without.table(), rtol=1e-5)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_the_slightest_overlap_is_no_separation(overlap):
    fit = dv.glm("y ~ x", {"x": [-3, -2, -1, overlap, -overlap, 1, 2, 3], "y": [0, 0, 0, 0, 1, 1, 1, 1]}, "binomial")
    score = lambda b: sum(x * special.expit(-b * x) for x in (1, 2, 3, -overlap))  # noqa: E731
    assert fit.coef["x"] == pytest.approx(optimize.brentq(score, 1, 50), rel=1e-6)


def test_rare_events_and_rare_levels_in_a_large_sorted_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=60_000), "g": np.repeat(["a", "b", "few", "none"], [30_000, 29_985, 10, 5])}
    )
    data["y"] = (rng.random(60_000) < 3e-4) & (data["g"] != "none")
    data.loc[59_990, "y"] = True
    fit = separated("y ~ g", data.sort_values("y"), "binomial")
    assert fit.separated == ["g[none]"]
    np.testing.assert_allclose(fit.fitted.groupby(data["g"]).mean(), data.groupby("g")["y"].mean())


# Edges and boundaries


def test_an_optimum_on_the_edge():
    x, y = np.repeat(np.arange(5.0), 6), np.concatenate([np.arange(6) < k for k in (1, 2, 3, 6, 6)])
    fit = dv.glm("y ~ x", {"x": x, "y": y}, "binomial", "log")
    slope = optimize.minimize_scalar(
        lambda b: -stats.bernoulli.logpmf(y, np.exp(b * (x - 4))).sum(), bounds=(0.01, 2), options={"xatol": 1e-10}
    ).x
    np.testing.assert_allclose(fit.coef, [-4 * slope, slope], rtol=1e-6)
    assert "on the edge" in str(fit)

    y = np.repeat([0, 0, 1, 5, 9], 6)
    fit = dv.glm("y ~ x", {"x": x, "y": y}, "poisson", "identity")
    np.testing.assert_allclose(fit.coef, [0, y.sum() / x.sum()], atol=1e-7)
    assert "in 6 rows the mean is at the end of its range" in str(fit).replace("\n  ", " ")
    with pytest.warns(dv.DevianceWarning, match="no valid mean"):
        assert fit.predict({"x": [-1]}).isna().all()


@pytest.mark.parametrize("origin", [2e3, 1e6, 1.7e8])
@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("binomial", "identity"), ("poisson", "identity")])
def test_an_edge_with_a_column_far_from_zero(family, link, origin):
    x, y = np.repeat(np.arange(5.0), 6), np.concatenate([np.arange(6) < k for k in (0, 1, 3, 6, 6)])
    near, far = (dv.glm("y ~ x", {"x": x + shift, "y": y}, family, link) for shift in (0, origin))
    np.testing.assert_allclose(far.fitted, near.fitted, atol=1e-5)
    assert far.deviance == pytest.approx(near.deviance, rel=1e-5)


def test_an_inverse_gaussian_mean_that_overflows():
    data = groups().assign(y=lambda d: np.exp(d["x"]) * (1 + d["count"] / 10))
    data.loc[0, ["x", "y"]] = 2000, 1e3
    fit = dv.glm("y ~ x", data, "inverse_gaussian", "log")
    assert fit.deviance == pytest.approx(fit.update(data=data[1:]).deviance + 1e-3)
    assert np.isfinite(fit.se).all()


def test_an_edge_and_separation_together():
    data = {"g": np.repeat(list("abc"), 8), "y": [1, 0] * 4 + [1] * 8 + [0] * 8}
    fit = separated("y ~ g", data, "binomial", "log")
    np.testing.assert_allclose(fit.coef, [np.log(0.5), np.log(2), -INF], rtol=1e-6)


def test_a_start_is_found_without_an_intercept_and_with_an_offset():
    rng = np.random.default_rng(0)
    x, shift = rng.uniform(0.1, 3, 200), -rng.exponential(4, 200)
    data = {"x": x, "shift": shift * x, "y": rng.poisson((40 + shift) * x)}
    fit = dv.glm("y ~ 0 + x + offset(shift)", data, "poisson", "identity")
    assert abs(fit.coef["x"] - 40) < 4 * fit.se["x"]
    with pytest.raises(dv.ConvergenceError, match="valid mean"):
        dv.glm("y ~ 0 + I(x - 1)", data, "poisson", "identity")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"family": "negative_binomial"}, "Theta is infinite"),
        ({"family": "nb1"}, "Alpha is zero"),
        ({"family": "poisson", "zero_inflation": "~ 1"}, "inflation is estimated as 0"),
        ({"family": "negative_binomial", "zero_inflation": "~ 1"}, "Theta is infinite"),
    ],
)
def test_underdispersed_counts_give_the_poisson_fit(arguments, phrase):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(-1, 1, 300)}).assign(y=lambda d: rng.binomial(5, 0.4 * np.exp(d["x"] / 2)))
    fit, poisson = dv.glm("y ~ x", data, **arguments), dv.glm("y ~ x", data, "poisson")
    np.testing.assert_allclose(fit.table()[:2], poisson.table(), rtol=1e-6)
    assert (fit.loglik, fit.deviance, fit.separated) == (
        pytest.approx(poisson.loglik),
        pytest.approx(poisson.deviance),
        [],
    )
    assert phrase in str(fit)


def test_a_beta_binomial_without_overdispersion_is_the_binomial():
    data = {"y": [4, 5, 5, 6, 7, 7, 8, 7], "g": list("aaaabbbb")}
    fit = dv.glm("cbind(y, 10 - y) ~ g", data, "beta_binomial")
    assert fit.family_params["precision"] == INF
    assert fit.loglik == pytest.approx(fit.update(family="binomial").loglik)


def test_a_truncated_negative_binomial_can_go_to_the_log_series():
    y = np.repeat([1, 2, 3, 5, 20, 90], [60, 10, 4, 2, 2, 2])
    fit = separated("y ~ 1", {"y": y}, "truncated_negative_binomial")
    best = optimize.minimize_scalar(
        lambda p: -stats.logser.logpmf(y, p).sum(), bounds=(0.5, 0.9999), options={"xatol": 1e-12}
    )
    assert fit.loglik == pytest.approx(-best.fun, rel=1e-8)
    assert fit.family_params["theta"] == 0
    assert fit.fitted[0] == pytest.approx(y.mean(), rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.filterwarnings("ignore::deviance.SeparationWarning")
def test_no_random_start_finds_a_higher_zero_inflated_peak(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=120)
    y = rng.poisson(np.exp(-0.8 + 1.3 * x)) * (rng.logistic(size=120) > -6 + 5 * x)

    def loglik(b):
        count = stats.poisson._logpmf(y, np.exp(np.clip(b[0] + b[1] * x, -30, 30)))
        zero = b[2] + b[3] * x
        return (np.where(y == 0, np.logaddexp(zero, count), count) - np.logaddexp(0, zero)).sum()

    starts = rng.normal(size=(8, 4)) * [1, 1, 4, 4]
    best = max(-optimize.minimize(lambda b: -loglik(b), start, bounds=[(-15, 15)] * 4).fun for start in starts)
    assert dv.glm("y ~ x", {"x": x, "y": y}, "poisson", zero_inflation="~ x").loglik > best - 1e-6


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore::deviance.SeparationWarning")
def test_a_sample_does_not_strand_the_fit_on_a_plateau(seed, as_if_large):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=3000)
    data = {"z": z, "y": rng.poisson(rng.gamma(np.exp(1 - z / 2), 0.25 / np.exp(1 - z / 2)))}
    whole = dv.glm("y ~ 1", data, "negative_binomial", dispersion="~ z")
    as_if_large(block_rows=2000)
    assert whole.update().loglik > whole.loglik - 1e-6


def test_an_unbounded_likelihood_is_an_error():
    data = {"y": [1, 2, 4, 3, 3, 3], "g": list("aaabbb")}
    with pytest.raises(dv.ConvergenceError, match=r"dispersion: g\[b\].*unbounded"):
        dv.glm("y ~ g", data, dispersion="~ g")


# Sizes and conditioning


@pytest.mark.parametrize("factor", [1e-12, 1e12])
@pytest.mark.parametrize(
    "family", ["gaussian", "gamma", "inverse_gaussian", "quasipoisson", "weibull", dv.Tweedie(power=1.5)], ids=str
)
@pytest.mark.parametrize("link", ["log", "identity", "inverse"])
def test_the_units_of_the_response_do_not_matter(link, family, factor):
    data = groups().assign(y=lambda d: 5 + d["count"] / 2)
    fit, scaled = (dv.glm("y ~ x + g", data.assign(y=data["y"] * f), family, link) for f in (1, factor))
    np.testing.assert_allclose(scaled.fitted / factor, fit.fitted, rtol=1e-8)
    np.testing.assert_allclose(scaled.statistic[1:], fit.statistic[1:], rtol=1e-6)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
@pytest.mark.parametrize(
    ("response", "family"),
    [("binary", "binomial"), ("count", "poisson"), ("count", "negative_binomial"), ("grade", "ordinal")],
)
def test_the_size_of_the_weights_does_not_matter(response, family, factor):
    fit, scaled = (dv.glm(f"{response} ~ x + g", groups(), family, weights=f) for f in (1, factor))
    np.testing.assert_allclose(scaled.coef, fit.coef, rtol=1e-8)
    np.testing.assert_allclose(scaled.se * factor**0.5, fit.se, rtol=1e-6)


@storages
def test_huge_counts_beside_small_ones(stored):
    data = pd.DataFrame({"g": list("aaabbbccc"), "y": [1, 2, 4, 3e14, 3e14 + 2e7, 3e14 - 1e7, 50, 60, 70]})
    fit, sums = dv.glm("y ~ g", data, "poisson"), data.groupby("g")["y"].sum().to_numpy()
    np.testing.assert_allclose(fit.coef, np.log(sums / [3, sums[0], sums[0]]), rtol=1e-10)
    np.testing.assert_allclose(fit.se**2, 1 / sums + [0, 1 / sums[0], 1 / sums[0]], rtol=1e-7)


def test_huge_overdispersed_counts():
    amounts = np.random.default_rng(0).gamma(2, size=200)
    fit = dv.glm("y ~ 1", {"y": np.rint(1e12 * amounts)}, "negative_binomial")
    assert fit.family_params["theta"] == pytest.approx(stats.gamma.fit(amounts, floc=0)[0], rel=1e-6)


def exact_least_squares(matrix, y):
    """In rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])(np.column_stack([matrix, y]))
    system = exact[:, :-1].T @ exact
    for j in range(len(system)):
        system[j] /= system[j, j]
        system -= np.outer(system[:, j] * (np.arange(len(system)) != j), system[j])
    return system[:, -1].astype(float)


@pytest.mark.parametrize("storage", ["dense", "compiled"])
@pytest.mark.parametrize(("origin", "degree", "rtol"), [(2000, 3, 1e-7), (10, 9, 1e-5), (1e9, 1, 1e-9)])
def test_raw_polynomials_against_exact_arithmetic(origin, degree, rtol, stored):
    x = origin + np.arange(30.0)
    y = np.sin(np.arange(30) / 3)
    fit = dv.glm(f"y ~ poly(x, {degree}, raw = TRUE)", {"x": x, "y": y})
    np.testing.assert_allclose(fit.coef, exact_least_squares(x[:, None] ** np.arange(degree + 1), y), rtol=rtol)


@storages
def test_the_later_column_is_the_aliased_one(stored):
    data = groups().assign(size=lambda d: d["g"].map({"a": 1.5, "b": 2, "c": 7, "d": 0.1}), one=3.0, zero=0.0)
    data = data.assign(start=1.7e9 + np.arange(120.0) ** 2, hours=np.arange(120.0) % 7)
    fit = dv.glm(
        "count ~ size + g + one + zero + start + I(start + hours) + hours + x + I(x / 3 + size)", data, "poisson"
    )
    assert fit.aliased == ["g[d]", "one", "zero", "hours", "I(x/3 + size)"]
    plain = dv.glm("count ~ g + start + hours + x", data, "poisson")
    np.testing.assert_allclose(fit.predict(data), plain.fitted, rtol=1e-6)
    assert fit.df_residual == plain.df_residual


def test_an_ordinal_model_has_its_constant_in_the_thresholds():
    data = groups().assign(one=2.0)
    fit = dv.glm("grade ~ x + one", data, "ordinal")
    assert fit.aliased == ["one"]
    np.testing.assert_allclose(fit.predict(data), dv.glm("grade ~ 0 + x", data, "ordinal").fitted)
    shifted = dv.glm("grade ~ I(x + 1e7)", data, "ordinal")
    np.testing.assert_allclose(shifted.coef.iloc[1:] - 1e7 * shifted.coef.iloc[0], fit.coef.iloc[2:], rtol=1e-6)


@storages
def test_a_combination_that_the_data_cannot_estimate_is_not_predicted(stored):
    data = groups().assign(h=np.repeat(["u", "v"], 60)).query("not (g == 'd' and h == 'v')")
    fit = dv.glm("count ~ g * h + x + I(2 * x)", data, "poisson")
    with pytest.warns(dv.DevianceWarning, match="1 row"):
        predicted = fit.predict({"g": ["d", "d", "a"], "h": ["u", "v", "v"], "x": [0.0, 1e6, 3.0]}, scale="link")
    assert predicted.isna().tolist() == [False, True, False]


def test_a_large_table_gives_the_fit_of_its_counts():
    """Sorted rows, rare levels and a nearly constant column, through the sample, the secant steps and all."""
    rng = np.random.default_rng(0)
    cells = pd.DataFrame(
        {"g": np.repeat(np.arange(250), 4), "year": rng.integers(2000, 2006, 1000) + 1e4, "y": rng.poisson(3, 1000) + 1}
    )
    cells["n"] = np.where(cells["g"] % 50 == 7, 1, 120)
    rows = cells.loc[cells.index.repeat(cells["n"])].sort_values("y")
    for family in ("poisson", "gamma"):
        assert_same_fit(
            dv.glm("y ~ factor(g) + year", rows, family), dv.glm("y ~ factor(g) + year", cells, family, frequencies="n")
        )


# Any small table

VALUES = st.sampled_from([0, 0, 1, 1, 2, 3, 7, 0.25, 0.5, 0.9, -1, 1e3, np.nan])


@st.composite
def small_problems(draw):
    case = draw(st.sampled_from(CASES))
    data = case.data(n := draw(st.integers(1, 14)), draw(st.integers(0, 1000))).astype({"x": float})
    for column in draw(st.sets(st.sampled_from(["x", "y"]))):
        values = draw(st.lists(VALUES, min_size=n, max_size=n) | VALUES.map(lambda value: [value] * n))
        data[column] = values
    return case, data, draw(st.sampled_from(["1", "x", "g", "x + g", "0 + x"])), draw(st.sampled_from(case.links))


@given(small_problems())
@settings(max_examples=300)
def test_any_small_table_gives_a_local_maximum_or_a_named_error(problem):
    case, data, terms, link = problem
    try:
        with warnings.catch_warnings(action="ignore", category=dv.SeparationWarning):
            fit = case.fit(data, terms, link=link)
    except dv.DevianceError:
        return
    with warnings.catch_warnings(action="ignore", category=dv.DevianceWarning):
        fitted, predicted = fit.fitted, fit.predict(data.loc[fit.fitted.index])
    np.testing.assert_array_equal(predicted, fitted)
    is_silent = data.loc[fitted.index, "y"].eq(0) & ("hurdle" in case.arguments)  # about the count part
    assert not np.isnan(fitted[~is_silent]).any(axis=None)
    assert "Rows" in str(fit)
    solution, rng = fit._fitted.solution, np.random.default_rng(0)
    beta, problem = solution.estimate.beta, Problem(solution.rows, solution.family)
    value_at = np.errstate(all="ignore")(lambda beta: problem.at(beta, Order.VALUE).value)
    height = value_at(beta)
    for reach in np.repeat([1e-2, 1e-4, 1e-6], 5):
        nearby = beta + reach * (np.abs(beta) + 1e-3) * rng.normal(size=len(beta))
        assert value_at(nearby) <= height + 1e-6 * (1 + abs(height))


@pytest.mark.parametrize("large", [1e3, 1e8, 1e14, 1e20])
@pytest.mark.parametrize("third", [0, 1])
def test_a_tiny_group_beside_a_huge_one_is_no_limit(large, third):
    amounts = np.random.default_rng(0).gamma(2, 0.5, 60)
    data = pd.DataFrame({"g": np.repeat(list("abc"), 20), "y": amounts * np.repeat([large, 1, third], 20)})
    with warnings.catch_warnings(action="ignore", category=dv.SeparationWarning):
        fit = dv.glm("y ~ 0 + g", data, "quasipoisson")
    np.testing.assert_allclose(np.exp(fit.coef), data.groupby("g")["y"].mean(), rtol=1e-8)


def test_a_peak_that_only_rounding_makes_is_an_error():
    data = {
        "x": [0.066, -1.054, -1.484, -0.079, 0.106, 0.619],
        "z": [1.655, 1.542, -1.2, -1.352, 0.573, -0.02],
        "g": list("cabaaa"),
        "y": [1.148, 6.596, 21.953, 0.964, 0.054, 0.348],
    }
    with pytest.raises(dv.ConvergenceError, match="unbounded"):
        dv.glm("y ~ x + g", data, "weibull", dispersion="~ z")


def test_little_noise_on_a_large_mean_is_no_exact_fit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400)})
    data["y"] = data["x"] + rng.normal(size=400) * np.exp(data["x"] / 2)
    near, far = (dv.glm("y ~ x", data.assign(y=data["y"] + shift), dispersion="~ x") for shift in (0, 1e9))
    np.testing.assert_allclose(far.se, near.se, rtol=1e-5)
