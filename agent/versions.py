"""A task's generated and builtin modules: found in the store, or made once for everyone who needs them."""

import threading
import time
from collections.abc import Mapping

from ..cache.evaluations import Sample
from ..cache.modules import BUILTIN, GENERATED, Asked, Holder, Module
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from .authoring import NoVersion, Recipe, calls_left, keep, new_version, turn, with_history
from .background import Background
from .builtin import builtin_module
from .runner import Runner

WAIT_SECONDS = 120
FIRST_BACK_OFF = 30
LONGEST_BACK_OFF = 3600


class Versions:
    def __init__(self, store: Store, background: Background, wait: float) -> None:
        self._store = store
        self._background = background
        self._wait = wait
        self._builtin_lock = threading.Lock()

    def generated(
        self,
        runner: Runner,
        task: StoredTask,
        recipe: Recipe,
        sample: Sample,
        roles: Mapping[str, Holder],
        cancel: threading.Event | None,
    ) -> Holder:
        """The recipe's version, generated if there is none. Raises `UsageError` with the reason for having none."""
        if holder := _good_for(sample, roles.get(recipe.id)):
            if holder != roles.get(GENERATED):
                self._store.modules.assign(task.name, holder, GENERATED)
            return holder
        self._check_may_ask(task.name, recipe, sample)
        errand = self._background.start(
            (task.name, recipe.id, sample.correct), lambda: self._generate(runner, task, recipe, sample)
        )
        if not errand.wait(self._wait, cancel):
            raise NoVersion(f"{recipe.model.name} is still writing the module. Later evaluations will use it.")
        if errand.error:
            raise NoVersion(errand.error)
        return self._store.modules.roles(task.name)[recipe.id]

    def builtin(self, runner: Runner, task: str, revision: str, sample: Sample, roles: Mapping[str, Holder]) -> Module:
        """The builtin module: made again at the first correct output, and after an edit that may reshape outputs."""
        modules, role = self._store.modules, f"{BUILTIN} {revision}"
        if not (holder := _good_for(sample, roles.get(role))):
            with self._builtin_lock:
                if not (holder := _good_for(sample, modules.roles(task).get(role))):
                    module = keep(self._store, runner, task, builtin_module(runner, [sample]), [sample])
                    modules.assign(task, holder := Holder(module.id, provisional=not sample.correct), role, BUILTIN)
        return modules.get(task, holder.module)

    def _generate(self, runner: Runner, task: StoredTask, recipe: Recipe, sample: Sample) -> None:
        modules = self._store.modules
        with turn(self._store, task.name):
            if _good_for(sample, modules.roles(task.name).get(recipe.id)):
                return
            failures = self._check_may_ask(task.name, recipe, sample)
            samples = with_history(self._store, task.name, sample)
            circumstances = recipe.circumstances(correct=samples[0].correct)
            try:
                module = new_version(self._store, runner, task, recipe, samples)
            except UsageError as error:
                modules.note_asked(task.name, recipe.id, Asked(circumstances, str(error), failures + 1))
                raise
            with self._store.database.transaction():
                modules.note_asked(task.name, recipe.id, Asked(circumstances, None, 0))
                modules.promote(task.name, Holder(module.id, provisional=not samples[0].correct), recipe.id)

    def _check_may_ask(self, task: str, recipe: Recipe, sample: Sample) -> int:
        """Raises `NoVersion` during a back-off and past the budget. Returns the failures in a row so far."""
        asked, failures = self._store.modules.asked(task, recipe.id), 0
        # A failure without a correct output says nothing of a request that has one.
        alike = {recipe.circumstances(correct=correct) for correct in {True, sample.correct}}
        if asked and asked.error and asked.circumstances in alike:
            failures = asked.failures
            pause = min(FIRST_BACK_OFF * 2 ** (failures - 1), LONGEST_BACK_OFF)
            if (left := asked.created + pause - time.time()) > 0:
                raise NoVersion(f"{asked.error} The next try is in {left:.0f} s.")
        calls_left(self._store, task, recipe)
        return failures


def _good_for(sample: Sample, holder: Holder | None) -> Holder | None:
    return None if holder and holder.provisional and sample.correct else holder
