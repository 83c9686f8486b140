"""Replay and ranking from Python, with the store and the workers opened for you."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..cache.modules import Module
from ..cache.store import Store
from ..harness.errors import UsageError, nearest
from ..harness.sandbox.workers import Workers
from .builtin import builtin_module
from .replay import Row, replay
from .resolve import resolve_module
from .runner import Runner

if TYPE_CHECKING:
    from .ranking import Ranked


@dataclass(frozen=True)
class Replayed:
    """A line of `auxeval replay --json`."""

    id: str
    run: str
    generation: int | None
    parent_id: str | None
    combined_score: float
    correct: bool
    module: str
    metrics: dict[str, float]
    errors: dict[str, str]


class Replay:
    """A module over a task's stored outputs. Iterate for its values, or call `rank`.

    `module` is a version's id or a file. Without one, it is the task's live module, else the builtin metrics.
    """

    def __init__(
        self,
        task: str,
        module: str | Path | None = None,
        *,
        run: str | Path | None = None,
        home: Path | None = None,
        sandbox: bool = True,
    ) -> None:
        with ExitStack() as opened:
            self._store = opened.enter_context(Store(home))
            self.task = self._store.tasks.get(task).name
            self._run = None if run is None else find_run(self._store, task, str(run))
            self._length = self._store.evaluations.count_outputs(task, self._run)
            if not self._length:
                raise UsageError(
                    f"The task {task!r} has no stored outputs. Evaluate some programs, or recover the outputs of a"
                    " saved run with `auxeval import PATH --task NAME --evaluator FILE`."
                )
            self._runner = opened.enter_context(Runner(opened.enter_context(Workers()), sandbox=sandbox))
            self.module = chosen_module(self._store, self._runner, task, None if module is None else str(module))
            self._opened = opened.pop_all()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Replayed]:
        for row in self.rows():
            was, now = row.evaluation, row.measurement
            facts = (was.id, was.run, was.generation, was.parent_id, was.combined_score, was.correct)
            yield Replayed(*facts, now.module, now.metrics, now.errors)

    def rows(self) -> Iterator[Row]:
        """Each stored evaluation in full, with its measurement."""
        evaluations = self._store.evaluations.each(self.task, self._run)
        rows = replay(self._store, self._runner, self.task, self.module, evaluations)
        return self._opened.enter_context(closing(rows))

    def rank(self) -> "list[Ranked]":
        """A verdict on each metric, the most useful first."""
        from .ranking import rank

        return rank(list(self.rows()), self.module.definitions)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def chosen_module(store: Store, runner: Runner, task: str, reference: str | None) -> Module:
    """The module that the user named, else the live one, else the builtin metrics."""
    if reference is None and store.modules.live(task) is None:
        return builtin_module(runner, store.evaluations.samples(task))
    return resolve_module(store, runner, task, reference)


def find_run(store: Store, task: str, reference: str) -> str:
    """A task's run, by its name or by the path of its folder or file."""
    runs = store.evaluations.runs(task)
    for name in (reference, str(Path(reference).resolve())):
        if name in runs:
            return name
    hint = nearest(reference, runs) or f" Its runs: {', '.join(map(repr, runs[:20])) or 'none'}."
    raise UsageError(f"The task {task!r} has no run {reference!r}.{hint}")
