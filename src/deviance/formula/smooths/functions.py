"""`s`, `te` and `ti` in a formula.

Each margin is turned so that its penalty is diagonal. A tensor product's penalties are then diagonal too, so every
smooth is a set of columns with a ridge. The constant has no roughness, so a term is centred by leaving it out and
subtracting each column's mean.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Factor
from deviance.errors import DataError, listed
from deviance.formula.memory import Memory
from deviance.formula.smooths import bases
from deviance.formula.syntax import Node
from deviance.formula.values import Matrix, MisuseError, Value, column, constants, whole_number

CALLS = ("s", "te", "ti")
MAX_COLUMNS = 1000  # of one term
MAX_VALUES = 400_000_000  # in its columns
_KINDS = {"s": ("tp", "cr", "cc", "ps", "re"), "te": ("cr", "cc", "ps"), "ti": ("cr", "cc", "ps")}


def is_smooth(node: Node, functions: Collection[str]) -> bool:
    return node.kind == "call" and node.value in CALLS and node.value not in functions


def variables_of(node: Node) -> list[Node]:
    """Those of a smooth's arguments that are columns."""
    return [part for word, part in zip(node.words, node.parts, strict=True) if word in ("", "by")]


def smooth(
    memory: Memory, *x: Value, k: Value = None, bs: Value = None, by: Value = None, period: Value = None
) -> Matrix:
    """While it learns, it must be given only the rows that are fitted."""
    learned, text = memory.shared.learned, memory.call.text
    if is_new := text not in learned:
        learned[text] = _learned(memory, list(x), k, bs, by, period)
    facts = learned[text]
    values = _columns(facts, list(x))
    if is_new:
        counts = memory.shared.frequencies
        means = np.average(values, 0, counts) * facts["is_centred"]
        sizes = np.sqrt(np.average((values - means) ** 2, 0, counts))
        sizes[sizes == 0] = 1.0
        facts |= {
            "means": means.tolist(),
            "sizes": sizes.tolist(),
            "penalties": (facts["penalties"] / sizes**2).tolist(),
        }
    values = np.asfortranarray(values)
    values -= facts["means"]
    values /= facts["sizes"]
    if levels := facts["by_levels"]:
        indicators = _indicators(by, levels)
        if (is_unseen := indicators.sum(axis=0) == 0).any() and not memory.shared.skips_unknown:
            unseen = listed(map(repr, by[is_unseen].used_levels()))
            raise DataError(f'no fitted row had the level {unseen}, so it has no curve. Use unknown="missing".')
        memory.shared.leave_blank(is_unseen)
        indicators[:, is_unseen] = np.nan
        values = np.vstack([values.T * own for own in indicators[facts["skips"] :]]).T
    elif by is not None:
        values *= column(by)[:, None]
    return Matrix(values, tuple(str(j + 1) for j in range(values.shape[1])), "smooth")


def _indicators(factor: Value, levels: list[str]) -> Array:
    """(levels, rows)."""
    if not isinstance(factor, Factor):
        raise DataError("the fit had a factor where these rows have numbers.")
    codes = factor.matched(levels).codes
    return np.where(codes < 0, np.nan, codes == np.arange(len(levels))[:, None])


def _columns(facts: dict[str, Any], x: list[Value]) -> Array:
    """Before they are centred and scaled. A level that was not fitted has no random effect."""
    if facts["levels"]:
        return _indicators(x[0], facts["levels"]).T
    columns, margins = [np.asarray(column(own)) for own in x], facts["margins"]
    parts = map(bases.evaluated, margins, [columns] if len(margins) == 1 else [[own] for own in columns])
    product: Array = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), a.shape[1] * b.shape[1]), parts)
    return product[:, 1:] if facts["drops_constant"] else product


def _learned(memory: Memory, x: list[Value], k: Value, bs: Value, by: Value, period: Value) -> dict[str, Any]:
    call, counts = memory.call, memory.shared.frequencies
    names, function = [part.text for word, part in zip(call.words, call.parts, strict=True) if not word], call.value
    count = 1 if function == "s" else len(x)
    kinds, sizes = _for_each(bs or _KINDS[function][0], count, "bs"), _for_each(k, count, "k")
    if not all(kind in _KINDS[function] for kind in kinds):
        raise MisuseError(f"The basis of {function}() is {listed(map(repr, _KINDS[function]), last='or')}, not {bs!r}.")
    if not x or not all(isinstance(own, np.ndarray | Factor) for own in x):
        raise MisuseError(f"{function}() takes columns, and its other arguments by name, as in {function}(x, k = 20).")
    if function == "s" and len(x) > 1 + (kinds == ["tp"]):
        raise MisuseError('s() takes one variable, or two with bs = "tp". For more, use te().')
    if period is not None and "cc" not in kinds:
        raise MisuseError('period is for a cycle, with bs = "cc".')
    by_levels = list(by.used_levels()) if isinstance(by, Factor) else []
    skips, is_centred = int(bool(by_levels[1:]) and by.is_ordered), by is None or bool(by_levels)
    label = f"{function}({','.join(names)})"
    suffix = "" if by is None else f":{call.parts[call.words.index('by')].text}"
    facts: dict[str, Any] = {"labels": [label + suffix + level for level in by_levels[skips:] or [""]], "levels": []}
    facts |= {"by_levels": by_levels, "skips": skips, "is_centred": False, "drops_constant": False, "margins": []}
    if kinds == ["re"]:
        if not isinstance(x[0], Factor):
            raise MisuseError(f'bs = "re" takes a factor. Write s(factor({names[0]}), bs = "re").')
        _require_few(len(levels := x[0].used_levels()) * len(facts["labels"]), len(x[0]))
        return facts | {"levels": list(levels), "penalties": np.ones((1, len(levels)))}
    if factors := [name for name, own in zip(names, x, strict=True) if isinstance(own, Factor)]:
        raise MisuseError(f'{factors[0]} is a factor, which has no curve. Add it by itself, or use by = or bs = "re".')
    columns = [np.asarray(own) for own in x]
    groups = [columns] if function == "s" else [[own] for own in columns]
    default = 5 if function != "s" else 10 if len(x) == 1 else 30
    points = [_distinct(own, period if kind == "cc" else None) for own, kind in zip(groups, kinds, strict=True)]
    sizes = [_size(own, default, kind, at) for own, kind, at in zip(sizes, kinds, points, strict=True)]
    _require_few(prod(sizes) * len(facts["labels"]), len(x[0]))
    roughness = []
    for own, kind, at, size in zip(groups, kinds, points, sizes, strict=True):
        basis = _basis(kind, at, size)
        margin, diagonal = bases.diagonalized(
            basis, np.average(bases.evaluated(basis.facts, own), 0, counts) if function == "ti" else None
        )
        facts["margins"].append(margin)
        roughness.append(diagonal)
    drops = is_centred and function != "ti"
    penalties = np.array([own.ravel()[int(drops) :] for own in np.meshgrid(*roughness, indexing="ij")])
    return facts | {"is_centred": drops, "drops_constant": drops, "penalties": penalties}


def _for_each(value: Value, count: int, argument: str) -> list[Value]:
    if isinstance(value, list) and len(value) != count:
        raise MisuseError(f"{argument} takes one value{f', or one for each of the {count} variables' * (count > 1)}.")
    return value if isinstance(value, list) else [value] * count


def _distinct(columns: list[Array], period: Value) -> Array:
    """In order, (points, variables). Those that differ by less than a billionth of the range are one."""
    if not all(np.ptp(own) for own in columns):
        raise DataError("a variable has the same value in every row, so it has no curve.")
    if columns[1:]:
        points = np.unique(np.column_stack(columns), axis=0)
        if np.linalg.matrix_rank((points - points.mean(axis=0)) / points.std(axis=0)) < 2:
            raise DataError("the two variables lie on one line, so they span no surface. Use one of them.")
        return points
    x = columns[0]
    if period is not None:
        if len(ends := constants(period, "period")) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
            raise MisuseError("period gives the two ends of the cycle, as in period = c(0, 12).")
        x = np.append(ends, ends[0] + (x - ends[0]) % (ends[1] - ends[0]))
    x = np.unique(x)
    return np.asarray(x[np.diff(x, prepend=-np.inf) > 1e-9 * np.ptp(x), None])


def _size(k: Value, default: int, kind: str, points: Array) -> int:
    least = 4 if kind in ("cc", "ps") or points.shape[1] > 1 else 3
    size = max(min(default, len(points)), least) if k is None else whole_number(k, "k", least, MAX_COLUMNS)
    if size > len(points):
        advice = f"Use k = {len(points)} or less." if len(points) >= least else "Use it as a number or a factor."
        raise DataError(f"there are only {len(points)} different values for {size} basis functions. {advice}")
    return size


def _require_few(columns: int, rows: int) -> None:
    if columns > MAX_COLUMNS or columns * rows > MAX_VALUES:
        raise DataError(
            f"there would be {columns:,} columns of {rows:,} rows. The limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_VALUES:,} values. Lower k, or merge levels."
        )


def _basis(kind: str, points: Array, k: int) -> bases.Basis:
    if kind == "tp":
        return bases.thin_plate(points, k)
    return bases.p_spline(points[:, 0], k) if kind == "ps" else bases.cubic(points[:, 0], k, kind == "cc")
