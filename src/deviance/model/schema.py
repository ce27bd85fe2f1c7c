"""A model's parameters: their names and positions. None of this depends on the values in the rows."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import pandas as pd
from propcache.api import cached_property

from deviance.arrays import Mask
from deviance.errors import without_controls
from deviance.families.base import Predictor
from deviance.formula.coding import CodedTerm, Coding, Shape

_REMEMBERED_WIDTH = 1000


class Schema:
    """`codings` has one entry for each predictor: None where that is a single constant.

    Nothing is built before it is asked for, so a model that is far too large can be measured and refused.
    """

    def __init__(self, predictors: tuple[Predictor, ...], codings: tuple[Coding | None, ...]) -> None:
        self.predictors, self.codings = predictors, codings
        self.distinct = list(dict.fromkeys(filter(None, codings)))  # several predictors may follow one formula
        self.widest = max(self.distinct, key=lambda coding: coding.width)
        self.design_width = sum(coding.width for coding in self.distinct)
        self.computed_columns = sum(term.computed_columns for coding in self.distinct for term in coding.terms)
        self.most_cells = max((term.cells for term in self.widest.terms), default=0)
        self.size = 0
        self.slices: list[slice] = []
        for coding in codings:
            self.slices.append(slice(self.size, self.size + (coding.width if coding else 1)))
            self.size = self.slices[-1].stop

    @staticmethod
    def of(predictors: tuple[Predictor, ...], codings: tuple[Coding | None, ...]) -> Schema:
        is_light = all(coding is None or coding.width <= _REMEMBERED_WIDTH for coding in codings)
        return _remembered(predictors, codings) if is_light else Schema(predictors, codings)

    @cached_property
    def names(self) -> list[str]:
        """Of all parameters, those of the family included."""
        return [
            without_controls(name)
            for predictor, coding in zip(self.predictors, self.codings, strict=True)
            for name in ([predictor.name] if coding is None else [predictor.prefix + name for name in coding.names])
        ]

    @cached_property
    def repeated_name(self) -> str | None:
        names = pd.Index(self.names, dtype=object)
        return None if names.is_unique else str(names[names.duplicated()][0])

    @cached_property
    def family_parameters(self) -> list[tuple[int, Predictor]]:
        """Those that are reported on their own scale and not among the coefficients, with their positions."""
        places = zip(self.predictors, self.codings, self.slices, strict=True)
        return [(at.start, predictor) for predictor, coding, at in places if coding is None and predictor.spread]

    @cached_property
    def smooth_terms(self) -> list[tuple[int, Coding, CodedTerm]]:
        """Each with the number of its predictor."""
        return [(k, c, term) for k, c in enumerate(self.codings) if c for term in c.terms if term.shapes[0].is_smooth]

    @cached_property
    def is_smooth(self) -> Mask:
        mask = np.zeros(self.size, dtype=bool)
        for k, _, term in self.smooth_terms:
            mask[self.slices[k]][term.start : term.stop] = True
        return mask

    @cached_property
    def is_coefficient(self) -> Mask:
        """Those that are reported one by one."""
        mask = ~self.is_smooth
        mask[[at for at, _ in self.family_parameters]] = False
        mask.flags.writeable = False  # fits share it
        return mask

    @cached_property
    def coefficient_positions(self) -> dict[str, int]:
        return {self.names[at]: at for at in np.flatnonzero(self.is_coefficient).tolist()}

    @cached_property
    def coefficient_names(self) -> pd.Index:
        return pd.Index(self.names, dtype=object)[self.is_coefficient]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """By the text of each variable."""
        terms = (term for coding in self.distinct for term in coding.terms)
        return {name: shape for term in terms for name, shape in zip(term.variables, term.shapes, strict=True)}

    @cached_property
    def cautions(self) -> list[str]:
        return list(dict.fromkeys(caution for coding in self.distinct for caution in coding.formula.cautions))


_remembered = lru_cache(maxsize=64)(Schema)
