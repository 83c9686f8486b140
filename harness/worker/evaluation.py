"""The job that runs an evaluator on a program, and reports to the host."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any, NoReturn

from . import child, outputs
from .channel import Channel
from .functions import Functions
from .paths import is_under
from .program import ProgramError, failure_kind
from .scene import EVALUATOR, Scene, as_text
from .script import NoResult, Script
from .verdict import BadValue, ContractError, Verdict
from .watch import Watch

_exit = os._exit


def serve(channel: Channel) -> None:
    order, _ = channel.receive()
    scene = Scene(*order["scene"])
    scene.export()
    sys.path.insert(0, os.path.dirname(order["evaluator"]))
    sys.argv = [order["evaluator"]]
    _Evaluation(channel, order, Watch(scene, collector=os.getpid())).run()


class _Evaluation:
    def __init__(self, channel: Channel, order: dict[str, Any], watch: Watch) -> None:
        self._channel = channel
        self._order = order
        self._watch = watch
        self._pid = os.getpid()
        self._importing = False

    def run(self) -> None:
        self._watch.start()
        self._finish(self._script if self._order["kind"] == "shinka" else self._functions)

    def _functions(self) -> Verdict:
        self._importing = True
        functions = Functions(self._order)
        self._importing = False
        if self._order["verify"]:
            self._send({"stage": "verification"})
            failed = False
            for total, name, reason in functions.tests():
                self._send({"test": as_text(name), "total": total, "reason": reason and as_text(reason)})
                failed = failed or reason is not None
            if failed:
                self._send({"stage": "stopped"})
                _exit(0)
            self._send({"stage": "performance"})
        return functions.verdict(self._watch.capture.restart)

    def _script(self) -> Verdict:
        script = Script(self._order, self._watch)

        def exit_at_once(status: int) -> NoReturn:
            # Scripts leave this way to get past a program's stuck thread.
            if os.getpid() == self._pid and self._watch.scene.owners()[:1] == [EVALUATOR]:
                self._finish(script.verdict)
            _exit(status)

        os._exit = exit_at_once
        try:
            script.run()
        except BaseException as error:
            if os.getpid() != self._pid or self._watch.scene.blame(error)[0]:
                raise
            try:
                verdict = script.verdict()
            except (NoResult, ContractError):
                raise error from None
            if not isinstance(error, SystemExit):
                traceback.print_exc()
            return verdict
        return script.verdict()

    def _finish(self, work: Any) -> None:
        try:
            verdict: Verdict = work()
            self._watch.tripwires.check(only_program_code=True)
            facts, blobs = outputs.find(verdict, self._watch, self._order["output_source"])
            self._send({"verdict": verdict.as_json(self._watch.tripwires.inspect), "output": facts}, *blobs)
        except BaseException as error:
            if not isinstance(error, (SystemExit, NoResult, ContractError)):
                traceback.print_exc()
            failure = self._failure(error)
            facts, blobs = outputs.find(Verdict(None, False), self._watch, self._order["output_source"])
            self._send({"failure": failure, "output": facts}, *blobs)

    def _send(self, message: dict[str, Any], *blobs: Any) -> None:
        if os.getpid() != self._pid:  # A fork that the program let run on.
            _exit(0)
        child.flush()
        self._channel.send(message, *blobs)

    def _failure(self, error: BaseException) -> dict[str, Any]:
        """Whose fault an exception is. What a program could have provoked counts against the program."""
        scene = self._watch.scene
        by_program, text, line = scene.blame(error)
        kind = failure_kind(error)
        frames = [each for each in traceback.extract_tb(error.__traceback__) if scene.owner(each.filename) == EVALUATOR]
        where = f" ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
        if isinstance(error, ProgramError):
            kind, text, line = error.kind, str(error), error.line
        elif isinstance(error, BadValue) and self._watch.touched:
            text = f"The evaluator's result for this program can't be used: {error}."
        elif isinstance(error, ContractError):
            kind, text = "evaluator_error", f"The evaluator broke its contract: {error}."
        elif isinstance(error, (NoResult, SystemExit)) and not by_program:
            status = f" with status {error.code!r}" if isinstance(error, SystemExit) else ""
            kind = "crashed" if self._watch.touched else "evaluator_error"
            text = f"The evaluator ended{status} and gave no result."
        elif not by_program:
            kind = "evaluator_error" if self._is_own_fault(error) else kind
            text = f"The evaluator raised {text}{where}"
        return {"kind": kind, "message": as_text(text), "line": line}

    def _is_own_fault(self, error: BaseException) -> bool:
        if self._importing or not self._watch.touched or type(error) in (NameError, ModuleNotFoundError):
            return True
        # A missing data file or tool, and not a file that the program was to make.
        scene = self._watch.scene
        if not isinstance(error, FileNotFoundError) or error.filename is None:
            return False
        missing = os.path.abspath(str(error.filename))
        return not is_under(missing, scene.writable) and not missing.startswith(os.path.splitext(scene.program[0])[0])
