import numpy as np
import pytest
from arviz_stats.base import array_stats
from catalogue import every_family
from scipy import signal, stats

import deviance as dv
from deviance.bayesian.assignment import assign
from deviance.bayesian.convergence import Convergence
from deviance.bayesian.coordinates import Coordinates
from deviance.bayesian.density import LogPosterior
from deviance.bayesian.proposals import Component, Mixture
from deviance.bayesian.sampling import _with_dispersion
from deviance.bayesian.scoring import log_densities
from deviance.data.sources import as_table
from deviance.model.preparation import prepare
from deviance.model.specification import Specification
from deviance.optimize.objective import Order


@pytest.mark.parametrize("correlation", [-0.4, 0, 0.6, 0.97])
@pytest.mark.parametrize("repeats", [1, 3])
def test_diagnostics_are_those_of_arviz(correlation, repeats):
    noise = np.random.default_rng(0).standard_t(4, size=(4, 600, 3))
    chains = signal.lfilter([1], [1, -correlation], noise, axis=1).repeat(repeats, axis=1)
    chains[0, :, 1] += 0.5
    chains[0, :, 2] *= 2
    found, axes = Convergence.of(chains), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(found.rhat, array_stats.rhat(chains, **axes), rtol=1e-6)
    np.testing.assert_allclose(found.ess, array_stats.ess(chains, **axes), rtol=0.01)
    np.testing.assert_allclose(found.ess_tail, array_stats.ess(chains, method="tail", prob=0.05, **axes), rtol=0.01)
    assert not found.is_good[2]


@every_family
def test_batches_and_derivatives_agree_with_single_points(case):
    specification = Specification(f"{case.response} ~ x + g", link=case.links[-1], **case.arguments)
    model, cases = prepare(specification, as_table(case.data(90)))
    if not model.family.has_likelihood:
        with pytest.raises(dv.NotDefinedError, match="needs a likelihood"):
            _with_dispersion(model, cases.rows)
        return
    with np.errstate(all="ignore"):
        model, rows = _with_dispersion(model, cases.rows)
        coordinates = Coordinates.of(model, rows)
        density = LogPosterior(coordinates, assign(coordinates, rows, {"x": dv.StudentT(3, 1, 0.5)})[1])
        peak = density.peaks()[0]
        points = Component(1, peak.x, peak.factorization.inverse.root()).draw(6, np.random.default_rng(0))
        single = np.array([density.problem.at(point, Order.VALUE).value for point in points])
        np.testing.assert_allclose(log_densities(density, points), single, rtol=1e-10)
        point, steps = points[single.argmax()], 1e-6 * np.eye(points.shape[1])
        slopes = (log_densities(density, point + steps) - log_densities(density, point - steps)) / 2e-6
        np.testing.assert_allclose(density.problem.at(point, Order.GRADIENT).gradient, slopes, rtol=1e-3, atol=1e-4)


def test_a_mixture_draws_from_its_own_density():
    rng, root = np.random.default_rng(0), np.array([[1.0, 0.8], [0, 0.5]])
    mixture = Mixture([Component(3, np.zeros(2), root), Component(1, np.array([2.0, 1]), 2 * root.T)])
    points = mixture.draw(200_000, rng)
    target = stats.multivariate_normal([1, 0.5], [[1, 0.4], [0.4, 0.5]])
    weights = np.exp(target.logpdf(points) - mixture.log_density(points))
    np.testing.assert_allclose(weights @ points / weights.sum(), target.mean, atol=0.015)
    np.testing.assert_allclose(np.cov(points.T, aweights=weights), target.cov, atol=0.02)


@pytest.mark.parametrize("intercept", [0, 16])
def test_a_posterior_from_many_rows_is_that_of_the_likelihood(intercept):
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=1500)), "y": rng.poisson(np.exp(intercept + 0.3 * x))}
    post, fit = dv.bayes("y ~ x", data, "poisson", seed=1), dv.glm("y ~ x", data, "poisson")
    assert np.abs((post.coef - fit.coef) / fit.se).max() < 0.12
    np.testing.assert_allclose(post.se, fit.se, rtol=0.06)
