import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from auxeval.cache.evaluations import Measurement, StoredEvaluation
from auxeval.cache.outputs import OutputLost
from auxeval.cache.store import Store
from auxeval.harness.worker.blob import Blob

LARGE = np.arange(100_000.0)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "my données") as store:
        store.tasks.ensure("t")
        yield store


def add(store, id, output, score=1.0, *, correct=True, max_bytes=1 << 30, measurements=(), **facts):
    evaluation = StoredEvaluation(task="t", id=id, combined_score=score, correct=correct, **facts)
    return store.evaluations.add(evaluation, Blob.of(output), measurements, max_bytes=max_bytes)


def output_of(store, id):
    return store.outputs.get("t", store.evaluations.find("t", id).output).value()


def test_an_evaluation_comes_back_with_its_facts_and_values(store):
    facts = {"run": "r", "revision": "v", "program_hash": "h", "generation": 3, "parent_id": "p", "penalised": True}
    facts |= {"failure": "error", "seconds": 0.5, "created": 12.0, "origin": "saved"}
    measurement = Measurement("m", {"aux_x": 0.1 + 0.2}, {"aux_y": "not finite"})
    add(store, "a", [1], 2.5, measurements=[measurement], **facts)
    (found,) = store.evaluations.all("t")
    assert {key: getattr(found, key) for key in facts} == facts
    assert store.evaluations.measurement(found, "m") == measurement
    assert store.evaluations.measurement(found, "another") is None


def test_the_same_id_again_adds_nothing(store):
    add(store, "a", "first")
    size = store.outputs.size("t")
    add(store, "a", LARGE, 9)
    assert [e.combined_score for e in store.evaluations.all("t")] == [1]
    assert (output_of(store, "a"), store.outputs.size("t")) == ("first", size)


def test_equal_small_outputs_are_compressed_and_kept_once(store):
    for id in "abc":
        add(store, id, np.zeros(10_000))
    assert len(store.outputs.sizes("t")) == 1
    assert store.outputs.size("t") < 1000


def test_large_outputs_are_readable_at_once_and_on_disk_after_closing(tmp_path):
    with Store(tmp_path) as store:
        store.tasks.ensure("t")
        for n in range(10):
            add(store, str(n), LARGE + n)
            assert output_of(store, str(n))[0] == n
    with Store(tmp_path) as store:
        assert [output_of(store, str(n))[-1] for n in range(10)] == [LARGE[-1] + n for n in range(10)]


def test_past_the_cap_the_evaluation_is_kept_and_nothing_is_deleted(store):
    assert add(store, "a", LARGE, max_bytes=1_000_000) is None
    assert "auxeval prune" in add(store, "b", LARGE + 1, max_bytes=1_000_000)
    assert [bool(e.output) for e in store.evaluations.all("t")] == [True, False]
    store.outputs.delete("t", list(store.outputs.sizes("t")))
    assert list((store.home / "outputs").iterdir()) == []
    assert add(store, "c", LARGE, max_bytes=1_000_000) is None


def test_a_large_output_that_cannot_be_written_costs_only_itself(store, caplog):
    (store.home / "outputs").write_text("in the way")
    with caplog.at_level(logging.WARNING, "auxeval"):
        add(store, "a", LARGE)
        store.outputs.flush()
    assert "was not stored" in caplog.text
    assert (store.evaluations.find("t", "a").output, store.outputs.size("t")) == (None, 0)


def test_a_lost_output_is_named_and_no_sample(store):
    add(store, "a", LARGE, 5)
    add(store, "b", "small", 1)
    store.outputs.flush()
    next((store.home / "outputs").iterdir()).write_bytes(b"cut")
    with pytest.raises(OutputLost):
        output_of(store, "a")
    assert [sample.output.value() for sample in store.evaluations.samples("t")] == ["small"]


def test_samples_are_the_best_the_poorest_and_a_spread(store):
    assert store.evaluations.samples("t") == []
    for n in range(1, 10):
        add(store, str(n), n, n)
    add(store, "again", 9, 9)
    add(store, "cheat", 99, 99, correct=False)
    assert [sample.output.value() for sample in store.evaluations.samples("t")] == [9, 99, 6, 3]
    assert [sample.output.value() for sample in store.evaluations.samples("t", 1)] == [9]


def test_threads_and_stores_share_one_history(store):
    with Store(store.home) as second, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add((store, second)[n % 2], str(n), n % 7), range(1100)))
    assert sorted(int(e.id) for e in store.evaluations.all("t")) == list(range(1100))
    assert store.outputs.size("t") == sum(store.outputs.sizes("t").values())


def test_the_best_is_found_without_reading_the_history(store):
    connection: sqlite3.Connection = store.database._connection
    with store.database.transaction():
        for n in range(2000):
            add(store, str(n), 0, n % 50)
    steps = []
    connection.set_progress_handler(lambda: steps.append(1), 1)
    assert store.evaluations.best("t", "", "").id == "49"
    assert len(steps) < 200


keys = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.just("$")
dtypes = arrays.scalar_dtypes() | arrays.unicode_string_dtypes()
outputs = st.recursive(
    keys | st.floats() | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.dictionaries(keys, inner, max_size=4)
        | st.sets(keys, max_size=4)
    ),
    max_leaves=12,
)


def typed(value):
    """A form of the value that is equal only for equal types."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return "dict", [(typed(key), typed(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [typed(item) for item in value]
    return type(value), sorted(map(repr, value)) if isinstance(value, set) else repr(value)


@settings(max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(outputs, st.booleans())
def test_outputs_survive_the_store_with_their_types(store, output, large):
    output = (output, LARGE) if large else output
    id = str(len(store.evaluations.all("t")))
    add(store, id, output)
    store.outputs.flush()
    assert typed(output_of(store, id)) == typed(output)


def test_pruning_removes_what_a_kill_left_of_a_large_output(tmp_path):
    with Store(tmp_path) as store:
        store.tasks.ensure("task")
        evaluation = StoredEvaluation(task="task", id="a", combined_score=1, correct=True)
        store.evaluations.add(evaluation, Blob.of(np.ones(100_000)), max_bytes=1 << 30)
        store.outputs.flush()
        (file,) = (tmp_path / "outputs").iterdir()
        file.rename(f"{file}.partial")
        store.outputs.delete("task", [file.name])
        assert list(file.parent.iterdir()) == []
