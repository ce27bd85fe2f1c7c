"""The function of a row's predictors that is averaged: its mean, its chances, or the predictor itself."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from deviance.arrays import Array, PerRow, per_row
from deviance.errors import require_choice
from deviance.families.base import Family
from deviance.families.links import IDENTITY, LOG, LOGIT, POSITIVE, UNIT, BaseLink, as_link
from deviance.families.stages import Eta, Jet
from deviance.model.model import Model
from deviance.variance.delta import is_inverse_link, mean_slopes

_BASES = {"log": np.e, "log1p": np.e, "log2": 2.0, "log10": 10.0}


class _Logarithm(BaseLink):
    """log(y + shift), to some base."""

    name = "log"

    def __init__(self, base: float, shift: float) -> None:
        self.factor, self.shift, self.means = np.log(base), shift, (-shift, np.inf)
        self.effect = None if shift else "ratio"

    def __call__(self, mu: PerRow) -> PerRow:
        return np.log(mu + self.shift) / self.factor

    def inverse(self, eta: PerRow) -> PerRow:
        return np.exp(self.factor * eta) - self.shift

    def mean(self, eta: PerRow) -> Jet:
        value = np.exp(self.factor * eta)
        return Jet(value - self.shift, self.factor * value, self.factor**2 * value)


def _probe(family: Family, first: float = 0.37) -> list[Array]:
    return [np.array([first])] + [np.array([-0.83])] * (len(family.predictors) - 1)


@np.errstate(all="ignore")
def is_proportional(family: Family) -> bool:
    """Whether the mean is proportional to the exponential of the first predictor."""
    return bool(np.isclose(family.mean(_probe(family, 1.0)), np.e * family.mean(_probe(family, 0.0)), 1e-9, 0).all())


def transformation(model: Model) -> tuple[BaseLink, str] | None:
    """If the response is the logarithm or the square root of something: that as a link, and its argument."""
    node = model.main.formula.response
    if node is None or node.kind != "call" or len(node.parts) != 1 or node.value in model.functions:
        return None
    name, inner = node.function, node.parts[0]
    if name == "sqrt":
        return as_link("sqrt"), inner.text
    if name not in _BASES:
        return None
    shift = float(name == "log1p")
    if inner.kind == "chain" and inner.words == ("+",) and inner.parts[1].kind == "number":
        inner, shift = inner.parts[0], shift + float(inner.parts[1].value)
    return _Logarithm(_BASES[name], shift), inner.text


@dataclass(frozen=True)
class Outcome:
    """Where it is the inverse of a `link` of the first predictor, that is given. It is divided by the exposure."""

    model: Model
    link: BaseLink | None
    is_link_scale: bool = False
    is_checked: bool = True  # whether a predictor must give a valid mean
    log_exposure: float = 0.0
    note: str | None = None

    @staticmethod
    def of(model: Model, scale: str, log_exposure: float | None, carries_back: bool = False) -> Outcome:
        require_choice("scale", scale, ("response", "link"))
        family, log_exposure = model.family, log_exposure or 0.0
        with np.errstate(all="ignore"):
            link = family.link if is_inverse_link(family, _probe(family)) else None
        found = transformation(model) if link and link.effect == "difference" else None
        if found and carries_back and scale == "response":
            kind = "geometric means" if found[0].effect == "ratio" else "medians, if the errors are symmetric"
            return Outcome(model, found[0], note=f"Carried back from {model.response} to {found[1]}: {kind}.")
        note = f"On the scale of {model.response}." if found else None
        if scale == "link":
            return Outcome(model, IDENTITY, True, False, log_exposure, note)
        return Outcome(model, link, log_exposure=log_exposure, note=note)

    def linear(self) -> Outcome:
        return replace(self, link=IDENTITY, is_link_scale=True)

    @property
    def categories(self) -> tuple[str, ...]:
        """What tells its columns apart, if it has several."""
        levels = self.model.family.levels or ()
        if not self.is_link_scale:
            return levels
        return levels[-len(self.model.predictors) :] if self.model.predictors[0].prefix and levels[2:] else ()

    @property
    def range(self) -> tuple[float, float]:
        if self.is_link_scale:
            return IDENTITY.means
        if self.link and self.link is not self.model.family.link:
            return self.link.means
        return UNIT if self.model.family.levels else self.model.family.means

    @property
    def unbounded(self) -> BaseLink:
        """A scale without ends for its averages, on which their intervals are symmetric."""
        return LOGIT if self.range == UNIT else LOG if self.range == POSITIVE else IDENTITY

    def values(self, eta: Eta) -> Array:
        """(..., rows, columns)."""
        if self.is_link_scale:
            columns = np.broadcast_arrays(*eta[: len(self.categories) or 1])
            return np.asarray(np.stack(columns, axis=-1) - self.log_exposure)
        mean = np.asarray(self.link.inverse(eta[0]) if self.link else self.model.family.mean(eta))
        return np.asarray((mean if self.categories else mean[..., None]) / np.exp(self.log_exposure))

    def slopes(self, eta: Eta) -> dict[int, Array]:
        """By each predictor: (rows, columns)."""
        n = len(eta[0])
        if self.is_link_scale:
            return {k: np.tile(unit, (n, 1)) for k, unit in enumerate(np.eye(len(self.categories) or 1))}
        found = {0: self.link.mean(eta[0]).slope} if self.link else mean_slopes(self.model.family, eta)
        return {k: per_row(slope, n).reshape(n, -1) / np.exp(self.log_exposure) for k, slope in found.items()}
