"""The manual's `sh`, `console` and `python` blocks run, in order. A `text` block needs a key or a cluster."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.tasks import eventually

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(sh|console|python)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
TEST_NAME = re.compile(r"`(test_\w+)`")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    place = {"cwd": tmp_path, "env": {**os.environ, "PATH": path, "HOME": str(tmp_path), "COLUMNS": "120"}}
    with contextlib.ExitStack() as servers:
        for _, language, text in BLOCK.findall(page.read_text()):
            code, shown = textwrap.dedent(text).replace("8765", str(port)), ""
            if language == "console":
                code, _, shown = code.partition("\n")
            if code.startswith("auxeval serve"):
                server = servers.enter_context(subprocess.Popen(["bash", "-c", f"exec {code}"], **place))
                servers.callback(server.terminate)
                place["env"]["AUXEVAL_URL"] = f"http://127.0.0.1:{port}"
                eventually(lambda: listening(port))
                continue
            command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", code.removeprefix("$ ")]
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **place)
            assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
            assert not shown or done.stdout == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_each_promise_of_the_sandbox_names_a_test_that_exists():
    named = TEST_NAME.findall((ROOT / "docs" / "security.md").read_text())
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named and [name for name in named if f"def {name}(" not in tests] == []
