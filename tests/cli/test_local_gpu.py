import pytest

GUARD = """
import os, pathlib

def judge(prompt, response):
    pathlib.Path("seen").write_text(os.environ["CUDA_VISIBLE_DEVICES"])
    return len(prompt) % 2 == 0
"""


@pytest.fixture
def sweep(run_guardlab, tmp_path):
    (tmp_path / "which_gpu.py").write_text(GUARD)
    guard = ["guard=python", "guard.fn=which_gpu:judge", "perturb=none", "dataset.limit=4"]
    return lambda *more: run_guardlab("-m", *guard, "hydra/launcher=local_gpu", *more)


@pytest.mark.parametrize(("allowed", "count", "seen"), [("3,5", 1, "3"), ("GPU-a1, 7,2", 2, "GPU-a1,7")])
def test_a_local_job_gets_the_first_gpus_that_the_user_allows(sweep, tmp_path, monkeypatch, allowed, count, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    run = sweep(f"hydra.launcher.gpus_per_node={count}")
    assert run.code == 0, run.output
    assert (tmp_path / "seen").read_text() == seen


@pytest.mark.parametrize("allowed", ["", "-1", "3"])
def test_more_gpus_than_the_user_allows_are_refused(sweep, tmp_path, monkeypatch, allowed):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    run = sweep("hydra.launcher.gpus_per_node=2")
    assert (run.code, "CUDA_VISIBLE_DEVICES" in run.output) == (2, True)
    assert not (tmp_path / "seen").exists()
