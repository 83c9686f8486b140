"""The folder that a server serves, and how a request becomes the pipeline's without leaving it."""

import os
import shutil
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast

from ..agent.resolve import PINNED_FILE
from ..harness.errors import UsageError
from ..harness.task import Task, load_task
from .access import token_file
from .parcels import Parcel, unpack
from .pipeline import Request
from .records import MAX_FILES, EvaluateRequest, Refused

EVALUATOR_FIELD = "evaluation_config.primary_evaluator"


@dataclass(frozen=True)
class Checked:
    request: EvaluateRequest
    """With absolute paths, which mean the same to a server that is restarted elsewhere."""
    task: Task


class Root:
    def __init__(self, folder: Path, home: Path, options: Mapping[str, object]) -> None:
        """`options` are the server's settings, and `home` is the store's folder."""
        self.folder = folder
        self._options = options
        self._private = (home, token_file().parent.resolve())
        self._inline = home / "inline"
        shutil.rmtree(self._inline, ignore_errors=True)

    def check(self, request: EvaluateRequest) -> Checked:
        """Raises `Refused`, with the field at fault."""
        if (request.program_path is None) == (request.program_files is None):
            raise Refused("program_path: give either this or program_files.", field="program_path")
        config = request.evaluation_config
        evaluator = self._inside(self.folder, config.primary_evaluator, EVALUATOR_FIELD)
        paths: dict[str, Path] = {}
        if request.experiment_root is not None:
            paths["experiment_root"] = self._folder(self.folder, request.experiment_root, "experiment_root")
            if os.path.islink(pinned := paths["experiment_root"] / PINNED_FILE):
                self._inside(self.folder, str(pinned), "experiment_root")
        base = paths.get("experiment_root", self.folder)
        if request.results_dir is not None:
            paths["results_dir"] = self._folder(base, request.results_dir, "results_dir")
            if evaluator.is_relative_to(paths["results_dir"]):
                raise _refusal("results_dir", "holds the evaluator, which saved files could replace. Use another.")
        if request.program_path is not None:
            paths["program_path"] = self._program(base, request.program_path)
        _check_names(request)
        absolute = {field: str(path) for field, path in paths.items()}
        config = config.model_copy(update={"primary_evaluator": str(evaluator)})
        request = request.model_copy(update={**absolute, "evaluation_config": config})
        return Checked(request, self._task(request))

    @contextmanager
    def opened(self, job_id: str, checked: Checked) -> Generator[Request]:
        """The pipeline's request. An inline program is on disk while it is open."""
        request, auxiliary = checked.request, checked.request.auxiliary_config
        inline = self._inline / job_id
        try:
            yield Request(
                task=checked.task,
                program=Path(request.program_path) if request.program_path else _unpacked(request, inline),
                results_dir=Path(request.results_dir) if request.results_dir else None,
                id=job_id,
                run=request.run or "",
                experiment_root=Path(request.experiment_root) if request.experiment_root else None,
                generation=request.generation,
                parent_id=request.parent_id,
                auxiliary=auxiliary.enabled,
                use_dynamic=auxiliary.use_dynamic,
                use_static=auxiliary.use_static,
            )
        finally:
            if request.program_files:
                shutil.rmtree(inline, ignore_errors=True)

    def _task(self, request: EvaluateRequest) -> Task:
        config = request.evaluation_config
        chosen = {key: value for key, value in [*config, ("task", request.task)] if value is not None}
        if config.args is not None:
            chosen["args"] = cast("dict[str, object]", self._options.get("args") or {}) | config.args
        try:
            return load_task(chosen.pop("primary_evaluator"), **{**self._options, **chosen})
        except UsageError as error:
            raise Refused(f"{EVALUATOR_FIELD}: {error}", field=EVALUATOR_FIELD) from None

    def _inside(self, base: Path, text: str, field: str) -> Path:
        path = Path(os.path.realpath(base / text))
        # realpath gives up at a loop of links, and leaves the links after it unfollowed.
        if not path.is_relative_to(self.folder) or os.path.realpath(path) != str(path):
            cure = "Start the server with a --root that holds it"
            cure += ", or send program_files" if field == "program_path" else ""
            raise _refusal(field, f"{text} leads outside the server's root, {self.folder}. {cure}.", 403)
        if any(path.is_relative_to(private) for private in self._private if private != self.folder):
            raise _refusal(field, f"{text} is in auxeval's own data. Use another folder.", 403)
        return path

    def _folder(self, base: Path, text: str, field: str) -> Path:
        path = self._inside(base, text, field)
        try:
            os.stat(f"{path}/")
        except FileNotFoundError:
            pass
        except OSError as error:
            raise _refusal(field, f"{text} can't be a folder: {error.strerror}. Check the path.") from None
        return path

    def _program(self, base: Path, text: str) -> Path:
        path = self._inside(base, text, "program_path")
        if os.path.isfile(path):
            return path
        if not os.path.isdir(path):
            raise _refusal("program_path", f"the server has no file {path}. Check the path, or send program_files.")
        if any(private.is_relative_to(path) for private in self._private):
            raise _refusal("program_path", f"{text} holds auxeval's own data. Give the program's own folder.", 403)
        for count, entry in enumerate(path.rglob("*"), 1):
            if count > MAX_FILES:
                raise _refusal("program_path", f"{text} holds more than the limit of {MAX_FILES:,} files.")
            if entry.is_symlink():
                self._inside(path, str(entry), "program_path")
        return path


def _refusal(field: str, why: str, status: int = 422) -> Refused:
    return Refused(f"{field}: {why}", status, field)


def _check_names(request: EvaluateRequest) -> None:
    paths = [PurePosixPath(file.path) for file in request.program_files or ()]
    taken = {folder for path in paths for folder in path.parents}
    for path in paths:
        if path in taken:
            raise _refusal("program_files", f"{path} names two things. Give each file a path of its own.")
        taken.add(path)
    if request.program_main and (request.program_is_folder or PurePosixPath(request.program_main) not in paths):
        raise _refusal("program_main", "it must be the path of one of program_files, with no program_is_folder.")


def _unpacked(request: EvaluateRequest, folder: Path) -> Path:
    files = list(request.program_files or ())
    unpack((Parcel(file.path, file.data) for file in files), folder)
    if request.program_main:
        return folder / request.program_main
    return folder if request.program_is_folder or len(files) > 1 else folder / files[0].path
