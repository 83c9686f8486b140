"""The reader of a ShinkaEvolve results folder."""

import functools
import hashlib
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, Json, ValidationError, model_validator

from ..harness.errors import UsageError
from ..harness.files import read_text
from ..harness.worker.blob import Blob
from ..harness.worker.codec import MAX_BYTES
from ..harness.worker.outputs import saved_arrays
from .saved import MAX_RECORD_BYTES, Damaged, Generation, Id, Saved, SavedRun, Unreadable, engine_run

DATABASES = ("programs.sqlite", "evolution_db.sqlite")

# The other languages that it knows are their own suffix.
_SUFFIXES = {"python": "py", "cuda": "cu", "rust": "rs", "julia": "jl", "markdown": "md", "fortran": "f90"}
_SUFFIXES["wolfram"] = "wl"
_COPY_MARKS = ("_is_island_copy", "_spawned_island")


class _Verdict(BaseModel):
    combined_score: FiniteFloat
    correct: bool

    @model_validator(mode="before")
    @classmethod
    def _failed_scores_zero(cls, values: dict[str, object]) -> dict[str, object]:
        """ShinkaEvolve counts a failed evaluation that gave no score as 0."""
        failed = not values.get("correct") and values.get("combined_score") is None
        return values | {"combined_score": 0.0} if failed else values


class _Program(_Verdict):
    id: Id
    code: str
    language: str
    parent_id: Id | None
    generation: Generation
    timestamp: FiniteFloat
    metadata: Json[dict[str, object]] | None


class _Results(BaseModel):
    metrics: Json[dict[str, object]]
    correct: Json[dict[str, object]]


def is_shinka_run(folder: Path) -> bool:
    return any((folder / name).is_file() for name in DATABASES) or bool(_generations(folder))


def read_shinka(folder: Path) -> SavedRun:
    """The programs in its database or, where only the generations' folders were kept, in those."""
    database = next((folder / name for name in DATABASES if (folder / name).is_file()), None)
    return engine_run(folder, _from_database(database) if database else _from_folders(folder))


def _from_database(database: Path) -> Iterator[Saved | Damaged]:
    columns = ", ".join(_Program.model_fields)
    # Even a read-only connection leaves files beside a database in WAL mode, so a copy is opened.
    with tempfile.TemporaryDirectory(prefix="auxeval-import-") as scratch:
        try:
            for file in (database, database.with_name(f"{database.name}-wal")):
                if file.exists():
                    shutil.copyfile(file, Path(scratch, file.name))
            with closing(sqlite3.connect(Path(scratch, database.name))) as connection:
                connection.row_factory = sqlite3.Row
                connection.text_factory = functools.partial(bytes.decode, errors="replace")
                for row in connection.execute(f"SELECT {columns} FROM programs ORDER BY generation, rowid"):
                    yield _from_row(database, row)
        except (sqlite3.DatabaseError, OSError) as error:
            raise UsageError(
                f"Can't read ShinkaEvolve's database {database}: {error}. Import a copy of the folder without that"
                " file, and the gen_N folders are read in its place, with no parents."
            ) from error


def _from_row(database: Path, row: sqlite3.Row) -> Saved | Damaged:
    where = f"{database.name}, program {row['id']}"
    try:
        program = _Program.model_validate(dict(row))
    except ValidationError as error:
        return Damaged.of(where, error)
    suffix = _SUFFIXES.get(program.language, re.sub(r"\W", "", program.language)[:10])
    return Saved(
        where=where,
        id=program.id,
        parent_id=program.parent_id,
        generation=program.generation,
        combined_score=program.combined_score,
        correct=program.correct,
        created=program.timestamp,
        code=program.code,
        file_name=f"main.{suffix}",
        copied=any(mark in (program.metadata or {}) for mark in _COPY_MARKS),
        output=functools.partial(_output, database.parent / f"gen_{program.generation}" / "results"),
    )


def _from_folders(folder: Path) -> Iterator[Saved | Damaged]:
    for generation, place in _generations(folder):
        try:
            program = min(place.glob("main.*"), default=place / "main.py")
            code = read_text(program, "program", MAX_RECORD_BYTES)
            texts = {
                name: read_text(place / "results" / f"{name}.json", "result", MAX_RECORD_BYTES)
                for name in _Results.model_fields
            }
            results = _Results.model_validate(texts)
            verdict = _Verdict.model_validate(results.metrics | {"correct": results.correct.get("correct")})
        except (UsageError, ValidationError) as error:
            yield Damaged.of(place.name, error)
            continue
        digest = hashlib.sha256((code + texts["metrics"]).encode()).hexdigest()[:8]
        yield Saved(
            where=place.name,
            id=f"{place.name}-{digest}",
            parent_id=None,
            generation=generation,
            combined_score=verdict.combined_score,
            correct=verdict.correct,
            code=code,
            file_name=program.name,
            output=functools.partial(_output, place / "results"),
        )


def _generations(folder: Path) -> list[tuple[int, Path]]:
    places = ((re.fullmatch(r"gen_(\d{1,9})", place.name), place) for place in folder.glob("gen_*"))
    return sorted((int(match[1]), place) for match, place in places if match)


def _output(results: Path) -> Blob | None:
    """The named arrays that the evaluator saved, as a live run reads them: pickled objects are left out."""
    try:
        sizes = [_unpacked_size(file) for file in results.glob("*.npz")]
        if sum(sizes) > MAX_BYTES:
            raise Unreadable(f"its .npz files hold more than the limit of {MAX_BYTES >> 20:,} MiB")
        arrays = saved_arrays(str(results)) if sizes else None
        return None if arrays is None else Blob.of(arrays)
    except (OSError, ValueError, EOFError, MemoryError, AttributeError, zipfile.BadZipFile, zlib.error) as error:
        raise Unreadable(f"an .npz file in {results} is damaged: {error}") from error


def _unpacked_size(file: Path) -> int:
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())
