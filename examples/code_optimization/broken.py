"""Fast, but it counts equal values as inversions."""

# EVOLVE-BLOCK-START
from bisect import bisect_right


def count_inversions(values):
    later, total = [], 0
    for value in reversed(values):
        smaller = bisect_right(later, value)
        later.insert(smaller, value)
        total += smaller
    return total


# EVOLVE-BLOCK-END
