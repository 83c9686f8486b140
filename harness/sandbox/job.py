"""One job in a worker: its messages, its logs and its limits."""

import contextlib
import os
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Literal

from ..worker.blob import Blob
from ..worker.channel import Channel, Message, frame
from ..worker.codec import CodecError
from ..worker.processes import how_it_ended
from . import syscalls
from .logs import BoundedLog
from .memory import MemoryMeter
from .rules import Ruleset
from .worker import Worker

MAX_LOG_BYTES = 300_000
"""Of raw output. Bytes that are not UTF-8 triple in size as text, and the log stays under 1 MB even so."""

_CHECK_SECONDS = 0.05
_END_SECONDS = 30


class JobEnded(Exception):
    def __init__(self, kind: Literal["timeout", "memory", "crashed", "cancelled"], message: str) -> None:
        super().__init__(message)
        self.kind: Literal["timeout", "memory", "crashed", "cancelled"] = kind
        self.message = message


class Job:
    def __init__(self, worker: Worker, memory_mb: int, cancel: threading.Event | None = None) -> None:
        self.log = BoundedLog(MAX_LOG_BYTES)
        self.program_log = BoundedLog(MAX_LOG_BYTES)
        self.events = BoundedLog(MAX_LOG_BYTES)
        self.worker_died = False
        self._worker = worker
        self._cancel = cancel
        self._memory_mb = memory_mb
        self._memory = MemoryMeter(worker.process.pid, memory_mb, forks=not worker.spec.sealed)
        self._exit_code: int | None = None
        self._running = False
        self._outbox: deque[tuple[memoryview, list[int], list[Blob]]] = deque()
        self._pipes: dict[int, tuple[BoundedLog, ...]] = {}
        self._poll = select.poll()
        self._listening = True
        ours, self._theirs = socket.socketpair()
        ours.setblocking(False)
        self._channel = Channel(ours, trusted=False)

    def start(self, entry: str, cwd: str, rules: Mapping[str, Ruleset]) -> None:
        """Start `entry`, a function named as "module:name", under `rules`."""
        spec, scratch = self._worker.spec, self._worker.scratch
        self._worker.refused.clear()
        with contextlib.ExitStack() as handed_over:
            handed_over.callback(self._theirs.close)
            descriptors = {"channel": self._theirs.fileno()} | {name: each.descriptor for name, each in rules.items()}
            descriptors["log"] = self._pipe(handed_over, self.log)
            if not spec.sealed:
                descriptors["program_log"] = self._pipe(handed_over, self.log, self.program_log)
                # Read and write, so that the pipe has no end of file between two writers.
                self._pipes[os.open(scratch.program_log, os.O_RDWR | os.O_NONBLOCK)] = (self.program_log,)
                self._pipes[os.open(scratch.events, os.O_RDWR | os.O_NONBLOCK)] = (self.events,)
            seccomp = syscalls.for_sealed_job() if spec.sealed and spec.sandbox else None
            order = {"do": "start", "entry": entry, "cwd": cwd, "sealed": spec.sealed, "seccomp": seccomp}
            self._running = True
            with contextlib.suppress(ConnectionError):  # The first wait finds that the worker died.
                self._worker.control.send_descriptors(order | {"descriptors": [*descriptors]}, [*descriptors.values()])
        for descriptor in (*self._pipes, self._channel.fileno(), self._worker.control.fileno()):
            self._poll.register(descriptor, select.POLLIN)

    def send(self, value: object, *blobs: Blob) -> None:
        """Queue a message. What the job does not take at once goes out during `receive`."""
        parts = [Blob.of(value), *blobs]
        data, descriptors = frame([part.content for part in parts])
        self._outbox.append((memoryview(data), descriptors, parts))
        self._flush()

    def receive(self, timeout: float) -> Message:
        """The job's next message. Raises `JobEnded`, with every process of the job dead, if none comes."""
        deadline = time.monotonic() + timeout
        try:
            while (message := self._channel.pop()) is None:
                if not self._running and not self._read_channel():
                    raise self._death()
                self._check(deadline, timeout)
                if self._running:
                    self._pump(min(_CHECK_SECONDS, deadline - time.monotonic()))
        except CodecError as error:
            self.end()
            raise JobEnded("crashed", f"sent a message that can't be read: {error}") from None
        except JobEnded:
            self.end()
            raise
        return message

    def end(self) -> None:
        """Kill what is left of the job, and wait until it is gone."""
        self._stop_listening()
        if self._running:
            with contextlib.suppress(ConnectionError):
                self._worker.control.send({"do": "end"})
        deadline = time.monotonic() + _END_SECONDS
        while self._running:
            self._pump(_CHECK_SECONDS)
            if time.monotonic() > deadline:
                self._running, self.worker_died = False, True
        if self.worker_died:
            self._worker.spoil()
        for descriptor in list(self._pipes):
            while not self.worker_died and self._read_pipe(descriptor):
                pass

    def close(self) -> None:
        self._theirs.close()
        self._channel.close()
        while self._pipes:
            os.close(self._pipes.popitem()[0])

    def _pipe(self, handed_over: contextlib.ExitStack, *logs: BoundedLog) -> int:
        reader, writer = os.pipe()
        handed_over.callback(os.close, writer)
        os.set_blocking(reader, False)
        self._pipes[reader] = logs
        return writer

    def _check(self, deadline: float, timeout: float) -> None:
        if self._cancel and self._cancel.is_set():
            raise JobEnded("cancelled", "was cancelled")
        if self._memory.exceeded():
            raise JobEnded("memory", f"used more than the limit of {self._memory_mb:,} MB of memory")
        if time.monotonic() >= deadline:
            raise JobEnded("timeout", f"ran longer than the limit of {timeout:.3g} s")

    def _death(self) -> JobEnded:
        if self._exit_code is None:
            return JobEnded("crashed", "lost its worker")
        return JobEnded("crashed", how_it_ended(self._exit_code))

    def _pump(self, seconds: float) -> None:
        for descriptor, events in self._poll.poll(max(seconds, 0) * 1000):
            if descriptor in self._pipes:
                self._read_pipe(descriptor)
            elif descriptor == self._worker.control.fileno():
                self._read_control()
            else:
                if events & select.POLLOUT:
                    self._flush()
                self._read_channel()

    def _read_control(self) -> None:
        self._running = False
        try:
            self._exit_code = self._worker.control.receive()[0]
        except EOFError:
            self.worker_died = True

    def _read_channel(self) -> bool:
        if not self._listening:
            return False
        try:
            self._channel.fill()
        except BlockingIOError:
            return False
        except EOFError:
            self._stop_listening()
        return self._listening

    def _stop_listening(self) -> None:
        if self._listening:
            self._listening = False
            with contextlib.suppress(KeyError):
                self._poll.unregister(self._channel.fileno())

    def _read_pipe(self, descriptor: int) -> bool:
        try:
            data = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        for log in self._pipes[descriptor]:
            log.add(data)
        if not data:
            self._poll.unregister(descriptor)
            os.close(descriptor)
            del self._pipes[descriptor]
        return bool(data)

    def _flush(self) -> None:
        connection = self._channel.socket
        try:
            while self._outbox:
                data, descriptors, parts = self._outbox[0]
                sent = socket.send_fds(connection, [data], descriptors) if descriptors else connection.send(data)
                self._outbox[0] = (data[sent:], [], parts)
                if sent == len(data):
                    self._outbox.popleft()
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outbox.clear()
        if self._listening:
            self._poll.register(connection, select.POLLIN | (select.POLLOUT if self._outbox else 0))
