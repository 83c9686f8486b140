"""The script that starts a worker or a lone program process. It makes this package importable first."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

HARNESS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class _Finder:
    def __init__(self, spec: importlib.machinery.ModuleSpec) -> None:
        self._spec = spec

    def find_spec(self, name: str, path: object, target: object = None) -> importlib.machinery.ModuleSpec | None:
        return self._spec if name == self._spec.name else None


def expose() -> None:
    """`auxeval.harness` is always this copy. `auxeval` is the installed package, or else an empty one."""
    harness = importlib.util.spec_from_file_location("auxeval.harness", os.path.join(HARNESS, "__init__.py"))
    assert harness is not None
    sys.meta_path.insert(0, _Finder(harness))
    sys.meta_path.append(_Finder(importlib.machinery.ModuleSpec("auxeval", None, is_package=True)))


if __name__ == "__main__":
    if sys.path[0] == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    expose()
    importlib.import_module(f"auxeval.harness.worker.{sys.argv[1]}").main(*sys.argv[2:])
