"""An output replaces only its own kind, a copy keeps what was written, and a saved model keeps no rows."""

import csv
import io
import os
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deviance as dv
from deviance.cli.main import main

DATA = pd.DataFrame({"y": [1.0, 2, 4, 3], "x": [1.0, 2, 3, 5]})
NEW = ",x,account,country,version,n,mass\nid7,1.50,40063813339,NA,1.10,NA,1.5\nid9,2,1234567890123456789,US,1.1,3,\n"


@pytest.fixture(autouse=True)
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("d.csv", index=False)
    Path("new.csv").write_text(NEW)
    return dv.glm("y ~ x", "d.csv")


def rows_of(path, **dialect):
    return list(csv.reader(io.StringIO(Path(path).read_bytes().decode("utf-8-sig"), newline=""), **dialect))


WRITERS = {
    "model.json": lambda fit, path: fit.save(path),
    "report.html": lambda fit, path: fit.report(path),
    "out.csv": lambda fit, path: fit.predict_file("new.csv", path),
    "out.parquet": lambda fit, path: fit.predict_file("new.csv", path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_replaces_only_its_own_kind(name, fit):
    write, path = WRITERS[name], Path(name)
    for content in (
        b"y,x\n1,2\n",
        b"x,predicted sales\n1,2\n",
        b'{"format": "mine"}',
        b"<html></html>",
        DATA.to_parquet(),
    ):
        path.write_bytes(content)
        with pytest.raises(dv.DataError, match="would replace a file that is not"):
            write(fit, path)
        assert path.read_bytes() == content
    path.write_bytes(b"")
    write(fit, path)
    first = path.read_bytes()
    write(fit.update("y ~ 1"), path)
    assert b"" != first != path.read_bytes()


def test_an_input_is_never_replaced_however_it_is_passed(fit, monkeypatch):
    fit.predict_file("d.csv", "scored.csv")
    fit.save("model.json")
    content = Path("scored.csv").read_bytes()
    os.link("scored.csv", "twin.csv")
    for call in (
        lambda: fit.predict_file("scored.csv", "twin.csv"),
        lambda: dv.glm("y ~ x", "scored.csv").predict_file("new.csv", "./scored.csv"),
    ):
        with pytest.raises(dv.DataError, match="being read"):
            call()
    with open("scored.csv") as stream:
        monkeypatch.setattr("sys.stdin", stream)
        with pytest.raises(SystemExit):
            main(["predict", "model.json", "-", "--out", "scored.csv"])
    with open("scored.csv", "a") as stream, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", stream)
        with pytest.raises(SystemExit):
            main(["predict", "model.json", "scored.csv"])
    assert Path("scored.csv").read_bytes() == content


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("OUT.TSV", "\t")])
def test_cells_are_copied_as_they_were_written(name, delimiter, fit):
    fit.predict_file("new.csv", name)
    assert [row[:-1] for row in rows_of(name, delimiter=delimiter)] == rows_of("new.csv")


@settings(max_examples=25)
@given(
    st.lists(
        st.text('0159.,; "\nNAé#/', max_size=6).filter(lambda cell: "\n" not in cell or "," not in cell), min_size=1
    )
)
def test_any_cell_is_copied(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("copy")
    pd.DataFrame({"note": cells, "x": 1}).to_csv(folder / "in.csv", index=False)
    try:
        dv.glm("y ~ x", DATA).predict_file(folder / "in.csv", folder / "out.csv", separator=",")
    except dv.DataError:
        assert any("\n" in cell for cell in cells)  # which may be taken for a stray quotation mark
    else:
        assert [row[0] for row in rows_of(folder / "out.csv")[1:]] == cells


def test_parquet_gets_types_only_where_nothing_is_lost(fit):
    fit.predict_file("new.csv", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns("predicted").to_pydict() == {
        "": ["id7", "id9"],
        "x": [1.5, 2],
        "account": ["40063813339", "1234567890123456789"],
        "country": ["NA", "US"],
        "version": ["1.10", "1.1"],
        "n": [None, 3],
        "mass": [1.5, None],
    }


def test_columns_of_any_type_are_copied(fit):
    others = {
        "id": pa.array([2**60 + 1]),
        "month": pa.array(pd.period_range("2020", periods=1, freq="M")),
        "key": pa.array([uuid.UUID(int=1).bytes], pa.uuid()),
        "raw": pa.array([b"\xff"]),
        "price": pa.array([Decimal("-1.10")]),
        "list": pa.array([[1, 2]]),
        "wait": pa.array([90], pa.duration("s")),
    }
    pq.write_table(pa.table({"x": [1], **others}), "new.parquet")
    fit.predict_file("new.parquet", "out.parquet")
    assert pq.read_table("out.parquet").drop_columns("predicted").equals(pq.read_table("new.parquet"))
    fit.predict_file("new.parquet", "out.csv")
    expected = [str(2**60 + 1), "2020-01", str(uuid.UUID(int=1)), r"\xff", "-1.10", "[1, 2]", "0 days 00:01:30"]
    assert rows_of("out.csv")[1][1:-1] == expected


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_the_format_follows_the_name(ending, fit):
    for _ in range(2):
        fit.predict_file("d.csv", f"out.csv.{ending}")
    np.testing.assert_allclose(pd.read_csv(f"out.csv.{ending}")["predicted"], fit.fitted)


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out", "out.gz", "out.parquet.gz"])
def test_a_name_of_no_known_format_is_refused(name, fit):
    with pytest.raises(dv.DataError, match="must say its format"):
        fit.predict_file("d.csv", name)


def test_a_column_that_was_fitted_as_text_is_read_as_text():
    fit = dv.glm("y ~ version", DATA.assign(version=["1.1", "1.1", "1.10", "1.10"]))
    assert fit.predict("new.csv").tolist() == pytest.approx([3.5, 1.5])


def test_a_saved_model_holds_no_ids_or_values():
    data = pd.DataFrame({"y": np.arange(30.0), "x": 1000 + np.random.default_rng(0).normal(size=30)})
    data["id"] = [f"{j:05}7" for j in range(30)]
    own = {"half": lambda x: x / 2, "odd": lambda ids: np.array([int(text[-2]) % 2 for text in ids])}
    dv.glm('y ~ half(x) + odd(id) + I(id == "000037")', data, functions=own).save("model.json")
    text = Path("model.json").read_text()
    assert [name for name in data["id"] if f'"{name}' in text] == ["000037"]
    assert not any(f"{x:.8f}"[:-2] in text for x in data["x"])


def test_a_saved_model_names_no_separated_row_and_no_value_outside_its_bands():
    data = pd.DataFrame({"g": list("aaaabbbb"), "y": [0, 1, 0, 1, 1, 1, 1, 1], "x": [1, 2, 2, 1, 1, 2, 1, 97531]})
    with pytest.warns(dv.DevianceWarning):
        fit = dv.glm("y ~ g + cut(x, 0:2)", data.set_axis([f"patient {j}" for j in range(8)]), "binomial")
    fit.save("model.json")
    for secret in ("patient 4", "97531"):
        assert secret in " ".join(fit.summary().notes)
        assert secret not in Path("model.json").read_text()


def test_own_code_that_has_changed_is_refused():
    looms = dv.datasets.load("warpbreaks").assign(x=np.linspace(100, 900, 54))
    own = {
        "cap": lambda x, at: np.minimum(x, at),
        "score": lambda level: pd.Series(level).map({"L": 1, "M": 2, "H": 4}),
    }
    family = dv.ExponentialFamily(np.exp, dispersion=1, discrete=True, link="log")
    fit = dv.glm("breaks ~ cap(x, at = 500) + score(tension)", looms, family, functions=own)
    fit.save("model.json")
    assert dv.load("model.json", family=family, functions=own).predict(looms).equals(fit.predict(looms))
    for changed in (
        {"cap": lambda x, at: np.minimum(x, at + 1)},
        {"cap": lambda x, at: np.where(x > 880, 0, np.minimum(x, at))},
        {"score": lambda level: np.ones(len(level))},
    ):
        with pytest.raises(dv.FormulaError, match=f"function '{next(iter(changed))}' does not give the values"):
            dv.load("model.json", family=family, functions=own | changed)
    with pytest.raises(dv.FormulaError, match="family 'custom' does not give the values"):
        dv.load("model.json", family=dv.ExponentialFamily(lambda theta: -np.log(-theta), link="log"), functions=own)
