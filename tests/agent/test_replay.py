"""Replay, ranking and pruning, as a user runs them."""

import csv
import io
import json

import numpy as np
import pytest

from auxeval.agent.offline import Replay
from auxeval.cache.store import Store
from auxeval.harness.errors import UsageError
from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support import engines
from support.cli import auxeval
from support.histories import REAL_RUN, keep_outputs, module_file, real_records
from support.model_server import ModelServer

SPREAD = """
import numpy as np

METRIC_DEFINITIONS = {"spread": {"name": "Spread", "description": "Of the weights.", "interpretation": "neutral"}}

def evaluate_auxiliary_metrics(program_output):
    return {"spread": np.std(program_output)}
"""


def lines(*arguments, **options):
    done = auxeval(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_replay_gives_the_live_values_with_no_model_and_an_export_runs_elsewhere(tmp_path):
    task = engines.write_task(tmp_path, engines.FUNCTION_EVALUATOR, pinned=False)
    live = {}
    with ModelServer([f"```python{SPREAD}```"]) as model, Pipeline() as pipeline:
        loaded = load_task(task / "evaluate.py", task="t", model="openai/scripted", base_url=model.url)
        for weights in ("[1, 2.1]", "[0.3, 0.7, 5]", "[20, 1]", "1 / 0"):
            (program := tmp_path / "program.py").write_text(engines.program(weights))
            evaluation = pipeline.evaluate(Request(loaded, program))
            if "aux_spread" in evaluation.result.public_metrics:
                live[evaluation.id] = {"aux_spread": evaluation.result.public_metrics["aux_spread"]}
    assert len(live) == 3
    replayed = lines("replay", "--task", "t")
    assert {line["id"]: line["metrics"] for line in replayed} == live
    assert lines("replay", "--task", "t", "--module", replayed[0]["module"][:5]) == replayed

    (exported := tmp_path / "exported.py").write_text(auxeval("metrics", "export", "--task", "t").stdout)
    keep_outputs([[1, 2.1]], home=tmp_path / "elsewhere")
    with Replay("t", exported, home=tmp_path / "elsewhere") as replay:
        assert [line.metrics for line in replay] == [replayed[0]["metrics"]]
    exported.write_text("import os\n" + exported.read_text())
    with pytest.raises(UsageError, match="line 1"):
        Replay("t", exported, home=tmp_path / "elsewhere")


def test_an_output_that_hangs_crashes_or_was_lost_costs_one_row(tmp_path):
    large = np.ones(100_000)
    keep_outputs([large, [1], "hang", [2], large * 2, "crash", [3], large * 3])
    with Store() as store:
        for file in (store.home / "outputs").iterdir():
            file.unlink()
    body = """
    while program_output == "hang":
        pass
    return {"first": program_output[0] + 0}"""
    with Replay("t", module_file(tmp_path, body)) as replay:
        found = [(line.id, line.metrics.get("aux_first") or next(iter(line.errors))) for line in replay]
    expected = ["output", 1, "module", 2, "output", "module", 3, "output"]
    assert found == [(str(n), value) for n, value in enumerate(expected)]


@pytest.mark.parametrize(
    "expression",
    ['program_output["centers"][:, 0].sum()', 'sum(x for x, y in program_output["centers"] + [[0, 0]] * 2)'],
    ids=["written for arrays", "written for lists"],
)
def test_imported_json_reaches_a_module_in_the_form_that_it_was_written_for(tmp_path, expression):
    auxeval("import", REAL_RUN, "--task", "t")
    keep_outputs([{"centers": "a live output is left as it is"}])
    with Replay("t", module_file(tmp_path, f'return {{"x": {expression}}}')) as replay:
        *imported, live = replay
    expected = [sum(x for x, _ in record["program_output"]["centers"]) for record in real_records()]
    assert [line.metrics["aux_x"] for line in imported] == pytest.approx(expected)
    assert live.errors


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(tmp_path):
    ids = ["=1+1", "+1", "-1", "@A1", " =1", 'a,"b"\nc', "\x1b[2J[red]"]
    keep_outputs([-0.1 - 0.2] * len(ids), ids=ids)
    module = module_file(tmp_path, 'return {"v": program_output}')
    rows = list(csv.DictReader(io.StringIO(auxeval("replay", "--task", "t", "--module", module, "--csv").stdout)))
    assert [row["id"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@A1", "' =1", 'a,"b"\nc', r"\x1b[2J[red]"]
    assert {row["aux_v"] for row in rows} == {"-0.30000000000000004"}
    table = auxeval("replay", "--task", "t", "--module", module).stdout.splitlines()
    assert table[-1].split() == [r"\x1b[2J[red]", "6", "True", "-0.3"]


def test_the_real_run_is_ranked(tmp_path):
    auxeval("import", REAL_RUN, "--task", "t")
    body = """
    r = program_output["radii"]
    return {"count": len(r), "sum": sum(r), "smallest": min(r), "broken": float("nan")}"""
    verdicts = lines("metrics", "rank", "--task", "t", "--module", module_file(tmp_path, body))
    assert [(line["metric"], line["verdict"]) for line in verdicts] == [
        ("aux_smallest", "informative"),
        ("aux_sum", "duplicate"),
        ("aux_count", "constant"),
        ("aux_broken", "failing"),
    ]
    builtin = auxeval("metrics", "rank", "--task", "t").stdout
    assert "informative" in builtin
    assert "doesn't prove" in builtin


def test_mistakes_are_named_with_their_cure(tmp_path):
    keep_outputs([[1]], run="seed-1")
    for arguments, cure in {("--task", "tt"): "'t'", ("--task", "t", "--run", "seed1"): "'seed-1'"}.items():
        done = auxeval("replay", *arguments)
        assert done.returncode == 2
        assert cure in done.stderr


def test_prune_deletes_only_what_was_asked_for():
    def held():
        return [evaluation.id for evaluation in engines.stored() if evaluation.output]

    keep_outputs([np.ones(100_000), "shared", "best"], ids="abc", run="one")
    keep_outputs(["shared"], ids="d", run="two")
    assert auxeval("prune", "--task", "t", "--dry-run").stdout == "Would delete 3 outputs (0.8 MB) of t.\n"
    assert held() == list("abcd")
    auxeval("prune", "--task", "t", "--run", "one", "--keep", "1")
    assert held() == list("bcd")
    auxeval("prune", "--task", "t", "--run", "one", "--records")
    with Replay("t") as replay:
        assert [(line.id, line.errors) for line in replay] == [("d", {})]
    auxeval("prune", "--task", "t")
    assert (held(), len(engines.stored())) == ([], 1)
    with Store() as store:
        assert (store.outputs.size("t"), list((store.home / "outputs").iterdir())) == (0, [])
    assert "no stored outputs" in auxeval("replay", "--task", "t").stderr
