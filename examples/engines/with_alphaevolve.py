"""Evaluate one program as AlphaEvolve's client would, and print what it would submit. It needs no account.

In an experiment, pass the function on: AlphaEvolveExperiment(client, evaluate, max_programs_evaluated).
"""

import json
from pathlib import Path

from auxeval.integrations.alphaevolve import evaluator_function

TASK = Path(__file__).resolve().parent.parent / "circle_packing"

evaluate = evaluator_function(TASK / "evaluate.py", metric="sum_of_radii")
program = {"content": {"files": [{"path": "program.py", "content": (TASK / "weak.py").read_text()}]}}
print(json.dumps(evaluate(program), indent=2))
