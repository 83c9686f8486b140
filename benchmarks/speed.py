"""Every speed target, as one table. Name benchmarks to run only those: `python -m benchmarks.speed engines`."""

import compileall
import importlib
import sys
from pathlib import Path

from .measure import show

BENCHMARKS = ("engines", "harness", "modules", "replay", "server", "commands")

if __name__ == "__main__":
    root = Path(__file__).parents[1]
    for package in root.glob("*/py.typed"):
        compileall.compile_dir(package.parent, quiet=1)
    modules = (importlib.import_module(f"{__package__}.{name}") for name in sys.argv[1:] or BENCHMARKS)
    show(row for module in modules for row in module.rows())
