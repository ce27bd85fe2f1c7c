"""The response as families compute with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from deviance.arrays import Mask, PerRow, Selection, pick, sum_of


@dataclass(frozen=True)
class Response:
    """`y` is on the scale of the mean: a proportion, not a count of successes; or the code of a category.

    `weights` are prior weights, which for a binomial include the trials. `size` is the number of trials,
    or the exposure of a rate, so that y * size is what was counted. `event` is 0 where y is censored.
    `exposure` is given where it is part of the weights, as under a Tweedie.
    """

    y: Any
    weights: PerRow = None
    size: PerRow = None
    event: PerRow = None
    exposure: PerRow = None

    def rows(self, rows: Selection | Mask) -> Response:
        return Response(
            self.y[rows], *[pick(values, rows) for values in (self.weights, self.size, self.event, self.exposure)]
        )

    def with_y(self, y: PerRow) -> Response:
        return Response(y, self.weights, self.size, self.event, self.exposure)

    def with_exposure(self, exposure: PerRow, power: float) -> Response:
        """With its weights multiplied by that power of the exposure."""
        return Response(self.y, self.weight * exposure**power, self.size, self.event, exposure)

    @property
    def weight(self) -> PerRow:
        return 1.0 if self.weights is None else self.weights

    @property
    def trials(self) -> PerRow:
        return 1.0 if self.size is None else self.size

    def average(self, values: PerRow) -> float:
        if self.weights is None:
            return sum_of(values) / len(values)
        return float(values @ self.weights / self.weights.sum())
