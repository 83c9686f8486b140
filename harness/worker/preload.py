"""Importing libraries into the fork server, as long as forking stays safe."""

from __future__ import annotations

import contextlib
import gc
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any


def preload(names: Sequence[str]) -> str | None:
    """Import what can be imported. Returns the first module after which a fork would not be faithful, if any."""
    _silence_dotenv()
    gc.disable()
    for name in names:
        # The job meets the same fault in its own import, and reports it there.
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)
        if _threads_remain():
            return name
    # A collection in a fork would touch, and so copy, every page.
    gc.freeze()
    gc.enable()
    return None


def environment() -> dict[str, list[str]]:
    """Where this Python keeps its modules, and the files whose change makes the loaded ones stale."""
    prefixes = sorted({sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix})
    folders = [folder for folder in sys.path if os.path.exists(folder)]
    editable: list[str] = []
    installed = tuple(os.path.join(prefix, "lib") for prefix in prefixes)
    watched = list(folders)
    for name, module in list(sys.modules.items()):
        names: dict[str, Any] = getattr(module, "__dict__", {})
        if name.startswith("__editable__"):
            editable += names.get("MAPPING", {}).values()
        file = names.get("__file__")
        if isinstance(file, str) and not file.startswith(installed) and not name.startswith(("auxeval", "__m")):
            watched.append(file)
    return {"prefixes": prefixes, "folders": folders + editable, "watched": watched}


def reseed() -> None:
    """Give a fork random streams of its own, as a new interpreter has. `random` does this itself."""
    for name in ("numpy.random", "torch"):
        if name in sys.modules:
            sys.modules[name].seed()


def _silence_dotenv() -> None:
    """Libraries call `load_dotenv` on import, and python-dotenv before 1.2 has no switch against it."""
    disabled = os.environ.get("PYTHON_DOTENV_DISABLED") == "1"
    if disabled and "dotenv" not in sys.modules and importlib.util.find_spec("dotenv"):
        with contextlib.suppress(ImportError, AttributeError):
            importlib.import_module("dotenv.main").DotEnv.parse = _nothing


def _nothing(_: object) -> tuple[()]:
    return ()


def _threads_remain() -> bool:
    """Whether a thread runs that a fork would lose. CUDA, JAX and OpenMP all start some."""
    if threading.active_count() > 1:
        return True
    if not _native_threads():
        return False
    # BLAS shuts its pool down before a fork and starts it again on demand, so it passes this test.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return _native_threads()


def _native_threads() -> bool:
    for thread in os.listdir("/proc/self/task") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as name:
            if int(thread) != os.getpid() and not name.read().startswith("jemalloc"):
                return True
    return False
