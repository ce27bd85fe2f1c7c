"""What each column held in the fit."""

from __future__ import annotations

from collections.abc import Iterator

from deviance.data.levels import spelt_value
from deviance.data.meaning import Meaning
from deviance.model.model import Model
from deviance.storage.document import Document


def column_entries(model: Model) -> list[Document]:
    """Only levels that the model names anyway are kept: `id == "007"` must not store every other ID."""
    named = {spelt_value(text) or text for text in _named(model)}
    return [
        {"name": name, "kind": meaning.kind, "levels": [x for x in meaning.levels if (spelt_value(x) or x) in named]}
        for name, meaning in model.meanings.items()
        if name in model.columns
    ]


def _named(model: Model) -> Iterator[str]:
    for node in model.nodes:
        yield from (part.value for part in node.walk() if part.kind in ("string", "number"))
    for groups in model.groups:
        yield from (level for labels in groups.labels for level in labels)
    for shape in (model.shapes | model.slope_shapes).values():
        for level in shape.labels or ():
            yield from (level, *level.split("."))  # as interaction() joins them
    for facts in model.learned.values():
        yield from (fact for fact in (facts if isinstance(facts, list) else [facts]) if isinstance(fact, str))


def meanings_from(entries: list[Document]) -> dict[str, Meaning]:
    return {entry["name"]: Meaning(entry["kind"], tuple(entry["levels"])) for entry in entries}
