"""Running a module over a task's stored outputs. No model is involved."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import cast

from ..cache.evaluations import Measurement, Row, StoredEvaluation
from ..cache.modules import Module
from ..cache.outputs import OutputLost
from ..cache.store import Store
from ..harness.worker.blob import Blob
from .runner import Runner

__all__ = ["Row", "replay"]

PROBES = 3
"""Outputs from JSON on which a module shows whether it wants lists or arrays."""


def replay(
    store: Store, runner: Runner, task: str, module: Module, evaluations: Iterable[StoredEvaluation] | None = None
) -> Generator[Row]:
    """A row for each evaluation that has an output: by default all of the task's, oldest first. It stores nothing."""
    # The runner reads ahead, so each evaluation waits here for its measurement. A lost output brings its own.
    waiting: deque[tuple[StoredEvaluation, Measurement | None]] = deque()
    arrays = _wants_arrays(store, runner, task, module)

    def outputs() -> Iterator[Blob]:
        for evaluation in store.evaluations.each(task) if evaluations is None else evaluations:
            if evaluation.output is None:
                continue
            try:
                output = store.outputs.get(task, evaluation.output)
            except OutputLost as lost:
                waiting.append((evaluation, Measurement(module.id, {}, {"output": str(lost)})))
            else:
                waiting.append((evaluation, None))
                yield _with_arrays(output) if arrays and evaluation.origin == "json" else output

    for measurement in runner.run_many(module, outputs()):
        evaluation, lost = waiting.popleft()
        while lost:
            yield Row(evaluation, lost)
            evaluation, lost = waiting.popleft()
        yield Row(evaluation, measurement)
    yield from (Row(evaluation, lost) for evaluation, lost in waiting if lost)


def _wants_arrays(store: Store, runner: Runner, task: str, module: Module) -> bool:
    """JSON has no arrays. A module that fails on its lists, and less on arrays, was written for arrays."""
    probes = [sample.output for sample in store.evaluations.samples(task, PROBES, origin="json")]
    as_lists = [runner.run(module, probe) for probe in probes]
    failed = [(probe, result) for probe, result in zip(probes, as_lists, strict=True) if result.errors]
    return any(len(runner.run(module, _with_arrays(probe)).metrics) > len(result.metrics) for probe, result in failed)


def _with_arrays(output: Blob) -> Blob:
    return Blob.of(_arrayed(output.value()))


def _arrayed(value: object) -> object:
    """The value with each rectangular list of numbers as an array."""
    import numpy as np

    if isinstance(value, dict):
        return {key: _arrayed(item) for key, item in cast("dict[str, object]", value).items()}
    if not isinstance(value, list):
        return value
    items = cast("list[object]", value)
    # numpy refuses some ragged lists, and keeps the rows of the others as lists.
    with contextlib.suppress(ValueError):
        if set(map(type, np.array(items, object).ravel())) <= {int, float, bool}:
            return np.array(items)
    return [_arrayed(item) for item in items]
