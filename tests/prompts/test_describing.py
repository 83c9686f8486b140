import ast

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from auxeval.harness.worker.blob import Blob
from auxeval.prompts.excerpt import excerpt
from auxeval.prompts.structure import describe_structure


def described(*outputs, budget=3000):
    return describe_structure([Blob.of(output).value() for output in outputs], budget)


def test_arrays_are_given_by_type_shape_and_range():
    assert described({"centers": np.full((26, 2), 0.5), "radii": np.array([1, 2, np.nan], "f4")}) == (
        "program_output: dict of length 2\n"
        "  ['centers']: numpy array of float64, shape (26, 2), seen: 0.5\n"
        "  ['radii']: numpy array of float32, shape (3,), values 1 to 2, some NaN or infinite"
    )


def test_outputs_that_differ_are_merged():
    assert described({"tour": [0, 1, 2], "distance": 5.5}, {"tour": None, "error": "lost"}) == (
        "program_output: dict of length 2\n"
        "  ['tour']: list of length 3; or None\n"
        "    each item: int, values 0 to 2\n"
        "  ['distance']: float, seen: 5.5 (may be missing)\n"
        "  ['error']: str, seen: 'lost' (may be missing)"
    )


@pytest.mark.parametrize("kind", [tuple, list])
def test_unlike_parts_are_given_by_position(kind):
    text = described(kind([[[0.0, 1.0]], [0.5], 2.5]))
    assert "  [1]: list of length 1\n    each item: float, seen: 0.5\n  [2]: float, seen: 2.5" in text


def test_a_million_elements_take_one_line():
    output = np.arange(1_000_000)
    assert described(output) == "program_output: numpy array of int64, shape (1000000,), values 0 to 999999"
    assert excerpt(output, 50) == "array([0, 1, 2, 3, 4, 5, 6, 7, ... 999,992 more])"


def test_keys_that_are_data_collapse_and_fields_among_them_stay():
    lines = described({f"city_{index}": index for index in range(10_000)} | {"total": 7}).splitlines()
    assert lines[1] == "  ['total']: int, seen: 7"
    assert lines[2].startswith("  each key like 'city_0', ") and len(lines) == 3
    assert "each key like (0, 1), (1, 2): float" in described({(0, 1): 1.0, (1, 2): 2.0})
    words = {f"{a}{b}": 1 for a in "abcdefgh" for b in "abcdefgh"}
    assert len(described(words).splitlines()) == 2


def test_a_syntax_tree_is_given_by_its_kinds_of_node():
    source = "def f(x):\n    for i in x:\n        print(i + 1)\n" * 200
    text = described({"ast": ast.parse(source), "runtime": 0.5})
    assert "'type' names a node's kind, and the root's is 'Module'" in text
    assert text.count("node 'BinOp': {'left': node, 'op': node, 'right': node}") == 1
    assert text.endswith("['runtime']: float, seen: 0.5") and len(text) < 1500


def test_deep_nesting_and_cycles_stay_short():
    chain, nest, loop = None, [], {"size": 3}
    for index in range(150):
        chain, nest = {"value": index, "next": chain}, [nest]
    loop["self"] = loop
    assert described(chain).endswith("up to 150 levels deep\n  each node: {'value': int, 'next': None or node}")
    assert described(nest).endswith("nested further") and len(excerpt(nest, 1000)) < 50
    assert described(loop).endswith("['self']: str, seen: '<cycle>'")


def test_one_large_part_does_not_crowd_out_the_others():
    output = {"log": "x" * 100_000, "table": {name: {"a": 1, "b": 2} for name in "abcdefghijklmnopqrst"}, "score": 3.5}
    assert "['score']: float" in described(output, budget=500)
    assert described(output, budget=500).endswith("more is left out")
    text = excerpt(output, 300)
    assert "'log': 'xxx" in text and "'table': {'a': {'a': 1" in text and text.endswith("'score': 3.5}")


def test_a_small_output_is_shown_whole_as_a_literal():
    output = {"a": [1, 2.0, None], (1, "k"): ("</X>\n```",), "s": {3, 1}, "b": b"\0"}
    assert ast.literal_eval(excerpt(output, 1000)) == output


def test_a_set_is_shown_in_the_same_order_in_every_process():
    assert excerpt(set("hgfedcba"), 100) == "{'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'}"


KEYS = st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.tuples(st.integers(), st.text())
ARRAYS = arrays.arrays(arrays.scalar_dtypes() | st.just("U3"), arrays.array_shapes(min_dims=0, min_side=0))
LEAVES = (
    KEYS
    | st.booleans()
    | st.just(5000).map(lambda digits: 10**digits)
    | st.complex_numbers()
    | ARRAYS
    | arrays.scalar_dtypes().flatmap(arrays.from_dtype)
    | st.sampled_from(["</A>\x1b\ud800" * 500, bytearray(3), np.array([[1], None], object), np.longdouble(2)])
)
OUTPUTS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.sets(KEYS)
        | st.dictionaries(KEYS | st.sampled_from(["type", "next"]), inner)
    ),
    max_leaves=25,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.lists(OUTPUTS, min_size=1, max_size=3), st.integers(0, 1500))
def test_any_output_keeps_the_budget_and_closes_no_section(outputs, budget):
    for text in (described(*outputs, budget=budget), excerpt(Blob.of(outputs[0]).value(), budget)):
        assert len(text) <= budget
        assert b"</" not in text.encode() and "\x1b" not in text
