import random
import threading

import pytest

from auxeval.agent.refresh import WINDOW
from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support.model_server import ModelServer
from support.modules import defining, reply, with_body
from support.tasks import eventually, write

EVALUATOR = """
    import ast

    def evaluate(program_path):
        output = ast.literal_eval(open(program_path).read())
        return {"combined_score": output["score"], "correct": True, "program_output": output}
"""
DULL = reply(defining(one="1", copy="x['score']"))
NOISE = reply(defining(first="x['noise'][0]", second="x['noise'][1]"))
SIGNAL = reply(defining(first="x['noise'][0]", signal="x['signal']"))


class Experiment:
    def __init__(self, folder, pipeline):
        self.folder, self.pipeline = folder, pipeline
        self.evaluator = write(folder / "evaluate.py", EVALUATOR)
        self.random = random.Random(1)

    def evaluate(self, server, score, *, run="a", **settings):
        noise = [self.random.random() for _ in range(2)]
        output = {"score": score, "signal": score + self.random.gauss(0, 0.15), "noise": noise}
        task = load_task(self.evaluator, task="t", model="openai/scripted", base_url=server.url, **settings)
        return self.pipeline.evaluate(Request(task, write(self.folder / "main.py", repr(output)), run=run)).result

    def stall(self, server, count=2 * WINDOW, **settings):
        self.evaluate(server, 1.01, **settings)
        for _ in range(count):
            self.evaluate(server, self.random.random(), **settings)

    def purposes(self):
        """Once the work in the background has ended."""
        self.pipeline.agent.close()
        return [call.purpose for call in self.pipeline.store.calls.all("t")]


@pytest.fixture
def experiment(tmp_path):
    with Pipeline() as pipeline:
        yield Experiment(tmp_path, pipeline)


def test_a_stall_brings_a_better_version_in_the_background(experiment):
    release = threading.Event()
    with ModelServer(lambda _: release.wait(120) and SIGNAL if server.requests[1:] else NOISE) as server:
        experiment.stall(server)
        assert len(server.requests) == 1, "refresh is off by default"
        old = experiment.evaluate(server, 0.5, refresh=True).auxiliary.module
        eventually(lambda: len(server.requests) == 2)
        assert experiment.evaluate(server, 0.5, refresh=True).auxiliary.module == old
        release.set()
        eventually(lambda: experiment.pipeline.store.modules.live("t").id != old, 120)
        result = experiment.evaluate(server, 0.5, refresh=True)
    assert list(result.public_metrics) == ["aux_first", "aux_signal"]
    assert experiment.purposes() == ["generation", "refresh"]
    prompt = server.requests[1]["messages"][0]["content"]
    assert all(part in prompt for part in ("has not improved", "aux_second: unclear", "1.01", "did not beat the best"))
    store = experiment.pipeline.store
    best = store.evaluations.all("t")[0]
    assert "aux_signal" in store.evaluations.measurement(best, result.auxiliary.module).metrics


def test_a_version_that_does_no_better_is_kept_aside_and_not_asked_for_again_at_once(experiment):
    with ModelServer([SIGNAL, DULL]) as server:
        experiment.stall(server, WINDOW)
        live = experiment.evaluate(server, 0.5, refresh=True).auxiliary.module
        eventually(lambda: len(experiment.pipeline.store.modules.all("t")) == 2, 120)
        for _ in range(3):
            experiment.evaluate(server, 0.5, refresh=True)
        assert experiment.purposes() == ["generation", "refresh"]
    assert experiment.pipeline.store.modules.live("t").id == live


def test_too_few_working_metrics_bring_a_refresh_while_the_score_still_rises(experiment):
    with ModelServer([DULL, SIGNAL]) as server:
        for step in range(WINDOW + 8):
            experiment.evaluate(server, step / WINDOW, refresh=True)
        assert experiment.purposes() == ["generation", "refresh"]
    assert "Only 0 of the 2 metrics" in server.requests[1]["messages"][0]["content"]
    assert "aux_signal" in experiment.pipeline.store.modules.live("t").definitions


def test_a_stall_is_not_acted_on_in_another_run_past_the_budget_or_under_a_pin(experiment):
    with ModelServer([NOISE, SIGNAL]) as server:
        experiment.stall(server, WINDOW)
        experiment.evaluate(server, 0.5, refresh=True, run="b")
        experiment.evaluate(server, 0.5, refresh=True, max_calls=1)
        write(experiment.folder / "auxiliary_metrics.py", with_body("return {'mine': 1}"))
        experiment.evaluate(server, 0.5, refresh=True)
        assert experiment.purposes() == ["generation"]
