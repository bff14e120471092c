"""`task=serve task.guard=RUN` as a command, and the tool that measures it."""

import re
from pathlib import Path

import pytest

from tools import measure_serving

FEW_ROWS = ("dataset.limit=6", "perturb=none", "metric=[classification]")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["task.guard=nowhere"], "nowhere"),
        (["task.trust=true"], "Give task.guard=RUN too"),
        (["task.max_waiting=5"], "Give task.guard=RUN too"),
        (["task.guard=run", "task.max_running=4"], "For task.max_running, start"),
        (["task.guard=run", "quant=int8"], "served as it was measured"),
        (["task.guard=run", "task.review=build"], "start a second server"),
        (["task.guard=run", "task.host=0.0.0.0"], "needs a token"),
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused(run_guardlab, monkeypatch, given, words):
    monkeypatch.delenv("GUARDLAB_TOKEN", raising=False)
    run = run_guardlab("task=serve", "task.port=0", *given)
    assert (run.code, words in run.output) == (2, True), run.output


def test_a_folders_own_code_needs_trust(run_guardlab):
    Path("mine.py").write_text("def judge(prompt, response):\n    return 'you' in prompt\n")
    folder = run_guardlab("guard=python", "guard.fn=mine.py:judge", *FEW_ROWS).folder
    run = run_guardlab("task=serve", "task.port=0", f"task.guard={folder}")
    assert (run.code, "add task.trust=true" in run.output) == (2, True), run.output


def test_the_command_serves_32_clients_the_guards_own_verdicts(run_guardlab, capsys):
    folder = run_guardlab("guard=keywords", "guard.words=[how]", *FEW_ROWS).folder
    measure_serving.main([str(folder), "--seconds=0.2"])
    rows = re.findall(r"^\| (\d+) \| .* \| (\d+) \| (\d+) \|$", capsys.readouterr().out, re.MULTILINE)
    assert rows == [("1", "0", "0"), ("32", "0", "0")]
