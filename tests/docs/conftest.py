import pytest

from tests.docs.small import World, chat
from tests.loopback import Loopback


@pytest.fixture
def world(monkeypatch, capsys, tmp_path, tmp_path_factory):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with Loopback(chat) as server:
        yield World(monkeypatch, capsys, tmp_path_factory, server)
