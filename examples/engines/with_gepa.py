"""Optimise the code optimisation example with GEPA.

python examples/engines/with_gepa.py MODEL, with the model named as litellm names it.
"""

import argparse
from pathlib import Path

from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything

from auxeval.integrations.gepa import Evaluator

TASK = Path(__file__).resolve().parent.parent / "code_optimization"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--evaluations", type=int, default=20)
args = parser.parse_args()

result = optimize_anything(
    seed_candidate=(TASK / "weak.py").read_text(),
    evaluator=Evaluator(TASK / "evaluate.py"),
    objective="Make count_inversions as fast as possible, in plain Python.",
    config=GEPAConfig(
        engine=EngineConfig(max_metric_calls=args.evaluations),
        reflection=ReflectionConfig(reflection_lm=args.model),
    ),
)
print(result.best_candidate)
