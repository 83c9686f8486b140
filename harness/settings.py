"""A task's settings, from options, the environment and `auxeval.toml`."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import psutil
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .errors import UsageError, nearest
from .files import read_text

FILE_NAME = "auxeval.toml"
MAX_FILE_BYTES = 1 << 20
ENVIRONMENT = {"model": "AUXEVAL_MODEL", "base_url": "AUXEVAL_BASE_URL"}

Kind = Literal["function", "shinka", "openevolve"]


def _as_tuple(value: object) -> object:
    return (value,) if isinstance(value, str | Path) else value


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


Seconds = Annotated[float, BeforeValidator(_not_a_switch)]
Count = Annotated[int, BeforeValidator(_not_a_switch)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_tuple)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(_as_tuple)]


class Settings(BaseModel):
    """Every path in here is absolute once `load_settings` has made it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    task: str | None = Field(None, min_length=1, max_length=200)
    description: str | None = None
    primary_metric_name: str = "combined_score"

    kind: Kind | None = None
    python: str | None = None
    args: dict[str, Any] = {}
    cascade_thresholds: tuple[float, ...] | None = (0.5, 0.75, 0.9)
    """OpenEvolve's thresholds between stages. None or empty calls `evaluate` alone."""

    entry_point: str | None = None
    forbidden_imports: Names = ()
    forbidden_calls: Names = ()

    timeout: Seconds = Field(300, gt=0)
    memory_mb: Count = Field(default_factory=lambda: psutil.virtual_memory().total >> 21, gt=0)
    threads: Count | None = Field(None, gt=0)
    invalid_penalty: float = Field(-1e12, lt=0)
    failure_penalty: float = Field(-1e9, lt=0)

    sandbox: bool = True
    read: Paths = ()
    write: Paths = ()
    env: Names = ()
    """Variables to pass on, as `NAME`, or to set, as `NAME=value`."""
    network: bool = False

    model: str | None = None
    base_url: str | None = None
    template: str = "default"
    max_calls: Count = Field(20, ge=0)
    refresh: bool = False
    static: Paths = ()
    max_stored_mb: Count = Field(10_240, ge=0)


def load_settings(folder: Path | None, options: Mapping[str, object]) -> Settings:
    """Options win over the environment, and that over the file in `folder`. An option that is None is not given."""
    values: dict[str, object] = {}
    if folder is not None and (file := folder / FILE_NAME).exists():
        try:
            values = _checked(tomllib.loads(read_text(file, "settings file", MAX_FILE_BYTES)), folder, str(file))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{file} is not valid TOML: {error}.") from error
    given = {key: value for key, name in ENVIRONMENT.items() if (value := os.environ.get(name))}
    chosen = {key: value for key, value in options.items() if value is not None}
    for key, value in _checked(given | chosen, Path.cwd(), "the options").items():
        values[key] = _combined(key, values.get(key), value)
    return Settings.model_validate(values)


def _combined(key: str, from_file: Any, given: Any) -> object:
    """Permissions and arguments add to the file's; anything else replaces it."""
    if from_file and key in ("read", "write", "env"):
        return (*from_file, *given)
    return from_file | given if from_file and key == "args" else given


def _checked(values: Mapping[str, object], base: Path, where: str) -> dict[str, object]:
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            hint = nearest(key, Settings.model_fields)
            if isinstance(values[key], dict):
                hint += f" Settings stand at the top of the file, with no [{key}] heading."
            raise UsageError(f"Unknown setting {key!r} in {where}.{hint}") from None
        raise UsageError(f"Bad setting {key} = {values[key]!r} in {where}: {problem['msg']}.") from None
    return {key: _anchored(key, getattr(settings, key), base) for key in values}


def _anchored(key: str, value: object, base: Path) -> object:
    """Start a relative path at the place where it was written."""

    def absolute(path: str | Path) -> Path:
        # Not resolved: a virtual environment's python is a link that must stay one.
        return Path(os.path.abspath(base / os.path.expanduser(path)))

    match key, value:
        case "read" | "write" | "static", tuple():
            return tuple(map(absolute, cast("tuple[Path, ...]", value)))
        case "python", str(name) if os.sep in name:
            return str(absolute(name))
        case "template", str(name) if os.sep in name or "." in name:
            return str(absolute(name))
        case "model", str(name) if name.startswith("file/"):
            return f"file/{absolute(name.removeprefix('file/'))}"
        case _:
            return value


def data_home() -> Path:
    """The folder that holds the store."""
    return Path(os.environ.get("AUXEVAL_HOME") or ".auxeval").expanduser().resolve()
