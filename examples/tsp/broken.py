"""Sweep the plane in strips, but miss the cities in the last one."""

# EVOLVE-BLOCK-START


def solve(cities):
    tour = []
    for strip in range(7):
        inside = [i for i, (x, _) in enumerate(cities) if strip * 12.5 <= x < (strip + 1) * 12.5]
        tour += sorted(inside, key=lambda i: cities[i][1], reverse=strip % 2 == 1)
    return tour


# EVOLVE-BLOCK-END
