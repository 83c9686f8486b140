"""Primary evaluations on a Dask cluster. Models, modules and the store stay on the server."""

import contextlib
import functools
import hashlib
import logging
import os
import socket
import tempfile
import threading
import time
import uuid
import warnings
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from ..harness import scoring
from ..harness.errors import UsageError
from ..harness.primary import Primary
from ..harness.program import read_program
from ..harness.report import Ending, Event, Report
from ..harness.result import Failure, Validation
from ..harness.sandbox.visibility import task_files
from ..harness.task import Task
from ..harness.worker.blob import INLINE_BYTES, Blob
from . import node, parcels

ATTEMPTS = 20
CANCEL_CHECK_SECONDS = 0.05
SERVER_SETTINGS = {"model", "base_url", "template", "static", "description"}

_TASK_FILES = "The task's files"
_TASK_CURE = "Move large data out of its folder, to a path that every node has, and name that in the `read` setting."

log = logging.getLogger("auxeval")


class Cluster:
    """A `PrimaryRunner`. Safe to share between threads."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._connecting = threading.Lock()
        self._sending: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._listings: dict[Path, node.Mirror] = {}
        self._in_flight = Counter[str]()
        # A large program is meant to travel inside its job.
        warnings.filterwarnings("ignore", "Sending large graph")
        self._client = self._connect()
        if not self._client.nthreads():
            log.warning("The Dask scheduler has no workers yet. Jobs will wait for one.")

    def evaluate(
        self,
        task: Task,
        program: Path,
        *,
        files_to: Path | None = None,
        output_source: str | None = None,
        hidden: Sequence[Path] = (),
        cancel: threading.Event | None = None,
    ) -> Primary:
        cancel = cancel or threading.Event()
        hidden = [*hidden, files_to] if files_to else hidden
        folder, cwd = _places(task.folder)
        order = node.Order(
            release=node.release(),
            folder=folder,
            cwd=cwd,
            as_of=self._listing(task, hidden).as_of,
            evaluator=task.evaluator.name,
            source=task.source,
            settings=task.settings.model_dump(exclude_unset=True, exclude=SERVER_SETTINGS),
            program=program.name,
            files=_program_files(program, task),
            keep_saved=files_to is not None,
            output_source=output_source,
        )
        with self._counted(task) as ahead:
            outcome = self._outcome(order, task, hidden, -ahead, cancel)
        if outcome is None:
            report = Report(ending=Ending(failure=Failure(kind="cancelled", message="The evaluation was cancelled.")))
            return Primary(scoring.score(report, task.settings, Validation(), set[Event]()))
        if files_to:
            parcels.unpack(outcome.saved, files_to)
        return replace(outcome.primary, output=None if outcome.output is None else _blob(outcome.output))

    def close(self) -> None:
        self._client.close()

    def _outcome(
        self, order: node.Order, task: Task, hidden: Sequence[Path], priority: int, cancel: threading.Event
    ) -> node.Outcome | None:
        """None if cancelled. Dask itself moves a job from a dead worker. A lost scheduler is met by sending again."""
        prefer: str | None = None
        fault = "its workers kept leaving"
        for _ in range(ATTEMPTS):
            if cancel.is_set():
                return None
            try:
                reply = self._run(order, prefer, priority, cancel)
                if isinstance(reply, node.Outcome):
                    return reply
                if reply:
                    self._send_files(task, hidden, reply.address)
                    prefer = reply.address
            except KilledWorker as error:
                raise UsageError(
                    f"{error.allowed_failures + 1} Dask workers died while they held this job. Check their logs, "
                    "their memory, and that their wall time is longer than an evaluation."
                ) from error
            except (OSError, CancelledError, ClosedClientError) as error:
                prefer, fault = None, str(error)
                cancel.wait(0.5)
        raise UsageError(f"The Dask cluster at {self._address} did not run the job: {fault}. Check its logs.")

    def _run(
        self, order: node.Order, prefer: str | None, priority: int, cancel: threading.Event
    ) -> node.Outcome | node.OutOfDate | None:
        key = f"auxeval-{uuid.uuid4().hex}"
        # Dask would replace an argument that equals a key with that key's result.
        work = functools.partial(node.evaluate, order, key)
        future = self._connected().submit(
            work, key=key, priority=priority, workers=prefer, allow_other_workers=bool(prefer), fifo_timeout="1h"
        )
        done = threading.Event()

        def finished(_: object) -> None:
            done.set()

        future.add_done_callback(finished)
        while not done.wait(CANCEL_CHECK_SECONDS):
            if cancel.is_set():
                future.cancel()
                return None
        try:
            return future.result()
        finally:
            future.release()

    def _connected(self) -> Any:
        with self._connecting:
            # Dask's client would reconnect, but a restarted scheduler has forgotten the plugin.
            if self._client.status != "running" or self._client.scheduler_comm is not self._link:
                self._client.close()
                self._client = self._connect()
            return self._client

    def _connect(self) -> Any:
        try:
            client: Any = Client(self._address, set_as_default=False, name="auxeval")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"Can't reach a Dask scheduler at {self._address}: {error}. Start one with `dask scheduler`, "
                "and give --dask the address that it prints."
            ) from error
        try:
            client.register_plugin(node.Node())
        except ImportError as error:
            client.close()
            raise UsageError(f"A Dask worker can't load auxeval: {error}. Install auxeval[dask] there.") from error
        self._link: object = client.scheduler_comm
        return client

    @contextlib.contextmanager
    def _counted(self, task: Task) -> Generator[int]:
        """How many of the task's jobs are on the cluster already. Tasks with fewer go first."""
        with self._lock:
            ahead = self._in_flight[task.key]
            self._in_flight += Counter([task.key])
        try:
            yield ahead
        finally:
            with self._lock:
                self._in_flight -= Counter([task.key])

    def _listing(self, task: Task, hidden: Sequence[Path]) -> node.Mirror:
        """The task's files by content, dated by when they last differed."""
        as_of = time.time_ns()
        found: dict[Path, os.stat_result] = {}
        for path in {task.evaluator, *task_files(task.folder, hidden)}:
            with contextlib.suppress(FileNotFoundError):
                found[path] = path.stat()
        parcels.check_size(sum(stat.st_size for stat in found.values()), _TASK_FILES, _TASK_CURE)
        hashes = {
            str(path.relative_to(task.folder)): digest
            for path, stat in found.items()
            if (digest := _hash(path, stat.st_ctime_ns, stat.st_size))
        }
        with self._lock:
            last = self._listings.get(task.folder)
            if last is None or (last.hashes != hashes and last.as_of < as_of):
                last = self._listings[task.folder] = node.Mirror(as_of, hashes)
            return last

    def _send_files(self, task: Task, hidden: Sequence[Path], address: str) -> None:
        """Bring one worker's copy of the task's folder up to date, sending only the files that differ."""
        client, folder = self._connected(), _places(task.folder)[0]
        with self._sending[address]:
            new = self._listing(task, hidden)
            old: node.Mirror = client.run(node.mirror_of, folder, workers=[address])[address]
            if old.as_of < new.as_of:
                paths = [task.folder / name for name, digest in new.hashes.items() if old.hashes.get(name) != digest]
                changed = parcels.pack(paths, task.folder, _TASK_FILES, _TASK_CURE)
                client.run(node.update, folder, new, changed, workers=[address])


def _blob(data: bytes) -> Blob:
    if len(data) <= INLINE_BYTES:
        return Blob(data)
    with tempfile.NamedTemporaryFile(prefix="auxeval-output-") as file:
        file.write(data)
        file.flush()
        # Read-only, since metric modules get this descriptor.
        return Blob(os.open(file.name, os.O_RDONLY))


def _places(folder: Path) -> tuple[str, str]:
    """The task's folder and the working directory on a node. Where one holds the other here, it does there too."""
    cwd = Path.cwd()
    base = cwd if cwd in folder.parents else folder.parent
    top = Path(hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{base}:{folder}")).hexdigest()[:16])
    return str(top / folder.relative_to(base)), str(top / cwd.relative_to(base) if cwd.is_relative_to(base) else top)


def _program_files(path: Path, task: Task) -> list[parcels.Parcel]:
    program = read_program(path, task.folder)
    parts = [program.path] if program.path.is_dir() else [program.path, *program.beside]
    files = [file for part in parts for file in (task_files(part) if part.is_dir() else [part])]
    return parcels.pack(files, program.path.parent, "The program's files", "Give a smaller program.")


@functools.lru_cache(maxsize=1 << 16)
def _hash(path: Path, _changed: int, _size: int) -> str | None:
    """None for a file that a local job could not read either."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + ("x" if os.access(path, os.X_OK) else "")
    except OSError:
        return None
