import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from catalogue import CASES, case_id
from scipy import special, stats

import deviance as dv
from deviance.data import progress
from deviance.present.plots.style import off_screen

BREAKS = dv.datasets.load("warpbreaks")
QUICK = {"draws": 2000, "seed": 1}
# The other count families' zero parts and the other modelled spreads add time, but no further path.
KINDS = [
    case
    for case in CASES
    if not case.name.startswith("quasi")
    and (len(case.arguments) == 1 or case.name in ("poisson", "gaussian"))
    and (not case.name.startswith("truncated") or case.name == "truncated_poisson")
]


@pytest.fixture(scope="module")
def post():
    return dv.bayes("breaks ~ wool + tension", BREAKS, "negative_binomial", seed=1)


@pytest.mark.parametrize("case", KINDS, ids=case_id)
def test_every_family_agrees_with_its_likelihood_and_answers_everything(case):
    data = case.data(150)
    fit = case.fit(data)
    post = dv.bayes(f"{case.response} ~ x + g", data, link=case.links[0], **case.arguments, draws=400, seed=1)
    assert list(post.coef.index) == list(fit.coef.index)
    assert np.abs((post.coef - fit.coef) / fit.se).max() < 0.6
    np.testing.assert_allclose(post.se, fit.se, rtol=0.3)
    new = data.head(3)
    for scale in ("response", "link"):
        ours, theirs = post.intervals(new, scale=scale), fit.intervals(new, scale=scale)
        assert ours.index.equals(theirs.index)
        assert np.abs((ours["estimate"] - theirs["estimate"]) / theirs["se"]).max() < 0.6
        np.testing.assert_allclose(np.ravel(post.predict(new, scale)), ours["estimate"])
    assert post.simulate(2, seed=1).shape == (150, 2)
    assert all("~ Normal(" in " ".join(str(shown).split()) for shown in (post, post.describe(), post.equation()))
    checks = post.check()
    assert checks.table["pvalue"].min() > 0.001, checks  # some hundred are made in all
    assert not {"priors", "influence"} & set(checks.flags)
    assert post.loo().looic == pytest.approx(fit.aic, abs=6)


def test_the_seed_decides_the_draws(post, monkeypatch):
    again = dv.bayes("breaks ~ wool + tension", BREAKS, "negative_binomial", seed=1)
    pd.testing.assert_frame_equal(post.draws, again.draws, check_exact=True)
    assert not post.draws.equals(dv.bayes("breaks ~ wool + tension", BREAKS, "negative_binomial", seed=2).draws)
    pd.testing.assert_frame_equal(post.simulate(3, seed=5), again.simulate(3, seed=5))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(post)).table(), post.table())


def test_frequencies_equal_repeated_rows():
    counted = BREAKS.assign(n=np.arange(54) % 3 + 1)
    repeated = counted.loc[counted.index.repeat(counted["n"])]
    one = dv.bayes("breaks ~ tension", counted, "gamma", "log", frequencies="n", **QUICK)
    other = dv.bayes("breaks ~ tension", repeated, "gamma", "log", **QUICK)
    assert one.priors == other.priors
    np.testing.assert_allclose(one.draws, other.draws, atol=1e-3)
    np.testing.assert_allclose([one.loo().elpd, one.loo().se], [other.loo().elpd, other.loo().se], rtol=1e-4)
    np.testing.assert_allclose(one.check().table["size"], other.check().table["size"], atol=0.02)


def test_large_designs_give_the_same_draws(post, as_if_large):
    as_if_large(block_rows=16, absorb_from=2)
    large = dv.bayes("breaks ~ wool + tension", BREAKS, "negative_binomial", seed=1)
    np.testing.assert_allclose(large.draws, post.draws, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(large.predict(BREAKS), post.predict())


def test_tables_and_intervals(post):
    draws, table = post.draws, post.table(0.9)
    assert draws.shape == (4000, 5)
    np.testing.assert_allclose(table[["mean", "sd"]].T, draws.agg(["mean", "std"]))
    np.testing.assert_allclose(table[["lower", "upper"]].T, draws.quantile([0.05, 0.95]))
    np.testing.assert_allclose(post.confint(0.9, "hdi"), array_stats.hdi(draws.to_numpy().T, 0.9))
    ratios = post.table(exponentiate=True)["mean"]
    assert ratios["wool[B]"] == pytest.approx(np.exp(draws["wool[B]"]).mean())
    assert ratios["theta"] == table.loc["theta", "mean"]
    draws.iloc[:] = 0
    assert post.table(0.9).equals(table)
    with pytest.raises(dv.FormulaError, match="level"):
        post.table(95)


def test_statements(post):
    wool, medium, high = (post.draws[name] for name in ("wool[B]", "tension[M]", "tension[H]"))
    assert post.probability("wool[B] < 0") == (wool < 0).mean()
    expected = ((high < medium) & (np.exp(wool) <= 0.9)).mean()
    assert post.probability("tension[H] < tension[M] & exp(wool[B]) <= 0.9") == expected
    assert post.probability("Intercept > 100 | theta > 0") == 1
    for text, message in {
        "thetta > 1": "Did you mean 'theta'",
        "tension[L] > 0": "no parameter 'tension",
        "theta = 1": "one exact value",
        "theta + 1": "neither true nor false",
        "log(wool[B]) > 0": "undefined in some draws",
    }.items():
        with pytest.raises(dv.FormulaError, match=message):
            post.probability(text)


def test_predictions_average_over_the_draws(post):
    new = pd.DataFrame({"wool": ["B", None], "tension": ["L", "H"]}, ["one", "two"])
    mu, theta = np.exp(post.draws["Intercept"] + post.draws["wool[B]"]), post.draws["theta"]
    np.testing.assert_allclose(post.predict(new), [mu.mean(), np.nan])
    np.testing.assert_allclose(post.predict(new, part="theta"), [theta.mean(), np.nan])
    np.testing.assert_allclose(post.intervals(new).loc["one"], [mu.mean(), mu.std(), *mu.quantile([0.025, 0.975])])
    limits = post.intervals(new, "prediction", 0.8).loc["one", ["lower", "upper"]]
    below = [stats.nbinom.cdf(limit, theta, theta / (theta + mu)).mean() for limit in limits]
    np.testing.assert_allclose(below, [0.11, 0.9], atol=0.03)


def test_a_row_with_no_valid_mean_is_not_predicted():
    trees = dv.datasets.load("trees").set_axis(["x", "z", "y"], axis=1)
    post = dv.bayes("y ~ x", trees, "gamma", **QUICK)
    with pytest.warns(dv.DevianceWarning, match="no valid mean for 1 row"):
        found = post.intervals({"x": [12, 40]}, "prediction")
    assert found.notna().all(axis=1).tolist() == found.notna().any(axis=1).tolist() == [True, False]


def test_loo_is_that_of_refits():
    """A Poisson mean under a flat prior predicts a row that is left out by a negative binomial."""
    y = np.random.default_rng(0).poisson(3, 25)
    loo = dv.bayes("y ~ 1", {"y": y}, "poisson", priors={"*": dv.Flat()}, draws=10_000, seed=1).loo()
    exact = stats.nbinom.logpmf(y, y.sum() - y, 24 / 25)
    np.testing.assert_allclose(loo.pointwise["elpd"], exact, atol=0.03)
    assert loo.se == pytest.approx(np.sqrt(25) * exact.std(ddof=1), rel=0.02)


def test_an_outlier_makes_loo_unreliable():
    post = dv.bayes("y ~ 1", pd.DataFrame({"y": [*np.sin(np.arange(19)), 30]}, list("abcdefghijklmnopqrst")), **QUICK)
    with pytest.warns(dv.DevianceWarning, match=r"1 row \(t\)"):
        post.loo()
    assert {"outliers", "influence"} <= set(post.check().flags)


def test_comparison(post):
    poisson = dv.bayes("breaks ~ wool + tension", BREAKS, "poisson", **QUICK)
    table = dv.compare(poisson=poisson, nb=post)
    assert table.index.tolist() == ["nb", "poisson"]
    assert table["delta"].tolist() == pytest.approx([0, table["elpd"].diff().iloc[1]])
    assert table.loc["poisson", "delta"] < -2 * table.loc["poisson", "delta_se"] < 0
    assert poisson.check().flags[0] == "dispersion"
    for other in (dv.glm("breaks ~ wool", BREAKS, "poisson"), dv.bayes("breaks ~ wool", BREAKS, **QUICK)):
        with pytest.raises(dv.ComparisonError):
            dv.compare(a=post, b=other)


def test_checks_find_their_faults():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)

    def flags(y, *family, **options):
        return dv.bayes("y ~ x", {"x": x, "y": y}, *family, **options, draws=400, seed=1).check().flags

    assert flags(rng.binomial(1, special.expit(x + x**2 - 1)), "binomial")[0] == "mean_structure"
    assert "zeros" in flags(rng.poisson(3, 400) * (rng.random(400) < 0.8), "poisson")
    assert "distribution" in flags(x + rng.exponential(size=400))
    assert flags(x + rng.normal(size=400), priors={"x": dv.Normal(0, 0.1)})[0] == "priors"


def test_plots_and_report_keep_text_as_text(tmp_path):
    data = BREAKS.assign(wool=BREAKS["wool"].map({"A": "a", "B": "<script>$\\x$"}))
    post = dv.bayes("breaks ~ wool", data, "poisson", draws=400, seed=1)
    html = post.report(tmp_path / "report.html").read_text("utf-8")
    assert "<script>" not in html + post._repr_html_()
    assert html.count("data:image/svg") == 2
    with off_screen():
        assert len(post.plot_trace("Intercept").axes[0].lines) == 4
        assert len(post.plot_density().axes) == 2


def test_arviz_gets_the_same_answers(post):
    tree = post.to_arviz()
    np.testing.assert_array_equal(tree.posterior["theta"].to_numpy().ravel(), post.draws["theta"])
    pointwise, _, _ = array_stats.loo(tree.log_likelihood["breaks"].to_numpy(), chain_axis=0, draw_axis=1)
    assert pointwise.sum() == pytest.approx(post.loo().elpd, abs=0.05)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_a_bar_on_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", 0.0)
    dv.bayes("breaks ~ wool", BREAKS, "poisson", **QUICK)
    assert ("Sampling" in stream.getvalue()) == is_terminal
