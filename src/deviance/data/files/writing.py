"""A file appears whole or not at all. It replaces only a file of its own kind, and never an input."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from deviance.data.files.source import STANDARD_INPUT
from deviance.errors import DataError

STANDARD_OUTPUT = "-"


@dataclass(frozen=True)
class Output:
    """A kind of file that this package writes. `is_one` tells whether an existing file is of that kind."""

    noun: str
    is_one: Callable[[Path], bool]

    def require_free(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> None:
        """Refuse a name before any work is done."""
        target = Path(path).expanduser()
        with _blaming(path):
            require_no_input(os.fspath(path), inputs)
            if not target.resolve().parent.is_dir():
                raise DataError(f"Cannot write {path}: there is no folder {target.parent}.")
            if target.is_dir():
                raise DataError(f"Cannot write {path}: it is a folder.")
            if target.is_file() and target.stat().st_size and not self.is_one(target):
                raise DataError(
                    f"Writing {path} would replace a file that is not {self.noun}. Choose another name, or delete it."
                )
            if target.is_file() and not os.access(target, os.W_OK):
                raise DataError(f"Cannot write {path}: it is read-only.")

    @contextmanager
    def replacing(self, path: str | os.PathLike[str], inputs: Sequence[str] = ()) -> Iterator[Path]:
        """Gives a draft to write, which takes the place of `path` if the block ends without an error."""
        self.require_free(path, inputs)
        target = Path(path).expanduser()
        with _blaming(path):
            if target.exists() and not target.is_file():  # a device or a pipe
                yield target
                return
            name, target = target.name, target.resolve()
            with tempfile.TemporaryDirectory(prefix=".deviance-", dir=target.parent) as folder:
                yield (draft := Path(folder, name))
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)


def require_no_input(path: str, inputs: Sequence[str]) -> None:
    """By the files themselves, so that links and the shell's redirections do not hide them."""
    if (target := _identity(path, sys.stdout)) and any(_identity(other, sys.stdin) == target for other in inputs):
        shown = "standard output" if path == STANDARD_OUTPUT else path
        raise DataError(f"Writing {shown} would replace a file that is being read. Choose another name.")


def _identity(path: str, stream: object) -> tuple[int, int] | None:
    """Of a regular file. "-" stands for the `stream`."""
    with suppress(OSError, ValueError, AttributeError):
        place = stream.fileno() if path == STANDARD_INPUT else os.path.expanduser(path)  # type: ignore[attr-defined]
        if os.path.isfile(place):
            return (status := os.stat(place)).st_dev, status.st_ino
    return None


@contextmanager
def _blaming(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        raise DataError(f"Cannot write {path}: {os.strerror(fault.errno) if fault.errno else fault}.") from None
