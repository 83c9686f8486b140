"""The structure that a task's outputs share, as an outline within a budget of characters."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from . import leaves
from .excerpt import excerpt, ordered
from .leaves import extent, spread
from .text import clipped
from .trees import describe_tree, is_tree

_MAX_VALUES = 4_000
_MAX_KEYS = 30_000
_MAX_FIELDS = 40
_MAX_POSITIONS = 10
_MAX_DEPTH = 8
_MAX_LINE = 300
_LEAST_FAMILY = 6
_LEFT_OUT = "... more is left out"
_DIGITS = re.compile(r"\d+")


@dataclass
class _Place:
    """A path into the outputs, with the values found there. It becomes one line."""

    label: str
    values: Sequence[Any] = ()
    note: str = ""
    sampled: bool = False
    line: str = ""
    children: list["_Place"] = field(default_factory=list["_Place"])


def describe_structure(outputs: Sequence[object], budget: int) -> str:
    """An outline of at most `budget` characters. Outer levels come first, so one deep part can't crowd out the rest."""
    root = _Place("program_output", outputs)
    queue = deque([(root, 0)])
    room = budget - len(_LEFT_OUT)
    while queue:
        place, depth = queue[0]
        phrase, children = _described(place)
        if children and depth == _MAX_DEPTH:
            phrase, children = f"{phrase}, nested further", []
        line = clipped("  " * depth + (f"{place.label}: {phrase}{place.note}" if phrase else place.label), _MAX_LINE)
        if len(line) >= room:
            break
        queue.popleft()
        room -= len(line) + 1
        place.line, place.children = line, children
        queue.extend((child, depth + 1) for child in children)
    return "\n".join([*_lines(root), *([_LEFT_OUT] if queue else [])])[:budget]


def _lines(place: _Place) -> list[str]:
    return [place.line, *(line for child in place.children for line in _lines(child))] if place.line else []


def _kind(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "bool"
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, np.timedelta64):
        return "number"
    return "None" if value is None else type(value).__name__  # pyright: ignore[reportUnknownArgumentType]


def _described(place: _Place) -> tuple[str, list[_Place]]:
    groups: dict[str, list[Any]] = {}
    for value in place.values:
        groups.setdefault(_kind(value), []).append(value)
    described = [_of_kind(kind, values) for kind, values in islice(groups.items(), 6)]
    children = [child for _, inside in described for child in inside]
    for child in children:
        child.sampled |= place.sampled
    phrase = "; or ".join(phrase for phrase, _ in described)
    return phrase + (" (sampled)" if place.sampled and "number" in groups else ""), children


def _of_kind(kind: str, values: list[Any]) -> tuple[str, list[_Place]]:
    match kind:
        case "number":
            return leaves.numbers(values), []
        case "str" | "bytes" | "bytearray":
            return leaves.strings(values), []
        case "ndarray":
            objects = [array.reshape(-1) for array in values if array.dtype.kind == "O"]
            return leaves.arrays(values), _each(objects)
        case "dict" if is_tree(values):
            phrase, kinds = describe_tree(values)
            return phrase, [_Place(line) for line in kinds]
        case "dict":
            return f"dict of length {extent(map(len, values))}", _entries(values)
        case "list" | "tuple":
            return f"{kind} of length {extent(map(len, values))}", _positions(kind, values) or _each(values)
        case "set" | "frozenset":
            return f"{kind} of size {extent(map(len, values))}", _each([ordered(items) for items in values[:50]])
        case _:
            return kind, []


def _each(sequences: Sequence[Any]) -> list[_Place]:
    share = max(_MAX_VALUES // max(len(sequences), 1), 2)
    items = [item for sequence in sequences for item in spread(sequence, share)]
    sampled = sum(map(len, sequences)) > min(len(items), _MAX_VALUES)
    return [_Place("each item", spread(items, _MAX_VALUES), sampled=sampled)] if items else []


def _positions(kind: str, values: Sequence[Any]) -> list[_Place]:
    """The parts of a tuple, or of a short list that serves as one, as it does after a trip through JSON."""
    if len({len(value) for value in values}) > 1 or len(values[0]) > _MAX_POSITIONS:
        return []
    columns = list(zip(*values, strict=True))
    if kind == "list" and len({_outline(column[0]) for column in columns}) < 2:
        return []
    return [_Place(f"[{index}]", column) for index, column in enumerate(columns)]


def _outline(value: Any) -> tuple[str, ...]:
    kind = _kind(value)
    return (kind, _kind(value[0])) if kind in ("list", "tuple") and value else (kind,)


def _entries(mappings: Sequence[dict[Any, Any]]) -> list[_Place]:
    """A place for each key that names a field, and one for each family of keys that are data, such as `city_17`."""
    by_key: dict[Any, list[Any]] = {}
    share = max(_MAX_KEYS // len(mappings), _MAX_FIELDS + 1)
    for mapping in mappings:
        for key, value in islice(mapping.items(), share):
            by_key.setdefault(key, []).append(value)
    families: dict[str | None, list[Any]] = {}
    for key in by_key:
        families.setdefault(_DIGITS.sub("#", key[:100]) if isinstance(key, str) else None, []).append(key)
    data = [keys for pattern, keys in families.items() if pattern is None or len(keys) >= _LEAST_FAMILY]
    collapsed = {key for keys in data for key in keys}
    fields = [key for key in by_key if key not in collapsed]
    if len(fields) + len(data) > _MAX_FIELDS:
        fields, data = [], [list(by_key)]
    places = [
        _Place(f"[{excerpt(key, 80)}]", by_key[key], "" if len(by_key[key]) == len(mappings) else " (may be missing)")
        for key in fields
    ]
    for keys in data:
        values = [value for key in keys for value in by_key[key]]
        label = f"each key like {', '.join(excerpt(key, 40) for key in spread(keys, 4))}"
        places.append(_Place(label, spread(values, _MAX_VALUES), sampled=len(values) > _MAX_VALUES))
    return places
