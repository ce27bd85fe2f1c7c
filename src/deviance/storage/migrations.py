"""Each function turns a saved model of one format version into the next."""

from __future__ import annotations

from typing import Any


def to_version_2(model: dict[str, Any]) -> dict[str, Any]:
    """Version 1 does not say what its columns held, so new rows are taken as they come, as they were then."""
    return {**model, "columns": [], "family": {**model["family"], "values": None}}
