"""Every call to a model, with its tokens and cost."""

import dataclasses
import json
import sqlite3
import time
from dataclasses import dataclass, field
from typing import Literal

from .database import Database


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True, kw_only=True)
class Call:
    model: str
    purpose: str = "generation"
    messages: tuple[Message, ...] = ()
    reply: str = ""
    error: str | None = None
    """Why there is no usable reply, and the cure."""
    repairable: bool = False
    """Whether asking again may help: the reply came, but was cut off or empty."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars. None where the price is unknown."""
    seconds: float = 0.0
    created: float = field(default_factory=time.time)

    @property
    def answered(self) -> bool:
        """Whether the model had its say, however badly. It had none if the key was wrong or the server was down."""
        return self.error is None or self.repairable or bool(self.reply) or self.output_tokens is not None


_COLUMNS = [item.name for item in dataclasses.fields(Call)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM calls"


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, task: str, call: Call, *, cache_key: str | None = None) -> None:
        """Record a call. With `cache_key` it is a comparison's call, which `cached` finds again."""
        values = dataclasses.asdict(call)
        self._database.query(
            f"INSERT INTO calls (task, cache_key, {', '.join(_COLUMNS)})"
            f" VALUES (:task, :cache_key, {', '.join(f':{name}' for name in _COLUMNS)})",
            values | {"task": task, "cache_key": cache_key, "messages": json.dumps(values["messages"])},
        )

    def all(self, task: str) -> list[Call]:
        """A task's calls, oldest first."""
        return [_call(row) for row in self._database.query(f"{_SELECT} WHERE task = ? ORDER BY id", [task])]

    def cached(self, task: str, cache_key: str) -> Call | None:
        """The first answered call that was stored under a key."""
        rows = self._database.query(f"{_SELECT} WHERE cache_key = ? AND task = ? ORDER BY id", [cache_key, task])
        return next((call for call in map(_call, rows) if call.answered), None)

    def count_since(self, task: str, when: float) -> int:
        """The calls that count against a task's budget: answered ones. Comparisons have a cap of their own."""
        rows = self._database.query(f"{_SELECT} WHERE task = ? AND created >= ? AND cache_key IS NULL", [task, when])
        return sum(_call(row).answered for row in rows)


def _call(row: sqlite3.Row) -> Call:
    messages = tuple(Message(**message) for message in json.loads(row["messages"]))
    return dataclasses.replace(Call(**row), messages=messages, repairable=bool(row["repairable"]))
