"""`auxeval import`, on JSON Lines and on runs that the real engines saved."""

import json
import pickle
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from auxeval.cache.store import Store
from auxeval.harness.errors import UsageError
from auxeval.harness.program import source_hash
from auxeval.harness.settings import load_settings
from auxeval.harness.task import load_task
from auxeval.integrations import jsonl
from auxeval.integrations.importing import Importer, read_run
from auxeval.service.pipeline import Pipeline, Request
from support import engines
from support.cli import COMMAND, auxeval
from support.histories import REAL_RUN, real_records
from support.model_server import ModelServer

SHINKA_RUN = """
import sys
from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig

config = EvolutionConfig(
    init_program_path="initial.py", results_dir="run", num_generations=4, llm_models=[sys.argv[1]],
    embedding_model=None, patch_types=["full"], patch_type_probs=[1.0],
)
job = LocalJobConfig(eval_program_path="evaluate.py")
ShinkaEvolveRunner(config, job, DatabaseConfig(num_islands=2), verbose=False).run()
"""
SAVES_ARRAYS = """    import numpy
    numpy.savez(f"{results_dir}/extra.npz", weights=weights_of(program_path), total=total, notes={"pickled": 1})
    error = error or"""
OPENEVOLVE_RUN = """
import asyncio, sys
from openevolve import OpenEvolve
from openevolve.config import Config

if __name__ == "__main__":
    config = Config.from_dict({
        "diff_based_evolution": False, "checkpoint_interval": 2, "language": "python",
        "llm": {"api_base": sys.argv[1], "api_key": "made-up", "models": [{"name": "scripted"}]},
        "database": {"num_islands": 1, "population_size": 3, "archive_size": 2},
        "evaluator": {"cascade_evaluation": False, "parallel_evaluations": 1},
    })
    asyncio.run(OpenEvolve("initial.py", "evaluate.py", config, output_dir="run").run(iterations=6))
"""
MEAN = 'def evaluate(path):\n    return {"total": sum(weights_of(path)), "one": 1, "flag": True}\n'


def record(id="a", **fields):
    return {"id": id, "combined_score": 1.5, "correct": True, "program_output": {"é": [1, 2.5]}} | fields


def line(id="a", **fields):
    return json.dumps(record(id, **fields), ensure_ascii=False)


def imported(path, evaluator=None, retry=False, **options):
    with Store() as store:
        importer = Importer(store, "t", read_run(path), load_settings(None, options))
        if evaluator is None:
            return list(importer.steps())
        return list(importer.steps_with_reruns(load_task(evaluator, task="t", **options), workers=2, retry=retry))


def statuses(steps):
    return [step.status for step in steps]


def outputs():
    with Store() as store:
        return [e.output and store.outputs.get("t", e.output).value() for e in store.evaluations.all("t")]


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def checkpoint(folder, *programs):
    """An OpenEvolve folder with these programs, each the child of the one before."""
    (folder / "programs").mkdir(parents=True)
    for n, code in enumerate(programs):
        saved = {"id": f"p{n}", "code": code, "parent_id": f"p{n - 1}", "timestamp": n + 1}
        (folder / "programs" / f"p{n}.json").write_text(json.dumps(saved | {"metrics": {"combined_score": 3}}))
    return folder


def test_the_real_run_is_imported_whole_and_only_once():
    first, second = (json.loads(auxeval("import", REAL_RUN, "--task", "t", "--json").stdout) for _ in range(2))
    assert (first["added"], second["added"], second["present"]) == (231, 0, 231)
    fields = ("id", "parent_id", "generation", "combined_score", "correct")
    assert [[getattr(e, field) for field in fields] for e in engines.stored()] == [
        [saved[field] for field in fields] for saved in real_records()
    ]
    assert outputs() == [saved["program_output"] for saved in real_records()]


def test_a_file_saved_on_windows_or_from_a_table_gives_the_same_records(tmp_path):
    file = tmp_path / "ma série.jsonl"
    lines = [line(1, parent_id="", extra=0), "", " ", line("2", parent_id=1.0, generation=1.0, combined_score="1.5")]
    file.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert statuses(imported(file)) == ["added"] * 2
    assert [(e.id, e.parent_id, e.combined_score) for e in engines.stored()] == [("1", None, 1.5), ("2", "1", 1.5)]
    assert outputs() == [{"é": [1, 2.5]}] * 2


def test_damaged_records_are_skipped_and_named(tmp_path):
    damaged = {
        line()[:30].encode(): "not JSON",
        b"[1]": "not a JSON object",
        line("b", combined_score=float("nan")).encode(): "finite",
        line("c", correct="perhaps").encode(): "correct",
        b'{"id": "d", "combined_score": 1, "correct": true}': "program_output",
        line("e").encode("cp1252"): "not UTF-8",
        b"[" * 100_000: "nested deeper",
        line("f", generation=10**30).encode(): "generation",
        line("g").replace('"g"', r'"\ud800"').encode(): "id",
        line("first", combined_score=7).encode(): "already has the id",
    }
    file = tmp_path / "run.jsonl"
    file.write_bytes(b"\n".join([line("first").encode(), *damaged, line("last").encode()]))
    done = auxeval("import", file, "--task", "t")
    assert (done.returncode, done.stdout) == (0, "t: 2 added, 0 already there, 10 skipped.\n")
    for number, (said, reason) in enumerate(zip(done.stderr.splitlines(), damaged.values(), strict=True), 2):
        assert said.startswith(f"Skipped run.jsonl:{number}: ")
        assert reason in said


def test_a_record_or_output_past_a_limit_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_RECORD_BYTES", 1000)
    deep = json.loads("[" * 300 + "]" * 300)
    (file := tmp_path / "run.jsonl").write_text(
        "\n".join([line("long", program_output="x" * 5000), line("deep", program_output=deep), line()])
    )
    long, deep, good = imported(file)
    assert (long.status, deep.status, deep.has_output, good.has_output) == ("skipped", "added", False, True)
    assert "limit of 1,000" in long.problem
    assert "limit of 200" in deep.problem


def test_what_is_no_run_is_refused_and_leaves_no_task(tmp_path):
    (tmp_path / "table.csv").write_text("id,score\n1,2\n")
    (tmp_path / "wide.jsonl").write_text(line(), encoding="utf-16")
    checkpoint(tmp_path / "seed_1", "")
    for name, reason in {"table.csv": "no record", "wide.jsonl": "UTF-8", "absent": "not a file", "": "seed_1"}.items():
        done = auxeval("import", tmp_path / name, "--task", "t")
        assert done.returncode == 2
        assert reason in done.stderr
    with Store() as store:
        assert store.tasks.all() == []


def test_outputs_that_the_cap_kept_out_arrive_with_a_later_import(tmp_path):
    (file := tmp_path / "run.jsonl").write_text(f"{line('a')}\n{line('b')}")
    assert ["max_stored_mb" in (step.problem or "") for step in imported(file, max_stored_mb=0)] == [True, False]
    assert statuses(imported(file)) == ["completed"] * 2


@pytest.fixture(scope="module")
def shinka_run(tmp_path_factory):
    evaluator = engines.SHINKA_EVALUATOR.replace("    error = error or", SAVES_ARRAYS)
    task = engines.write_task(tmp_path_factory.mktemp("shinka"), evaluator)
    with ModelServer(engines.improving()) as model:
        done = engines.python("-c", SHINKA_RUN, engines.shinka_model(model), cwd=task)
    assert done.returncode == 0, done.stderr
    return task / "run"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_shinka_run_is_read_with_its_lineage_and_arrays_and_left_untouched(shinka_run, tmp_path):
    run = shutil.copytree(shinka_run, tmp_path / "run")
    with closing(sqlite3.connect(run / "programs.sqlite")) as database:
        rows = database.execute("SELECT generation, combined_score, code FROM programs ORDER BY 1").fetchall()
    before = contents(run)
    assert statuses(imported(run)) == ["added"] * 4
    assert contents(run) == before
    stored = engines.stored()
    assert len(rows) == 5, "generation 0 is copied to the second island"
    assert [(e.generation, e.combined_score, e.program_hash) for e in stored] == [
        (generation, score, source_hash(code.encode())) for generation, score, code in rows[1:]
    ]
    assert {e.parent_id for e in stored[1:]} <= {e.id for e in stored}
    assert [(set(output), output["weights"].sum()) for output in outputs()] == [
        ({"weights", "total"}, pytest.approx(e.combined_score)) for e in stored
    ]
    assert statuses(imported(run)) == ["present"] * 4


def test_nothing_is_unpickled_and_damage_costs_one_record_or_output(shinka_run, tmp_path):
    run, trap = shutil.copytree(shinka_run, tmp_path / "run"), Trap(tmp_path / "unpickled")
    np.savez(run / "gen_0/results/extra.npz", trap=np.array(trap, object))
    (run / "gen_0/results/extra.pkl").write_bytes(pickle.dumps(trap))
    (run / "gen_1/results/extra.npz").write_bytes(pickle.dumps(trap))
    # Left open, so the change is still in the write-ahead log, as during a run.
    with closing(sqlite3.connect(run / "programs.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE programs SET combined_score = 'lost' WHERE generation = 2")
        steps = imported(run)
    assert [(step.status, step.has_output, bool(step.problem)) for step in steps] == [
        ("added", False, False),
        ("added", False, True),
        ("skipped", False, True),
        ("added", True, False),
    ]
    assert not trap.path.exists()


def test_a_shinka_run_without_its_database_is_read_from_its_folders(shinka_run, tmp_path):
    run = shutil.copytree(shinka_run, tmp_path / "run", ignore=shutil.ignore_patterns("*.sqlite*"))
    (run / "gen_2/results/metrics.json").write_text("{")
    assert statuses(imported(run)) == ["added", "added", "skipped", "added"]
    assert [e.generation for e in engines.stored()] == [0, 1, 3]


def test_a_run_that_auxeval_evaluated_is_not_stored_twice(shinka_run):
    with Pipeline() as pipeline:
        task = load_task(shinka_run.parent / "evaluate.py", task="t")
        first = pipeline.evaluate(Request(task, shinka_run / "gen_0/main.py", experiment_root=shinka_run, generation=0))
    assert statuses(imported(shinka_run)) == ["present", "added", "added", "added"]
    assert engines.stored()[1].parent_id == first.id
    live, saved, *_ = outputs()
    assert {key: type(value) for key, value in live.items()} == {key: type(value) for key, value in saved.items()}


def test_an_openevolve_run_is_merged_by_id_and_rerun_for_its_outputs(tmp_path):
    task = engines.write_task(tmp_path, engines.openevolve_evaluator(MEAN))
    (task / "start.py").write_text(OPENEVOLVE_RUN)
    with ModelServer(engines.improving()) as model:
        done = engines.python("start.py", model.url, cwd=task)
    assert done.returncode == 0, done.stderr
    run, checkpoints = task / "run", task / "run/checkpoints"
    saved = {file.stem: json.loads(file.read_text()) for file in run.glob("**/programs/*.json")}
    assert len(saved) > len(list(checkpoints.glob("checkpoint_6/programs/*")))
    (checkpoints / "checkpoint_2/checkpoints").mkdir()
    (checkpoints / "checkpoint_6").rename(checkpoints / "checkpoint_2/checkpoints/checkpoint_6")
    before = contents(run)

    assert statuses(imported(run)) == ["added"] * len(saved)
    expected = {id: (p["parent_id"], (p["metrics"]["total"] + 1) / 2, True) for id, p in saved.items()}
    assert {e.id: (e.parent_id, e.combined_score, e.correct) for e in engines.stored()} == expected
    steps = imported(run, task / "evaluate.py")
    assert {(step.status, step.rescored) for step in steps} == {("completed", False)}
    assert [(sum(output) + 1) / 2 for output in outputs()] == [e.combined_score for e in engines.stored()]
    assert contents(run) == before


def test_reruns_are_confined_and_a_failed_one_keeps_its_saved_score(tmp_path):
    task, mark = engines.write_task(tmp_path, engines.FUNCTION_EVALUATOR), tmp_path / "escaped"
    programs = (engines.program([1, 2]), engines.program([4]), f"open({str(mark)!r}, 'w')")
    run = checkpoint(tmp_path / "run", *programs)
    same, changed, failed = imported(run, task / "evaluate.py")
    assert (same.rescored, changed.rescored, mark.exists()) == (False, True, False)
    assert "gave no output" in failed.problem
    assert [e.combined_score for e in engines.stored()] == [3, 4, 3]
    assert [step.problem for step in imported(run, task / "evaluate.py")] == [None] * 3
    assert [bool(step.problem) for step in imported(run, task / "evaluate.py", retry=True)] == [False, False, True]


def test_a_broken_evaluator_stops_the_import_and_loses_nothing(tmp_path):
    task = engines.write_task(tmp_path, engines.BROKEN_EVALUATOR + engines.FUNCTION_EVALUATOR)
    run = checkpoint(tmp_path / "run", engines.program([3]))
    with pytest.raises(UsageError, match="a_library_that_is_missing"):
        imported(run, task / "evaluate.py")
    (task / "evaluate.py").write_text(engines.FUNCTION_EVALUATOR)
    assert statuses(imported(run, task / "evaluate.py")) == ["completed"]


def test_an_interrupted_import_goes_on_where_it_stopped(tmp_path):
    task = engines.write_task(tmp_path, engines.FUNCTION_EVALUATOR)
    run = checkpoint(tmp_path / "run", engines.program([3]), "while True: pass", engines.program([1, 2]))
    arguments = ["import", run, "--task", "t", "--evaluator", task / "evaluate.py", "--json"]
    with subprocess.Popen([COMMAND, *arguments]) as process:
        while len(outputs()) < 2 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    file = run / "programs/p1.json"
    file.write_text(file.read_text().replace("while True: pass", "def weights(): return [2, 1]"))
    counts = json.loads(auxeval(*arguments).stdout)
    assert (counts["present"], counts["completed"], counts["added"]) == (1, 1, 1)
    assert outputs() == [[3], [2, 1], [1, 2]]
