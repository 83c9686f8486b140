"""auxeval beside ShinkaEvolve's and OpenEvolve's own evaluation, with the sandbox and auxiliary metrics on."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from auxeval.integrations.shinka import attach
from auxeval.service.client import EvaluateRequest, EvaluationConfig
from tests.support.engines import EXAMPLES, proposal, shinka_options
from tests.support.model_server import ModelServer
from tests.support.server import Server

from .measure import Row, compare, seconds, show

PACKING = Path(__file__).parent / "tasks" / "packing"
PROGRAM = (PACKING / "good_grid.py").read_text()
SCORE = 2.08
METRIC = "aux_largest_hole"
GENERATIONS = 30


@contextlib.contextmanager
def packing_task() -> Iterator[Path]:
    """A copy of the task, an empty store, and the circle packing example's module read from a tuple."""
    with tempfile.TemporaryDirectory(prefix="auxeval-bench-") as scratch:
        root = Path(scratch).resolve()
        task = shutil.copytree(PACKING, root / "packing")
        reply = (EXAMPLES / "circle_packing/reply.md").read_text()
        (root / "reply.md").write_text(reply.replace('["centers"]', "[0]").replace('["radii"]', "[1]"))
        variables = {name: value for name, value in os.environ.items() if not name.startswith("AUXEVAL_")}
        variables |= {"AUXEVAL_HOME": str(root / "store"), "AUXEVAL_MODEL": f"file/{root}/reply.md"}
        with mock.patch.dict(os.environ, variables, clear=True):
            yield task


def check(metrics: dict, *, ours: bool) -> None:
    """A quick wrong answer must not pass for a fast one."""
    found = abs(metrics["combined_score"] - SCORE) < 1e-9, METRIC in metrics.get("public", metrics)
    if found != (True, ours):
        raise RuntimeError(f"Unexpected result: {metrics}")


def one_shinka_evaluation(rounds: int = 5, per_round: int = 20) -> Iterator[Row]:
    from shinka.core import EvolutionConfig, ShinkaEvolveRunner
    from shinka.database import DatabaseConfig
    from shinka.launch import JobScheduler, LocalJobConfig

    with packing_task() as task, Server(task.parent) as server, server.client() as client:
        run, program, evaluator = task.parent / "run", str(task / "good_grid.py"), str(task / "shinka_evaluate.py")
        folders = (str(run / f"gen_{number}/results") for number in itertools.count())
        job = LocalJobConfig(eval_program_path=evaluator)
        # No proposal is made, so the model is never called.
        evolution = EvolutionConfig(results_dir=str(run), llm_models=[f"local/none@{server.url}"], embedding_model=None)
        with contextlib.redirect_stdout(None):
            attached = attach(ShinkaEvolveRunner(evolution, job, DatabaseConfig(), verbose=False)).scheduler
        stock = JobScheduler("local", job)

        def over_http() -> None:
            request = EvaluateRequest(
                program_path=program,
                results_dir=next(folders),
                experiment_root=str(run),
                evaluation_config=EvaluationConfig(primary_evaluator=evaluator),
            )
            check(client.evaluate(request).record, ours=True)

        ways = {
            "through `attach`": lambda: check(attached.run(program, next(folders))[0]["metrics"], ours=True),
            "over HTTP": over_http,
        }
        ours, theirs = {name: [] for name in ways}, []
        for _ in range(1 + rounds):
            theirs.append(seconds(lambda: check(stock.run(program, next(folders))[0]["metrics"], ours=False)))
            for name, way in ways.items():
                ours[name] += [seconds(way) for _ in range(per_round)]
        attached.shutdown()
    for name, times in ours.items():
        work = f"A ShinkaEvolve evaluator, {name}"
        yield Row(work, "`JobScheduler.run`", times[per_round:], theirs[1:], at_least_faster=80)


def whole_shinka_run(repeats: int = 3) -> Iterator[Row]:
    """Each run is a new process with an empty store, so ours pays for starting its worker and checking its module."""
    program = f"# EVOLVE-BLOCK-START\n{PROGRAM}# EVOLVE-BLOCK-END\n"

    def evolve(command: str, *words: str) -> None:
        steps = itertools.count(1)

        def next_program(_: object) -> str:
            return proposal(program.replace("0.08", f"{0.08 + next(steps) / 1e5:.5f}"))

        with packing_task() as task, ModelServer(next_program) as model:
            shutil.copy(task / "shinka_evaluate.py", task / "evaluate.py")
            (task / "initial.py").write_text(program)
            options = ["--task-dir", task, "--results_dir", "run", "--num_generations", str(GENERATIONS)]
            arguments = [Path(sys.executable).with_name(command), *words, *options, *shinka_options(model)]
            subprocess.run(arguments, cwd=task.parent, capture_output=True, check=True)
            results = [task.parent / f"run/gen_{generation}/results" for generation in range(GENERATIONS)]
            check(json.loads((results[0] / "metrics.json").read_text()), ours=command == "auxeval")
            if not all(json.loads((folder / "correct.json").read_text())["correct"] for folder in results):
                raise RuntimeError(f"{command} recorded a good program as incorrect.")

    yield compare(
        f"A ShinkaEvolve run of {GENERATIONS} generations with a scripted model",
        lambda: evolve("auxeval", "shinka", "run"),
        "`shinka_run`",
        lambda: evolve("shinka_run"),
        repeats=repeats,
        warm_ups=0,
        at_least_faster=5,
    )


def one_openevolve_evaluation(repeats: int = 40) -> Iterator[Row]:
    """Both sides go through OpenEvolve's `Evaluator`, with no cascade, which spares its side a reload per program."""
    from openevolve.config import EvaluatorConfig
    from openevolve.evaluator import Evaluator

    with packing_task() as task, asyncio.Runner() as loop:

        def way(file: Path, *, ours: bool):
            evaluator = Evaluator(EvaluatorConfig(cascade_evaluation=False), str(file))
            return lambda: check(loop.run(evaluator.evaluate_program(PROGRAM)), ours=ours)

        stock = way(task / "openevolve_evaluator.py", ours=False)
        for work, name, target in (
            ("An OpenEvolve evaluator, unedited", "openevolve_evaluator.py", {"at_most_times": 1.25}),
            ("That task as a function evaluator", "function_evaluator.py", {"at_least_faster": 4}),
        ):
            wrapper = task / f"wrapped_{name}"
            wrapper.write_text(f"from auxeval.integrations.openevolve import wrap\nevaluate = wrap({name!r})\n")
            ours = way(wrapper, ours=True)
            yield compare(work, ours, "OpenEvolve's `Evaluator`", stock, repeats=repeats, warm_ups=2, **target)


def rows() -> Iterator[Row]:
    yield from one_shinka_evaluation()
    yield from whole_shinka_run()
    yield from one_openevolve_evaluation()


if __name__ == "__main__":
    show(rows())
