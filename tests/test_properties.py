"""What must hold for every family and link."""

import numpy as np
import pandas as pd
import pytest
from catalogue import SLOPES, assert_same_fit, every_family, every_family_and_link

import deviance as dv


def rows_and_predictors(fit):
    fitted = fit._fitted
    block = fitted.cases.rows.whole
    return (
        fitted.family,
        block.response,
        [np.asarray(eta, float) for eta in block.eta(fitted.family, fitted.estimate.beta)],
    )


@every_family_and_link
@np.errstate(all="ignore")  # as in the engine
def test_derivatives_match_finite_differences(case, link):
    family, response, eta = rows_and_predictors(case.fit(link=link))
    _, score, information = family.derivatives(response, eta)
    for k in range(len(eta)):
        h = 1e-5 * min(np.abs(eta[k]).mean() + 1e-2, 1)
        below, above = (
            list(family.derivatives(response, [e + d * (j == k) for j, e in enumerate(eta)])) for d in (-h, h)
        )
        np.testing.assert_allclose(score[k], (above[0] - below[0]) / (2 * h), rtol=1e-5, atol=1e-6)
        for j in range(k + 1):
            slope = (above[1][j] - below[1][j]) / (2 * h)
            atol = 1e-4 if "power" in case.truth else 1e-6  # that derivative is itself numerical
            np.testing.assert_allclose(information.get((j, k), 0.0), -slope, rtol=1e-4, atol=atol)


@every_family_and_link
def test_frequencies_equal_repeated_rows(case, link):
    data = case.data().assign(times=np.random.default_rng(1).integers(0, 4, 300))
    repeated = data.loc[data.index.repeat(data["times"])]
    terms = "scale(x) + g"
    assert_same_fit(case.fit(data, terms, link=link, frequencies="times"), case.fit(repeated, terms, link=link))


@every_family_and_link
def test_row_order_does_not_matter(case, link):
    data = case.data()
    fit, reordered = case.fit(data, link=link), case.fit(data.sort_values("y"), link=link)
    assert_same_fit(fit, reordered)
    np.testing.assert_allclose(reordered.fitted.sort_index(), fit.fitted, rtol=1e-6)


@every_family_and_link
def test_units_and_origins_of_columns_do_not_matter(case, link):
    data = case.data()
    fit, moved = (
        case.fit(data, link=link),
        case.fit(data.assign(x=(data["x"] + 1e5) * 1e7, z=data["z"] * 1e-9), link=link),
    )
    slopes = [name for name in fit.coef.index if name.endswith("x")]
    np.testing.assert_allclose(moved.coef[slopes] * 1e7, fit.coef[slopes], rtol=1e-6)
    np.testing.assert_allclose(moved.se[slopes] * 1e7, fit.se[slopes], rtol=1e-6)
    np.testing.assert_allclose(moved.fitted, fit.fitted, rtol=1e-6)


@every_family_and_link
def test_storage_and_block_size_do_not_matter(case, link, as_if_large):
    data = case.data(1500)
    dense = case.fit(data, "x * g", link=link)
    as_if_large(block_rows=400)
    assert_same_fit(case.fit(data, "x * g", link=link), dense)


@every_family
def test_absorbing_a_factor_does_not_matter(case, as_if_large):
    data = case.data()
    dense = case.fit(data)
    as_if_large(block_rows=200, absorb_from=2)
    absorbed = case.fit(data)
    assert len(absorbed._fitted.cases.rows.layout.absorbed) == 2
    assert_same_fit(absorbed, dense)
    np.testing.assert_allclose(absorbed.vcov, dense.vcov, rtol=1e-5, atol=1e-10)


@every_family
def test_thread_count_changes_not_one_bit(case, as_if_large, monkeypatch):
    as_if_large(block_rows=100)
    tables = []
    for threads in ("1", "3"):
        monkeypatch.setenv("DEVIANCE_THREADS", threads)
        tables.append(case.fit().table())
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@every_family
def test_simulated_data_give_back_their_parameters(case):
    fit = case.fit(case.data(40_000, seed=7))
    estimates, errors = pd.concat([fit.coef, fit.family_params]), pd.concat([fit.se, fit.family_params_se])
    truth = {name: value for name, value in {"Intercept": case.intercept, **SLOPES}.items() if name in estimates}
    for name, value in (truth | case.truth).items():
        assert errors[name] < 0.15
        assert abs(estimates[name] - value) < 4 * errors[name], name


@every_family
def test_distribution_agrees_with_likelihood_and_moments(case):
    fit = case.fit()
    family, response, eta = rows_and_predictors(fit)
    if not family.has_likelihood:
        assert np.isnan(fit.aic)
        with pytest.raises(dv.NotDefinedError):
            family.distribution(eta, response, 1.0)
        return
    phi = fit._fitted.solution.ml_dispersion
    distribution, y = family.distribution(eta, response, phi), response.y * response.trials
    if family.discrete:
        chances = distribution.pmf(np.rint(y))
        np.testing.assert_allclose(distribution.cdf(np.rint(y)) - distribution.cdf(np.rint(y) - 1), chances, atol=1e-9)
    else:
        h = 1e-5 * np.abs(y * (1 - y) if family.means == (0, 1) else y) + (y == 0)
        chances = np.where(y == 0, distribution.cdf(0.0), (distribution.cdf(y + h) - distribution.cdf(y - h)) / (2 * h))
        chances = chances if response.event is None else np.where(response.event, chances, distribution.sf(y))
        np.testing.assert_allclose(distribution.cdf(distribution.ppf(0.95)), 0.95, rtol=1e-7)
    assert np.log(chances).sum() == pytest.approx(fit.loglik, rel=1e-6)

    draws = distribution.rvs(size=(200, len(y)), random_state=np.random.default_rng(0))
    draws = (draws[..., None] == np.arange(len(family.levels))) if family.levels else draws / response.trials
    weight = response.weight if family.row_weights(response) is not None else 1
    standardized = (draws - family.mean(eta)) / np.sqrt(phi * family.variance(eta, response) / weight)
    assert abs(standardized.mean()) < 0.02
    assert standardized.var() == pytest.approx(1, abs=0.07)


@every_family
def test_everything_that_a_fit_offers_works(case):
    data = case.data()
    fit = case.fit(data)
    np.testing.assert_allclose(fit.predict(data), fit.fitted)
    np.testing.assert_allclose(fit.predict(data.tail(1)), fit.fitted.tail(1))
    assert len(fit.predict(data.head(0))) == 0
    assert np.isfinite(fit.predict(data, scale="link")).all(axis=None)
    assert np.isfinite(fit.table()).all(axis=None)
    assert np.sum(fit.residuals("deviance") ** 2) == pytest.approx(fit.deviance)
    assert np.sum(np.asarray(fit.residuals("pearson")) ** 2) == pytest.approx(fit._fitted.solution.pearson)
    assert 0 < fit.r2["deviance"] < 1
    assert fit.r2[-3:].between(0, 1).all() if fit.family.discrete else fit.r2[-3:].isna().all()
    assert fit.update(". ~ . - g").n_params < fit.n_params
    assert all(name in str(fit) and name.replace(">", "&gt;") in fit._repr_html_() for name in fit.coef.index)
