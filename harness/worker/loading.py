"""Running a source file as a module."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType


def new_module(name: str, path: str) -> tuple[ModuleType, Callable[[], None]]:
    """A registered, empty module, and the function that runs the file in it."""
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    return module, lambda: exec(loader.source_to_code(loader.get_data(path), path), vars(module))
