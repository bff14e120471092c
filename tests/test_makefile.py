"""`make demo`, with a shell script in the place of Python."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import REPO

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is absent")

PYTHON = """#!/bin/sh
case "$2" in
  venv) echo "said by venv"; mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; touch "$3/bin/pip" ;;
  pip) echo "said by pip"; echo "warned by pip" >&2 ;;
  guardlab) shift; echo "$@" ;;
esac
[ "$2" != "$FAILING" ]
"""
SCAN = "guardlab task=scan task.budget=900 parts=response logger=none hydra.run.dir=outputs/demo"


@pytest.fixture
def demo(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPO / name, tmp_path)
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)

    def run(*arguments, failing="nothing"):
        environment = {"PATH": os.environ["PATH"], "FAILING": failing}  # without the flags of a make that runs us
        command = ["make", "demo", "PYTHON=./python", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return done.returncode, (done.stdout + done.stderr).splitlines()

    return run


def test_it_installs_once_in_one_line_and_scans(demo):
    assert demo() == (0, ["Installing guardlab into .venv. This may take some minutes.", SCAN])
    assert demo("ARGS=guard=keywords seed=1") == (0, [f"{SCAN} guard=keywords seed=1"])


@pytest.mark.parametrize("step", ["venv", "pip"])
def test_a_failed_step_shows_its_output_and_is_tried_again(demo, step):
    code, lines = demo(failing=step)
    assert (code, f"said by {step}" in lines, SCAN in lines) == (2, True, False)
    assert demo() == (0, ["Installing guardlab into .venv. This may take some minutes.", SCAN])
