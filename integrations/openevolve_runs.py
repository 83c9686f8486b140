"""The reader of an OpenEvolve output folder."""

import json
import math
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from ..harness.errors import UsageError
from ..harness.files import read_text
from ..harness.worker.cascade import verdict_of
from ..harness.worker.verdict import ContractError, number
from .saved import MAX_RECORD_BYTES, Damaged, Generation, Id, Saved, SavedRun, engine_run


class _Program(BaseModel):
    id: Id
    code: str
    parent_id: Id | None = None
    generation: Generation = 0
    timestamp: FiniteFloat | None = None
    metrics: dict[str, object]
    metadata: dict[str, object] = {}


def is_openevolve_run(folder: Path) -> bool:
    return (folder / "checkpoints").is_dir() or (folder / "programs").is_dir() or any(folder.glob("checkpoint_*"))


def read_openevolve(folder: Path) -> SavedRun:
    """A checkpoint holds only the population of its time, and resumed runs nest, so all are merged by id."""
    copies: defaultdict[str, list[Path]] = defaultdict(list)
    for file in sorted(folder.glob("**/programs/*.json")):
        copies[file.stem].append(file)
    suffix = next((file.suffix for file in folder.glob("**/best_program.*")), ".py")
    damaged: list[Damaged] = []
    programs: list[Saved] = []
    for files in copies.values():
        for file in files:
            where = str(file.relative_to(folder))
            try:
                programs.append(_read(file, where, suffix))
                break
            except (UsageError, ContractError, ValueError, OverflowError, RecursionError) as error:
                damaged.append(Damaged.of(where, error))
    programs.sort(key=lambda program: (program.created or 0, program.generation or 0))
    return engine_run(folder, [*damaged, *programs])


def _read(file: Path, where: str, suffix: str) -> Saved:
    program = _Program.model_validate(json.loads(read_text(file, "record", MAX_RECORD_BYTES)))
    verdict = verdict_of((program.metrics, {}))
    if not math.isfinite(score := number(verdict.score, "combined_score")):
        raise ValueError(f"its score is {score}")
    return Saved(
        where=where,
        id=program.id,
        parent_id=program.parent_id,
        generation=program.generation,
        combined_score=score,
        correct=verdict.correct,
        created=program.timestamp,
        code=program.code,
        file_name=f"program{suffix}",
        copied=bool(program.metadata.get("migrant")),
    )
