"""What kind of thing a response is, and the models that suit that kind."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from deviance.arrays import Array
from deviance.data.columns import Factor
from deviance.data.levels import parse_numbers
from deviance.data.table import Table
from deviance.diagnostics.alternatives import Arguments, for_amounts
from deviance.errors import DataError, FormulaError, counted
from deviance.families.support import COUNTS
from deviance.formula.evaluate import Scope
from deviance.formula.terms import Formula, read_formula
from deviance.formula.values import Matrix
from deviance.model.frame import Frame
from deviance.model.specification import Specification

MEASURED_FROM = 50  # whole numbers that are all this large are more often rounded measurements than counts
LONGEST_SCALE = 7
_TRIALS: list[Arguments] = [{"family": name} for name in ("binomial", "beta_binomial", "quasibinomial")]


@dataclass(frozen=True)
class Kind:
    """`models` are arguments of `glm`, simplest first. The likelihoods of `fallbacks` do not compare with theirs."""

    words: str
    models: list[Arguments]
    fallbacks: list[Arguments] = field(default_factory=list)
    hint: str = ""


def kind_of(specification: Specification, table: Table, is_unordered: bool = False) -> Kind:
    """`is_unordered` says that the levels of a categorical column are only listed, not ranked."""
    formula = read_formula(str(specification.formula), table.variable_names)
    if formula.response is None:
        raise FormulaError(f"The formula needs a response on the left, as in y {formula}.")
    frame = Frame(Scope(table, specification.functions or {}))
    name = frame.add(formula.response)
    frame.check_text(formula.response)
    y = frame.variables[name]
    if isinstance(y, Matrix):
        if y.kind == "Surv":
            return Kind(f"{name} holds times that may be censored.", [{"family": "weibull"}])
        return Kind(f"{name} counts successes and failures.", _TRIALS[:2], _TRIALS[2:])
    if isinstance(y, Factor):
        levels = y.used_levels()
        is_ranked = not is_unordered or bool((np.diff(parse_numbers(levels)) > 0).all())
        return _categories(name, levels, y.origin == "declared" and is_ranked)
    values = y[np.isfinite(y)]
    if not len(values) or not np.ptp(values):
        raise DataError(f"{name} has no two different values, so there is nothing to model.")
    has_offset = bool(formula.offsets) or specification.offset is not None or specification.exposure is not None
    return _numbers(name, values, formula, has_offset, specification.weights is not None)


def _categories(name: str, levels: tuple[str, ...], is_ordered: bool) -> Kind:
    if len(levels) <= 2:
        return Kind(f"{name} has two outcomes.", [{"family": "binomial"}])
    if is_ordered:
        return Kind(f"{name} has {len(levels)} ordered categories.", [{"family": "ordinal"}, {"family": "multinomial"}])
    hint = f'If they have an order, write factor({name}, levels = c(...)) to try family="ordinal".'
    return Kind(f"{name} has {len(levels)} categories without an order.", [{"family": "multinomial"}], hint=hint)


def _numbers(name: str, y: Array, formula: Formula, has_offset: bool, is_weighted: bool) -> Kind:
    low, high, zeros = y.min(), y.max(), float(np.mean(y == 0))
    if ((y == low) | (y == high)).all() and (high - low == 1 or len(y) > 10) and not (has_offset and high > 1):
        recoded = {} if (low, high) == (0, 1) else {"formula": f"factor({name}) ~ {formula.right_side}"}
        return Kind(f"{name} holds only {low:g} and {high:g}.", [recoded | {"family": "binomial"}])
    if low >= 0 and high <= 1 and (low == 0 or high == 1 or is_weighted):
        hint = "" if is_weighted else "If they are successes over trials, give the trials in weights=."
        return Kind(f"{name} holds proportions.", _TRIALS[:2] * is_weighted, _TRIALS[2:], hint)
    is_whole = bool(COUNTS.allows(y).all())
    if is_whole and (low < MEASURED_FROM or has_offset):
        return _counts(name, y, formula, has_offset)

    models = [model | {"link": "log"} if has_offset and low >= 0 else model for model in for_amounts(y)]
    hint = 'They are whole; if they are counts, use family="negative_binomial".' * is_whole
    if low == 0:
        return Kind(f"{name} holds amounts, {zeros:.0%} of them exactly zero.", models[:1], models[1:])
    if low < 0:
        return Kind(f"{name} holds numbers, some of them negative.", models)
    skewness = np.mean((y - y.mean()) ** 3) / y.std() ** 3
    what = "proportions between 0 and 1" if high < 1 else f"positive amounts, with a skewness of {skewness:.1f}"
    return Kind(f"{name} holds {what}.", models, hint=hint)


def _counts(name: str, y: Array, formula: Formula, has_offset: bool) -> Kind:
    families, zeros = ["poisson", "negative_binomial"], int(np.count_nonzero(y == 0))
    models: list[Arguments] = [{"family": family} for family in (*families, "negative_binomial_1")]
    words = f"{name} holds counts from {y.min():,.0f} to {y.max():,.0f}, with {counted(zeros, 'zero')}."
    if zeros:
        parts = ({"zero_inflation": "~ 1"}, {"hurdle": f"~ {replace(formula, offsets=()).right_side}"})
        models += [{"family": family} | part for part in parts for family in families]
    elif y.min() == 1:
        models += [{"family": f"truncated_{family}"} for family in families]
        if y.max() <= LONGEST_SCALE and not has_offset:
            models.append({"family": "ordinal"})
            words = f"{name} holds whole numbers from 1 to {y.max():.0f}, which may be counts or ratings."
    return Kind(words, models, [{"family": "quasipoisson"}])
