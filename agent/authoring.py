"""One request for a new version of a task's module: its recipe, its turn, its budget and its record."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from ..cache.evaluations import Sample
from ..cache.modules import Module
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from ..harness.settings import Settings
from ..prompts.render import render
from ..prompts.templates import Template, load_template
from . import naming, policy
from .generation import ATTEMPTS, generate
from .models import Model, load_model
from .runner import Runner

PROMPT_SAMPLES = 4
_DAY = 24 * 3600
_MODEL_VARIABLE = re.compile(r"^AUXEVAL_MODEL_|API_(KEY|BASE|VERSION)$|BASE_URL$|AUTH_TOKEN$|^AWS_|^VERTEX|CREDENTIALS")


class NoVersion(UsageError):
    """A request brought no module. The message names the cause and the cure."""


@dataclass(frozen=True)
class Recipe:
    """What makes a version. Another model, template or policy makes another."""

    model: Model
    template: Template
    base_url: str | None
    max_calls: int

    @classmethod
    def of(cls, model: str, settings: Settings) -> "Recipe":
        """Raises `UsageError` for a malformed model name or a missing template."""
        template = load_template(settings.template)
        return cls(load_model(model, settings.base_url), template, settings.base_url, settings.max_calls)

    @property
    def id(self) -> str:
        return _digest([self.model.name, self.template.id, policy.VERSION])

    def circumstances(self, *, correct: bool) -> str:
        """Changes with whatever may cure a failure: a key, an address, a reply file or the first correct output."""
        variables = sorted(item for item in os.environ.items() if _MODEL_VARIABLE.search(item[0]))
        reply = None
        if self.model.name.startswith("file/"):
            with contextlib.suppress(OSError):
                reply = os.stat(self.model.name.removeprefix("file/")).st_mtime_ns
        return _digest([variables, self.base_url, reply, correct])


@contextlib.contextmanager
def turn(store: Store, task: str) -> Generator[None]:
    """Wait until no other thread or process is asking for this task. A process that dies gives its turn up."""
    with (store.home / f"generation-{_digest(task)}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing alone would leave the lock with any process that an engine has forked meanwhile.
            fcntl.flock(lock, fcntl.LOCK_UN)


def calls_left(store: Store, task: str, recipe: Recipe) -> int:
    """Raises `NoVersion` if the budget is spent."""
    left = recipe.max_calls - store.calls.count_since(task, time.time() - _DAY)
    if left <= 0:
        raise NoVersion(f"The task has used its {recipe.max_calls} model calls for the day. Raise max_calls, or wait.")
    return left


def new_version(
    store: Store, runner: Runner, task: StoredTask, recipe: Recipe, samples: Sequence[Sample], *, review: str = ""
) -> Module:
    """Generate and store a module, which holds no role yet. The caller has the `turn`. Raises `UsageError`."""
    attempts = min(1 if recipe.model.name.startswith("file/") else ATTEMPTS, calls_left(store, task.name, recipe))
    purpose = "refresh" if review else "generation"
    generation = generate(
        recipe.model,
        render(recipe.template, task, samples, policy=policy.SUMMARY, review=review),
        samples,
        runner,
        attempts=attempts,
        on_call=lambda call: store.calls.add(task.name, replace(call, purpose=purpose)),
    )
    if generation.module is None:
        raise NoVersion(generation.error)
    return keep(store, runner, task.name, replace(generation.module, template=recipe.template.name), samples)


def keep(store: Store, runner: Runner, task: str, module: Module, samples: Sequence[Sample]) -> Module:
    """Store a module that auxeval made, under names that mean what they have always meant in the task."""
    if earlier := store.modules.all(task):
        evidence = [*samples, *store.evaluations.samples(task, naming.SAMPLES)]
        module = naming.with_stable_names(runner, module, earlier, evidence)
    return store.modules.add(task, module)


def with_history(store: Store, task: str, sample: Sample) -> list[Sample]:
    """An output that is not stored yet, among the task's samples: the best first and the poorest second."""
    others = [each for each in store.evaluations.samples(task, PROMPT_SAMPLES) if not _same(each, sample)]
    best, *rest = sorted([sample, *others], key=lambda each: (each.correct, each.combined_score), reverse=True)
    return [best, *rest[-1:], *rest[:-1]][:PROMPT_SAMPLES]


def _same(first: Sample, second: Sample) -> bool:
    return first.correct == second.correct and first.output.view() == second.output.view()


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
