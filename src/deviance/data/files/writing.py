"""A file appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deviance.errors import DataError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` if the block ends without an error."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # such as /dev/stdout
            yield target
            return
        target = target.resolve()
        with tempfile.TemporaryDirectory(prefix=".deviance-", dir=target.parent) as folder:
            yield (draft := Path(folder, target.name))
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as fault:
        raise DataError(f"Cannot write {path}: {fault.strerror or fault}.") from None
