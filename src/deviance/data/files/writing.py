"""A file appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deviance.errors import DataError


def require_apart(inputs: list[str], *outputs: str | None) -> None:
    """Before any work is done: an output must have a folder, and must not take the place of another file in use."""
    taken = set(map(os.path.realpath, inputs))
    for output in (output for output in outputs if output and output != "-"):
        if (target := os.path.realpath(os.path.expanduser(output))) in taken:
            raise DataError(f"Writing {output} would replace a file that is in use. Choose another name.")
        if os.path.isfile(os.path.dirname(target)) or not os.path.exists(os.path.dirname(target)):
            raise DataError(f"Cannot write {output}: there is no folder {os.path.dirname(output)}.")
        taken.add(target)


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
