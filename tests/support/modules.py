"""Metric modules for tests, and an agent with a store of its own."""

import textwrap
from pathlib import Path

from auxeval.agent.agent import Agent
from auxeval.cache.evaluations import Sample
from auxeval.cache.store import Store
from auxeval.harness.task import load_task
from auxeval.harness.worker.blob import Blob

from .tasks import FUNCTION, write

MODEL_WRITTEN = Path(__file__).parents[1] / "agent" / "modules"


def with_body(body, head=""):
    """A module whose function has this body. With no `head`, the body starts on line 2."""
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{textwrap.dedent(head)}def evaluate_auxiliary_metrics(x):\n{lines}\n"


def defining(**expressions):
    """A module with a defined metric for each expression in `x`."""
    definitions = {name: {"name": name, "description": f"The {name}."} for name in expressions}
    values = ", ".join(f"{name!r}: {expression}" for name, expression in expressions.items())
    return with_body(f"return {{{values}}}", f"METRIC_DEFINITIONS = {definitions!r}\n")


def reply(code):
    return f"Here it is.\n\n```python\n{code}```\n"


def sample(output, *, score=1.0, correct=True):
    return Sample(Blob.of(output), score, correct)


class Desk:
    """A task whose outputs go straight to the agent."""

    def __init__(self, folder, workers):
        self.folder = folder
        self.evaluator = write(folder / "evaluate.py", FUNCTION)
        self.store = Store()
        self.agent = Agent(self.store, workers)

    def measure(self, output, *, server=None, correct=True, root=None, dynamic=True, use_static=False, **settings):
        if server:
            settings = {"model": "openai/scripted", "base_url": server.url} | settings
        cancel = settings.pop("cancel", None)
        task = load_task(self.evaluator, task="t", **settings)
        return self.agent.measure(
            task,
            self.store.tasks.register(task),
            sample(output, correct=correct),
            run="",
            experiment_root=root,
            use_dynamic=dynamic,
            use_static=use_static,
            cancel=cancel,
        )
