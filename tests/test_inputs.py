"""Every kind of table and column gives the same fit, and bad input gets an error that names the cause."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import assert_same_fit
from scipy import sparse
from threadpoolctl import threadpool_info

import deviance as dv


def table(n=80, seed=0):
    rng = np.random.default_rng(seed)
    x, g = rng.integers(0, 100, n), rng.choice(["lo", "mid", "hi"], n)
    data = pd.DataFrame(
        {"x": x, "z": rng.normal(size=n), "g": g, "member": rng.random(n) < 0.5, "w": rng.integers(1, 4, n)}
    )
    return data.assign(y=rng.poisson(np.exp(0.5 + x / 100)))


def poisson(data, formula="y ~ x + I(x^2) + z + g + member", **more):
    return dv.glm(formula, data, "poisson", **more)


def with_gaps(data):
    data = data.convert_dtypes()
    for row, column in enumerate(["x", "z", "g", "member", "y"]):
        data.loc[row, column] = pd.NA
    return data


FORMS = {
    "polars": pl.from_pandas,
    "polars lazy": lambda d: pl.from_pandas(d).lazy(),
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow in chunks": lambda d: pa.concat_tables([pa.Table.from_pandas(part) for part in (d[:30], d[30:])]),
    "lists": lambda d: d.to_dict("list"),
    "arrays": lambda d: {name: d[name].to_numpy() for name in d},
    "objects": lambda d: d.astype(object),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "twin labels": lambda d: d.set_axis([7] * len(d)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table(form):
    data = table()
    assert_same_fit(poisson(FORMS[form](data)), poisson(data), rtol=1e-10)
    assert_same_fit(poisson(FORMS[form](with_gaps(data))), poisson(data[5:]), rtol=1e-10)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32", "Int8"])
def test_arithmetic_is_in_float64(dtype):
    assert_same_fit(poisson(table().astype({"x": dtype})), poisson(table()), rtol=1e-12)


def test_declared_levels_keep_their_order_and_unused_ones_go():
    data = table().astype({"g": pd.CategoricalDtype(["none", "lo", "mid", "hi"])})
    enum = pl.from_pandas(table()).cast({"g": pl.Enum(["none", "lo", "mid", "hi"])})
    for form in (data, pa.Table.from_pandas(data), enum):
        assert list(poisson(form, "y ~ g").coef.index) == ["Intercept", "g[mid]", "g[hi]"]


def test_levels_are_named_as_pandas_prints_them():
    data = table().assign(band=lambda d: pd.cut(d["x"], [-1, 50, 100]))
    assert list(poisson(data, "y ~ band").coef.index) == ["Intercept", "band[(50, 100]]"]


def test_dates_and_times_of_any_library_are_days():
    data = table()
    days = pd.Timestamp("1970-01-01") + pd.to_timedelta(data["x"] + 20_000, unit="D")
    expected = poisson(data, "y ~ I(x + 20000)").coef.to_numpy()
    for column in (days, days.dt.date, days.dt.tz_localize("UTC"), pa.array(days.dt.date), pl.Series(days.dt.date)):
        np.testing.assert_allclose(poisson({"y": data["y"], "day": column}, "y ~ day").coef, expected)


def test_missing_rows_take_their_weights_along_and_are_reported():
    data = with_gaps(table()).sample(frac=1, random_state=0)
    fit = poisson(data, weights=data["w"].to_numpy())
    assert_same_fit(fit, poisson(data.dropna(), weights="w"))
    assert fit.fitted.index.equals(data.dropna().index)
    assert sorted(fit.predict(data).index[fit.predict(data).isna()]) == [0, 1, 2, 3]
    assert "5 with missing values" in str(fit)
    with pytest.raises(dv.DataError, match="y is missing in 1 row, first in row 4"):
        poisson(data, missing="raise")


def test_rows_of_weight_zero_count_for_nothing():
    data = table().assign(w=lambda d: d["w"] * (d["g"] != "hi"))
    data.loc[data["g"] == "hi", "z"] = np.inf
    assert_same_fit(dv.glm("y ~ z + g", data, weights="w"), dv.glm("y ~ z + g", data[data["w"] > 0], weights="w"))


def test_every_way_to_give_an_offset():
    data = table()
    fit = poisson(data, "y ~ z + offset(log(w))")
    for way in (
        {"offset": "log(w)"},
        {"exposure": "w"},
        {"exposure": data["w"]},
        {"offset": np.log(data["w"].to_numpy())},
    ):
        assert_same_fit(poisson(data, "y ~ z", **way), fit)
    assert fit.null_deviance == pytest.approx(poisson(data, "y ~ 1", exposure="w").deviance)
    np.testing.assert_allclose(
        fit.predict({"z": [0, 0, 0], "w": [0, 1, 10]}), np.exp(fit.coef.iloc[0]) * np.array([0, 1, 10])
    )
    with pytest.raises(dv.DataError, match="as an array"):
        poisson(data, "y ~ z", exposure=data["w"]).predict(data)
    rate = poisson(data, "y / w ~ z", weights="w")
    assert (rate.loglik, *rate.coef) == pytest.approx((fit.loglik, *fit.coef))


def test_every_way_to_give_a_binomial_response():
    data = table().assign(won=lambda d: d["y"] > 2)
    fit = dv.glm("won ~ g", data, "binomial")
    for response in ("I(y > 2)", "as.numeric(won)", "ifelse(won, 'yes', 'no')"):
        assert_same_fit(dv.glm(f"{response} ~ g", data, "binomial"), fit)
    groups = data.groupby("g")["won"].agg(["sum", "size"]).reset_index()
    pair, share = (
        dv.glm("cbind(sum, size - sum) ~ g", groups, "binomial"),
        dv.glm("sum/size ~ g", groups, "binomial", weights="size"),
    )
    np.testing.assert_allclose(pair.table(), fit.table(), rtol=1e-6)
    assert pair.loglik == pytest.approx(share.loglik)
    assert "chance that won is True" in str(fit)


@pytest.mark.parametrize("n", [80, 30_000])
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array])
def test_arrays(form, n):
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(n, 40)) * (rng.random((n, 40)) < 0.5)
    matrix[:, 39], matrix[3, 2] = matrix[:, 0] - matrix[:, 1], np.nan
    y = rng.poisson(np.exp(1 + matrix[:, 0] / 4))
    fit = dv.glm_arrays(form(matrix), y, "poisson")
    assert_same_fit(fit, dv.glm("y ~ .", pd.DataFrame(matrix).add_prefix("x").assign(y=y), "poisson"))
    assert fit.aliased == ["x39"]
    np.testing.assert_allclose(fit.predict(form(matrix[:5])), fit.fitted.reindex(range(5)))
    assert fit.update(". ~ x0").n_params == 2


@pytest.mark.parametrize("n", [80, 60_000])
def test_changing_a_data_frame_after_the_fit_changes_nothing(n):
    data = table(n).astype({"x": float})
    fit, untouched = poisson(data), poisson(data.copy())
    data.loc[:, "z"] = 0.0
    assert (fit.deviance, fit.update().deviance) == (untouched.deviance, untouched.deviance)


def test_changing_an_array_after_the_fit_is_harmless_or_noticed():
    small, large = (
        {name: values.to_numpy(float, copy=True) for name, values in table(n)[["y", "z"]].items()}
        for n in (80, 600_000)
    )
    fits, expected = (poisson(small, "y ~ z"), poisson(large, "y ~ z")), poisson(small, "y ~ z").deviance
    small["z"][:] = 0
    large["z"][[5, 6]] = large["z"][[6, 5]]
    assert fits[0].deviance == expected
    with pytest.raises(dv.DataError, match="'z' was changed in place"):
        _ = fits[1].deviance


def test_results_are_the_caller_s_to_change():
    fit = poisson(table())
    coef = fit.coef
    coef.iloc[:], coef.index.name = 0.0, "mine"
    assert (fit.coef != 0).all()
    assert fit.coef.index.name is None


def test_simultaneous_fits_agree_and_leave_blas_as_it_was(as_if_large):
    as_if_large(block_rows=500)
    data = table(4000)
    expected, before = poisson(data).table(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: poisson(data).table(), range(8)):
            pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert threadpool_info() == before


def test_a_large_fit_pickles(as_if_large):
    as_if_large()
    fit = poisson(table(500))
    assert_same_fit(pickle.loads(pickle.dumps(fit)), fit, rtol=1e-14)


def changed(column, row, value):
    data = table().astype({column: object if isinstance(value, str) else float})
    data.loc[row, column] = value
    return data


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: poisson(table().head(0)), "no rows"),
        (lambda: poisson(table().assign(z=np.nan)), "z is missing in 80 rows"),
        (lambda: poisson(table().assign(g=None)), "g is missing in 80 rows"),
        (lambda: poisson(changed("z", 7, np.inf)), "z is infinite in 1 row, first in row 7"),
        (lambda: poisson(changed("w", 7, -2), "y ~ log(w)"), r"log\(w\) is not a number .* row 7, where w is -2"),
        (lambda: poisson(changed("w", 7, 0), exposure="w"), r"log\(w\) is infinite .* above 0"),
        (lambda: poisson(changed("w", 7, -2), "y ~ I(sqrt(w) > 1)"), "not a number"),
        (lambda: poisson(changed("w", 7, -2), weights="w"), "negative, but w is -2 in row 7"),
        (lambda: poisson(changed("w", 7, 0.5), frequencies="w"), "whole"),
        (lambda: poisson(table(), weights=np.ones(79)), "79 values, but the table has 80 rows"),
        (lambda: poisson(table(), weights=table()["w"].sort_values()), "another order"),
        (lambda: poisson(table(), weights="g"), "text such as"),
        (lambda: poisson(table(), weights=0), "the weight is zero in 80 rows"),
        (lambda: poisson(changed("y", 7, -9)), "y is -9 in row 7"),
        (lambda: poisson(changed("y", 7, 2.5)), "y is 2.5 in row 7.*quasipoisson"),
        (lambda: poisson(changed("y", 7, "none")), "'none'"),
        (lambda: poisson(changed("z", 7, "n/a")), "z looks like numbers, but is text because of 'n/a'"),
        (lambda: poisson(changed("x", 7, "l2"), "y ~ x"), r"'l2'.*factor\(x\)"),
        (lambda: poisson(changed("x", 7, "l2"), "y ~ log(x)"), r"In log\(x\).*'l2'"),
        (lambda: poisson(table().assign(g="lo")), "only the level 'lo'"),
        (lambda: poisson(pd.concat([table(), table()["z"]], axis=1)), "2 columns named 'z'"),
        (lambda: poisson(table().head(4), "y ~ x * z * w"), "8 coefficients but only 4 rows"),
        (lambda: poisson(table().assign(z=1e200)), "too large"),
        (lambda: poisson(table().assign(z=lambda d: d["z"] * 1e-170)), "too small"),
        (lambda: poisson(table().assign(z=1j)), "complex"),
        (lambda: poisson({"y": [1, 2], "x": [1]}), "equally many"),
        (lambda: poisson(np.ones((3, 3))), "glm_arrays"),
        (lambda: poisson(table()).predict(table().assign(g="mdi")), "'mdi'.*no fitted row"),
        (lambda: poisson(table()).predict(table().drop(columns="z")), "no column 'z'"),
        (lambda: dv.glm("cbind(y, w - y) ~ z", table(), "binomial"), "more successes than trials"),
        (lambda: dv.glm("y ~ z", table(), "binomial"), "cbind"),
        (lambda: dv.glm("y / 100 ~ z", table(), "binomial"), "trials"),
        (lambda: dv.glm("g ~ z", table(), "binomial"), "multinomial"),
        (lambda: dv.glm("g ~ z", table(), "ordinal"), r"factor\(g, levels = c\("),
        (lambda: dv.glm("y ~ z", table(), "gamma"), "above 0.*tweedie"),
        (lambda: dv.glm("y ~ z", table(), "truncated_poisson"), "hurdle"),
        (lambda: dv.glm("y / max(y) ~ z", table(), "beta"), "strictly between"),
        (lambda: dv.glm("y ~ z", table().assign(y=0.5), "beta"), "0.5 in every row"),
        (lambda: dv.glm("member ~ z", table(), "beta_binomial"), "one trial"),
        (lambda: dv.glm("Surv(w, member) ~ z", table(), "gamma"), "weibull"),
        (lambda: dv.glm_arrays(np.ones((5, 1)), np.ones(4)), "4 values"),
        (lambda: dv.glm_arrays([["a"]], [1]), "numbers"),
    ],
)
def test_bad_data(call, message):
    with pytest.raises(dv.DataError, match=message):
        call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "poison"}, "Did you mean 'poisson'"),
        ({"link": "logti"}, "Did you mean 'logit'"),
        ({"family": "chi_squared"}, "df"),
        ({"method": "Firth"}, "'firth'"),
        ({"method": "firth"}, "binomial and Poisson"),
        ({"zero_inflation": "~ 1"}, "counts"),
        ({"family": "poisson", "zero_inflation": "z"}, "one-sided"),
        ({"family": "poisson", "zero_inflation": "~ 1", "hurdle": "~ 1"}, "not both"),
        ({"family": "poisson", "dispersion": "~ z"}, "second parameter"),
        ({"family": "multinomial", "offset": "z"}, "no meaning"),
        ({"family": "ordinal", "link": "log"}, "onto"),
        ({"weights": "ww"}, "no column 'ww'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(dv.FormulaError, match=message):
        dv.glm("y ~ z", table(), **arguments)


def test_a_design_past_the_limit_is_refused_before_it_is_built():
    rng = np.random.default_rng(0)
    data = {
        "y": rng.normal(size=100_000),
        "a": rng.integers(20_000, size=100_000),
        "b": rng.integers(20_000, size=100_000),
    }
    with pytest.raises(dv.DataError, match="past the limit"):
        dv.glm("y ~ factor(a) + factor(b)", data)
    with pytest.raises(dv.DataError, match="coefficients but only"):
        dv.glm("y ~ factor(a) * factor(b)", data)
