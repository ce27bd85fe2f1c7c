"""A column means the same in every container, in the fit and in new rows, and inside expressions."""

import datetime
import enum
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deviance as dv
from deviance.data.levels import label, look_alikes, merged_levels, spelt_value

# Three groups of two, with the means 10, 20 and 30.
Y = [9.0, 11, 19, 21, 29, 31]
K = np.array([1, 1, 2, 2, 3, 3])
MEANS = [10, 10, 20, 20, 30, 30]
IDS = [2**60 + int(k) for k in K]
DAYS = np.datetime64("2024-01-01") + K


def fit_to(column, terms="x", **arguments):
    return dv.glm(f"y ~ {terms}", {"y": Y, "x": column}, **arguments)


def from_duckdb(expression):
    table = pa.table({"y": Y, "k": K})
    return duckdb.connect().from_arrow(table).project(f"y, {expression} AS x")


LARGE = {
    "int64": np.array(IDS),
    "uint64": np.array(IDS, dtype=np.uint64),
    "list": IDS,
    "nullable": pd.array(IDS, "Int64"),
    "arrow": pa.array(IDS),
    "polars": pl.Series(IDS),
    "polars, 128 bits": pl.Series(IDS, dtype=pl.Int128),
    "decimal": pa.array(map(Decimal, IDS), pa.decimal128(20, 0)),
    "text": list(map(str, IDS)),
}


@pytest.mark.parametrize("kind", LARGE)
def test_large_integers_stay_exact(kind):
    fit = fit_to(LARGE[kind], "factor(x)")
    assert fit.coef.to_dict() == pytest.approx(
        {"Intercept": 10, f"factor(x)[{IDS[2]}]": 10, f"factor(x)[{IDS[4]}]": 20}
    )
    np.testing.assert_allclose(fit.means("x")["estimate"], [10, 20, 30])
    for other in LARGE.values():
        np.testing.assert_allclose(fit.predict({"x": other}), MEANS)
    np.testing.assert_allclose(fit_to(LARGE[kind], f"I(x == {IDS[4]})").coef, [15, 15])
    np.testing.assert_allclose(fit_to(LARGE[kind], f"I(x %in% c({IDS[2]}, {IDS[4]}))").coef, [10, 15])
    if kind != "text":
        np.testing.assert_allclose(fit_to(LARGE[kind], f"I(x > {IDS[2]})").coef, [15, 15])
    assert fit.means("x", at={"x": [IDS[2]]})["estimate"].iloc[0] == pytest.approx(20)
    assert fit_to(LARGE[kind], "1", cluster="x").se.equals(fit_to(K, "1", cluster="x").se)


def test_large_integers_beside_gaps_and_as_numbers():
    for column in (pd.array([*IDS[:5], None], "Int64"), pa.array([*IDS[:5], None]), [*IDS[:5], None]):
        np.testing.assert_allclose(fit_to(column, "factor(x)").coef, [10, 10, 19])
    assert fit_to(K * 10**17).coef["x"] == pytest.approx(1e-16)
    with pytest.raises(dv.DataError, match="lost digits"):
        fit_to(np.array(IDS, dtype=float), "1", cluster="x")


NUMBERS = {
    "timedelta64": K.astype("m8[D]"),
    "timedeltas": [datetime.timedelta(int(k)) for k in K],
    "list of timedelta64": list(K.astype("m8[D]")),
    "arrow durations": pa.array(K * 86_400, pa.duration("s")),
    "polars durations": pl.Series([datetime.timedelta(int(k)) for k in K]),
    "list of datetime64": list(DAYS),
    "dates and times": [day.item() if k % 2 else pd.Timestamp(day, tz="UTC") for k, day in zip(K, DAYS, strict=True)],
    "encoded dates": pa.array(DAYS).dictionary_encode(),
    "encoded numbers": pa.array(K).dictionary_encode(),
    "decimals beside integers": [1, Decimal(1), Decimal("2.0"), 2.0, np.int8(3), Decimal(3)],
    "arrow decimals": pa.array(K).cast(pa.decimal128(22, 2)),
    "sparse": pd.arrays.SparseArray(K),
    "masked dates": np.ma.masked_array(DAYS),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_durations_dates_and_decimals_are_numbers(kind):
    assert fit_to(NUMBERS[kind]).coef["x"] == pytest.approx(10)


def test_times_of_day_and_intervals_are_days():
    hours = [datetime.time(k) for k in K]
    for column in (hours, pa.array(hours), pl.Series(hours)):
        assert fit_to(column).coef["x"] == pytest.approx(240)
    assert dv.glm("y ~ x", from_duckdb("to_hours(k * 24)")).coef["x"] == pytest.approx(10)
    with pytest.raises(dv.DataError, match="months or years"):
        dv.glm("y ~ x", from_duckdb("to_months(k::INT)"))


@pytest.mark.parametrize(
    "column",
    [
        pd.period_range("2020", periods=6, freq="M"),
        pa.array(pd.period_range("2020", periods=6, freq="M")),
        pd.interval_range(0, 6),
        [object()] * 6,
        list(enum.Enum("Letter", "a b c")) * 2,
        [*DAYS[:5].tolist(), "unknown"],
        [*DAYS[:5].tolist(), 3],
        pa.array([[1]] * 6),
        pa.array([b"\xff"] * 6),
        K.astype("m8[M]"),
    ],
)
def test_a_type_that_is_not_known_is_refused(column):
    with pytest.raises(dv.DataError, match="Column 'x' holds .* cannot use"):
        fit_to(column)


def test_bytes_and_uuids_are_text():
    assert list(fit_to([b"a", b"a", b"b", b"b", b"c", b"c"]).coef.index) == ["Intercept", "x[b]", "x[c]"]
    np.testing.assert_allclose(fit_to([uuid.UUID(int=int(k)) for k in K]).fitted, MEANS)


@pytest.mark.parametrize(
    "doses",
    [[0.1, 0.1, 0.2, 0.2, 0.3, 0.1 + 0.2], np.float32(K / 10), pd.Categorical([0.1, 0.1, 0.2, 0.2, 0.3, 0.1 * 3])],
)
def test_values_that_differ_by_rounding_are_one_level(doses):
    fit = fit_to(doses, "factor(x)")
    assert list(fit.coef.index) == ["Intercept", "factor(x)[0.2]", "factor(x)[0.3]"]
    np.testing.assert_allclose(fit.predict({"x": [0.3, 0.1 * 3, np.float32(0.3)]}), 30)
    np.testing.assert_allclose(fit.means("x")["estimate"], [10, 20, 30])
    for terms in ("I(x == 0.3)", "I(x %in% c(0.3, 7))", 'I(x == "0.3")'):
        np.testing.assert_allclose(fit_to(doses, terms).coef, [15, 15])


@pytest.mark.parametrize("doses", [[0.1, 0.1, 0.2, 0.2, 0.3, 0.1 + 0.2], np.float32(K / 10)])
def test_orderings_and_bands_agree_with_equality(doses):
    for terms in ("I(x <= 0.3 & x > 0.2)", "I(x >= 0.3)", "cut(x, c(0, 0.2, 0.3))"):
        np.testing.assert_allclose(fit_to(doses, terms).coef, [15, 15])


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers())
def test_a_label_spells_itself(value):
    assert spelt_value(label(value)) == label(value)
    assert float(label(value)) == pytest.approx(value, rel=1e-7, abs=1e-44)


def test_an_unordered_dictionary_is_only_an_encoding():
    encoded = pa.array(["c", "c", "b", "b", "a", None]).dictionary_encode(null_encoding="encode")
    for column in (encoded, pd.arrays.ArrowExtensionArray(encoded)):
        assert fit_to(column).coef.to_dict() == pytest.approx({"Intercept": 29, "x[b]": -9, "x[c]": -19})
    ordered = pa.DictionaryArray.from_arrays(K - 1, ["c", "b", "a"], ordered=True)
    assert list(fit_to(ordered).coef.index) == ["Intercept", "x[b]", "x[a]"]
    enums = from_duckdb("(['c', 'b', 'a'])[k]::ENUM('c', 'b', 'a')")
    assert list(dv.glm("y ~ x", enums).coef.index) == ["Intercept", "x[b]", "x[a]"]


@given(st.permutations("abcde"), st.lists(st.sets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=4))
def test_parts_of_an_order_give_that_order_or_are_refused(order, subsets):
    parts = [tuple(level for level in order if level in subset) for subset in subsets]
    try:
        found = merged_levels(parts, True, "x")
    except dv.DataError:
        assert set.union(*subsets) not in subsets
    else:
        assert list(found) == [level for level in order if level in set.union(*subsets)]


@pytest.mark.parametrize("cell", ["#N/A", "#NULL!", "#DIV/0!", "#NAME?", "#WERT!", "#ДЕЛ/0!", "<NA>"])
def test_an_error_cell_is_never_a_level(cell):
    column = ["a", "a", "#1", "#1", "c", cell]
    for form in (column, pd.Categorical(column), pa.array(column)):
        fit = fit_to(form)
        assert (fit.nobs, fit.n_params) == (5, 4)
    assert fit_to([*K[:5], cell]).coef.index[1] == "x"


SITES = ["01", "01", "02", "02", "03", "03"]


@pytest.mark.parametrize("new", [[3], [3.0], ["3"], ["03"], pd.Categorical([3]), pa.array([3], pa.int8())])
@pytest.mark.parametrize(
    ("column", "terms", "expected"),
    [
        (SITES, "x", 30),
        (SITES, 'I(x == "03")', 30),
        (SITES, "I(x == 3)", 30),
        (SITES, 'I(x %in% c("02", "03"))', 25),
        (SITES, 'relevel(x, "02")', 30),
        (SITES, 'factor(x, labels = c("a", "b", "c"))', 30),
        (SITES, "interaction(x, x)", 30),
        (SITES, "as.numeric(x)", 30),
        (K, "as.numeric(x)", 30),
        (K, "log(x)", np.polyval(np.polyfit(np.log(K), Y, 1), np.log(3))),
        (pd.Categorical(K, [0, 1, 2, 3]), "as.numeric(x)", 30),
    ],
)
def test_new_rows_may_spell_a_value_in_another_type(column, terms, expected, new, tmp_path):
    (fit := fit_to(column, terms)).save(tmp_path / "model.json")
    for model in (fit, dv.load(tmp_path / "model.json")):
        assert model.predict({"x": new})[0] == pytest.approx(expected)


def test_a_number_that_could_be_two_levels_is_refused():
    fit = fit_to(["1.1", "1.1", "1.10", "1.10", "2", "2"])
    assert fit.predict({"x": "1.10"})[0] == pytest.approx(20)
    with pytest.raises(dv.DataError, match="could be the level '1.1' or '1.10'"):
        fit.predict({"x": 1.1})


def test_dates_and_numbers_do_not_stand_for_each_other(tmp_path):
    fit_to(DAYS).save(tmp_path / "model.json")
    model = dv.load(tmp_path / "model.json")
    for new in (DAYS[2], "2024-01-03", datetime.date(2024, 1, 3), pd.Timestamp("2024-01-03 01:00+01:00")):
        assert model.predict({"x": new})[0] == pytest.approx(20)
    assert model.predict({"x": [None]}).isna().all()
    for new, message in [
        (45294, "plain numbers"),
        ("03/01/2024", "text such as"),
        (datetime.timedelta(1), "durations"),
    ]:
        with pytest.raises(dv.DataError, match=f"fitted to dates in x, but is given {message}"):
            model.predict({"x": new})
    with pytest.raises(dv.DataError, match="fitted to numbers in x, but is given dates"):
        fit_to(K).predict({"x": DAYS})
    for terms in ('I(x == "2024-01-04")', 'I(x > "2024-01-03")'):
        np.testing.assert_allclose(fit_to(DAYS, terms).coef, [15, 15])
    with pytest.raises(dv.FormulaError, match="Compare a date with"):
        fit_to(DAYS, 'I(x == "04/01/2024")')
    assert fit_to(DAYS).means(at={"x": "2024-01-03"})["estimate"].iloc[0] == pytest.approx(20)
    with pytest.raises(dv.DataError, match="plain numbers"):
        fit_to(DAYS).means(at={"x": 45294})
    by_day = fit_to(DAYS, 'relevel(factor(x), "2024-01-03")')
    assert by_day.coef.index[1].endswith("[2024-01-02]")
    np.testing.assert_allclose(by_day.predict({"x": DAYS}), MEANS)
    for fit in (by_day, fit_to(DAYS)):
        assert fit.plot_effects().axes


def test_levels_that_look_alike_are_named():
    column = ["North", "north", "South", "South", "St. Ives", "St Ives"]
    for arguments in ({"terms": "x"}, {"terms": 'I(x == "North")'}, {"terms": "1", "cluster": "x"}):
        with pytest.warns(dv.DevianceWarning, match="'North' and 'north'; 'St Ives' and 'St. Ives'"):
            fit_to(column, **arguments)
    fit_to([*column[:4], "West", "West"], 'I(x %in% c("North", "north"))')
    assert look_alikes(("A", "A+", "A-", "-1", "1", "1.5", "15", "<5", ">5", "C", "C++", "1-2", "12")) == []


def test_values_outside_the_bands_are_named():
    with pytest.warns(dv.DevianceWarning, match=r"cut\(x, c\(1, 2, 3\)\) has no band for 1, which leaves 2 rows out"):
        fit = fit_to(K, "cut(x, c(1, 2, 3))")
    with pytest.warns(dv.DevianceWarning, match="no band for 0 and 85, which leaves 2 rows without a prediction"):
        np.testing.assert_allclose(fit.predict({"x": [85, 3, 0, None]}), [np.nan, 30, np.nan, np.nan])
    assert fit.predict({"x": [None]}).isna().all()
    assert fit_to(K, "is.na(cut(x, c(1, 2, 3)))").nobs == 6
    with pytest.raises(dv.DataError, match="not a number"):
        fit_to(K - 2, "cut(sqrt(x), c(-1, 0.5, 9))")


@pytest.mark.parametrize(
    ("terms", "baseline"),
    [
        ("x", 10),
        ('relevel(x, "b")', 20),
        ('factor(x, levels = c("c", "b", "a"))', 30),
        ('relevel(factor(x, labels = c("p", "z", "r")), "r")', 30),
    ],
)
def test_unknown_levels(terms, baseline):
    fit, new = fit_to(list("aabbcc"), terms), pd.DataFrame({"x": ["b", "z", None, "z"]}, index=[5, 6, 7, 8])
    with pytest.raises(dv.DataError, match=r"level 'z.*' in 2 rows \(6, 8\).*unknown="):
        fit.predict(new)
    np.testing.assert_allclose(fit.predict(new, unknown="missing"), [20, np.nan, np.nan, np.nan])
    np.testing.assert_allclose(fit.intervals(new, unknown="baseline")["estimate"], [20, baseline, np.nan, baseline])


def test_an_unknown_level_has_no_position():
    fit = fit_to(pd.Categorical(list("aabbcc")), "log(as.numeric(x))")
    assert fit.predict({"x": ["a", "z"]}, unknown="missing").isna().tolist() == [False, True]
    with pytest.raises(dv.DataError, match="no level 'z'"):
        fit.predict({"x": "z"}, unknown="baseline")
    with pytest.raises(dv.FormulaError, match="unknown='drop' is not known"):
        fit.predict({"x": "a"}, unknown="drop")


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x / x.max(),
        np.cumsum,
        lambda x: np.roll(x, 1),
        lambda x: pd.Series(x).rank(),
        lambda x: x > np.median(x),
        lambda x: pd.get_dummies(x).to_numpy(),
        lambda x: np.where(x == x.min(), "least", "other"),
    ],
)
def test_a_function_that_looks_at_other_rows_is_refused(function):
    with pytest.raises(dv.FormulaError, match="when the other rows change"):
        fit_to(K, "f(x)", functions={"f": function})


def test_a_function_that_fills_gaps_from_other_rows_is_refused():
    x = np.where(np.arange(500) == 7, np.nan, np.arange(500.0))
    with pytest.raises(dv.FormulaError, match="when the other rows change"):
        dv.glm("y ~ f(x)", {"y": np.arange(500) % 3, "x": x}, functions={"f": lambda x: pd.Series(x).ffill()})


def test_control_characters_stay_out_of_the_names_of_coefficients():
    assert list(fit_to(["a", "b\x1b[2J"] * 3).coef.index) == ["Intercept", r"x[b\x1b[2J]"]


def test_records_and_named_matrices():
    frame = pd.DataFrame({"body mass": K, "y": [0.0, 1, 1, 0, 0, 1], "day": DAYS[::-1] + np.array([0, 5, 0, 0, 1, 9])})
    expected = dv.glm("z ~ .", frame.assign(z=Y))
    for table in (frame, pl.from_pandas(frame), pa.table(frame)):
        fit = dv.glm_arrays(table, Y)
        pd.testing.assert_series_equal(fit.coef, expected.coef)
    np.testing.assert_allclose(fit.predict(frame.iloc[:, ::-1]), expected.fitted)
    for records in (frame.to_dict("records"), frame.to_records(index=False)):
        np.testing.assert_allclose(fit.predict(records), expected.fitted)
    assert fit.predict(frame.iloc[2])[0] == pytest.approx(expected.fitted[2])
    assert fit.predict([{"y": 1}, frame.to_dict("records")[0]]).isna().tolist() == [True, False]
    for bare in (pd.DataFrame(frame.iloc[:, :2].to_numpy()), frame["y"]):
        np.testing.assert_allclose(dv.glm_arrays(bare, Y).predict(bare), dv.glm_arrays(bare, Y).fitted)
    plain = dv.glm_arrays(frame.iloc[:, :2], pd.Series(Y, name="cost"))
    assert plain.formula == "cost ~ `body mass` + y"
    np.testing.assert_allclose(plain.predict(frame.iloc[:, :2].to_numpy()), plain.fitted)
    with pytest.raises(dv.DataError, match="fitted to dates in day"):
        fit.predict(np.ones((1, 3)))
    with pytest.raises(dv.DataError, match="another order"):
        dv.glm_arrays(frame, pd.Series(Y)[::-1])
