"""Properties of random effects that hold in every family with a likelihood."""

import numpy as np
import pandas as pd
import pytest
from catalogue import SLOPES, assert_same_fit, every_mixed_family
from scipy import special

import deviance as dv


def grouped(case, n=240):
    return case.data(n, sites=12)


@every_mixed_family
@pytest.mark.parametrize(("terms", "points"), [("(x | site) + (1 | g)", 1), ("(1 | site)", 3)])
def test_the_gradient_is_that_of_the_value(case, terms, points):
    data = grouped(case)
    peak = case.fit(data, "x + (1 | site)", quadrature=1)._fitted.maximum.peak
    if points == 1:
        parts = {part: "~ z + (1 | site)" for part in ("zero_inflation", "hurdle") if part in case.arguments}
        peak = case.fit(data, f"x + {terms}", quadrature=1, **parts)._fitted.maximum.peak
    objective, rng = peak.objective.but(points=points), np.random.default_rng(0)
    is_free = np.append(objective.is_outer, np.ones(len(peak.evaluation.x) - len(objective.is_outer)))
    x, direction = (
        peak.evaluation.x + 0.05 * is_free * rng.normal(size=len(is_free)),
        is_free * rng.normal(size=len(is_free)),
    )
    with np.errstate(all="ignore"):
        below, here, above = (objective.evaluate(x + step * direction) for step in (-1e-4, 0, 1e-4))
    assert here.gradient @ direction == pytest.approx((above.value - below.value) / 2e-4, rel=1e-4, abs=1e-4)


@every_mixed_family
def test_quadrature_is_the_integral_and_laplace_is_near_it(case):
    data = grouped(case)
    exact, laplace = (case.fit(data, "x + (1 | site)", method="ml", quadrature=points) for points in (None, 1))
    fitted, sd = exact._fitted, exact.components.iloc[0]
    block, nodes = fitted.solution.source.whole, np.linspace(-7, 7, 281)
    with np.errstate(all="ignore"):
        etas = (fitted.estimate.settle(block.given([np.full((1, 12), sd * z)])) for z in nodes)
        rows = [exact.family.loglik(block.response, fitted.solution.eta(own), exact.dispersion) for own in etas]
    sums = pd.DataFrame(np.transpose(rows)).groupby(data["site"]).sum().to_numpy()
    integral = special.logsumexp(sums - nodes**2 / 2, axis=1, b=0.05 / np.sqrt(2 * np.pi)).sum()
    assert exact.loglik == pytest.approx(integral, abs=1e-3)
    assert laplace.loglik == pytest.approx(integral, abs=0.3)
    assert np.abs((laplace.coef - exact.coef) / exact.se).max() < 0.1


@every_mixed_family
def test_row_order_labels_and_units_do_not_matter(case):
    data = grouped(case)
    other = data.sample(frac=1, random_state=0).assign(site=lambda t: "s" + (t["site"] * 7 % 12).astype(str))
    a, b = (case.fit(table, "x + (x | site)") for table in (data, other.assign(x=lambda t: 2000 + 1000 * t["x"])))
    assert b.loglik + np.log(1000) * a._results.is_reml == pytest.approx(a.loglik, abs=1e-6)
    assert 1000 * b.coef["x"] == pytest.approx(a.coef["x"], abs=1e-3 * a.se["x"])
    assert 1000 * b.se["x"] == pytest.approx(a.se["x"], rel=1e-3)
    assert 1000 * b.components["sd(x | site)"] == pytest.approx(a.components["sd(x | site)"], abs=1e-3)
    assert a.singular == b.singular
    np.testing.assert_allclose(b.fitted.sort_index(), a.fitted, rtol=1e-3, atol=1e-4)


@every_mixed_family
def test_the_truth_is_found_and_every_question_is_answered(case, tmp_path):
    data = case.data(600, sites=20)
    fit = case.fit(data, "x + g + (1 | site)", quadrature=1)
    for name, value in SLOPES.items():
        assert abs(fit.coef[name] - value) < 4 * fit.se[name]
    assert 0.1 < fit.components.iloc[0] < 1
    assert 0 < fit.icc < 1
    assert 0 < fit.r2["marginal"] < fit.r2["conditional"] < 1
    np.testing.assert_allclose(fit.predict(data), fit.fitted)
    assert fit.simulate(2, seed=0).shape == (600, 2)
    assert np.isfinite(fit.residuals("standardized")).all()
    assert "(1 | site)" in str(fit)
    assert "site" in fit.equation().text
    assert "random effects" in fit.describe().methods
    assert fit.anova().loc["g", "df"] == 2

    fit.save(tmp_path / "m.json")
    loaded, new = dv.load(tmp_path / "m.json"), data[:4].assign(site=[0, 1, 98, 99])
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.random_effects(se=True), fit.random_effects(se=True))
    pd.testing.assert_frame_equal(loaded.confint(method="wald"), fit.confint(method="wald"))
    for random in ("conditional", "zero", "marginal"):
        bands = fit.intervals(new, random=random)
        pd.testing.assert_frame_equal(loaded.intervals(new, random=random), bands)
        np.testing.assert_allclose(bands["estimate"], np.ravel(fit.predict(new, random=random)))
        assert ((bands["lower"] < bands["estimate"]) & (bands["estimate"] < bands["upper"])).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_large_tables_go_the_same_way(family, as_if_large):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(size=1500)} | {g: rng.integers(k, size=1500) for g, k in zip("abf", (40, 9, 12), strict=True)}
    )
    data["y"] = rng.poisson(rng.gamma(4, np.exp(data["x"] / 3 + np.sin(data["a"]) / 2 + np.cos(data["b"]) / 3) / 2))
    formula = "y ~ x + factor(f) + (x | a) + (1 | b)"
    small = dv.glm(formula, data, family)
    as_if_large(absorb_from=10)
    assert_same_fit(dv.glm(formula, data, family), small, rtol=2e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequencies_are_repeated_rows(family):
    data = dv.datasets.load("cbpp").assign(times=lambda t: 1 + t.index % 3)
    counted = dv.glm("incidence ~ period + (1 | herd)", data, family, frequencies="times")
    assert_same_fit(counted, counted.update(data=data.loc[data.index.repeat(data["times"])], frequencies=None), 2e-4)
