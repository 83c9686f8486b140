"""Calls a program in a process of its own, from which it can't touch the evaluator. Only plain data crosses."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import sys
import time
from typing import Any

from . import boot, child, watch
from .channel import Channel
from .codec import CodecError
from .loading import new_module
from .processes import how_it_ended
from .refusals import Refusals
from .scene import PROGRAM, Scene
from .server import START_PROGRAM

_PROGRAM_FAILURES = ("error", "crashed", "memory")
_REFUSALS = ("read", "write", "network", "connect")


class ProgramError(Exception):
    """The program raised, crashed or ran out of time. Uncaught, it is the program's failure."""

    def __init__(self, message: str, kind: str = "error", line: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.line = line


def call(program_path: str | os.PathLike[str], name: str, /, *args: object, **kwargs: object) -> Any:
    """Call one function of the program in a fresh process, and return its value."""
    with load(program_path) as program:
        return program.call(name, *args, **kwargs)


def load(program_path: str | os.PathLike[str], *, timeout: float | None = None) -> Program:
    """A process for many calls, each of at most `timeout` seconds. After a crash, the next call starts a new one."""
    return Program(os.path.abspath(program_path), timeout)


class Program:
    def __init__(self, path: str, timeout: float | None) -> None:
        self.seconds = 0.0
        """The wall time of the last call, as the evaluator's clock saw it."""
        self._path = os.path.join(path, "main.py") if os.path.isdir(path) else path
        self._timeout = timeout
        self._process: _Process | None = None

    def call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        try:
            if self._process is None:
                self._start()
            started = time.perf_counter()
            try:
                value = self._ask([name, args, kwargs])
            finally:
                self.seconds = time.perf_counter() - started
        except ProgramError as error:
            if watch.current:
                watch.current.scene.tell("raised", str(error), line=error.line)
            raise
        if watch.current:
            watch.current.capture.record(name, value)
        return value

    def close(self) -> None:
        if self._process:
            self._process.close()
            self._process = None

    def __enter__(self) -> Program:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._process = _Process()
        scene = watch.current.scene if watch.current else Scene("", [self._path], [], [], [])
        if watch.current:
            watch.current.touched = True
        writable = [folder for folder in scene.writable if folder not in (scene.results, scene.calls)]
        try:
            self._ask([self._path, os.getcwd(), sys.path, [[*scene.program, self._path], [], writable, scene.guards]])
        except ProgramError:
            self.close()
            raise

    def _ask(self, request: list[Any]) -> Any:
        assert self._process is not None
        try:
            reply = self._process.ask(request, self._timeout)
            for kind, target in reply["refused"]:
                if watch.current and kind in _REFUSALS:
                    watch.current.scene.tell(kind, str(target))
            if "value" in reply:
                return reply["value"]
            message, kind, line = reply["error"]
        except (ProgramError, TypeError, ValueError, LookupError) as error:
            if isinstance(error, _BadArguments):
                raise
            self.close()
            if isinstance(error, ProgramError):
                raise
            raise ProgramError("The program sent a reply that can't be read", "crashed") from None
        known = kind if kind in _PROGRAM_FAILURES else "error"
        raise ProgramError(str(message), known, line if type(line) is int and 0 < line < 1 << 31 else None)


class _BadArguments(ValueError):
    """The evaluator passed something that is past a limit."""


class _Process:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._status, their_status = socket.socketpair()
        self._channel = Channel(ours, trusted=False)
        self._plain: Any = None
        with theirs, their_status:
            given = [theirs.fileno(), their_status.fileno()]
            if child.launcher:
                socket.send_fds(child.launcher, [START_PROGRAM], given)
            else:
                import subprocess

                command = [sys.executable, boot.__file__, "program", str(given[0])]
                self._plain = subprocess.Popen(command, pass_fds=given, stdin=subprocess.DEVNULL)

    def ask(self, request: object, timeout: float | None) -> Any:
        deadline = None if timeout is None else time.monotonic() + timeout
        waiting = select.poll()
        waiting.register(self._channel, select.POLLIN)
        waiting.register(self._status, select.POLLIN)
        try:
            try:
                self._channel.send(request)
            except CodecError as error:
                raise _BadArguments(f"Can't pass the arguments to the program: {error}") from None
            while (message := self._channel.pop()) is None:
                ready = waiting.poll(None if deadline is None else max(deadline - time.monotonic(), 0) * 1000)
                if not ready:
                    raise ProgramError(f"The call ran longer than its limit of {timeout:g} s", "timeout")
                if self._channel.fileno() not in dict(ready):
                    raise EOFError
                self._channel.fill()
        except (EOFError, ConnectionError):
            raise ProgramError(f"The program {self._death()}", "crashed") from None
        return message[0]

    def _death(self) -> str:
        self._status.settimeout(1)
        try:
            said = self._status.recv(16)
        except OSError:
            return "closed its connection to the evaluator"
        return how_it_ended(self._plain.wait() if self._plain else int(said or -9))

    def close(self) -> None:
        self._status.close()
        self._channel.close()
        if self._plain:
            self._plain.kill()
            self._plain.wait()


class _OwnScene(Scene):
    """The program's side, whose events travel with its replies."""

    refused: list[tuple[object, object]]

    def deliver(self, event: dict[str, object]) -> None:
        self.refused.append((event["kind"], event["text"]))


def serve(channel: Channel) -> None:
    """The program's process."""
    (path, cwd, search, groups), _ = channel.receive()
    scene = _OwnScene("", *groups)
    scene.refused = []
    os.chdir(cwd)
    folder = os.path.dirname(path)
    several_files = set(scene.program) != {path}
    sys.path[:] = [folder, *search] if several_files else [*search, folder]
    sys.argv = [path]
    refusals = Refusals(scene, lambda _: None)
    watch.audit(refusals.handlers())
    sys.meta_path.append(refusals)

    stem = os.path.splitext(os.path.basename(path))[0]
    name = stem if stem.isidentifier() and stem not in sys.modules else PROGRAM
    module, run = new_module(name, path)
    _answer(channel, scene, run)
    while True:
        (function, args, kwargs), _ = channel.receive()
        _answer(channel, scene, lambda: getattr(module, function)(*args, **kwargs))  # noqa: B023 - called at once


def _answer(channel: Channel, scene: _OwnScene, work: Any) -> None:
    pid = os.getpid()
    try:
        reply = {"value": work(), "refused": scene.refused}
        if os.getpid() != pid:  # A fork that the program let run on.
            os._exit(0)
        child.flush()
        try:
            channel.send(reply)
        except CodecError as error:
            raise ValueError(f"the returned value can't be passed on: {error}") from None
    except BaseException as error:
        if os.getpid() != pid:
            os._exit(0)
        child.flush()
        _, text, line = scene.blame(error)
        channel.send({"error": [text, failure_kind(error), line], "refused": scene.refused})
    scene.refused = []


def failure_kind(error: BaseException) -> str:
    return "crashed" if isinstance(error, SystemExit) else "memory" if isinstance(error, MemoryError) else "error"


def main(descriptor: str) -> None:
    """Where no worker stands by, as when the user runs an evaluator by hand."""
    with contextlib.suppress(EOFError, BrokenPipeError):
        serve(Channel(socket.socket(fileno=int(descriptor))))
