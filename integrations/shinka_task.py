"""A ShinkaEvolve runner's configuration, as a task."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..harness.errors import UsageError
from . import activation
from .backend import EngineTask
from .shinka_hydra import STOCK_SCRIPT, hydra_evaluator


def runner_task(runner: Any, evaluator: Path | str | None, settings: Mapping[str, object]) -> EngineTask:
    job, evolution = runner.job_config, runner.evo_config
    if evolution.job_type != "local":
        raise UsageError(
            f"auxeval doesn't submit Slurm jobs, and this run's job_type is {evolution.job_type!r}. Use the job type "
            "'local' and set AUXEVAL_URL to a server that runs them on the cluster: `auxeval serve --dask ADDRESS`."
        )
    options: dict[str, object] = {
        "args": {key: str(value) for key, value in job.extra_cmd_args.items()} if job.extra_cmd_args else None,
        "timeout": _seconds(job.time) if getattr(job, "time", None) else None,
        "threads": getattr(job, "numeric_threads_per_job", None),
    }
    stock_message = importlib.import_module("shinka.defaults").DEFAULT_TASK_SYS_MSG
    defaults = {"description": message} if (message := evolution.task_sys_msg) not in (None, stock_message) else {}
    path = Path(evaluator or job.eval_program_path)
    if path.name == STOCK_SCRIPT:
        path = hydra_evaluator(Path(runner.results_dir))
    return EngineTask(path, options | _interpreter(job) | dict(settings), defaults)


def _seconds(limit: object) -> int:
    try:
        return importlib.import_module("shinka.utils").parse_time_to_seconds(str(limit))
    except ValueError:
        raise UsageError(f"The job's time is {limit!r}. Write it as a quoted hh:mm:ss, such as '00:10:00'.") from None


def _interpreter(job: Any) -> dict[str, object]:
    """In the order of precedence of ShinkaEvolve's own scheduler. A plain `JobConfig` has none of these fields."""
    for field, activate in (("conda_env", activation.conda), ("activate_script", activation.script)):
        if name := (getattr(job, field, None) or "").strip():
            activated = activate(name)
            return {"python": activated.python, "env": activated.env}
    return {"python": getattr(job, "python_executable", None)}
