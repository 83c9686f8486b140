"""The fork server: it holds imported libraries and nothing else, and runs one job at a time in forks of itself."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import sys
from typing import Any, Protocol

from . import child, kernel, preload, processes
from .channel import Channel

START_PROGRAM = b"p"
"""With two sockets: the program's channel, and one that gets its exit code and whose closing kills it."""
SWEEP = b"s"
"""With one socket, which is closed once the job's first process is the only one left."""

_PROGRAM_ENTRY = f"{__package__}.program:serve"


class _Closable(Protocol):
    def close(self) -> None: ...


class Server:
    def __init__(self, control: Channel, keeper: socket.socket) -> None:
        self._control = control
        self._keeper = keeper
        self._spares: list[tuple[int, socket.socket]] = []
        self._programs: dict[int, socket.socket] = {}
        self._forks = 0
        self._child_ended, self._wakeup = socket.socketpair()
        # A fork must hold none of these: with one it could command the server, or widen its own rules.
        self._private: list[_Closable] = [control, keeper, self._child_ended, self._wakeup]
        self._job_descriptors: list[int] = []

    def run(self) -> None:
        kernel.adopt_orphans()
        self._wakeup.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda _number, _frame: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # A call that waits for the broker starts again, and does not fail.
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        try:
            while True:
                self._wait([])
                order, descriptors = self._control.receive_descriptors()
                if order["do"] == "confine":
                    self._confine(order)
                elif order["do"] == "preload":
                    self._end_all()
                    unsafe = preload.preload(order["modules"])
                    self._control.send({"unsafe": unsafe, **preload.environment()})
                elif order["do"] == "start":
                    self._run_job(order, dict(zip(order["descriptors"], descriptors)))
        except (EOFError, BrokenPipeError):
            pass
        finally:
            self._end_all()

    def _confine(self, order: dict[str, Any]) -> None:
        kernel.drop_privileges()
        listener = kernel.filter_calls(*order["seccomp"], listen=True)
        self._control.send_descriptors(os.getpid(), [] if listener is None else [listener])
        if listener is not None:
            os.close(listener)

    def _wait(self, others: list[socket.socket]) -> list[Any]:
        if self._control.pending:
            return [self._control]
        ready = select.select([self._control, self._keeper, *others], [], [])[0]
        if self._keeper in ready:
            raise EOFError
        return ready

    def _run_job(self, order: dict[str, Any], descriptors: dict[str, int]) -> None:
        requests, launcher = socket.socketpair()
        self._private += [requests, launcher]
        self._job_descriptors = list(descriptors.values())
        self._forks = 0
        given = {name: descriptors[name] for name in ("channel", "log", "rules") if name in descriptors}
        job = self._start(order, given if order["sealed"] else {**given, "launcher": launcher.fileno()})
        self._job_descriptors.remove(descriptors["channel"])
        os.close(descriptors["channel"])

        ended = None
        while ended is None:
            ready = self._wait([self._child_ended, requests, *self._programs.values()])
            if self._control in ready:
                self._control.receive()
                processes.kill([job], groups=True)
                ended = os.waitpid(job, 0)[1]
            elif self._child_ended in ready:
                ended = self._reap(job)
            elif requests in ready:
                self._serve(requests, job, order, descriptors)
            else:
                abandoned = [pid for pid, status in self._programs.items() if status in ready]
                processes.kill(abandoned, groups=True)
                for pid in abandoned:
                    self._programs.pop(pid).close()
                    os.waitpid(pid, 0)

        if sys.platform != "linux":
            with contextlib.suppress(OSError):
                os.killpg(job, signal.SIGKILL)
        self._end_all()
        self._private[-2:] = []
        for connection in (requests, launcher):
            connection.close()
        while self._job_descriptors:
            os.close(self._job_descriptors.pop())
        self._control.send(os.waitstatus_to_exitcode(ended))
        while len(self._spares) < min(self._forks, 2):
            self._spares.append(self._fork())

    def _serve(self, requests: socket.socket, job: int, order: dict[str, Any], descriptors: dict[str, int]) -> None:
        """Answer a request from the job. The job may be hostile, so it chooses neither code nor rules."""
        request, given, _, _ = socket.recv_fds(requests, 1, 2)
        self._job_descriptors += given
        if request == START_PROGRAM and len(given) == 2:
            chosen = {"channel": given[0], "log": descriptors["program_log"]}
            if "program_rules" in descriptors:
                chosen["rules"] = descriptors["program_rules"]
            pid = self._start({**order, "entry": _PROGRAM_ENTRY}, chosen)
            self._programs[pid] = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, os.dup(given[1]))
        elif request == SWEEP:
            for _ in range(2):  # The second pass meets what was being forked during the first.
                processes.kill(set(processes.descendants(os.getpid())) - {job, *(pid for pid, _ in self._spares)})
        for descriptor in given:
            self._job_descriptors.remove(descriptor)
            os.close(descriptor)

    def _reap(self, job: int) -> int | None:
        self._child_ended.recv(4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == job:
                return ended[1]
            if status := self._programs.pop(ended[0], None):
                with status, contextlib.suppress(OSError):
                    status.send(b"%d" % os.waitstatus_to_exitcode(ended[1]), socket.MSG_DONTWAIT)
        return None

    def _start(self, order: dict[str, Any], descriptors: dict[str, int]) -> int:
        self._forks += 1
        while True:
            pid, orders = self._spares.pop(0) if self._spares else self._fork()
            # A spare may have been killed while it waited.
            with orders, contextlib.suppress(BrokenPipeError):
                Channel(orders).send_descriptors({**order, "descriptors": [*descriptors]}, [*descriptors.values()])
                return pid

    def _fork(self) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        child.flush()
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            for held in [ours, *self._private, *self._programs.values(), *(orders for _, orders in self._spares)]:
                held.close()
            for descriptor in self._job_descriptors:
                os.close(descriptor)
            child.run(theirs)
        theirs.close()
        return pid, ours

    def _end_all(self) -> None:
        known = dict([*self._spares, *self._programs.items()])
        processes.kill(known, groups=True)
        for pid, connection in known.items():
            connection.close()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        self._spares.clear()
        self._programs.clear()
        processes.end_descendants()
