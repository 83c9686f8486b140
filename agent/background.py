"""Work that outlives the evaluation that started it."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Hashable

from ..harness.errors import UsageError

_CANCEL_SECONDS = 0.05


class Errand:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.done = threading.Event()
        self.error: str | None = None

    def wait(self, bound: float, cancel: threading.Event | None) -> bool:
        """Whether it ended within `bound` seconds of its start, so that a slow one holds up only its first callers."""
        while not (cancel and cancel.is_set()) and (left := self.started + bound - time.monotonic()) > 0:
            if self.done.wait(min(left, _CANCEL_SECONDS) if cancel else left):
                break
        return self.done.is_set()


class Background:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Hashable, Errand] = {}

    def start(self, key: Hashable, work: Callable[[], object]) -> Errand:
        """Start `work`, or join the errand that is running under the same key."""
        with self._lock:
            if key not in self._running:
                # A reply is paid for, so a program that never calls `close` still waits for it.
                atexit.unregister(self.close)
                atexit.register(self.close)
                errand = self._running[key] = Errand()
                thread = threading.Thread(target=self._run, args=(key, errand, work), name="auxeval-model", daemon=True)
                thread.start()
            return self._running[key]

    def close(self, *, wait: bool = True) -> None:
        atexit.unregister(self.close)
        with self._lock:
            errands = list(self._running.values()) if wait else []
        for errand in errands:
            if not errand.done.wait(1):
                logging.getLogger("auxeval").warning("Waiting to store the model's metric module. Ctrl-C gives it up.")
                errand.done.wait()

    def _run(self, key: Hashable, errand: Errand, work: Callable[[], object]) -> None:
        try:
            work()
        except UsageError as error:
            errand.error = str(error)
        except Exception as error:
            logging.getLogger("auxeval").exception("Generating a metric module failed.")
            errand.error = f"{type(error).__name__}: {error}"
        finally:
            with self._lock:
                del self._running[key]
            errand.done.set()
