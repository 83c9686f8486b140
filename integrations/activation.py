"""The Python and the variables that a conda environment or an activation script brings."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass

from ..harness.errors import UsageError

TIMEOUT_SECONDS = 120
_MARK = "auxeval-environment:"
_PROBE = ["-c", f"import json, os, sys; print('\\n{_MARK}' + json.dumps([sys.executable, dict(os.environ)]))"]
_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)
_OF_THE_SHELL = {"_", "SHLVL", "PWD", "OLDPWD", "PS1"}


@dataclass(frozen=True)
class Activation:
    python: str
    env: tuple[str, ...]
    """As the setting `env` takes them: NAME=value."""


def conda(name: str) -> Activation:
    return _activation(f"the conda environment {name!r}", [sys.executable], ["conda", "run", "-n", name, "python"])


def script(path: str) -> Activation:
    def login_shell(setup: str, python: str) -> list[str]:
        return ["bash", "-lc", f'set -e; {setup} exec {shlex.quote(python)} "$@"', "bash"]

    # In double quotes, as ShinkaEvolve has it, so that $HOME in the path expands.
    source = 'source "{}";'.format(path.replace('"', '\\"'))
    return _activation(f"the activation script {path}", login_shell("", sys.executable), login_shell(source, "python"))


def _activation(what: str, plain: list[str], activated: list[str]) -> Activation:
    """Only what activation changed is passed on: the rest of a user's environment holds keys."""
    _, before = _probe(what, plain)
    python, after = _probe(what, activated)
    changed = {name for name, value in after.items() if before.get(name) != value} - _OF_THE_SHELL
    return Activation(python, tuple(f"{name}={after[name]}" for name in sorted(changed) if not _SECRET.search(name)))


def _probe(what: str, python: list[str]) -> tuple[str, dict[str, str]]:
    try:
        done = subprocess.run(
            python + _PROBE, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"Can't start Python in {what}: {error}. Correct the job configuration.") from error
    for line in done.stdout.splitlines():
        if line.startswith(_MARK):
            return json.loads(line.removeprefix(_MARK))
    raise UsageError(f"Can't start Python in {what}: {done.stderr.strip()[-500:]}. Correct the job configuration.")
