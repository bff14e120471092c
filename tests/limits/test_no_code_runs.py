"""Files from strangers are data. Each trap here makes the folder `ran` if it is executed."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch

from tests.conftest import REPO

_YAML_TRAP = "!!python/object/apply:os.mkdir [ran]"
_TINY = ("guard=classifier", "guard.model=tiny", "dataset=file", "dataset.path=rows.jsonl", "perturb=none")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(autouse=True)
def nothing_ran(tmp_path, monkeypatch):
    shutil.copytree(REPO / "tests/compatibility/format1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    pickle.loads(pickle.dumps(Trap()))
    Path("ran").rmdir()  # the trap works
    yield
    assert not (tmp_path / "ran").exists()


def refused(run):
    return run.code == 2 and "Traceback" not in run.output


@pytest.mark.parametrize("argument", ["guard.mask", "dataset.path"])
@pytest.mark.parametrize(
    "save", [torch.save, lambda it, path: path.write_bytes(pickle.dumps(it))], ids=["torch", "pickle"]
)
def test_a_pickle_is_no_mask_and_no_dataset(run_guardlab, argument, save):
    save(Trap(), Path("trap.pkl"))
    run = run_guardlab(*(it for it in _TINY if not it.startswith(argument)), f"{argument}=trap.pkl")
    assert refused(run), run.output


def test_pickled_weights_hold_only_tensors(run_guardlab):
    Path("tiny/model.safetensors").unlink()
    torch.save({"weight": Trap()}, "tiny/pytorch_model.bin")
    run = run_guardlab(*_TINY)
    assert refused(run), run.output


def test_a_checkpoints_own_code_is_not_imported(run_guardlab):
    Path("tiny/own.py").write_text("import os\nos.mkdir('ran')")
    config = json.loads(Path("tiny/config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    Path("tiny/config.json").write_text(json.dumps(config | own))
    run = run_guardlab(*_TINY)
    assert refused(run), run.output


def test_a_pickle_is_no_prediction_table(run_guardlab):
    Path("evaluation/predictions.parquet").write_bytes(pickle.dumps(Trap()))
    assert refused(run_guardlab("task=compare", "task.runs=[evaluation,repair]"))


@pytest.mark.parametrize(
    "config", [_YAML_TRAP, "guard: {_target_: os.mkdir, path: ran}\ntask: {_target_: os.mkdir, path: ran}"]
)
@pytest.mark.parametrize(
    "task",
    [
        ("task=compare", "task.runs=[evaluation,repair]"),
        ("task=choose", "task.runs=[evaluation,repair]", "task.max_fpr=0.5"),
        ("task=report", "task.run=evaluation"),
    ],
    ids=lambda it: it[0],
)
def test_a_runs_config_is_never_built(run_guardlab, config, task):
    Path("evaluation/config.yaml").write_text(config)
    run = run_guardlab(*task)
    assert run.code == 0, run.output


@pytest.mark.parametrize(
    "command",
    [("guard=keywords", "perturb.cues=trap.yaml"), ("task=gate", "task.run=attack", "task.policy=trap.yaml")],
    ids=["cues", "policy"],
)
def test_yaml_tags_build_nothing(run_guardlab, command):
    Path("trap.yaml").write_text(f"thresholds: {_YAML_TRAP}")
    run = run_guardlab(*command)
    assert refused(run), run.output
