"""`auxeval report`, in headless Chromium."""

import numpy as np

from auxeval.cache.calls import Call
from auxeval.cache.evaluations import StoredEvaluation
from auxeval.cache.modules import USED, Holder, Module
from auxeval.cache.store import Store
from auxeval.harness.result import Definition
from auxeval.harness.task import load_task
from auxeval.service.pipeline import Pipeline, Request
from support import engines
from support.browser import open_page
from support.cli import auxeval
from support.histories import REAL_RUN, keep_outputs, module_file

MARKUP = '</script><img src=x onerror=alert(1)><a href="x">{{ 7*7 }}</a><!--'


def written(tmp_path, *options):
    file = tmp_path / "my pages" / "report.html"
    done = auxeval("report", "--task", "t", "--html", file, *options)
    assert done.returncode == 0, done.stderr
    return file


def chart(page, selector, expression):
    page.wait_for_selector("body[aria-busy=false]")
    return page.eval_on_selector(selector, f"chart => {expression}")


def add(store, id, score, **facts):
    evaluation = StoredEvaluation(task="t", id=id, combined_score=score, **{"correct": True} | facts)
    store.evaluations.add(evaluation, None, max_bytes=0)


def test_the_real_run_is_drawn_and_penalties_leave_the_axes_alone(tmp_path):
    auxeval("import", REAL_RUN, "--task", "t")
    with Store() as store:
        add(store, "slow", -1e9, correct=False, penalised=True, failure="timeout", generation=5, run="second")
        add(store, "own penalty", -1e6, correct=False, generation=6, run="second")
        add(store, "called correct", -1e5, generation=7, run="second")
    module = module_file(tmp_path, 'return {"smallest": min(program_output["radii"]), "count": 26}')
    with open_page(written(tmp_path, "--module", module), scheme="dark") as page:
        low, high = chart(page, "#score", "chart.layout.yaxis.range")
        assert -0.5 < low < 0 < 2.636 < high < 3
        assert page.locator("#score .scatterlayer .point").count() == 234
        assert page.locator("#metric-0 .scatterlayer .point").count() == 2 * 231
        assert page.locator("#verdicts .badge").all_inner_texts() == ["informative", "constant"]
        assert page.locator("#failures tbody").inner_text().split()[:5] == ["incorrect", "15", "6.4%", "timeout", "1"]
        page.select_option("#history", label="second")
        assert chart(page, "#score", "chart.querySelectorAll('.scatterlayer .point').length") == 3


def test_versions_and_spending_are_shown_and_their_text_stays_text(tmp_path):
    keep_outputs([[1], [2]], ids=[MARKUP, "b"], run=MARKUP)
    code = "def evaluate_auxiliary_metrics(program_output):\n    return {'v': program_output[0]}\n"
    with Store() as store:
        store.modules.add("t", Module("old", code, {}, "generated", MARKUP))
        definitions = {"aux_v": Definition(name=MARKUP, description=MARKUP)}
        store.modules.add("t", Module("new", f"# {MARKUP}\n{code}", definitions, "generated", MARKUP))
        store.modules.assign("t", Holder("new"), USED)
        for cost in (0.25, 0.5, None):
            store.calls.add("t", Call(model=MARKUP, input_tokens=1000, output_tokens=10, cost=cost))
    with open_page(written(tmp_path)) as page:
        chart(page, "#score", "Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 0}])")
        assert MARKUP[:60] in page.locator("#score .hovertext").text_content()
        assert page.locator("main img, main a[href=x]").count() == 0
        assert MARKUP in page.locator("#metric-0 p").inner_text()
        assert page.locator(".diff .good").all_text_contents() == [f"+# {MARKUP}"]
        cells = page.locator("#spending td").all_inner_texts()
        assert cells == [MARKUP, "generation", "3", "0", "3,000", "30", "0.0", "$0.7500 (1 at an unknown price)"]


def test_a_live_run_shows_its_static_metrics_and_nothing_private_even_once_pruned(tmp_path):
    task = engines.write_task(tmp_path, engines.FUNCTION_EVALUATOR)
    static = module_file(tmp_path, 'return {"heaviest": max(program_output)}')
    with Pipeline() as pipeline:
        loaded = load_task(task / "evaluate.py", task="t", static=[static])
        result = pipeline.evaluate(Request(loaded, task / "initial.py", use_static=True)).result
    assert result.private_metrics == {"secret": engines.PRIVATE}
    auxeval("prune", "--task", "t")
    html = written(tmp_path).read_text()
    assert engines.MEANING in html
    assert "aux_heaviest" in html
    assert "[4.679]" in html
    assert engines.PRIVATE not in html


def test_a_long_history_is_thinned_without_losing_its_extremes_and_zooming_fills_it_in(tmp_path):
    scores = np.random.default_rng(0).normal(size=10_000)
    scores[1234] = 9
    with Store() as store, store.database.transaction():
        store.tasks.ensure("t")
        for n, score in enumerate(scores):
            add(store, str(n), float(score))
    with open_page(written(tmp_path)) as page:
        drawn = chart(page, "#score", "chart.data[0].y")
        assert len(drawn) < 3000
        assert 9 in drawn
        chart(page, "#score", "Plotly.relayout(chart, {'xaxis.range': [99.5, 599.5]}).then(() => null)")
        assert chart(page, "#score", "chart.data[0].x") == list(range(100, 600))
