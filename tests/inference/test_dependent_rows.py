"""Robust errors against their definitions, written out with whole matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import deviance as dv


def panel(n=240, firms=8, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"firm": rng.integers(0, firms, n), "year": rng.integers(0, 12, n), "t": rng.permutation(n)})
    data = data.assign(x=rng.normal(size=n), z=rng.normal(size=firms)[data.firm], w=rng.uniform(1, 9, n))
    return data.assign(y=rng.poisson(np.exp(1 + 0.3 * data.x + rng.normal(0, 0.4, firms)[data.firm])))


def pieces(fit, data, w=1.0):
    x, mu = np.column_stack([np.ones(len(data)), data.x, data.z]), fit.fitted.to_numpy()
    return x, mu, np.linalg.inv(x.T * (w * mu) @ x), x * (w * (data.y.to_numpy() - mu))[:, None]


@pytest.mark.parametrize(("n", "firms"), [(240, 8), (90, 60), (6000, 5000)])
def test_cr2_and_its_degrees_of_freedom(n, firms):
    data = panel(n, firms)
    fit = dv.glm("y ~ x + z", data, "poisson", cluster="firm")
    x, mu, bread, _ = pieces(fit, data)
    x, residuals, sums, own, links = x * np.sqrt(mu)[:, None], (data.y.to_numpy() - mu) / np.sqrt(mu), [], [], []
    for rows in data.groupby("firm").indices.values():
        values, vectors = np.linalg.eigh(np.eye(len(rows)) - x[rows] @ bread @ x[rows].T)
        adjusted = vectors / np.sqrt(values) @ vectors.T @ x[rows] @ bread
        sums.append(residuals[rows] @ adjusted)
        own.append(adjusted[:, 2] @ adjusted[:, 2])
        links.append(adjusted[:, 2] @ x[rows])
    assert_allclose(fit.vcov, np.transpose(sums) @ sums, rtol=1e-5)
    omega = np.diag(own) - links @ bread @ np.transpose(links)
    assert fit.table().loc["z", "df"] == pytest.approx(omega.trace() ** 2 / (omega**2).sum(), rel=2e-3)
    assert fit.test("z = 0").pvalue == pytest.approx(fit.pvalues["z"])


def test_two_ways_add_and_subtract():
    data = panel(2000, 40).assign(y=lambda d: d.y + d.year, x=lambda d: d.x + d.year % 3)
    with pytest.warns(dv.DevianceWarning, match="two-way variance is not positive"):
        assert dv.glm("y ~ x + z", data, cluster="firm + year").se.isna().tolist() == [False, False, True]
    data["y"] += 10 * np.sin(data.firm)
    one = {by: dv.glm("y ~ x + z", data, cluster=by, cov="HC0").vcov for by in ("firm", "year", "firm:year")}
    for both in (["firm", "year"], "firm + year"):
        fit = dv.glm("y ~ x + z", data, cluster=both)
        assert_allclose(fit.vcov, one["firm"] + one["year"] - one["firm:year"], rtol=1e-8)
        assert (fit.table()["df"] == 11).all()


def test_newey_west_sorts_by_time():
    data = panel()
    fit = dv.glm("y ~ x + z", data, "poisson", cov="HAC", time="t", lags=4)
    *_, bread, scores = pieces(fit, data)
    weights = np.maximum(1 - np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2)) / 5, 0)
    assert_allclose(fit.vcov, bread @ scores.T @ weights @ scores @ bread, rtol=1e-6)


@pytest.mark.parametrize("cluster", [None, "year"])
def test_a_survey_centres_its_scores_in_each_stratum(cluster, tmp_path):
    data = panel()
    fit = dv.glm("y ~ x + z", data, "poisson", sampling_weights="1000 * w", strata="firm", cluster=cluster)
    *_, bread, scores = pieces(fit, data, data.w.to_numpy())
    units = pd.DataFrame(scores).groupby([data.firm, data[cluster or "t"]]).sum()
    meat = sum(len(own) * np.cov(own.T) for _, own in units.groupby(level=0))
    assert_allclose(fit.vcov, bread @ meat @ bread, rtol=1e-6)
    assert (fit.table()["df"] == len(units) - 8).all()
    assert np.isnan(fit.aic)
    fit.save(tmp_path / "model.json")
    assert dv.load(tmp_path / "model.json").table().equals(fit.table())
    with pytest.raises(dv.ComparisonError, match="sampling weights"):
        dv.compare(fit, fit.update("y ~ x"))


@pytest.mark.parametrize("errors", [{"cluster": "firm"}, {"sampling_weights": "w"}, {"cov": "HAC", "time": "t"}])
def test_frequencies_are_repeated_rows(errors):
    data = panel().assign(times=lambda d: 1 + d.year % 3)
    long = dv.glm("y ~ x + z", data.loc[data.index.repeat(data.times)], "negative_binomial", **errors)
    assert_allclose(long.update(data=data, frequencies="times").table(), long.table(), rtol=1e-5)
    assert np.isfinite(long.family_params_se).all()


def test_weights_that_cannot_be_trials():
    fit = dv.glm("I(y > 2) ~ x", panel(), "binomial", weights="w")
    assert_allclose(fit.update(weights="1000.5 * w").se, fit.se)
    assert "taken as sampling weights" in " ".join(fit.summary().notes)
    assert "sampling" not in str(fit.update(weights="ceiling(w)"))


def test_one_treated_cluster_gives_no_test(tmp_path):
    with pytest.warns(dv.DevianceWarning, match="no clustered error or test of treated"):
        fit = dv.glm("y ~ treated + x", panel().assign(treated=lambda d: 1 * (d.firm == 0)), cluster="firm")
    assert fit.pvalues.isna().tolist() == [False, True, False]
    assert fit.intervals({"treated": [0, 1], "x": [0, 0]})["lower"].isna().tolist() == [False, True]
    fit.save(tmp_path / "model.json")
    assert dv.load(tmp_path / "model.json").table().equals(fit.table())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strata": "I(t == 0)"}, "only one row in the stratum 'True'"),
        ({"strata": "firm", "cluster": "I(firm > 0 & x > 0)"}, "only one cluster in the stratum '0'"),
        ({"cluster": "firm + year + t"}, "one way or two"),
        ({"cluster": "firm * year"}, r"I\(firm \* year\)"),
        ({"cov": "HAC"}, "needs time="),
        ({"lags": 2}, 'are for cov="HAC"'),
        ({"cov": "HAC", "time": "year", "lags": 12}, "below the number of different times"),
        ({"cov": "CR2"}, "needs cluster="),
        ({"cov": "CR2", "cluster": "firm", "dispersion": "~ x"}, "several linear predictors"),
        ({"sampling_weights": "x"}, "cannot be negative"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(dv.DevianceError, match=message):
        dv.glm("y ~ x", panel(), **arguments)
