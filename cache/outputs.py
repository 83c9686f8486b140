"""Program outputs. A small one is compressed and kept once; a large one is a file, written in the background."""

import hashlib
import json
import logging
import os
import secrets
import threading
import zlib
from collections.abc import Sequence
from pathlib import Path

from ..harness.worker.blob import INLINE_BYTES, Blob
from .database import Database, StoreError

MAX_WAITING_WRITES = 4
"""Large outputs held in memory for the disk. One more is written before the reply."""


class OutputsFull(Exception):
    """The task's outputs have reached their cap."""


class OutputLost(StoreError):
    """An output was pruned or damaged, or the process was killed before it reached the disk."""


class Outputs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.home / "outputs"
        self._waiting: dict[str, Blob] = {}
        self._written = threading.Condition()

    def add(self, task: str, output: Blob, max_bytes: int) -> str:
        """Enter an output and return its hash. Call `write` once the transaction around this has ended."""
        if output.size > INLINE_BYTES:
            # Hashing a large output would take longer than evaluating it.
            name, data = secrets.token_hex(12), None
        else:
            name = hashlib.sha256(output.view()).hexdigest()[:24]
            if self._database.query("SELECT 1 FROM outputs WHERE task = ? AND hash = ?", [task, name]):
                return name
            data = zlib.compress(output.view(), 1)
        size = output.size if data is None else len(data)
        if self.size(task) + size > max_bytes:
            raise OutputsFull(
                f"The output was not stored: the task's outputs have reached the cap of {max_bytes / 2**20:,.0f} MB."
                " Raise the setting max_stored_mb, or run `auxeval prune`."
            )
        self._database.query("INSERT INTO outputs VALUES (?, ?, ?, ?)", [task, name, size, data])
        return name

    def write(self, task: str, name: str, output: Blob) -> None:
        """Start to write the file of an output that `add` entered, if it is a large one."""
        if output.size <= INLINE_BYTES:
            return
        with self._written:
            self._waiting[name] = output
            behind = len(self._waiting) > MAX_WAITING_WRITES
        if behind:
            self._write_file(task, name, output)
        else:
            threading.Thread(
                target=self._write_file, args=(task, name, output), name="auxeval-output", daemon=False
            ).start()

    def _partial(self, name: str) -> Path:
        """Named after its output, so that what a kill leaves behind is pruned with it."""
        return self._folder / f"{name}.partial"

    def _write_file(self, task: str, name: str, output: Blob) -> None:
        partial = self._partial(name)
        try:
            self._folder.mkdir(exist_ok=True)
            partial.write_bytes(output.view())
            partial.replace(self._folder / name)
        except OSError as error:
            logging.getLogger("auxeval").warning("An output was not stored in %s: %s.", self._folder, error.strerror)
            if partial.exists():
                partial.unlink()
            self._forget(task, [name])
        finally:
            with self._written:
                del self._waiting[name]
                self._written.notify_all()

    def flush(self) -> None:
        """Wait until every large output is on disk."""
        with self._written:
            self._written.wait_for(lambda: not self._waiting)

    def get(self, task: str, hash: str) -> Blob:
        """Raises `OutputLost`."""
        rows = self._database.query("SELECT size, data FROM outputs WHERE task = ? AND hash = ?", [task, hash])
        if not rows:
            raise OutputLost(f"The output {hash} is no longer stored.")
        size, data = rows[0]
        try:
            return self._open(hash, size) if data is None else Blob(zlib.decompress(data))
        except (FileNotFoundError, zlib.error) as error:
            raise OutputLost(f"The stored output {hash} is missing or damaged.") from error

    def _open(self, name: str, size: int) -> Blob:
        blob = self._waiting.get(name) or Blob(os.open(self._folder / name, os.O_RDONLY))
        if blob.size != size:
            raise OutputLost(f"The stored output {name} is cut off.")
        return blob

    def size(self, task: str) -> int:
        """The bytes that a task's outputs take."""
        rows = self._database.query("SELECT size FROM output_totals WHERE task = ?", [task])
        return rows[0]["size"] if rows else 0

    def sizes(self, task: str) -> dict[str, int]:
        """The bytes that each of a task's outputs takes, by hash."""
        return dict(map(tuple, self._database.query("SELECT hash, size FROM outputs WHERE task = ?", [task])))

    def delete(self, task: str, hashes: Sequence[str]) -> None:
        """Delete outputs. Their evaluations stay."""
        self.flush()
        self._forget(task, hashes)
        for name in hashes:
            (self._folder / name).unlink(missing_ok=True)
            self._partial(name).unlink(missing_ok=True)

    def _forget(self, task: str, hashes: Sequence[str]) -> None:
        chosen = "(SELECT value FROM json_each(?))"
        values = [task, json.dumps(list(hashes))]
        with self._database.transaction():
            self._database.query(f"UPDATE evaluations SET output = NULL WHERE task = ? AND output IN {chosen}", values)
            self._database.query(f"DELETE FROM outputs WHERE task = ? AND hash IN {chosen}", values)
