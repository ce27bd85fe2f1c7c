"""Files other than plain CSV, and what they keep of a column's meaning."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from catalogue import assert_same_fit

import deviance as dv
from deviance.data import partitions

DATA = pd.DataFrame({"y": [9.0, 11, 19, 21, 29, 31], "x": [1.5, 2, 4, 3, 7, 5], "g": list("aabbcc")})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(params=["loaded", "streamed"])
def _either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(partitions, "STREAM_FROM_CELLS", 1)


either_way = pytest.mark.usefixtures("_either_way")


@either_way
@pytest.mark.parametrize("name", ["d.csv.gz", "D.CSV.GZ", "d.csv.bz2", "d.csv.xz", "d.csv.zip"])
def test_compressed_text(name):
    DATA.to_csv(name, index=False)
    assert_same_fit(dv.glm("y ~ .", name), dv.glm("y ~ .", DATA))


def test_an_archive_of_several_files_is_refused(folder):
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr("a.csv", "y\n1\n")
        archive.writestr("b.csv", "y\n2\n")
    with pytest.raises(dv.DataError, match="holds a.csv and b.csv"):
        dv.read("d.zip")
    for name in ("bad.csv.zip", "bad.csv.xz", "bad.dta", "bad.sav"):
        (folder / name).write_text("y,x\n1,2\n")
        with pytest.raises(dv.DataError, match=f"Cannot read {name}"):
            dv.read(name)


@pytest.mark.parametrize(
    "content",
    [
        "y,x,,,\n1,2,a,b,c\n2,3,a,d,c\n",
        "Title,,,,\ny,x,,,\n\nu,v,a,b,c\nu,w,a,d,c\n",
        "y;x;;;\n2024-01-01;a;b;c;d\n2024-01-02;e;f;g;h\n",
    ],
)
def test_a_header_may_name_only_some_columns(content, folder):
    (folder / "d.csv").write_text(content)
    table = dv.read("d.csv")
    assert (list(table), len(table)) == (["y", "x", "column3", "column4", "column5"], 2)


def test_one_column_of_decimal_commas_has_no_row_names(folder):
    (folder / "d.csv").write_text("x\n1,5\n2,7\n")
    with pytest.raises(dv.DataError, match="separator="):
        dv.read("d.csv")
    assert dv.read("d.csv", separator=";")["x"].tolist() == [1.5, 2.7]


@either_way
def test_an_unnamed_first_column_is_data_or_names_the_rows():
    DATA.set_index("g").rename_axis(None).to_csv("groups.csv")
    assert list(dv.glm("y ~ .", "groups.csv").coef.index) == ["Intercept", "column1[b]", "column1[c]", "x"]
    DATA.set_index("x").rename_axis(None).to_csv("measured.csv")
    assert dv.read("measured.csv")["column1"].equals(DATA["x"])
    for index in (list("uvwxyz"), [7, 3, 5, 1, 0, 9], range(6)):
        named = DATA.set_axis(index)
        named.to_csv("d.csv")
        named.to_parquet("d.parquet")
        for name in ("d.csv", "d.parquet"):
            assert_same_fit(dv.glm("y ~ .", name), dv.glm("y ~ .", DATA))
            assert dv.read(name).index.tolist() == list(index)
    assert dv.glm("y ~ column1", "d.csv").nobs == 6


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_row_names_that_only_some_files_have(kind):
    getattr(DATA.iloc[[2, 0, 1]], f"to_{kind}")(f"a.{kind}")
    getattr(DATA[3:], f"to_{kind}")(f"b.{kind}", index=False)
    assert_same_fit(dv.glm("y ~ .", f"*.{kind}"), dv.glm("y ~ .", DATA))


@pytest.mark.parametrize("cell", ["-999", "-999.0", "-999.0000", "-9.99e2", "-9.990E+02"])
def test_a_missing_code_is_matched_by_value(cell, folder):
    (folder / "d.csv").write_text(f"y,x\n1,2.5\n2,{cell}\n")
    assert dv.read("d.csv", missing=-999)["x"].isna().tolist() == [False, True]


def test_a_missing_code_in_a_typed_file():
    columns = {
        "a": [1, -9],
        "b": np.float32([1, -9.9]),
        "c": ["NA", "?"],
        "d": pa.array([1, -9]).cast(pa.decimal128(21, 1)),
    }
    pq.write_table(pa.table(columns), "d.parquet")
    assert dv.read("d.parquet", missing=["NA", -9, -9.9, "?"]).isna().to_numpy().tolist() == [[False] * 4, [True] * 4]


def test_durations_in_text(folder):
    spans = pd.to_timedelta([1.5, 30], "h")
    pd.DataFrame({"a": spans, "b": ["01:30:00", "30:00:00"], "c": ["1:10", "1:20"]}).to_csv("d.csv", index=False)
    table = dv.read("d.csv")
    assert table["a"].tolist() == table["b"].tolist() == spans.tolist()
    assert table["c"].tolist() == ["1:10", "1:20"]


def test_a_sheet_s_numbers_are_not_parsed_again():
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        sheet.write_column(0, 0, ["number", 1.234, 2.345, -999.5])
        sheet.write_column(0, 1, ["mixed", 1.234, "1,5", "2.345,5"])
        sheet.write_column(0, 2, ["large", 1234567890123456, 1e20, 3])
        sheet.write_column(0, 3, ["label", 1.25, "a", "b"])
        sheet.write(0, 4, "time")
        sheet.write_column(1, 4, [0.25, 1.5, 100], clock)
    table = dv.read("d.xlsx", decimal=",", missing=-999.5).fillna({"number": 0})
    assert table.to_dict("list") == {
        "number": [1.234, 2.345, 0],
        "mixed": [1.234, 1.5, 2345.5],
        "large": [1234567890123456, 1e20, 3],
        "label": ["1.25", "a", "b"],
        "time": pd.to_timedelta([0.25, 1.5, 100], "D").tolist(),
    }


@either_way
@pytest.mark.parametrize("path", ["hive", "hive/**/*.parquet"])
def test_hive_partitions(path, folder):
    data = DATA.assign(g=["a/b", "a/b", "007", "007", "é", None], year=[2020, 2021] * 3)
    pq.write_to_dataset(pa.table(data), "hive", partition_cols=["g", "year"])
    (folder / "hive" / "_SUCCESS").touch()
    for terms in ("g + year", "year"):
        assert_same_fit(dv.glm(f"x ~ {terms}", path), dv.glm(f"x ~ {terms}", data))
    assert dv.glm("year ~ 1", path).coef.iloc[0] == pytest.approx(2020.5)
    assert list(dv.read("hive/g=007/*/*.parquet")) == ["y", "x", "year"]
    (folder / "hive" / "g=007" / "000000_0").touch()
    with pytest.raises(dv.DataError, match="not named as Parquet"):
        dv.read("hive")


@either_way
def test_files_that_store_one_column_in_different_types():
    kinds = [pa.string(), pa.binary(), pa.dictionary(pa.int8(), pa.string())]
    for j, kind in enumerate(kinds):
        pq.write_table(
            pa.table({"y": DATA["y"][::-1], "g": pa.array(DATA["g"][::-1].tolist()).cast(kind)}), f"{j}.parquet"
        )
    assert_same_fit(dv.glm("y ~ g", "*.parquet"), dv.glm("y ~ g", pd.concat([DATA] * 3)))


def test_sparks_far_dates():
    table = pa.table({"t": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(table, "d.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert dv.read("d.parquet")["t"][0].year == 9999


@either_way
def test_ordered_categories_across_files():
    def write(*parts):
        for j, levels in enumerate(parts):
            pd.DataFrame({"y": range(2 * len(levels)), "g": pd.Categorical(levels * 2, levels, True)}).to_parquet(
                f"{j}.parquet"
            )

    write(["mid", "high"], ["low", "mid"])
    assert list(dv.glm("y ~ g", "*.parquet").coef.index) == ["Intercept", "g[mid]", "g[high]"]
    assert list(dv.read("*.parquet")["g"].cat.categories) == ["low", "mid", "high"]
    for parts in ((["low", "high"], ["mid", "high"]), (["low", "high"], ["high", "low"])):
        write(*parts)
        with pytest.raises(dv.DataError, match="settles no one order"):
            dv.glm("y ~ g", "*.parquet")


@pytest.mark.parametrize("name", ["d.dta", "d.sav"])
def test_value_labels(name):
    coded = DATA.assign(dose=[1, 1, 2, 2, 3, 3], age=[30, 99, 41, 52, 63, 44], g=[*"aabbc", ""])
    labels = {"dose": {1: "none", 2: "low", 3: "high", 4: "unused"}, "age": {99: "refused"}}
    (pyreadstat.write_dta if name == "d.dta" else pyreadstat.write_sav)(coded, name, variable_value_labels=labels)
    assert dv.glm("y ~ dose", name).coef.to_dict() == pytest.approx(
        {"Intercept": 10, "dose[low]": 10, "dose[high]": 20}
    )
    assert dv.glm("y ~ g", name).nobs == 5
    with pytest.raises(dv.DataError, match="holds 99, which has the label 'refused'.*missing="):
        dv.glm("y ~ age", name)
    assert dv.read(name, missing="refused")["age"].isna().sum() == 1
    table = dv.read(name, missing=99, text="dose")
    assert_same_fit(dv.glm("y ~ age + as.numeric(dose)", table), dv.glm("y ~ age + as.numeric(dose)", coded.drop(1)))
