"""An OpenEvolve evaluator that runs the candidate in a new interpreter and returns no output."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RUNNER = """
import importlib.util, pickle, sys
spec = importlib.util.spec_from_file_location("program", sys.argv[1])
program = importlib.util.module_from_spec(spec)
spec.loader.exec_module(program)
with open(sys.argv[2], "wb") as file:
    pickle.dump(program.run_packing(), file)
"""


def evaluate(program_path):
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "output.pkl")
        try:
            subprocess.run(
                [sys.executable, "-c", RUNNER, program_path, saved], check=True
            )
            centers, radii, _ = pickle.loads(saved.read_bytes())
        except Exception:
            return {"validity": 0.0, "combined_score": 0.0}
    gaps = np.linalg.norm(centers[:, None] - centers, axis=2) - radii[:, None] - radii
    inside = (np.minimum(centers, 1 - centers).min(axis=1) >= radii - 1e-9).all()
    valid = float(inside and (gaps[np.triu_indices(len(radii), 1)] >= -1e-9).all())
    return {"validity": valid, "combined_score": valid * float(radii.sum())}
