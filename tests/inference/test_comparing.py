"""Nested tests, rankings, searches and averages, and the comparisons that are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import deviance as dv

load = dv.datasets.load


@pytest.fixture(scope="module")
def counts():
    return dv.glm("breaks ~ wool + tension", load("warpbreaks"), "poisson")


@pytest.fixture(scope="module")
def trees():
    return dv.glm("Volume ~ Girth + Height", load("trees"))


def test_a_test_on_a_boundary_is_corrected(counts):
    wider = counts.update(family="negative_binomial")
    table, ratio = dv.anova(wider, counts), 2 * (wider.loglik - counts.loglik)
    assert list(table.index) == ["Poisson", "negative binomial"]
    assert_allclose(table.iloc[1, -3:], [1, ratio, stats.chi2.sf(ratio, 1) / 2])
    widest = wider.update(". ~ wool * tension")
    ratio = 2 * (widest.loglik - counts.loglik)
    assert_allclose(dv.anova(counts, widest)["pvalue"].iloc[1], stats.chi2.sf(ratio, [2, 3]).mean())


def test_an_interior_special_case_is_not_corrected(trees):
    modelled = trees.update(dispersion="~ Girth")
    ratio = 2 * (modelled.loglik - trees.loglik)
    assert dv.anova(trees, modelled)["pvalue"].iloc[1] == pytest.approx(stats.chi2.sf(ratio, 1))


@pytest.mark.parametrize("test", ["F", "wald"])
def test_nesting_is_found_in_the_columns_not_the_names(trees, test):
    for smaller, hypothesis in [("I(Girth + Height)", "Girth = Height"), ("Height + offset(4 * Girth)", "Girth = 4")]:
        found = dv.anova(trees.update(f". ~ {smaller}"), trees, test=test)
        assert found["pvalue"].iloc[1] == pytest.approx(trees.test(hypothesis).pvalue, rel=1e-6, abs=0)


def test_models_that_are_not_nested_are_refused(counts, trees):
    shuffled = load("trees").assign(Girth=lambda t: t["Girth"].to_numpy()[::-1])
    pairs = {
        "cannot reproduce": (trees.update(". ~ log(Girth)"), trees),
        "a term or an offset": (trees.update(". ~ Girth", data=shuffled), trees),
        "links differ": (counts.update(". ~ wool", link="sqrt"), counts),
        "no special case": (trees.update(". ~ Girth", family="gamma", link="identity"), trees),
        "weights differ": (trees.update(". ~ Girth", weights="Height"), trees),
        "no part for": (trees.update(". ~ 1", dispersion="~ 1"), trees),
        "two fits or more": (trees,),
    }
    for message, fits in pairs.items():
        with pytest.raises(dv.ComparisonError, match=message):
            dv.anova(*fits)


def test_comparisons_that_mean_nothing_are_refused(counts, trees):
    gaps = load("trees").astype(float)
    gaps.loc[0, "Height"] = gaps.loc[1, "Girth"] = np.nan
    zeros = dv.glm("art ~ ment", load("biochemists"), dv.Tweedie(1.3))
    pairs = {
        "Height is missing. Drop them": (trees.update(". ~ 1", data=gaps), trees.update(". ~ Height", data=gaps)),
        "different rows": (trees.update(". ~ Girth", data=gaps), trees.update(". ~ Height", data=gaps)),
        'link="log"': (trees, trees.update("log(Volume) ~ .")),
        "different values of Volume": (trees, trees.update(data=load("trees").eval("Volume = 2 * Volume"))),
        "density": (counts, counts.update(family="gaussian")),
        "gives a probability": (zeros, zeros.update(family="gaussian")),
        "count differently": (counts, counts.update(weights=2)),
        "qaicc": (counts, counts.update(family="quasipoisson")),
        "Firth": (counts, counts.update(method="firth")),
        "takes fits": (counts, "breaks ~ 1"),
    }
    for message, fits in pairs.items():
        with pytest.raises(dv.ComparisonError, match=message):
            dv.compare(*fits)


def test_the_same_data_in_another_form_are_compared(trees):
    insurance, wine = load("insurance"), load("wine")
    claims = dv.glm("Claims ~ Age", insurance, "poisson", exposure="Holders")
    rates = dv.glm("I(Claims / Holders) ~ Age", insurance, "poisson", weights="Holders")
    assert dv.compare(claims, rates)["delta"].max() < 1e-8
    ordinal = dv.glm("rating ~ judge", wine, "ordinal")
    assert list(dv.compare(ordinal, ordinal.update(family="multinomial")).index) == ["ordinal", "multinomial"]
    assert len(dv.compare([trees, trees, trees.update(weights="1 / Girth"), trees.update(family="gamma")])) == 4


def test_quasi_fits_rank_as_their_parents_do(counts):
    parent, quasi = (dv.all_subsets(fit, "qaicc") for fit in (counts, counts.update(family="quasipoisson")))
    assert_allclose(quasi["weight"], parent["weight"], rtol=1e-6)


@pytest.mark.parametrize("terms", ["0 + wool + tension", "wool / tension", "wool:tension", "wool * tension"])
def test_each_subset_is_the_fit_of_its_formula(counts, terms):
    for name, row in dv.all_subsets(counts.update(f". ~ {terms}")).iterrows():
        assert row["aicc"] == pytest.approx(counts.update(f". ~ {name}").aicc)


def test_searches_keep_the_rows():
    births = load("birthwt").astype(float)
    births.loc[:9, "ftv"] = np.nan
    fit = dv.glm("low ~ lwt + ht + ftv + smoke", births, "binomial")
    chosen = dv.stepwise(fit)
    assert "ftv" not in chosen.formula
    assert chosen.nobs == 179
    assert chosen.aic == pytest.approx(dv.all_subsets(fit, "aic")["aic"].iloc[0])
    assert_allclose(chosen.predict(births), dv.glm(chosen.formula, births.dropna(), "binomial").predict(births))
    assert dv.anova(chosen, fit)["df"].iloc[1] == 1


def test_all_subsets_states_its_limit():
    rng = np.random.default_rng(0)
    with pytest.raises(dv.ComparisonError, match="32,768 sub-models"):
        dv.all_subsets(dv.glm_arrays(rng.normal(size=(100, 40)), rng.normal(size=100)))


def test_an_absent_term_counts_as_zero(counts):
    small = counts.update(". ~ tension")
    averaged = dv.average({"small": small, "large": counts}, "qaicc")
    weight = averaged.weights["large"]
    assert averaged.coef["wool[B]"] == pytest.approx(weight * counts.coef["wool[B]"])
    assert averaged.importance.to_dict() == pytest.approx({"tension": 1, "wool": weight})
    mixed = dv.average([counts, counts.update(link="sqrt")])
    assert "predictions instead" in repr(mixed)
    assert len(mixed.predict()) == 54


def test_rows_of_a_table_can_be_averaged(trees):
    table = pickle.loads(pickle.dumps(dv.all_subsets(trees)))
    assert len(dv.average(table[table["delta"] < 10]).models) == 2
    with pytest.raises(dv.ComparisonError, match="rows of one"):
        dv.average(pd.DataFrame({"weight": [1.0]}))
