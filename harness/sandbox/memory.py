"""The resident memory of a job's whole tree of processes."""

import contextlib
import os
import sys
import time

import psutil

_RESCAN_SECONDS = 0.2
_FASTEST_GROWTH = 16 << 30
"""Bytes a second."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


def _pause(room: int) -> float:
    """Each look takes a core from the job for a moment, so the next is when the room could first be used up."""
    return min(max(room / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class MemoryMeter:
    def __init__(self, keeper: int, limit_mb: int, *, forks: bool) -> None:
        self._forks = forks
        self._keeper = keeper
        self._limit = limit_mb << 20
        self._processes: list[psutil.Process] = []
        self._next_look = time.monotonic() + _pause(self._limit)
        self._scanned = 0.0
        self._newest = ""

    def exceeded(self) -> bool:
        """Cheap to ask often."""
        if time.monotonic() < self._next_look:
            return False
        if time.monotonic() - self._scanned > _RESCAN_SECONDS and self._any_new_process():
            self._scanned = time.monotonic()
            with contextlib.suppress(psutil.Error):
                self._processes = [
                    process
                    for process in psutil.Process(self._keeper).children(recursive=True)
                    if self._of_job(process)
                ]
        room = self._limit - self._total(exact=False)
        self._next_look = time.monotonic() + _pause(room)
        if room >= 0:
            return False
        # Forks share pages, which the quick figure counts once for each of them.
        return sys.platform != "linux" or self._total(exact=True) > self._limit

    def _any_new_process(self) -> bool:
        if not self._forks:
            return not self._processes
        if sys.platform != "linux":
            return True
        with open("/proc/loadavg") as file:
            before, self._newest = self._newest, file.read().split()[-1]
        # Some containers show a made-up file, so now and then the answer is yes regardless.
        return before != self._newest or time.monotonic() - self._scanned > 10 * _RESCAN_SECONDS

    def _of_job(self, process: psutil.Process) -> bool:
        """Only the fork server shares the keeper's session."""
        try:
            return os.getsid(process.pid) != self._keeper
        except OSError:
            return False

    def _total(self, *, exact: bool) -> int:
        total = 0
        for process in self._processes:
            with contextlib.suppress(psutil.Error):
                try:
                    total += process.memory_full_info().pss if exact else process.memory_info().rss
                except psutil.AccessDenied:
                    total += process.memory_info().rss
        return total
