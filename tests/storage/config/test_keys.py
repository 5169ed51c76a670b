import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tapedeck.errors import ConfigError
from tapedeck.storage.config.keys import ensure_key, find_key, named_secrets, private_folder


def test_looking_for_a_key_makes_nothing():
    assert find_key() is None
    assert not list(Path().iterdir())


def test_a_new_key_is_private_and_ignored_by_git():
    subprocess.run(["git", "init", "-q"], check=True)
    assert ensure_key() == ensure_key() == find_key()
    assert Path(".tapedeck/key").stat().st_mode & 0o777 == 0o600
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_the_variable_overrides_the_key_file_and_accepts_its_text(monkeypatch):
    key = ensure_key()
    monkeypatch.setenv("TAPEDECK_KEY", Path(".tapedeck/key").read_text())
    assert find_key() == key
    monkeypatch.setenv("TAPEDECK_KEY", "another")
    assert ensure_key() == b"another"


def test_racing_recorders_get_one_key():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: ensure_key(), range(8)))) == 1


def test_an_empty_key_is_refused():
    (private_folder() / "key").touch()
    with pytest.raises(ConfigError, match="the key is empty"):
        ensure_key()


def test_the_folder_is_the_nearest_in_the_repository(tmp_path, monkeypatch):
    for name in (".tapedeck", "repo/.git", "repo/a"):
        Path(name).mkdir(parents=True)
    monkeypatch.chdir("repo")
    assert private_folder() == tmp_path / "repo/.tapedeck"
    monkeypatch.chdir("a")
    assert private_folder() == tmp_path / "repo/.tapedeck"


def test_named_secrets_leave_out_empty_ones(monkeypatch):
    monkeypatch.setenv("TAPEDECK_SECRET_API", "value")
    monkeypatch.setenv("TAPEDECK_SECRET_EMPTY", "")
    assert named_secrets() == {"API": "value"}
