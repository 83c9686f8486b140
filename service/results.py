"""An evaluation as engines read it: `metrics.json`, `correct.json` and the logs."""

import contextlib
import json
from collections.abc import Generator
from pathlib import Path

from pydantic import JsonValue

from ..harness.errors import UsageError
from ..harness.files import write_atomic
from ..harness.primary import Primary
from ..harness.result import AUX_PREFIX, Result
from ..harness.sandbox.logs import shortened

MAX_ENGINE_LOG_BYTES = 4_000


def record_of(result: Result, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """The content of `metrics.json`. A key of the evaluator's that clashes with ours is kept as `evaluator_KEY`."""
    record: dict[str, JsonValue] = result.model_dump(mode="json")
    # ShinkaEvolve prints floats with two decimals, and text as it is.
    record["public"] = {
        name: f"{value:.6g}" if name.startswith(AUX_PREFIX) and name in result.auxiliary_metric_definitions else value
        for name, value in result.public_metrics.items()
    }
    record["private"] = record["private_metrics"]
    for key, value in extra.items():
        if record.setdefault(key, value) != value:
            record[f"evaluator_{key}"] = value
    return record


def engine_log(primary: Primary) -> str:
    """What an engine may paste into a prompt. The evaluator's own prints are left out: they show private metrics."""
    failure = primary.result.failure
    reason = f"{failure.message}\n" if failure else ""
    return reason + shortened(primary.program_log, MAX_ENGINE_LOG_BYTES - len(reason.encode()))


def clear(folder: Path) -> None:
    """Make the folder, and remove an earlier result so that it is never taken for this one."""
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("correct.json", "metrics.json"):
            (folder / name).unlink(missing_ok=True)
        for leftover in folder.glob(".*.auxeval-partial"):
            leftover.unlink(missing_ok=True)


def write(folder: Path, result: Result, record: dict[str, JsonValue], *, whole_log: str, log: str) -> None:
    """`correct.json` comes last: where it exists, the rest is whole."""
    reason = result.failure.message if result.failure else None
    errors = f"{reason}\n" if reason else ""
    with _explained(folder):
        write_atomic(folder / "evaluator.log", whole_log)
        write_atomic(folder / "job_log.out", log.removeprefix(errors))
        write_atomic(folder / "job_log.err", errors)
        write_atomic(folder / "metrics.json", json.dumps(record, indent=2, allow_nan=False))
        write_atomic(folder / "correct.json", json.dumps({"correct": result.correct, "error": reason}))


@contextlib.contextmanager
def _explained(folder: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Can't write results to {folder}: {error.strerror}. Choose another folder.") from error
