"""What passes between a client and the server."""

import base64
import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from ..harness.errors import UsageError
from ..harness.result import Record, Result
from ..harness.sandbox.visibility import task_files
from ..harness.settings import Kind

JOBS_ROUTE = "/api/v1/evaluate"

MAX_REQUEST_BYTES = 64 << 20
MAX_ARGS_BYTES = 1 << 20
MAX_FILES = 10_000
MAX_WAIT_SECONDS = 3600

Status = Literal["queued", "running", "completed", "failed", "cancelled"]


def _path_as_text(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def _inside_the_program(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError("it must be a relative path with no '..', such as main.py")
    if len(path.parts) > 32 or any(len(part.encode()) > 255 for part in path.parts):
        raise ValueError("it may have 32 parts, of 255 bytes each, at most")
    return str(path)


def _small_strict_json(args: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(args, allow_nan=False)) > MAX_ARGS_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_ARGS_BYTES:,} bytes")
    return args


Name = Annotated[str, Field(min_length=1, max_length=200)]
PathText = Annotated[
    str, Field(min_length=1, max_length=4096), BeforeValidator(_path_as_text), AfterValidator(_without_nul)
]


class ProgramFile(Record):
    """One file of a program that is sent inline."""

    path: Annotated[PathText, AfterValidator(_inside_the_program)] = Field(description="Relative, such as main.py.")
    content: str
    encoding: Literal["utf-8", "base64"] = Field(default="utf-8", description="base64 for a file that is not text.")

    @classmethod
    def of(cls, path: str, data: bytes) -> Self:
        try:
            return cls(path=path, content=data.decode())
        except UnicodeDecodeError:
            return cls(path=path, content=base64.b64encode(data).decode(), encoding="base64")

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.content) if self.encoding == "base64" else self.content.encode()

    @model_validator(mode="after")
    def _decodes(self) -> Self:
        _ = self.data
        return self


class EvaluationConfig(Record):
    """The evaluator, and the settings that a request may choose. None of them widens the sandbox."""

    primary_evaluator: PathText = Field(description="The evaluator's file on the server. Relative: from --root.")
    timeout: float | None = Field(default=None, gt=0, le=7 * 86_400, description="Seconds. Queueing doesn't count.")
    args: Annotated[dict[str, JsonValue], AfterValidator(_small_strict_json)] | None = Field(
        default=None, description="The evaluator's own arguments."
    )
    description: str | None = Field(default=None, max_length=1_000_000, description="What the prompt says of the task.")
    primary_metric_name: Name | None = Field(default=None, description="What the prompt calls the score.")
    kind: Kind | None = Field(default=None, description="The evaluator's kind, if not the detected one.")
    threads: int | None = Field(default=None, gt=0, le=1024, description="Threads for BLAS and OpenMP.")
    cascade_thresholds: tuple[float, ...] | None = Field(
        default=None,
        max_length=16,
        fail_fast=True,
        description="OpenEvolve's thresholds. An empty list calls evaluate alone.",
    )


class AuxiliaryConfig(Record):
    """Which auxiliary metrics to add."""

    enabled: bool = Field(default=True, description="False: none at all.")
    use_dynamic: bool = Field(default=True, description="The task's pinned, generated or builtin module.")
    use_static: bool = Field(default=False, description="The hand-written modules of the setting static.")


class EvaluateRequest(Record):
    """One program to evaluate. Give either program_path or program_files."""

    program_path: PathText | None = Field(default=None, description="A file or folder. Relative: from experiment_root.")
    program_files: tuple[ProgramFile, ...] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_FILES,
        fail_fast=True,
        description="The program itself, where no disk is shared.",
    )
    program_is_folder: bool = Field(
        default=False, description="Give the evaluator a folder even if program_files holds one file."
    )
    program_main: Annotated[PathText, AfterValidator(_inside_the_program)] | None = Field(
        default=None, description="Give the evaluator this one of program_files, with the others beside it."
    )
    results_dir: PathText | None = Field(
        default=None, description="Where the server writes metrics.json and the logs. Relative: from experiment_root."
    )
    experiment_root: PathText | None = Field(default=None, description="The run's folder. Relative: from --root.")
    run: PathText | None = Field(default=None, description="The run's name, if not experiment_root.")
    task: Name | None = Field(default=None, description="The task's name, if not that of the evaluator's folder.")
    generation: int | None = Field(default=None, ge=0, lt=1 << 53, description="The program's place in the run.")
    parent_id: Name | None = Field(default=None, description="The job_id of the program that this one came from.")
    evaluation_config: EvaluationConfig
    auxiliary_config: AuxiliaryConfig = AuxiliaryConfig()

    def inline(self, program: Path) -> Self:
        """This request, carrying a file or folder of this machine in place of `program_path`. Secrets stay behind."""
        is_folder = program.is_dir()
        program = program.resolve() if is_folder else program
        base = program if is_folder else program.parent
        try:
            paths = task_files(program) if is_folder else [program]
            if not 0 < len(paths) <= MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_REQUEST_BYTES:
                raise UsageError(
                    f"Can't send the program {program}: it must hold 1 to {MAX_FILES:,} files, "
                    f"of {MAX_REQUEST_BYTES:,} bytes in all at most."
                )
            files = tuple(ProgramFile.of(path.relative_to(base).as_posix(), path.read_bytes()) for path in paths)
        except OSError as error:
            raise UsageError(f"Can't read the program {program}: {error.strerror}. Check the path.") from error
        return self.model_copy(update={"program_path": None, "program_files": files, "program_is_folder": is_folder})


class Reply(Record):
    model_config = ConfigDict(extra="ignore")


class Accepted(Reply):
    """The job is on disk."""

    status: Literal["accepted"] = "accepted"
    job_id: str


class Job(Reply):
    """A bad program is a completed job. A failed one says nothing about the program."""

    status: Status
    job_id: str
    evaluation_result: Result | None = Field(default=None, description="Always there once completed.")
    task: str | None = Field(default=None, description="The name that the result is stored under.")
    extra: dict[str, JsonValue] = Field(default={}, description="What metrics.json holds beside the result.")
    log: str = Field(default="", description="The failure's reason and the program's output. Safe for a prompt.")
    error: str | None = Field(default=None, description="Why the job failed.")

    @property
    def done(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def record(self) -> dict[str, JsonValue]:
        """The content of metrics.json, empty while there is no result."""
        return self.evaluation_result.model_dump(mode="json") | self.extra if self.evaluation_result else {}


class Health(Reply):
    """The server's state."""

    status: Literal["ok", "draining"]
    version: str
    workers: int
    queued: int
    running: int


class Problem(Reply):
    """The body of every reply that refuses a request."""

    error: str = Field(description="The cause and the cure.")
    field: str | None = Field(default=None, description="The field at fault, such as evaluation_config.timeout.")


class ServiceError(UsageError):
    """A fault of the service or of the call. It is never the program's: those come back in a result."""


class Unreachable(ServiceError):
    """No auxeval server answered. A job that it had accepted is not lost."""


class Refused(ServiceError):
    """The server said no. `status` is the HTTP status, and `field` the field at fault, if one is."""

    def __init__(self, message: str, status: int = 422, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field
