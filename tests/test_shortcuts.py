"""Whatever is done a quicker way for speed must give what the plain way gives."""

from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from catalogue import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import deviance as dv
from deviance import arrays as short
from deviance.data import checksums as checksums
from deviance.data import table
from deviance.estimation import estimate, rows


def counts(n, seed=0, levels="abc"):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.resize(list(levels), n), "t": rng.uniform(0.1, 3, n)})
    return data.assign(y=rng.poisson(data["t"] * np.exp(1 + data["x"] / 2)), w=rng.integers(1, 5, n))


@given(arrays(float, st.sampled_from([0, 1, 7, 2048, 2049]), elements=st.floats(width=32)))
def test_reductions_of_short_arrays_are_numpy_s(values):
    assert short.all_finite(values) == short.all_finite(values.reshape(-1, 1)) == np.isfinite(values).all()
    assert short.all_true(values > 0) == (values > 0).all()
    np.testing.assert_equal(short.greatest(np.abs(values)), np.abs(values).max(initial=0))
    sizes = np.abs(np.nan_to_num(values, posinf=1, neginf=1))
    assert short.magnitude(-sizes) == sizes.max(initial=0)
    assert short.sum_of(sizes) == pytest.approx(sizes.sum(), rel=1e-12)
    assert short.dot(sizes, sizes[::-1]) == pytest.approx(sizes @ sizes[::-1], rel=1e-12)


def test_numbers_whose_sum_overflows_are_finite():
    assert short.all_finite(np.full(3, 1.7e308))


def test_fits_of_one_formula_share_nothing_that_a_caller_can_change():
    first = dv.glm("y ~ x + g", counts(40), "poisson")
    for labels in first.coef.index, first.table().index, first.table().columns, first.confint(method="wald").columns:
        labels.name = "mine"
    second = dv.glm("y ~ x + g", counts(40, 1), "poisson")
    assert second.coef.index.name is second.table().columns.name is second.confint(method="wald").columns.name is None


def test_one_formula_follows_each_table_s_own_columns():
    def names(data, **arguments):
        return list(dv.glm("y ~ g", data, **arguments).coef.index)

    data = counts(40)
    assert names(data) == ["Intercept", "g[b]", "g[c]"]
    assert names(counts(40, levels="abd")) == ["Intercept", "g[b]", "g[d]"]
    assert names(data.astype({"g": pd.CategoricalDtype(list("cba"))})) == ["Intercept", "g[b]", "g[a]"]
    assert names(data.assign(g=data["x"])) == ["Intercept", "g"]
    assert names(data.assign(y=data["y"] % 2), family="multinomial") == ["1: Intercept", "1: g[b]", "1: g[c]"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ x * g", {"family": "poisson", "exposure": "t", "frequencies": "w"}),
        ("I(y / t) ~ x + g", {"family": "poisson", "weights": "t"}),
        ("I(y^3) ~ x", {"family": "quasipoisson"}),
        ("cbind(y, w) ~ x + g", {"family": "binomial", "offset": "t"}),
        ("I(y + t) ~ x", {"family": "gamma", "weights": "w"}),
        ("y ~ x + g", {"weights": "t", "offset": "w"}),
    ],
)
def test_the_scoring_start_changes_no_answer(formula, arguments, seed, monkeypatch):
    quick = dv.glm(formula, counts(60, seed), **arguments)
    monkeypatch.setattr(estimate, "scoring_step", lambda *_: None)
    assert_same_fit(quick, dv.glm(formula, counts(60, seed), **arguments), rtol=1e-7)


@pytest.mark.parametrize("family", [dv.Poisson(), dv.Gamma()])
@pytest.mark.parametrize(("y", "mu"), [(3.0, 1e-9), (2.0, 5e12), (1e15, 1e15 + 3e7), (7.0, 7.0001)])
def test_unit_deviances_keep_their_digits(family, y, mu):
    with localcontext(prec=60):
        a, b = Decimal(y), Decimal(mu)
        exact = 2 * (a * (a / b).ln() - a + b if family.name == "poisson" else a / b - 1 - (a / b).ln())
    found = family.with_link("identity").unit_deviance(np.array([y]), np.array([mu]))
    assert found[0] == pytest.approx(float(exact), rel=1e-7, abs=0)


def test_tiles_give_the_variances_of_whole_blocks(monkeypatch):
    def answers():
        fit = dv.glm("y ~ x + g", counts(500), "poisson", cov="HC3")
        return np.column_stack([fit.intervals(), fit.leverage, fit.cooks_distance])

    expected = answers()
    monkeypatch.setattr(rows, "BLOCK_ROWS", (64, 65_536))
    monkeypatch.setattr(rows, "_TILE_VALUES", 1)
    np.testing.assert_allclose(answers(), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (str, 1),
        (dv.Fit.check, 2),
        (dv.Fit.residuals, 1),
        (lambda fit: fit.anova(test="wald"), 0),
        (lambda fit: fit.update(cov="HC0"), 2),
        (lambda fit: fit.update(cluster="w"), 2),
    ],
)
def test_the_table_is_not_checked_for_changes_block_after_block(question, expected, as_if_large, monkeypatch):
    as_if_large(block_rows=50)
    monkeypatch.setattr("deviance.model.frame.COPY_BELOW_ROWS", 0)
    monkeypatch.setattr(table, "COPY_BELOW_ROWS", 0)
    fit, passes, measure = dv.glm("y ~ x + g", counts(900), "poisson"), [], checksums.Checksums._measure
    monkeypatch.setattr(checksums.Checksums, "_measure", lambda self: passes.append(self) or measure(self))
    question(fit)
    assert max(map(passes.count, passes), default=0) == expected
