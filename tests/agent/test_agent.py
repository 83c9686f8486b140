import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from auxeval.agent import policy, versions
from auxeval.agent.agent import Agent
from auxeval.cache.modules import PINNED, Holder
from support.model_server import ModelServer
from support.modules import defining, reply, with_body
from support.tasks import eventually, write

pytest_plugins = ["support.module_fixtures"]

TOTAL = reply(defining(total="sum(x)"))
OUTPUT = [1.0, 2.0]


def test_a_module_is_generated_once_and_then_used_whatever_the_output_and_with_no_model(desk):
    with ModelServer([TOTAL]) as server:
        first = desk.measure(OUTPUT, server=server)
        others = [desk.measure({5, 6}, server=server), desk.measure((11,))]
    assert (first.auxiliary.source, first.metrics, first.auxiliary.errors) == ("generated", {"aux_total": 3}, {})
    assert first.definitions["aux_total"].description == "The total."
    assert [(each.auxiliary, each.metrics) for each in others] == [(first.auxiliary, {"aux_total": 11})] * 2
    assert len(server.requests) == len(desk.store.calls.all("t")) == 1


def test_eight_at_once_share_one_generation(desk):
    with ModelServer([TOTAL], delay=0.3) as server, ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda n: desk.measure([n], server=server), range(8)))
    assert [result.metrics for result in results] == [{"aux_total": n} for n in range(8)]
    assert len(server.requests) == 1


def test_past_the_bound_the_result_is_builtin_and_closing_keeps_the_generation(desk, workers):
    release = threading.Event()
    desk.agent.close()
    desk.agent = Agent(desk.store, workers, wait=0.05)
    with ModelServer(lambda _: release.wait(60) and TOTAL) as server:
        early = desk.measure(OUTPUT, server=server)
        release.set()
        desk.agent.close()
    assert (early.auxiliary.source, early.metrics["aux_output_mean"]) == ("builtin", 1.5)
    assert "still writing" in early.auxiliary.errors["generation"]
    assert list(desk.store.modules.live("t").definitions) == ["aux_total"]


def test_a_cancelled_evaluation_stops_waiting_and_the_generation_goes_on(desk):
    cancel, release = threading.Event(), threading.Event()
    with ModelServer(lambda _: cancel.set() or (release.wait(60) and TOTAL)) as server:
        assert desk.measure(OUTPUT, server=server, cancel=cancel).auxiliary.source == "builtin"
        release.set()
        eventually(lambda: desk.store.modules.live("t").origin == "generated")


def test_a_failure_is_backed_off_for_longer_each_time(desk):
    def age(seconds):
        desk.store.database.query("UPDATE module_requests SET created = created - ?", [seconds])

    with ModelServer([TOTAL], status=404) as server:
        failed, again = desk.measure(OUTPUT, server=server), desk.measure(OUTPUT, server=server)
        assert (failed.auxiliary.source, again.auxiliary.source, len(server.requests)) == ("builtin", "builtin", 1)
        assert "Check the model's name" in failed.auxiliary.errors["generation"]
        assert again.auxiliary.errors["generation"].startswith(failed.auxiliary.errors["generation"])
        for requests in (2, 2, 3):
            age(versions.FIRST_BACK_OFF)
            desk.measure(OUTPUT, server=server)
            assert len(server.requests) == requests


def test_a_corrected_key_is_tried_at_once(desk, monkeypatch):
    with ModelServer([TOTAL], status=401) as server:
        monkeypatch.setenv("AUXEVAL_API_KEY", "made-up-wrong-key")
        assert (
            "did not accept the key" in desk.measure(OUTPUT, server=server, max_calls=1).auxiliary.errors["generation"]
        )
        server.status = 200
        monkeypatch.setenv("AUXEVAL_API_KEY", "made-up-right-key")
        assert desk.measure(OUTPUT, server=server, max_calls=1).auxiliary.source == "generated"


def test_a_corrected_reply_file_is_tried_at_once(desk):
    model = f"file/{desk.folder / 'reply.md'}"
    assert "Can't read the reply file" in desk.measure(OUTPUT, model=model).auxiliary.errors["generation"]
    write(desk.folder / "reply.md", TOTAL)
    assert desk.measure(OUTPUT, model=model).metrics == {"aux_total": 3}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"model": "openai/"}, "not a model name"), ({"model": "openai/x", "template": "defualt"}, "Did you mean")],
)
def test_a_bad_setting_gives_builtin_metrics_and_the_reason(desk, settings, reason):
    result = desk.measure(OUTPUT, **settings)
    assert (result.auxiliary.source, result.metrics["aux_output_max"]) == ("builtin", 2)
    assert reason in result.auxiliary.errors["generation"]


def test_the_budget_bounds_repairs_and_new_versions(desk):
    with ModelServer(["No code."]) as server:
        desk.measure(OUTPUT, server=server, max_calls=2)
        result = desk.measure(OUTPUT, server=server, max_calls=2, model="openai/other")
    assert len(server.requests) == 2
    assert "Raise max_calls" in result.auxiliary.errors["generation"]


def test_a_module_from_incorrect_outputs_is_made_again_at_the_first_correct_one(desk):
    with ModelServer([reply(defining(size="len(x)")), TOTAL]) as server:
        names = [
            list(desk.measure(OUTPUT, server=server, correct=ok).metrics) for ok in (False, False, True, False, True)
        ]
    assert names == [["aux_size"]] * 2 + [["aux_total"]] * 3
    assert len(server.requests) == 2


def test_a_failure_on_incorrect_outputs_does_not_hold_back_the_first_correct_one(desk):
    with ModelServer([TOTAL]) as server:
        assert desk.measure(None, server=server, correct=False).auxiliary.source == "builtin"
        assert desk.measure(OUTPUT, server=server).auxiliary.source == "generated"


def test_builtin_metrics_settle_at_the_first_correct_output(desk):
    desk.measure("failed", correct=False)
    assert desk.measure({"a": 1}).metrics == {"aux_a": 1}
    assert desk.measure({"a": 2, "b": 3}).metrics == {"aux_a": 2}


def test_builtin_metrics_follow_an_edit_to_the_evaluator(desk):
    first = desk.measure({"a": 1})
    write(desk.evaluator, "# Edited.")
    assert desk.measure({"a": 1}) == first
    write(desk.evaluator, "# Edited again.")
    assert desk.measure({"b": 2}).metrics == {"aux_b": 2}


def test_another_model_template_or_policy_makes_a_version_and_the_old_one_is_kept(desk, monkeypatch):
    template = write(desk.folder / "mine.j2", "Measure {{ task_name }}.")
    with ModelServer([reply(defining(**{name: "1"})) for name in "abcd"]) as server:
        changes = [{}, {"model": "openai/other"}, {"template": str(template)}, {}]
        names = [next(iter(desk.measure(OUTPUT, server=server, **change).metrics)) for change in changes]
        assert names == ["aux_a", "aux_b", "aux_c", "aux_a"]
        assert list(desk.measure(OUTPUT).metrics) == ["aux_a"]
        monkeypatch.setattr(policy, "VERSION", policy.VERSION + 1)
        assert list(desk.measure(OUTPUT, server=server).metrics) == ["aux_d"]


def test_when_a_new_version_fails_the_old_one_goes_on(desk):
    with ModelServer([TOTAL]) as server:
        desk.measure(OUTPUT, server=server)
        server.status = 404
        result = desk.measure(OUTPUT, server=server, model="openai/unknown")
    assert (result.auxiliary.source, result.metrics) == ("generated", {"aux_total": 3})
    assert "404" in result.auxiliary.errors["generation"]


def test_a_name_keeps_its_meaning_across_versions(desk, runner):
    codes = [
        defining(spread="max(x) - min(x)", total="sum(x)"),
        defining(aux_spread="max(x) / min(x)", total="x[0] + x[1]"),
        defining(spread="x[1] / x[0]", total="-1"),
    ]
    with ModelServer(list(map(reply, codes))) as server:
        results = [desk.measure(OUTPUT, server=server, model=f"openai/m{n}") for n in range(3)]
    assert [result.metrics for result in results] == [
        {"aux_spread": 1, "aux_total": 3},
        {"aux_spread_v2": 2, "aux_total": 3},
        {"aux_spread_v2": 2, "aux_total_v2": -1},
    ]
    live = desk.store.modules.live("t")
    assert runner.load(live.code).definitions == live.definitions == results[2].definitions


def test_a_pinned_file_or_version_wins_and_calls_no_model(desk, tmp_path):
    first = desk.measure(OUTPUT).auxiliary
    desk.store.modules.assign("t", Holder(first.module), PINNED)
    with ModelServer([TOTAL]) as server:
        assert desk.measure(OUTPUT, server=server).auxiliary == first.model_copy(update={"source": "pinned"})
        write(desk.folder / "auxiliary_metrics.py", with_body("return {'beside': 1}"))
        beside = desk.measure(OUTPUT, server=server, root=tmp_path)
        write(tmp_path / "auxiliary_metrics.py", with_body("return {'root': 2}"))
        assert desk.measure(OUTPUT, server=server, root=tmp_path).metrics == {"aux_root": 2}
    assert (beside.auxiliary.source, beside.definitions["aux_beside"].name) == ("pinned", "beside")
    assert server.requests == []


def test_a_refused_pinned_file_is_named_with_its_line(desk):
    write(desk.folder / "auxiliary_metrics.py", with_body("import os"))
    result = desk.measure(OUTPUT)
    assert (result.auxiliary.source, result.metrics) == ("pinned", {})
    assert "auxiliary_metrics.py was refused: line 2: importing os" in result.auxiliary.errors["module"]


def test_static_metrics_are_added_and_a_clash_loses_no_value(desk):
    static = [write(desk.folder / f"s{n}.py", with_body(f"return {{'total': {n}, 'own{n}': 0}}")) for n in (7, 8)]
    with ModelServer([TOTAL, reply(defining(other="1"))]) as server:
        desk.measure(OUTPUT, server=server)
        result = desk.measure(OUTPUT, server=server, static=static)
        later = desk.measure(OUTPUT, server=server, static=static, model="openai/other")
    clashing = {"aux_total_static": 7, "aux_own7": 0, "aux_total_static2": 8, "aux_own8": 0}
    assert result.metrics == {"aux_total": 3} | clashing
    assert result.definitions.keys() == result.metrics.keys()
    assert [len(each.metrics) for each in result.measurements] == [1, 2, 2]
    assert later.metrics == {"aux_other": 1} | clashing


def test_a_static_module_that_is_missing_or_fails_costs_only_its_own_metrics(desk):
    result = desk.measure(OUTPUT, static=[desk.folder / "gone.py", write(desk.folder / "s.py", with_body("1 / 0"))])
    assert result.metrics["aux_output_max"] == 2
    assert list(result.auxiliary.errors) == ["static"]
    assert "gone.py" in result.auxiliary.errors["static"]
    assert "line 2: ZeroDivisionError" in result.auxiliary.errors["static"]


def test_use_static_with_no_file_adds_the_builtin_metrics_once(desk):
    builtin = desk.measure(OUTPUT)
    assert desk.measure(OUTPUT, use_static=True) == builtin
    with ModelServer([TOTAL]) as server:
        assert desk.measure(OUTPUT, server=server, dynamic=False, use_static=True) == builtin
        assert desk.measure(OUTPUT, server=server, dynamic=False).auxiliary.source == "none"
        assert server.requests == []
        assert desk.measure(OUTPUT, server=server, use_static=True).metrics == {"aux_total": 3} | builtin.metrics


def test_a_stored_module_is_checked_again_when_it_runs(desk, runner):
    desk.measure(OUTPUT)
    tampered = replace(runner.load(defining(a="1")), code=with_body("import os"))
    desk.store.modules.assign("t", Holder(desk.store.modules.add("t", tampered).id), PINNED)
    assert desk.measure(OUTPUT).auxiliary.errors["module"].startswith("line 2: importing os")
