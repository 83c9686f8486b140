"""Carries the watch over a program into each Python process that an evaluator starts."""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    boot = os.path.join(os.path.dirname(here), "boot.py")
    names: dict[str, object] = {"__name__": "boot", "__file__": boot}
    with open(boot, "rb") as file:
        exec(compile(file.read() + b"\nexpose()", boot, "exec"), names)
    importlib.import_module("auxeval.harness.worker.watch").resume()

    # The system's own sitecustomize, which this file hides, still runs.
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError:
        sys.modules[__name__] = this


if sys.version_info >= (3, 9):  # noqa: UP036 - an evaluator may start any Python
    _start()
