import os

import pytest


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """Each test gets a store of its own, and no key or setting from the person who runs it."""
    for name in list(os.environ):
        if name.startswith(("AUXEVAL_", "OPENAI_", "ANTHROPIC_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AUXEVAL_HOME", str(tmp_path_factory.mktemp("home")))
