"""ShinkaEvolve's two commands, with every runner that they make attached."""

import argparse
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..harness.errors import UsageError
from .shinka import attach


def run(arguments: Sequence[str], *, auxiliary: bool = True) -> int:
    """`shinka_run`. It would evaluate with a copy of evaluate.py, which has no siblings and would be a new task."""
    parser = argparse.ArgumentParser(prog="auxeval shinka run", add_help=False)
    parser.add_argument("--task-dir", type=Path, default=Path())
    evaluator = parser.parse_known_args(arguments)[0].task_dir / "evaluate.py"
    return _attach_runners("shinka.cli.run", evaluator, auxiliary).main(list(arguments))


def launch(arguments: Sequence[str]) -> None:
    """`shinka_launch`."""
    module = _attach_runners("shinka.launch_hydra", None, auxiliary=True)
    run_with_cfg = module.run_with_cfg

    def run_plainly(config: object) -> None:
        try:
            run_with_cfg(config)
        except UsageError as error:
            # Hydra would bury an Exception's message under a traceback.
            print(error, file=sys.stderr)
            raise SystemExit(2) from None

    module.run_with_cfg = run_plainly
    importlib.import_module("shinka.cli.launch").main(list(arguments))


def _attach_runners(command: str, evaluator: Path | None, auxiliary: bool) -> Any:
    if importlib.util.find_spec("shinka") is None:
        raise UsageError("ShinkaEvolve is not installed here. Run `pip install shinka-evolve`.")
    module: Any = importlib.import_module(command)
    make_runner = module.ShinkaEvolveRunner

    def make_attached(**options: object) -> object:
        return attach(make_runner(**options), evaluator, auxiliary=auxiliary)

    module.ShinkaEvolveRunner = make_attached
    return module
