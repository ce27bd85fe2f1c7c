"""Functions that learn from the fitted rows, so that new rows get the same centres, knots and levels.

Each is `function(memory, x, ...)`. Whatever depends on the data is asked of `memory`, which works it
out during the fit and recalls it afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Factor
from deviance.data.levels import label
from deviance.errors import DataError, listed, suggestion, warn
from deviance.formula.comparing import at_edges
from deviance.formula.functions import factor_with, level_names, spelt_numbers
from deviance.formula.memory import Learning, Memory
from deviance.formula.samples import Sample
from deviance.formula.smooths.functions import CALLS as SMOOTHS
from deviance.formula.smooths.functions import smooth
from deviance.formula.values import (
    Matrix,
    MisuseError,
    Value,
    basis,
    column,
    constants,
    flag,
    numbers,
    whole_number,
)

MAX_DEGREE = 50
MAX_PIECES = 1_000
_FAR = 0.1  # beyond the boundary knots, as a share of the distance between them


def _scale(memory: Memory, x: Value, center: Value = True, scale: Value = True) -> Array:
    def learn(sample: Sample) -> list[float]:
        middle = sample.mean() if center is True else constants(center, "center")[0]
        divisor = sample.sd_about(middle) if scale is True else 1.0 if scale is False else constants(scale, "scale")[0]
        if divisor == 0:
            raise DataError("the values are all the same, so they cannot be scaled.")
        return [middle, divisor]

    values = column(x)
    middle, divisor = memory.about(values, learn)
    return np.asarray((values - middle) / divisor)


def _poly(memory: Memory, x: Value, degree: Value = 1, raw: Value = False) -> Matrix | Array:
    """Orthonormal polynomials, by their three-term recurrence."""
    values, top = column(x), whole_number(degree, "The degree", 1, MAX_DEGREE)
    if flag(raw, "raw"):
        return basis(values[:, None] ** np.arange(1, top + 1))

    def learn(sample: Sample) -> list[list[float]]:
        if (distinct := sample.distinct(top + 1)) <= top:
            raise DataError(f"degree {top} needs more than {top} distinct values, but there are {distinct}.")
        facts = [[sample.mean(), sample.size**0.5]]
        centre = sample.sum(lambda x, origin=facts[0][0]: x - origin) / sample.size  # type: ignore[misc]
        for _ in range(top):
            square, moment = sample.sum(partial(_last_moments, [*facts, [centre, 1.0]]))
            facts.append([float(centre), float(square**0.5)])
            centre = moment / square
        return facts

    return basis(np.array(_polynomials(memory.about(values, learn), values)).T)


def _polynomials(facts: list[list[float]], x: Array) -> list[Array]:
    (origin, first_norm), *steps = facts
    z = x - origin
    columns, last_norm = [np.zeros_like(z), np.full_like(z, 1 / first_norm)], 0.0
    for centre, norm in steps:
        columns.append(((z - centre) * columns[-1] - last_norm * columns[-2]) / norm)
        last_norm = norm
    return columns[2:]


def _last_moments(facts: list[list[float]], x: Array) -> list[Array]:
    square = _polynomials(facts, x)[-1] ** 2
    return [square, (x - facts[0][0]) * square]


def _knots(memory: Memory, x: Array, df: Value, without_knots: int, knots: Value, boundary: Value) -> list[float]:
    """The boundary knots with the interior ones between them, at quantiles unless they are given."""

    def learn(sample: Sample) -> list[float]:
        ends = sample.range() if boundary is None else sorted(constants(boundary, "Boundary.knots"))
        if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
            raise DataError("a spline needs two different, finite boundary knots, and so values that vary.")
        low, high = ends
        if knots is not None:
            inner = sorted(constants(knots, "knots"))
            if not low < inner[0] <= inner[-1] < high:
                raise DataError(f"the knots must lie inside the range of the values, {low:g} to {high:g}.")
            return [low, *inner, high]
        count = 0 if df is None else whole_number(df, "df", without_knots, MAX_PIECES) - without_knots
        inner = sample.within(low, high).quantiles(np.linspace(0, 1, count + 2)[1:-1])
        # Ties can put a quantile on the boundary. It moves an eighth of the way to the next knot, as in R.
        inside = [knot for knot in inner if low < knot < high]
        first, last = low + (min(inside, default=high) - low) / 8, high - (high - max(inside, default=low)) / 8
        return [low, *(min(max(knot, first), last) for knot in inner), high]

    return list(memory.about(x, learn))


def _b_splines(knots: list[float], degree: int, intercept: bool) -> Any:
    from scipy.interpolate import BSpline

    padded = [knots[0]] * degree + knots + [knots[-1]] * degree
    return BSpline(padded, np.eye(len(padded) - degree - 1)[:, 0 if intercept else 1 :], degree)


def _bs(
    memory: Memory,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> Matrix:
    values, power, whole = column(x), whole_number(degree, "degree", 1, 10), flag(intercept, "intercept")
    at = _knots(memory, values, df, power + whole, knots, boundary_knots)
    if power > 1 and (np.abs(values - (at[0] + at[-1]) / 2) > (0.5 + _FAR) * (at[-1] - at[0])).any():
        memory.shared.extrapolated[memory.call.text] = at[0], at[-1]
    return basis(_b_splines(at, power, whole)(values))


def warn_beyond_knots(learning: Learning) -> None:
    for call, (low, high) in learning.extrapolated.items():
        warn(
            f"{call} is taken far beyond its boundary knots, {low:.5g} and {high:.5g}, where it goes on as a "
            "polynomial that no data hold in place. ns() goes on as a straight line."
        )


def _ns(
    memory: Memory,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: Value = False,
    boundary_knots: Value = None,
) -> Matrix:
    """Cubic splines that are straight at the boundary knots and beyond them."""
    values, whole = column(x), flag(intercept, "intercept")
    at = _knots(memory, values, df, 1 + whole, knots, boundary_knots)
    splines = _b_splines(at, 3, whole)
    straight_at_ends = np.linalg.qr(splines([at[0], at[-1]], nu=2).T, mode="complete").Q[:, 2:]
    inside = np.clip(values, at[0], at[-1])
    columns, beyond = splines(inside), np.flatnonzero(values != inside)
    columns[beyond] += (values - inside)[beyond, None] * splines(inside[beyond], nu=1)
    return basis(columns @ straight_at_ends)


def _cut(
    memory: Memory,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3,
) -> Factor | Array:
    def equal_widths(sample: Sample) -> list[float]:
        low, high = sample.range()
        inner = np.linspace(low, high, whole_number(breaks, "The number of intervals", 2, MAX_PIECES) + 1)[1:-1]
        return [low - (high - low) / 1000, *inner.tolist(), high + (high - low) / 1000]

    values, closed_right = column(x), flag(right, "right")
    edges = sorted(constants(breaks, "breaks")) if isinstance(breaks, list) else memory.about(values, equal_widths)
    if len(set(edges)) < max(len(edges), 2):
        raise DataError(f"the breaks must be two or more different numbers, but they are {listed(edges)}.")
    for digits in range(whole_number(dig_lab, "dig.lab", 1, 17), 18):
        texts = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in pairwise(texts)]
    values = values if memory.shared.is_literal else at_edges(values, edges)
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    codes[codes == len(names)] = -1
    if flag(include_lowest, "include.lowest"):
        end = 0 if closed_right else len(names) - 1
        codes[values == edges[0 if closed_right else -1]] = end
        names[end] = f"[{names[end][1:-1]}]"
    if (is_outside := (codes < 0) & ~np.isnan(values)).any():
        memory.shared.leave_blank(is_outside)
        memory.shared.outside[memory.call.text] = is_outside, values
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is not None:
        if not isinstance(labels, list) or not len(set(labels)) == len(labels) == len(names):
            raise MisuseError(f"labels must list {len(names)} different names, one for each interval.")
        names = list(map(label, labels))
    return Factor(codes, tuple(names))


def _factor(memory: Memory, x: Value, levels: Value = None, labels: Value = None, ordered: Value = None) -> Factor:
    """In new rows, a level that is not listed stays, and is dealt with as any other that the fit lacked."""
    is_new = not memory.shared.fitting
    factor = factor_with(x, levels, is_new)
    if labels is None:
        return factor
    known = (
        level_names(levels, "levels")
        if levels
        else memory.about_levels(factor, lambda whole: list(whole.used_levels()))
    )
    if len(names := level_names(labels, "labels")) != len(known):
        raise MisuseError(f"labels must have one name for each of the levels, {listed(known)}.")
    factor = factor_with(factor, list(known), is_new)
    return Factor(factor.codes, (*names, *(f"{other} (without a label)" for other in factor.levels[len(known) :])))


def _relevel(memory: Memory, x: Value, ref: Value) -> Factor:
    factor: Factor = factor_with(x)

    def learn(factor: Factor) -> str:
        if not isinstance(ref, str | int | float):
            raise MisuseError('ref must be one level, as in ref = "control".')
        if isinstance(ref, float) and ref in range(1, len(factor.levels) + 1):
            by_position = factor.levels[int(ref) - 1]  # R counts levels when it is given a number
            if label(ref) in factor.levels and label(ref) != by_position:
                raise MisuseError(f'ref = {label(ref)} could be the level "{label(ref)}" or "{by_position}". Quote it.')
            return by_position
        if label(ref) not in factor.levels:
            raise DataError(f"there is no level {label(ref)!r}. {suggestion(label(ref), factor.levels, 'levels')}")
        return label(ref)

    first = memory.about_levels(factor, learn)
    return factor.recoded([first, *(level for level in factor.levels if level != first)])


def _categorical(memory: Memory, x: Value, contrast: Value = None, levels: Value = None) -> Factor:
    """statsmodels' C(x) and C(x, Treatment("a"))."""
    factor = _factor(memory, x, levels)
    return factor if contrast is None else _relevel(memory, factor, label(contrast))


def _as_numeric(memory: Memory, x: Value) -> Value:
    """As in R: the number that a text spells, but the position of a factor's level."""
    if not isinstance(x, Factor) or x.origin == "logical":
        return numbers(x)
    levels = memory.about_levels(x, lambda whole: list(whole.levels) if whole.origin == "declared" else None)
    if levels is None:
        return spelt_numbers(x)
    x = x.matched(levels)
    if unseen := [level for level in x.used_levels() if level not in levels]:
        if not memory.shared.skips_unknown:
            raise DataError(f"the fitted data had no level {listed(map(repr, unseen))}, so it has no number.")
        memory.shared.leave_blank(x.codes >= len(levels))
    return x.recoded(levels).lookup(np.arange(1.0, len(levels) + 1))


def _quantile(memory: Memory, x: Value, probs: Value = None, na_rm: Value = True) -> Value:
    shares = [0, 0.25, 0.5, 0.75, 1] if probs is None else constants(probs, "probs")
    if not 0 <= min(shares) <= max(shares) <= 1:
        raise MisuseError("probs must lie between 0 and 1.")
    found = memory.about(column(x), lambda sample: sample.quantiles(shares))
    return found[0] if len(found) == 1 else found


def _summary(learn: Callable[[Sample], float]) -> Callable[..., Value]:
    return lambda memory, x, na_rm=True: memory.about(column(x), learn)


LEARNING: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(SMOOTHS, smooth),
    "C": _categorical,
    "as.numeric": _as_numeric,
    "as.integer": lambda memory, x: np.trunc(_as_numeric(memory, x)),
    "bs": _bs,
    "center": lambda memory, x: _scale(memory, x, scale=False),
    "cut": _cut,
    "factor": _factor,
    "ordered": _factor,
    "max": _summary(lambda sample: sample.range()[1]),
    "mean": _summary(Sample.mean),
    "median": _summary(lambda sample: sample.quantiles([0.5])[0]),
    "min": _summary(lambda sample: sample.range()[0]),
    "ns": _ns,
    "poly": _poly,
    "quantile": _quantile,
    "relevel": _relevel,
    "scale": _scale,
    "sd": _summary(Sample.sd),
    "sum": _summary(lambda sample: sample.mean() * sample.size),
    "var": _summary(lambda sample: sample.sd() ** 2),
}
