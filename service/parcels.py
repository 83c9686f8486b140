"""Files that pass between machines."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..harness.errors import UsageError
from ..harness.files import write_atomic

MAX_BYTES = 512 << 20
"""For a task's files, a program, or the files that one evaluation saves. Dask holds each in memory on its way."""


@dataclass(frozen=True)
class Parcel:
    name: str
    """A relative path."""
    data: bytes
    executable: bool = False


def check_size(size: int, what: str, cure: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(f"{what} hold {size:,} bytes, and at most {MAX_BYTES:,} can travel through Dask. {cure}")


def pack(paths: Sequence[Path], base: Path, what: str, cure: str) -> list[Parcel]:
    """`what` names the files in errors, and `cure` says what to do if they are too large."""
    try:
        check_size(sum(path.stat().st_size for path in paths), what, cure)
        return [Parcel(str(path.relative_to(base)), path.read_bytes(), os.access(path, os.X_OK)) for path in paths]
    except OSError as error:
        raise UsageError(f"Can't read {error.filename}: {error.strerror}. Check its permissions.") from error


def unpack(parcels: Iterable[Parcel], folder: Path) -> None:
    """Write each file whole, and none through a link that leaves the folder."""
    folder = folder.resolve()
    try:
        for parcel in parcels:
            path = folder / parcel.name
            if path.parent.resolve().is_relative_to(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomic(path, parcel.data)
                if parcel.executable:
                    path.chmod(0o755)
    except OSError as error:
        raise UsageError(f"Can't write in {folder}: {error.strerror}. Check its space and permissions.") from error
