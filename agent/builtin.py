"""Simple statistics for any output, written as an ordinary module from the output's structure."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..cache.evaluations import Sample
from ..cache.modules import Module
from ..harness.result import AUX_PREFIX
from ..harness.worker.codec import loaded_numpy
from .runner import Runner

MAX_METRICS = 12
_MAX_DEPTH = 3
_MAX_FIELDS = 24
"""A dict with more keys holds data, and not fields."""
_MAX_TUPLE = 8
_GLANCE = 50

_MEANINGS = {
    "value": "The value of {}.",
    "mean": "Mean of the finite numbers in {}.",
    "std": "Standard deviation of the finite numbers in {}.",
    "min": "Smallest finite number in {}.",
    "max": "Largest finite number in {}.",
    "count": "Number of items in {}.",
    "distinct": "Number of different values in {}.",
    "lines": "Number of lines in {}.",
    "length": "Number of characters in {}.",
    "size": "Number of values at any depth of {}.",
    "depth": "Deepest nesting of {}.",
}

Step = str | int


@dataclass(frozen=True)
class _Part:
    path: tuple[Step, ...]
    statistics: tuple[str, ...]
    """The most telling first."""


def builtin_module(runner: Runner, samples: Sequence[Sample]) -> Module:
    """A module for the structure of the first sample. It leaves out what a later output doesn't have."""
    return replace(runner.load(builtin_code(samples[0].output.value() if samples else None)), origin="builtin")


def builtin_code(output: object) -> str:
    parts = list(itertools.islice(_parts(output), MAX_METRICS)) or [_Part((), ("size",))]
    # Every part gets its first statistic before any gets its second.
    ranked = sorted((rank, place) for place, part in enumerate(parts) for rank in range(len(part.statistics)))
    rows: dict[str, str] = {}
    for place, rank in sorted((place, rank) for rank, place in ranked[:MAX_METRICS]):
        path, statistic = parts[place].path, parts[place].statistics[rank]
        name = re.sub(f"^({AUX_PREFIX})+", "", f"{_stem(path)}_{statistic}".removesuffix("_value"))
        while name in rows:
            name += f"_{len(rows)}"
        where = "output" + "".join(f"[{step!r}]" for step in path) if path else "the output"
        rows[name] = f"    {name!r}: ({path!r}, {statistic!r}, {_MEANINGS[statistic].format(where)!r}),\n"
    template = Path(__file__).with_name("builtin.py.j2").read_text(encoding="utf-8")
    return template.replace("{{ rows }}\n", "".join(rows.values()))


def _stem(path: Sequence[Step]) -> str:
    words = "_".join(map(str, ["output", *path] if not path or isinstance(path[0], int) else path))
    return re.sub(r"\W+", "_", words.lower()).strip("_")[-60:] or "output"


def _parts(output: Any) -> Iterator[_Part]:
    """The shallowest first."""
    waiting: deque[tuple[tuple[Step, ...], Any]] = deque([((), output)])
    while waiting:
        path, value = waiting.popleft()
        if len(path) < _MAX_DEPTH and (fields := _fields(value)):
            waiting.extend(((*path, step), value[step]) for step in fields)
        elif statistics := _statistics(value):
            yield _Part(path, statistics)


def _fields(value: Any) -> Sequence[Step]:
    """The keys or places of a record. Data and trees have none."""
    kind: Any = type(value)  # pyright: ignore[reportUnknownVariableType]
    if kind is dict and len(value) <= _MAX_FIELDS and not _is_tree(value, frozenset(value)):
        return list(value) if all(isinstance(key, str) and len(key) <= 60 for key in value) else []
    if kind in (tuple, list) and len(value) <= _MAX_TUPLE:
        return range(len(value)) if kind is tuple or len({_shape(item) for item in value}) > 1 else []
    return []


def _shape(value: Any) -> object:
    """What the items of a list share, unless the list is a record that lost its tuple on the way through JSON."""
    if _is_number(value):
        return "number"
    return type(value).__name__, _shape(value[0]) if isinstance(value, list) and value else None


def _is_tree(node: Any, keys: frozenset[object], levels: int = 2) -> bool:
    """Whether one of a dict's keys comes again in a child, and in a child of that."""
    lists: list[Any] = [value[:_GLANCE] if type(value) is list else [value] for value in node.values()]
    children = itertools.islice(itertools.chain.from_iterable(lists), _GLANCE)
    return not levels or any(
        _is_tree(child, shared, levels - 1) for child in children if (shared := keys.intersection(_keys(child)))
    )


def _keys(value: Any) -> Any:
    return value.keys() if hasattr(value, "keys") and len(value) <= _MAX_FIELDS else ()


def _is_number(value: Any) -> bool:
    numpy = loaded_numpy()
    return isinstance(value, (int, float)) or bool(numpy and isinstance(value, (numpy.number, numpy.bool_)))


def _statistics(value: Any) -> tuple[str, ...]:
    if _is_number(value):
        return ("value",)
    if isinstance(value, str):
        return ("lines", "length") if "\n" in value else ("length",)
    if not hasattr(value, "__len__"):
        return ()
    if getattr(value, "shape", None) == ():
        return _statistics(value.item())
    kinds = set(itertools.islice(_leaf_kinds(value), 20 * _GLANCE))
    if kinds == {"whole"}:
        return ("count", "distinct", "mean", "max")
    if kinds and kinds <= {"whole", "real"}:
        return ("mean", "std", "min", "max")
    if "dict" in kinds:
        return ("size", "depth")
    return ("count", "distinct") if kinds == {"text"} else ("count",)


def _leaf_kinds(value: Any, depth: int = 0) -> Iterator[str]:
    kind: Any = type(value)  # pyright: ignore[reportUnknownVariableType]
    if hasattr(value, "dtype"):
        yield {"b": "whole", "i": "whole", "u": "whole", "f": "real", "U": "text"}.get(value.dtype.kind, "other")
    elif kind in (list, tuple, set, frozenset) or (kind is dict and not depth):
        for item in itertools.islice(value.values() if kind is dict else value, _GLANCE):
            yield from _leaf_kinds(item, depth + 1)
    else:
        yield {bool: "whole", int: "whole", float: "real", str: "text", dict: "dict"}.get(kind, "other")
