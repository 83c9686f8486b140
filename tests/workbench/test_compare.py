"""`auxeval prompt compare` on a real run's outputs. The model is scripted, so these prove plumbing, not quality."""

import json
import signal
import subprocess
import time

import pytest

from auxeval.cache.evaluations import StoredEvaluation
from auxeval.cache.store import Store
from auxeval.harness.worker.blob import Blob
from support.browser import open_page
from support.cli import COMMAND, auxeval
from support.histories import real_records
from support.model_server import ModelServer

MARKUP = "</pre><script>alert(1)</script><img src=x onerror=alert(2)>"


def module(**formulas):
    definitions = {name: {"name": name, "description": MARKUP, "interpretation": "neutral"} for name in formulas}
    values = ", ".join(f"{name!r}: {formula}" for name, formula in formulas.items())
    return (
        f"```python\nimport numpy as np\nMETRIC_DEFINITIONS = {definitions}\n"
        "def evaluate_auxiliary_metrics(output):\n"
        f"    r = np.array(output['radii'])\n    return {{{values}}}\n```"
    )


GOOD = module(smallest="r.min()", count="len(r)", total="r.sum()")
FLAT = module(count="len(r)")
REFUSED = f"{MARKUP}\n" + GOOD.replace("import numpy as np", "import numpy as np\nimport socket")


def scripted(messages):
    """Each template's first word chooses its replies."""
    word = messages[0]["content"].split()[0]
    return {"good": GOOD, "flat": FLAT, "hopeless": "No.", "repaired": GOOD if len(messages) > 1 else REFUSED}[word]


def fill(task, records):
    with Store() as store:
        store.tasks.ensure(task)
        for record in records:
            facts = {key: value for key, value in record.items() if key != "program_output"}
            output = Blob.of(record["program_output"])
            store.evaluations.add(StoredEvaluation(task=task, **facts), output, max_bytes=1 << 30)


class Workbench:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        for word in ("good", "flat", "hopeless", "repaired"):
            (folder / f"{word}.j2").write_text(word + " {{ task_name }} {{ program_output_structure }}")

    def arguments(self, words, *options, repeats=1, task="packing", model="openai/gpt-5.4-mini"):
        templates = [part for word in words.split() for part in ("--template", self.folder / f"{word}.j2")]
        server = ["--model", model, "--base-url", self.server.url]
        return ["prompt", "compare", "--task", task, *templates, *server, "--repeats", repeats, *options]

    def run(self, words, *options, status=0, **more):
        done = auxeval(*self.arguments(words, *options, **more))
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, words, *options, **more):
        report = json.loads(self.run(words, "--json", *options, **more).stdout)
        return report | {"cells": {cell["template"].removesuffix(".j2"): cell for cell in report["cells"]}}


@pytest.fixture
def workbench(tmp_path):
    fill("packing", real_records())
    fill("small", real_records()[:6])
    with ModelServer(scripted) as server:
        yield Workbench(tmp_path, server)


def test_cells_hold_the_measures_and_a_rerun_pays_only_for_an_edit(workbench):
    first = workbench.json("good flat hopeless", repeats=4)
    good, flat, hopeless, builtin = (first["cells"][name] for name in ("good", "flat", "hopeless", "builtin"))
    assert (good["valid_first_try"], good["repairs"], good["failure_rate"]) == (1, 0, 0)
    assert (good["informative"], good["constant"], good["duplicate"]) == (1, 1, 1)
    assert (flat["informative"], flat["constant"]) == (0, 1)
    assert (hopeless["accepted"], hopeless["repairs"], hopeless["failure_rate"]) == (0, 2, None)
    assert builtin["model"] is None and builtin["trials"][0]["verdicts"]
    assert first["winner"]["template"] == "good.j2"
    assert first["spending"]["calls"] == len(workbench.server.requests) == 4 + 4 + 12
    assert first["spending"]["cost"] == pytest.approx(4 * sum(cell["cost"] for cell in (good, flat, hopeless)))
    assert good["cost"] > 0

    (workbench.folder / "flat.j2").write_text("repaired now")
    second = workbench.json("good flat hopeless", repeats=4)
    assert len(workbench.server.requests) == 20 + 8
    assert (second["cells"]["good"], second["cells"]["hopeless"]) == (good, hopeless)
    assert second["cells"]["flat"]["trials"][0]["refusals"][0][0]["line"] == 2
    assert second["winner"] is None

    with Store() as store:
        assert (store.modules.all("packing"), store.calls.count_since("packing", 0)) == ([], 0)
        assert [call.purpose for call in store.calls.all("packing")] == ["comparison"] * 28


def test_failures_are_counted_on_outputs_that_the_generation_never_saw(workbench):
    # Of ten outputs, those scoring 9, 0, 6 and 3 are the samples. The module fails on two of the other six.
    radii = {score: [] if score in (1, 2) else [score] for score in range(10)}
    fill(
        "ten",
        [
            {"id": str(score), "combined_score": score, "correct": True, "program_output": {"radii": r, "n": score}}
            for score, r in radii.items()
        ],
    )
    report = workbench.json("good", task="ten")
    assert report["tasks"] == [{"task": "ten", "outputs": 10, "unseen": 6}]
    assert report["cells"]["good"]["failure_rate"] == pytest.approx(2 / 6)
    assert "takes 20 distinct outputs" in report["conclusion"]


def test_the_table_shows_the_spread_and_a_requirement_sets_the_exit_status(workbench):
    workbench.server.replies = [GOOD, REFUSED, GOOD]
    options = ("--concurrency", 1, "--require", "accepted>=100%")
    done = workbench.run("good", *options, "--require", "valid_first_try>=0.8", repeats=2, task="small", status=1)
    assert "1/2" in done.stdout and "0.5 (0-1)" in done.stdout and "socket" in done.stdout
    assert done.stderr.count("unmet") == 1 and "valid_first_try is 0.5, and must be >= 0.8" in done.stderr
    assert "No new calls" in workbench.run("good", *options, repeats=2, task="small").stdout


def test_the_estimate_comes_first_and_the_cap_holds_with_calls_at_once(workbench, monkeypatch):
    # A reply costs about 12 cents, and the longest possible one $16.38.
    monkeypatch.setenv("AUXEVAL_PRICES", "openai/gpt-5.4-mini=0/1000")
    estimate = json.loads(workbench.run("good", "--dry-run", "--json", repeats=8, task="small").stdout)
    assert (estimate["calls"], estimate["cost"], workbench.server.requests) == (8, 16, [])
    report = workbench.json(
        "good", "--max-cost", 16.384 + 2.5 * (len(GOOD) // 4) / 1000, repeats=8, task="small", status=2
    )
    assert len(workbench.server.requests) == report["cells"]["good"]["repeats"] == 3
    assert report["cells"]["good"]["accepted"] == 1 and "--max-cost" in report["problems"][0]
    workbench.run("good", "--max-cost", 100, "--max-calls", 2, repeats=8, task="small", status=2)
    assert len(workbench.server.requests) == 5


def test_a_wrong_key_stops_early_and_is_not_cached(workbench):
    workbench.server.status = 401
    done = workbench.run("good", "--concurrency", 1, repeats=10, task="small", status=2)
    assert done.stderr.count("did not accept the key") == 1 and len(workbench.server.requests) == 3
    workbench.server.status = 200
    assert workbench.json("good", task="small")["cells"]["good"]["accepted"] == 1


def test_an_interrupted_run_keeps_the_calls_under_way_and_resumes(workbench):
    server = workbench.server
    arguments = workbench.arguments("good", "--concurrency", 2, repeats=5, task="small")
    held = []

    def reply_when_released(_):
        while not held:
            time.sleep(0.01)
        return GOOD

    server.replies = reply_when_released
    with subprocess.Popen([COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        while len(server.requests) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert any("Run the same command" in line for line in iter(process.stderr.readline, ""))
        held.append("released")
    assert process.returncode == 130 and len(server.requests) < 5
    assert workbench.json("good", repeats=5, task="small")["cells"]["good"]["repeats"] == 5
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        ("good typo", [], "typo.j2, line 1: there is no variable 'tsak_name'"),
        ("good", ["--task", "packin"], "Did you mean 'packing'?"),
        ("good", ["--require", "informativ>=1"], "Did you mean 'informative'?"),
        ("good", ["--html", "/"], "is a folder"),
    ],
)
def test_a_mistake_shows_before_any_call(workbench, words, options, message):
    (workbench.folder / "typo.j2").write_text("{{ tsak_name }}")
    assert message in workbench.run(words, *options, status=2).stderr
    assert workbench.server.requests == []


def test_the_page_drills_down_to_a_refused_line_and_keeps_text_as_text(workbench):
    file = workbench.folder / "pages" / "résultat 1.html"
    workbench.run("repaired", "--html", file)
    with open_page(file) as page:
        rows = page.locator(".matrix tbody tr")
        assert ["builtin" in rows.nth(0).inner_text(), "0/1" in rows.nth(1).inner_text()] == [True, True]
        refusal = page.locator(".refusals li")
        assert not refusal.is_visible()
        rows.nth(1).locator(".chip").click()
        refusal.get_by_text("Line 2").click()
        assert page.locator(":target").inner_text().strip() == "import socket"
        page.get_by_text("Reply", exact=True).first.click()
        assert page.locator(".attempt pre").first.inner_text() == REFUSED
        page.get_by_text("Prompt, ").click()
        assert page.get_by_text("repaired packing program_output: dict").is_visible()
        assert page.locator("#c2 .verdicts tr", has_text="aux_total").locator(".badge").inner_text() == "duplicate"
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
