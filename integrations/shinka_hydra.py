"""The evaluator of a `shinka_launch` run, which its Hydra configuration names as a function.

ShinkaEvolve's eval_hydra.py looks for that configuration above its results folder, which is private here, and is
one file for every task. So each function gets a small task folder of its own in the store.
"""

import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any

from ..harness.contract import read_contract
from ..harness.errors import UsageError
from ..harness.files import write_atomic
from ..harness.settings import FILE_NAME, data_home, load_settings
from ..harness.task import load_task

STOCK_SCRIPT = "eval_hydra.py"
_PINNED = "auxiliary_metrics.py"

_SCRIPT = """{description!r}

# Written by auxeval at the start of each run. It calls the task's evaluator, at revision {revision}.

import argparse
import importlib.util
import os
import sys

import hydra.utils

if False:  # Named so that the warm worker imports them ahead.
    import {libraries}

parser = argparse.ArgumentParser()
parser.add_argument("--program_path")
parser.add_argument("--results_dir")
places = vars(parser.parse_args())

os.chdir({folder!r})
sys.path.insert(0, {folder!r})
if package := {package!r}:  # Its parent is not the task's to read, so it can't go on the path.
    spec = importlib.util.spec_from_file_location(os.path.basename(package), package + "/__init__.py")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if os.path.exists(spec.origin):
        spec.loader.exec_module(sys.modules[spec.name])
hydra.utils.instantiate({{**{function!r}, **places}})
"""


def hydra_evaluator(results_dir: Path) -> Path:
    """Write the task folder for the function that the run in `results_dir` names, and return its script."""
    function = _function(results_dir)
    root, file = _module_file(str(function["_target_"]))
    package = root / file.relative_to(root).parts[0] if file.parent != root else None
    target = load_task(file, kind="shinka")
    key = hashlib.sha256(json.dumps([str(file), function], sort_keys=True).encode()).hexdigest()[:12]
    folder = data_home() / "hydra" / key / file.parent.name
    folder.mkdir(parents=True, exist_ok=True)

    settings = load_settings(file.parent, {"read": package or root, "kind": "shinka"})
    chosen = settings.model_dump(mode="json", exclude_unset=True, exclude={"args"})
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in chosen.items()]
    write_atomic(folder / FILE_NAME, "".join(lines))
    (folder / _PINNED).unlink(missing_ok=True)
    if (file.parent / _PINNED).exists():
        (folder / _PINNED).symlink_to(file.parent / _PINNED)

    libraries = [name for name in read_contract(target).libraries if not (root / name.partition(".")[0]).is_dir()]
    script = _SCRIPT.format(
        description=target.description,
        revision=target.revision,
        libraries=", ".join(["sys", *libraries]),
        folder=str(file.parent),
        package=package and str(package),
        function=function,
    )
    write_atomic(folder / "call_function.py", script)
    return folder / "call_function.py"


def _function(results_dir: Path) -> dict[str, Any]:
    config = importlib.import_module("shinka.utils").load_hydra_config(str(results_dir), max_parent_depth=0)
    if config is None or "_target_" not in config.get("evaluate_function", {}):
        raise UsageError(
            f"{STOCK_SCRIPT} needs evaluate_function._target_ in {results_dir}/.hydra/config.yaml. Set it, or set "
            "job_config.eval_program_path to the task's own evaluator."
        )
    return importlib.import_module("omegaconf").OmegaConf.to_container(config.evaluate_function, resolve=True)


def _module_file(target: str) -> tuple[Path, Path]:
    """The folder that the target's module imports from, and its file. Importing it here would run the task's code."""
    *packages, module = target.rpartition(".")[0].split(".")
    for root in (Path(entry).resolve() for entry in ("", *sys.path)):
        if (file := root.joinpath(*packages, f"{module}.py")).is_file():
            return root, file
    raise UsageError(f"Can't find the module of evaluate_function._target_, {target}. Start in the folder above it.")
