"""From a specification, a table and priors to draws that have passed their diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array, Mask
from deviance.bayesian.assignment import Parameter, assign
from deviance.bayesian.convergence import CHAINS, LEAST_ESS, MOST_RHAT, Convergence
from deviance.bayesian.coordinates import Coordinates
from deviance.bayesian.density import LogPosterior
from deviance.bayesian.metropolis import Metropolis
from deviance.bayesian.scoring import predictors_at
from deviance.data.parallel import single_threaded_blas
from deviance.data.progress import Progress
from deviance.data.table import Table
from deviance.errors import ConvergenceError, DataError, FormulaError, NotDefinedError, listed
from deviance.estimation.basis import find_basis
from deviance.estimation.problem import Problem, short_of_overflow
from deviance.estimation.rows import Block, Rows
from deviance.families.base import Family
from deviance.inference.fitted import with_constants
from deviance.inference.prediction.simulation import require_count
from deviance.model.cases import Cases
from deviance.model.model import Model
from deviance.model.preparation import prepare
from deviance.model.specification import Specification

if TYPE_CHECKING:
    from deviance.bayesian.hamiltonian import NoUTurn

MAX_PARAMETERS = 2_000
MAX_VALUES = 250_000_000  # in the dense design, and in the draws
LEAST_DRAWS = 100
_SHORTEST_CHAIN = 500  # in shorter ones, the diagnostics are too noisy to judge by


@dataclass(frozen=True)
class Sampled:
    """`model` has a predictor for the dispersion if that is estimated, and `chains` hold its parameters."""

    specification: Specification
    model: Model
    cases: Cases
    _rows: Rows
    parameters: list[Parameter]
    aliased: Mask
    chains: Array  # (chains, draws, parameters)
    convergence: Convergence
    # The posterior's mean and standard deviation, from each prior's centre and in units of its scale.
    against_prior: tuple[Array, Array]
    sampler: str
    acceptance: float

    @property
    def rows(self) -> Rows:
        """The way to the rows, once it is certain that the caller has not changed them."""
        self.cases.checksums.verify()
        return self._rows

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def phi(self) -> float:
        """The known dispersion, or 1 where a predictor stands for it."""
        return self.family.dispersion or 1.0

    @property
    def points(self) -> Array:
        """One chain after another."""
        return self.chains.reshape(-1, self.chains.shape[2])

    @cached_property
    def null_space(self) -> Array:
        """(parameters, aliased): the changes that change no fitted row."""
        if not self.aliased.any():
            return np.zeros((len(self.aliased), 0))
        with np.errstate(all="ignore"):
            return find_basis(Problem(self.rows, self.family)).null

    def eta(self, block: Block, points: Array) -> list[Array]:
        return short_of_overflow(self.model.predictors, predictors_at(block, points))

    @cached_property
    def values(self) -> Array:
        """The points, with each parameter on the scale on which the user reads it."""
        with np.errstate(all="ignore"):
            pairs = zip(self.parameters, self.points.T, strict=True)
            return np.array([own.link.inverse(own.factor * draws) for own, draws in pairs]).T

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of the values."""
        with np.errstate(all="ignore"):
            return self.values.mean(axis=0), self.values.std(axis=0, ddof=1)


def sample_model(
    specification: Specification, table: Table, priors: object, draws: int, seed: Any, show_progress: bool | None
) -> Sampled:
    require_count("draws", draws, LEAST_DRAWS)
    rng = generator(seed)
    model, cases = prepare(specification, table, has_priors=True)
    model, rows = _with_dispersion(model, cases.rows)
    _check_size(model, rows.n, draws)
    with np.errstate(all="ignore"), single_threaded_blas(), Progress(show_progress) as progress:
        coordinates = Coordinates.of(model, rows)
        parameters, prior = assign(coordinates, rows, priors)
        wanted = -(-draws // CHAINS)
        for sampler, run in _runs(LogPosterior(coordinates, prior), max(wanted, _SHORTEST_CHAIN), rng, progress):
            chains = run @ coordinates.to_user.T
            if (convergence := Convergence.of(chains)).is_good.all():
                if wanted < _SHORTEST_CHAIN:
                    chains = chains[:, np.arange(wanted) * _SHORTEST_CHAIN // wanted]
                    convergence = Convergence.of(chains)
                z = prior.standardized(run.reshape(-1, run.shape[2]))
                found = chains, convergence, (z.mean(axis=0), z.std(axis=0)), sampler.name, sampler.acceptance
                return Sampled(specification, model, cases, rows, parameters, coordinates.aliased, *found)
    raise ConvergenceError(
        f"The chains did not agree on {listed(parameters[j].name for j in np.flatnonzero(~convergence.is_good))}: "
        f"R-hat is up to {convergence.rhat.max():.3f} and must be at most {MOST_RHAT}, and the effective sample size "
        f"is down to {np.minimum(convergence.ess, convergence.ess_tail).min():.0f} and must be at least {LEAST_ESS}. "
        "The data may say too little about them. Try narrower priors, a simpler model or more draws."
    )


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise FormulaError(f"seed= must be a whole number of 0 or more, not {seed!r}.") from None


def _with_dispersion(model: Model, rows: Rows) -> tuple[Model, Rows]:
    family = model.family
    if not family.has_likelihood:
        raise NotDefinedError(
            f"A posterior needs a likelihood, and this {family.title} family has none. For overdispersion use "
            'family="negative_binomial" or "beta_binomial", and for amounts "gamma" or "tweedie".'
        )
    return with_constants(model, rows, family.with_modelled_spread()) if family.dispersion is None else (model, rows)


def _check_size(model: Model, n: int, draws: int) -> None:
    size = len(model.names)
    if not size:
        raise FormulaError("The model has no parameter to sample. Add an intercept or a term.")
    if size > MAX_PARAMETERS or size * max(n, draws) > MAX_VALUES:
        raise DataError(
            f"{size:,} parameters with {n:,} rows and {draws:,} draws are past the limit of a Bayesian fit: "
            f"{MAX_PARAMETERS:,} parameters, and {MAX_VALUES:,} for their number times the rows or the draws. "
            "Use glm(), a smaller model, or frequencies= for rows that repeat."
        )


def _runs(
    density: LogPosterior, length: int, rng: np.random.Generator, progress: Progress
) -> Iterator[tuple[Metropolis | NoUTurn, Array]]:
    """Ever costlier runs, each with the sampler that made it."""
    peaks = density.peaks()
    metropolis = Metropolis(density, peaks, rng, progress)
    yield from ((metropolis, run) for run in metropolis.runs(length))

    from deviance.bayesian.hamiltonian import NoUTurn

    nuts = NoUTurn(density, peaks[0], metropolis.starts(), rng, progress)
    yield from ((nuts, run) for run in nuts.runs(length))
