"""Choosing what `auxeval prune` deletes, and deleting it."""

from dataclasses import dataclass

from .store import Store


@dataclass(frozen=True)
class Pruning:
    task: str
    run: str | None
    outputs: list[str]
    size: int
    """The bytes that those outputs take."""
    evaluations: int


def plan_pruning(store: Store, task: str, *, run: str | None = None, keep: int = 0, records: bool = False) -> Pruning:
    """The outputs of one run or all, less the `keep` best. With `records`, the evaluations go too."""
    evaluations = store.evaluations.all(task)
    chosen = [evaluation for evaluation in evaluations if run in (None, evaluation.run)]
    chosen.sort(key=lambda evaluation: (evaluation.correct, evaluation.combined_score), reverse=True)
    best_first = list(dict.fromkeys(evaluation.output for evaluation in chosen if evaluation.output))
    # Equal outputs are stored once, so another run may need one of these.
    needed = {evaluation.output for evaluation in evaluations if run not in (None, evaluation.run)}
    sizes = store.outputs.sizes(task)
    outputs = [name for name in best_first[keep:] if name not in needed and name in sizes]
    return Pruning(task, run, outputs, sum(sizes[name] for name in outputs), len(chosen) if records else 0)


def prune(store: Store, pruning: Pruning) -> None:
    """Delete what was planned, and give the space back to the system."""
    store.outputs.delete(pruning.task, pruning.outputs)
    if pruning.evaluations:
        store.evaluations.delete(pruning.task, pruning.run)
    store.database.query("VACUUM")
    store.database.query("PRAGMA wal_checkpoint(TRUNCATE)")
