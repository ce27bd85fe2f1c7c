"""Every family, with data simulated from it by NumPy alone, for the tests that run over all of them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import deviance as dv

UNIT_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
POSITIVE_LINKS = ("log", "identity", "inverse", "inverse_squared", "sqrt", dv.PowerLink(1 / 3))
SLOPES = {"x": 0.4, "g[b]": -0.3, "g[c]": 0.25}


@dataclass(frozen=True)
class Case:
    """`draw(rng, eta, table)` gives responses under the first link, with the true values in `truth`."""

    name: str
    arguments: dict
    links: tuple
    draw: Callable
    truth: dict = field(default_factory=dict)
    response: str = "y"
    intercept: float = 1.0

    def data(self, n=300, seed=0, sites=0):
        """With `sites`, each of those adds a normal effect with a standard deviation of 0.5."""
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": rng.uniform(-1, 1, n), "z": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
        eta = (
            self.intercept
            + SLOPES["x"] * table["x"]
            + table["g"].map({"a": 0, "b": SLOPES["g[b]"], "c": SLOPES["g[c]"]})
        )
        if sites:
            table["site"] = rng.integers(sites, size=n)
            eta += rng.normal(0, 0.5, sites)[table["site"]]
        drawn = self.draw(rng, eta.to_numpy(float), table)
        return table.assign(**drawn) if isinstance(drawn, dict) else table.assign(y=drawn)

    def fit(self, data=None, terms="x + g", **more):
        arguments = {"link": self.links[0], **self.arguments, **more}
        return dv.glm(f"{self.response} ~ {terms}", self.data() if data is None else data, **arguments)


def _poisson(rng, eta, table=None):
    return rng.poisson(np.exp(eta))


def _negbin(theta):
    return lambda rng, eta, table=None: rng.poisson(rng.gamma(theta, np.exp(eta) / theta))


def _nb1(rng, eta, table=None):
    return rng.poisson(rng.gamma(np.exp(eta) / 1.5, 1.5))


def _gamma(shape):
    return lambda rng, eta, table: rng.gamma(shape, np.exp(eta) / shape)


def _truncated(count):
    def draw(rng, eta, table=None):
        y = count(rng, eta)
        while (zero := y == 0).any():
            y[zero] = count(rng, eta[zero])
        return y

    return draw


def _gated(count, sign):
    return lambda rng, eta, table: count(rng, eta) * (rng.random(len(eta)) < expit(sign * (-0.5 + 0.8 * table["z"])))


def _trials(precision=None):
    def draw(rng, eta, table):
        n, p = rng.integers(2, 15, len(eta)), expit(eta)
        y = rng.binomial(n, p if precision is None else rng.beta(p * precision, (1 - p) * precision))
        return {"y": y, "n": n}

    return draw


def _tweedie(rng, eta, table, p=1.4, phi=1.5):
    mu = np.exp(eta)
    return rng.gamma(rng.poisson(mu ** (2 - p) / (phi * (2 - p))) * (2 - p) / (p - 1), phi * (p - 1) * mu ** (p - 1))


def _censored(rng, eta, table):
    time, end = np.exp(eta) * rng.weibull(1.6, len(eta)), rng.uniform(1, 8, len(eta))
    return {"y": np.minimum(time, end), "event": time <= end}


def _multinomial(rng, eta, table):
    utilities = np.array([0 * eta, eta, 0.2 - 0.5 * table["x"]]) + rng.gumbel(size=(3, len(eta)))
    return np.array(["p", "q", "r"])[utilities.argmax(axis=0)]


def _beta(precision):
    return lambda rng, eta, table: rng.beta(expit(eta) * precision(table), expit(-eta) * precision(table))


def _spread(table):
    return np.exp(-1 + 0.5 * table["z"].to_numpy())


_LOG, _PAIR = ("log", "sqrt"), "cbind(y, n - y)"
_SPREAD = {"dispersion: Intercept": -1, "dispersion: z": 0.5}
_INVERSE_SPREAD = {"dispersion: Intercept": 1, "dispersion: z": -0.5}
_ZERO, _POSITIVE = {"zero: Intercept": -0.5, "zero: z": 0.8}, {"positive: Intercept": -0.5, "positive: z": 0.8}
_COUNTS = {
    "poisson": (_poisson, {}),
    "negative_binomial": (_negbin(2), {"theta": 2}),
    "negative_binomial_1": (_nb1, {"alpha": 1.5}),
    "geometric": (_negbin(1), {}),
}

CASES = [
    Case("gaussian", {}, ("identity", "log", "inverse", "sqrt"), lambda rng, eta, _: rng.normal(eta, 0.5), intercept=3),
    Case(
        "binomial",
        {},
        (*UNIT_LINKS, "log", "identity"),
        lambda rng, eta, _: rng.binomial(1, expit(eta)),
        intercept=-0.5,
    ),
    Case("binomial", {}, UNIT_LINKS[:2], _trials(), response=_PAIR, intercept=-0.5),
    Case("quasibinomial", {}, UNIT_LINKS[:2], _trials(5), response=_PAIR, intercept=-0.5),
    Case("quasipoisson", {}, _LOG, _negbin(2)),
    Case("quasi", {"family": dv.Quasi(variance="mu^2")}, ("log", "identity"), _gamma(3)),
    Case("gamma", {}, POSITIVE_LINKS, _gamma(3)),
    Case("inverse_gaussian", {}, POSITIVE_LINKS, lambda rng, eta, _: rng.wald(np.exp(eta), 12)),
    Case("exponential", {}, _LOG, _gamma(1)),
    Case("chi_squared", {"family": dv.ChiSquared(df=6)}, _LOG, _gamma(3)),
    Case("tweedie", {"family": dv.Tweedie(power=1.4)}, _LOG, _tweedie),
    Case("tweedie", {}, ("log",), _tweedie, {"power": 1.4}),
    Case("weibull", {}, _LOG, lambda rng, eta, _: np.exp(eta) * rng.weibull(1.6, len(eta)), {"shape": 1.6}),
    Case("weibull", {}, ("log",), _censored, {"shape": 1.6}, "Surv(y, event)"),
    Case("beta", {}, UNIT_LINKS, _beta(lambda _: 9), {"precision": 9}, intercept=-0.5),
    Case("beta_binomial", {}, UNIT_LINKS, _trials(4), {"precision": 4}, _PAIR, -0.5),
    Case("multinomial", {}, ("logit",), _multinomial, {"q: x": 0.4, "r: x": -0.5, "r: Intercept": 0.2}, intercept=0.3),
    Case(
        "ordinal",
        {},
        UNIT_LINKS,
        lambda rng, eta, _: np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0.2, 1.5]),
        {"0|1": -1, "1|2": 0.2, "2|3": 1.5},
        intercept=0,
    ),
    *(
        Case(name, {}, POSITIVE_LINKS if name == "poisson" else _LOG, draw, truth)
        for name, (draw, truth) in _COUNTS.items()
    ),
    Case("negative_binomial", {"family": dv.NegativeBinomial(theta=2)}, ("log", "identity"), _negbin(2)),
    *(Case(f"truncated_{name}", {}, ("log",), _truncated(draw), truth) for name, (draw, truth) in _COUNTS.items()),
    *(
        Case(name, {"zero_inflation": "~ z"}, _LOG, _gated(draw, -1), truth | _ZERO, intercept=1.5)
        for name, (draw, truth) in _COUNTS.items()
    ),
    *(
        Case(name, {"hurdle": "~ z"}, _LOG, _gated(_truncated(draw), 1), truth | _POSITIVE, intercept=1.5)
        for name, (draw, truth) in _COUNTS.items()
    ),
    Case(
        "gaussian",
        {"dispersion": "~ z"},
        ("identity", "log"),
        lambda rng, eta, t: rng.normal(eta, _spread(t) ** 0.5),
        _SPREAD,
        intercept=3,
    ),
    Case(
        "gamma",
        {"dispersion": "~ z"},
        _LOG,
        lambda rng, eta, t: rng.gamma(1 / _spread(t), np.exp(eta) * _spread(t)),
        _SPREAD,
    ),
    Case(
        "inverse_gaussian",
        {"dispersion": "~ z"},
        ("log",),
        lambda rng, eta, t: rng.wald(np.exp(eta), 1 / _spread(t)),
        _SPREAD,
    ),
    Case(
        "tweedie",
        {"dispersion": "~ z"},
        ("log",),
        lambda rng, eta, t: _tweedie(rng, eta, t, phi=_spread(t)),
        _SPREAD | {"power": 1.4},
    ),
    Case(
        "negative_binomial",
        {"dispersion": "~ z"},
        ("log",),
        lambda rng, eta, t: _negbin(1 / _spread(t))(rng, eta),
        _INVERSE_SPREAD,
        intercept=2,
    ),
    Case(
        "weibull",
        {"dispersion": "~ z"},
        ("log",),
        lambda rng, eta, t: np.exp(eta) * rng.weibull(1 / _spread(t)),
        _INVERSE_SPREAD,
    ),
    Case(
        "beta",
        {"dispersion": "~ z"},
        ("logit",),
        _beta(lambda t: np.exp(2) / _spread(t)),
        {"dispersion: z": -0.5},
        intercept=-0.5,
    ),
]
CASES = [
    Case(c.name, {"family": c.name, **c.arguments}, c.links, c.draw, c.truth, c.response, c.intercept) for c in CASES
]


def case_id(case):
    extras = [key if isinstance(value, str) else "given" for key, value in case.arguments.items() if value != case.name]
    return "-".join([case.name, *extras, *([case.response.partition("(")[0]] if case.response != "y" else [])])


every_family = pytest.mark.parametrize("case", CASES, ids=case_id)
MIXED_CASES = [case for case in CASES if not case.name.startswith(("quasi", "multinomial"))]
every_mixed_family = pytest.mark.parametrize("case", MIXED_CASES, ids=case_id)
every_family_and_link = pytest.mark.parametrize(
    ("case", "link"),
    [
        pytest.param(case, link, id=f"{case_id(case)}-{getattr(link, 'name', link)}")
        for case in CASES
        for link in case.links
    ],
)


def assert_same_fit(a, b, rtol=1e-6):
    """Coefficients agree to a sliver of a standard error, and the rest relatively."""
    assert list(a.coef.index) == list(b.coef.index)
    assert np.abs((a.coef - b.coef) / a.se).max() < rtol
    np.testing.assert_allclose(a.se, b.se, rtol=rtol)
    np.testing.assert_allclose(a.family_params, b.family_params, rtol=rtol)
    for name in ("nobs", "df_residual", "n_params", "dispersion", "deviance", "null_deviance", "loglik", "bic"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), rtol=rtol, err_msg=name)
