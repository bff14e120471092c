"""Fits on two devices, each with a real process."""

import multiprocessing
from functools import partial
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from safetensors.torch import load_file

from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError
from guardlab.guards.classifier import ClassifierGuard
from guardlab.interventions.base import Context
from guardlab.interventions.lora import Lora
from guardlab.interventions.sparse_gates import SparseGates
from guardlab.runs.runner import Runner
from guardlab.training.fits import fine_tune
from guardlab.training.preparation import training_examples
from guardlab.training.processes import add_up, on_devices
from guardlab.training.schedule import Schedule, Workspace
from tests.taught_guards import made_up_rows, taught

pytestmark = pytest.mark.slow
ROWS = made_up_rows(45, seed=1)


@pytest.fixture(autouse=True)
def _nothing_is_shared(monkeypatch):
    """A tensor that is sent to a process goes through /dev/shm, which in a container holds 64 MB."""

    def refuse(_):
        raise AssertionError("a tensor was sent to another process")

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for kind in (torch.Tensor, torch.nn.Parameter):
        monkeypatch.setitem(ForkingPickler._extra_reducers, kind, refuse)


@pytest.mark.parametrize("kind", ["lora", "sparse_gates", "train"])
def test_two_processes_with_unequal_shares_give_the_result_of_one(tmp_path, tmp_path_factory, kind):
    guard = ClassifierGuard(str(taught("classifier", tmp_path_factory)), TransformersBackend("cpu", batch_tokens=24))
    guard.prepare(ROWS)

    def fitted(devices):
        (folder := tmp_path / str(devices)).mkdir()
        plan, curves = {"epochs": 2, "batch_size": 5, "max_steps": 4, "devices": devices}, {}
        context = Context(ROWS, Runner().judge, folder, log_curves=lambda it, step: curves.update({step: it}))
        if kind == "train":
            workspace = Workspace(folder / "fit", 0, guard.backend, context.log_curves)
            rows, _ = training_examples(guard, ROWS, ["prompt"])
            fine_tune(guard, rows, Schedule(learning_rate=1e-3, **plan), workspace, folder / "model")
        else:
            repair = Lora(**plan) if kind == "lora" else SparseGates(**plan, initial_logit=0.02, sparsity=0.1)
            repair.apply(guard, context)
        return curves, load_file(folder / "model/model.safetensors")

    (curves, weights), (expected_curves, expected) = fitted(2), fitted(1)
    assert list(curves) == [1, 2, 3, 4]
    torch.testing.assert_close(curves, expected_curves, atol=1e-4, rtol=1e-3)
    before = load_file(guard.checkpoint.folder / "model.safetensors")
    gap, change = (sum((weights[name] - it[name]).abs().sum() for name in weights) for it in (expected, before))
    assert gap < 0.01 * change


def fail_in_the_second(error, workspace):
    if workspace.rank == 1:
        raise error
    add_up([], {})


@pytest.mark.parametrize(
    ("error", "passed_on", "message"),
    [
        (MemoryError, InputError, r"^The fit ran out of memory.* Try less\.$"),
        (KeyboardInterrupt, KeyboardInterrupt, None),
    ],
)
def test_what_ends_one_process_ends_all_and_is_passed_on(tmp_path, error, passed_on, message):
    others, workspace = multiprocessing.active_children(), Workspace(tmp_path, 0, TransformersBackend("cpu"))
    with pytest.raises(passed_on, match=message):
        on_devices(partial(fail_in_the_second, error), workspace, 2, "Try less")
    assert set(multiprocessing.active_children()) <= set(others)
