"""The reader of JSON Lines: a record a line, with its output."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, field_validator

from ..harness.errors import UsageError
from ..harness.worker.blob import Blob
from ..harness.worker.codec import MAX_DEPTH, CodecError
from .saved import MAX_RECORD_BYTES, Damaged, Generation, Id, Saved, SavedRun, Unreadable


class _Record(BaseModel):
    id: Id
    combined_score: FiniteFloat
    correct: bool
    program_output: Any
    generation: Generation | None = None
    parent_id: Id | None = None

    @field_validator("generation", "parent_id", mode="before")
    @classmethod
    def _blank_is_none(cls, value: object) -> object:
        """Tables fill their gaps with an empty string or with NaN, which is not equal to itself."""
        return None if value == "" or value != value else value


def read_jsonl(path: Path) -> SavedRun:
    length = sum(1 for _ in _lines(path))
    return SavedRun(path, "json", length, (_parsed(f"{path.name}:{number}", line) for number, line in _lines(path)))


def _lines(path: Path) -> Iterator[tuple[int, str | None]]:
    """The lines that are not blank, with their numbers. None stands for one that is past the limit."""
    try:
        # Bytes that are not UTF-8 become surrogates, and so spoil one record and not the file.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            read = functools.partial(file.readline, MAX_RECORD_BYTES + 1)
            for number, line in enumerate(iter(read, ""), 1):
                if number == 1 and "\0" in line[:100]:
                    raise UsageError(f"{path} is not UTF-8 text. Give JSON Lines saved as UTF-8, or a run's folder.")
                if len(line) > MAX_RECORD_BYTES:
                    while line and not line.endswith("\n"):
                        line = read()
                    yield number, None
                elif not line.isspace():
                    # Files that were joined keep the mark that each began with.
                    yield number, line.removeprefix("\ufeff")
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Check the path.") from error


def _parsed(where: str, line: str | None) -> Saved | Damaged:
    if line is None:
        return Damaged(where, f"longer than the limit of {MAX_RECORD_BYTES:,} characters")
    try:
        value = json.loads(line.encode())
        if not isinstance(value, dict):
            return Damaged(where, "not a JSON object")
        record = _Record.model_validate(value)
    except UnicodeError:
        return Damaged(where, "not UTF-8 text")
    except json.JSONDecodeError as error:
        return Damaged(where, f"not JSON: {error.msg}, column {error.pos + 1}")
    except RecursionError:
        return Damaged(where, f"nested deeper than the limit of {MAX_DEPTH} levels")
    except ValueError as error:
        return Damaged.of(where, error)
    return Saved(
        where=where,
        id=record.id,
        parent_id=record.parent_id,
        generation=record.generation,
        combined_score=record.combined_score,
        correct=record.correct,
        output=None if record.program_output is None else functools.partial(_encoded, record.program_output),
    )


def _encoded(output: object) -> Blob:
    try:
        return Blob.of(output)
    except CodecError as error:
        raise Unreadable(str(error)) from None
