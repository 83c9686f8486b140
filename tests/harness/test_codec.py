import collections
import dataclasses
import enum
import json
import socket

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auxeval.harness.worker import codec
from auxeval.harness.worker.blob import Blob
from auxeval.harness.worker.channel import Channel, frame


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


class Colour(enum.Enum):
    RED = "red"


def message(skeleton, buffers=b""):
    text = json.dumps(skeleton).encode()
    head = len(text).to_bytes(8, "little") + text
    return head + bytes(-len(head) % 64) + buffers


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (Point(1), {"x": 1}),
        ({Point(1): 2}, {"Point(x=1)": 2}),
        (Colour.RED, "red"),
        (collections.Counter("aa"), {"a": 2}),
        (collections.deque([1]), [1]),
        (collections.namedtuple("Pair", "a b")(1, 2), (1, 2)),
        (object(), "<object object>"),
        ({"$": "tuple", "v": [1]}, {"$": "tuple", "v": [1]}),
        ([10**5000, -(10**5000)], [10**5000, -(10**5000)]),
        (pandas.DataFrame({"a": [1.5]}), {"a": np.array([1.5])}),
    ],
    ids=range(10),
)
def test_objects_become_plain_data(value, plain):
    np.testing.assert_equal(Blob.of(value).value(), plain)


def test_a_cycle_is_marked_and_a_shared_part_is_not():
    shared = [1]
    value = {"a": shared, "b": shared}
    value["self"] = value
    assert Blob.of(value).value() == {"a": [1], "b": [1], "self": "<cycle>"}


@pytest.mark.parametrize("size", [3, 1_000_000])
def test_each_reader_gets_a_copy_of_its_own(size):
    blob = Blob.of(np.zeros(size))
    blob.value()[:] = 1
    assert not blob.value().any()


def doubled(times):
    value = [0.0] * 1000
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "value", [np.broadcast_to(0.0, 1 << 40), range(10**12), doubled(60), ["x" * (1 << 28)] * 5], ids=range(4)
)
def test_a_value_past_a_limit_is_refused_before_it_is_copied(value):
    with pytest.raises(codec.CodecError, match="limit"):
        codec.encode(value)


@pytest.mark.parametrize(
    "data",
    [
        message({"$": "array", "dtype": "O", "shape": [1], "at": [0, 8]}, bytes(8)),
        message([{"$": "bytes", "at": [0, 8]}] * 2, bytes(8)),
        message({"$": "set", "v": [[]]}),
        message({"$": []}),
        message({"$": "array", "dtype": "(2,)f8", "shape": [2], "at": [0, 16]}, bytes(16)),
        (10**6).to_bytes(8, "little") + b"[" * 10**6,
    ],
    ids=[
        "pointers",
        "one buffer twice",
        "unhashable member",
        "unhashable tag",
        "a type in numpy's wider syntax",
        "deep",
    ],
)
def test_hostile_bytes_are_refused(data):
    with pytest.raises(codec.CodecError):
        codec.decode(data)


SAMPLE = b"".join(codec.encode({"a": np.arange(4.0), 1: ({2}, b"x", 1j, np.int8(1), np.array([None]))}))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(SAMPLE) - 1), st.binary(max_size=3)), max_size=3))
def test_damaged_bytes_decode_or_raise_the_one_error(edits):
    data = bytearray(SAMPLE)
    for at, replacement in edits:
        data[at : at + 1] = replacement
    try:
        value = codec.decode(data)
    except codec.CodecError:
        return
    assert Blob.of(value).size > 0


def test_a_file_that_its_sender_could_still_change_is_refused(tmp_path):
    ours, theirs = socket.socketpair()
    with ours, theirs, open(tmp_path / "blob", "w+b") as file:
        file.write(SAMPLE)
        file.flush()
        data, descriptors = frame([Blob.of(1).content, file.fileno()])
        socket.send_fds(theirs, [data], descriptors)
        with pytest.raises(codec.CodecError, match="changeable"):
            Channel(ours, trusted=False).receive()
