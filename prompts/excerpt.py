"""The start of a value, written like Python source within a budget of characters."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, cast

import numpy as np

from .text import clipped, inert

_MAX_DEPTH = 12
_MAX_ITEMS = 40
_LEAST_ROOM = 24
_NOTE_ROOM = 20
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


def excerpt(value: object, budget: int) -> str:
    """At most `budget` characters. What is left out is counted, as in `[1, 2, ... 98 more]`."""
    return clipped(_written(value, budget, 0), budget)


def _written(value: object, room: int, depth: int) -> str:
    match value:
        case np.ndarray():
            array = cast("Any", value)
            inside = _items(array, room - 7, depth, ("[", "]")) if array.ndim else _written(array[()], room, depth + 1)
            return f"array({inside})" if depth < _MAX_DEPTH else "array(...)"
        case np.datetime64() | np.timedelta64():
            return str(cast("object", value))
        case float() | np.floating():
            number = f"{value:.6g}"
            return f"{number}.0" if number.lstrip("-").isdigit() else number
        case np.generic():
            item = cast("Any", value).item()
            return str(item) if isinstance(item, np.generic) else _written(item, room, depth)  # pyright: ignore[reportUnknownArgumentType]
        case int() if value.bit_length() > 128:
            return f"<int of {value.bit_length():,} bits>"
        case str() | bytes() | bytearray():
            return _string(value, room)
        case dict():
            return _entries(cast("dict[object, object]", value), room, depth)
        case list() | tuple() | set() | frozenset():
            items = cast("Collection[object]", value)
            return _items(items, room, depth, _BRACKETS.get(type(items), ("[", "]")))
        case _:
            return inert(repr(value))


def _string(value: str | bytes | bytearray, room: int) -> str:
    room = max(room, _LEAST_ROOM)
    if len(whole := inert(repr(value[:room]))) <= room:
        return whole
    keep = max(room - _NOTE_ROOM, _LEAST_ROOM // 2)
    # Escapes make a literal longer than its text.
    while keep > 1 and len(inert(repr(value[:keep]))) > max(room - _NOTE_ROOM, _LEAST_ROOM):
        keep = keep * 7 // 8
    return f"{inert(repr(value[:keep]))} ... {len(value) - keep:,} more"


def ordered(items: Collection[Any]) -> Collection[Any]:
    """A set's order changes from process to process, and the prompt must not."""
    if not isinstance(items, set | frozenset):
        return items
    if {type(item) for item in items} in ({int}, {str}):
        return sorted(items)
    return sorted(items, key=lambda item: _written(item, 200, 0))


def _items(items: Collection[Any], room: int, depth: int, brackets: tuple[str, str]) -> str:
    if not (total := len(items)):
        return "set()" if isinstance(items, set) else "".join(brackets)
    head = list(islice(ordered(items), _MAX_ITEMS))
    if isinstance(items, np.ndarray) and cast("Any", items).ndim > 1:
        head = [_Row(row) for row in head]
    # The parts of a short tuple are unlike, so each must show. In a long list, a few whole items say more.
    labelled = [("", item) for item in head]
    parts = _shared(labelled, room, depth) if total <= 6 else _leading(labelled, room, depth)
    return _joined(parts, total, brackets if total > 1 or brackets[0] != "(" else ("(", ",)"))


def _entries(mapping: dict[object, object], room: int, depth: int) -> str:
    keys = list(islice(mapping, _MAX_ITEMS)) if depth < _MAX_DEPTH else []
    labelled = [(f"{_written(key, 60, depth + 1)}: ", mapping[key]) for key in keys]
    fits = len(mapping) <= _MAX_ITEMS and sum(len(label) + 8 for label, _ in labelled) <= room
    return _joined((_shared if fits else _leading)(labelled, room, depth), len(mapping), ("{", "}"))


class _Row:
    """A row of an array, which is written without a second `array(...)` around it."""

    def __init__(self, array: Any) -> None:
        self.array = array


def _part(label: str, value: object, room: int, depth: int) -> str:
    if isinstance(value, _Row):
        return _items(value.array, room, depth + 1, ("[", "]"))
    return label + _written(value, room - len(label), depth + 1)


def _shared(labelled: list[tuple[str, Any]], room: int, depth: int) -> list[str]:
    """Every part, the small ones first, so that the large ones share what those leave."""
    if depth >= _MAX_DEPTH or room < _LEAST_ROOM:
        return []
    parts = [""] * len(labelled)
    room -= 2 * len(labelled)
    for done, index in enumerate(sorted(range(len(labelled)), key=lambda index: _bulk(labelled[index][1]))):
        parts[index] = _part(*labelled[index], room // (len(labelled) - done), depth)
        room -= len(parts[index])
    return parts


def _leading(labelled: Iterable[tuple[str, Any]], room: int, depth: int) -> list[str]:
    parts: list[str] = []
    room -= _NOTE_ROOM
    share = max(room // 3, min(room, 120))
    for label, value in labelled if depth < _MAX_DEPTH else ():
        if room <= 0 or len(part := _part(label, value, share, depth)) > room:
            break
        parts.append(part)
        room -= len(part) + 2
    return parts


def _joined(parts: list[str], total: int, brackets: tuple[str, str]) -> str:
    rest = [f"... {total - len(parts):,} more" if parts else "..."] if len(parts) < total else []
    return brackets[0] + ", ".join(parts + rest) + brackets[1]


def _bulk(value: Any) -> int:
    """A rough size, enough to order the parts of one container."""
    if isinstance(value, np.ndarray):
        return int(cast("Any", value).size) * 8
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return 1 << 40
    return len(cast("Collection[object]", value)) * 10 if isinstance(value, list | tuple | set | frozenset) else 0
