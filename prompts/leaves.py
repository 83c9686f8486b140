"""One phrase for all the numbers, strings or arrays that stand at one place in the outputs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .excerpt import excerpt

_MAX_ELEMENTS = 2_000_000
_MAX_ARRAYS = 200

T = TypeVar("T")


def spread(items: Sequence[T], limit: int) -> Sequence[T]:
    """At most `limit` items, evenly spaced from the first to the last."""
    if len(items) <= limit:
        return items
    return [items[index * (len(items) - 1) // max(limit - 1, 1)] for index in range(limit)]


def extent(sizes: Iterable[int]) -> str:
    low, high = min(sizes := list(sizes)), max(sizes)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def numbers(values: Sequence[Any]) -> str:
    names = " or ".join(sorted({type(value).__name__ for value in values}))
    if any(isinstance(value, int) and value.bit_length() > 1000 for value in values):
        return f"{names}, some too large for a float"
    return names + _range(np.array([float(value) for value in values]))


def strings(values: Sequence[Any]) -> str:
    kind = type(values[0]).__name__
    if max(map(len, values)) <= 30 and kind != "bytearray" and len(distinct := Counter(values)) <= 8:
        return f"{kind}, seen: {', '.join(excerpt(value, 40) for value, _ in distinct.most_common())}"
    text = f"{kind} of length {extent(map(len, values))}"
    lines = [value.count("\n") + 1 for value in values if isinstance(value, str)]
    if max(lines, default=1) > 1:
        return f"{text}, {extent(lines)} lines"
    return f"{text}, such as {excerpt(values[0], 50)}"


def arrays(values: Sequence[Any]) -> str:
    values = spread(values, _MAX_ARRAYS)
    shapes = list(dict.fromkeys(array.shape for array in values))
    if len(shapes) > 3 and len({len(shape) for shape in shapes}) == 1:
        shape = f"({', '.join(extent(sizes).replace(',', '') for sizes in zip(*shapes, strict=True))})"
    else:
        shape = " or ".join(map(str, shapes[:3]))
    text = f"numpy array of {' or '.join(sorted({str(array.dtype) for array in values})[:3])}, shape {shape}"
    numeric = [array.reshape(-1) for array in values if array.dtype.kind in "biuf" and array.size]
    if not numeric:
        return text
    step = -(-sum(array.size for array in numeric) // _MAX_ELEMENTS)
    with np.errstate(all="ignore"):
        flat = np.concatenate([array[::step].astype(np.float64) for array in numeric])
    return text + _range(flat) + (" (sampled)" if step > 1 else "")


def _range(flat: Any) -> str:
    finite = flat[np.isfinite(flat)]
    text = "" if finite.size == flat.size else f", {'some' if finite.size else 'all'} NaN or infinite"
    if not finite.size:
        return text
    low, high = finite.min(), finite.max()
    return (f", seen: {low:.6g}" if low == high else f", values {low:.6g} to {high:.6g}") + text
