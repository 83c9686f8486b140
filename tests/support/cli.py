"""Runs the installed command."""

import os
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("auxeval"))


def auxeval(*args, cwd=None, env=None):
    """`env` adds to the test's environment."""
    return subprocess.run(
        [COMMAND, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
