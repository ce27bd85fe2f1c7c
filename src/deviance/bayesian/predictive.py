"""What the posterior says of rows: their means, and new responses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from deviance.arrays import Array, Mask
from deviance.bayesian.sampling import Sampled
from deviance.bayesian.summaries import tails
from deviance.errors import NotDefinedError, counted, warn
from deviance.estimation.rows import Block, Rows
from deviance.families.links import IDENTITY, from_reals
from deviance.inference.prediction.predictions import part_index

# From a block and its predictors, (draws, rows), to a value for each draw and row, or one for each category too.
Quantity = Callable[[Block, list[Array]], Array]

PIECE_CELLS = 2**20
# Under a link such as the inverse, a new row may get no valid mean in some draws. Up to this share are left out.
MOST_INVALID = 0.01


def in_pieces(sampled: Sampled, rows: Rows, points: Array) -> Iterator[tuple[Block, list[Array]]]:
    """A few rows at a time, with their predictors under all points. In order, so that a seed decides what is drawn."""
    for block in rows.each(lambda block: block):
        for piece in block.pieces(max(PIECE_CELLS // len(points), 1)):
            yield piece, sampled.eta(piece, points)


@dataclass(frozen=True)
class Predictive:
    sampled: Sampled

    def link(self, block: Block, eta: list[Array]) -> Array:
        return np.stack(np.broadcast_arrays(*eta), axis=-1) if self.sampled.model.predictors[0].prefix else eta[0]

    def mean(self, block: Block, eta: list[Array]) -> Array:
        return np.asarray(self.sampled.family.mean(eta))

    def part(self, name: str, scale: str) -> Quantity:
        k = part_index(self.sampled.model, name)
        link = IDENTITY if scale == "link" else self.sampled.model.predictors[k].link
        return lambda block, eta: np.broadcast_to(link.inverse(eta[k]), eta[0].shape)

    def response(self, rng: np.random.Generator) -> Quantity:
        """On the scale of `Response.y`, and not censored."""

        def draw(block: Block, eta: list[Array]) -> Array:
            distribution = self.sampled.family.distribution(eta, block.response, self.sampled.phi)
            try:
                return np.asarray(distribution.rvs(size=eta[0].shape, random_state=rng) / block.response.trials)
            except ValueError:
                raise NotDefinedError(
                    "Some draws give responses too large to simulate. The priors are far too wide for so few data, "
                    "or the rows lie far outside the fitted ones."
                ) from None

        return draw

    def collect(self, rows: Rows, quantity: Quantity, summary: Callable[[Array], Array], checked: bool = True) -> Array:
        """A `summary` over the draws of each row's quantity. If `checked`, draws with no valid mean are replaced."""
        family, found, blanks = self.sampled.family, [], 0
        low, high = family.bounds
        with np.errstate(all="ignore"):
            for block, eta in in_pieces(self.sampled, rows, self.sampled.points):
                is_blank = np.zeros(block.n, dtype=bool)
                if checked and (is_invalid := (eta[0] < low) | (eta[0] > high)).any():
                    is_blank = is_invalid.mean(axis=0) > MOST_INVALID
                    eta = _with_valid_draws(eta, is_invalid)
                    eta[0][:, is_blank] = family.link(from_reals(0.5, family.means))
                found.append(np.array(summary(quantity(block, eta)), dtype=float))
                found[-1][is_blank] = np.nan
                blanks += int(is_blank.sum())
        if blanks:
            warn(
                f"Under the {family.link.name} link, many draws give no valid mean for {counted(blanks, 'row')}, "
                "which get NaN. They lie outside the range of the fitted data."
            )
        return np.concatenate(found)


def warn_of_prior_alone(count: int) -> None:
    if count:
        warn(
            f"The data say nothing about {counted(count, 'estimate')}, as for a combination of levels that no row has. "
            "The answer there rests on the priors alone."
        )


def _with_valid_draws(eta: list[Array], is_invalid: Mask) -> list[Array]:
    """In each row, an invalid draw gives way to the last valid one before it."""
    own = np.arange(len(is_invalid))[:, None]
    at = np.maximum.accumulate(np.where(is_invalid, is_invalid.argmin(axis=0), own))
    return [np.take_along_axis(e, at, axis=0) for e in eta]


def interval_summary(level: float, of_responses: bool) -> Callable[[Array], Array]:
    """The mean, the standard deviation and the limits, along a new last axis. A count has whole limits."""
    chances = tails(level)

    def summary(values: Array) -> Array:
        limits = np.quantile(values, chances, axis=0, method="inverted_cdf" if of_responses else "linear")
        return np.stack([values.mean(axis=0), values.std(axis=0, ddof=1), *limits], axis=-1)

    return summary
