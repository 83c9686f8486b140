"""The watch over a process in which a program may run: its loading, its prints and its audit events."""

from __future__ import annotations

import _thread
import contextlib
import importlib.machinery
import os
import sys
from collections.abc import Callable, Sequence
from types import CodeType, ModuleType
from typing import Any

from .capture import Capture
from .paths import is_under
from .refusals import Handlers, Refusals
from .scene import EVALUATOR, PROGRAM, Scene
from .tripwires import Tripwires

RESULT_FILES = ("metrics.json", "correct.json")

current: Watch | None = None


def resume() -> None:
    """Start watching, in a process that an evaluator started."""
    if scene := Scene.inherited():
        Watch(scene, collector=None).start()


def audit(handlers: Handlers) -> None:
    busy: set[int] = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers and (thread := _thread.get_ident()) not in busy:
            busy.add(thread)
            try:
                handlers[event](*arguments)
            except (OSError, TypeError, ValueError, LookupError, AttributeError):
                pass  # The call itself will reject its arguments.
            finally:
                busy.discard(thread)

    sys.addaudithook(hook)


class Watch:
    def __init__(self, scene: Scene, *, collector: int | None) -> None:
        self.scene = scene
        self.tripwires = Tripwires(scene)
        self.capture = Capture(scene, self.tripwires, collector=collector)
        self.touched = False
        """Whether the program has been read, or a process started that may have run it."""
        self.program_spawned = False
        self.before_result: Callable[[], None] = lambda: None
        """Called when the evaluator is about to write a result file."""
        self._refusals = Refusals(scene, self._writing)
        self._siblings = {os.path.basename(path).removesuffix(".py") for path in scene.program[1:]}
        self._teeing = False

    def start(self) -> None:
        global current
        current = self
        handlers = self._refusals.handlers()
        opening = handlers["open"]

        def opened(path: Any, mode: object, flags: int) -> None:
            self.touched = self.touched or is_under(str(path), self.scene.program)
            opening(path, mode, flags)

        handlers |= {"open": opened, "exec": self._executing, "object.__setattr__": self.tripwires.code_changed}
        handlers |= dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.system", "os.fork"), self._spawning)
        audit(handlers)
        sys.meta_path.insert(0, self)
        sys.meta_path.append(self._refusals)
        self._hook_loader()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        """The program's imports find the files beside it before the task's files of the same name."""
        if name in self._siblings and self.scene.owners()[:1] == [PROGRAM]:
            return importlib.machinery.PathFinder.find_spec(name, [os.path.dirname(self.scene.program[1])])
        return None

    def _hook_loader(self) -> None:
        loader = importlib.machinery.SourceFileLoader
        ordinary = loader.exec_module

        def exec_module(this: Any, module: ModuleType) -> None:
            if self._is_program(str(this.path)):
                self._load(this, module)
            else:
                ordinary(this, module)

        loader.exec_module = exec_module  # pyright: ignore[reportAttributeAccessIssue]

    def _is_program(self, path: str) -> bool:
        main = self.scene.program[0]
        if is_under(path, [self.scene.scratch]) and os.path.isfile(main) and self.scene.owner(path) is None:
            with contextlib.suppress(OSError), open(path, "rb") as copy, open(main, "rb") as original:
                if copy.read().splitlines() == original.read().splitlines():
                    self.scene.adopt(path)
        return self.scene.owner(path) == PROGRAM

    def _load(self, loader: Any, module: ModuleType) -> None:
        # From the source: cached bytecode may be that of an earlier program of the same name, size and second.
        code = loader.source_to_code(loader.get_data(loader.path), loader.path)
        if PROGRAM in self.scene.owners():
            exec(code, vars(module))
            return
        originals = {
            name: sys.modules.pop(name)
            for name in list(sys.modules if self._siblings else ())
            if name.partition(".")[0] in self._siblings
            and self.scene.owner(getattr(sys.modules[name], "__file__", None) or "<") == EVALUATOR
        }
        try:
            self.capture.run(lambda: exec(code, vars(module)))
        finally:
            sys.modules.update(originals)
        self.capture.watch(module)

    def _executing(self, code: object) -> None:
        if isinstance(code, CodeType) and not self._teeing and self.scene.owner(code.co_filename) == PROGRAM:
            self._teeing = self.touched = True
            self.tripwires.arm()
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream:
                    self._tee(stream)

    def _tee(self, stream: Any) -> None:
        """Copy the program's own prints to a log that holds none of the evaluator's."""
        write, scene = stream.write, self.scene
        log = open(os.open(os.path.join(scene.scratch, "program.log"), os.O_WRONLY), "wb", buffering=0)  # noqa: SIM115

        def tee(text: str) -> int:
            count = write(text)
            frame: Any = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
            while frame and not scene.owner(frame.f_code.co_filename):
                frame = frame.f_back
            if frame and scene.owner(frame.f_code.co_filename) == PROGRAM:
                with contextlib.suppress(OSError):
                    log.write(text.encode(errors="replace"))
            return count

        stream.write = tee

    def _spawning(self, executable: Any = "", *_: object) -> None:
        self.touched = True
        self.program_spawned = self.program_spawned or PROGRAM in self.scene.owners()
        if os.sep in str(executable):
            self._refusals.read(executable)

    def _writing(self, path: str) -> None:
        if os.path.dirname(path) == self.scene.results and os.path.basename(path) in RESULT_FILES:
            owners = self.scene.owners()
            if PROGRAM in owners:
                self.scene.tell("tampered", f"wrote the evaluator's {os.path.basename(path)}")
            elif owners:
                self.before_result()
