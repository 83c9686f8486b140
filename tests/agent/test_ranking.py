import numpy as np
import pytest

from auxeval.agent.inference import holm
from auxeval.agent.ranking import rank
from auxeval.harness.result import Definition
from support.histories import inherited, random_parents, real_records, real_rows, rows_of, shuffled


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def judged(rows, **directions):
    definitions = {name: Definition(name=name, interpretation=direction) for name, direction in directions.items()}
    return {ranked.metric: ranked for ranked in rank(rows, definitions)}


def finds_something(rows):
    return any(ranked.verdict == "informative" for ranked in rank(rows, {}))


def test_each_kind_of_metric_gets_its_verdict(rng):
    score = rng.normal(size=150)
    signal = score + rng.normal(size=150)
    metrics = {
        "noise": rng.normal(size=150),
        "copy_of_signal": np.where(np.arange(150) % 10, -np.exp(signal), np.nan),
        "signal": signal,
        "copy_of_score": 3 * score + 1,
        "constant": 0.3 + rng.integers(2, size=150) * 1e-16,
        "broken": np.where(np.arange(150) % 4, np.nan, score),
    }
    result = judged(rows_of(score, metrics), never="neutral")
    assert [(name, ranked.verdict) for name, ranked in result.items()] == [
        ("signal", "informative"),
        ("noise", "unclear"),
        ("copy_of_score", "duplicate"),
        ("copy_of_signal", "duplicate"),
        ("constant", "constant"),
        ("never", "failing"),
        ("broken", "failing"),
    ]
    assert result["copy_of_score"].duplicate_of == "combined_score"
    assert result["copy_of_signal"].duplicate_of == "signal"
    assert result["copy_of_signal"].failure_rate == pytest.approx(0.1)


def test_the_estimates_agree_with_scipy():
    from scipy.stats import mannwhitneyu, spearmanr

    rows = real_rows()
    good, bad = ([row for row in rows if row.evaluation.correct is verdict] for verdict in (True, False))
    spreads = [[round(row.measurement.metrics["spread"], 13) for row in part] for part in (good, bad)]
    result = judged(rows)["spread"]
    scores = [round(row.evaluation.combined_score, 11) for row in good]
    assert result.correlation.value == pytest.approx(spearmanr(spreads[0], scores).statistic, abs=1e-4)
    assert result.separation.value == pytest.approx(mannwhitneyu(*spreads).statistic / len(good) / len(bad), abs=1e-4)
    assert result.correlation.low < result.correlation.value < result.correlation.high


def test_a_copy_of_the_score_is_found_although_incorrect_programs_score_zero():
    assert judged(real_rows())["sum"].duplicate_of == "combined_score"


def test_shuffled_scores_rarely_give_anything_informative(rng):
    rows = real_rows()
    assert finds_something(rows)
    assert sum(finds_something(shuffled(rng, rows)) for _ in range(100)) <= 5


@pytest.mark.parametrize("reach", [1, 10], ids=["a chain", "a tree"])
def test_traits_that_only_run_in_families_are_rarely_informative(rng, reach):
    found = strongly_correlated = 0
    for _ in range(100):
        parents = random_parents(rng, 120, reach)
        score, traits = inherited(rng, parents), {f"m{n}": inherited(rng, parents) for n in range(3)}
        found += finds_something(rows_of(score, traits, parents=parents))
        strongly_correlated += any(abs(np.corrcoef(score, trait)[0, 1]) > 0.3 for trait in traits.values())
    assert found <= 5
    assert strongly_correlated > 50


def test_a_clock_is_not_informative_in_a_run_that_improves(rng):
    time = np.arange(200.0)
    assert not finds_something(rows_of(time + rng.normal(0, 20, 200), {"clock": time + rng.normal(0, 20, 200)}))


def test_a_signal_planted_in_the_real_run_is_found(rng):
    score = np.array([record["combined_score"] for record in real_records()])
    assert judged(real_rows(planted=score + rng.normal(0, 0.5, len(score))))["planted"].verdict == "informative"


def test_a_file_sorted_by_score_keeps_its_signal(rng):
    score = np.sort(rng.normal(size=100))
    result = judged(rows_of(score, {"m": score + rng.normal(size=100)}))["m"]
    assert result.verdict == "informative"
    assert "no parents are recorded" in result.reason


def test_a_metric_that_only_tells_correct_from_incorrect_is_informative(rng):
    correct = rng.random(150) > 0.1
    metrics = {"overlap": np.where(correct, 0, rng.random(150)), "escape": np.where(correct, 0, rng.random(150))}
    result = judged(rows_of(rng.normal(size=150) * correct, metrics, correct=correct), overlap="lower_better")
    assert [ranked.verdict for ranked in result.values()] == ["informative"] * 2
    assert result["overlap"].separation.value == pytest.approx(0)
    assert not result["overlap"].direction_contradicted


def test_a_metric_that_foretells_the_childrens_gain_is_informative(rng):
    parents, promise, score = random_parents(rng, 300), rng.normal(size=300), np.zeros(300)
    for index in range(1, 300):
        score[index] = score[parents[index]] + promise[parents[index]] + rng.normal()
    result = judged(rows_of(score, {"promise": promise}, parents=parents))["promise"]
    assert result.reason == "parents with higher values have children that gain more"
    assert result.gain.low > 0.4


def test_regression_to_the_mean_is_not_taken_for_gain(rng):
    score = rng.normal(size=400)
    rows = rows_of(score, {"m": score + rng.normal(0, 0.5, 400)}, parents=random_parents(rng, 400))
    assert judged(rows)["m"].gain.p > 0.05


def test_a_contradicted_direction_is_flagged(rng):
    score = rng.normal(size=100)
    metrics = {name: score + rng.normal(size=100) for name in ("right", "wrong", "neutral")}
    result = judged(rows_of(score, metrics), right="higher_better", wrong="lower_better", neutral="neutral")
    assert [name for name, ranked in result.items() if ranked.direction_contradicted] == ["wrong"]


def test_a_difference_between_runs_is_no_evidence(rng):
    rows = []
    for level in range(4):
        values = rng.normal(size=(2, 40)) + 5 * (level % 2)
        rows += rows_of(values[0], {"m": values[1]}, run=f"run{level}")
    assert abs(judged(rows)["m"].correlation.value) < 0.25


@pytest.mark.parametrize("size", [0, 1, 19])
def test_a_short_history_is_too_little_data(size):
    score = np.arange(size)
    result = judged(rows_of(score, {"copy": score, "same": score * 0}), copy="neutral", same="neutral")
    assert {(ranked.verdict, ranked.too_little_data) for ranked in result.values()} == {("unclear", True)}


def test_repeats_of_one_output_are_one_piece_of_evidence():
    (ranked,) = rank(rows_of([1] * 50, {"m": [2.0] * 50}, output="same"), {})
    assert (ranked.outputs, ranked.too_little_data) == (1, True)


def test_parents_that_form_a_loop_do_no_harm(rng):
    score = rng.normal(size=60)
    rows = rows_of(score, {"m": score + rng.normal(0, 0.5, 60)}, parents=[59, *range(59)])
    assert judged(rows)["m"].verdict == "informative"


def test_p_values_are_corrected_for_their_number():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
