"""The envelope of a saved model: its version, its checksum, and numbers that JSON lacks."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from deviance import __version__
from deviance.data.files.writing import Output
from deviance.errors import DataError
from deviance.storage import migrations

Document: TypeAlias = dict[str, Any]

FORMAT = "deviance model"
# The entry at position k turns the model of version k + 1 into that of version k + 2. Every change of
# the format adds one, and a file of the new version to tests/files/saved.
MIGRATIONS: list[Callable[[Document], Document]] = [migrations.to_version_2]
VERSION = len(MIGRATIONS) + 1


def _is_model(path: Path) -> bool:
    with path.open("rb") as file:
        if not file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):  # and so spare a large table the parser
            return False
    try:
        return bool(json.loads(path.read_bytes()).get("format") == FORMAT)
    except (ValueError, RecursionError):
        return False


MODEL = Output("a saved model", _is_model)


def write(path: Path, model: Document, inputs: Sequence[str] = ()) -> None:
    plain = _plain(model)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"deviance {__version__}",
        "sha256": _checksum(plain),
        "model": plain,
    }
    with MODEL.replacing(path, inputs) as draft:
        draft.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", "utf-8")


def read(path: Path) -> Document:
    """The model in a file of any earlier version, in today's form."""
    try:
        document = json.loads(path.read_bytes())
    except OSError as fault:
        raise DataError(f"Cannot read {path}: {fault.strerror}.") from None
    except (ValueError, RecursionError) as fault:
        raise DataError(f"{path} is not a saved model, or is damaged: it is not valid JSON ({fault}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved model. Those are written by fit.save() or deviance fit --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{path} has format version {version}, from {document.get('written_by', 'a later release')}. This is "
            f"deviance {__version__}, which reads versions up to {VERSION}. Upgrade it."
        )
    if not isinstance(version, int) or version < 1 or document.get("sha256") != _checksum(document.get("model")):
        raise DataError(f"{path} is damaged, or was edited after it was saved. Use another copy, or fit again.")
    model: Document = json.loads(json.dumps(document["model"]), object_hook=_restored)
    for migrate in MIGRATIONS[version - 1 :]:
        model = migrate(model)
    return model


def _checksum(model: Any) -> str:
    """Of the content, so that it survives other spacing, line ends, order of keys, and 1 for 1.0."""
    content = json.loads(json.dumps(model), parse_int=float)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return {"$number": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _restored(entry: dict[str, Any]) -> Any:
    return float(entry["$number"]) if "$number" in entry else entry
