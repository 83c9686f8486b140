"""Three kinds of evidence that a metric says something about how good a program is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..cache.evaluations import Row
from .inference import Floats, Measure, association, estimate, ranked, residuals
from .lineage import Indices, Lineage
from .screening import MIN_OUTPUTS, Column, scores

MIN_OF_EACH_VERDICT = 5


@dataclass(frozen=True)
class Evidence:
    value: float
    low: float
    high: float
    """The ends of a 95% interval."""
    n: int
    adjusted: float
    """The correlation that is left once lineage and time are accounted for."""
    p: float
    """For `adjusted`. In a ranking it is corrected for the number of tests."""


class History:
    """Distinct programs, oldest first. Each method gives None where there is too little data."""

    def __init__(self, rows: Sequence[Row], lineage: Lineage, permutations: int) -> None:
        self._lineage = lineage
        self._permutations = permutations
        self._score = floats(scores(rows))
        self._correct = np.array([row.evaluation.correct for row in rows], np.float64)

    def correlation(self, metric: Floats) -> Evidence | None:
        """Spearman's correlation with the score."""
        chosen = np.flatnonzero(~np.isnan(metric + self._score))
        if len(chosen) < MIN_OUTPUTS or np.ptp(self._score[chosen]) == 0:
            return None
        score = self._ranked(self._score[chosen], chosen)
        return self._beyond_lineage(self._ranked(metric[chosen], chosen), score, score, chosen, "correlation")

    def separation(self, metric: Floats) -> Evidence | None:
        """The chance that a correct program has a higher value than an incorrect one."""
        chosen = np.flatnonzero(~np.isnan(metric))
        correct = self._correct[chosen]
        if len(chosen) < MIN_OUTPUTS or min(correct.sum(), (1 - correct).sum()) < MIN_OF_EACH_VERDICT:
            return None
        values = self._ranked(metric[chosen], chosen)
        return self._beyond_lineage(values, correct, self._ranked(correct, chosen), chosen, "auc")

    def gain(self, metric: Floats) -> Evidence | None:
        """The correlation of a parent's value with its children's gain, given the parent's score."""
        parent = self._lineage.parent
        children = np.flatnonzero((parent >= 0) & ~np.isnan(metric + self._score)[parent])
        parents, family = np.unique(parent[children], return_inverse=True)
        if len(parents) < MIN_OUTPUTS:
            return None
        gains = np.nan_to_num(self._score[children] - self._score[parent[children]], nan=-np.inf)
        # Siblings share their parent's value, so a family counts once.
        mean_gain = np.bincount(family, self._ranked(gains, children)) / np.bincount(family)
        score = self._ranked(self._score[parents], parents)
        known = [score, score**2, score**3, self._ranked(parents.astype(np.float64), parents)]
        values = self._ranked(metric[parents], parents)
        x, y, _ = residuals(values, mean_gain, known)
        interval = estimate(x, y, self._lineage.walk[parents], "correlation")
        # Along a chain, any trait that drifts slowly would seem to foretell gains.
        x, y, taken = residuals(values, mean_gain, known + _inherited(self._lineage.ancestors(parents), values, score))
        return Evidence(*interval, len(parents), *association(x, y, taken, self._permutations))

    def _beyond_lineage(self, x: Floats, y: Floats, y_ranks: Floats, chosen: Indices, measure: Measure) -> Evidence:
        """Children resemble their parents, so the test looks only at what each program did not inherit."""
        known = _inherited(self._lineage.ancestors(chosen), x, y_ranks)
        related = known[0]
        time = self._ranked(chosen.astype(np.float64), chosen)
        # A file that was sorted by score says nothing about time.
        if abs(float(time @ y_ranks)) < 0.999 * float(time @ time):
            group = self._lineage.group[chosen]
            known += [time, *((1 - related) * _recent(values, group) for values in (x, y_ranks))]
            known += [(1 - related) * _recent(values, group, 1) for values in (x, y_ranks)]
        left_x, left_y, taken = residuals(x, y_ranks, known)
        interval = estimate(x, y, self._lineage.walk[chosen], measure)
        return Evidence(*interval, len(chosen), *association(left_x, left_y, taken, self._permutations))

    def _ranked(self, values: Floats, chosen: Indices) -> Floats:
        return ranked(values, self._lineage.group[chosen])


def floats(column: Column) -> Floats:
    """A column with NaN for its gaps."""
    return np.array(column, np.float64)


def _inherited(ancestor: Indices, *traits: Floats) -> list[Floats]:
    """Whether each program has an ancestor, then that ancestor's traits."""
    related = (ancestor >= 0).astype(np.float64)
    return [related, *(related * trait[ancestor] for trait in traits)]


def _recent(values: Floats, group: Indices, count: int = 8) -> Floats:
    """The mean of the last values before each in its group, which stands in for a parent that is not known."""
    order = np.argsort(group, kind="stable")
    totals = np.concatenate([[0], np.cumsum(values[order])])
    end = np.arange(len(values))
    start = np.maximum(end - count, np.searchsorted(group[order], group[order]))
    means = np.empty(len(values))
    means[order] = (totals[end] - totals[start]) / np.maximum(end - start, 1)
    return means
