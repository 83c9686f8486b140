"""Evaluations, with the metric values that modules gave for them."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..harness.worker.blob import Blob
from .database import Database
from .outputs import OutputLost, Outputs, OutputsFull

Origin = Literal["live", "json", "saved", "rerun", "unrecovered"]
"""Evaluated here; imported from JSON Lines; from an engine's files; run again, with or without an output."""

_BEST_FIRST = "correct DESC, combined_score DESC, number"


@dataclass(frozen=True, kw_only=True)
class StoredEvaluation:
    task: str
    id: str
    run: str = ""
    revision: str = ""
    program_hash: str | None = None
    generation: int | None = None
    parent_id: str | None = None
    combined_score: float
    correct: bool
    penalised: bool = False
    failure: str | None = None
    seconds: float = 0.0
    created: float = field(default_factory=time.time)
    output: str | None = None
    origin: Origin = "live"
    number: int = 0
    """Its place in the store, which sets it."""


@dataclass(frozen=True)
class Measurement:
    """What one module gave for one output."""

    module: str
    metrics: dict[str, float]
    errors: dict[str, str]


@dataclass(frozen=True)
class Row:
    evaluation: StoredEvaluation
    measurement: Measurement


@dataclass(frozen=True)
class Sample:
    output: Blob
    combined_score: float
    correct: bool


@dataclass(frozen=True)
class Series:
    """One module's measurements within one run and revision."""

    id: int
    module: str
    length: int
    screened: int
    """Its length when `muted` was worked out."""
    muted: dict[str, float | None]
    """The metrics that feedback leaves out: always, or while they keep the value given here."""


class Evaluations:
    def __init__(self, database: Database, outputs: Outputs) -> None:
        self._database = database
        self._outputs = outputs

    def add(
        self,
        evaluation: StoredEvaluation,
        output: Blob | None,
        measurements: Sequence[Measurement] = (),
        *,
        max_bytes: int,
        overwrite: bool = False,
    ) -> str | None:
        """Store an evaluation, and return why its output was not stored, if it was not.

        One that is there already stays as it is, unless `overwrite` gives it this score and output.
        """
        task, name, refusal = evaluation.task, None, None
        with self._database.transaction():
            if not overwrite and self.find(task, evaluation.id):
                return None
            if output is not None:
                try:
                    name = self._outputs.add(task, output, max_bytes)
                except OutputsFull as full:
                    refusal = str(full)
            (row,) = self._database.query(
                "INSERT INTO evaluations VALUES (NULL, :task, :id, :run, :revision, :program_hash, :generation,"
                " :parent_id, :combined_score, :correct, :penalised, :failure, :seconds, :created, :output, :origin)"
                " ON CONFLICT (task, id) DO UPDATE SET (combined_score, correct, penalised, failure, seconds, origin)"
                " = (:combined_score, :correct, :penalised, :failure, :seconds, :origin),"
                " output = coalesce(:output, output) RETURNING number",
                vars(evaluation) | {"output": name},
            )
            for measurement in measurements:
                self.add_measurement(replace(evaluation, number=row["number"]), measurement)
        if output is not None and name is not None:
            self._outputs.write(task, name, output)
        return refusal

    def add_measurement(self, evaluation: StoredEvaluation, measurement: Measurement) -> None:
        """Keep a module's values for an evaluation that came from the store. Values that it gave before stay."""
        with self._database.transaction():
            (series,) = self._database.query(
                "INSERT INTO series (task, run, revision, module, length) VALUES (?, ?, ?, ?, 1)"
                " ON CONFLICT (task, run, revision, module) DO UPDATE SET length = length + 1 RETURNING id",
                [evaluation.task, evaluation.run, evaluation.revision, measurement.module],
            )
            self._database.query(
                "INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?)",
                [series["id"], evaluation.number, json.dumps(measurement.metrics), json.dumps(measurement.errors)],
            )

    def find(self, task: str, id: str) -> StoredEvaluation | None:
        rows = self._database.query("SELECT * FROM evaluations WHERE task = ? AND id = ?", [task, id])
        return _evaluation(rows[0]) if rows else None

    def all(self, task: str) -> list[StoredEvaluation]:
        """Oldest first."""
        return list(self.each(task))

    def each(self, task: str, run: str | None = None) -> Iterator[StoredEvaluation]:
        """Oldest first, of one run or all, read a page at a time."""
        last = 0
        page = (
            "SELECT * FROM evaluations WHERE task = ? AND number > ? AND run = coalesce(?, run)"
            " ORDER BY number LIMIT 1000"
        )
        while rows := self._database.query(page, [task, last, run]):
            yield from map(_evaluation, rows)
            last = rows[-1]["number"]

    def runs(self, task: str) -> list[str]:
        return [
            row["run"] for row in self._database.query("SELECT DISTINCT run FROM evaluations WHERE task = ?", [task])
        ]

    def count_outputs(self, task: str, run: str | None = None) -> int:
        """How many evaluations have a stored output, in one run or all."""
        query = "SELECT count(output) FROM evaluations WHERE task = ? AND run = coalesce(?, run)"
        return self._database.query(query, [task, run])[0][0]

    def best(self, task: str, run: str, revision: str) -> StoredEvaluation | None:
        """The first evaluation to reach the best verdict and score of a run."""
        rows = self._database.query(
            "SELECT * FROM evaluations WHERE task = ? AND run = ? AND revision = ? AND penalised = 0"
            f" ORDER BY {_BEST_FIRST} LIMIT 1",
            [task, run, revision],
        )
        return _evaluation(rows[0]) if rows else None

    def samples(self, task: str, limit: int = 4, *, origin: Origin | None = None) -> list[Sample]:
        """Distinct outputs: the best first, the poorest second, then a spread between them."""
        rows = self._database.query(
            "SELECT output, combined_score, correct FROM evaluations WHERE task = ? AND output IS NOT NULL"
            f" AND origin = coalesce(?, origin) ORDER BY {_BEST_FIRST}",
            [task, origin],
        )
        distinct: dict[str, sqlite3.Row] = {}
        for row in rows:
            distinct.setdefault(row["output"], row)
        ranked = list(distinct.values())
        count, last = min(limit, len(ranked)), len(ranked) - 1
        spread = [0, last, *(round(step * last / (count - 1)) for step in range(1, count - 1))][:count]
        samples: list[Sample] = []
        for place in dict.fromkeys([*spread, *range(len(ranked))]):
            if len(samples) == count:
                break
            name, score, correct = ranked[place]
            with contextlib.suppress(OutputLost):
                samples.append(Sample(self._outputs.get(task, name), score, bool(correct)))
        return samples

    def measurement(self, evaluation: StoredEvaluation, module: str) -> Measurement | None:
        """What a module gave for a stored evaluation, if it ran on it."""
        rows = self._database.query(
            "SELECT metrics, errors FROM series JOIN measurements ON series = id"
            " WHERE task = ? AND run = ? AND revision = ? AND module = ? AND evaluation = ?",
            [evaluation.task, evaluation.run, evaluation.revision, module, evaluation.number],
        )
        return _measurement(module, rows[0]) if rows else None

    def measurements(self, task: str, module: str) -> dict[int, Measurement]:
        """Everything that a module gave in live runs, by the evaluation's number."""
        rows = self._database.query(
            "SELECT evaluation, metrics, errors FROM series JOIN measurements ON series = id"
            " WHERE task = ? AND module = ?",
            [task, module],
        )
        return {row["evaluation"]: _measurement(module, row) for row in rows}

    def companions(self, task: str, module: str) -> list[str]:
        """The other modules that measured the latest output that this one did: the static ones."""
        rows = self._database.query(
            "SELECT module FROM measurements JOIN series ON series = id WHERE module != ?2 AND evaluation ="
            " (SELECT max(evaluation) FROM series JOIN measurements ON series = id WHERE task = ?1 AND module = ?2)",
            [task, module],
        )
        return [row["module"] for row in rows]

    def series(self, task: str, run: str, revision: str, module: str) -> Series | None:
        rows = self._database.query(
            "SELECT id, length, screened, muted FROM series WHERE task = ? AND run = ? AND revision = ? AND module = ?",
            [task, run, revision, module],
        )
        if not rows:
            return None
        (row,) = rows
        return Series(row["id"], module, row["length"], row["screened"], json.loads(row["muted"]))

    def latest(self, series: Series, limit: int) -> list[Row]:
        """The end of a series, oldest first."""
        rows = self._database.query(
            "SELECT evaluations.*, metrics, errors FROM measurements JOIN evaluations ON number = evaluation"
            " WHERE series = ? ORDER BY evaluation DESC LIMIT ?",
            [series.id, limit],
        )
        return [Row(_evaluation(row), _measurement(series.module, row)) for row in reversed(rows)]

    def mute(self, series: Series, muted: Mapping[str, float | None]) -> None:
        self._database.query(
            "UPDATE series SET screened = ?, muted = ? WHERE id = ?", [series.length, json.dumps(muted), series.id]
        )

    def delete(self, task: str, run: str | None = None) -> None:
        """Delete a task's evaluations and metric values, or those of one run. Their outputs stay."""
        with self._database.transaction():
            for table in ("series", "evaluations"):
                self._database.query(f"DELETE FROM {table} WHERE task = ? AND run = coalesce(?, run)", [task, run])


def _evaluation(row: sqlite3.Row) -> StoredEvaluation:
    # By position, which is several times as fast as by name: a replay makes one of these for every output.
    number, task, id, run, revision, program, generation, parent, score, correct, penalised, *rest = row
    return StoredEvaluation(
        number=number,
        task=task,
        id=id,
        run=run,
        revision=revision,
        program_hash=program,
        generation=generation,
        parent_id=parent,
        combined_score=score,
        correct=bool(correct),
        penalised=bool(penalised),
        failure=rest[0],
        seconds=rest[1],
        created=rest[2],
        output=rest[3],
        origin=rest[4],
    )


def _measurement(module: str, row: sqlite3.Row) -> Measurement:
    return Measurement(module, json.loads(row["metrics"]), json.loads(row["errors"]))
