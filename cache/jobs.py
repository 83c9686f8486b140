"""The server's jobs: each request until it has a reply, then the reply."""

import time
from dataclasses import dataclass

from .database import Database

KEPT_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class StoredJob:
    id: str
    task_key: str
    digest: str
    idempotency_key: str | None = None


@dataclass(frozen=True)
class Started:
    request: str
    starts: int
    """How often the job has been started, this time included."""


_SELECT = "SELECT id, task_key, digest, idempotency_key FROM jobs"


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, job: StoredJob, request: str) -> None:
        """Returns once the job would survive a power cut."""
        with self._database.transaction(durable=True):
            self._database.query(
                "INSERT INTO jobs (id, task_key, digest, idempotency_key, created) VALUES (?, ?, ?, ?, ?)",
                [job.id, job.task_key, job.digest, job.idempotency_key, time.time()],
            )
            self._database.query("INSERT INTO job_requests VALUES (?, ?)", [job.id, request])

    def with_key(self, idempotency_key: str) -> StoredJob | None:
        rows = self._database.query(f"{_SELECT} WHERE idempotency_key = ?", [idempotency_key])
        return StoredJob(**rows[0]) if rows else None

    def unfinished(self) -> list[StoredJob]:
        """Oldest first."""
        return [StoredJob(**row) for row in self._database.query(f"{_SELECT} WHERE finished IS NULL ORDER BY number")]

    def start(self, job_id: str) -> Started:
        with self._database.transaction():
            self._database.query("UPDATE jobs SET starts = starts + 1 WHERE id = ?", [job_id])
            rows = self._database.query(
                "SELECT request, starts FROM jobs JOIN job_requests USING (id) WHERE id = ?", [job_id]
            )
        return Started(**rows[0])

    def finish(self, job_id: str, reply: str) -> None:
        """Give a job its reply, unless it has one. Each call also forgets a few jobs that ended long ago."""
        now = time.time()
        with self._database.transaction():
            self._database.query("DELETE FROM job_requests WHERE id = ?", [job_id])
            self._database.query(
                "DELETE FROM jobs WHERE number IN (SELECT number FROM jobs WHERE finished < ? LIMIT 8)",
                [now - KEPT_SECONDS],
            )
            self._database.query(
                "UPDATE jobs SET reply = ?, finished = ? WHERE id = ? AND finished IS NULL", [reply, now, job_id]
            )

    def reply(self, job_id: str) -> str | None:
        rows = self._database.query("SELECT reply FROM jobs WHERE id = ?", [job_id])
        return rows[0]["reply"] if rows else None
