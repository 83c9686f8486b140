"""Does auxiliary feedback help? Paired ShinkaEvolve runs over several seeds, with and without it.

    python -m benchmarks.experiment --out DIR --seeds 10 --generations 50 -- --task-dir TASK [shinka_run's arguments]

It spends your own key: 2 x seeds x generations proposals. Run it again to go on after an interruption.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from auxeval.harness.errors import UsageError
from auxeval.harness.files import write_atomic

ARMS = ("with", "without")
MEASURES = {"best": "Best score", "mean_best": "Mean best so far", "correct_share": "Share of correct programs"}


@dataclass(frozen=True)
class Outcome:
    best: float
    mean_best: float
    """Over the generations. It is higher for a run that reaches the same score sooner."""
    correct_share: float
    sources: list[str]
    """Where the run's auxiliary metrics came from."""


@dataclass(frozen=True)
class Difference:
    with_mean: float
    without_mean: float
    mean: float
    low: float
    high: float


def outcome(results: Path, generations: int) -> Outcome:
    """A generation with no result is a proposal that failed, and counts as an incorrect program."""
    files = [results / f"gen_{generation}/results/metrics.json" for generation in range(generations)]
    records = [json.loads(file.read_text()) if file.exists() else None for file in files]
    if not (records[0] and records[0]["correct"]):
        raise UsageError(f"The first program in {results} is not correct, so there is no score to improve on.")
    if not any(records[1:]):
        raise UsageError(
            f"No proposal in {results} was evaluated. Check the model and its key, and delete that folder."
        )
    scores = [record["combined_score"] if record and record["correct"] else -math.inf for record in records]
    return Outcome(
        best=max(scores),
        mean_best=statistics.fmean(max(scores[: end + 1]) for end in range(generations)),
        correct_share=statistics.fmean(score > -math.inf for score in scores[1:]),
        sources=sorted({record["auxiliary"]["source"] for record in records if record} - {"none"}),
    )


def difference(pairs: Sequence[tuple[float, float]]) -> Difference:
    """The mean of with less without, and its 95% t interval over the seeds."""
    from scipy import stats

    gaps = [first - second for first, second in pairs]
    mean = statistics.fmean(gaps)
    margin = float(stats.t.ppf(0.975, len(gaps) - 1)) * statistics.stdev(gaps) / math.sqrt(len(gaps))
    return Difference(*map(statistics.fmean, zip(*pairs, strict=True)), mean, mean - margin, mean + margin)


def report(pairs: Sequence[tuple[Outcome, Outcome]]) -> str:
    lines = ["| Measure | With | Without | Difference | 95% interval |", "|---|---|---|---|---|"]
    for field, title in MEASURES.items():
        found = difference([(getattr(first, field), getattr(second, field)) for first, second in pairs])
        figures = " | ".join(f"{value:.5g}" for value in (found.with_mean, found.without_mean, found.mean))
        lines.append(f"| {title} | {figures} | {found.low:.3g} to {found.high:.3g} |")
    lines += ["", f"{len(pairs)} pairs. An interval that holds 0 shows no effect, and does not rule one out."]
    if others := sum(not first.sources or "builtin" in first.sources for first, _ in pairs):
        lines.append(f"In {others} runs with feedback, the metrics were builtin or missing. Check AUXEVAL_MODEL.")
    return "\n".join(lines)


def evolve(folder: Path, seed: int, auxiliary: bool, arguments: list[str]) -> None:
    """One run, in a process of its own. Its store is its own too, so that no seed learns from another."""
    import numpy

    from auxeval.integrations import shinka_commands

    with open(folder / "console.log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ["AUXEVAL_HOME"] = str(folder / "store")
    os.environ.pop("AUXEVAL_URL", None)
    random.seed(seed)
    numpy.random.seed(seed)
    shinka_commands.run([*arguments, "--results_dir", str(folder / "results")], auxiliary=auxiliary)


def run_once(out: Path, seed: int, arm: str, generations: int, arguments: list[str]) -> Outcome:
    folder = out / f"seed-{seed}" / arm
    if not (saved := folder / "outcome.json").exists():
        print(f"Seed {seed}, {arm} auxiliary feedback", file=sys.stderr, flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        context = multiprocessing.get_context("forkserver")
        # It takes seconds, and it loads .env over the environment, so it must come before a run sets its own.
        context.set_forkserver_preload(["shinka.core"])
        process = context.Process(
            target=evolve, args=(folder, seed, arm == "with", [*arguments, "--num_generations", str(generations)])
        )
        process.start()
        process.join()
        if process.exitcode:
            log = folder / "console.log"
            raise UsageError(f"The run failed. The end of {log}:\n{log.read_text(errors='replace')[-1000:]}")
        write_atomic(saved, json.dumps(asdict(outcome(folder / "results", generations))))
    return Outcome(**json.loads(saved.read_text()))


def run_pairs(out: Path, seeds: int, generations: int, arguments: list[str]) -> list[tuple[Outcome, Outcome]]:
    plan, plan_file = json.dumps({"generations": generations, "arguments": arguments}), out / "plan.json"
    if plan_file.exists() and plan_file.read_text() != plan:
        raise UsageError(f"{out} holds an experiment with other arguments ({plan_file}). Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    write_atomic(plan_file, plan)
    pairs: list[tuple[Outcome, Outcome]] = []
    for seed in range(seeds):
        # The arms take turns to go first, so that a drift in the model or the machine favours neither.
        done = {arm: run_once(out, seed, arm, generations, arguments) for arm in ARMS[:: -1 if seed % 2 else 1]}
        pairs.append((done["with"], done["without"]))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--generations", type=int, default=50)
    parser.add_argument("arguments", nargs="+", help="for shinka_run, after --")
    given = parser.parse_args()
    if given.seeds < 2 or given.generations < 2:
        parser.error("an interval needs 2 seeds or more, and a run 2 generations or more")
    try:
        text = report(run_pairs(given.out.resolve(), given.seeds, given.generations, given.arguments))
    except UsageError as error:
        parser.exit(2, f"{error}\n")
    write_atomic(given.out / "report.md", text + "\n")
    print(text)


if __name__ == "__main__":
    main()
