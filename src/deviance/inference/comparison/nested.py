"""Tests between nested fits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg, special

from deviance.arrays import Array, Integers, per_row
from deviance.design.matrix import Design
from deviance.errors import ComparisonError
from deviance.estimation.rows import Block
from deviance.inference.comparison.comparable import SAMPLE, on_one_criterion, require_comparable
from deviance.inference.fitted import Fitted
from deviance.inference.parameters import has_spread
from deviance.inference.smooths import refuse_smooths
from deviance.inference.testing.hypotheses import Test
from deviance.inference.testing.recoding import recoded
from deviance.inference.testing.tests import TITLES, Tester, chosen_test, scaled_test

_MOST_WORK = 5e10  # rows times squared columns, in the regression of one design on another


@dataclass(frozen=True)
class Ladder:
    """The fits from the smallest, and the test of each but the first against the one before it."""

    fits: dict[str, Fitted]
    tests: list[Test]
    notes: list[str]


def nested_tests(fits: Mapping[str, Fitted], asked: str | None) -> Ladder:
    if len(fits) < 2:
        raise ComparisonError("dv.anova compares two fits or more. For the terms of one, use fit.anova().")
    for fitted in fits.values():
        refuse_smooths(fitted.model, "Nested tests are", "Use dv.compare(), or the fit's own anova().")
    require_comparable(fits)
    names = sorted(fits, key=lambda name: fits[name].n_params)
    tests, notes = [], list[str]()
    if any(fitted.model.groups for fitted in fits.values()) and (asked := asked or "lrt") == "lrt":
        fits, notes = on_one_criterion(fits)
    test = chosen_test(largest := fits[names[-1]], asked)
    for small, large in pairwise(names):
        step = _Step(fits[small], fits[large], f"{small!r} is not nested in {large!r}")
        if step.has_one_family:
            # A change of deviance is in units of the dispersion, which only a fit of the same family can give.
            scale = largest if _has_one_family(step.large, largest) and not largest.given else step.large
            own = test if asked or scale is largest else chosen_test(scale, None)
            tests.append(step.within_family(own, scale))
            notes.append(f"{TITLES[own][0].upper()}{TITLES[own][1:]} test.")
            continue
        if asked not in (None, "lrt") or test == "wald" or not step.large.family.has_likelihood:
            raise ComparisonError(
                f"{small!r} and {large!r} differ in their random effects or their family's parameters, which only "
                "the likelihood can test. "
                'Use test="lrt", or give both the same family with the same fixed parameters.'
            )
        tests.append(step.between_families())
        notes.append("Likelihood-ratio test.")
        if step.boundaries:
            notes.append(f"{small} lies on the boundary of {large}, so the p-value is from a mixture of chi-squareds.")
    return Ladder({name: fits[name] for name in names}, tests, list(dict.fromkeys(notes)))


def _has_one_family(a: Fitted, b: Fitted) -> bool:
    def identity(fitted: Fitted) -> tuple[object, ...]:
        family = fitted.family
        return family.title, family.dispersion, family.fixed_parameters, list(fitted.given), len(family.predictors)

    return identity(a) == identity(b) and _random_terms(a) == _random_terms(b)


def _random_terms(fitted: Fitted) -> set[frozenset[tuple[object, ...]]]:
    """Each as the set of its effects, by grouping and name."""
    return {
        frozenset((frozenset(node.text for node in groups.nodes), name) for name in term.names)
        for groups in fitted.model.groups
        for term in groups.terms
    }


class _Step:
    """A fit and the next larger one, in whose coefficients it is `shift` plus the `matrices` times its own."""

    def __init__(self, small: Fitted, large: Fitted, complaint: str) -> None:
        self.small, self.large, self._complaint = small, large, complaint
        self.has_one_family = _has_one_family(small, large)
        if (boundaries := large.family.nests(small.family)) is None:
            raise self._refusal(f"its {small.family.title} family is no special case of the {large.family.title}")
        if not small.family.link.is_same(large.family.link):
            raise self._refusal(f"their links differ, {small.family.link.name} and {large.family.link.name}")
        inner, outer = _random_terms(small), _random_terms(large)
        if not all(any(term <= other for other in outer) for term in inner):
            raise self._refusal("it has a random effect or a correlation that the other lacks")
        self.boundaries = boundaries + sum(map(len, outer)) - sum(map(len, inner))
        ours, theirs = (fit.solution.source.sample(SAMPLE).whole for fit in (small, large))
        if self.has_one_family and not np.allclose(ours.response.weight, theirs.response.weight, rtol=1e-9, atol=0):
            raise self._refusal("their weights differ")
        places = {predictor.name: k for k, predictor in enumerate(large.model.predictors)}
        self.positions: dict[int, Integers] = {}  # in place of a matrix that only picks columns
        self.matrices: dict[int, Array] = {}
        self.shift = np.zeros(len(large.model.names))
        for j, predictor in enumerate(small.model.predictors):
            if (k := places.get(predictor.name) if j else 0) is None:
                raise self._refusal(f"the other has no part for {predictor.name}")
            self._embed(ours, j, theirs, k)

    def _refusal(self, reason: str) -> ComparisonError:
        return ComparisonError(f"{self._complaint}: {reason}. For models that are not nested, use dv.compare.")

    def _embed(self, ours: Block, j: int, theirs: Block, k: int) -> None:
        inner, outer, at = ours.designs[j], theirs.designs[k], self.large.model.slices[k]
        own, other = (per_row(0.0 if o is None else o, ours.n) for o in (ours.offsets[j], theirs.offsets[k]))
        gap = np.where(np.isclose(own, other, rtol=1e-12, atol=0), 0.0, own - other)
        names, place = self.small.model.names[self.small.model.slices[j]], self.large.model.names[at]
        if not gap.any() and set(names) <= set(place):  # mostly the same columns, which spares a regression
            positions = {name: i for i, name in enumerate(place)}
            chosen, blend = np.array([positions[name] for name in names], dtype=int), np.zeros(outer.width)
            blend[chosen] = np.cos(np.arange(inner.width)) / np.maximum(inner.largest(), 1e-300)
            if np.allclose(inner.times(blend[chosen]), outer.times(blend), rtol=0, atol=1e-9):
                self.positions[k] = chosen
                return
        if outer.n * outer.width**2 > _MOST_WORK:
            raise ComparisonError(
                f"With {outer.width:,} coefficients, nesting is recognized only by the names of the terms. "
                "Write the larger formula as the smaller one plus further terms, or use dv.compare."
            )
        has_constant = bool(self.large.model.predictors[k].constant_in)
        found = _regressed(np.column_stack([inner.array(), gap]), outer, has_constant)
        if found is None:
            raise self._refusal("it has a term or an offset that the other's terms cannot reproduce")
        self.matrices[k], self.shift[at] = found[:, :-1], found[:, -1]

    @property
    def df(self) -> float:
        return self.large.n_params - self.small.n_params

    def between_families(self) -> Test:
        """A parameter on its boundary is estimated there half the time, and then adds nothing (Self and Liang 1987)."""
        test = Test.of(2 * (self.large.loglik - self.small.loglik), self.df)
        if not self.boundaries or not self.df:
            return test
        if test.statistic < 1e-7:
            return test._replace(pvalue=1.0)
        stuck = np.arange(self.boundaries + 1)
        tails = np.where(stuck < self.df, special.chdtrc(np.maximum(self.df - stuck, 1), test.statistic), 0.0)
        return test._replace(pvalue=float(special.binom(self.boundaries, stuck) @ tails / 2**self.boundaries))

    def within_family(self, test: str, largest: Fitted) -> Test:
        small, large = self.small, self.large
        if large.model.groups and test == "lrt":
            return self.between_families()
        if (
            test in ("lrt", "F")
            and not large.model.groups
            and large.specification.method != "firth"
            and not large.given
        ):
            change = 2 * (large.loglik - small.loglik) if has_spread(large) else small.deviance - large.deviance
            return scaled_test(change, self.df, test, largest)
        # Otherwise the smaller model must be the larger one less some columns, with its penalty or Tweedie's power.
        dropped, changes = np.ones(len(self.shift), dtype=bool), {}
        for k, at in enumerate(large.model.slices):
            if k in self.positions:
                dropped[at][self.positions[k]] = False
                continue
            own = self.matrices[k][:, ~small.estimate.aliased[small.model.slices[k]]]
            dropped[at][: own.shape[1]] = False
            rest = linalg.qr(own.T, mode="r", pivoting=True)[1][own.shape[1] :]
            changes[k] = np.hstack([own, np.eye(len(own))[:, rest]])
        if changes:
            large = recoded(large, large.model, [changes.get(k) for k in range(len(large.model.slices))], self.shift)
        return Tester(large, test, largest).between([(dropped, np.zeros_like(dropped))])[0]


def _regressed(columns: Array, design: Design, has_constant: bool) -> Array | None:
    """M with design @ M = columns, up to a constant if other parameters supply one. None if there is no such M."""
    values = design.array()
    if has_constant:
        values, columns = values - values.mean(axis=0), columns - columns.mean(axis=0)
    sizes = np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    found = np.linalg.lstsq(values / sizes, columns, rcond=1e-13)[0] / sizes[:, None]
    misses = np.linalg.norm(values @ found - columns, axis=0)
    allowed = 1e-7 * np.linalg.norm(columns - columns.mean(axis=0), axis=0) + 1e-12 * (sizes @ np.abs(found))
    return found if (misses <= allowed).all() else None
