import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_whole_and_works_outside_the_checkout(tmp_path):
    folders = [marker.parent for marker in ROOT.glob("*/py.typed")]
    source = tmp_path / "source"
    for folder in folders:
        shutil.copytree(folder, source / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"auxeval/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)

    # The wheel's files in an environment of their own, which borrows only the dependencies.
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("auxeval/")} == expected
        wheel.extractall(packages)

    task = shutil.copytree(ROOT / "examples" / "circle_packing", tmp_path / "task")
    start = f"from auxeval.cli import main; assert main.__file__.startswith({str(packages)!r}); main.main()"
    options = ["evaluate", "weak.py", "--evaluator", "evaluate.py", "--model", "file/reply.md", "--json"]
    result = json.loads(subprocess.check_output([tmp_path / "env/bin/python", "-c", start, *options], cwd=task))
    assert (result["correct"], result["auxiliary"]["source"], result["auxiliary"]["errors"]) == (True, "generated", {})
