import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import deviance as dv
from deviance.formula.functions import ROWWISE
from deviance.formula.terms import read_formula
from deviance.formula.transforms import LEARNING as LEARNERS

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=60),
        "x": rng.uniform(1, 9, 60),
        "z": rng.normal(size=60),
        "a": np.tile(["p", "q"], 30),
        "b": np.repeat(["u", "v", "w"], 20),
        "year": np.tile([1990.0, 1995.0, 2000.0], 20),
    }
)


def names(terms):
    return list(dv.glm(f"y ~ {terms}", DATA).coef.index)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("a * b", "a + b + a:b"),
        ("b:a + a + b", "a + b + b:a"),
        ("(a + b + c)^2", "a + b + c + a:b + a:c + b:c"),
        ("(a + b + c)**3 - a:b:c - b:a", "a + b + c + a:c + b:c"),
        ("a / b / c", "a + a:b + a:b:c"),
        ("(a + b) / c", "a + b + a:b:c"),
        ("a + b %in% a", "a + a:b"),
        ("a - 1", "0 + a"),
        ("-1 + a", "0 + a"),
        ("0 + a + 1", "a"),
        ("a - 0", "a"),
        ("a + a + a:a", "a"),
        (". - b", "a + c"),
        (".^2 - a:b", "a + b + c + a:c + b:c"),
        ("offset(log(c)) + a", "a + offset(log(c))"),
        ("I(a^2)+log( b ,base=2 )", "I(a^2) + log(b, base = 2)"),
        ("splines::ns(a, 3) + `b`", "ns(a, 3) + b"),
    ],
)
def test_terms_expand_as_in_r(text, expanded):
    assert str(read_formula(f"y ~ {text}", ["y", "a", "b", "c"])) == f"y ~ {expanded}"


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("a * b", ["Intercept", "a[q]", "b[v]", "b[w]", "a[q]:b[v]", "a[q]:b[w]"]),
        ("0 + x + b + a", ["x", "b[u]", "b[v]", "b[w]", "a[q]"]),
        ("x:a", ["Intercept", "x:a[p]", "x:a[q]"]),
        ("a / x", ["Intercept", "a[q]", "a[p]:x", "a[q]:x"]),
        ("factor(year)", ["Intercept", "factor(year)[1995]", "factor(year)[2000]"]),
        ("I(x > 5)", ["Intercept", "I(x > 5)[True]"]),
        ("poly(x, 2)", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]"]),
        ("cut(x, c(0, 2.5, Inf))", ["Intercept", "cut(x, c(0, 2.5, Inf))[(2.5,Inf]]"]),
        ("C(a, Treatment('q'))", ["Intercept", 'C(a, Treatment("q"))[p]']),
    ],
)
def test_coefficient_names(terms, expected):
    assert names(terms) == expected


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-x^2", lambda d: -(d.x**2)),
        ("2^-x", lambda d: 2**-d.x),
        ("x - z - 1", lambda d: d.x - d.z - 1),
        ("x / 2 * z", lambda d: d.x / 2 * d.z),
        ("x %% 2", lambda d: d.x % 2),
        ("ifelse(z > 0, log(z), 0)", lambda d: np.log(d.z.where(d.z > 0, 1))),
        ("(a == 'q' & !(x < 3) | b %in% c('u')) * x", lambda d: ((d.a == "q") & (d.x >= 3) | (d.b == "u")) * d.x),
        ("pmax(x, 4) - mean(x)", lambda d: d.x.clip(lower=4) - d.x.mean()),
        ("np.log1p(x) * sin(2 * pi * z)", lambda d: np.log1p(d.x) * np.sin(2 * np.pi * d.z)),
    ],
)
def test_arithmetic(expression, value):
    fit = dv.glm(f"y ~ 0 + offset({expression})", DATA)
    np.testing.assert_allclose(fit.fitted, value(DATA), atol=1e-14)


LEARNING = [
    "poly(x, 3)",
    "bs(x, df = 5)",
    "ns(x, df = 4)",
    "scale(x)",
    "cut(x, 3)",
    "I((x - mean(x))^2)",
    "relevel(b, 'w')",
]
LEARNING += [
    "cut(x, quantile(x), include.lowest = TRUE)",
    "factor(year)",
    "factor(year, labels = c('early', 'mid', 'late'))",
    "interaction(a, b)",
    "as.numeric(factor(year))",
]


@pytest.mark.parametrize("term", LEARNING)
def test_new_rows_get_what_was_learned(term):
    fit = dv.glm(f"y ~ {term} * z", DATA)
    for row in (3, 58):
        assert fit.predict(DATA.iloc[[row]]).item() == pytest.approx(fit.fitted[row])


@pytest.mark.parametrize("term", LEARNING)
def test_learning_counts_frequencies(term):
    times = np.random.default_rng(3).integers(1, 4, 60)
    repeated = dv.glm(f"y ~ {term}", DATA.loc[DATA.index.repeat(times)])
    np.testing.assert_allclose(dv.glm(f"y ~ {term}", DATA, frequencies=times).coef, repeated.coef)


def test_poly_is_orthonormal_and_natural_splines_are_straight_outside():
    covariance = dv.glm("y ~ poly(x, 4)", DATA).vcov.iloc[1:, 1:]
    np.testing.assert_allclose(covariance / covariance.iloc[0, 0], np.eye(4), atol=1e-12)
    beyond = dv.glm("y ~ ns(x, 4)", DATA).predict({"x": [10, 20, 30]})
    assert np.diff(beyond, 2).item() == pytest.approx(0, abs=1e-12)


def test_any_name_works_in_backticks():
    data = DATA.rename(columns={"x": "a `b` ~ (c)", "z": "Intercept", "y": "größe %"})
    fit = dv.glm(r"`größe %` ~ `a \`b\` ~ (c)` + Intercept", data)
    assert list(fit.coef.index) == ["Intercept", "a `b` ~ (c)", "`Intercept`"]
    np.testing.assert_allclose(fit.update(". ~ .").coef, dv.glm("y ~ x + z", DATA).coef)


def test_only_functions_that_are_handed_over_can_be_called():
    with pytest.raises(dv.FormulaError, match="functions="):
        dv.glm("y ~ cube(x)", DATA)
    fit = dv.glm("y ~ cube(x)", DATA, functions={"cube": lambda x: x**3})
    np.testing.assert_allclose(fit.predict(DATA), dv.glm("y ~ I(x^3)", DATA).fitted)


def test_a_bare_power_is_r_s_model_with_a_warning():
    with pytest.warns(dv.DevianceWarning, match=r"I\(x\^2\)"):
        assert names("x + x^2") == ["Intercept", "x"]


def test_update():
    fit = dv.glm("y ~ x * a + offset(z)", DATA)
    assert fit.update(". ~ . - x:a + b").formula == "y ~ x + a + b + offset(z)"
    assert fit.update("exp(.) ~ . - offset(z) - 1").formula == "exp(y) ~ 0 + x + a + x:a"
    assert dv.glm("y ~ (x > 5) * z", DATA).update(". ~ . + a").formula == "y ~ (x > 5) + z + a + (x > 5):z"
    assert dv.glm("y + z ~ x", DATA).update(". / 2 ~ .").formula == "(y + z)/2 ~ x"
    assert fit.update("~ z").formula == "y ~ z"
    assert fit.update(data=DATA.head(30)).nobs == 30
    assert dv.glm("x ~ z", DATA, "gamma", "log").update(family="gaussian").link == "identity"


@pytest.mark.parametrize(
    ("formula", "marked", "advice"),
    [
        ("y ~ x + yeer", "yeer", "Did you mean 'year'"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ x + * z", "*", "Expected a term"),
        ("y ~ x z", "z", "backticks"),
        ("y = x", "=", "Write ~"),
        ("y ~ x + (0 | a)", "0", "nothing that varies"),
        ("y ~ 2 * x", "2", "I("),
        ("y ~ lgo(x)", "lgo(x)", "cannot call"),
        ("y ~ poly(x, 1.5)", "poly(x, 1.5)", "whole number"),
        ("y ~ bs(x, dg = 4)", "bs(x, dg = 4)", "'dg'"),
        ("y ~ d$x", "$", "by itself"),
        ("y ~ x + y", "y", "response"),
        ("y ~ a:offset(x)", "offset(x)", "interaction"),
        ("y ~ __import__('os')", "__import__('os')", "cannot call"),
    ],
)
def test_errors_point_to_the_place(formula, marked, advice):
    with pytest.raises(dv.FormulaError) as caught:
        dv.glm(formula, DATA)
    *message, line, carets = str(caught.value).splitlines()
    assert advice in message[0]
    assert line[carets.index("^") : carets.rindex("^") + 1] == marked


@pytest.mark.parametrize(
    "terms",
    [
        "(" * 500 + "x" + ")" * 500,
        "-" * 500 + "x",
        "x + " * 100_000 + "x",
        "*".join(f"v{j}" for j in range(60)),
        "I(1:1e12)",
    ],
    ids=["brackets", "signs", "length", "terms", "sequence"],
)
def test_limits(terms):
    with pytest.raises(dv.FormulaError, match="limit|deep|10,000"):
        dv.glm(f"y ~ {terms}", DATA)


def test_thousands_of_terms_are_within_the_limits():
    assert len(read_formula("y ~ " + " + ".join(f"v{j}" for j in range(9000))).terms) == 9000


PIECES = [*"xzab~+-*/:^(),.10 `'\"|&!<=", "y", "2", "1e400", "%in%", "TRUE", "NA", "log(", "poly(", "c(", "cut(", "I("]
PIECES += ["factor(", "ns(", "offset(", "cbind(", "ifelse(", "scale(", "relevel(", "df =", "'p'", "seq(", "round("]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@settings(max_examples=500)
def test_any_text_parses_or_is_a_formula_error(text):
    for attempt in (text, f"y ~ {text}"):
        try:
            formula = read_formula(attempt, list(DATA))
        except dv.FormulaError:
            continue
        assert {frozenset(term) for term in read_formula(str(formula)).terms} == set(map(frozenset, formula.terms))


ATOMS = st.sampled_from(
    ["x", "z", "a", "year", "0", "2", "-1", "0.5", "Inf", "NA", "TRUE", "'p'", "c(1, 5)", "c('p', 'q')"]
)
OPERATORS = st.sampled_from(["+", "/", "^", ":", "==", "<", "&", "%in%"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("({} {} {})".format, inner, OPERATORS, inner)
        | st.builds(
            "{}({})".format, st.sampled_from(sorted({*ROWWISE, *LEARNERS})), st.lists(inner, max_size=3).map(", ".join)
        )
    ),
    max_leaves=5,
)


@given(EXPRESSIONS)
@example("cut(x, c(1, Inf), 'p')")
@settings(max_examples=600)
def test_any_expression_fits_or_is_refused_by_name(expression):
    try:
        fit = dv.glm(f"y ~ I({expression})", DATA)
    except dv.DevianceError:
        return
    np.testing.assert_allclose(fit.predict(DATA.loc[fit.fitted.index]), fit.fitted, atol=1e-6)
