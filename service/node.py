"""What runs in each Dask worker: warm confined workers, and copies of the tasks' folders."""

import asyncio
import contextlib
import functools
import shutil
import tempfile
import threading
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from ..harness.errors import UsageError
from ..harness.primary import Harness, Primary
from ..harness.settings import Settings
from ..harness.task import Task
from .parcels import Parcel, pack, unpack

PLUGIN = "auxeval"

release = functools.cache(lambda: version("auxeval"))


@dataclass(frozen=True)
class Order:
    release: str
    folder: str
    """Names the task's folder among those of every server."""
    cwd: str
    as_of: int
    """The copy of the task's folder must be this recent."""
    evaluator: str
    source: bytes
    settings: dict[str, object]
    program: str
    files: list[Parcel]
    keep_saved: bool
    output_source: str | None


@dataclass(frozen=True)
class Outcome:
    primary: Primary
    """Without its output, which may be an open file."""
    output: bytes | None
    saved: list[Parcel]


@dataclass(frozen=True)
class OutOfDate:
    """The worker at this address needs the task's files first."""

    address: str


@dataclass
class Mirror:
    as_of: int = 0
    hashes: dict[str, str] = field(default_factory=dict[str, str])


class Node(WorkerPlugin):
    name = PLUGIN
    # A second server, or the same one restarted, must not replace the plugin under running jobs.
    idempotent = True

    def setup(self, worker: Any) -> None:
        # Dask clears this folder away, also after a worker was killed.
        self._folder = Path(worker.local_directory).resolve() / PLUGIN
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._harness = Harness()
        self._cancels: dict[object, threading.Event] = {}
        self._updating = threading.Lock()
        self.mirrors: dict[str, Mirror] = {}

    def teardown(self, worker: Any) -> None:
        for cancel in self._cancels.values():
            cancel.set()
        self._harness.close()

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        """Dask can't stop a running task. It only marks it cancelled, also when the server that sent it has died."""
        if finish == "executing":
            self._cancels.setdefault(key, threading.Event())
        elif finish in ("cancelled", "released", "memory", "error") and (cancel := self._cancels.pop(key, None)):
            cancel.set()

    def update(self, folder: str, new: Mirror, changed: list[Parcel]) -> None:
        place = self._folder / "tasks" / folder
        with self._updating:
            old = self.mirrors.get(folder, Mirror())
            for path in (place / name for name in old.hashes.keys() - new.hashes.keys()):
                path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    for parent in path.parents[: len(path.parts) - len(place.parts) - 1]:
                        parent.rmdir()
            unpack(changed, place)
            self.mirrors[folder] = new

    def evaluate(self, order: Order, key: str) -> Outcome | None:
        """None if Dask has withdrawn the job."""
        if (cancel := self._cancels.get(key)) is None:
            return None
        # A Dask thread stands for one core.
        settings = Settings.model_validate({"threads": 1} | order.settings)
        tasks = self._folder / "tasks"
        task = Task(tasks / order.folder / order.evaluator, settings, order.source, cwd=tasks / order.cwd)
        (tasks / order.cwd).mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="job-", dir=self._folder))
        try:
            unpack(order.files, scratch / "program")
            results = scratch / "results"
            primary = self._harness.evaluate(
                task,
                scratch / "program" / order.program,
                files_to=results if order.keep_saved else None,
                output_source=order.output_source,
                cancel=cancel,
            )
            if cancel.is_set():
                return None
            files = [path for path in results.rglob("*") if path.is_file()]
            saved = pack(files, results, "The files that the evaluator saved", "Save less, or give no results_dir.")
            return Outcome(replace(primary, output=None), primary.output and bytes(primary.output.view()), saved)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def evaluate(order: Order, key: str) -> Outcome | OutOfDate | None:
    worker: Any = get_worker()
    if order.release != release():
        raise UsageError(
            f"The Dask worker {worker.address} has auxeval {release()}, and the server {order.release}. "
            "Install the same version on both."
        )
    node: Node = worker.plugins[PLUGIN]
    if node.mirrors.get(order.folder, Mirror()).as_of < order.as_of:
        return OutOfDate(worker.address)
    return node.evaluate(order, key)


def mirror_of(folder: str, dask_worker: Any) -> Mirror:
    return dask_worker.plugins[PLUGIN].mirrors.get(folder, Mirror())


async def update(folder: str, new: Mirror, changed: list[Parcel], dask_worker: Any) -> None:
    """`Client.run` calls this in the worker's event loop, which must stay free for heartbeats."""
    await asyncio.to_thread(dask_worker.plugins[PLUGIN].update, folder, new, changed)
