"""Files, queries and clusters give the fit of the same rows in memory."""

import os
import pickle
import tempfile
import warnings
from contextlib import contextmanager, nullcontext

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catalogue import assert_same_fit, every_family
from distributed import Client, LocalCluster

import deviance as dv
from deviance.data import partitions
from deviance.data.partitions import base
from deviance.formula.samples import SampleInMemory, ScatteredSample
from deviance.model import preparation


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(partitions, "STREAM_FROM_CELLS", 1)
    monkeypatch.setattr(base, "PIECE_ROWS", 400)
    monkeypatch.setattr(preparation, "LOAD_ROWS", 0)


def claims(n=1500):
    """Sorted, so that most levels are absent from most pieces, and with gaps."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.gamma(2, size=n), "age": rng.integers(5, 15, n), "years": rng.uniform(0.1, 1, n)})
    data["region"] = np.sort(rng.choice(["east", "north", "west"], n))[::-1]
    data["y"] = rng.poisson(data["years"] * rng.gamma(2, 1 + data["x"] / 3))
    data["times"], data["firm"] = rng.integers(0, 3, n), np.arange(n) // 40
    data.loc[rng.random(n) < 0.03, "x"] = np.nan
    data.loc[rng.random(n) < 0.03, "region"] = None
    return data


def as_files(data, folder, edges=(0, 600, 600, 1100, None)):
    for i in range(len(edges) - 1):
        table = pa.Table.from_pandas(data[edges[i] : edges[i + 1]], pa.Schema.from_pandas(data, preserve_index=False))
        pq.write_table(table, folder / f"part{i}.parquet", row_group_size=500)
    return str(folder / "*.parquet")


def as_csv(data, folder):
    data.to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv"


SOURCES = {
    "parquet": as_files,
    "csv": as_csv,
    "polars": lambda data, folder: pl.scan_parquet(as_files(data, folder)),
    "duckdb": lambda data, folder: duckdb.connect().read_parquet(as_files(data, folder)),
    "dask": lambda data, folder: dd.read_parquet(as_files(data, folder)),
}
FORMULA = "y ~ ns(x, 3) + relevel(region, 'north') + factor(age)"


def is_streamed(fit):
    return fit._fitted.cases.rows.is_streamed


@pytest.mark.parametrize("source", SOURCES)
def test_every_source(source, tmp_path):
    data = claims()
    streamed, loaded = (
        dv.glm(FORMULA, rows, "poisson", exposure="years") for rows in (SOURCES[source](data, tmp_path), data)
    )
    assert is_streamed(streamed)
    assert_same_fit(streamed, loaded, rtol=1e-8)
    assert str(streamed) == str(loaded)
    pd.testing.assert_series_equal(streamed.fitted, loaded.fitted, check_index_type=False)
    assert_same_fit(streamed.update(". ~ . + times"), loaded.update(". ~ . + times"), rtol=1e-8)


@every_family
def test_every_family(case, tmp_path):
    data = case.data(700).sort_values(["g", "y"], ignore_index=True)
    streamed, loaded = case.fit(as_files(data, tmp_path, (0, 300, None))), case.fit(data)
    np.testing.assert_allclose(streamed.coef, loaded.coef, rtol=1e-8)
    np.testing.assert_allclose(streamed.se, loaded.se, rtol=1e-7)
    assert streamed.deviance == pytest.approx(loaded.deviance, rel=1e-8)


@pytest.mark.parametrize("frequencies", [None, "times"])
@pytest.mark.parametrize(
    "term",
    [
        "poly(scale(x), 3)",
        "bs(x, df = 6, Boundary.knots = c(0.5, 4))",
        "cut(x, 3) + I(age > median(age))",
        "as.numeric(factor(age))",
        "interaction(region, age > 9)",
        "ifelse(x > mean(x), region, 'low')",
    ],
)
def test_functions_learn_from_all_rows(term, frequencies, tmp_path):
    data = claims().sort_values("age", ascending=False, ignore_index=True)
    streamed, loaded = (
        dv.glm(f"y ~ {term}", rows, frequencies=frequencies) for rows in (as_files(data, tmp_path), data)
    )
    pd.testing.assert_frame_equal(streamed.table(), loaded.table(), rtol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_scattered_quantiles_are_exact(seed):
    rng = np.random.default_rng(seed)
    values, counts = (
        np.sort(rng.exponential(size=20_000).round(seed + 1) * (rng.random(20_000) < 0.7)),
        rng.integers(1, 4, 20_000),
    )
    parts = [
        SampleInMemory(*part) for part in zip(np.array_split(values, 7), np.array_split(counts * 1.0, 7), strict=True)
    ]
    shares = [0, 1, *rng.random(9)]
    found = ScatteredSample(lambda function: map(function, parts)).quantiles(shares)
    np.testing.assert_allclose(found, np.quantile(values.repeat(counts), shares), rtol=1e-13)


def test_categories_that_differ_between_files(tmp_path):
    data = claims().astype({"age": "category"})
    for i, part in enumerate((data[:700], data[700:])):
        part.astype({"region": "category"}).to_parquet(tmp_path / f"part{i}.parquet")
    assert_same_fit(dv.glm("y ~ region + age", str(tmp_path / "*.parquet")), dv.glm("y ~ region + age", data))


def test_questions_put_to_a_streamed_fit(tmp_path):
    data = claims()
    weights = 1.0 + (data["age"] > 9).to_numpy()
    streamed, loaded = (
        dv.glm("y ~ x + region", rows, "negative_binomial", weights=weights)
        for rows in (as_files(data, tmp_path), data)
    )
    for question in (
        lambda fit: fit.update(cov="HC3").table(),
        lambda fit: fit.update(cluster="firm", cov="HC0").table(),
        lambda fit: fit.update(cluster=["firm", "age"]).table(),
        lambda fit: fit.update(cov="HAC", time="age", lags=2).table(),
        lambda fit: fit.update(sampling_weights="age + 1", strata="region", cluster="firm").table(),
        lambda fit: fit.anova(),
        lambda fit: fit.means("region"),
        lambda fit: dv.compare(fit, fit.update(family="poisson")),
    ):
        pd.testing.assert_frame_equal(question(streamed), question(loaded), rtol=1e-6)
    streamed.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        dv.load(tmp_path / "model.json").predict(str(tmp_path / "*.parquet")), loaded.predict(data)
    )
    simple = {"family": "poisson", "weights": None}
    assert streamed.update(**simple).check().table["verdict"].equals(loaded.update(**simple).check().table["verdict"])


def test_separation_and_aliasing(tmp_path):
    data = claims().assign(y=lambda d: d["y"] * (d["region"] != "north"), twice=lambda d: 2 * d["x"])
    with pytest.warns(dv.SeparationWarning):
        streamed, loaded = (
            dv.glm("y ~ x + twice + region", rows, "poisson") for rows in (as_files(data, tmp_path), data)
        )
    assert (streamed.separated, streamed.aliased) == (["region[north]"], ["twice"])
    pd.testing.assert_frame_equal(streamed.table(), loaded.table(), rtol=1e-6)


def test_a_large_parquet_file_is_read_at_most_ten_times(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "PIECE_ROWS", 50_000)
    data = claims(120_000)
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=50_000)
    fit = dv.glm("y + 1 ~ x + region + factor(age)", tmp_path / "rows.parquet", "gamma", "log")
    assert fit._fitted.cases.table.passes <= 10
    np.testing.assert_allclose(fit.table(), fit.update(data=data).table(), rtol=1e-6)


def test_errors_name_the_file_or_the_row(tmp_path):
    data = claims()
    fit = dv.glm("y ~ x", pattern := as_files(data, tmp_path), "poisson")
    data.assign(y=np.where(data.index == 1200, -9, data["y"]))[1100:].to_parquet(
        tmp_path / "part3.parquet", index=False
    )
    with pytest.raises(dv.DataError, match="part3.parquet has changed"):
        _ = fit.deviance
    with pytest.raises(dv.DataError, match="y is -9 in row 1,201 of the file's data"):
        dv.glm("y ~ 1", pattern, "poisson")
    with pytest.raises(dv.FormulaError, match="Did you mean 'region'"):
        dv.glm("y ~ regoin", pattern)
    for odd in (data.drop(columns="age"), data.astype({"x": str})):
        odd.to_parquet(tmp_path / "part3.parquet", index=False)
        with pytest.raises(dv.DataError, match="part3.parquet"):
            dv.glm("y ~ x", pattern)


def test_a_query_that_changes_its_order_is_not_joined_wrongly(tmp_path):
    fit = dv.glm("y ~ x", SOURCES["duckdb"](claims(), tmp_path).order("random()"), "poisson")
    with pytest.raises(dv.DataError, match="same order"):
        fit.update(". ~ . + age")


def test_an_interruption_leaves_no_files(tmp_path, monkeypatch):
    def interrupt(x):
        if len(x):
            raise KeyboardInterrupt
        return x

    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with pytest.raises(KeyboardInterrupt):
        dv.glm("y ~ stop(x)", as_csv(claims(), tmp_path), functions={"stop": interrupt})
    assert not list(scratch.iterdir())


def test_a_cluster_that_loses_a_worker(tmp_path):
    data, calls, fuse = claims(), tmp_path / "calls", tmp_path / "fuse"
    fuse.touch()

    def fatal(x, driver=os.getpid()):  # noqa: B008
        """Ends its worker's process once, some passes into the fit."""
        with calls.open("a") as file:
            file.write(".")
        if os.getpid() != driver and calls.stat().st_size > 20:
            try:
                fuse.unlink()
            except FileNotFoundError:
                return x
            os._exit(1)
        return x

    formula, options = (
        "y ~ poly(x, 2) + region + fatal(age)",
        {"family": "negative_binomial", "cluster": "firm", "cov": "HC0"},
    )
    with cluster(2):
        fit = dv.glm(formula, dd.read_parquet(as_files(data, tmp_path)), functions={"fatal": fatal}, **options)
        assert not fuse.exists()
        assert fit._fitted.cases.table.store.bytes_sent < 50_000
        assert_same_fit(fit, dv.glm(formula, data, functions={"fatal": lambda x: x}, **options), rtol=1e-8)


def shuffled(data):
    """A merge, whose partitions come in another order each time that it runs."""
    left = dd.from_pandas(data.drop(columns="years").assign(id=data.index), npartitions=4)
    right = dd.from_pandas(data[["years"]].assign(id=data.index), npartitions=3)
    return left.merge(right, on="id").map_partitions(lambda part: part.sample(frac=1))


@contextmanager
def cluster(workers):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        warnings.catch_warnings(action="ignore"),  # Dask's own
        LocalCluster(n_workers=workers, threads_per_worker=1, **settings) as local,
        Client(local),
    ):
        yield


@pytest.mark.parametrize("has_client", [False, True])
def test_no_result_depends_on_dask_s_order_of_rows(has_client, monkeypatch):
    monkeypatch.setattr(preparation, "LOAD_ROWS", 10_000)
    data = claims()
    loaded = dv.glm("y ~ x + region", data, "poisson", exposure="years")
    with cluster(1) if has_client else nullcontext():
        fit = dv.glm("y ~ x + region", frame := shuffled(data), "poisson", exposure="years")
        assert_same_fit(fit, loaded, rtol=1e-8)
        assert_same_fit(fit.update(cluster="firm", cov="HC0"), loaded.update(cluster="firm", cov="HC0"), rtol=1e-8)
        pd.testing.assert_frame_equal(*(dv.anova(f, f.update(". ~ . + age")) for f in (fit, loaded)), rtol=1e-6)
        with pytest.warns(dv.DevianceWarning, match="order of these rows"):
            np.testing.assert_allclose(np.sort(fit.predict(frame)), np.sort(loaded.predict(data)))
        assert len(dv.compare(fit, dv.glm("y ~ x + region + age", frame, "poisson", exposure="years"))) == 2
        for call in (
            lambda: dv.glm("y ~ x", frame, weights=np.ones(len(data))),
            lambda: dv.glm("y ~ x", {"y": frame["y"], "x": frame["x"]}),
            lambda: dv.glm_arrays(frame[["x"]], frame["y"]),
        ):
            with pytest.raises(dv.DataError, match="Dask does not promise"):
                call()


def test_a_fit_to_a_dask_frame_pickles(tmp_path):
    fit = dv.glm("y ~ x + region", SOURCES["dask"](claims(), tmp_path), "poisson")
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).fitted, fit.fitted)


@pytest.mark.parametrize("source", SOURCES)
def test_meanings_and_cautions_survive_streaming(source, tmp_path):
    data = claims().assign(firm=lambda d: 2**60 + d["firm"], day=lambda d: pd.to_datetime(d["age"], unit="D"))
    fits = []
    for rows in (SOURCES[source](data, tmp_path), data):
        with pytest.warns(dv.DevianceWarning, match=f"no band for 5, which leaves {sum(data['age'] == 5)} rows"):
            fits.append(dv.glm("y ~ day + cut(age, c(5, 9, 20))", rows, cluster="firm", cov="HC0"))
    assert_same_fit(*fits, rtol=1e-8)
    with pytest.raises(dv.DataError, match="fitted to dates"):
        fits[0].predict({"day": 3, "age": 7})


@pytest.mark.parametrize("source", ["parquet", "csv", "dask"])
@pytest.mark.parametrize(
    ("terms", "family"), [("(x | firm) + (1 | region:age)", "gaussian"), ("(1 | firm)", "negative_binomial")]
)
def test_random_effects(source, terms, family, tmp_path):
    data = claims(900)
    rows = as_files(data, tmp_path, (0, 500, None)) if source == "parquet" else SOURCES[source](data, tmp_path)
    arguments = {"family": family, "quadrature": None if family == "gaussian" else 3}
    streamed, loaded = (dv.glm(f"y ~ x + {terms}", own, **arguments) for own in (rows, data))
    assert is_streamed(streamed)
    assert_same_fit(streamed, loaded, rtol=1e-4)
    np.testing.assert_allclose(streamed.components, loaded.components, atol=1e-4)
    np.testing.assert_allclose(streamed.fitted, loaded.fitted, atol=1e-4)
