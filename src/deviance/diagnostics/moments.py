"""Tests that some function of a row averages zero, as it does under the fitted model."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from deviance.arrays import Array
from deviance.diagnostics.evidence import Evidence
from deviance.errors import NotDefinedError
from deviance.estimation.rows import Block
from deviance.families.response import Response
from deviance.families.stages import Eta
from deviance.variance.leverage import row_scores


def moment_pvalue(
    evidence: Evidence, moment: Callable[[Response, Eta], Array], shift: float = 0.0, lattice: float = 0.0
) -> float:
    """Two-sided, for the sum of the moment over the rows, plus `shift`. A `lattice` is the step of a count.

    Estimation removes the part of the moment that the scores explain. The variance and skewness of the rest
    come from responses simulated under the fit, and a gamma distribution with them gives the long tail.
    """

    def parts(block: Block, eta: Eta) -> tuple[Array, Array]:
        scores = [s * (not evidence.is_at_limit(k)) for k, s in enumerate(row_scores(evidence.family, block, eta))]
        return np.nan_to_num(moment(block.response, eta)), np.nan_to_num(np.column_stack(scores))

    values, scores = parts(evidence.block, evidence.eta)
    try:
        simulated, explaining = parts(*evidence.replica)
    except NotDefinedError:  # a family of the user's own may have no distribution
        simulated, explaining = values, scores
    slopes = np.linalg.lstsq(explaining, simulated, rcond=1e-8)[0]
    rest = simulated - explaining @ slopes
    rest -= rest.mean()
    total = evidence.counts @ (values - scores @ slopes) + shift
    variance = evidence.nobs * np.mean(rest**2) + lattice**2 / 12
    z = max(abs(total) - lattice / 2, 0) / np.sqrt(variance)
    skewness = np.sign(total) * evidence.nobs * np.mean(rest**3) / variance**1.5
    tail = special.ndtr(-z)
    if skewness > 1e-3:
        shape = 4 / min(skewness, 4) ** 2
        tail = max(tail, special.gammaincc(shape, shape + z * np.sqrt(shape)))
    return float(np.nan_to_num(min(2 * tail, 1), nan=1.0))
