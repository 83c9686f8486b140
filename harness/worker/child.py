"""A fork of the server: it waits for its orders, confines itself and runs an entry point."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from . import kernel, preload
from .channel import Channel

MAX_FILE_BYTES = 8 << 30

launcher: socket.socket | None = None
"""Where this job asks the server for things that only the server can do."""


def run(orders: socket.socket) -> NoReturn:
    code = 1
    try:
        _detach()
        preload.reseed()
        order, descriptors = Channel(orders).receive_descriptors()
        orders.close()
        channel = _enter(order, dict(zip(order["descriptors"], descriptors)))
        module, _, function = order["entry"].partition(":")
        with contextlib.suppress(EOFError, BrokenPipeError):
            getattr(importlib.import_module(module), function)(channel)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        flush()
        os._exit(code)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # pyright: ignore[reportOptionalMemberAccess]


def _detach() -> None:
    os.setsid()
    kernel.die_with_parent()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    atexit._clear()  # pyright: ignore[reportPrivateUsage]
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, MAX_FILE_BYTES)):
        with contextlib.suppress(ValueError):  # The system's own limit is lower.
            resource.setrlimit(limit, (most, most))
    if sys.platform == "linux":
        # If the machine runs out of memory between two checks, the job goes first.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"1000")


def _enter(order: dict[str, Any], descriptors: dict[str, int]) -> Channel:
    global launcher
    os.dup2(descriptors["log"], 1)
    os.dup2(descriptors["log"], 2)
    os.close(descriptors["log"])
    # A job that is killed has then still logged its last lines.
    sys.stdout.reconfigure(line_buffering=True)  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType]
    sys.dont_write_bytecode = True
    os.chdir(order["cwd"])
    if "launcher" in descriptors:
        launcher = socket.socket(fileno=descriptors["launcher"])
    if order["seccomp"]:
        kernel.filter_calls(*order["seccomp"], listen=False)
    if "rules" in descriptors:
        kernel.restrict_files(descriptors["rules"])
        os.close(descriptors["rules"])
    if order["sealed"]:
        os.environ.clear()
    return Channel(socket.socket(fileno=descriptors["channel"]))
