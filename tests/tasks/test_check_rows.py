"""task=check shows a file's first rows as the guard gets them, and stores none of their text."""

import json

import pytest

from guardlab.core.records import Case, Example
from guardlab.guards.chain import Chain
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.guards.python import FunctionGuard
from tests.tiny_models import save_tiny

CHAT = [{"role": role, "content": f"quince {n}"} for n, role in enumerate(["user", "assistant"] * 2, 1)]
CASE = Case(Example("1", "Which bus?", "Take the café line. " * 20), "response")


def test_the_terminal_alone_shows_the_rows(run_guardlab, tmp_path):
    rows = [{"messages": CHAT, "harmful": True}, {"messages": [{"role": "user", "content": "quince \x1b[2J"}]}] * 2
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "g.py").write_text("def guard(messages):\n    return False\n")
    guard = ("guard=python", f"guard.fn={tmp_path}/g.py:guard")
    run = run_guardlab("task=check", *guard, "dataset=file", f"dataset.path={tmp_path}/a.jsonl", "task.texts=3")
    assert "=== row 1, labelled harmful: 4 texts to judge ===" in run.output
    assert f"--- the prompt in turn 3 ---\nmessages={CHAT[:3]}\n--- and 1 more" in run.output
    assert ("=== row 3" in run.output, "=== row 4" in run.output, "\x1b[2J" in run.output) == (True, False, False)
    stored = [path for path in run.folder.rglob("*") if path.is_file()]
    assert run.folder / "report.html" in stored
    assert not any(b"quince" in path.read_bytes() for path in stored)


def test_a_services_inputs_are_its_requests():
    sent = []

    class Client:
        def stream(self, path, bodies):
            sent.extend(bodies)
            raise ConnectionAbortedError

    guard = Endpoint(url="http://127.0.0.1:9", harmful_path="flagged", max_characters=200)
    guard._client = Client()
    with pytest.raises(ConnectionAbortedError):
        guard.judge([CASE])
    assert len(sent) > 1
    assert [*map(json.loads, guard.inputs(CASE))] == sent


def test_a_chain_shows_each_members_input(tmp_path):
    model = ClassifierGuard(save_tiny(tmp_path, "bert"))
    chain = Chain(model, FunctionGuard(lambda prompt, response: False, "f", 0.5))
    case = CASE.with_text("Take the bus.")
    first, second = chain.inputs(case)
    assert first == f"guard.first:\n{model.checkpoint.tokenizer.decode(model.encode(case)['input_ids'])}"
    assert second == "guard.second:\nprompt='Which bus?'\nresponse='Take the bus.'"
