"""Ending a tree of processes, and saying how one ended."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Collection


def descendants(root: int) -> list[int]:
    """Every process below `root`, on Linux. Elsewhere, process groups have to do."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2] or (b"X", b"0")
                if state != b"X":
                    children.setdefault(int(parent), []).append(int(name))
    found = list(children.get(root, ()))
    for pid in found:
        found += children.get(pid, ())
    return found


def kill(pids: Collection[int], *, groups: bool = False) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            if groups:
                os.killpg(pid, signal.SIGKILL)


def end_descendants() -> None:
    """Kill and reap everything below this process. It adopts orphans, so having no child means having none left."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                kill(descendants(os.getpid()))
                os.waitpid(-1, 0)


def how_it_ended(code: int) -> str:
    """Words for an exit code as `subprocess` gives it."""
    if code >= 0:
        return f"exited with status {code}"
    name = next((known.name for known in signal.Signals if known == -code), str(-code))
    return f"was killed by signal {name}"


def remove_tree(path: str) -> None:
    """Remove a folder in which a program may have taken away our rights, or nested without end."""
    try:
        shutil.rmtree(path)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        import subprocess

        for command in (["chmod", "-R", "u+rwx", path], ["rm", "-rf", path]):
            subprocess.run(command, stderr=subprocess.DEVNULL, check=False)
