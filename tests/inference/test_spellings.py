"""Two spellings of one model give the same derived numbers, in every family."""

import numpy as np
import pytest
from catalogue import every_family
from numpy.testing import assert_allclose

import deviance as dv

ON_THE_GRID = [
    lambda fit: fit.means("g"),
    lambda fit: fit.means("code", by="g", at={"x": [0.1, 0.4]}),
    lambda fit: fit.contrasts("code", scale="link"),
    lambda fit: fit.contrasts("g", by="code"),
    lambda fit: fit.contrasts("g", among="polynomial", measure="difference"),
    lambda fit: fit.slopes("x", by="g"),
    lambda fit: fit.slopes("size", at={"size": [1e-3, 5]}, scale="link"),
]
OVER_THE_ROWS = [
    lambda fit: fit.means("g", by="code", over="rows"),
    lambda fit: fit.contrasts("g", control="b", over="rows", measure="ratio"),
    lambda fit: fit.slopes("x", by="code", over="rows"),
    lambda fit: fit.marginal_effects(["x", "code", "size", "g"]),
]


@every_family
def test_two_spellings_agree(case, tmp_path):
    rng = np.random.default_rng(5)
    data = case.data(250, seed=4).assign(code=rng.integers(1, 3, 250), size=rng.lognormal(0, 2, 250))
    plain = case.fit(data, "x + I(x^2) + g + factor(code) + log(size)")
    others = "ifelse(code == 2, 5, 0) + poly(x, 2) + relevel(g, 'a') + log10(3 * size) + I(2 * x)"
    shifted = " + offset(log(size) / 4)" * (case.arguments["family"] != "multinomial")
    other = case.fit(data, others + shifted)
    other.save(tmp_path / "model.json")
    loaded = dv.load(
        tmp_path / "model.json", **{k: v for k, v in case.arguments.items() if k == "family" and not isinstance(v, str)}
    )
    for question in ON_THE_GRID + OVER_THE_ROWS:
        expected, found = question(plain), question(other)
        assert list(found.index) == list(expected.index)
        assert np.isfinite(expected.to_numpy()).all()
        assert_allclose(found, expected, rtol=2e-4, atol=1e-6)
        if question in ON_THE_GRID:
            assert_allclose(question(loaded), found, rtol=1e-9)
    with pytest.raises(dv.NotDefinedError, match="saved model"):
        loaded.means("g", over="rows")
    scores = other.score(data)
    assert_allclose(scores, other.score(), rtol=1e-6)
    assert_allclose(scores.drop("calibration_slope")[:4], plain.score().drop("calibration_slope")[:4], rtol=1e-5)
    assert plain.score()["calibration_slope"] == pytest.approx(
        np.nan if plain.family.levels else 1, abs=1e-4, nan_ok=True
    )
