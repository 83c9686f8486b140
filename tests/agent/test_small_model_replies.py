"""Replies that SmolLM2-Instruct models wrote for circle packing, unedited, served again from a script."""

from pathlib import Path

import pytest

from auxeval.agent.generation import generate
from auxeval.agent.models import load_model
from auxeval.agent.runner import Runner
from auxeval.cache.evaluations import Sample
from auxeval.harness.sandbox.workers import Workers
from auxeval.harness.worker.blob import Blob
from support.model_server import ModelServer

SAMPLES = [Sample(Blob.of({"centers": [[0.5, 0.5]], "radii": [0.5]}), 0.5, True)]


@pytest.mark.parametrize(
    ("name", "finish_reason", "line", "message"),
    [
        # By the 360M model.
        ("copies_the_skeleton", "stop", 8, "name 'value' is not defined"),
        ("repeats_the_function", "stop", 11, "name 'value' is not defined"),
        ("cut_off_in_a_docstring", "length", None, "cut off"),
        # By the 1.7B model.
        ("continues_the_prompt", "stop", None, "no code that defines evaluate_auxiliary_metrics"),
        ("cut_off_in_its_example", "length", None, "cut off"),
    ],
)
def test_the_fault_goes_back_to_the_model(name, finish_reason, line, message):
    reply = (Path(__file__).with_name("smollm2_replies") / f"{name}.txt").read_text()
    with ModelServer([reply]) as server, Workers() as workers, Runner(workers) as runner:
        server.finish_reason = finish_reason
        generation = generate(load_model("openai/local", server.url), "Write metrics.", SAMPLES, runner)
    assert generation.module is None
    assert generation.attempts[0].refusals[0].line == line
    assert message in server.requests[1]["messages"][-1]["content"]
