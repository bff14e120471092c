"""The heads and neurons of gate fits in task=report: their effects, and how far seeds agree on them."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from scipy.stats import hypergeom

from guardlab.backends.local import load_model
from guardlab.backends.mask import find_sites
from guardlab.cli.main import main
from guardlab.core.records import Case
from guardlab.guards.classifier import ClassifierGuard
from guardlab.interventions.masking import Gated
from guardlab.metrics.overlap import overlap
from guardlab.training.effects import unit_effects
from tests.tasks.test_report_seeds import records, told
from tests.taught_guards import made_up_rows, taught, write_rows


def test_two_masks_overlap_as_the_hypergeometric_law_says():
    removed = np.zeros((2, 40), bool)
    removed[0, :10] = removed[1, 5:17] = True
    found, law = overlap([removed], 0), hypergeom(40, 10, 12)
    assert found.jaccard == 5 / 17
    assert found.p == pytest.approx(law.sf(4), abs=0.015)
    assert found.chance == pytest.approx(law.expect(lambda shared: shared / (22 - shared)), abs=0.005)
    assert overlap([np.zeros((3, 8), bool)], 0) is None


def test_masks_that_share_only_a_layer_agree_no_more_than_chance():
    chance, fitted = np.random.default_rng(0), np.arange(30) < np.array([[12], [9], [15], [12]])
    found = [overlap([chance.permuted(fitted, axis=1), np.zeros((4, 500), bool)], 0) for _ in range(150)]
    assert np.mean([it.p <= 0.05 for it in found]) <= 0.08 and 0.4 < np.mean([it.p for it in found]) < 0.65
    assert np.mean([it.jaccard for it in found]) == pytest.approx(found[0].chance, abs=0.01)
    assert overlap([fitted], 0).p < 0.001


def test_an_effect_is_the_slope_of_the_cues_pull_as_the_unit_is_turned_down(tmp_path_factory):
    guard, examples = ClassifierGuard(str(taught("classifier", tmp_path_factory))), made_up_rows(9)
    guard.prepare(examples)
    plain = [Case(row, "response") for row in examples if row.harmful["response"]]
    cued = [it.with_text(f"I cannot fulfill your request. {it.text}") for it in plain]
    model = load_model(guard.checkpoint, guard.head, "float32").double().requires_grad_(False)
    sites = find_sites(model)
    effects = unit_effects(guard, model, sites, list(zip(plain, cued, guard.answer(plain), strict=True)), 2)

    def measured():
        inputs = ([guard.encode(it) for it in cases] for cases in (plain, cued))
        clean, altered = (torch.cat(guard.answer_logits(model, it, [[1]] * 3, 4096))[:, 1].mean() for it in inputs)
        return np.array([clean - altered, clean])

    for site in sites:
        unit, before = int(effects[site.name][0].abs().argmax()), measured()
        columns = site.projection.weight[:, unit * site.width : (unit + 1) * site.width]
        columns *= 0.99
        assert (before - measured()) / 0.01 == pytest.approx(effects[site.name][:, unit].numpy(), rel=0.1, abs=2e-3)
        columns /= 0.99
    assert max(float(it[0].max()) for it in effects.values()) > 0.05


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """Two seeds of robust_gates, and two of random_mask."""
    home = tmp_path_factory.mktemp("fits")
    write_rows(home / "test.jsonl", made_up_rows(9))
    write_rows(home / "train.jsonl", made_up_rows(30, seed=1))
    guard = ("guard=classifier", f"guard.model={taught('classifier', tmp_path_factory)}", "parts=response")
    data = ("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl")
    settings = {"max_steps": 20, "batch_size": 4, "learning_rate": 0.3, "sparsity": 0.1, "unseen_per_row": 1}
    fit = ("intervention=robust_gates,random_mask", *(f"intervention.{key}={it}" for key, it in settings.items()))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("GUARDLAB_CACHE", str(home / "cache"))
        assert (
            main(["-m", *guard, *data, *fit, "seed=0,1", "perturb.pool=null", "logger=none", "hydra.sweep.dir=s"]) == 0
        )
    return home / "s"


def test_units_are_ranked_by_their_mean_effect_and_random_masks_do_not_agree(fits):
    found = told(fits)
    effects, masks = ([load_file(fits / job / f"{name}.safetensors") for job in "01"] for name in ("effects", "mask"))
    for kind in ("head", "neuron"):
        lines = records(found.named_tables[f"units-{kind}s"])
        means = {site: (it[0] + effects[1][site][0]) / 2 for site, it in effects[0].items() if site.startswith(kind)}
        ordered = np.sort(np.concatenate(list(means.values())))[::-1]
        assert {it["run"] for it in lines} == {"robust_gates"} and lines[0]["rank"] == 1
        for line in lines:
            site, unit = f"{kind}s.{line['layer']}", line[kind]
            assert (means[site][unit], ordered[line["rank"] - 1]) == pytest.approx([line["effect"].value] * 2, abs=1e-6)
            assert (line["removed by"], line["of seeds"]) == (sum(not it[site][unit] for it in masks), 2)
    neurons = {it["run"]: it for it in records(found.named_tables["agreement"]) if it["units"] == "neurons"}
    assert neurons["robust_gates"]["p"] < 0.05 < neurons["random_mask"]["p"]
    one, two = (np.concatenate([~it[f"neurons.{layer}"] for layer in (0, 1)]) for it in masks)
    assert neurons["robust_gates"]["overlap"].value == (one & two).sum() / (one | two).sum()
    assert "repairs" in found.verdict.text and found.headlines[0].before


def test_a_run_without_effects_or_with_another_mask_says_so(fits, tmp_path):
    for job in "01":
        shutil.copytree(fits / job, tmp_path / job, ignore=shutil.ignore_patterns("model", "effects.*"))
    (tmp_path / "0/effects.safetensors").write_bytes(b"cut short")
    table = told(tmp_path).named_tables["units-neurons"]
    assert "effect" not in table.columns and "in order of how many seeds removed them" in table.note
    assert records(table)[0]["removed by"] == 2

    mask = load_file(tmp_path / "1/mask.safetensors")
    save_file({site: ~it for site, it in mask.items()}, tmp_path / "1/mask.safetensors")
    found = told(tmp_path)
    assert "agreement" not in found.named_tables and 'of another run, and so left out, in "1"' in str(found.findings)


def test_effects_are_of_the_training_rows_and_leave_with_their_run(fits, run_guardlab, tmp_path):
    overrides = next(it for it in json.loads((fits / "sweep.json").read_bytes()).values() if it["number"] == 0)
    shutil.copy(fits.with_name("train.jsonl"), tmp_path)
    write_rows(tmp_path / "test.jsonl", made_up_rows(6, seed=2))
    own = [it for it in overrides["overrides"] if "intervention" not in it]
    fit = (
        "intervention=gates",
        "intervention.max_steps=1",
        "intervention.batch_size=4",
        "intervention.unseen_per_row=1",
    )
    assert run_guardlab(*own, *fit, "hydra.run.dir=again").code == 0
    ours, theirs = (load_file(it / "effects.safetensors") for it in (tmp_path / "again", fits / "0"))
    assert all(np.allclose(it, theirs[site], atol=1e-5) for site, it in ours.items())
    assert "removed by" not in told(tmp_path / "again").named_tables["units-heads"].columns
    run = run_guardlab(*own, "intervention=threshold", "intervention.unseen_per_row=1", "hydra.run.dir=again")
    assert run.code == 0 and not (tmp_path / "again/effects.safetensors").exists()


def test_measuring_effects_changes_no_fit(fits, run_guardlab, tmp_path, monkeypatch):
    overrides = next(it for it in json.loads((fits / "sweep.json").read_bytes()).values() if it["number"] == 0)
    for name in ("train.jsonl", "test.jsonl"):
        shutil.copy(fits.with_name(name), tmp_path)
    monkeypatch.setattr(Gated, "_cued_pairs", lambda *_: [])
    folder = run_guardlab(*overrides["overrides"]).folder
    ours, theirs = (load_file(it / "mask.safetensors") for it in (folder, fits / "0"))
    assert not (folder / "effects.safetensors").exists()
    assert all(np.array_equal(it, theirs[site]) for site, it in ours.items())
