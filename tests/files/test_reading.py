import datetime
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import deviance as dv
from deviance.data.files import text, typed

CLEAN = "y,x,g\n1,0.5,F\n4,,T\n2,-1.25,Zürich\n"
TABLE = {"y": [1, 4, 2], "x": [0.5, None, -1.25], "g": ["F", "T", "Zürich"]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def contents(table):
    return {name: [None if pd.isna(value) else value for value in values] for name, values in table.items()}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 0, row)
        return tmp_path / "book.xlsx"

    return workbook


SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title from a spreadsheet": "Survey;;\n;;\n" + EUROPEAN,
    "comments": "# exported today\n# second\n" + CLEAN,
    "blank rows": CLEAN.replace("F\n", "F\n\n  \n") + ",,\n,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",T", ',  "T"'),
    "NA": CLEAN.replace(",,", ", NA,"),
    "row names": '"","y","x","g"\n"1",1,0.5,"F"\n"2",4,NA,"T"\n"3",2,-1.25,"Zürich"\n',
    "row names from write.table": "y\tx\tg\n1\t1\t0.5\tF\n2\t4\tNA\tT\n3\t2\t-1.25\tZürich\n",
    "row names beside commas": "y,x,g\n1,1,0.5,F\n2,4,NA,T\n3,2,-1.25,Zürich\n",
    "row names beside semicolons": '"y";"x";"g"\n"a";1;0,5;"F"\n"b";4;NA;"T"\n"c";2;-1,25;"Zürich"\n',
    "row names beside spaces": '"y" "x" "g"\n"1" 1 0.5 "F"\n"2" 4 NA "T"\n"3" 2 -1.25 "Zürich"\n',
    "lined up": "   y      x  g\n   1   0.50  F\n   4     NA  T \n\n   2  -1.25  Zürich\n",
    "as R prints it": "  y     x      g\n1 1  0.50      F\n2 4    NA      T\n3 2 -1.25 Zürich\n",
    "a title above spaces": "Survey of spring\n\n# by plot\ny    x   g\n1  0.5   F\n4   NA   T\n2 -1.25  Zürich\n\x1a",
    "decimal commas beside spaces": '"y" "x" "g"\n"1" 1 0,5 "F"\n"2" 4 NA "T"\n"3" 2 -1,25 "Zürich"\n',
    "single spaces": CLEAN.replace(",", " "),
    "a title above semicolons": "Survey, spring\n" + EUROPEAN,
    "an error cell": CLEAN.replace(",,", ",#DIV/0!,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("kind", SAME)
def test_files_as_people_save_them(kind, write):
    assert contents(dv.read(write(SAME[kind]))) == TABLE


@pytest.mark.parametrize("kind", SAME)
def test_large_files_are_read_in_pieces_alike(kind, write, monkeypatch):
    monkeypatch.setattr(typed, "HELD_BYTES", 0)
    monkeypatch.setattr(text, "PIECE_BYTES", 32)
    assert contents(dv.read(write(gzip.compress(SAME[kind].encode()), "it's [a].csv.gz"))) == TABLE


def test_gzip_and_standard_input(write, monkeypatch):
    assert contents(dv.read(write(gzip.compress(CLEAN.encode()), "table.csv.gz"))) == TABLE
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert contents(dv.read("-")) == TABLE


def test_a_late_piece_decides_the_type_of_the_early_ones(write, monkeypatch):
    monkeypatch.setattr(typed, "HELD_BYTES", 0)
    monkeypatch.setattr(text, "PIECE_BYTES", 64)
    with pytest.warns(dv.DevianceWarning, match="data row 51 of column 'x'"):
        assert dv.read(write("y,x\n" + "1,2.50\n" * 50 + "2,n/a\n"))["x"][0] == "2.50"


def test_lists_within_cells_do_not_pass_for_columns(write):
    assert contents(dv.read(write("y,tags\n1,a;b;c\n2,d;e;f\n"))) == {"y": [1, 2], "tags": ["a;b;c", "d;e;f"]}


@pytest.mark.parametrize("cells", [["New York", "San Diego"], ["Plot 1", "Plot 2"], ["(0, 5]", "(5, 10]"]])
def test_one_column_whose_labels_hold_spaces(cells, write):
    assert contents(dv.read(write(pd.DataFrame({"g": cells}).to_csv(index=False)))) == {"g": cells}


def test_commas_within_the_cells_of_an_aligned_table(write):
    table = dv.read(write("y  g\n1  (0,5]\n2  <NA>\n3  (5,10]\n4  (5,10]\n"))
    assert contents(table) == {"y": [1, 2, 3, 4], "g": ["(0,5]", None, "(5,10]", "(5,10]"]}


def test_a_late_decimal_is_not_rounded(write):
    assert dv.read(write("y,x\n" + "1,2\n" * 100_000 + "2.5,3\n"))["y"].iloc[-1] == 2.5


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["TRUE", "false", ""], {}, [True, False, None]),
        (["007", "120"], {}, ["007", "120"]),
        (["12345678901234567", "12345678901234568"], {}, ["12345678901234567", "12345678901234568"]),
        (["1", "2"], {"text": "v"}, ["1", "2"]),
        (["NA", "ZA"], {"missing": []}, ["NA", "ZA"]),
        (["two\nlines", "b"], {}, ["two\nlines", "b"]),
        (["none", "some"], {}, ["none", "some"]),
        (["1", "2", "control"], {}, ["1", "2", "control"]),
        (["1_000", "2_000"], {}, ["1_000", "2_000"]),
        (["1.234", "1e-3", "Inf"], {}, [1.234, 0.001, np.inf]),
        (["1,234", "2,345.5"], {}, [1234, 2345.5]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1.234", "2 345,5"], {}, [1234, 2345.5]),
        (["1,5", "-9,0", "2"], {"decimal": ",", "missing": -9}, [1.5, None, 2]),
        (["1,5", "3e-07"], {"decimal": ","}, [1.5, 3e-7]),
        (["-999.0", "5"], {"missing": -999}, [None, 5]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["n/a", "-999", "5"], {"missing": ["n/a", "-999"]}, [None, None, 5]),
        (["2024-01-31", "2024/2/1"], {}, [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]),
        (["01/02/2024"], {"dates": "%d/%m/%Y"}, [datetime.date(2024, 2, 1)]),
        (["2024-01-31T12:00:00+02:00", "2024-02-01"], {}, [pd.Timestamp("2024-01-31 10:00"), pd.Timestamp("2024-02")]),
    ],
)
def test_what_a_column_means(cells, options, values, write):
    table = dv.read(write("y,v\n" + "".join(f'1,"{cell}"\n' for cell in cells)), **options)
    assert contents(table)["v"] == values


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("y;v\n1;1,234\n", 1.234),
        ("y;v\n1.5;1.234\n", 1.234),
        ("y\tv\n1,5\t1,234\n", 1.234),
        ("y\tv\n1\t1.234\n", 1.234),
    ],
)
def test_the_rest_of_a_file_can_settle_the_decimal_mark(content, value, write):
    assert dv.read(write(content))["v"][0] == value


@pytest.mark.parametrize(
    ("separator", "cell", "remedy"),
    [
        (",", '"1,234"', "decimal="),
        (",", '"1,2"', "decimal="),
        ("\t", "1,234", "decimal="),
        (";", "1.234", "decimal="),
        (",", "n/a", r'missing=\["NA", "n/a"\]'),
        (",", "#REF", "missing="),
        (",", "<0.1", 'text="v"'),
        (",", "(5)", "not a plain number"),
    ],
)
def test_an_unclear_cell_stops_only_a_model_that_uses_it(separator, cell, remedy, write):
    rows = [["y", "v"], ["1", "2"], ["3", cell], *([str(k), str(k * k)] for k in range(5))]
    path = write("\n".join(map(separator.join, rows)))
    assert dv.glm("y ~ 1", path).nobs == 7
    with pytest.raises(dv.DataError, match=rf"table.csv, data row 2 of column 'v'.*{remedy}"):
        dv.glm("y ~ log(v)", path)
    with pytest.warns(dv.DevianceWarning, match=remedy):
        assert dv.read(path)["v"][1] == cell.strip('"')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "table.csv is not UTF-8 text near .*rich.*encoding="),
        (CLEAN.encode("utf-16"), "utf-16"),
        ("", "table.csv is empty"),
        ("y,x\n", "no rows"),
        ("1,2\n3,4\n", "only numbers in row 1"),
        ("y,x\n1,2\n3,4\n5,6,7\n", "Line 4 of .* more cells"),
        ("y,x\n1,2\n3\n5,6\n", "Line 3 of .* fewer cells"),
        ('y,x\n1,"a\n2,b\n', "data row 1 .* quotation mark"),
        ('y,x,z\n1,"a,2\n2,b,3\n3,"c,4\n5,d,6\n', "data row 1 .* quotation mark"),
        (b"y,x\n" + b"1,a\n" * 5000 + b"2,\xfc\n", "not UTF-8 text in line 5,002"),
        ("Title\n\ny,x\n1,2\n\n3,4\n5\n", "Line 7 of"),
        ("y  x\n1  2\n3  4\n   5\n", "Line 4 of .* fewer cells"),
        ("y, g;x, cm\n1,5;2,5\n", 'commas or semicolons.*separator=";"'),
        ("y,x\n3,10,0.5\n7,20,0.7\n", "Line 2 of .* more cells"),
        ("x y\nNew York 1\nSan Diego 2\n", "Line 2 of .* more cells"),
        ("x y\n2024-01-01 10:00:00 1\n2024-01-02 11:00:00 2\n", "Line 2 of .* more cells"),
        ("y,x\n1.5,2,a\n2.5,3,b\n", "Line 2 of .* more cells"),
        ("y,x,x\n1,2,3\n", "2 columns named 'x'"),
        ("y,x\n1,03/04/2024\n2,04/04/2024\n", "dates="),
        ('y,x\n1,1.5\n2,"2,5"\n', "one decimal mark"),
    ],
)
def test_what_cannot_be_read_is_named(content, message, write):
    with pytest.raises(dv.DataError, match=message):
        dv.glm("y ~ x", write(content))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        ('"y" "x" "g"\n"1" 1 0.5 "F"\n"2" 4 NA "T"\n"3" 2 -1.25 "Zürich"\n', {"separator": " "}),
        ("a,full,title\n" + CLEAN, {"skip": 1}),
    ],
)
def test_the_options_settle_it(content, options, write):
    assert contents(dv.read(write(content), **options)) == TABLE


def test_a_row_of_sums_is_pointed_out(write):
    with pytest.warns(dv.DevianceWarning, match="data row 3 of column 'plot' holds 'TOTAL'"):
        dv.glm("y ~ x", write("plot,y,x\na,1,2\nb,3,5\nTOTAL,4,7\n"))


def test_only_local_files_are_read(tmp_path):
    with pytest.raises(dv.DataError, match="Only local files"):
        dv.read(f"file://{tmp_path}/table.csv")
    with pytest.raises(dv.DataError, match="is a folder"):
        dv.read(tmp_path)


def test_a_glob_is_one_table(write, tmp_path):
    write("y,g\n1,7\n", "a.csv")
    write("g;y\nx;2,5\n", "b.csv")
    assert contents(dv.read(tmp_path / "*.csv")) == {"y": [1, 2.5], "g": ["7", "x"]}
    write("y,h\n1,7\n", "c.csv")
    with pytest.raises(dv.DataError, match="a.csv has 'g' and .*c.csv has not"):
        dv.read(tmp_path / "*.csv")


def test_levels_are_whole_and_can_be_ordered(write):
    path = write("y,year\n1,1990\n2,1991\n4,\n3,1990\n")
    assert list(dv.glm("y ~ factor(year)", path).coef.index) == ["Intercept", "factor(year)[1991]"]
    assert dv.glm("y ~ year", dv.read(path, levels={"year": [1991, 1990]})).coef.index[1] == "year[1990]"
    with pytest.raises(dv.DataError, match="leave out '1991'"):
        dv.read(path, levels={"year": [1990]})


def test_parquet_keeps_the_meaning_of_categories(tmp_path):
    path, looms = tmp_path / "looms.parquet", dv.datasets.load("warpbreaks")
    looms = looms.assign(shift=pd.Categorical(np.arange(54) % 3)).sample(frac=1, random_state=0)
    looms.to_parquet(path)
    pd.testing.assert_series_equal(dv.glm("breaks ~ .", path).coef, dv.glm("breaks ~ .", looms).coef)
    pl.DataFrame({"y": [1, 2, 4], "g": ["b", "a", "b"]}, {"y": int, "g": pl.Categorical}).write_parquet(path)
    assert dv.glm("y ~ g", path).coef.index[1] == "g[b]"


def test_a_workbook_keeps_digits_codes_and_dates(workbook):
    day = datetime.date(2024, 2, 1)
    path = workbook(
        data=[["Survey"], [], ["x", "code", "day", "ok"], [1 / 3, "007", day, True], [1e-12, 12, day, False], ["NA"]]
    )
    assert contents(dv.read(path)) == {
        "x": [1 / 3, 1e-12, None],
        "code": ["007", "12", None],
        "day": [day, day, None],
        "ok": [True, False, None],
    }


def test_a_sheet_is_chosen_by_name_or_number(workbook):
    path = workbook(notes=[["note"], ["hello"]], counts=[["y"], [3]])
    assert contents(dv.read(path, sheet="counts")) == contents(dv.read(path, sheet=2)) == {"y": [3]}
    with pytest.warns(dv.DevianceWarning, match='sheet="counts"'):
        dv.read(path)
    with pytest.raises(dv.DataError, match="Did you mean 'counts'"):
        dv.read(path, sheet="count")


@pytest.mark.parametrize("name", ["bad.xlsx", "bad.parquet", "bad.csv.gz"])
def test_a_damaged_file_is_named(name, write):
    with pytest.raises(dv.DataError, match=f"Cannot read .*{name}"):
        dv.read(write(CLEAN, name))


def test_new_rows_may_spell_their_columns_otherwise(write):
    fit = dv.glm("y ~ code + x", write("y,code,x\n1,007,1\n2,A,2\n5,007,3\n3,A,5\n"))
    assert fit.predict(write("code,x\n7,03\n"))[0] == pytest.approx(fit.fitted[2], rel=1e-14)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text("ab'\",;{}%\\é", max_size=6)), min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, rows, dialect):
    table = pd.DataFrame([(x, f"<{label}>") for x, label in rows], columns=["x", 'it\'s "g"'])
    table.to_csv(path := tmp_path_factory.mktemp("table") / "t.csv", sep=dialect[0], decimal=dialect[1])
    assert contents(dv.read(path)) == contents(table)
