"""Which prior each parameter gets: the user's, or a weakly informative one that is scaled to the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array, Mask, pick
from deviance.bayesian.coordinates import Coordinates
from deviance.bayesian.priors import Flat, JointPrior, Normal, Prior, as_prior
from deviance.errors import DataError, FormulaError, listed, suggestion
from deviance.estimation.estimate import NoMaximumError, estimate
from deviance.estimation.problem import Problem
from deviance.estimation.rows import Block, Rows
from deviance.estimation.starts import family_starts
from deviance.families.base import POWERS_OF_PHI
from deviance.families.links import IDENTITY, REALS, BaseLink
from deviance.model.model import Model

# In units of a linear predictor: on a log scale, two standard deviations are a factor of 150.
_WEAK = 2.5
# For the logarithm of a spread that the data bound on both sides. A good fit can put it far below its first guess.
_VAGUE = 10.0
_MOST_ROWS = 50_000  # from which the response's centre and spread are taken


@dataclass(frozen=True)
class Parameter:
    """As the user reads it: `link.inverse(factor * the model's own parameter)`. The prior is on the link's scale."""

    name: str
    link: BaseLink = IDENTITY
    factor: float = 1.0
    prior: Prior = Flat()  # noqa: RUF009
    is_default: bool = True
    is_centred: bool = False  # the prior is for its value when all columns are at their means

    @property
    def subject(self) -> str:
        """What the prior is a distribution of."""
        return self.name if self.link is IDENTITY else self.link.equation.replace("μ", self.name)

    @property
    def prior_text(self) -> str:
        marks = ["default"] * self.is_default + ["centred"] * self.is_centred
        return f"{self.prior} ({', '.join(marks)})" if marks else str(self.prior)


def _parameters(model: Model) -> list[Parameter]:
    parameters = [Parameter(name) for name in model.names]
    for j, predictor in model.schema.family_parameters:
        name, factor = predictor.name, 1.0
        if predictor.is_dispersion:  # on the whole line, its root is a standard deviation in the response's units
            name = "sigma" if model.family.means == REALS else "dispersion"
            factor = POWERS_OF_PHI[name]
        while name in model.names[:j] + model.names[j + 1 :]:
            name += "_"
        parameters[j] = Parameter(name, predictor.link, factor)
    return parameters


def _chosen(model: Model, parameters: list[Parameter], priors: object) -> dict[int, Prior]:
    """By position. A coefficient's name overrules its term, and that overrules "*"."""
    if not isinstance(priors, Mapping):
        raise FormulaError(f'priors= takes a dict such as {{"x": Normal(0, 1), "*": Normal(0, 5)}}, not {priors!r}.')
    groups = {"*": list(range(len(parameters)))}
    for predictor, coding, at in zip(model.predictors, model.codings, model.slices, strict=True):
        for term in coding.terms if coding else ():
            positions = list(range(at.start + term.start, at.start + term.stop))
            if predictor.prefix and coding is model.main:  # every level of a multinomial shares the term
                groups.setdefault(term.label, []).extend(positions)
            groups[predictor.prefix + term.label] = positions
    groups |= {parameter.name: [j] for j, parameter in enumerate(parameters)}
    factors = {}  # a prior on the dispersion may be given under any of its names
    for j, predictor in model.schema.family_parameters:
        for name in POWERS_OF_PHI.keys() - groups if predictor.is_dispersion else ():
            groups[name], factors[name] = [j], parameters[j].factor / POWERS_OF_PHI[name]
    for key in priors:
        if key not in groups:
            hint = suggestion(key, groups, "names")
            raise FormulaError(f"priors= names {key!r}, which is no coefficient, term or estimated parameter. {hint}")
    given = {key: as_prior(prior).scaled(factors.get(key, 1.0)) for key, prior in priors.items()}
    widest_first = sorted(given, key=lambda key: (key != "*", -len(groups[key])))
    return {j: given[key] for key in widest_first for j in groups[key]}


def assign(coordinates: Coordinates, rows: Rows, priors: object) -> tuple[list[Parameter], JointPrior]:
    """Each parameter with its prior, and their joint density in the coordinates. `rows` have the user's columns."""
    model = coordinates.model
    parameters = _parameters(model)
    chosen = _chosen(model, parameters, {} if priors is None else priors)
    matrix = np.diag([parameter.factor for parameter in parameters])
    defaults = _Defaults(coordinates, rows) if len(chosen) < len(parameters) else None
    for j, parameter in enumerate(parameters):
        if j in chosen:
            parameters[j] = replace(parameter, prior=chosen[j], is_default=False)
        elif defaults:
            prior = _rounded(parameter.factor * defaults.centres[j], parameter.factor * defaults.scales[j])
            parameters[j] = replace(parameter, prior=prior, is_centred=bool(defaults.centring[j].any()))
            matrix[j] += defaults.centring[j]
    _require_proper(coordinates, rows, parameters)
    return parameters, JointPrior([parameter.prior for parameter in parameters], matrix @ coordinates.to_user)


def _rounded(mean: float, sd: float) -> Normal:
    """To three digits of the standard deviation, so that the prior which is printed is the one that is used."""
    digits = 2 - int(np.floor(np.log10(sd)))
    return Normal(round(float(mean), digits) + 0.0, round(float(sd), digits))


class _Defaults:
    """Normal priors that follow the units and origins of the response and the predictors.

    A slope's scale is set by the part of its column that the others do not explain. The column's whole spread
    would make the prior strong wherever columns are correlated, as year and year^2 are.
    """

    def __init__(self, coordinates: Coordinates, rows: Rows) -> None:
        self._coordinates, self._rows, model = coordinates, rows, coordinates.model
        size = len(model.names)
        self.centres, self.scales = np.zeros(size), np.zeros(size)
        self.centring = np.zeros((size, size))  # added to an intercept, this gives its value at the columns' means
        self._n = rows.total(lambda block: block.total(1.0))
        means = rows.total(lambda block: np.hstack([d.transposed_times(block.counts) for d in block.designs]))
        for k, (centre, unit) in enumerate(_guesses(model, rows)):
            predictor, coding, at = model.predictors[k], model.codings[k], model.slices[k]
            has_intercept = coding is None or coding.has_intercept
            slopes = slice(at.start + has_intercept, at.stop)
            if has_intercept:
                is_vague = predictor.spread and not any(predictor.boundaries)
                self.centres[at.start], self.scales[at.start] = centre, _VAGUE if is_vague else _WEAK * unit
                self.centring[at.start, slopes] = means[slopes] / self._n
            for other in predictor.constant_in:
                self.centring[model.slices[other], slopes] = -means[slopes] / self._n
            if slopes.start < slopes.stop:
                is_centred = has_intercept or bool(predictor.constant_in)
                reach = unit if is_centred else np.hypot(unit, centre)  # the slopes must then reach the centre too
                self.scales[slopes] = _WEAK * reach / self._own_spreads(k, slopes, is_centred)

    def _moments(self, rows: Rows, k: int, count: int, is_centred: bool) -> tuple[Array, Array]:
        """The covariance (or the mean products) of a design's last `count` columns, and their root mean squares."""

        def sums(block: Block) -> tuple[Array, Array]:
            x = block.designs[k].array()[:, -count:]
            return block.counts @ x / self._n, (x.T * block.counts) @ x / self._n

        means, products = rows.total(sums)
        return products - is_centred * np.outer(means, means), np.sqrt(products.diagonal())

    def _own_spreads(self, k: int, slopes: slice, is_centred: bool) -> Array:
        """Each column's residual standard deviation given the others; if they explain all of it, its plain one."""
        to_user, kept = self._coordinates.to_user[slopes, slopes], ~self._coordinates.aliased[slopes]
        covariance, _ = self._moments(self._coordinates.rows, k, len(kept), is_centred)
        root = np.linalg.solve(np.linalg.cholesky(covariance[np.ix_(kept, kept)]), to_user[:, kept].T)
        spreads = 1 / np.linalg.norm(root, axis=0)
        if kept.all():
            return np.asarray(spreads)
        covariance, sizes = self._moments(self._rows, k, len(kept), is_centred)
        plain, sizes = np.sqrt(np.abs(covariance.diagonal())), np.where(sizes > 0, sizes, 1.0)
        shares = np.abs(to_user[:, ~kept]) * sizes[:, None]
        is_tied = (shares > 1e-8 * shares.max(axis=0)).any(axis=1)
        return np.where(is_tied, np.where(plain > 1e-7 * sizes, plain, sizes), spreads)


def _guesses(model: Model, rows: Rows) -> list[tuple[float, float]]:
    """For each predictor less its offset: a typical value, and the size of a large change. From the family's starts."""
    block = rows.sample(_MOST_ROWS).whole
    if block.frequencies is not None:
        repeats = np.ceil(block.frequencies * min(1, 2 * _MOST_ROWS / block.frequencies.sum())).astype(int)
        at = np.repeat(np.arange(block.n), repeats)
        response, offsets = block.response.rows(at), [pick(offset, at) for offset in block.offsets]
    else:
        response, offsets = block.response, list(block.offsets)
    starts, found = model.family.starts.guesses(response, response), []
    for predictor, each, overall, offset in zip(model.predictors, starts[0], starts[-1], offsets, strict=True):
        each, overall = (eta - (0.0 if offset is None else offset) for eta in (each, overall))
        if predictor.link.unitless:
            found.append((float(np.mean(overall)), max(float(np.std(each)), 1.0)))
        else:
            found.append((centre := float(np.mean(each)), float(np.std(each)) or abs(centre) or 1.0))
    return found


def _require_proper(coordinates: Coordinates, rows: Rows, parameters: list[Parameter]) -> None:
    """Flat priors give a distribution only if the likelihood falls away in every direction that they span."""
    model, is_flat = coordinates.model, np.array([isinstance(parameter.prior, Flat) for parameter in parameters])
    if not is_flat.any():
        return

    def refuse(culprits: Mask, reason: str) -> None:
        if names := [parameters[j].name for j in np.flatnonzero(culprits)]:
            raise DataError(
                f"With a flat prior on {listed(names)} the posterior is improper: {reason}. Give "
                f"{'it' if len(names) == 1 else 'them'} a Normal or StudentT prior, or use the default."
            )

    for predictor, at in zip(model.predictors, model.slices, strict=True):
        if any(predictor.boundaries):
            levels_off = np.zeros(len(is_flat), dtype=bool)
            levels_off[at] = is_flat[at]
            refuse(levels_off, "whatever the data, the likelihood levels off at the end of its range")

    # The others are held at any values that give valid means.
    held = coordinates.to_user @ family_starts(Problem(coordinates.rows, model.family))[0]
    try:
        found = estimate(Problem(rows, model.family).holding(~is_flat, held))
    except NoMaximumError as failure:
        refuse(failure.moving, "the likelihood has no maximum")
        raise
    refuse(found.aliased, "the column is a combination of earlier ones (aliased)")
    separated = "the data are separated, so the likelihood keeps rising as the coefficient goes to infinity"
    refuse(~found.is_finite, separated)
