"""Replacing a generated module with a new version, if that does better on the task's history."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..cache.evaluations import Row, Sample, StoredEvaluation
from ..cache.modules import BUILTIN, GENERATED, PINNED, USED, Asked, Holder, Module
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from .authoring import PROMPT_SAMPLES, Recipe, new_version, turn
from .replay import replay
from .runner import Runner

if TYPE_CHECKING:
    from .ranking import Ranked

WINDOW = 20
"""Evaluations without a better program that make a stall, and the least that lie between two refreshes."""
MIN_WORKING = 2
MAX_HISTORY = 2000
"""The latest outputs, on which both versions are judged. A refresh shares the cores with a live run."""
_MAX_CODE = 6000
_REFRESHED = "refresh"
"""In place of a recipe, in the record of the last request."""


@dataclass(frozen=True)
class Standing:
    """A module's verdicts on the history."""

    module: Module
    ranked: "Sequence[Ranked]"

    @property
    def merit(self) -> tuple[int, int, float]:
        """Informative metrics; then metrics that work and say something of their own; then few failures."""
        verdicts = Counter(ranked.verdict for ranked in self.ranked)
        failure_rate = sum(ranked.failure_rate for ranked in self.ranked) / len(self.ranked) if self.ranked else 1
        return verdicts["informative"], verdicts["informative"] + verdicts["unclear"], -round(failure_rate, 2)


@dataclass(frozen=True)
class Refreshed:
    old: Standing | None
    new: Standing
    took_over: bool


@dataclass(frozen=True)
class Run:
    """One module's part in one experiment."""

    name: str
    revision: str
    module: Module


def reason_to_refresh(store: Store, task: str, run: Run) -> str | None:
    """Why a run needs new metrics now, if it does."""
    series = store.evaluations.series(task, run.name, run.revision, run.module.id)
    if series is None or series.length < WINDOW:
        return None
    window_start = store.evaluations.latest(series, WINDOW)[0].evaluation
    if (asked := store.modules.asked(task, _REFRESHED)) and asked.created > window_start.created:
        return None
    best = store.evaluations.best(task, run.name, run.revision)
    if best and best.number < window_start.number:
        return f"The score has not improved in the last {WINDOW} evaluations."
    metrics = run.module.definitions.keys()
    working = len(metrics - series.muted.keys())
    if working < min(MIN_WORKING, len(metrics)):
        return f"Only {working} of the {len(metrics)} metrics still tell programs apart."
    return None


def refresh_if_due(store: Store, runner: Runner, task: StoredTask, recipe: Recipe, run: Run) -> None:
    with turn(store, task.name):
        if reason := reason_to_refresh(store, task.name, run):
            try:
                _refresh(store, runner, task, recipe, reason, run.name)
            except UsageError as error:
                logging.getLogger("auxeval").warning("The metrics of %s were not refreshed: %s", task.name, error)


def refresh(store: Store, runner: Runner, task: StoredTask, recipe: Recipe) -> Refreshed:
    """Ask for a new version now. Raises `UsageError` if the module is pinned, or if no version comes."""
    with turn(store, task.name):
        return _refresh(store, runner, task, recipe, "", None)


def _refresh(store: Store, runner: Runner, task: StoredTask, recipe: Recipe, reason: str, run: str | None) -> Refreshed:
    modules = store.modules
    roles = modules.roles(task.name)
    if PINNED in roles:
        raise UsageError(
            f"The task {task.name!r} is pinned to {roles[PINNED].module}, and a pinned module never changes."
            " Release it with `auxeval metrics pin --off`."
        )
    if not (samples := store.evaluations.samples(task.name, PROMPT_SAMPLES - 1)):
        raise UsageError(f"The task {task.name!r} has no stored outputs. Evaluate some programs, or import a run.")
    modules.note_asked(task.name, _REFRESHED, Asked("", None, 0))

    holder = roles.get(GENERATED) or roles.get(BUILTIN)
    history = deque((each for each in store.evaluations.each(task.name) if each.output), maxlen=MAX_HISTORY)
    old, rows = None, []
    if holder:
        old, rows = _standing(store, runner, task.name, modules.get(task.name, holder.module), history)
    if stuck := _stuck(store, rows, run):
        samples.append(stuck)
    review = _review(old, reason, stuck is not None) if old else ""
    module = new_version(store, runner, task, recipe, samples, review=review)
    new, _ = _standing(store, runner, task.name, module, history)

    # Builtin metrics only stand in for a generated module, so the first one has nothing to beat.
    took_over = old is None or GENERATED not in roles or new.merit > old.merit
    with store.database.transaction():
        modules.note_asked(task.name, _REFRESHED, Asked("", None, 0))
        if took_over:
            inherited = [role for role, held in roles.items() if held == roles.get(GENERATED) and role != USED]
            modules.promote(task.name, Holder(module.id, provisional=not samples[0].correct), recipe.id, *inherited)
        elif recipe.id not in roles and holder:
            modules.assign(task.name, holder, recipe.id)
    return Refreshed(old, new, took_over)


def _standing(
    store: Store, runner: Runner, task: str, module: Module, history: Iterable[StoredEvaluation]
) -> tuple[Standing, list[Row]]:
    from .ranking import rank  # It imports numpy.

    rows = list(replay(store, runner, task, module, history))
    return Standing(module, rank(rows, module.definitions)), rows


def _stuck(store: Store, rows: Sequence[Row], run: str | None) -> Sample | None:
    """The latest output that can be read and did not beat what came before it."""
    evaluations = [row.evaluation for row in rows if run in (None, row.evaluation.run) and row.measurement.metrics]
    best = max(evaluations, key=lambda each: (each.correct, each.combined_score), default=None)
    for evaluation in reversed(evaluations):
        if best and evaluation.output and evaluation.number > best.number and evaluation.output != best.output:
            output = store.outputs.get(evaluation.task, evaluation.output)
            return Sample(output, evaluation.combined_score, evaluation.correct)
    return None


def _review(old: Standing, reason: str, stuck: bool) -> str:
    definitions = old.module.definitions
    verdicts = [
        f"- {each.metric}: {each.verdict}, {each.reason}."
        + (f" ({definitions[each.metric].description[:120]})" if each.metric in definitions else "")
        for each in old.ranked[:30]
    ]
    code = old.module.code if old.module.origin == "generated" and len(old.module.code) <= _MAX_CODE else ""
    parts = [
        reason,
        "The last example output is from a recent program that did not beat the best." if stuck else "",
        "How the current metrics did on the task's history:",
        *verdicts,
        "Keep the informative ones, with the same names and the same computation. Replace the failing, constant and"
        " duplicate ones with metrics that show what holds the programs back. A new computation needs a new name.",
        f"The current module:\n```python\n{code}```" if code else "",
    ]
    return "\n".join(filter(None, parts))
