import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import CASES, every_family
from pandas.testing import assert_frame_equal

import deviance as dv
from deviance.formula.transforms import LEARNING
from deviance.storage import document

SAVED = Path(__file__).parent / "saved"
GAUSSIAN = CASES[0]
NUMBERS = ("nobs", "df_residual", "n_params", "dispersion", "deviance", "null_deviance", "loglik", "aicc", "bic")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def assert_identical(a, b, new):
    for answer in (
        lambda fit: fit.table(),
        lambda fit: fit.vcov,
        lambda fit: fit.family_params,
        lambda fit: fit.family_params_se,
        lambda fit: fit.r2,
        lambda fit: [getattr(fit, name) for name in (*NUMBERS, "iterations")],
        lambda fit: fit.predict(new),
        lambda fit: fit.predict(new, scale="link"),
        lambda fit: fit.intervals(new),
    ):
        assert_frame_equal(pd.DataFrame(answer(a)), pd.DataFrame(answer(b)), check_exact=True)
    assert (a.formula, a.link, a.aliased, a.separated) == (b.formula, b.link, b.aliased, b.separated)
    assert [re.sub(r"(?<=rows) \(.*?\)", "", note) for note in a.summary().notes] == b.summary().notes
    assert str(a).partition("\n- ")[0] == str(b).partition("\n- ")[0]


def survives(fit, path, new, **own):
    fit.save(path)
    loaded = dv.load(path, **own)
    assert_identical(fit, loaded, new)
    return loaded


@every_family
def test_every_family_comes_back_to_the_last_bit(case, path):
    fit, new = case.fit(case.data(120)), case.data(9, seed=1)
    survives(fit, path, new)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).table(), fit.table(), check_exact=True)


LEARNT = {
    "C": "C(g, Treatment('b'))", "as.numeric": "as.numeric(cut(x, 3))", "as.integer": "as.integer(3 * z)",
    "bs": "bs(x, df = 5)", "center": "center(z)", "cut": "cut(x, 3)", "max": "I(z/max(z))", "min": "I(z - min(z))",
    "mean": "I(z - mean(z))", "median": "I(z > median(z))", "ns": "ns(z, df = 3)", "poly": "poly(x, 3):g",
    "quantile": "cut(z, c(-Inf, quantile(z, 0.4), Inf))", "relevel": "relevel(g, 'c')", "scale": "scale(z)",
    "sd": "I(z/sd(z))", "var": "I(z/var(z))", "sum": "I(z/sum(z))", "factor": "factor(g, labels = c(3, 2, 1))",
    "ordered": "ordered(round(x))", "s": "s(x, z, k = 8)", "te": "te(x, z, k = 3)", "ti": "s(x) + ti(x, z, k = 3)",
}  # fmt: skip
OTHER_TERMS = ["0 + g:z + x", "z:g + g + offset(x/10)", ".", "1", "ifelse(x > 0, 'a \"b\"', 'é')", "I(-(x + 1e-3)^2)"]


def test_every_function_that_learns_is_tried():
    assert LEARNT.keys() == LEARNING.keys()


@pytest.mark.parametrize("terms", [*LEARNT.values(), *OTHER_TERMS])
def test_formulas_remember_what_they_learned(terms, path):
    data = GAUSSIAN.data(60)
    survives(GAUSSIAN.fit(data, terms), path, data[5:12])


def test_unusual_names_survive(path):
    data = GAUSSIAN.data(40).rename(columns={"x": "größe `cm`", "z": "Intercept", "g": "$number"})
    survives(dv.glm("y ~ .", data), path, data)


@pytest.mark.parametrize(
    "arguments",
    [{"cov": "HC3"}, {"cluster": "g"}, {"weights": np.arange(1.0, 41)}, {"offset": "z"}, {"link": dv.PowerLink(1 / 3)}],
    ids=lambda arguments: next(iter(arguments)),
)
def test_arguments_survive(arguments, path):
    data = GAUSSIAN.data(40)
    survives(GAUSSIAN.fit(data, "x", **arguments), path, data)


def test_a_matrix_fit_and_an_absorbed_factor_survive(path, as_if_large):
    data = GAUSSIAN.data(60)
    survives(dv.glm_arrays(data[["x", "z"]].to_numpy(), data["y"]), path, np.ones((2, 2)))
    as_if_large(absorb_from=2)
    survives(GAUSSIAN.fit(data), path, data)


def test_rows_that_the_data_cannot_determine_stay_undetermined(path):
    data = GAUSSIAN.data(40).assign(twice=lambda table: 2 * table["x"])
    loaded = survives(dv.glm("y ~ x + twice", data), path, data)
    with pytest.warns(dv.DevianceWarning, match="cannot determine"):
        assert loaded.predict({"x": 1, "twice": 5}).isna().all()


def test_separation_survives(path):
    data = dv.datasets.load("endometrial")
    with pytest.warns(dv.SeparationWarning):
        fit = dv.glm("HG ~ NV + PI + EH", data, family="binomial")
    loaded = survives(fit, path, data)
    assert loaded.coef["NV"] == np.inf
    assert (loaded.predict(data[data["NV"] == 1]) == 1).all()


def test_no_rows_are_stored(path):
    sizes = []
    for n in (50, 5000):
        data = GAUSSIAN.data(n)
        GAUSSIAN.fit(data, weights=np.ones(n)).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    loaded = dv.load(path)
    for question in (loaded.predict, loaded.residuals, loaded.update):
        with pytest.raises(dv.NotDefinedError, match="saved model holds none"):
            question()


def test_a_loaded_model_saves_and_pickles_again(path):
    data = GAUSSIAN.data(40)
    loaded = survives(GAUSSIAN.fit(data), path, data)
    before = path.read_text()
    assert_identical(loaded, pickle.loads(pickle.dumps(survives(loaded, path, data))), data)
    assert path.read_text() == before


def test_own_code_must_be_handed_over_again(path):
    data = dv.datasets.load("trees")
    softplus = dv.Link(lambda mu: np.log(np.expm1(mu)), lambda eta: np.logaddexp(0, eta), name="softplus")
    gamma = dv.ExponentialFamily(lambda theta: -np.log(-theta), name="gamma")
    for formula, own in [
        ("Volume ~ Girth", {"link": softplus}),
        ("Volume ~ Girth", {"family": gamma}),
        ("Volume ~ log(Girth)", {"functions": {"log": np.log2}}),
    ]:
        survives(dv.glm(formula, data, **own), path, data, **own)
        with pytest.raises(dv.FormulaError, match=f"{next(iter(own))}="):
            dv.load(path)
    dv.glm("Volume ~ Girth", data, link=softplus).save(path)
    with pytest.raises(dv.FormulaError, match="same link"):
        dv.load(path, link=dv.Link(np.log, np.exp, name="softplus"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "[1, 2]", "not a saved model"),
        (lambda text: text.replace('"nobs": 40', '"nobs": 41'), "damaged, or was edited"),
        (lambda text: text.replace(f'"version": {document.VERSION}', '"version": 99'), "version 99.*Upgrade"),
        (lambda text: text.replace(f'"version": {document.VERSION}', '"version": "1"'), "damaged"),
    ],
)
def test_damaged_and_newer_files_are_refused(damage, message, path):
    GAUSSIAN.fit(GAUSSIAN.data(40)).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(dv.DataError, match=message):
        dv.load(path)


def test_reformatting_is_no_damage(path):
    (fit := GAUSSIAN.fit()).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True), "utf-8-sig")
    assert_identical(fit, dv.load(path), GAUSSIAN.data(5))


def test_a_formula_in_a_file_runs_no_code(path):
    GAUSSIAN.fit(terms="exp(x)").save(path)
    document.write(path, json.loads(json.dumps(document.read(path)).replace("exp(x)", "print(x)")))
    with pytest.raises(dv.FormulaError, match="cannot call print"):
        dv.load(path).predict({"x": 1})


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_the_disk(draft, text, encoding):
        draft.write_bytes(text[:10].encode())
        raise OSError(28, "No space left on device")

    GAUSSIAN.fit(terms="x").save(path)
    old = path.read_text()
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(dv.DataError, match="No space left"):
        GAUSSIAN.fit().save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == [old]


@pytest.mark.parametrize("file", sorted(SAVED.glob("v*.json")), ids=lambda file: file.stem)
def test_files_of_every_version_still_open(file):
    """The files are never written again. Beside each are rows, and what the fit itself predicted for them."""
    loaded, rows = dv.load(file), dv.read(file.with_suffix(".csv"))
    stored = json.loads(file.read_text())["model"]
    np.testing.assert_allclose(loaded.predict(rows), rows.filter(like="predicted").squeeze(axis=1), rtol=1e-12)
    if "upper" in rows:
        np.testing.assert_allclose(loaded.intervals(rows, "prediction")["upper"], rows["upper"], rtol=1e-9)
    assert loaded.deviance == stored["statistics"]["deviance"]
    assert list(loaded.coef.index) == [row[0] for row in stored["summary"]["coefficients"][1:]]


def test_each_version_has_a_file():
    assert all(list(SAVED.glob(f"v{version}-*.json")) for version in range(1, document.VERSION + 1))
