"""For engines that hand over a program as text, and take back a score with no verdict beside it."""

import logging
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from ..harness.errors import UsageError
from ..harness.result import Result
from ..service.pipeline import Evaluation, Request
from ..service.records import MAX_FILES, MAX_REQUEST_BYTES, ProgramFile
from .backend import Backend, EngineTask


class InlineEvaluator:
    """Its warm workers end with `close`, or when it is dropped."""

    def __init__(
        self,
        evaluator: Path | str,
        settings: Mapping[str, object],
        incorrect_score: float | None,
        home: Path | None = None,
    ) -> None:
        self.task = EngineTask(evaluator, settings)
        self._incorrect_score = incorrect_score
        self._warned = False
        self._backend = Backend(home)
        weakref.finalize(self, self._backend.close)

    def evaluate_files(
        self, files: Mapping[str, str], main: str, *, run: str, parent_id: str | None = None
    ) -> Evaluation:
        """Evaluate the file `main`, with the others beside it. "." stands for their folder."""
        if main != "." and main not in files:
            raise UsageError(f"The program has no file {main!r}. Set `main` to one of: {', '.join(files)}.")
        with tempfile.TemporaryDirectory(prefix="auxeval-program-") as folder:
            _write(files, Path(folder))
            return self.evaluate_path(Path(folder, main), run=run, parent_id=parent_id)

    def evaluate_path(self, program: Path, *, run: str, parent_id: str | None = None) -> Evaluation:
        return self._backend.evaluate(Request(task=self.task.load(), program=program, run=run, parent_id=parent_id))

    def score(self, result: Result) -> float:
        if result.correct or result.penalised:
            return result.combined_score
        if self._incorrect_score is not None:
            return self._incorrect_score
        if result.combined_score > 0 and not self._warned:
            self._warned = True
            logging.getLogger("auxeval").warning(
                "The evaluator gave an incorrect program the score %r, and this engine goes by scores alone. "
                "Pass `incorrect_score` to rank such programs below the correct ones.",
                result.combined_score,
            )
        return result.combined_score

    def close(self) -> None:
        self._backend.close()


def _write(files: Mapping[str, str], folder: Path) -> None:
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_REQUEST_BYTES:
        raise UsageError(f"A program may hold {MAX_FILES:,} files, of {MAX_REQUEST_BYTES:,} characters in all.")
    for name, content in files.items():
        try:
            file = ProgramFile(path=name, content=content)
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.path).write_bytes(file.data)
        except ValidationError as error:
            raise UsageError(f"Can't take the program's file {name!r}: {error.errors()[0]['msg']}.") from None
        except OSError as error:
            raise UsageError(f"Can't write the program's file {name!r}: {error.strerror}.") from error
