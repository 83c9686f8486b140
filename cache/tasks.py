"""The tasks that the store knows, by name."""

from dataclasses import dataclass

from ..harness.errors import UsageError, nearest
from ..harness.task import Task
from .database import Database


@dataclass(frozen=True)
class StoredTask:
    name: str
    key: str | None
    evaluator: str | None
    description: str
    primary_metric_name: str
    entry: str
    output_source: str | None


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[StoredTask]:
        return [StoredTask(**row) for row in self._database.query("SELECT * FROM tasks ORDER BY name")]

    def find(self, name: str) -> StoredTask | None:
        rows = self._database.query("SELECT * FROM tasks WHERE name = ?", [name])
        return StoredTask(**rows[0]) if rows else None

    def get(self, name: str) -> StoredTask:
        """The task of that name, or an error that lists the ones there are."""
        if found := self.find(name):
            return found
        names = [task.name for task in self.all()]
        hint = nearest(name, names) or (f" It holds: {', '.join(names[:20])}." if names else "")
        hint = hint or " Run `auxeval evaluate` or `auxeval import` first, or set AUXEVAL_HOME."
        raise UsageError(f"The store in {self._database.home} has no task {name!r}.{hint}")

    def ensure(self, name: str) -> StoredTask:
        """The task of that name, made without an evaluator if it is new."""
        self._database.query("INSERT OR IGNORE INTO tasks (name) VALUES (?)", [name])
        return self.get(name)

    def register(self, task: Task) -> StoredTask:
        """The record of a loaded task. A default name that another evaluator holds gets a suffix."""
        facts = (task.key, str(task.evaluator), task.description, task.settings.primary_metric_name)
        found = self.find(self._name(task))
        if found and facts == (found.key, found.evaluator, found.description, found.primary_metric_name):
            return found
        with self._database.transaction():
            name = self.ensure(self._name(task)).name
            self._database.query(
                "UPDATE tasks SET output_source = CASE key WHEN ?1 THEN output_source END,"
                " key = ?1, evaluator = ?2, description = ?3, primary_metric_name = ?4 WHERE name = ?5",
                [*facts, name],
            )
            return self.get(name)

    def learn(self, name: str, *, entry: str, output_source: str | None) -> StoredTask:
        """Record where a task's outputs come from, and the function that makes them."""
        self._database.query(
            "UPDATE tasks SET entry = ?, output_source = ? WHERE name = ?", [entry, output_source, name]
        )
        return self.get(name)

    def _name(self, task: Task) -> str:
        if task.settings.task:
            return task.settings.task
        plain = task.folder.name or "task"
        holder = self.find(plain)
        return plain if holder is None or holder.key in (None, task.key) else f"{plain}-{task.key[:6]}"
