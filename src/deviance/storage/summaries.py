"""The typical values of a model's columns, from which a saved model gives means, contrasts and slopes."""

from __future__ import annotations

from typing import Any

import numpy as np

from deviance.data.columns import Factor, TypedNumbers, kind_of
from deviance.data.meaning import Meaning
from deviance.inference.effects.variables import Summaries, Summary, Values
from deviance.storage.document import Document


def summaries_entry(summaries: Summaries) -> Document:
    columns = [
        {"name": name, "role": own.role, "kind": own.meaning.kind, "sd": own.sd, "groups": _values_entry(own.groups)}
        | {"typical": None if own.role == "factor" else _values_entry(own.typical)}
        for name, own in summaries.columns.items()
    ]
    return {"columns": columns, "offsets": [[text, *map(float, pair)] for text, pair in summaries.offsets.items()]}


def _values_entry(values: Values | None) -> Document | None:
    if values is None or isinstance(values.column, Factor):
        return values and {"labels": values.labels}
    return {"labels": values.labels, "numbers": values.column.tolist(), "kind": kind_of(values.column)}


def summaries_from(entry: Document, meanings: dict[str, Meaning]) -> Summaries:
    columns = {}
    for own in entry["columns"]:
        meaning = meanings.get(name := own["name"]) or Meaning(own["kind"])
        groups, typical = (own[key] and _values_from(own[key], meaning) for key in ("groups", "typical"))
        columns[name] = Summary(own["role"], meaning, groups if own["role"] == "factor" else typical, groups, own["sd"])
    return Summaries(columns, {text: (mean, exposure) for text, mean, exposure in entry["offsets"]})


def _values_from(entry: Document, meaning: Meaning) -> Values:
    labels: list[Any] = entry["labels"]
    if "numbers" not in entry:
        return Values(meaning.conformed(Factor(np.arange(len(labels)), tuple(labels)), ""), labels)
    exact = np.array(labels, dtype=object) if all(isinstance(label, int) for label in labels) else None
    return Values(TypedNumbers.of(np.array(entry["numbers"], dtype=float), entry["kind"], exact), labels)
