"""Compare every pair."""

# EVOLVE-BLOCK-START


def count_inversions(values):
    total = 0
    for i in range(len(values)):
        for j in range(i + 1, len(values)):
            if values[i] > values[j]:
                total += 1
    return total


# EVOLVE-BLOCK-END
