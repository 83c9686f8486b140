import pytest

from auxeval.harness.errors import UsageError
from auxeval.harness.settings import load_settings
from support.tasks import write


def test_options_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    write(tmp_path / "auxeval.toml", 'model = "file"\nbase_url = "file"\ntimeout = 9\nread = "data"')
    monkeypatch.setenv("AUXEVAL_MODEL", "environment")
    monkeypatch.setenv("AUXEVAL_BASE_URL", "environment")
    monkeypatch.chdir("/")
    settings = load_settings(tmp_path, {"model": "option", "timeout": None, "read": ["more"]})
    assert (settings.model, settings.base_url, settings.timeout) == ("option", "environment", 9)
    assert list(map(str, settings.read)) == [f"{tmp_path}/data", "/more"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("timout = 5", "Did you mean 'timeout'"),
        ("[auxeval]\ntimeout = 5", r"no \[auxeval\] heading"),
        ("timeout = -1", "greater than 0"),
        ('timeout = "5 s"', "timeout = '5 s'"),
        ("timeout: 5", "line 1"),
        ("timeout = true", "timeout = True"),
        ("args = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(7),
)
def test_a_bad_settings_file_names_the_cause(tmp_path, text, words):
    write(tmp_path / "auxeval.toml", text)
    with pytest.raises(UsageError, match=words):
        load_settings(tmp_path, {})
