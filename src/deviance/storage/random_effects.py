"""The estimates that go with random effects: sums by level, and never by row."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.design.random.pattern import Pattern
from deviance.estimation.mixed.effects import RandomEffects, Variation
from deviance.storage.document import Document
from deviance.storage.matrices import matrix_entry, matrix_from


def random_entry(random: RandomEffects) -> Document:
    return {
        "shapes": random.pattern.shapes,
        "cells": [{"groupings": pair, "keys": keys} for pair, keys in random.pattern.keys.items()],
        "roots": [list(map(matrix_entry, roots)) for roots in random.roots],
        "modes": random.modes,
        "information": [{"groupings": pair, **matrix_entry(own)} for pair, own in random.information.items()],
        "errors": matrix_entry(random.errors),
        "dispersion": random.dispersion,
        "reml": random.is_restricted,
        "points": random.points,
        "quadrature_error": random.quadrature_error,
    }


def random_from(entry: Document) -> RandomEffects:
    keys: Any = {tuple(own["groupings"]): np.array(own["keys"], dtype=np.intp) for own in entry["cells"]}
    information: Any = {tuple(own["groupings"]): matrix_from(own) for own in entry["information"]}
    return RandomEffects(
        Pattern([(q, levels) for q, levels in entry["shapes"]], keys),
        [list(map(matrix_from, roots)) for roots in entry["roots"]],
        np.array(entry["modes"], dtype=float),
        information,
        matrix_from(entry["errors"]),
        entry["dispersion"],
        entry["reml"],
        entry["points"],
        entry["quadrature_error"],
    )


def variation_entry(variation: Variation) -> Document:
    return {name: matrix_entry(values) for name, values in vars(variation).items() if values is not None}


def variation_from(entry: Document) -> Variation:
    return Variation(**{name: matrix_from(values) for name, values in entry.items()})
