"""An exposure does more than scale the mean: it weighs a Tweedie's rows, and moves the chance of clearing a hurdle."""

import numpy as np
import pandas as pd
import pytest

import deviance as dv


def policies(n=3000, seed=0):
    """Losses that are compound Poisson with a power of 4/3."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(["a", "b"], n), "t": rng.uniform(0.02, 2, n)})
    claims = rng.poisson(data["t"] * np.exp(0.2 * data["x"] - 0.5))
    return data.assign(claims=claims, loss=rng.gamma(2 * claims, 50 * np.exp(0.1 * data["x"])), w=rng.integers(1, 4, n))


@pytest.mark.parametrize(
    "arguments",
    [
        {"family": dv.Tweedie(1.5)},
        {"family": dv.Tweedie(1.2), "cov": "HC1"},
        {"family": dv.Tweedie(1.5), "dispersion": "~ x"},
        {"family": "tweedie"},
        {"family": "tweedie", "dispersion": "~ x"},
    ],
    ids=repr,
)
def test_a_tweedie_s_exposure_is_the_weight_of_its_rate(arguments, tmp_path):
    data = policies(1000)
    totals = dv.glm("loss ~ x + g", data, exposure="t", weights="w", **arguments)
    rates = dv.glm("I(loss / t) ~ x + g", data, weights="w * t", **arguments)
    pd.testing.assert_frame_equal(totals.table(), rates.table(), rtol=1e-4)
    np.testing.assert_allclose(totals.family_params, rates.family_params, rtol=1e-5)
    assert totals.loglik == pytest.approx(rates.loglik - np.log(data["t"][data["loss"] > 0]).sum())
    np.testing.assert_allclose(totals.update(exposure=data["t"].to_numpy()).coef, totals.coef, rtol=1e-6)

    new, expected = data[:5], rates.intervals(data[:5], "prediction", weights="w * t").mul(data["t"][:5], axis=0)
    totals.save(tmp_path / "model.json")
    for model in (totals, dv.load(tmp_path / "model.json")):
        np.testing.assert_allclose(model.intervals(new, "prediction", weights="w"), expected, rtol=1e-3)


def test_an_offset_stays_an_offset():
    data, family = policies(), dv.Tweedie(1.5)
    offset = dv.glm("loss ~ x", data, family, offset="log(t)")
    np.testing.assert_allclose(offset.coef, dv.glm("I(loss / t) ~ x", data, family, weights="t^0.5").coef, rtol=1e-6)
    hurdle = dv.glm("claims ~ x", data, "poisson", offset="log(t)", hurdle="~ 1")
    assert hurdle.predict(part="positive").to_numpy() == pytest.approx((data["claims"] > 0).mean())


def test_a_hurdle_follows_the_exposure_unless_its_formula_names_it(tmp_path):
    data = policies()
    fit = dv.glm("claims ~ x", data, "poisson", exposure="t", hurdle="~ x")
    cleared = dv.glm("I(claims > 0) ~ x", data, "binomial", offset="log(t)")
    np.testing.assert_allclose(fit.coef[-2:], cleared.coef, rtol=1e-6)
    np.testing.assert_allclose(fit.update(exposure=data["t"].to_numpy()).coef, fit.coef, rtol=1e-9)
    fit.save(tmp_path / "model.json")
    day, year = dv.load(tmp_path / "model.json").predict({"x": [0, 0], "t": [1 / 365, 1]})
    assert day / year == pytest.approx(1 / 365, rel=0.5)
    assert fit.means(at={"x": 0, "t": 1})["estimate"].iloc[0] == pytest.approx(year)
    typical = fit.predict({"x": [0], "t": [data["t"].mean()]}).iloc[0] / data["t"].mean()
    assert fit.means(at={"x": 0})["estimate"].iloc[0] == pytest.approx(typical)
    assert "also an offset of the hurdle" in str(fit)
    free = dv.glm("I(claims > 0) ~ log(t)", data, "binomial")
    np.testing.assert_allclose(fit.update(hurdle="~ log(t)").coef[-2:], free.coef, rtol=1e-6)


def test_new_responses_have_the_maximum_likelihood_dispersion(tmp_path):
    """A few huge losses make Pearson's dispersion several times as large, which would leave far too many zeros."""
    data = policies()
    data.loc[data["loss"].nlargest(3).index, "loss"] *= 12
    fit = dv.glm("loss ~ x", data, dv.Tweedie(4 / 3), exposure="t")
    phi = fit.update(dispersion="~ 1").coef.pipe(lambda coef: np.exp(coef.iloc[-1]))
    assert fit.dispersion > 2 * phi
    chance_zero = np.exp(-data["t"] * (fit.fitted / data["t"]) ** (2 / 3) / (phi * 2 / 3))
    assert (fit.simulate(20, seed=0) == 0).to_numpy().mean() == pytest.approx(chance_zero.mean(), abs=0.01)
    assert fit.residuals("quantile").std() == pytest.approx(1, abs=0.1)
    fit.save(tmp_path / "model.json")
    assert (
        dv.load(tmp_path / "model.json").intervals(data[:9], "prediction").equals(fit.intervals(data[:9], "prediction"))
    )


def test_quantile_residuals_of_a_gamma_are_at_the_maximum_likelihood_dispersion():
    fit = dv.glm("Volume ~ log(Girth) + log(Height)", dv.datasets.load("trees"), family="gamma", link="log")
    # From R 4.5: qnorm(pgamma(shape * y / fitted, shape)), with the shape of MASS::gamma.shape.
    expected = [0.2756411888548, 0.4544919350114, 0.1940494538271, -0.1461608264446, -0.5866750809649]
    assert list(fit.residuals("quantile")[:5]) == pytest.approx(expected, rel=1e-6)
