import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from catalogue import every_family
from planted import Fault, poisson

import deviance as dv

DATA = Fault("", "", lambda r, t: poisson(r, t.eta), "").data().assign(on=lambda t: 1 * (t.z > 0))


def results(formula, **arguments):
    fit = dv.glm(formula, DATA, **{"family": "poisson", **arguments})
    return fit, fit.describe().results


def stated(text, lead):
    return float(re.search(re.escape(lead) + r" (-?[0-9.]+)", text)[1])


@every_family
def test_every_family_has_an_equation_and_a_description(case):
    fit = case.fit(case.data(120))
    symbolic, numeric = fit.equation(), fit.equation(estimates=True)
    assert list(symbolic.symbols["name"][: len(fit.coef)]) == list(fit.coef.index)
    assert symbolic.symbols.index.is_unique
    assert "Link" in symbolic.text
    assert "β" not in numeric.text
    assert numeric.latex.isascii()
    assert symbolic.latex.count("{") == symbolic.latex.count("}")
    assert ElementTree.fromstring(numeric.mathml).find(".//math") is not None
    text = str(fit.describe())
    assert "120 observations" in " ".join(text.split())
    assert "95% CI" in fit.describe().results
    assert "NaN" not in text


def test_the_equation_with_estimates_reproduces_the_predictor():
    fit = dv.glm("y ~ x * g + offset(log(m))", DATA, "poisson")
    text = fit.equation(estimates=True).text.rpartition("η =")[2].replace("\n", " ")
    for written, python in {"−": "-", "·": "*", "[g = b]": "(g == 'b')"}.items():
        text = text.replace(written, python)
    eta = eval(text.strip(), {"log": np.log, **DATA})
    np.testing.assert_allclose(eta, fit.predict(scale="link"), atol=2e-3)


def test_the_three_parts_in_text_and_latex():
    equation = dv.glm("y ~ x", DATA, "poisson").equation()
    assert [" ".join(line.split()) for line in equation.text.splitlines()] == [
        "Distribution Y ~ Poisson(μ)",
        "Link log(μ) = η",
        "Linear predictor η = β₀ + β₁·x",
    ]
    assert r"\beta _{1}\cdot \text{x}" in equation._repr_latex_()


def test_a_large_factor_is_one_symbol():
    equation = dv.glm("y ~ x + factor(site)", DATA, "poisson").equation()
    assert equation.text.endswith("β[factor(site)]")
    assert len(equation.symbols) == 51


def test_names_stay_text():
    data = DATA.rename(columns={"x": "a_b$%<[&\\"}).replace({"g": {"b": "}\x1b<b>"}})
    fit = dv.glm("y ~ .", data[["y", "a_b$%<[&\\", "g"]], "poisson")
    assert r"\text{a\_b\$\%\textless{}[\&\textbackslash{}}" in fit.equation().latex
    for shown in (fit.equation(), fit.describe()):
        assert "<b>]" not in shown._repr_html_()
        assert "&lt;b&gt;" in shown._repr_html_()
        assert "\x1b" not in str(shown)


def test_stated_ratios_are_ratios_of_predictions():
    def ratio(fit, **values):
        low, high = fit.predict(pd.DataFrame({"x": 0, "g": "a", "m": 1, "day": 0, "on": 0} | values))
        return pytest.approx(high / low, rel=0.005)

    fit, text = results("y ~ x * g + log(m) + day + on")
    tail = "the expected count of y is multiplied by"
    assert stated(text, f"Given that g is a, with each further unit of x, {tail}") == ratio(fit, x=[0, 1])
    assert stated(text, f"Given that x is 0, where g is b rather than a, {tail}") == ratio(fit, g=["a", "b"])
    assert stated(text, f"With each doubling of m, {tail}") == ratio(fit, m=[3, 6])
    assert stated(text, f"With each further 100 units of day, {tail}") == ratio(fit, day=[0, 100])
    assert stated(text, f"Where on is 1 rather than 0, {tail}") == ratio(fit, on=[0, 1])
    assert stated(text, "is itself multiplied by") == pytest.approx(np.exp(fit.coef["x:g[b]"]), rel=0.005)


@pytest.mark.parametrize("terms", ["x + I(x^2)", "poly(x, 2)", "ns(x, 3) * g"])
def test_a_curve_gets_no_single_number(terms):
    text = results(f"y ~ {terms}")[1]
    assert "No single number" in text
    assert "multiplied by" not in text


def test_offsets_links_and_parts_change_the_subject():
    assert "count of y per unit of m is multiplied" in results("y ~ x", exposure="m")[1]
    assert "the odds that on is 1 are multiplied" in results("on ~ x", family="binomial")[1]
    assert "the expected value of z differs by" in results("z ~ x", family="gaussian")[1]
    hurdle = results("y ~ x", hurdle="~ z")[1]
    assert "the mean of the count part of y" in hurdle
    assert "the odds of a count above zero" in hurdle
    fit, text = results("on ~ x", family="binomial", link="probit")
    average = stated(text, "Averaged over the fitted rows, the chance that on is 1 differs by")
    assert average == pytest.approx(fit.marginal_effects()["estimate"].iloc[0], rel=0.005)


def test_the_methods_state_what_was_done():
    data = DATA.assign(x=DATA.x.mask(DATA.day < 3))
    methods = dv.glm("y ~ x", data, "quasipoisson", cluster="site").describe().methods
    for words in ("quasi-likelihood", "497 observations", "3 rows with missing", "by site (50 clusters, CR2)"):
        assert words in methods
