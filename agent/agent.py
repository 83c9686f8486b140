"""The auxiliary metrics of one output: from the task's live module, with the static ones on top."""

import contextlib
import functools
import itertools
import sys
import threading
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cache.evaluations import Measurement, Sample
from ..cache.modules import GENERATED, PINNED, USED, Holder, Module, module_id
from ..cache.outputs import OutputLost
from ..cache.store import Store
from ..cache.tasks import StoredTask
from ..harness.errors import UsageError
from ..harness.result import AUX_PREFIX, Auxiliary, Definition, Source
from ..harness.sandbox.workers import Workers
from ..harness.task import Task
from ..harness.worker.blob import Blob
from .authoring import Recipe
from .background import Background
from .refresh import Run, reason_to_refresh, refresh_if_due
from .resolve import load_file, pinned_file, read_module
from .runner import MODULE_ERROR, Runner
from .versions import WAIT_SECONDS, Versions


@dataclass(frozen=True)
class Measured:
    auxiliary: Auxiliary
    metrics: dict[str, float]
    definitions: dict[str, Definition]
    measurements: list[Measurement]
    """One for each module that ran, the live one first, under the names in `metrics`."""


@dataclass(frozen=True)
class _Work:
    """One call of `measure`."""

    task: Task
    stored: StoredTask
    sample: Sample
    run: str
    runner: Runner
    roles: Mapping[str, Holder]
    errors: dict[str, str]
    cancel: threading.Event | None


class Agent:
    """Safe to share between threads. `wait` bounds, in seconds, how long evaluations wait for a generation."""

    def __init__(self, store: Store, workers: Workers, *, wait: float = WAIT_SECONDS) -> None:
        self._store = store
        self._runners = {sandbox: Runner(workers, sandbox=sandbox) for sandbox in (True, False)}
        self._background = Background()
        self._versions = Versions(store, self._background, wait)

    def measure(
        self,
        task: Task,
        stored: StoredTask,
        sample: Sample,
        *,
        run: str,
        experiment_root: Path | None,
        use_dynamic: bool,
        use_static: bool,
        cancel: threading.Event | None = None,
    ) -> Measured:
        """Never raises for a fault of a model or a module: the reason is in `auxiliary.errors`."""
        runner = self._runners[task.settings.sandbox]
        work = _Work(task, stored, sample, run, runner, self._store.modules.roles(stored.name), {}, cancel)
        source: Source = "none"
        live: Module | None = None
        if use_dynamic:
            source, live = self._live(work, experiment_root)
        static = self._static(work, builtin=use_static)
        if not use_dynamic and static and not task.settings.static:
            source, live = "builtin", static[0]

        definitions: dict[str, Definition] = {}
        measurements: list[Measurement] = []
        for module in {module.id: module for module in filter(None, [live, *static])}.values():
            reserved = set[str]() if module == live or module.origin != "file" else self._made_names(stored.name)
            taken = reserved | {name for each in measurements for name in (*each.metrics, *each.errors)}
            measurement, defined = _apart(runner, module, sample.output, taken)
            measurements.append(measurement)
            definitions |= defined
            for name, reason in measurement.errors.items():
                whole_static = name == MODULE_ERROR and module != live
                _report(work, *(("static", f"Module {module.id}: {reason}") if whole_static else (name, reason)))
            self._measure_best(work, module, taken)
        metrics = {name: value for measurement in measurements for name, value in measurement.metrics.items()}
        auxiliary = Auxiliary(source=source, module=live and live.id, errors=work.errors)
        return Measured(auxiliary, metrics, definitions, measurements)

    def close(self, *, wait: bool = True) -> None:
        """With `wait`, and unless Ctrl-C is the reason, a generation that is under way is stored first."""
        try:
            self._background.close(wait=wait and not isinstance(sys.exception(), KeyboardInterrupt))
        finally:
            for runner in self._runners.values():
                runner.close()

    def _live(self, work: _Work, experiment_root: Path | None) -> tuple[Source, Module | None]:
        modules, name = self._store.modules, work.stored.name
        source: Source = "pinned"
        try:
            if path := pinned_file(experiment_root, work.task.folder):
                module = self._from_file(work, path)
            elif PINNED in work.roles:
                module = modules.get(name, work.roles[PINNED].module)
            elif module := self._generated(work):
                source = "generated"
            else:
                source = "builtin"
                module = self._builtin(work)
            if work.roles.get(USED) != Holder(module.id):
                self._note_used(name, source, module)
        except UsageError as error:
            _report(work, MODULE_ERROR, str(error))
            return source, None
        return source, module

    def _note_used(self, task: str, source: Source, module: Module) -> None:
        modules = self._store.modules
        with self._store.database.transaction():
            # The generated module may have arrived since this evaluation gave up waiting for it.
            if source != "builtin" or GENERATED not in modules.roles(task):
                modules.assign(task, Holder(module.id), USED)

    def _generated(self, work: _Work) -> Module | None:
        """The recipe's version; failing that, or with no model set, the version that the task used last."""
        settings, name = work.task.settings, work.stored.name
        holder, recipe = work.roles.get(GENERATED), None
        if settings.model:
            try:
                wanted = Recipe.of(settings.model, settings)
                holder = self._versions.generated(
                    work.runner, work.stored, wanted, work.sample, work.roles, work.cancel
                )
                recipe = wanted
            except UsageError as error:
                _report(work, "generation", str(error))
        if holder is None:
            return None
        module = self._store.modules.get(name, holder.module)
        run = Run(work.run, work.task.revision, module)
        if recipe and settings.refresh and reason_to_refresh(self._store, name, run):
            refresh = functools.partial(refresh_if_due, self._store, work.runner, work.stored, recipe, run)
            self._background.start((name, "refresh"), refresh)
        return module

    def _builtin(self, work: _Work) -> Module:
        return self._versions.builtin(work.runner, work.stored.name, work.task.revision, work.sample, work.roles)

    def _static(self, work: _Work, *, builtin: bool) -> list[Module]:
        found: list[Module] = []
        for path in work.task.settings.static or [None] * builtin:
            try:
                found.append(self._from_file(work, path) if path else self._builtin(work))
            except UsageError as error:
                _report(work, "static", str(error))
        return found

    def _from_file(self, work: _Work, path: Path) -> Module:
        """A hand-written module is stored like any other, so that its values can be traced and replayed."""
        modules, name, code = self._store.modules, work.stored.name, read_module(path)
        return modules.find(name, module_id(code)) or modules.add(name, load_file(work.runner, path, code))

    def _made_names(self, task: str) -> set[str]:
        """Names that any generated or builtin version has had: a static metric never takes one over."""
        made = [module for module in self._store.modules.all(task) if module.origin != "file"]
        return {name for module in made for name in module.definitions}

    def _measure_best(self, work: _Work, module: Module, taken: Container[str]) -> None:
        """Feedback compares a program with the best under one version, so a new version measures the best too."""
        evaluations, name = self._store.evaluations, work.stored.name
        best = evaluations.best(name, work.run, work.task.revision)
        if best and best.output and evaluations.measurement(best, module.id) is None:
            with contextlib.suppress(OutputLost):
                output = self._store.outputs.get(name, best.output)
                evaluations.add_measurement(best, _apart(work.runner, module, output, taken)[0])


def _report(work: _Work, key: str, reason: str) -> None:
    work.errors[key] = f"{work.errors[key]} {reason}" if key in work.errors else reason


def _apart(
    runner: Runner, module: Module, output: Blob, taken: Container[str]
) -> tuple[Measurement, dict[str, Definition]]:
    """Measure an output, with a suffix on each name that is `taken`, and define every value."""
    found = runner.run(module, output)
    own = [name for name in (*found.metrics, *found.errors) if name != MODULE_ERROR]
    names = {name: _free_name(name, taken, own) if name in taken else name for name in own}
    metrics = {names[name]: value for name, value in found.metrics.items()}
    errors = {names.get(name, name): reason for name, reason in found.errors.items()}
    definitions = {
        names[name]: module.definitions.get(name) or Definition(name=name.removeprefix(AUX_PREFIX))
        for name in found.metrics
    }
    return Measurement(module.id, metrics, errors), definitions


def _free_name(name: str, taken: Container[str], own: Sequence[str]) -> str:
    candidates = (f"{name}_static{number if number > 1 else ''}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if candidate not in taken and candidate not in own)
