"""Tests and intervals for observations that are not independent. `docs/ranking.md` gives the method."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .lineage import Indices

Floats = NDArray[np.float64]
Measure = Literal["correlation", "auc"]

RESAMPLES = 1000
_BATCH = 200
_DECISIVE = 5.0
"""Standard errors past which no permutation would reach the statistic."""
_MANY_TERMS = 100
"""A sum of this many terms of like size is close enough to normal to need no permutations."""


def ranked(values: Floats, groups: Indices) -> Floats:
    """Ranks between -0.5 and 0.5, each within its group."""
    result = np.zeros(len(values))
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        _, place, count = np.unique(values[members], return_inverse=True, return_counts=True)
        result[members] = (np.cumsum(count) - count / 2)[place] / len(members) - 0.5
    return result


def residuals(first: Floats, second: Floats, known: Sequence[Floats]) -> tuple[Floats, Floats, int]:
    """What a linear fit on `known` leaves of two variables, and the degrees of freedom that it took."""
    design = np.column_stack([np.ones(len(first)), *known])
    both = np.column_stack([first, second])
    fit, _, taken, _ = np.linalg.lstsq(design, both, rcond=1e-10)
    left = both - design @ fit
    left[:, np.abs(left).max(axis=0) < 1e-9] = 0
    return left[:, 0], left[:, 1], int(taken)


def association(x: Floats, y: Floats, taken: int, permutations: int) -> tuple[float, float]:
    """The correlation of two residuals, and its two-sided p-value from a studentised permutation test."""
    size, products = len(x), x * y
    scale = math.sqrt(float(x @ x) * float(y @ y))
    if not products.any():
        return 0.0, 1.0
    correlation = float(products.sum()) / scale
    # Fitting shrinks the room in which residuals vary; permuting them would give it back.
    shrink = math.sqrt((size - taken) / size)
    observed = shrink * abs(float(products.sum())) / math.sqrt(float(products @ products))
    cautious = min(observed, shrink * abs(correlation) * math.sqrt(size))
    if cautious > _DECISIVE or float(products @ products) ** 2 > _MANY_TERMS * float(np.sum(products**4)):
        return correlation, math.erfc(cautious / math.sqrt(2))
    generator = np.random.default_rng(0)
    reached = drawn = 0
    # Ten hits settle that the p-value is large, and that ends most tests after one batch.
    while drawn < permutations and reached < 10:
        shuffled = generator.permuted(np.broadcast_to(y, (_BATCH, size)), axis=1)
        reached += int(np.sum((shuffled @ x) ** 2 >= observed**2 * (shuffled**2 @ x**2)))
        drawn += _BATCH
    return correlation, (reached + 1) / (drawn + 1)


def estimate(x: Floats, y: Floats, walk: Indices, measure: Measure) -> tuple[float, float, float]:
    """A value with its 95% interval, from a bootstrap that draws whole branches of the family tree.

    For "auc", `x` holds ranks and `y` is 1 for the correct programs and 0 for the others.
    """
    size = len(x)
    blocks = min(20, max(6, size // 25))
    moments = np.column_stack([np.ones(size), x, y, x * x, y * y, x * y])[np.argsort(walk)]
    sums = np.array([block.sum(axis=0) for block in np.array_split(moments, blocks)])
    draws = np.random.default_rng(0).integers(blocks, size=(RESAMPLES, blocks))
    totals = np.vstack([sums.sum(axis=0), sums[draws].sum(axis=1)])
    mean_x, mean_y, square_x, square_y, product = (totals[:, 1:] / totals[:, :1]).T
    covariance, spread_x, spread_y = product - mean_x * mean_y, square_x - mean_x**2, square_y - mean_y**2
    with np.errstate(divide="ignore", invalid="ignore"):
        values = 0.5 + covariance / spread_y if measure == "auc" else covariance / np.sqrt(spread_x * spread_y)
    floor = 0.0 if measure == "auc" else -1.0
    value, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]
    if not math.isfinite(value):
        return (floor + 1) / 2, floor, 1.0
    # Few blocks understate the spread. This is the factor of Student's t, to first order, with Bessel's correction.
    widening = (1 + 1.4 / (blocks - 1)) * math.sqrt(blocks / (blocks - 1))
    reach = widening * (np.quantile(resampled, [0.025, 0.975]) - value)
    value, low, high = np.clip([value, value + min(reach[0], 0), value + max(reach[1], 0)], floor, 1).tolist()
    return value, low, high


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values corrected for their number, whatever the dependence between the tests."""
    corrected = [1.0] * len(p_values)
    highest = 0.0
    for step, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = corrected[index] = min(1.0, max(highest, (len(p_values) - step) * p_values[index]))
    return corrected
