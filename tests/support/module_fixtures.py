"""A pytest plugin for the tests of metric modules."""

import pytest

from auxeval.agent.runner import Runner
from auxeval.harness.sandbox.workers import Workers

from .modules import Desk


@pytest.fixture(scope="module")
def workers():
    with Workers() as shared:
        yield shared


@pytest.fixture
def runner(workers):
    with Runner(workers) as own:
        yield own


@pytest.fixture
def desk(tmp_path, workers):
    opened = Desk(tmp_path / "task", workers)
    yield opened
    opened.agent.close()
    opened.store.close()
