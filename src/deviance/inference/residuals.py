"""Residuals of each kind."""

from __future__ import annotations

import numpy as np

from deviance.arrays import Array
from deviance.engine.rows import Block
from deviance.errors import require_choice
from deviance.families.stages import Eta
from deviance.inference.fitted import Fitted


def residuals(fitted: Fitted, kind: str) -> Array:
    family = fitted.family

    def signed_root_deviance(block: Block, eta: Eta) -> Array:
        size = np.sqrt(family.deviance(block.response, eta))
        return np.asarray(size if family.levels else size * np.sign(family.response_residuals(block.response, eta)))

    kinds = {
        "deviance": signed_root_deviance,
        "pearson": lambda block, eta: family.pearson_residuals(block.response, eta),
        "response": lambda block, eta: family.response_residuals(block.response, eta),
    }
    require_choice("kind", kind, kinds)
    return fitted.solution.collect(kinds[kind])
