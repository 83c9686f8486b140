"""Tasks and programs for tests of the server."""

import os
import shutil
import uuid

from auxeval.service.client import EvaluateRequest

from .tasks import LOADER, eventually, running, write

EVALUATOR = f"""{LOADER}
    import os

    def evaluate(program_path, scale=1):
        path = os.path.join(program_path, "main.py") if os.path.isdir(program_path) else program_path
        value = load(path).solve()
        return {{
            "combined_score": 2.0 * scale,
            "correct": True,
            "public_metrics": {{"value": value, "folder": os.path.isdir(program_path)}},
            "program_output": {{"sizes": [1.0, 2.0, 4.0]}},
        }}
"""

MODULE = """```python
METRIC_DEFINITIONS = {"total": {"name": "Total", "description": "Sum of sizes.", "interpretation": "neutral"}}

def evaluate_auxiliary_metrics(program_output):
    return {"total": sum(program_output["sizes"])}
```"""


def make_task(root, name="task", evaluator=EVALUATOR):
    return write(root / name / "evaluate.py", evaluator)


def body(code="return 7", task="task", config=None, **fields):
    """A request with an inline program whose `solve` is one line of `code`."""
    program = {"program_files": [{"path": "main.py", "content": f"import os, subprocess\ndef solve():\n    {code}\n"}]}
    config = {"primary_evaluator": f"{task}/evaluate.py"} | (config or {})
    return {**({} if "program_path" in fields else program), "evaluation_config": config, **fields}


def request(*args, **fields):
    return EvaluateRequest.model_validate(body(*args, **fields))


def value(job):
    assert job.status == "completed", job
    assert job.evaluation_result.correct, job.evaluation_result.failure
    return job.evaluation_result.public_metrics["value"]


class Gate:
    """Holds a program inside a child process that the test can see from outside, and end."""

    def __init__(self):
        self._seconds = f"200.{uuid.uuid4().int % 10**15:015}"
        self.code = f"subprocess.run([{os.path.realpath(shutil.which('sleep'))!r}, {self._seconds!r}]); return 7"

    def processes(self):
        return running(self._seconds)

    def reached(self, count=1):
        return eventually(lambda: len(found := self.processes()) >= count and found, 90)

    def open(self):
        for process in self.reached():
            process.kill()

    def gone(self):
        return eventually(lambda: not self.processes())
