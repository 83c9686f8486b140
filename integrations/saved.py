"""What the readers of saved runs give."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationError

from ..harness.worker.blob import Blob

MAX_RECORD_BYTES = 64 << 20


class Unreadable(Exception):
    """A saved output is damaged or past a limit."""


def _as_text(value: object) -> object:
    """Data frames save whole numbers as 7.0 in a column that has gaps."""
    if isinstance(value, str):
        value.encode()  # Raises for half of a surrogate pair, which JSON allows and the store doesn't.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if type(value) is int else value


Id = Annotated[str, BeforeValidator(_as_text), Field(min_length=1, max_length=500)]
Generation = Annotated[int, Field(ge=-(2**62), le=2**62)]


@dataclass(frozen=True, kw_only=True)
class Saved:
    """One program of a saved run."""

    where: str
    id: str
    parent_id: str | None
    generation: int | None
    combined_score: float
    correct: bool
    created: float | None = None
    code: str | None = None
    file_name: str = "main.py"
    copied: bool = False
    """An engine's copy of a program for another island, which it never evaluated."""
    output: Callable[[], Blob | None] | None = None
    """Reads the saved output. Raises `Unreadable`."""


@dataclass(frozen=True)
class Damaged:
    where: str
    reason: str

    @classmethod
    def of(cls, where: str, error: Exception) -> "Damaged":
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            return cls(where, f"{field}: {first['msg']}" if field else first["msg"])
        return cls(where, error.strerror or str(error)) if isinstance(error, OSError) else cls(where, str(error))


@dataclass(frozen=True)
class SavedRun:
    path: Path
    origin: Literal["json", "saved"]
    length: int
    records: Iterable[Saved | Damaged]


def engine_run(path: Path, records: Iterable[Saved | Damaged]) -> SavedRun:
    """An engine's records, given oldest first. The children of a copy pass to its original."""
    kept = list(_without_copies(records))
    return SavedRun(path, "saved", len(kept), kept)


def _without_copies(records: Iterable[Saved | Damaged]) -> Iterator[Saved | Damaged]:
    first_with_code: dict[bytes, str] = {}
    originals: dict[str | None, str] = {}
    for record in records:
        if isinstance(record, Damaged):
            yield record
            continue
        digest = hashlib.sha256((record.code or "").encode(errors="replace")).digest()
        original = first_with_code.setdefault(digest, record.id)
        if record.copied and original != record.id:
            originals[record.id] = original
        else:
            yield replace(record, parent_id=originals.get(record.parent_id, record.parent_id))
