"""What a task's report shows. The store holds no private metrics, so none can reach it."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..agent.offline import chosen_module
from ..agent.ranking import Ranked, rank
from ..agent.replay import replay
from ..agent.runner import Runner
from ..cache.calls import Call
from ..cache.evaluations import Measurement, Row, StoredEvaluation
from ..cache.modules import Module
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from ..harness.result import Definition


@dataclass(frozen=True)
class Version:
    module: Module
    earlier: str | None
    diff: list[str]
    """Against the `earlier` version. Builtin modules and written ones each have a line of their own."""


@dataclass(frozen=True)
class Spending:
    model: str
    purpose: str
    calls: int
    failed: int
    input_tokens: int
    output_tokens: int
    cost: float
    unpriced: int
    seconds: float


@dataclass(frozen=True)
class Report:
    task: StoredTask
    evaluations: list[StoredEvaluation]
    module: Module | None
    rows: list[Row]
    definitions: dict[str, Definition]
    verdicts: list[Ranked]
    versions: list[Version]
    failures: list[tuple[str, int]]
    spending: list[Spending]


def gather(store: Store, runner: Runner, task: str, module: str | None = None, run: str | None = None) -> Report:
    """One module's values for the whole history, so that a chart never joins two versions of a metric."""
    stored = store.tasks.get(task)
    evaluations = list(store.evaluations.each(task, run))
    if not evaluations:
        raise UsageError(f"The task {task!r} has no evaluations yet. Run `auxeval evaluate` or `auxeval import`.")
    measurable = module or store.modules.live(task) or store.evaluations.count_outputs(task)
    chosen = chosen_module(store, runner, task, module) if measurable else None
    rows, definitions = _measured(store, runner, task, chosen, evaluations) if chosen else ([], {})
    kinds = Counter(e.failure or "incorrect" for e in evaluations if e.failure or not e.correct)
    return Report(
        task=stored,
        evaluations=evaluations,
        module=chosen,
        rows=rows,
        definitions=definitions,
        verdicts=rank(rows, definitions),
        versions=_versions(store.modules.all(task), chosen),
        failures=kinds.most_common(),
        spending=_spending(store.calls.all(task)),
    )


def _measured(
    store: Store, runner: Runner, task: str, module: Module, evaluations: Sequence[StoredEvaluation]
) -> tuple[list[Row], dict[str, Definition]]:
    """The values that live runs stored, static modules' too, and a replay of what this module has not seen."""
    values = store.evaluations.measurements(task, module.id)
    unseen = (evaluation for evaluation in evaluations if evaluation.number not in values)
    values |= {row.evaluation.number: row.measurement for row in replay(store, runner, task, module, unseen)}
    definitions = dict(module.definitions)
    for other in store.evaluations.companions(task, module.id):
        static = store.modules.find(task, other)
        definitions = (static.definitions if static else {}) | definitions
        for number, added in store.evaluations.measurements(task, other).items():
            if own := values.get(number):
                values[number] = Measurement(module.id, added.metrics | own.metrics, added.errors | own.errors)
    return [Row(e, values[e.number]) for e in evaluations if e.number in values], definitions


def _versions(stored: list[Module], shown: Module | None) -> list[Version]:
    """Newest first."""
    unstored = [shown] if shown and all(module.id != shown.id for module in stored) else []
    latest: dict[bool, Module] = {}
    versions: list[Version] = []
    for module in [*stored, *unstored]:
        earlier = latest.get(module.origin == "builtin")
        lines = difflib.unified_diff((earlier or module).code.splitlines(), module.code.splitlines(), lineterm="")
        versions.append(Version(module, earlier and earlier.id, list(lines)[2:]))
        latest[module.origin == "builtin"] = module
    return versions[::-1]


def _spending(calls: Sequence[Call]) -> list[Spending]:
    groups: defaultdict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in calls:
        groups[call.model, call.purpose].append(call)
    return [
        Spending(
            model=model,
            purpose=purpose,
            calls=len(group),
            failed=sum(call.error is not None for call in group),
            input_tokens=sum(call.input_tokens or 0 for call in group),
            output_tokens=sum(call.output_tokens or 0 for call in group),
            cost=sum(call.cost or 0 for call in group),
            unpriced=sum(call.cost is None for call in group),
            seconds=sum(call.seconds for call in group),
        )
        for (model, purpose), group in groups.items()
    ]
