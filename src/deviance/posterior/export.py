"""A posterior in the form that ArviZ reads."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.bayesian.loo import log_likelihoods
from deviance.bayesian.sampling import MAX_VALUES, Sampled
from deviance.errors import DataError, DevianceError


def as_data_tree(sampled: Sampled, log_likelihood: bool) -> Any:
    try:
        from arviz_base import from_dict
    except ImportError:
        raise DevianceError('to_arviz() needs ArviZ. Install it with: pip install "deviance[arviz]"') from None
    shape, response = sampled.chains.shape[:2], _variable(sampled.model.response, ())
    draws: dict[str, Any] = {}
    for parameter, values in zip(sampled.parameters, sampled.values.T, strict=True):
        draws[_variable(parameter.name, draws)] = values.reshape(shape).copy()
    # ArviZ knows no frequencies, so each row is given as often as it occurred.
    counts = sampled.rows.collect(lambda block: block.counts).astype(int)
    groups = {"posterior": draws}
    if counts.sum() * (len(sampled.points) if log_likelihood else 1) > MAX_VALUES:
        advice = " Pass log_likelihood=False." * log_likelihood
        raise DataError(f"{counts.sum():,} observations would take over {MAX_VALUES:,} values.{advice}")
    groups["observed_data"] = {response: sampled.rows.collect(lambda block: block.response.y).repeat(counts)}
    if log_likelihood:
        pointwise = np.hstack(list(log_likelihoods(sampled))).repeat(counts, axis=1)
        groups["log_likelihood"] = {response: pointwise.reshape(*shape, -1)}
    return from_dict(groups, attrs={"/": {"inference_library": "deviance"}})


def _variable(name: str, taken: Any) -> str:
    """xarray reads a slash as a path, and has its own `chain` and `draw`."""
    name = name.replace("/", "÷")
    while name in ("chain", "draw") or name in taken:
        name += "_"
    return name
