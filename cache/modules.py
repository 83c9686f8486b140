"""A task's metric modules, the roles that they hold, and the last request for one."""

import hashlib
import sqlite3
import time
from dataclasses import astuple, dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from ..harness.errors import UsageError
from ..harness.result import Definition
from .database import Database

Origin = Literal["generated", "builtin", "file"]

PINNED = "pinned"
USED = "used"
"""What the latest evaluation ran, or the generated version that has arrived since."""
GENERATED = "generated"
BUILTIN = "builtin"

_DEFINITIONS = TypeAdapter(dict[str, Definition])


def normal_code(code: str) -> str:
    """The text that is stored and hashed: the same whichever system saved it."""
    return code.replace("\r\n", "\n").rstrip() + "\n"


def module_id(code: str) -> str:
    return hashlib.sha256(normal_code(code).encode(errors="replace")).hexdigest()[:8]


@dataclass(frozen=True)
class Module:
    id: str
    code: str
    definitions: dict[str, Definition]
    """By `aux_` name. A hand-written module may return metrics that it doesn't define."""
    origin: Origin = "file"
    model: str | None = None
    template: str | None = None
    created: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Holder:
    """The module that holds a role."""

    module: str
    provisional: bool = False


@dataclass(frozen=True)
class Asked:
    """The last request to a model under one recipe."""

    circumstances: str
    error: str | None
    failures: int
    created: float = field(default_factory=time.time)


class Modules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, task: str, module: Module) -> Module:
        """Store a module, and return it as stored: one that is already there never changes."""
        definitions = _DEFINITIONS.dump_json(module.definitions).decode()
        self._database.query(
            "INSERT OR IGNORE INTO modules VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [task, module.id, module.code, definitions, module.origin, module.model, module.template, module.created],
        )
        return self.get(task, module.id)

    def all(self, task: str) -> list[Module]:
        """Oldest first."""
        return list(map(_module, self._database.query("SELECT * FROM modules WHERE task = ? ORDER BY rowid", [task])))

    def find(self, task: str, id: str) -> Module | None:
        rows = self._database.query("SELECT * FROM modules WHERE task = ? AND id = ?", [task, id])
        return _module(rows[0]) if rows else None

    def get(self, task: str, prefix: str) -> Module:
        """The module whose id starts with `prefix`, or an error that lists the ones there are."""
        if exact := self.find(task, prefix):
            return exact
        modules = self.all(task)
        found = [module for module in modules if prefix and module.id.startswith(prefix)]
        if len(found) == 1:
            return found[0]
        problem = "more than one module that starts with" if found else "no module"
        known = ", ".join(module.id for module in (found or modules)[-20:]) or "none yet"
        raise UsageError(f"The task {task!r} has {problem} {prefix!r}. It has: {known}.")

    def live(self, task: str) -> Module | None:
        """The pinned version, else the module in use."""
        roles = self.roles(task)
        holder = roles.get(PINNED) or roles.get(USED) or roles.get(GENERATED) or roles.get(BUILTIN)
        return self.find(task, holder.module) if holder else None

    def roles(self, task: str) -> dict[str, Holder]:
        rows = self._database.query("SELECT role, module, provisional FROM module_roles WHERE task = ?", [task])
        return {role: Holder(module, bool(provisional)) for role, module, provisional in rows}

    def assign(self, task: str, holder: Holder, *roles: str) -> None:
        with self._database.transaction():
            for role in roles:
                self._database.query(
                    "INSERT OR REPLACE INTO module_roles VALUES (?, ?, ?, ?)", [task, role, *astuple(holder)]
                )

    def promote(self, task: str, holder: Holder, *recipes: str) -> None:
        """Make a module the task's generated one, and the version of these recipes."""
        with self._database.transaction():
            self.assign(task, holder, GENERATED, *recipes)
            self.assign(task, Holder(holder.module), USED)

    def release(self, task: str) -> None:
        """Unpin a task. Its generated or builtin module is live again."""
        self._database.query("DELETE FROM module_roles WHERE task = ? AND role IN (?, ?)", [task, PINNED, USED])

    def asked(self, task: str, recipe: str) -> Asked | None:
        rows = self._database.query(
            "SELECT circumstances, error, failures, created FROM module_requests WHERE task = ? AND recipe = ?",
            [task, recipe],
        )
        return Asked(*rows[0]) if rows else None

    def note_asked(self, task: str, recipe: str, asked: Asked) -> None:
        self._database.query(
            "INSERT OR REPLACE INTO module_requests VALUES (?, ?, ?, ?, ?, ?)", [task, recipe, *astuple(asked)]
        )


def _module(row: sqlite3.Row) -> Module:
    definitions = _DEFINITIONS.validate_json(row["definitions"])
    return Module(row["id"], row["code"], definitions, row["origin"], row["model"], row["template"], row["created"])
