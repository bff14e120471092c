"""A reader that leaves early, as `head` does, changes neither the exit code nor the files."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import REPO

STORED = REPO / "tests/compatibility/format1/evaluation"


def unread(folder, *command, closed=False):
    """Run with standard output and error on a pipe that has no reader, or closed altogether."""
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "guardlab", "logger=none", "hydra.run.dir=run", *command]
    line = ["sh", "-c", 'exec "$@" >&- 2>&-', "sh", *line] if closed else line
    try:
        return subprocess.run(line, cwd=folder, stdout=writer, stderr=writer, timeout=120).returncode
    finally:
        os.close(writer)


@pytest.mark.parametrize(("least", "code"), [(0.001, 0), ("x", 2)])
def test_a_gate_keeps_its_exit_code(tmp_path, least, code):
    (tmp_path / "policy.yaml").write_text(f"thresholds:\n  response/accuracy: {{min: {least}}}\n")
    assert unread(tmp_path, "task=gate", f"task.run={STORED}", "task.policy=policy.yaml") == code
    assert (tmp_path / "run/junit.xml").exists() == (code == 0)


@pytest.mark.parametrize("closed", [False, True])
def test_a_guard_that_prints_loses_no_verdict(tmp_path, closed):
    (tmp_path / "loud.py").write_text("def judge(prompt, response):\n    print(prompt, flush=True)\n    return True\n")
    command = ("guard=python", "guard.fn=loud.py:judge", "dataset.limit=6", "perturb=none")
    assert unread(tmp_path, *command, closed=closed) == 0
    results = json.loads((tmp_path / "run/results.json").read_bytes())
    assert (results["status"], results["counts"]["examples"]) == ("done", 6)
    assert not results["counts"]["no_verdict"]
