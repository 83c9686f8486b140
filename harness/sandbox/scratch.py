"""A worker's private folders. Each job finds them empty, at the paths that loaded libraries remember."""

import contextlib
import os
import tempfile

from ..worker.processes import remove_tree
from .visibility import SCRATCH_PREFIX


class Scratch:
    def __init__(self) -> None:
        self.root = os.path.realpath(tempfile.mkdtemp(prefix=SCRATCH_PREFIX))
        self.home, self.tmp, self.results, self.calls = self.folders = tuple(
            os.path.join(self.root, name) for name in ("home", "tmp", "results", "calls")
        )
        self.program_log, self.events = (os.path.join(self.root, name) for name in ("program.log", "events"))
        self.start_log = os.path.join(self.root, "start.log")
        for folder in self.folders:
            os.mkdir(folder)
        # Pipes, so that a job can add to them and can take nothing back.
        os.mkfifo(self.program_log)
        os.mkfifo(self.events)

    def empty(self) -> None:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                if not os.listdir(folder) and os.stat(folder).st_mode & 0o700 == 0o700:
                    continue
            remove_tree(folder)
            os.mkdir(folder)

    def remove(self) -> None:
        remove_tree(self.root)
