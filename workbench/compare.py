"""Comparing templates and models on tasks' stored outputs. It stores calls, and never a module."""

import threading
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace

from ..agent import policy
from ..agent.builtin import builtin_module
from ..agent.generation import ATTEMPTS, generate
from ..agent.models import Model
from ..agent.prices import price_of
from ..agent.ranking import rank
from ..agent.replay import replay
from ..agent.runner import Runner
from ..cache.calls import Message
from ..cache.evaluations import Sample, StoredEvaluation
from ..cache.modules import Module
from ..cache.outputs import OutputLost
from ..cache.store import Store
from ..harness.errors import UsageError
from ..prompts.render import estimated_tokens, render
from ..prompts.templates import Template
from .compare_calls import Caller, Spending, is_free
from .compare_results import BASELINE, Cell, Judgement, Trial
from .compare_winner import Conclusion, conclude

ASSUMED_REPLY_TOKENS = 2_000


@dataclass(frozen=True)
class Estimate:
    """For first tries. Each repair is a further call."""

    trials: int
    calls: int
    input_tokens: int
    cost: float
    unpriced: list[str]
    """Models with calls to make and no known price."""


@dataclass(frozen=True)
class Evidence:
    """The outputs that a task's modules were judged on."""

    task: str
    outputs: int
    unseen: int


@dataclass(frozen=True)
class Comparison:
    tasks: Sequence[Evidence]
    cells: Sequence[Cell]
    spending: Spending
    conclusion: Conclusion

    @property
    def problems(self) -> list[str]:
        """Why repeats did not finish."""
        unfinished = (trial for cell in self.cells for trial in cell.trials if not trial.finished)
        return list(dict.fromkeys(trial.attempts[-1].call.error or "" for trial in unfinished))


def stored_samples(store: Store, task: str) -> list[Sample]:
    """The outputs that a task's prompt is made from."""
    if samples := store.evaluations.samples(store.tasks.get(task).name):
        return samples
    raise UsageError(f"The task {task!r} has no stored outputs. Evaluate a program, or import a run with its outputs.")


class _Subject:
    """A task, with its history held still while a live run adds to the store."""

    def __init__(self, store: Store, name: str) -> None:
        self.task = store.tasks.get(name)
        self.samples = stored_samples(store, name)
        self._store = store
        stored = [evaluation for evaluation in store.evaluations.each(name) if evaluation.output]
        self._evaluations = stored
        outputs = {evaluation.output for evaluation in stored}
        self._unseen = outputs - {evaluation.output for evaluation in stored if self._is_sample(evaluation)}
        self.evidence = Evidence(name, len(outputs), len(self._unseen))
        self._judged: dict[str, Judgement] = {}
        self._turn = threading.Lock()

    def _is_sample(self, evaluation: StoredEvaluation) -> bool:
        alike = [sample.output for sample in self.samples if sample.combined_score == evaluation.combined_score]
        with suppress(OutputLost):
            return any(
                self._store.outputs.get(self.task.name, evaluation.output or "").view() == blob.view() for blob in alike
            )
        return False

    def judge(self, runner: Runner, module: Module) -> Judgement:
        # One at a time, as a replay takes every core.
        with self._turn:
            if module.id not in self._judged:
                self._judged[module.id] = self._judgement(runner, module)
            runner.forget(module)
            return self._judged[module.id]

    def _judgement(self, runner: Runner, module: Module) -> Judgement:
        rows = list(replay(self._store, runner, self.task.name, module, self._evaluations))
        verdicts = rank(rows, module.definitions)
        unseen = {row.evaluation.output: row.measurement for row in rows if row.evaluation.output in self._unseen}
        missing = [ranked.metric not in found.metrics for found in unseen.values() for ranked in verdicts]
        return Judgement(module, verdicts, sum(missing) / len(missing) if missing else None)


@dataclass(frozen=True)
class _Planned:
    cell: Cell
    subject: _Subject
    model: Model


class Plan:
    """Every prompt is rendered here, so that a mistake in one shows before anything is paid for."""

    def __init__(
        self,
        store: Store,
        caller: Caller,
        *,
        tasks: Sequence[str],
        templates: Sequence[Template],
        models: Sequence[Model],
        repeats: int,
    ) -> None:
        self._caller = caller
        self._subjects = [_Subject(store, name) for name in dict.fromkeys(tasks)]
        self._planned: list[_Planned] = []
        distinct = {template.path: template for template in templates}.values()
        names = Counter(template.name for template in distinct)
        for subject in self._subjects:
            for template in distinct:
                prompt = render(template, subject.task, subject.samples, policy=policy.SUMMARY)
                name = template.name if names[template.name] == 1 else template.path
                for model in {model.name: model for model in models}.values():
                    cell = Cell(subject.task.name, name, template.id, model.name, prompt, ())
                    self._planned.append(_Planned(cell, subject, model))
        # Repeat by repeat, so that a run that is cut short has something in every cell.
        self._steps = [(index, repeat) for repeat in range(1, repeats + 1) for index in range(len(self._planned))]
        self._trials: dict[tuple[int, int], Trial] = {}
        self._baselines: list[Cell] = []

    def estimate(self) -> Estimate:
        due = [
            (planned.model.name, estimated_tokens(planned.cell.prompt))
            for planned, repeat in ((self._planned[index], repeat) for index, repeat in self._steps)
            if not is_free(planned.model)
            and not self._caller.cached(
                planned.model, planned.cell.task, repeat, [Message("user", planned.cell.prompt)]
            )
        ]
        prices = {name: price_of(name) for name, _ in due}
        return Estimate(
            trials=len(self._steps),
            calls=len(due),
            input_tokens=sum(tokens for _, tokens in due),
            cost=sum(price.of(tokens, ASSUMED_REPLY_TOKENS) for name, tokens in due if (price := prices[name])),
            unpriced=[name for name, price in prices.items() if price is None],
        )

    def run(self, runner: Runner, concurrency: int) -> Generator[Trial]:
        """Each trial as it ends. If it is left early, the calls under way finish and are kept."""
        # First, so that a system that can't run modules costs no call.
        self._baselines = [self._baseline(runner, subject) for subject in self._subjects]
        pool = ThreadPoolExecutor(concurrency)
        try:
            steps = {pool.submit(self._trial, runner, *step): step for step in self._steps}
            for done in as_completed(steps):
                self._trials[steps[done]] = done.result()
                yield done.result()
        finally:
            self._caller.stop()
            pool.shutdown(cancel_futures=True)

    def result(self) -> Comparison:
        """What `run` found."""
        cells = [
            replace(planned.cell, trials=[self._trials[step] for step in self._steps if step[0] == index])
            for index, planned in enumerate(self._planned)
        ]
        cells = [cell for first in self._baselines for cell in (first, *cells) if cell.task == first.task]
        tasks = [subject.evidence for subject in self._subjects]
        return Comparison(tasks, cells, self._caller.spending, conclude(cells, max(task.outputs for task in tasks)))

    def _baseline(self, runner: Runner, subject: _Subject) -> Cell:
        judgement = subject.judge(runner, builtin_module(runner, subject.samples))
        return Cell(subject.task.name, BASELINE, None, None, "", [Trial(1, (), judgement)])

    def _trial(self, runner: Runner, index: int, repeat: int) -> Trial:
        planned = self._planned[index]
        model = self._caller.model(planned.model, planned.cell.task, repeat)
        attempts = 1 if is_free(model) else ATTEMPTS
        generation = generate(model, planned.cell.prompt, planned.subject.samples, runner, attempts=attempts)
        judgement = planned.subject.judge(runner, generation.module) if generation.module else None
        return Trial(repeat, generation.attempts, judgement, generation.error)
