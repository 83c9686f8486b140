"""One SQLite file, shared by threads and processes."""

import fcntl
import sqlite3
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..harness.errors import UsageError

FORMAT = 1
FILE_NAME = "store.sqlite"

Parameters = Sequence[object] | Mapping[str, object]


class StoreError(UsageError):
    """The store can't be read or written. What it held is unharmed."""


class Database:
    def __init__(self, home: Path) -> None:
        self.home = home
        self._lock = threading.RLock()
        with self._explained():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Changing the journal mode ignores the busy timeout, so processes take turns to open the file.
            with (home / "open.lock").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                self._connection = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.home / FILE_NAME, timeout=60, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            connection.close()
            raise StoreError(
                f"The store in {self.home} has format {found}, and this auxeval reads up to {FORMAT}. Upgrade auxeval."
            )
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        if found == 0:
            tables = "\n".join(file.read_text() for file in sorted(Path(__file__).with_name("schema").glob("*.sql")))
            connection.executescript(f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {FORMAT}; COMMIT")
            (self.home / ".gitignore").write_text("*\n")
        return connection

    def query(self, sql: str, parameters: Parameters = ()) -> list[sqlite3.Row]:
        """Run one statement, and return its rows."""
        with self._lock, self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Generator[None]:
        """Make the queries inside one change. A `durable` one survives a power cut too, and not only a kill."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            if durable:
                self.query("PRAGMA synchronous = FULL")
            try:
                self.query("BEGIN IMMEDIATE")
                yield
                self.query("COMMIT")
            finally:
                self._connection.rollback()
                if durable:
                    self.query("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError(
                f"Can't use the store in {self.home}: {error}. Free some space, or set AUXEVAL_HOME to another folder."
            ) from error
