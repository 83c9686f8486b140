"""Made-up and real histories to judge metrics on."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from auxeval.cache.evaluations import Measurement, Row, StoredEvaluation
from auxeval.cache.store import Store
from auxeval.harness.worker.blob import Blob

REAL_RUN = Path(__file__).parents[1] / "data" / "circle-packing-run.jsonl"


def real_records():
    return [json.loads(line) for line in REAL_RUN.read_text().splitlines()]


def keep_outputs(outputs, *, ids=None, home=None, **facts):
    """Store outputs under the task "t", with the scores 0, 1, 2 and so on."""
    with Store(home) as store:
        store.tasks.ensure("t")
        for n, output in enumerate(outputs):
            given = {"id": ids[n] if ids else str(n), "combined_score": n, "correct": True} | facts
            store.evaluations.add(StoredEvaluation(task="t", **given), Blob.of(output), max_bytes=1 << 30)


def module_file(folder, body):
    file = folder / "metrics.py"
    file.write_text(f"def evaluate_auxiliary_metrics(program_output):\n    {body.strip()}\n")
    return file


def rows_of(scores, metrics, *, correct=None, parents=None, **facts):
    """Rows from columns. NaN stands for a metric that gave no value, and -1 for no parent."""
    return [
        Row(
            StoredEvaluation(
                task="t",
                id=f"{facts.get('run', '')}{index}",
                combined_score=float(score),
                correct=True if correct is None else bool(correct[index]),
                parent_id=None if parents is None else f"{facts.get('run', '')}{parents[index]}",
                **facts,
            ),
            Measurement("m", {k: float(v[index]) for k, v in metrics.items() if not np.isnan(v[index])}, {}),
        )
        for index, score in enumerate(scores)
    ]


def real_parents(records):
    places = {record["id"]: index for index, record in enumerate(records)}
    return [places.get(record["parent_id"], -1) for record in records]


def real_rows(**more):
    records = real_records()
    radii = np.array([record["program_output"]["radii"] for record in records])
    centers = np.array([record["program_output"]["centers"] for record in records])
    metrics = {"sum": radii.sum(1), "spread": radii.std(1), "smallest": radii.min(1), "x": centers[..., 0].mean(1)}
    return rows_of(
        [record["combined_score"] for record in records],
        metrics | more,
        correct=[record["correct"] for record in records],
        parents=real_parents(records),
    )


def random_parents(rng, size, reach=10):
    return [-1, *(int(rng.integers(max(0, index - reach), index)) for index in range(1, size))]


def inherited(rng, parents):
    """A trait that each program takes from its parent, with a small change."""
    values = rng.normal(size=len(parents))
    for index, parent in enumerate(parents):
        if 0 <= parent < index:
            values[index] += values[parent]
    return values


def shuffled(rng, rows):
    """The rows with their scores and verdicts dealt out again."""
    dealt = (rows[index].evaluation for index in rng.permutation(len(rows)))
    return [
        replace(row, evaluation=replace(row.evaluation, combined_score=other.combined_score, correct=other.correct))
        for row, other in zip(rows, dealt, strict=True)
    ]
