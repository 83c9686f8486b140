"""An output with a little of everything."""
import numpy as np

CODE = '''import math

def area(r):  # of a circle
    """Doc."""
    return math.pi * r ** 2 if r > 0 else 0

for i in range(3):
    print(area(i))
'''


def make(seed: int):
    rng = np.random.default_rng(seed)
    return {
        "points": rng.uniform(size=(30, 2)),
        "series": rng.normal(size=200).cumsum(),
        "values": rng.integers(0, 20, 40).tolist(),
        "words": [f"w{n}" for n in rng.integers(0, 30, 50)],
        "edges": {(int(a), int(b)): float(a + b) for a, b in rng.integers(0, 12, (25, 2)) if a < b},
        "code": CODE * int(rng.integers(1, 4)),
        "day": f"2024-03-{rng.integers(10, 28)}",
    }
