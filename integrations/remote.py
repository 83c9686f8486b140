"""A server in the place of the pipeline."""

import threading

from pydantic import ValidationError

from ..harness.errors import UsageError
from ..harness.program import read_program
from ..service import results
from ..service.client import AuxiliaryConfig, Client, EvaluateRequest, EvaluationConfig, ProgramFile, Refused
from ..service.pipeline import Evaluation, Request

PATIENCE_SECONDS = 30.0
"""How long a server may be away: enough for a restart."""
CANCEL_SECONDS = 1.0

_CONFIG_SETTINGS = EvaluationConfig.model_fields.keys() - {"primary_evaluator"}
SENT_SETTINGS = _CONFIG_SETTINGS | {"task"}
_PLACES = ("program_path", "results_dir", "experiment_root")


class Remote:
    def __init__(self) -> None:
        self._client = Client(patience=PATIENCE_SECONDS)
        self._shares_disk = True

    def evaluate(self, request: Request, cancel: threading.Event | None = None) -> Evaluation:
        job_id, inline = self._submit(request)
        while not (job := self._client.wait(job_id, CANCEL_SECONDS)).done:
            if cancel and cancel.is_set():
                self._client.cancel(job_id)
        if job.evaluation_result is None or job.status == "cancelled":
            raise UsageError(f"The server at {self._client.url} gave no result: {job.error or 'the job was cancelled'}")
        if inline and request.results_dir:
            results.clear(request.results_dir)
            results.write(request.results_dir, job.evaluation_result, job.record, whole_log=job.log, log=job.log)
        return Evaluation(job_id, job.task or "", job.evaluation_result, job.record, job.log)

    def close(self) -> None:
        self._client.close()

    def _submit(self, request: Request) -> tuple[str, bool]:
        """The job's id, and whether the program went inline: it does unless the server can write its results."""
        body = _body(request)
        if request.results_dir and self._shares_disk:
            try:
                return self._client.submit(body), False
            except Refused as refusal:
                if refusal.field not in _PLACES:
                    raise
                self._shares_disk = False
        return self._client.submit(_inline(body.model_copy(update=dict.fromkeys(_PLACES)), request)), True


def _inline(body: EvaluateRequest, request: Request) -> EvaluateRequest:
    """A file takes along the files beside it that it imports, which it could read here too."""
    if request.program.is_dir():
        return body.inline(request.program)
    program = read_program(request.program, request.task.folder)
    files = {file.path.relative_to(program.path.parent).as_posix(): file.data for file in program.files}
    sent = tuple(ProgramFile.of(name, data) for name, data in files.items())
    return body.model_copy(update={"program_files": sent, "program_main": program.path.name})


def _body(request: Request) -> EvaluateRequest:
    settings = request.task.settings
    chosen = settings.model_dump(mode="json", include=_CONFIG_SETTINGS, exclude_unset=True)
    try:
        return EvaluateRequest(
            program_path=str(request.program),
            results_dir=str(request.results_dir) if request.results_dir else None,
            experiment_root=str(request.experiment_root) if request.experiment_root else None,
            run=request.run_name or None,
            task=settings.task,
            generation=request.generation,
            parent_id=request.parent_id,
            evaluation_config=EvaluationConfig(primary_evaluator=str(request.task.evaluator), **chosen),
            auxiliary_config=AuxiliaryConfig(
                enabled=request.auxiliary, use_dynamic=request.use_dynamic, use_static=request.use_static
            ),
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"A server can't take this {problem['loc'][0]}: {problem['msg']}.") from None
