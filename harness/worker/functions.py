"""Evaluators that are imported and called: the function kind and OpenEvolve's."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from . import cascade
from .loading import new_module
from .verdict import ContractError, Verdict

FUNCTION_KEYS = ("public_metrics", "private_metrics", "program_output")

_MODULE_NAME = "evaluation_module"


class Functions:
    def __init__(self, order: Mapping[str, Any]) -> None:
        self._order = order
        self._module, run = new_module(_MODULE_NAME, order["evaluator"])
        run()
        if not callable(getattr(self._module, "evaluate", None)):
            raise ContractError(
                "it defines no `evaluate(program_path)`, and takes no --program_path and --results_dir. Add one of them"
            )

    def tests(self) -> Iterator[tuple[int, str, str | None]]:
        """For each test of `verify`: how many there are, its name, and why it failed, or None."""
        tests = self._call("verify")
        if not isinstance(tests, Mapping):
            if self._order["kind"] == "function":
                raise ContractError(f"`verify` returned {type(tests).__name__}. Return {{test name: passed}}")
            return
        found: dict[object, Any] = dict(tests)  # pyright: ignore[reportUnknownArgumentType]
        for name, test in found.items():
            try:
                reason = None if (_finished(test()) if callable(test) else test) else ""
            except (NameError, ImportError):
                raise
            except Exception as error:
                traceback.print_exc()
                # An assertion's text may give the expected answer away.
                reason = str(error) if type(error).__name__ == "ProgramError" else type(error).__name__
            yield len(found), str(name), reason

    def verdict(self, before_stage: Callable[[], None]) -> Verdict:
        kind, thresholds = self._order["kind"], self._order["thresholds"]

        def stage(name: str) -> Any:
            before_stage()
            return self._call(name)

        if kind != "function" and thresholds and hasattr(self._module, "evaluate_stage1"):
            names = ["evaluate_stage1"]
            while len(names) < 3 and hasattr(self._module, name := f"evaluate_stage{len(names) + 1}"):
                names.append(name)
            stages = [functools.partial(stage, name) for name in names]
            return cascade.verdict_of(*cascade.run_stages(stages, thresholds))
        outcome = cascade.outcome_of(stage("evaluate"))
        if kind == "function" or (kind is None and any(key in outcome[0] for key in FUNCTION_KEYS)):
            return _function_verdict(outcome[0])
        return cascade.verdict_of(outcome)

    def _call(self, name: str) -> Any:
        """Arguments go to `evaluate`, to `verify` as far as it names them, and, as in OpenEvolve, not to stages."""
        function = getattr(self._module, name)
        arguments: dict[str, Any] = self._order["args"]
        if arguments and name != "evaluate":
            import inspect

            named = [*inspect.signature(function).parameters] if name == "verify" else []
            arguments = {key: value for key, value in arguments.items() if key in named}
        return _finished(function(self._order["program"], **arguments))


def _finished(value: Any) -> Any:
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    return asyncio.run(value)  # pyright: ignore[reportArgumentType, reportUnknownVariableType]


def _function_verdict(returned: dict[str, Any]) -> Verdict:
    for key in ("combined_score", "correct"):
        if key not in returned:
            raise ContractError(f"`evaluate` returned no `{key}`. Return both `combined_score` and `correct`")
    correct = returned.pop("correct")
    if isinstance(correct, (str, bytes)):
        raise ContractError("its `correct` must be True or False, not text")
    verdict = Verdict(returned.pop("combined_score"), correct)
    verdict.public = returned.pop("public_metrics", None) or {}
    verdict.private = returned.pop("private_metrics", None) or {}
    verdict.output = returned.pop("program_output", None)
    verdict.feedback = returned.pop("text_feedback", None)
    verdict.reason = returned.get("error")
    verdict.extra = returned
    return verdict
