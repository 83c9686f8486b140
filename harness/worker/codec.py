"""Plain data as bytes and back, with its types. Decoding runs no code, so it is safe on untrusted bytes.

Layout: the length of a JSON skeleton (8 bytes, little-endian), the skeleton, then raw buffers on 64-byte bounds.
In the skeleton, an object with the key "$" stands for a type that JSON lacks.
"""

from __future__ import annotations

import enum
import json
import re
import sys
from collections.abc import Callable, Mapping, Sized
from typing import Any, Union, cast

MAX_BYTES = 1 << 30
MAX_DEPTH = 200
MAX_ITEMS = 5_000_000
"""Items outside arrays, strings and bytes."""

CYCLE = "<cycle>"

Buffer = Union[bytes, bytearray, memoryview]

_JSON_SCALARS = frozenset({type(None), bool, float, str})
_SUBCLASSED: tuple[Any, ...] = (tuple, list, set, frozenset, bytes, bytearray, complex)
_ALIGN = 64
_RAW_KINDS = "biufcSUMm"
_RAW_TYPE = rf"[<>|][{_RAW_KINDS}]\d+(\[\w+\])?"
_LARGE_TEXT = 1 << 16


class CodecError(ValueError):
    """A value is past a limit, or bytes are not an encoded value."""


def encode(value: object, inspect: Callable[[object], None] | None = None) -> list[Buffer]:
    """The pieces that, joined, encode `value`. `inspect` sees every object that is not of a built-in type."""
    encoder = _Encoder(inspect)
    try:
        skeleton = json.dumps(encoder.visit(value, 0), separators=(",", ":"), check_circular=False).encode()
    except RecursionError:
        raise CodecError(f"it is nested deeper than the limit of {MAX_DEPTH} levels") from None
    head = len(skeleton).to_bytes(8, "little") + skeleton
    return [head + bytes(-len(head) % _ALIGN), *encoder.buffers] if encoder.buffers else [head]


def decode(data: Any) -> Any:
    """The value in a buffer. Arrays share its memory, and are writable if it is."""
    view = memoryview(data)
    end = 8 + int.from_bytes(view[:8], "little")
    if end > len(view):
        raise CodecError("the data is cut off")
    decoder = _Decoder(view[end + -end % _ALIGN :])
    try:
        return json.loads(str(view[8:end], "ascii"), object_hook=decoder.restore)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, SyntaxError) as error:
        raise CodecError(f"the data is damaged ({type(error).__name__}: {str(error)[:100]})") from None


def loaded_numpy() -> Any:
    """numpy if anything has imported it, else None: no value can be an array then, and importing it is slow."""
    if "numpy" not in sys.modules:
        return None
    import numpy  # Waits for another thread that is still importing it.

    return numpy


class _Encoder:
    def __init__(self, inspect: Callable[[object], None] | None) -> None:
        self.buffers: list[Buffer] = []
        self._inspect = inspect
        self._bytes = 0
        self._offset = 0
        self._items = 0
        self._open: list[object] = []

    def count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_BYTES:
            raise CodecError(f"it is larger than the limit of {MAX_BYTES >> 20:,} MiB")

    def visit(self, value: Any, depth: int) -> Any:
        kind = cast("Any", type(value))
        if kind is str:
            self.count_bytes(len(value))
            if len(value) > _LARGE_TEXT:
                return {"$": "str", "at": self._attach(value.encode("utf-8", "surrogatepass"))}
        if kind in _JSON_SCALARS:
            return value
        if kind is int:
            # Python refuses to write very long integers in decimal.
            return value if value.bit_length() < 4096 else {"$": "int", "v": hex(value)}
        if depth > MAX_DEPTH:
            raise RecursionError
        if kind is dict:
            return self._inside(value, depth, self._dict)
        if kind is list:
            return self._inside(value, depth, self._list)
        if kind in (tuple, set, frozenset):
            items = self._inside(value, depth, self._list if kind is tuple else self._members)
            return items if items is CYCLE else {"$": kind.__name__, "v": items}
        if kind in (bytes, bytearray):
            self.count_bytes(len(value))
            return {"$": kind.__name__, "at": self._attach(bytes(value))}
        if kind is complex:
            return {"$": "complex", "v": [value.real, value.imag]}
        if self._inspect:
            self._inspect(value)
        return self._inside(value, depth, self._other)

    def _inside(self, value: Any, depth: int, visit: Callable[[Any, int], Any]) -> Any:
        for ancestor in self._open:
            if ancestor is value:
                return CYCLE
        self._open.append(value)
        encoded = visit(value, depth + 1)
        self._open.pop()
        return encoded

    def _count_items(self, items: Sized) -> None:
        self._items += len(items)
        if self._items > MAX_ITEMS:
            raise CodecError(f"it holds more than the limit of {MAX_ITEMS:,} items outside numpy arrays")

    def _list(self, items: Any, depth: int) -> list[Any]:
        self._count_items(items)
        kinds = set(map(type, items))
        if kinds <= {float, bool} or (kinds == {int} and max(max(items), -min(items)).bit_length() < 4096):
            return list(items)
        return [self.visit(item, depth) for item in items]

    def _members(self, items: Any, depth: int) -> list[Any]:
        self._count_items(items)
        # Sorted, so that equal sets give equal bytes and are stored once.
        return [self._key(item, depth) for item in sorted(items, key=repr)]

    def _dict(self, mapping: Mapping[Any, Any], depth: int) -> Any:
        self._count_items(mapping)
        if "$" not in mapping and set(map(type, mapping)) <= {str}:
            return {key: self.visit(item, depth) for key, item in mapping.items()}
        keys = [self._key(key, depth) for key in mapping]
        return {"$": "dict", "k": keys, "v": [self.visit(item, depth) for item in mapping.values()]}

    def _key(self, key: Any, depth: int) -> Any:
        """A key that would come back unhashable, such as a frozen dataclass, comes back as its text."""
        encoded = self.visit(key, depth)
        return encoded if _hashable(encoded) else repr(key)

    def _other(self, value: Any, depth: int) -> Any:
        numpy = loaded_numpy()
        if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
            return self._array(numpy, value, depth)
        return self.visit(_plain(value), depth - 1)

    def _array(self, numpy: Any, value: Any, depth: int) -> Any:
        array = numpy.asarray(value)
        scalar = isinstance(value, numpy.generic)
        dtype = array.dtype
        if dtype.names:
            return self.visit({name: array[name] for name in dtype.names}, depth)
        if dtype.kind not in _RAW_KINDS or not dtype.itemsize:
            self._count_items(array.flat)
            if scalar:
                return self.visit(value.item(), depth)
            return {"$": "objects", "shape": array.shape, "v": self._list(array.ravel().tolist(), depth)}
        if scalar:
            self._count_items((value,))
            if dtype.str == "<f8":
                return {"$": "f8", "v": array.item()}
        self.count_bytes(array.nbytes)
        at = self._attach(numpy.ascontiguousarray(array).reshape(-1).view("u1").data)
        return {"$": "scalar" if scalar else "array", "dtype": dtype.str, "shape": array.shape, "at": at}

    def _attach(self, data: Buffer) -> list[int]:
        if padding := -self._offset % _ALIGN:
            self.buffers.append(bytes(padding))
        start = self._offset + padding
        self._offset = start + len(data)
        self.buffers.append(data)
        return [start, self._offset]


def _hashable(encoded: Any) -> bool:
    if type(encoded) is not dict:
        return type(encoded) is not list
    node = cast("Any", encoded)
    if node.get("$") in ("tuple", "frozenset"):
        return all(map(_hashable, node["v"]))
    return node.get("$") in ("str", "int", "bytes", "complex", "f8", "scalar")


def _plain(value: Any) -> Any:
    """One step from an object towards built-in types."""
    kind = cast("Any", type(value))
    if isinstance(value, enum.Enum):
        return value.value
    for base, exact in ((int, int.__int__), (float, float.__float__), (str, str.__str__)):
        if issubclass(kind, base):
            return exact(value)
    for base in _SUBCLASSED:
        if issubclass(kind, base):
            return base(value)
    if issubclass(kind, Mapping):
        return dict(value)
    if hasattr(kind, "__dataclass_fields__"):
        return {name: getattr(value, name, None) for name in kind.__dataclass_fields__}
    library = str(kind.__module__).partition(".")[0]
    if library == "torch" and hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    if library in ("pandas", "polars") and hasattr(value, "columns"):
        return {name: value[name].to_numpy() for name in value.columns}
    if (library in ("collections", "array") and issubclass(kind, Sized)) or kind is range:
        return _listed(value)
    if library in ("fractions", "decimal"):
        return float(value)
    if library == "pathlib":
        return str(value)
    if library == "ast" and hasattr(value, "_fields"):
        return {"type": kind.__name__, **{name: getattr(value, name, None) for name in value._fields}}
    if hasattr(kind, "__array__") and (numpy := loaded_numpy()):
        try:
            return numpy.asarray(value)
        except (TypeError, ValueError, RuntimeError):
            pass
    return f"<{kind.__qualname__} object>"


def _listed(items: Any) -> list[Any]:
    if len(items) > MAX_ITEMS:
        raise CodecError(f"it holds more than the limit of {MAX_ITEMS:,} items outside numpy arrays")
    return list(items)


class _Decoder:
    def __init__(self, buffers: memoryview) -> None:
        self._buffers = buffers
        self._taken = 0

    def _take(self, node: dict[str, Any]) -> memoryview:
        start, end = node["at"]
        self._taken += end - start
        # Without the running total, a small message could name one buffer a million times.
        if not 0 <= start <= end <= len(self._buffers) or self._taken > len(self._buffers):
            raise ValueError("a buffer is out of bounds")
        return self._buffers[start:end]

    def restore(self, node: dict[str, Any]) -> Any:
        if "$" not in node:
            return node
        tag = node["$"]
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](node["v"])
        if tag == "dict":
            return dict(zip(node["k"], node["v"]))
        if tag == "str":
            return str(self._take(node), "utf-8", "surrogatepass")
        if tag in ("bytes", "bytearray"):
            return (bytes if tag == "bytes" else bytearray)(self._take(node))
        if tag == "int":
            return int(node["v"], 16)
        if tag == "complex":
            return complex(*node["v"])
        return self._numpy(tag, node)

    def _numpy(self, tag: str, node: dict[str, Any]) -> Any:
        import numpy

        if tag == "f8":
            return numpy.float64(float(node["v"]))
        if tag == "objects":
            return numpy.fromiter(node["v"], object, len(node["v"])).reshape(node["shape"])
        if tag not in ("array", "scalar") or not re.fullmatch(_RAW_TYPE, node["dtype"]):
            raise ValueError(f"unknown type {tag}")
        array: Any = numpy.frombuffer(self._take(node), node["dtype"]).reshape(node["shape"])
        return array[()] if tag == "scalar" else array


_CONTAINERS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
