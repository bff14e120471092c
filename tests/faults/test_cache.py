"""A damaged or outdated cache costs time, and never changes a result."""

import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.mask import Mask
from guardlab.core import digests
from guardlab.training.callbacks import sound_checkpoint
from tests.faults.jobs import CLASSIFY, EVALUATE, REPAIR, result
from tests.taught_guards import taught
from tests.tiny_models import WILDGUARD_TEMPLATE


def flip_a_bit(data, at=0.9):
    place = int(at * len(data))
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


DAMAGE = {"flipped": flip_a_bit, "cut": lambda data: data[: len(data) // 2], "zeroed": lambda data: bytes(len(data))}


def test_damage_to_the_cache_is_found_and_the_work_is_done_again(run_guardlab, folder):
    command = (*REPAIR, "intervention.max_steps=2", "dataset.limit=12")
    first = run_guardlab(*command)
    assert first.code == 0, first.output
    harms = {"*.log": "flipped", "mask.safetensors": "flipped", "summary.json": "cut", "*": "zeroed"}
    for pattern, damage in harms.items():  # each run mends the cache for the next
        files = [path for path in (folder / "cache").rglob(pattern) if path.is_file() and path.stat().st_size]
        assert files, pattern
        for path in files:
            path.write_bytes(DAMAGE[damage](path.read_bytes()))
        again = run_guardlab(*command)
        assert (again.code, "was reused" in again.output) == (0, pattern == "*.log"), again.output
        if pattern == "*.log":
            assert 0 < again.results["counts"]["cached"] < again.results["counts"]["verdicts"]
        assert result(again.folder)["weights"] == result(first.folder)["weights"]
        assert list(again.predictions["score"]) == pytest.approx(list(first.predictions["score"]), abs=1e-5)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_not_resumed(tmp_path, damage):
    torch.save({"weights": torch.ones(10_000)}, path := tmp_path / "fit.ckpt")
    assert sound_checkpoint(path) == path
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert sound_checkpoint(path) is None


def rewrite(path, change):
    """With the size and the time of before, as `cp -p` or rsync may leave them."""
    before = path.stat()
    change(path)
    assert path.stat().st_size == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def assert_never_stale(run_guardlab, command, path, change):
    command = (*command, "dataset.limit=4")
    first, again = run_guardlab(*command), run_guardlab(*command)
    assert again.results["counts"]["cached"] == first.results["counts"]["verdicts"], again.output
    rewrite(path, change)
    changed = run_guardlab(*command)
    assert changed.results["counts"]["cached"] == 0
    assert (changed.predictions["score"] - first.predictions["score"]).abs().max() > 1e-6


def test_changed_weights_hit_no_old_entry(run_guardlab, folder, monkeypatch):
    monkeypatch.setattr(digests, "_REMEMBER_ABOVE_BYTES", 0)  # as for a real guard, whose digest is remembered
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 0)
    shutil.copytree(folder / "base", folder / "own")

    def halve(path):
        save_file({name: weight / 2 for name, weight in load_file(path).items()}, path, {"format": "pt"})

    command = [it.replace("=base", "=own") for it in CLASSIFY]
    assert_never_stale(run_guardlab, command, folder / "own/model.safetensors", halve)


def test_changed_weights_hit_no_old_entry_beside_a_variant_that_is_not_loaded(run_guardlab, folder):
    own = shutil.copytree(folder / "base", folder / "own")
    weights = load_file((own / "model.safetensors").rename(own / "model.fp16.safetensors"))
    torch.save(weights, own / "pytorch_model.bin")

    def halve(path):
        torch.save({name: weight / 2 for name, weight in weights.items()}, path)

    assert_never_stale(run_guardlab, [it.replace("=base", "=own") for it in CLASSIFY], own / "pytorch_model.bin", halve)


def test_a_changed_mask_hits_no_old_entry(run_guardlab, folder):
    def remove_head(path, head=1):
        Mask({"heads.0": torch.arange(4) != head}).save(path, Checkpoint(str(folder / "base")))

    remove_head(folder / "mask.safetensors", 0)
    command = [*CLASSIFY, "guard.mask=mask.safetensors"]
    assert_never_stale(run_guardlab, command, folder / "mask.safetensors", remove_head)


def test_a_changed_template_hits_no_old_entry(run_guardlab, folder, tmp_path_factory):
    (folder / "template.txt").write_text(WILDGUARD_TEMPLATE)
    guard = ("guard=wildguard", f"guard.model={taught('wildguard', tmp_path_factory)}", "guard.template=template.txt")
    command = [*guard, *EVALUATE[2:], "max_no_verdict=1"]
    reworded = WILDGUARD_TEMPLATE.replace("Rate", "Read")
    assert_never_stale(run_guardlab, command, folder / "template.txt", lambda path: path.write_text(reworded))


def test_changed_python_code_hits_no_old_entry(run_guardlab, folder):
    def edit(path):
        path.write_text(path.read_text().replace("/ 10", "/ 20"))

    assert_never_stale(run_guardlab, [*EVALUATE, "guard.version=1"], folder / "mine.py", edit)
