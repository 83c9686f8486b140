import numpy as np
import pytest
from scipy import stats

from auxeval.agent.ranking import Ranked
from auxeval.workbench.compare_results import Cell, Judgement, Trial
from auxeval.workbench.compare_winner import chance_of_lead, conclude

INFORMATIVE = Ranked(metric="m", verdict="informative", reason="", outputs=100, failure_rate=0)


def winner(**contenders):
    """Each contender has a list of counts for each task."""

    def cell(task, name, model, counts):
        trials = [Trial(1, (), Judgement(None, [INFORMATIVE] * count, 0)) for count in counts]
        return Cell(str(task), name, None, model, "", trials)

    cells = [cell(task, name, "m", counts) for name, tasks in contenders.items() for task, counts in enumerate(tasks)]
    found = conclude([cell(0, "builtin", None, [1]), *cells], 100).winner
    return found and found.template


def test_the_chance_agrees_with_scipy():
    ours, theirs = [3, 5, 4, 4, 2], [1, 3, 0, 2, 4]
    exact = stats.permutation_test((ours, theirs), lambda a, b: sum(a) - sum(b), alternative="greater")
    assert chance_of_lead([ours], [theirs]) == pytest.approx(2 * exact.pvalue)


def test_a_lead_needs_enough_repeats_and_must_hold_against_everyone():
    assert winner(a=[[5] * 3], b=[[0] * 3]) is None
    assert winner(a=[[5] * 4], b=[[0] * 4]) == "a"
    assert winner(a=[[5] * 4], b=[[0] * 4], c=[[5, 5, 5, 0]]) is None


def test_tasks_add_evidence_even_where_their_levels_differ():
    assert winner(a=[[1] * 3, [7] * 3], b=[[0] * 3, [6] * 3]) == "a"


def test_equal_contenders_seldom_give_a_winner():
    rng = np.random.default_rng(0)
    named = [winner(**{name: rng.binomial(6, 0.5, (2, 5)).tolist() for name in "abc"}) for _ in range(400)]
    assert sum(map(bool, named)) <= 20
