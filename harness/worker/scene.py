"""What a watched process knows about its job: whose code is whose, and where to report."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from types import FrameType

from .paths import is_under

VARIABLE = "AUXEVAL_SCENE"
PROGRAM, EVALUATOR = "program", "evaluator"

_MAX_EVENTS = 50
_MAX_TEXT = 600
"""Short enough that an event is one atomic write to its pipe."""


class Scene:
    def __init__(
        self,
        scratch: str,
        program: Sequence[str],
        task: Sequence[str],
        writable: Sequence[str],
        guards: Sequence[str],
    ) -> None:
        self.scratch = scratch
        self.program = list(program)
        """The program's file or folder, then the files beside it that belong to it."""
        self.task = list(task)
        """The evaluator's file, then the places of the code that it imports."""
        self.writable = list(writable)
        self.guards = list(guards)
        """Which of "files" and "network" the sandbox guards."""
        self.results = os.path.join(scratch, "results")
        self.calls = os.path.join(scratch, "calls")
        self._owners: dict[str, str | None] = {}
        self._told: set[tuple[str, str, str]] = set()

    def export(self) -> None:
        """Make Python processes that start from here watched too."""
        groups = [[self.scratch], self.program, self.task, self.writable, self.guards]
        os.environ[VARIABLE] = "\x1e".join("\x1f".join(group) for group in groups)
        site = os.path.join(os.path.dirname(__file__), "site")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))

    @classmethod
    def inherited(cls) -> Scene | None:
        if VARIABLE not in os.environ:
            return None
        (scratch,), *rest = (group.split("\x1f") if group else [] for group in os.environ[VARIABLE].split("\x1e"))
        return cls(scratch, *rest)

    def owner(self, filename: str) -> str | None:
        """Whose code a file holds: the program's, the evaluator's, or a library's (None)."""
        if filename not in self._owners:
            path = os.path.abspath(filename)
            library = filename.startswith("<") or "-packages/" in path or path.startswith(os.path.dirname(__file__))
            if is_under(path, self.program) and path not in self.task[:1]:
                self._owners[filename] = PROGRAM
            else:
                self._owners[filename] = EVALUATOR if is_under(path, self.task) and not library else None
        return self._owners[filename]

    def adopt(self, copy: str) -> None:
        """Count a copy of the program as the program."""
        self.program.append(copy)
        self._owners.pop(copy, None)

    def stack(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
        while frame:
            yield frame
            frame = frame.f_back

    def owners(self) -> list[str]:
        """The owners of the running code, innermost first."""
        return [owner for frame in self.stack() if (owner := self.owner(frame.f_code.co_filename))]

    def blame(self, error: BaseException) -> tuple[bool, str, int | None]:
        """Whether an exception passed through the program, its words with the program's own frames, and the line."""
        import traceback

        frames = [each for each in traceback.extract_tb(error.__traceback__) if self.owner(each.filename) == PROGRAM]
        words = type(error).__name__
        with contextlib.suppress(Exception):
            words = f"{words}: {error}".removesuffix(": ")
        if isinstance(error, SystemExit):
            words = f"The program exited with status {error.code or 0!r} before it returned"
        lines = [
            f"  {os.path.basename(frame.filename)}, line {frame.lineno}, in {frame.name}: {(frame.line or '')[:100]}"
            for frame in frames[-3:]
        ]
        return bool(frames), "\n".join([words[:250], *lines]), frames[-1].lineno if frames else None

    def tell(self, kind: str, text: str = "", *, who: str = PROGRAM, line: int | None = None) -> None:
        """Report an event to the host, once."""
        if (kind, text, who) in self._told or sum(told[0] == kind for told in self._told) >= _MAX_EVENTS:
            return
        self._told.add((kind, text, who))
        self.deliver({"kind": kind, "text": as_text(text[:_MAX_TEXT]), "who": who, "line": line})

    def deliver(self, event: dict[str, object]) -> None:
        import json

        self.append("events", json.dumps(event, ensure_ascii=False) + "\n")

    def append(self, pipe: str, text: str) -> None:
        with contextlib.suppress(OSError), open(os.open(os.path.join(self.scratch, pipe), os.O_WRONLY), "wb") as file:
            file.write(text.encode(errors="replace"))


def as_text(text: str) -> str:
    """Text without the lone surrogates that JSON readers refuse."""
    return text.encode(errors="replace").decode()
