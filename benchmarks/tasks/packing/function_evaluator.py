"""The task of openevolve_evaluator.py as a function evaluator. The candidate still has a process of its own."""

import numpy as np

from auxeval.harness import call


def evaluate(program_path):
    output = call(program_path, "run_packing")
    centers, radii, _ = output
    gaps = np.linalg.norm(centers[:, None] - centers, axis=2) - radii[:, None] - radii
    inside = (np.minimum(centers, 1 - centers).min(axis=1) >= radii - 1e-9).all()
    valid = bool(inside and (gaps[np.triu_indices(len(radii), 1)] >= -1e-9).all())
    return {"combined_score": valid * float(radii.sum()), "correct": valid, "program_output": output}
