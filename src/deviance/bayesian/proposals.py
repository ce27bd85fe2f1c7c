"""A mixture of Student's t distributions that is fitted to a posterior, to propose draws from.

It starts as Laplace's approximation and learns from importance weights, the posterior's density over its own.
Its quality decides only how many proposals are accepted, never which distribution is sampled.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import lgamma

import numpy as np
from propcache.api import cached_property

from deviance.arrays import Array

# A share of the draws is heavy-tailed and wide, so that the weights stay bounded where the posterior is skewed.
_HEAVY_SHARE, _HEAVY_DF, _HEAVY_SCALE = 0.04, 3.0, 1.3
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Component:
    """`centre + root @ x`, for a spherical x."""

    share: float
    centre: Array
    root: Array
    is_anchored: bool = False  # only its share is learned

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(np.linalg.inv(self.root), dtype=float)

    @property
    def _df(self) -> float:
        """In many dimensions, a t with few degrees of freedom spreads its draws over far too many radii."""
        return 8.0 + 4 * len(self.centre)

    def standardized(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ self._inverse.T)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        is_heavy = rng.random(count) < _HEAVY_SHARE
        df = np.where(is_heavy, _HEAVY_DF, self._df)
        x = rng.standard_normal((count, len(self.centre)))
        x *= (np.where(is_heavy, _HEAVY_SCALE, 1.0) * np.sqrt(df / rng.chisquare(df)))[:, None]
        return np.asarray(self.centre + x @ self.root.T)

    def log_densities(self, points: Array) -> list[Array]:
        """Of its light-tailed and its heavy-tailed part, each times its share of the whole mixture."""
        x, d = self.standardized(points), len(self.centre)
        squares, shift = np.einsum("ij,ij->i", x, x), np.log(self.share) - np.linalg.slogdet(self.root)[1]

        def log_t(share: float, df: float, scale: float) -> Array:
            constant = np.log(share) + lgamma((df + d) / 2) - lgamma(df / 2) - d / 2 * np.log(df * scale**2)
            return np.asarray(shift + constant - (df + d) / 2 * np.log1p(squares / (df * scale**2)))

        return [log_t(1 - _HEAVY_SHARE, self._df, 1.0), log_t(_HEAVY_SHARE, _HEAVY_DF, _HEAVY_SCALE)]

    def refitted(self, points: Array, wanted: Array, given: Array) -> Component:
        """Move by the difference between the points' moments under two sets of weights: the posterior's and its own.

        The noise of the sample is in both, and cancels where the two nearly agree.
        """
        share = max(float(wanted.sum()), _LEAST_SHARE)
        if self.is_anchored or not (wanted.sum() > 0 and given.sum() > 0):
            return replace(self, share=share)
        x, gap = self.standardized(points), wanted / wanted.sum() - given / given.sum()
        squares, identity = x * x, np.eye(len(self.centre))
        shift = _shrunk(gap @ x, gap**2 @ squares)
        change, noise = (x.T * gap) @ x - np.outer(shift, shift), (squares.T * gap**2) @ squares
        change = sum(_shrunk(change * part, noise * part) for part in (identity, 1 - identity))
        values, vectors = np.linalg.eigh(identity + change)
        return Component(share, self.centre + self.root @ shift, self.root @ (vectors * np.sqrt(values.clip(0.25, 16))))


def _shrunk(estimates: Array, variances: Array) -> Array:
    """Keep only the share of the estimates that is more than their noise (James and Stein)."""
    size = float(np.sum(estimates**2))
    return estimates * max(1 - float(variances.sum()) / size, 0.0) if size else estimates


class Mixture:
    def __init__(self, components: list[Component]) -> None:
        total = sum(component.share for component in components)
        self.components = [replace(component, share=component.share / total) for component in components]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        if len(self.components) == 1:
            return self.components[0].draw(count, rng)
        counts = rng.multinomial(count, [component.share for component in self.components])
        pieces = [component.draw(own, rng) for component, own in zip(self.components, counts, strict=True)]
        return np.concatenate(pieces)[rng.permutation(count)]

    def _parts(self, points: Array) -> tuple[Array, Array]:
        """The chance (components, 2, points) that each part drew each point, and the mixture's log density."""
        logs = np.array([component.log_densities(points) for component in self.components])
        densities = np.exp(logs - (top := logs.max(axis=(0, 1))))
        return densities / (total := densities.sum(axis=(0, 1))), top + np.log(total)

    def log_density(self, points: Array) -> Array:
        return self._parts(points)[1]

    def refitted(self, points: Array, weights: Array) -> Mixture:
        """One step of the EM algorithm, on points that it drew and their importance weights."""
        weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))  # no single point decides
        weights /= weights.sum()
        parts = zip(self.components, self._parts(points)[0], strict=True)
        return Mixture([own.refitted(points, weights * (light + heavy), light) for own, (light, heavy) in parts])

    def reaching(self, point: Array, share: float, is_anchored: bool = False) -> Mixture:
        """With a further component at a point that it proposes too seldom, stretched back towards the nearest one."""
        nearest = min(self.components, key=lambda component: np.linalg.norm(component.standardized(point)))
        x = nearest.standardized(point) / 3
        root = nearest.root @ np.linalg.cholesky(np.eye(len(x)) + np.outer(x, x))
        return Mixture([*self.components, Component(share, point, root, is_anchored)])
