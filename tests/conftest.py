import os

import pytest

from auxeval.harness.primary import Harness
from support.tasks import Bench


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Each test gets a store of its own, and no key or setting from the person who runs it."""
    for name in list(os.environ):
        if name.startswith(("AUXEVAL_", "OPENAI_", "ANTHROPIC_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AUXEVAL_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def harness():
    with Harness() as shared:
        yield shared


@pytest.fixture
def bench(harness, tmp_path):
    return Bench(harness, tmp_path.resolve())
