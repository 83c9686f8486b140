"""The host's handle on one warm worker."""

import contextlib
import os
import select
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..worker import boot
from ..worker.channel import Channel
from ..worker.paths import is_under
from . import places, syscalls, system
from .environment import Environment
from .rules import Ruleset
from .scratch import Scratch

START_SECONDS = 300
"""How long a worker may take over its imports. This time never counts against a program."""


@dataclass(frozen=True)
class Spec:
    """What two jobs must have in common to share a worker."""

    python: str
    environment: Environment
    sandbox: bool
    sealed: bool = False
    network: bool = False
    writable: tuple[str, ...] = ()
    owner: str = ""


class WorkerDied(Exception):
    """The worker's own process is gone, which says nothing about the program."""


class Cancelled(Exception):
    """The job was cancelled before it started."""


class Worker:
    def __init__(self, spec: Spec) -> None:
        if spec.sandbox and (problem := system.problem()):
            raise UsageError(f"This system can't confine programs: {problem}. To run them anyway, use --sandbox off.")
        self.spec = spec
        try:
            self.scratch = Scratch()
        except OSError as error:
            raise UsageError(f"Can't make a scratch folder: {error}. Free some space, or set TMPDIR.") from error
        self.loaded: set[str] = set()
        self.idle_since = time.monotonic()
        self.installed: list[str] = []
        """Installed software, readable whole."""
        self.projects: list[str] = []
        """Other folders on the module path. They are users' folders, and may hold secrets."""
        self.refused: set[str] = set()
        self.rulesets: dict[str, Ruleset] = {}
        """Rules that are ready for its next job."""
        self._watched: dict[str, int] = {}
        self._spoilt = False
        ours, theirs = socket.socketpair()
        self.control = Channel(ours)
        home = {"HOME": self.scratch.home, "TMPDIR": self.scratch.tmp}
        try:
            with theirs, open(self.scratch.start_log, "wb") as log:
                self.process = subprocess.Popen(
                    [spec.python, boot.__file__, "keeper", str(theirs.fileno()), self.scratch.root],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    cwd=self.scratch.root,
                    env=home | dict(spec.environment),
                    start_new_session=True,
                )
                self._start_log = open(self.scratch.start_log, "rb")  # noqa: SIM115 - closed with the worker
        except OSError as error:
            ours.close()
            self.scratch.remove()
            raise UsageError(f"Can't start {spec.python}: {error.strerror}. Check the `python` setting.") from error

    @property
    def alive(self) -> bool:
        """Between jobs, a worker has nothing to say but that it is gone."""
        return not self._spoilt and not wait_readable(self.control.fileno(), 0)

    @property
    def usable(self) -> bool:
        """Whether it still runs, and no library that it has loaded has changed on disk."""
        return self.alive and all(_changed(path) == then for path, then in self._watched.items())

    def spoil(self) -> None:
        """Give it no other job."""
        self._spoilt = True

    def confine(self) -> None:
        from .broker import Broker

        seccomp = syscalls.for_worker(self.spec.network, system.landlock_abi())
        server, listeners = self._ask({"do": "confine", "seccomp": seccomp}, None)
        for listener in listeners:
            self.refused = Broker(listener, server, (*self.scratch.folders, *self.spec.writable)).refused

    def preload(self, modules: Sequence[str], cancel: threading.Event | None) -> str | None:
        """Import libraries. Returns one that makes forking unsafe, if any: this worker is then spoilt."""
        found, _ = self._ask({"do": "preload", "modules": list(modules)}, cancel)
        self.loaded.update(modules)
        if not self.installed:
            toolchains = not self.spec.sealed
            self.installed = places.installed(found["prefixes"], dict(self.spec.environment), toolchains=toolchains)
            outside = [folder for folder in places.fewest(found["folders"]) if not is_under(folder, self.installed)]
            self.installed += [folder for folder in outside if folder.endswith("-packages")]
            self.projects = [folder for folder in outside if not folder.endswith("-packages")]
        projects = set(self.projects)
        self._watched = {path: _changed(path) for path in found["watched"] if path not in projects} | self._watched
        return found["unsafe"]

    def _ask(self, order: dict[str, object], cancel: threading.Event | None) -> tuple[Any, list[int]]:
        deadline = time.monotonic() + START_SECONDS
        try:
            self.control.send(order)
            while not wait_readable(self.control.fileno(), 0.05):
                if cancel and cancel.is_set():
                    raise Cancelled
                if time.monotonic() > deadline:
                    raise WorkerDied(f"its imports took more than {START_SECONDS} s")
            return self.control.receive_descriptors()
        except (EOFError, ConnectionError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            said = self._start_log.read().decode(errors="replace").strip().splitlines()
            raise WorkerDied(said[-1] if said else f"{Path(self.spec.python).name} stopped with no message") from None

    def close(self) -> None:
        """End every process of this worker, and remove its folders."""
        self.control.close()
        self._start_log.close()
        for ruleset in self.rulesets.values():
            ruleset.close()
        assert self.process.stdin is not None
        with contextlib.suppress(OSError), self.process.stdin as lifeline:
            lifeline.write(b".")
        self.process.wait()
        self.scratch.remove()


def wait_readable(descriptor: int, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))


def _changed(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
