"""Draws against posteriors that are known without sampling: conjugate ones, and integrals over a grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import deviance as dv
from deviance.bayesian import metropolis, sampling

CHANCES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
FLAT = {"*": dv.Flat()}


def assert_follows(post, name, cdf):
    """The true chance below each sample quantile is right to 4.5 Monte Carlo errors."""
    ess = min(post.table().loc[name, ["ess", "ess_tail"]].min(), len(post.draws))
    errors = cdf(post.draws[name].quantile(CHANCES).to_numpy()) - CHANCES
    assert np.abs(errors / np.sqrt(CHANCES * (1 - CHANCES) / ess)).max() < 4.5, (name, errors)


def assert_matches_grid(post, log_density, **axes):
    """`axes` give each parameter's name, its grid, and the way from its draws to the grid's scale."""
    logs = log_density(*np.meshgrid(*(grid for _, grid, _ in axes.values()), indexing="ij"))
    mass = np.exp(logs - logs.max())
    for k, (name, grid, scale) in enumerate(axes.values()):
        margin = mass.sum(axis=1 - k) / mass.sum()
        assert margin[-1] < 1e-5
        below = margin.cumsum() - margin / 2
        assert_follows(post, name, lambda x, grid=grid, below=below, scale=scale: np.interp(scale(x), grid, below))


@pytest.fixture
def only_nuts(monkeypatch):
    monkeypatch.setattr(metropolis, "_LEAST_EFFICIENCY", {True: 2.0})


def test_a_poisson_mean_is_gamma():
    data = {"y": [0, 2, 1, 0, 0], "t": [1, 2, 0.5, 1, 3]}
    post = dv.bayes("y ~ 1", data, "poisson", exposure="t", priors=FLAT, draws=20_000, seed=1)
    assert_follows(post, "Intercept", lambda x: stats.gamma(3, scale=1 / 7.5).cdf(np.exp(x)))


@pytest.mark.parametrize(
    ("link", "counts", "mean", "exact"),
    [("logit", (2, 9), expit, stats.beta(2, 9)), ("identity", (0, 9), np.asarray, stats.beta(1, 10))],
    ids=["inside", "mode on the edge"],
)
def test_a_proportion_is_beta(link, counts, mean, exact):
    data = {"s": counts[:1], "f": counts[1:]}
    post = dv.bayes("cbind(s, f) ~ 1", data, "binomial", link, priors=FLAT, draws=20_000, seed=1)
    assert_follows(post, "Intercept", lambda x: exact.cdf(mean(x)))


def test_a_known_dispersion_divides_the_likelihood():
    y = np.array([0.7, 2.2, 1.4])
    post = dv.bayes("y ~ 1", {"y": y}, dv.ChiSquared(df=8), priors=FLAT, draws=20_000, seed=1)
    assert_follows(post, "Intercept", lambda x: stats.invgamma(12, scale=4 * y.sum()).cdf(np.exp(x)))


def test_multinomial_chances_are_dirichlet():
    data = {"y": list("abc"), "n": [2, 5, 1]}
    post = dv.bayes("y ~ 1", data, "multinomial", frequencies="n", priors=FLAT, draws=20_000, seed=1)
    assert_follows(post, "c: Intercept", lambda x: stats.beta(1, 2).cdf(expit(x)))
    np.testing.assert_allclose(post.predict().iloc[0], [2 / 8, 5 / 8, 1 / 8], atol=0.01)


def test_a_weighted_linear_model_of_ten_rows_is_students():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": 2000 + rng.normal(size=10), "w": rng.uniform(0.5, 4, 10)})
    data["y"] = 3 * data["x"] + rng.normal(size=10) / np.sqrt(data["w"])
    fit = dv.glm("y ~ x", data, weights="w")
    post = dv.bayes("y ~ x", data, weights="w", priors=FLAT, draws=40_000, seed=1)
    for name in ("Intercept", "x"):
        assert_follows(post, name, stats.t(8, fit.coef[name], fit.se[name]).cdf)
    assert_follows(post, "sigma", lambda sigma: stats.chi2(8).sf(fit.deviance / sigma**2))
    new = {"x": [1999.0, 2003.0]}
    for options in ({"kind": "confidence"}, {"kind": "prediction", "weights": 2}):
        ours, exact = post.intervals(new, **options), fit.intervals(new, **options)
        for column in ("estimate", "lower", "upper"):
            assert (np.abs(ours[column] - exact[column]) < 0.12 * exact["se"]).all()


def separated(prior, **options):
    x, y = np.linspace(-1, 1.5, 10), np.repeat([0, 1], 5)
    post = dv.bayes("y ~ x", {"x": x, "y": y}, "binomial", priors={"*": dv.Normal(0, 3), "x": prior[0]}, **options)

    def log_density(a, b):
        likelihood = -np.logaddexp(0, (1 - 2 * y) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
        return likelihood + stats.norm(0, 3).logpdf(a) + prior[1].logpdf(b)

    a, u = ("Intercept", np.linspace(-16, 12, 200), np.asarray), ("x", np.linspace(-2, 6, 400), np.arcsinh)
    assert_matches_grid(post, lambda a, u: log_density(a, np.sinh(u)) + np.log(np.cosh(u)), a=a, u=u)
    return post


@pytest.mark.parametrize(
    "prior", [(dv.Normal(0, 10), stats.norm(0, 10)), (dv.StudentT(3, 0, 2.5), stats.t(3, 0, 2.5))], ids=["normal", "t"]
)
def test_ten_separated_rows_under_a_proper_prior(prior):
    assert "Metropolis" in separated(prior, draws=20_000, seed=1).sampler


def test_nuts_gives_the_same_posterior(only_nuts):
    assert "No-U-Turn" in separated((dv.Normal(0, 3), stats.norm(0, 3)), draws=2000, seed=1).sampler


@pytest.mark.parametrize(("n", "inflation"), [(30, 0.0), (120, 0.12)], ids=["none", "a peak beside a plateau"])
def test_a_weakly_identified_inflation(n, inflation):
    rng = np.random.default_rng(3)
    y = rng.poisson(2, n) * (rng.random(n) > inflation)
    priors = {"*": dv.Normal(0, 10)}
    post = dv.bayes("y ~ 1", {"y": y}, "poisson", zero_inflation="~ 1", priors=priors, draws=20_000, seed=1)

    def log_density(a, z):
        rows = (
            count * np.log((k == 0) * expit(z) + expit(-z) * stats.poisson.pmf(k, np.exp(a)))
            for k, count in enumerate(np.bincount(y))
        )
        return sum(rows) - (a**2 + z**2) / 200

    a, z = np.linspace(-0.5, 1.6, 150), np.linspace(-50, 3, 900)
    assert_matches_grid(post, log_density, a=("Intercept", a, np.asarray), z=("zero: Intercept", z, np.asarray))


def test_a_far_plateau_of_theta_gets_its_mass():
    """The likelihood falls by 6 from its peak to the Poisson's, yet 1.25% of the mass is beyond 1000."""
    y = np.repeat(np.arange(11), [11, 24, 29, 25, 18, 12, 7, 4, 3, 2, 1])
    priors = {"*": dv.Normal(0, 10)}
    post = dv.bayes("y ~ 1", {"y": y}, "negative_binomial", priors=priors, draws=20_000, seed=1)

    def log_density(a, t):
        theta = np.exp(np.minimum(t, 18))
        chance = theta / (theta + np.exp(a))
        return (
            sum(n * stats.nbinom.logpmf(k, theta, chance) for k, n in enumerate(np.bincount(y))) - (a**2 + t**2) / 200
        )

    a, t = np.linspace(0.6, 1.6, 100), np.linspace(-1, 45, 900)
    assert_matches_grid(post, log_density, a=("Intercept", a, np.asarray), t=("theta", t, np.log))
    assert post.probability("theta > 1000") == pytest.approx(0.0125, abs=0.003)


def test_a_plateau_goes_on_past_the_largest_number():
    """These counts are less spread than a Poisson's, so log(theta) keeps the upper half of its prior."""
    priors = {"*": dv.Normal(0, 1000)}
    post = dv.bayes("y ~ 1", {"y": [2, 3, 4] * 10}, "negative_binomial", priors=priors, draws=10_000, seed=1)
    assert post.probability("log(theta) > 600") == pytest.approx(2 * stats.norm.sf(0.6), abs=0.03)
    assert post.table().loc["theta", "upper"] == post.confint(method="hdi").loc["theta", "upper"] == np.inf
    assert "far draws decide the mean and sd of theta" in " ".join(post.summary().notes)


def test_a_fit_without_any_error_is_refused():
    with pytest.raises(dv.ConvergenceError, match="without any error"):
        dv.bayes("y ~ x", {"x": np.arange(30), "y": 2 * np.arange(30)})


def test_an_aliased_column_is_split_by_the_priors():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=40)}).assign(z=lambda t: 2 * t["x"], y=rng.poisson(1, 40))
    post = dv.bayes("y ~ 0 + x + z", data, "poisson", priors={"*": dv.Normal(0, 1)}, draws=20_000, seed=1)

    def log_density(a, b):
        eta = (a + 2 * b)[..., None] * data["x"].to_numpy()
        return (data["y"].to_numpy() * eta - np.exp(eta)).sum(axis=-1) - (a**2 + b**2) / 2

    grid = np.linspace(-5, 5, 250)
    assert_matches_grid(post, log_density, a=("x", grid, np.asarray), b=("z", grid / 2, np.asarray))
    assert "(aliased): z" in " ".join(post.summary().notes)


@pytest.mark.parametrize(("groups", "mean", "sampler"), [(200, 150, "Metropolis"), (50, 1.5, "No-U-Turn")])
def test_many_coefficients_get_the_sampler_that_suits_their_skew(groups, mean, sampler):
    """One rate for each group, whose posterior is exactly a gamma."""
    y = np.random.default_rng(0).poisson(mean, groups) + 2
    data = {"y": y, "g": [f"g{i:03}" for i in range(groups)]}
    post = dv.bayes("y ~ 0 + g", data, "poisson", priors=FLAT, draws=2000, seed=1)
    assert sampler in post.sampler
    assert post.table()["rhat"].max() <= 1.01
    chances = stats.gamma(y).cdf(np.exp(post.draws.to_numpy()[::10]))
    assert stats.kstest(chances.ravel(), "uniform").pvalue > 0.001


def test_more_coefficients_than_rows():
    """With sigma all but known, the posterior is that of ridge regression."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5, 8)), rng.normal(size=5)
    priors = {"*": dv.Normal(0, 1), "sigma": dv.Normal(np.log(0.5), 1e-5)}
    post = dv.bayes("y ~ 0 + .", pd.DataFrame(X).add_prefix("x").assign(y=y), priors=priors, draws=10_000, seed=1)
    covariance = np.linalg.inv(4 * X.T @ X + np.eye(8))
    for j, mean in enumerate(covariance @ X.T @ y * 4):
        assert_follows(post, f"x{j}", stats.norm(mean, np.sqrt(covariance[j, j])).cdf)


CALIBRATED = {
    "logistic": ({"family": "binomial"}, ["Intercept", "x"], lambda rng, b, x: rng.binomial(1, expit(b[0] + b[1] * x))),
    "gamma": (
        {"family": "gamma", "link": "log"},
        ["Intercept", "x", "dispersion"],
        lambda rng, b, x: rng.gamma(np.exp(-b[2]), np.exp(b[0] + b[1] * x + b[2])) + 1e-300,
    ),
    "inflated": (
        {"family": "poisson", "zero_inflation": "~ 1"},
        ["Intercept", "x", "zero: Intercept"],
        lambda rng, b, x: rng.poisson(np.exp(b[0] + b[1] * x)) * (rng.random(len(x)) > expit(b[2])),
    ),
}


def calibration_ranks(kind, repeats, rows=10, seed=0):
    arguments, names, draw = CALIBRATED[kind]
    rng, ranks = np.random.default_rng(seed), []
    for _ in range(repeats):
        truth, x = rng.normal(size=len(names)), rng.normal(size=rows)
        data = {"x": x, "y": draw(rng, truth, x)}
        draws = dv.bayes("y ~ x", data, priors={"*": dv.Normal(0, 1)}, draws=2000, seed=rng, **arguments).draws[names]
        draws = draws.apply(lambda column: np.log(column) if column.name == "dispersion" else column)
        ranks.append((draws < truth).mean())
    return pd.DataFrame(ranks)


@pytest.mark.parametrize("kind", CALIBRATED)
def test_simulation_based_calibration(kind):
    """If the truth is drawn from the prior and the data from the truth, its rank among the draws is uniform."""
    for _, ranks in calibration_ranks(kind, 80).items():
        assert stats.kstest(ranks, "uniform").pvalue > 0.002
        assert abs(stats.norm.ppf(ranks.clip(1e-3, 1 - 1e-3)).std() - 1) < 0.25


def test_chains_that_never_agree_are_an_error(monkeypatch):
    def apart(density, length, rng, progress):
        yield None, rng.normal(size=(4, length, 2)) + np.arange(4)[:, None, None] * [0, 1]

    monkeypatch.setattr(sampling, "_runs", apart)
    with pytest.raises(dv.ConvergenceError, match="did not agree on x: R-hat is up to 1"):
        dv.bayes("y ~ x", {"x": [-1, 0, 1], "y": [1, 0, 3]}, "poisson", seed=1)
