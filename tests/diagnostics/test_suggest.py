import numpy as np
import pandas as pd
import pytest
from planted import Fault, binary, gamma, negbin, ordinal, poisson
from scipy.special import expit

import deviance as dv

LEVELS = np.array(["none", "mild", "bad", "worst"])
RESPONSES = {
    "binomial": lambda r, t: binary(r, t.eta),
    "poisson": lambda r, t: poisson(r, t.eta),
    "negative_binomial": lambda r, t: negbin(r, t.eta),
    "poisson, zero_inflation": lambda r, t: poisson(r, t.eta) * (r.random(len(t)) < 0.7),
    "quasipoisson": lambda r, t: np.rint(np.exp(2 + t.eta) + r.normal(0, 0.4, len(t)) * np.exp(1 + t.eta / 2)).clip(0),
    "gaussian": lambda r, t: r.normal(20 + t.eta),
    "gamma, log link": lambda r, t: gamma(r, t.eta),
    "beta": lambda r, t: r.beta(5 * expit(t.eta), 5 * expit(-t.eta)),
    "quasibinomial": lambda r, t: r.binomial(t.m, expit(2 * t.eta)) / t.m,
    "tweedie": lambda r, t: r.gamma(poisson(r, t.eta - 1) * 2, 1),
    "ordinal": lambda r, t: {"y": pd.Categorical.from_codes(ordinal(r, t.eta), LEVELS, ordered=True)},
    "multinomial": lambda r, t: LEVELS[ordinal(r, t.eta)],
}


def table(draw):
    return Fault("", "", draw, "").data(500, seed=1)


@pytest.mark.parametrize("name", RESPONSES)
def test_the_family_that_made_the_data_is_recommended(name):
    data = table(RESPONSES[name])
    suggestion = dv.suggest("y ~ x + z + g", data)
    assert suggestion.name == name
    assert suggestion.table["recommended"].idxmax() == name
    assert suggestion.table["delta"].dropna().is_monotonic_increasing
    assert f"Recommended: {name}" in str(suggestion)
    np.testing.assert_allclose(eval(suggestion.code, {"dv": dv, "data": data}).coef, suggestion.best.coef)


def test_ratings_trials_and_two_codes_are_recognized():
    assert dv.suggest("y ~ x + z", table(lambda r, t: 1 + ordinal(r, t.eta))).name == "ordinal"
    assert dv.suggest("y ~ x + z", table(lambda r, t: 1 + binary(r, t.eta))).best.family.classes == ("1", "2")
    trials = table(lambda r, t: r.binomial(t.m, r.beta(6 * expit(t.eta), 6 * expit(-t.eta))))
    assert dv.suggest("cbind(y, m - y) ~ x + z + g", trials).name == "beta_binomial"
    assert dv.suggest("I(y / m) ~ x + z + g", trials, weights="m").name == "beta_binomial"


def test_categories_that_are_only_listed_are_not_ranked():
    data = table(lambda r, t: {"y": pd.Categorical.from_codes(ordinal(r, t.eta), LEVELS)})
    assert list(dv.suggest("y ~ x", data).fits) == ["multinomial"]


def test_a_quasi_family_has_no_rank_and_the_exposure_is_kept():
    suggestion = dv.suggest("Claims ~ District + Group + Age", dv.datasets.load("insurance"), exposure="Holders")
    assert suggestion.name == "poisson"
    assert 'exposure="Holders"' in suggestion.code
    assert np.isnan(suggestion.table.loc["quasipoisson", "aicc"])


def test_bad_input_names_its_cause():
    data = table(RESPONSES["poisson"])
    with pytest.raises(dv.FormulaError, match="chooses family="):
        dv.suggest("y ~ x", data, family="poisson")
    with pytest.raises(dv.FormulaError, match="no column 'xx'"):
        dv.suggest("y ~ xx", data)
    with pytest.raises(dv.DataError, match="nothing to model"):
        dv.suggest("y ~ x", data.assign(y=3))
