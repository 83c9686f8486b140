"""`stores/N` is a store as format N wrote it: the database as SQL, and large outputs compressed. Never edit one."""

import contextlib
import gzip
import os
import sqlite3
from pathlib import Path

import pytest

from auxeval.agent.offline import Replay
from auxeval.cache.database import FORMAT
from auxeval.cache.store import Store
from support.cli import auxeval
from support.server import Server

STORES = Path(__file__).with_name("stores")


def restore(version):
    home, saved = Path(os.environ["AUXEVAL_HOME"]), STORES / str(version)
    with contextlib.closing(sqlite3.connect(home / "store.sqlite")) as database:
        database.executescript((saved / "store.sql").read_text())
    for packed in saved.rglob("*.gz"):
        (file := home / packed.relative_to(saved).with_suffix("")).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.decompress(packed.read_bytes()))
    return home


def schema(store):
    return sorted(row["sql"] for row in store.database.query("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_whole(version, tmp_path):
    with Store(restore(version)) as store, Store(tmp_path / "new") as new:
        assert schema(store) == schema(new), "a change of schema needs a new format and a migration"
        small, large, bad = store.evaluations.all("sums")
        assert [(each.combined_score, each.failure) for each in (small, large, bad)] == [
            (3, None),
            (40_000, None),
            (-1e12, "invalid"),
        ]
        assert (large.run, large.generation, large.parent_id) == ("first", 1, small.id)
        assert store.outputs.get("sums", small.output).value()[1] == (b"x", {2})
        assert store.modules.live("sums").definitions["aux_largest"].interpretation == "higher_better"
        assert "def evaluate_auxiliary_metrics" in store.calls.all("sums")[0].reply
    with Replay("sums") as replay:
        assert [line.metrics for line in replay] == [{"aux_largest": 2}, {"aux_largest": 1}]
    with Server(tmp_path) as server, server.client() as client:
        assert client.status(large.id).evaluation_result.public_metrics == {"aux_largest": 1}


def test_a_newer_store_is_refused_and_left_as_it_is():
    file = restore(1) / "store.sqlite"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = file.read_bytes()
    done = auxeval("metrics", "list")
    assert (done.returncode, "Upgrade auxeval" in done.stderr, file.read_bytes() == before) == (2, True, True)
