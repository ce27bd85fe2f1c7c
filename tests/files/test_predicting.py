import numpy as np
import pandas as pd
import pytest
from catalogue import CASES

import deviance as dv
from deviance.fit import saving

GAUSSIAN = CASES[0]


@pytest.fixture(autouse=True)
def small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(saving, "BATCH_ROWS", 16)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_pieces_give_the_predictions_of_the_whole(kind, out):
    data = GAUSSIAN.data(100).sort_values("g", ignore_index=True).astype({"g": "category"})
    data.loc[70, "x"] = np.nan
    fit = GAUSSIAN.fit(data, "scale(x) + g")
    getattr(data[:50], f"to_{kind}")(f"a.{kind}")
    getattr(data[50:].iloc[:, ::-1], f"to_{kind}")(f"b.{kind}")
    assert fit.predict_file(f"?.{kind}", out, intervals="prediction") == (100, 1)
    found = dv.read(out)
    assert list(found["g"]) == list(data["g"])
    np.testing.assert_allclose(found.iloc[:, -4:], fit.intervals(data, "prediction"), rtol=1e-12)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_without_rows_gives_a_header(kind):
    getattr(GAUSSIAN.data()[:0], f"to_{kind}")(f"none.{kind}")
    assert GAUSSIAN.fit().predict_file(f"none.{kind}", "out.csv") == (0, 0)
    assert list(dv.read("out.csv")) == ["x", "z", "g", "y", "predicted"]


def test_a_late_fault_names_its_row_and_keeps_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("predicted\n1\n")
    pd.DataFrame({"x": [1] * 59 + [-5]}).to_parquet("new.parquet")
    with pytest.raises(dv.DataError, match="row 60"):
        GAUSSIAN.fit(terms="log(x + 2)").predict_file("new.parquet", "out.csv")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["new.parquet", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "predicted\n1\n"


def test_a_warning_is_given_once():
    data = GAUSSIAN.data(50)
    data.to_parquet("new.parquet")
    fit = dv.glm("y ~ x + z", data.assign(z=2 * data["x"]))
    with pytest.warns(dv.DevianceWarning, match="cannot determine") as caught:
        assert fit.predict_file("new.parquet", "out.csv").without_prediction == 50
    assert len(caught) == 1


def test_the_input_is_never_replaced():
    GAUSSIAN.data().to_csv("new.csv")
    with pytest.raises(dv.DataError, match="would replace"):
        GAUSSIAN.fit().predict_file("*.csv", "new.csv")
