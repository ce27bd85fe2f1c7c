"""A row's log-likelihood and its derivatives with respect to K linear predictors.

A family computes them in a generator of three *stages*, so a caller pays only for those it takes:

1. the log-likelihood;
2. the score, a list of K first derivatives;
3. the observed information, minus the second derivatives, as {(k, l): values} for k <= l.
   Pairs that are zero are left out.

Each value is an array with one entry for each row, or a single number that stands for all rows.
For the first stage, predictors may also be (draws, rows), or (draws, 1) where they are constant.
Overflow is left to show as inf or NaN: families run under `np.errstate(all="ignore")`, as `Rows.each` sets it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from deviance.arrays import PerRow

Stages: TypeAlias = Iterator[Any]
Eta: TypeAlias = Sequence[PerRow]
Pairs: TypeAlias = dict[tuple[int, int], PerRow]


class Jet(NamedTuple):
    """A function's value with its first and second derivatives."""

    value: PerRow
    slope: PerRow
    curvature: PerRow

    def mirrored(self) -> Jet:
        """From the jet of f at -x, the jet of x -> f(-x)."""
        return Jet(self.value, -self.slope, self.curvature)


class IdentityJet(Jet):
    """That of x -> x. The chain rule passes over it, so a constant information stays one number for all rows."""

    def __new__(cls, x: PerRow) -> IdentityJet:
        return super().__new__(cls, x, 1.0, 0.0)


def information_of(stages: Stages) -> Pairs:
    information: Pairs = next(islice(stages, 2, None))
    return information


def through(inner: Jet, stages: Stages) -> Stages:
    """The chain rule: `stages` differentiate by inner.value, and the result by what that depends on."""
    return stages if isinstance(inner, IdentityJet) else _chained(inner, stages)


def _chained(inner: Jet, stages: Stages) -> Stages:
    yield next(stages)
    first, *others = next(stages)
    yield [first * inner.slope, *others]
    information = {(k, j): w * inner.slope if k == 0 else w for (k, j), w in next(stages).items()}
    information[0, 0] = information[0, 0] * inner.slope - first * inner.curvature
    yield information


def without_last(stages: Stages) -> Stages:
    """Treat the last predictor as a constant."""
    yield next(stages)
    *score, _ = next(stages)
    yield score
    yield {pair: w for pair, w in next(stages).items() if pair[1] < len(score)}
