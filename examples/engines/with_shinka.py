"""Evolve the circle packing example with ShinkaEvolve.

python examples/engines/with_shinka.py MODEL, with the model named as ShinkaEvolve names it.
"""

import argparse
from pathlib import Path

from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig

from auxeval.integrations.shinka import attach

TASK = Path(__file__).resolve().parent.parent / "circle_packing"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--generations", type=int, default=10)
args = parser.parse_args()

runner = ShinkaEvolveRunner(
    evo_config=EvolutionConfig(
        task_sys_msg="Pack 26 circles into the unit square, with no overlap, to maximise the sum of their radii.",
        init_program_path=str(TASK / "weak.py"),
        num_generations=args.generations,
        llm_models=[args.model],
        embedding_model=None,
        patch_types=["full"],
        patch_type_probs=[1.0],
    ),
    job_config=LocalJobConfig(eval_program_path=str(TASK / "evaluate.py"), time="00:01:00"),
    db_config=DatabaseConfig(num_islands=1),
)
attach(runner)
runner.run()
