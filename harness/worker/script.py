"""ShinkaEvolve's contract: a script that writes `metrics.json` and `correct.json`."""

from __future__ import annotations

import atexit
import contextlib
import io
import json
import os
import socket
import sys
import threading
from collections.abc import Mapping
from typing import Any

from . import child
from .loading import new_module
from .server import SWEEP
from .verdict import NO_SCORE, ContractError, Verdict
from .watch import RESULT_FILES, Watch

MAX_RESULT_BYTES = 64 << 20


class NoResult(Exception):
    """The script ended without writing its files."""


class Script:
    def __init__(self, order: Mapping[str, Any], watch: Watch) -> None:
        self._watch = watch
        self._paths = [os.path.join(watch.scene.results, name) for name in RESULT_FILES]
        self._writes = 0
        self._pid = os.getpid()
        watch.before_result = self._before_result
        options = [text for key, value in order["args"].items() for text in (f"--{key}", str(value))]
        sys.argv = [order["evaluator"], "--program_path", order["program"], "--results_dir", watch.scene.results]
        sys.argv += options
        self._module, self.run = new_module("__main__", order["evaluator"])
        self._module.__spec__ = None

    def verdict(self) -> Verdict:
        """What the script wrote, once it has done what Python does at exit."""
        if None in (files := self._read()):
            for thread in threading.enumerate():
                if not thread.daemon and thread is not threading.current_thread() and "Pool" not in thread.name:
                    thread.join()
            files = self._read()
        writes = self._writes
        atexit._run_exitfuncs()  # pyright: ignore[reportPrivateUsage]
        if self._writes > writes:
            files = self._read()
        elif self._read() != files:
            self._watch.scene.tell("tampered", "changed the evaluator's result files at exit")
        if files == [None, None] or (self._watch.program_spawned and not self._writes):
            raise NoResult
        metrics, correct = (_parsed(name, data) for name, data in zip(RESULT_FILES, files))
        verdict = Verdict(metrics.pop("combined_score", NO_SCORE), correct.pop("correct", False))
        verdict.public = metrics.pop("public", None) or {}
        verdict.private = metrics.pop("private", None) or {}
        verdict.feedback = metrics.pop("text_feedback", None)
        verdict.reason = correct.pop("error", None)
        verdict.extra = {**correct, **metrics}
        return verdict

    def _read(self) -> list[bytes | None]:
        for value in list(vars(self._module).values()):
            if isinstance(value, io.IOBase) and not value.closed:
                value.flush()
        contents: list[bytes | None] = [None, None]
        for index, path in enumerate(self._paths):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                contents[index] = file.read(min(os.path.getsize(path), MAX_RESULT_BYTES + 1))
        return contents

    def _before_result(self) -> None:
        """Processes that the program left behind could write over the result, so they end first."""
        self._writes += 1
        if self._watch.program_spawned and child.launcher and os.getpid() == self._pid:
            self._watch.program_spawned = False
            done, theirs = socket.socketpair()
            with done:
                with theirs:
                    socket.send_fds(child.launcher, [SWEEP], [theirs.fileno()])
                done.recv(1)
            for path in self._paths if self._writes == 1 else ():
                with contextlib.suppress(OSError):
                    os.remove(path)


def _parsed(name: str, data: bytes | None) -> dict[str, Any]:
    if data is None:
        raise ContractError(f"it wrote no {name} in --results_dir. Write both {' and '.join(RESULT_FILES)}")
    if len(data) > MAX_RESULT_BYTES:
        raise ContractError(f"its {name} is larger than the limit of {MAX_RESULT_BYTES >> 20} MiB")
    try:
        parsed = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ContractError(f"its {name} is not valid JSON ({error})") from None
    if not isinstance(parsed, dict):
        raise ContractError(f"its {name} must hold a JSON object")
    return parsed  # pyright: ignore[reportUnknownVariableType]
