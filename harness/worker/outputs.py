"""Finds a program's output, wherever the evaluator left it."""

from __future__ import annotations

import contextlib
import math
import os
from typing import Any

from .blob import Blob
from .codec import loaded_numpy
from .verdict import Verdict
from .watch import Watch

_MAX_VISITS = 100_000


def find(verdict: Verdict, watch: Watch, fixed: str | None) -> tuple[dict[str, Any], list[Blob]]:
    """What is known about the output, and the output if there is one. A task's `fixed` source is the only one tried."""
    calls = watch.capture.collected()
    values = [value for _, value in calls]
    sources = {
        "returned": lambda: verdict.output,
        "saved": lambda: saved_arrays(watch.scene.results),
        "call": lambda: values[-1] if len(values) == 1 or (values and fixed) else None,
        "calls": lambda: values or None,
        # What a failed program leaves in the metrics is a placeholder.
        "public": lambda: (verdict.correct and verdict.public) or None,
    }
    facts: dict[str, Any] = {}
    try:
        for name in [fixed] if fixed and verdict.output is None else sources:
            if (value := sources[name]()) is not None:
                functions = list(dict.fromkeys(function for function, _ in calls)) if name.startswith("call") else []
                facts = {"source": name, "functions": functions}
                blob = Blob.of(value, watch.tripwires.inspect)
                return {**facts, "holds_nan": _holds_nan(value)}, [blob]
    except Exception as error:  # An object of the program's may raise anything. That costs only the output.
        return {**facts, "error": f"The output can't be used: {str(error)[:200]}."}, []
    finally:
        if not facts.get("functions"):
            with contextlib.suppress(Exception):
                _inspect(values, watch)
    return facts, []


def _inspect(values: list[Any], watch: Watch) -> None:
    for value in _leaves(values):
        if type(value).__module__ not in ("builtins", "numpy"):
            watch.tripwires.inspect(value)


def saved_arrays(folder: str) -> dict[str, Any] | None:
    arrays: dict[str, Any] = {}
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".npz")):
        import numpy

        with numpy.load(os.path.join(folder, name), allow_pickle=False) as archive:
            for key in archive.files:
                with contextlib.suppress(ValueError):  # A pickled object.
                    array = archive[key]
                    arrays.setdefault(key, array if array.ndim else array.item())
    return arrays or None


def _leaves(root: object) -> list[Any]:
    found: list[Any] = [root]
    leaves: list[Any] = []
    seen: set[int] = set()
    for value in found:
        if type(value) not in (dict, list, tuple):
            leaves.append(value)
        elif len(found) + len(value) < _MAX_VISITS and id(value) not in seen:
            seen.add(id(value))
            found += value.values() if type(value) is dict else value  # pyright: ignore
    return leaves


def _holds_nan(output: object) -> bool:
    numpy = loaded_numpy()
    arrays: Any = (numpy.ndarray, numpy.generic) if numpy else ()
    for value in _leaves(output):
        is_array = isinstance(value, arrays)
        # The maximum is NaN if any element is, and needs no second array.
        number = float(numpy.asarray(value).max()) if is_array and value.dtype.kind == "f" and value.size else value
        if isinstance(number, float) and math.isnan(number):
            return True
    return False
