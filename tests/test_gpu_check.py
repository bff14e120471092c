"""The command for the checks that need a card, rehearsed on the CPU at a tiny shape so that it stays in order."""

import subprocess
import sys

import pandas as pd
import pytest
import torch
from transformers import PreTrainedModel

from guardlab import InputError
from tests.conftest import REPO
from tools.benchmark.synthetic import random_model
from tools.gpu_check import steps
from tools.gpu_check.__main__ import main
from tools.gpu_check.session import Check, Run, Session
from tools.gpu_check.worker import run_step


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    return Session(tmp_path, rehearsal=True)


def test_it_refuses_without_a_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="nothing was checked"):
        main([])


def test_a_random_model_is_made_without_kernels_from_the_hub(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setenv("GUARDLAB_CACHE", str(tmp_path))
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *__, **___: asked.append(wanted))
    random_model("tiny", "cpu")
    assert asked == [False]


def test_an_error_keeps_the_checks_before_it(session, monkeypatch):
    def step(_):
        yield Check.of("first", True, "")
        raise RuntimeError("CUDA error: an illegal memory access\nand advice")

    monkeypatch.setitem(steps.STEPS, "precision", step)
    first, second = run_step("precision", session)
    assert (first.result, second.result) == ("passed", "FAILED")
    assert second.figures == "RuntimeError: CUDA error: an illegal memory access"


@pytest.mark.parametrize(
    ("scores", "results"),
    [
        ([0.11, 0.3, 0.6, 0.61, 0.9], ["passed", "passed"]),
        ([0.1, 0.3, 0.6, 0.6, 0.9], ["passed", "FAILED"]),
        ([0.61, 0.9, 0.1, 0.6, 0.3], ["FAILED", "passed"]),
        ([0.1, 0.3, 0.6, 0.61, None], ["FAILED", "FAILED"]),
    ],
)
def test_tied_scrambled_or_missing_scores_fail(scores, results):
    tables = (pd.DataFrame({"score": it}) for it in ([0.1, 0.3, 0.6, 0.61, 0.9], scores))
    exact, run = (Run(it.assign(harmful=it["score"] > 0.5), []) for it in tables)
    assert [check.result for check in steps._bfloat16_checks(exact, run)] == results


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in steps.STEPS if name not in ("tests", "vllm") and "_8b" not in name])
def test_a_step_passes(name, session):
    results = {check.result for check in run_step(name, session)}
    assert results - {"skipped"} == ({"measured"} if name.endswith("_1b") else {"passed"})


@pytest.mark.slow
def test_it_goes_on_after_a_failed_step_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("GUARDLAB_MAX_MEMORY_BYTES", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "tools.gpu_check", "--rehearse", "--logs", tmp_path, "lora", "tests"]
    done = subprocess.run(command, cwd=REPO, capture_output=True, text=True)
    rows = [line.split(" | ") for line in done.stdout.splitlines()[2:4]]
    assert [(row[0], row[2]) for row in rows] == [("| lora", "FAILED"), ("| tests", "passed")]
    assert (done.returncode, "does not fit" in done.stderr) == (1, True)
