import numpy as np
import pandas as pd
import pytest
from catalogue import every_family
from planted import FAULTS, Fault, mended, negbin, poisson
from scipy import stats

import deviance as dv
from deviance.diagnostics import evidence, influence
from deviance.diagnostics.added import Candidate, Linearized

NAMES = {"estimates", "mean_structure", "dispersion", "zeros", "distribution", "independence", "influence"}
NAMES |= {"collinearity", "proportional_odds"}


def fault(start):
    return next(fault for fault in FAULTS if fault.name.startswith(start))


@every_family
def test_every_family_is_checked_alike_each_time(case):
    fit = case.fit(case.data(300, seed=11))
    table = fit.check(group="g").table
    assert set(table.index) == NAMES
    assert set(table["verdict"]) <= {"pass", "flag", "not checked"}
    assert table.loc[["estimates", "mean_structure", "influence"], "verdict"].eq("pass").all()
    assert not table["finding"].str.contains(r"\bnan\b|\binf\b").any()
    pd.testing.assert_frame_equal(table, fit.check(group="g").table)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_planted_fault_is_named_and_its_remedy_clears_it(fault):
    def succeeds(seed):
        fit = fault.fit(fault.data(seed=seed))
        checks = fit.check(**fault.options)
        found = checks[fault.check]
        if checks.flags[:1] != [fault.check]:
            return False
        assert found.consequence
        assert np.isfinite(found.size)
        assert (found.remedy or "") in str(checks)
        return not found.remedy or fault.check not in mended(fit, found.remedy).check(**fault.options).flags

    # Any table may draw a false alarm, so two of three must succeed.
    first, second = succeeds(0), succeeds(1)
    assert first if first == second else succeeds(2)


def test_few_correct_models_are_flagged():
    model = Fault("correct", "", lambda rng, t: poisson(rng, t.eta), "poisson")
    assert sum(not model.fit(model.data(100, seed)).check(group="site").ok for seed in range(100)) <= 10


def test_a_fault_too_small_to_matter_passes_however_significant():
    model = Fault("slight", "", lambda rng, t: negbin(rng, t.eta, theta=50), "poisson")
    checks = model.fit(model.data(60_000)).check()
    assert checks["dispersion"].pvalue < 1e-6
    assert checks.ok
    assert "sample of 20,000" in str(checks)


def test_overdispersion_is_not_taken_for_extra_zeros():
    checks = fault("overdispersion: Poisson").fit().check()
    assert checks["zeros"].pvalue < 1e-4
    assert checks["zeros"].verdict == "pass"


def test_counts_without_zeros_get_a_truncated_family():
    model = Fault("truncated", "", lambda rng, t: poisson(rng, t.eta / 2 - 0.5), "poisson")
    checks = model.fit(model.data(800).query("y > 0")).check()
    assert checks["zeros"].remedy == 'fit.update(family="truncated_poisson")'


def test_added_columns_get_the_score_statistic():
    data = fault("interaction: binary").data()
    small, large = (dv.glm(formula, data, "binomial") for formula in ("y ~ x + z", "y ~ x * z"))
    linearized = Linearized.of(evidence.Evidence(small._fitted))
    (gain,) = linearized.gains([Candidate("x:z", {0: (data.x * data.z).to_numpy()[:, None]})])
    assert gain.statistic == pytest.approx(dv.anova(small, large, test="score")["statistic"].iloc[1])


def test_a_gaussian_outlier_gets_the_exact_bonferroni_p_value():
    data = dv.datasets.load("trees")
    fit = dv.glm("Volume ~ Girth + Height", data)
    exact = 31 * 2 * stats.t.sf(fit.residuals("studentized").abs().max(), 27)
    assert fit.check()["influence"].pvalue == pytest.approx(exact)


def test_collinearity_is_the_variance_inflation_but_spares_powers_and_interactions():
    fit = fault("collinearity: Gaussian").fit()
    assert fit.check()["collinearity"].size == pytest.approx(fit.vif()["gvif"].max())
    data = fault("curve: Gaussian").data().assign(year=lambda t: 2000 + t.x)
    assert dv.glm("y ~ year * z + I(year^2) + g", data).check()["collinearity"].verdict == "pass"


@pytest.mark.parametrize(
    "start", ["overdispersion: Poisson", "curve: Gaussian", "uneven odds", "skew: Gaussian for gamma"]
)
def test_frequencies_equal_repeated_rows(start):
    model = fault(start)
    data = model.data(200).assign(times=lambda t: t.m % 3 + 1)
    short = dv.glm(model.formula, data, model.family, model.link, frequencies="times")
    long = model.fit(data.loc[data.index.repeat(data.times)])
    a, b = (fit.check(group="site", time="day").table.drop("influence") for fit in (short, long))
    assert a["verdict"].to_dict() == b["verdict"].to_dict()
    np.testing.assert_allclose(a[["size", "pvalue"]], b.loc[a.index, ["size", "pvalue"]], rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("start", ["extra zeros: Poisson", "interaction: gamma", "outlier: Poisson", "link: gamma"])
def test_large_tables_are_sampled_and_still_find_the_fault(start, as_if_large, monkeypatch):
    as_if_large(block_rows=500)
    monkeypatch.setattr(evidence, "TRIAL_ROWS", 500)
    monkeypatch.setattr(influence, "MOST_WORK", 0)
    model = fault(start)
    fit = model.fit(model.data(1500))
    checks = fit.check()
    assert checks.flags[0] == model.check
    assert model.check not in mended(fit, checks[model.check].remedy).check().flags


def test_an_outlier_is_named_by_its_label_and_left_out_by_its_position():
    model = fault("outlier: Gaussian")
    data = model.data().rename(index=lambda i: f"plot {i}")
    data.iloc[2, 0] = np.nan
    fit = model.fit(data)
    found = fit.check()["influence"]
    assert "Row plot 7 lies" in found.finding
    assert found.remedy == "fit.without([7])"
    np.testing.assert_allclose(mended(fit, found.remedy).coef, model.fit(data.drop("plot 7")).coef)
    assert fit.without(7).without([8, 9]).nobs == 496
    with pytest.raises(dv.DataError, match="positions from 0 to 499"):
        fit.without(["plot 7"])


def test_separation_and_aliasing_have_remedies():
    data = dv.datasets.load("endometrial")
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("HG ~ NV + PI + EH", data, "binomial")
    assert mended(fit, fit.check()["estimates"].remedy).check()["estimates"].verdict == "pass"
    assert (
        dv.glm("EH ~ PI + twice", data.assign(twice=2 * data.PI)).check()["collinearity"].remedy
        == 'fit.update(". ~ . - twice")'
    )


def test_a_wrong_offset_and_a_missing_intercept_are_found():
    data = fault("overdispersion: Poisson").data()
    data["y"] = poisson(np.random.default_rng(1), data.eta)
    fit = dv.glm("y ~ x + z + g", data, "poisson", exposure="m")
    assert fit.check()["mean_structure"].remedy == 'fit.update(". ~ . + log(m)")'
    fit = dv.glm("y ~ 0 + x + z", data, "poisson")
    assert "Intercept" in mended(fit, fit.check()["mean_structure"].remedy).coef


def test_remedies_run_whatever_the_names_contain():
    name = 'dose "$" <%> [a_b] \\ `'
    data = fault("curve: Gaussian").data().rename(columns={"x": name})[["y", name, "z", "g"]]
    fit = dv.glm("y ~ .", data)
    checks = fit.check()
    assert name in checks["mean_structure"].finding
    assert "<%>" not in checks._repr_html_()
    assert mended(fit, checks["mean_structure"].remedy).check().ok


def test_what_cannot_be_checked_says_so():
    verdicts = fault("curve: binary").fit().check().table["verdict"]
    assert set(verdicts[["dispersion", "zeros", "independence", "proportional_odds"]]) == {"not checked"}
    exact = dv.glm("y ~ x", {"x": np.arange(20.0), "y": 2 * np.arange(20.0)}).check()
    assert exact.ok
    assert "exactly" in exact["distribution"].finding


def test_bad_groups_and_times_are_refused():
    fit = dv.glm("y ~ x", fault("series").data().assign(gap=np.nan))
    for options, words in [
        ({"group": "sites"}, "Did you mean"),
        ({"time": "g"}, "no order"),
        ({"group": "gap"}, "missing"),
    ]:
        with pytest.raises(dv.DataError, match=words):
            fit.check(**options)


def test_the_summary_notices_only_gross_overdispersion():
    fit = dv.glm("breaks ~ wool + tension", dv.datasets.load("warpbreaks"), "poisson")
    assert "Overdispersed: the variance is 4.3 times" in str(fit)
    for other in (fit.update(family="negative_binomial"), fit.update(cov="HC0"), fault("underdispersion: P").fit()):
        assert "Overdispersed" not in str(other)
