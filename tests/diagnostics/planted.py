"""Correct models, and models with one planted fault each, for the tests and the simulation of check()."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from catalogue import CASES, case_id
from scipy.special import expit

import deviance as dv


@dataclass(frozen=True)
class Fault:
    """`draw(rng, table)` gives the response, or a dict of columns. `table.eta` is 0.5 x - 0.4 z + 0.3 [g = b]."""

    name: str
    check: str
    draw: Callable
    family: str
    link: str | None = None
    formula: str = "y ~ x + z + g"
    options: dict = field(default_factory=dict)  # of check()
    arguments: dict = field(default_factory=dict)  # of glm()

    def data(self, n=500, seed=0):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"x": rng.uniform(-1.7, 1.7, n), "z": rng.normal(size=n), "g": rng.choice(["a", "b"], n)})
        table = table.assign(site=np.arange(n) // 10, day=np.arange(n), m=rng.integers(5, 20, n))
        table["eta"] = 0.5 * table.x - 0.4 * table.z + 0.3 * (table.g == "b")
        drawn = self.draw(rng, table)
        return table.assign(**drawn) if isinstance(drawn, dict) else table.assign(y=np.asarray(drawn))

    def fit(self, data=None):
        return dv.glm(self.formula, self.data() if data is None else data, self.family, self.link, **self.arguments)


def mended(fit, remedy):
    """Run a remedy as a user who pasted it would."""
    return eval(remedy, {"fit": fit})


def poisson(rng, eta):
    return rng.poisson(np.exp(1 + eta))


def negbin(rng, eta, theta=2):
    return rng.poisson(rng.gamma(theta, np.exp(1 + eta) / theta))


def binary(rng, eta):
    return rng.binomial(1, expit(eta))


def gamma(rng, eta, shape=4):
    return rng.gamma(shape, np.exp(eta) / shape)


def ordinal(rng, eta):
    return np.digitize(eta + rng.logistic(size=len(eta)), [-1, 0, 1.2])


def _uneven(rng, t):
    below = expit(np.array([-2.0, 0, 2.0]) - np.outer(t.x, [-0.2, 0.5, 1.2]) + 0.4 * t.z.to_numpy()[:, None])
    return (rng.random((len(t), 1)) > below).sum(axis=1)


def _spoilt(y, value):
    y = np.array(y, dtype=float)
    y[7] = value(y[7])
    return y


def _by_site(rng, t, sd):
    return t.eta + rng.normal(0, sd, len(t))[t.site]


def _drifting(rng, t):
    errors = rng.normal(size=len(t))
    for i in range(1, len(t)):
        errors[i] += 0.4 * errors[i - 1]
    return t.eta + errors


def _mislabelled(rng, t):
    y = binary(rng, 3 * t.eta)
    return {"y": _spoilt(y, lambda _: 0), "x": _spoilt(t.x, lambda _: 15)}


def _twin(draw):
    return lambda rng, t: {"y": draw(rng, t.eta), "w": t.x + rng.normal(0, 0.15, len(t))}


def _kept(rng, t, share):
    return rng.random(len(t)) < share


_PAIR, _TWINS, _SITE = "cbind(y, m - y) ~ x + z + g", "y ~ x + z + g + w", {"group": "site"}

FAULTS = [
    Fault("overdispersion: Poisson, theta 2", "dispersion", lambda r, t: negbin(r, t.eta), "poisson"),
    Fault(
        "overdispersion: binomial, precision 10",
        "dispersion",
        lambda r, t: r.binomial(t.m, r.beta(10 * expit(t.eta), 10 * expit(-t.eta))),
        "binomial",
        formula=_PAIR,
    ),
    Fault("overdispersion: exponential, shape 0.5", "dispersion", lambda r, t: gamma(r, t.eta, 0.5), "exponential"),
    Fault(
        "underdispersion: Poisson, half the variance",
        "dispersion",
        lambda r, t: r.binomial(np.ceil(2 * (mu := np.exp(1.5 + t.eta))).astype(int), mu / np.ceil(2 * mu)),
        "poisson",
    ),
    Fault("underdispersion: exponential, shape 2", "dispersion", lambda r, t: gamma(r, t.eta, 2), "exponential"),
    Fault(
        "uneven spread: Gaussian, sd exp(0.3 x)",
        "dispersion",
        lambda r, t: r.normal(t.eta, np.exp(0.3 * t.x)),
        "gaussian",
    ),
    Fault("extra zeros: Poisson, 25%", "zeros", lambda r, t: poisson(r, t.eta) * _kept(r, t, 0.75), "poisson"),
    Fault(
        "extra zeros: negative binomial, 25%",
        "zeros",
        lambda r, t: negbin(r, 1 + t.eta, 3) * _kept(r, t, 0.75),
        "negative_binomial",
    ),
    Fault("curve: Gaussian, 0.4 x²", "mean_structure", lambda r, t: r.normal(t.eta + 0.4 * t.x**2), "gaussian"),
    Fault(
        "curve: Poisson, 0.3 sin 3x",
        "mean_structure",
        lambda r, t: poisson(r, t.eta + 0.3 * np.sin(3 * t.x)),
        "poisson",
    ),
    Fault("curve: binary, 0.8 x²", "mean_structure", lambda r, t: binary(r, t.eta + 0.8 * t.x**2 - 0.8), "binomial"),
    Fault("curve: ordinal, 0.7 x²", "mean_structure", lambda r, t: ordinal(r, t.eta + 0.7 * t.x**2 - 0.7), "ordinal"),
    Fault(
        "interaction: gamma, 0.2 x z", "mean_structure", lambda r, t: gamma(r, t.eta + 0.2 * t.x * t.z), "gamma", "log"
    ),
    Fault(
        "interaction: negative binomial, 0.6 x g",
        "mean_structure",
        lambda r, t: negbin(r, t.eta + 0.6 * t.x * (t.g == "b")),
        "negative_binomial",
    ),
    Fault(
        "interaction: binary, 0.8 x z", "mean_structure", lambda r, t: binary(r, t.eta + 0.8 * t.x * t.z), "binomial"
    ),
    Fault("link: gamma, inverse for log", "mean_structure", lambda r, t: gamma(r, t.eta), "gamma"),
    Fault("link: Gaussian, identity for log", "mean_structure", lambda r, t: r.normal(np.exp(1 + t.eta)), "gaussian"),
    Fault(
        "link: binomial, logit for cloglog",
        "mean_structure",
        lambda r, t: r.binomial(t.m, -np.expm1(-np.exp(2 * t.eta - 0.3))),
        "binomial",
        formula=_PAIR,
    ),
    Fault(
        "skew: Gaussian, errors of skewness 1.4", "distribution", lambda r, t: t.eta + r.gamma(2, 1, len(t)), "gaussian"
    ),
    Fault("skew: Gaussian for gamma", "distribution", lambda r, t: gamma(r, t.eta / 3, 2), "gaussian", "log"),
    Fault("skew: Gaussian for log-normal", "distribution", lambda r, t: r.lognormal(t.eta / 3, 0.6), "gaussian"),
    Fault(
        "grouping: Gaussian, correlation 0.2",
        "independence",
        lambda r, t: r.normal(_by_site(r, t, 0.5)),
        "gaussian",
        options=_SITE,
    ),
    Fault(
        "grouping: Poisson, sd 0.3",
        "independence",
        lambda r, t: poisson(r, _by_site(r, t, 0.3)),
        "poisson",
        options=_SITE,
    ),
    Fault(
        "grouping: binary, sd 1.2",
        "independence",
        lambda r, t: binary(r, _by_site(r, t, 1.2)),
        "binomial",
        options=_SITE,
    ),
    Fault("series: Gaussian, correlation 0.4", "independence", _drifting, "gaussian", options={"time": "day"}),
    Fault(
        "collinearity: Gaussian, r 0.99",
        "collinearity",
        _twin(lambda r, eta: r.normal(eta)),
        "gaussian",
        formula=_TWINS,
    ),
    Fault("collinearity: binary, r 0.99", "collinearity", _twin(binary), "binomial", formula=_TWINS),
    Fault("outlier: Gaussian, 10 sd", "influence", lambda r, t: _spoilt(r.normal(t.eta), lambda y: y + 10), "gaussian"),
    Fault(
        "outlier: Poisson, 40 more", "influence", lambda r, t: _spoilt(poisson(r, t.eta), lambda y: y + 40), "poisson"
    ),
    Fault(
        "outlier: gamma, 30 times", "influence", lambda r, t: _spoilt(gamma(r, t.eta), lambda y: 30 * y), "gamma", "log"
    ),
    Fault("outlier: binary, x of 15 sd", "influence", _mislabelled, "binomial"),
    Fault("uneven odds: slopes -0.2 to 1.2", "proportional_odds", _uneven, "ordinal"),
]

# Faults that 500 rows can barely show. The simulation reports them, and no test requires them.
FAINT = [
    Fault(
        "faint link: binary, logit for cloglog",
        "mean_structure",
        lambda r, t: r.binomial(1, -np.expm1(-np.exp(3 * t.eta - 0.5))),
        "binomial",
    ),
    Fault(
        "faint link: Poisson, log for identity",
        "mean_structure",
        lambda r, t: r.poisson(np.maximum(8 + 4 * t.eta, 0.1)),
        "poisson",
    ),
]


def _correct(name, draw, family, link=None, formula="y ~ x + z + g", **arguments):
    return name, Fault(name, "", draw, family, link, formula, arguments=arguments)


def _skewed(draw):
    def both(rng, t):
        w = np.minimum(rng.lognormal(0, 1, len(t)), 30)
        return {"w": w, "y": draw(rng, t.eta + 0.1 * w)}

    return both


def _wide(rng, t):
    noise = {f"v{j}": rng.normal(size=len(t)) for j in range(6)}
    return {**noise, "f": rng.choice(list("abcde"), len(t)), "y": poisson(rng, t.eta)}


def _exposed(rng, t):
    years = rng.uniform(0.1, 1, len(t))
    return {"years": years, "y": rng.poisson(0.3 * years * np.exp(t.eta))}


def _surveyed(rng, t):
    return {"w": rng.uniform(50, 500, len(t)), "y": binary(rng, t.eta)}


_WIDE = "y ~ x + z + g + f + " + " + ".join(f"v{j}" for j in range(6))

# The catalogue's quasi-Poisson counts have a variance that grows with the square of the mean, which is a fault here.
_PROPORTIONAL = {"quasipoisson": lambda rng, eta, _: rng.poisson(rng.gamma(np.exp(eta) / 1.5, 1.5))}

# Every family, and then the designs on which rules of thumb raise false alarms.
CORRECT = {case_id(case): replace(case, draw=_PROPORTIONAL.get(case.name, case.draw)) for case in CASES} | dict(
    [
        _correct("sparse counts with exposure", _exposed, "poisson", exposure="years"),
        _correct("large counts", lambda r, t: poisson(r, t.eta + 6), "poisson"),
        _correct("rare events", lambda r, t: binary(r, t.eta - 2.5), "binomial"),
        _correct("very skewed gamma", lambda r, t: gamma(r, t.eta, 0.5), "gamma", "log"),
        _correct("Gaussian, skewed predictor", _skewed(lambda r, eta: r.normal(eta)), "gaussian", None, _TWINS),
        _correct("Poisson, skewed predictor", _skewed(poisson), "poisson", None, _TWINS),
        _correct("Poisson, 14 coefficients", _wide, "poisson", None, _WIDE),
        _correct("binary, survey weights", _surveyed, "binomial", weights="w"),
    ]
)
