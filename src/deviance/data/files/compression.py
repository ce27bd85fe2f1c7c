"""Text files that are compressed, as the extensions of their names say."""

from __future__ import annotations

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import pyarrow as pa

from deviance.errors import DataError, listed

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
EXTENSIONS = (*_ARROW_CODECS, ".xz", ".zip")
FAULTS = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_USUAL_RATIO = 4


def split_compression(path: str) -> tuple[str, str]:
    """("d.csv", ".gz") for d.csv.GZ, and ("d.csv", "") for d.csv."""
    stem, extension = os.path.splitext(path)
    return (stem, extension.lower()) if extension.lower() in EXTENSIONS else (path, "")


def text_bytes(paths: list[str]) -> int:
    """Roughly, without reading them. A pipe counts for nothing."""
    files = filter(os.path.isfile, paths)
    return sum(os.path.getsize(path) * (_USUAL_RATIO if split_compression(path)[1] else 1) for path in files)


@contextmanager
def opened(path: str, mode: Literal["r", "w"]) -> Iterator[Any]:
    """A binary stream of the file's text."""
    stem, extension = split_compression(path)
    if extension == ".zip":
        with zipfile.ZipFile(path, mode, zipfile.ZIP_DEFLATED) as archive:
            member = _only_member(archive, path) if mode == "r" else os.path.basename(stem)
            with archive.open(member, mode, force_zip64=True) as stream:
                yield stream
    elif extension == ".xz":
        with lzma.open(path, mode) as stream:
            yield stream
    else:
        with (pa.input_stream if mode == "r" else pa.output_stream)(path, _ARROW_CODECS.get(extension)) as stream:
            yield stream


def _only_member(archive: zipfile.ZipFile, path: str) -> str:
    names = [name for name in archive.namelist() if os.path.basename(name)[:1] not in "."]  # no folder, nothing hidden
    if len(names) != 1:
        raise DataError(f"{path} holds {listed(names) or 'no file'}, and not just one table. Unpack it first.")
    return names[0]
