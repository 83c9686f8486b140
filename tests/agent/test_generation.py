import pytest

from auxeval.agent.generation import generate
from auxeval.agent.models import load_model
from auxeval.agent.runner import Runner
from support.model_server import ModelServer
from support.modules import defining, reply, sample, with_body

pytest_plugins = ["support.module_fixtures"]

GOOD = defining(total="sum(x)")
SAMPLES = [sample([1, 2])]


def generated(runner, replies, samples=SAMPLES, **script):
    with ModelServer(replies, **script) as server:
        generation = generate(load_model("openai/scripted", server.url), "Write a module.", samples, runner)
    return generation, [request["messages"][-1]["content"] for request in server.requests]


def test_a_good_reply_is_accepted_at_once(runner):
    generation, asked = generated(runner, [reply(GOOD)])
    assert (generation.module.code, generation.module.origin, generation.error) == (GOOD, "generated", None)
    assert asked == ["Write a module."]


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (reply("import os\n" + GOOD), ["line 1: importing os is not allowed", "\n    import os\n"]),
        (reply(defining(total="x[5]")), ["line 3: IndexError", "x[5]"]),
        (reply(defining(total="float('nan')")), ["line 3: aux_total: it is nan"]),
        (reply("import time\n" + defining(total="time.time_ns() % 10**9")), ["line 4: aux_total differs between two"]),
        (reply(with_body("return {'total': 1}")), ["METRIC_DEFINITIONS has no entry for aux_total"]),
        (reply(with_body("return {}", "METRIC_DEFINITIONS = {'a': 'A.'}\n")), ["returned no metrics"]),
        ("I would rather describe some metrics.", ["holds no code"]),
        ("", ["was empty"]),
    ],
    ids=["refused", "crash", "nan", "varies", "undefined", "nothing", "prose", "empty"],
)
def test_a_fault_goes_back_to_the_model_with_its_line(runner, bad, told):
    generation, asked = generated(runner, [bad, reply(GOOD)])
    assert generation.module.code == GOOD
    assert [bool(attempt.refusals) for attempt in generation.attempts] == [True, False]
    assert all(part in asked[1] for part in told), asked[1]


def test_an_endless_loop_goes_back_with_its_line(workers):
    with Runner(workers, seconds=1) as runner:
        generation, asked = generated(runner, [reply(with_body("while True: pass")), reply(GOOD)], SAMPLES * 3)
    assert generation.module.code == GOOD
    assert asked[1].count("line 2: it ran past the limit of 1 s") == 1


def test_there_are_three_attempts_in_all(runner):
    generation, asked = generated(runner, [reply("import os\n" + GOOD)])
    assert (generation.module, len(asked)) == (None, 3)
    assert "no usable module in 3 attempts (line 1: importing os" in generation.error


def test_a_wrong_key_is_not_asked_again(runner):
    generation, asked = generated(runner, [reply(GOOD)], status=401)
    assert (generation.module, len(asked)) == (None, 1)
    assert "did not accept the key" in generation.error


def test_when_no_attempt_is_faultless_the_one_with_most_working_metrics_is_kept(runner):
    nan = "float('nan')"
    codes = [defining(a="1", b=nan), defining(a="1", b="2", c=nan), defining(a=nan)]
    generation, _ = generated(runner, list(map(reply, codes)))
    assert generation.module.code == codes[1]


def test_a_module_that_varies_is_never_kept(runner):
    generation, _ = generated(runner, [reply("import time\n" + defining(a="1", b="time.time_ns() % 10**9"))])
    assert generation.module is None


def test_a_broken_output_may_give_nan_but_must_not_crash_the_module(runner):
    _, asked = generated(runner, [reply(GOOD)], [*SAMPLES, sample([float("nan")], correct=False)])
    assert len(asked) == 1
    careful = defining(total="sum(x or [])")
    generation, asked = generated(runner, [reply(GOOD), reply(careful)], [*SAMPLES, sample(None, correct=False)])
    assert "on the output of an incorrect program" in asked[1]
    assert generation.module.code == careful
