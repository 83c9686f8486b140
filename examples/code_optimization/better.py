"""Keep the values seen so far in order, and look each new one up."""

# EVOLVE-BLOCK-START
from bisect import bisect_left


def count_inversions(values):
    later, total = [], 0
    for value in reversed(values):
        smaller = bisect_left(later, value)
        later.insert(smaller, value)
        total += smaller
    return total


# EVOLVE-BLOCK-END
