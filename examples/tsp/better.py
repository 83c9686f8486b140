"""Start from the nearest-neighbour tour, then reverse stretches of it while that shortens it (2-opt)."""

# EVOLVE-BLOCK-START
import math


def solve(cities):
    cost = [[math.dist(a, b) for b in cities] for a in cities]
    tour, left = [0], set(range(1, len(cities)))
    while left:
        tour.append(min(left, key=cost[tour[-1]].__getitem__))
        left.remove(tour[-1])
    improved = True
    while improved:
        improved = False
        for i in range(1, len(tour) - 1):
            for j in range(i + 1, len(tour)):
                a, b, c, d = tour[i - 1], tour[i], tour[j], tour[(j + 1) % len(tour)]
                if cost[a][c] + cost[b][d] < cost[a][b] + cost[c][d] - 1e-9:
                    tour[i : j + 1] = reversed(tour[i : j + 1])
                    improved = True
    return tour


# EVOLVE-BLOCK-END
