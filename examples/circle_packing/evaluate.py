"""Pack 26 circles into the unit square so that the sum of their radii is as large as possible.

The program defines `pack(count)`, which returns `(centers, radii)`: arrays of shape (count, 2) and (count,).
No circle may overlap another or leave the square. A packing that breaks a rule scores 0.
"""

import numpy as np

from auxeval.harness import call

COUNT = 26
TOLERANCE = 1e-9


def fault(centers, radii):
    """The first rule that a packing breaks, if any."""
    if centers.shape != (COUNT, 2) or radii.shape != (COUNT,):
        return f"Expected shapes ({COUNT}, 2) and ({COUNT},), got {centers.shape} and {radii.shape}."
    if not (np.isfinite(centers).all() and np.isfinite(radii).all() and (radii >= 0).all()):
        return "Centres must be finite, and radii finite and not negative."
    to_wall = np.minimum(centers, 1 - centers).min(axis=1) - radii
    if to_wall.min() < -TOLERANCE:
        return f"Circle {to_wall.argmin()} leaves the square."
    first, second = np.triu_indices(COUNT, 1)
    gaps = np.linalg.norm(centers[first] - centers[second], axis=1) - radii[first] - radii[second]
    if gaps.min() < -TOLERANCE:
        return f"Circles {first[gaps.argmin()]} and {second[gaps.argmin()]} overlap."
    return None


def evaluate(program_path):
    returned = call(program_path, "pack", COUNT)
    try:
        centers, radii = (np.asarray(part, dtype=float) for part in returned)
    except (TypeError, ValueError):
        return {"combined_score": 0.0, "correct": False, "error": "pack must return two arrays of numbers."}
    reason = fault(centers, radii)
    return {
        "combined_score": 0.0 if reason else float(radii.sum()),
        "correct": reason is None,
        "public_metrics": {"num_circles": radii.size},
        "error": reason,
        "program_output": {"centers": centers, "radii": radii},
    }
