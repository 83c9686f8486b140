import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOP_TO_BOTTOM = ["cli", "workbench", "integrations", "service", "agent", "prompts", "cache", "harness"]


def imports(path):
    """The absolute name of everything that a file imports."""
    package = ["auxeval", *path.relative_to(ROOT).parent.parts]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", TOP_TO_BOTTOM)
def test_a_folder_imports_only_from_those_below_it(folder):
    used = {name[1] for path in (ROOT / folder).rglob("*.py") for name in imports(path) if name[0] == "auxeval"}
    assert folder in used
    assert used <= set(TOP_TO_BOTTOM[TOP_TO_BOTTOM.index(folder) :])


def test_the_workers_side_needs_only_the_standard_library():
    names = [name for path in (ROOT / "harness" / "worker").rglob("*.py") for name in imports(path)]
    outside = {name[0] for name in names if name[:3] != ["auxeval", "harness", "worker"]}
    # numpy is imported only where the data holds arrays.
    assert outside - sys.stdlib_module_names == {"numpy"}
