"""Evaluate a weak, a better and a broken program of each example with the `auxeval` command."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from auxeval.harness.sandbox.system import problem

ROOT = Path(__file__).resolve().parent.parent
TASKS = ("circle_packing", "tsp", "code_optimization")
PROGRAMS = ("weak", "better", "broken")


def show(arguments, home):
    print(f"\n$ auxeval {shlex.join(arguments)}", flush=True)
    command = [Path(sysconfig.get_path("scripts"), "auxeval"), *arguments]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "AUXEVAL_HOME": home})
    if done.returncode:
        sys.exit(done.returncode)


def main():
    model = os.environ.get("AUXEVAL_MODEL")
    if model:
        print(f"{model} writes each task's metrics, in one call unless its first answer needs a repair.")
    else:
        print(
            "AUXEVAL_MODEL is not set, so no model is called. Each task's metrics come from a model-written reply\n"
            "stored with it (reply.md), which is checked and run as a new one would be."
        )
    unconfined = problem()
    if unconfined:
        print(f"These programs run with --sandbox off, because this system can't confine them: {unconfined}")

    # A store of its own, so that the demo starts from nothing each time and leaves the user's store alone.
    with tempfile.TemporaryDirectory(prefix="auxeval-demo-") as home:
        for task in TASKS:
            folder = f"examples/{task}"
            options = ["--evaluator", f"{folder}/evaluate.py"]
            options += [] if model else ["--model", f"file/{folder}/reply.md"]
            options += ["--sandbox", "off"] if unconfined else []
            print(f"\n{f' {task} ':=^100}")
            for program in PROGRAMS:
                show(["evaluate", f"{folder}/{program}.py", *options], home)


if __name__ == "__main__":
    main()
