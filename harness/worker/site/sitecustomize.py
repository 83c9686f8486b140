"""Carries the watch over a program into each Python process that an evaluator starts."""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    spec = importlib.util.spec_from_file_location("boot", os.path.join(os.path.dirname(here), "boot.py"))
    assert spec and spec.loader
    spec.loader.exec_module(boot := importlib.util.module_from_spec(spec))
    boot.expose()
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
