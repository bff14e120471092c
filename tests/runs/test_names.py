import pytest

from guardlab.runs.names import guard_name


@pytest.mark.parametrize(
    ("guard", "name"),
    [
        ({"name": "python", "fn": "C:\\code\\filters.py:client.check"}, "client.check"),
        ({"name": "python", "fn": "<outer.<locals>.judge>"}, "judge"),
        ({"name": "python", "fn": "<<lambda>>"}, "lambda"),
        ({"name": "classifier", "model": "acme/moderator"}, "moderator"),
        ({"name": "saved", "model": "/home/someone/outputs/repaired/model/"}, "repaired"),
        ({"name": "causal", "model": "/hub/models--acme--small/snapshots/0a1b"}, "small"),
        ({"name": "classifier", "model": "./model"}, "classifier"),
        ({"name": "toxic_bert", "model": "unitary/toxic-bert"}, "toxic_bert"),
        ({"name": "toxic_bert", "model": "acme/other"}, "other"),
        ({"name": "wildguard", "model": "/copies/one"}, "wildguard"),
        ({"name": "endpoint", "url": "https://me:secret@mod.example:8443/secret?key=secret"}, "mod.example:8443"),
        ({"name": "endpoint", "url": "https://secret:12/34@mod.example/"}, "endpoint"),
        ({"name": "chain", "members": {"first": {"name": "keywords"}, "second": {"model": "a/b"}}}, "keywords & b"),
        ({"name": "chain", "members": {"first": {"name": "keywords"}, "second": {}}}, "chain"),
        ({"name": "saved", "model": ["a plugin's"]}, "saved"),
        ({}, None),
    ],
)
def test_a_guard_is_named_by_what_it_runs(guard, name):
    assert guard_name(guard) == name
