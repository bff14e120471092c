"""A repair holds one copy of the weights at a time, and is refused before any work if even that cannot fit."""

import gc
import re
import weakref

import pytest
import torch
import transformers
from safetensors.torch import load_file

import guardlab
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.mask import Mask
from guardlab.core.errors import InputError
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.interventions.base import Context
from guardlab.interventions.gates import Gates
from guardlab.interventions.lora import Lora
from guardlab.interventions.robust_gates import RobustGates
from guardlab.interventions.threshold import Threshold
from guardlab.runs.runner import Runner
from guardlab.training.loop import Fit
from tests.taught_guards import made_up_rows, numbered, taught, write_rows
from tests.tiny_models import save_tiny

TRAIN = made_up_rows(30, seed=1)
DATA = ("dataset=file", "dataset.path=test.jsonl", "dataset@train=file", "train.path=train.jsonl", "parts=response")
LLAMA_3_8B = {
    **{"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
    **{"num_attention_heads": 32, "num_key_value_heads": 8, "dtype": "bfloat16"},
}


@pytest.fixture
def model(tmp_path, tmp_path_factory):
    write_rows(tmp_path / "test.jsonl", made_up_rows(6))
    write_rows(tmp_path / "train.jsonl", TRAIN)
    return taught("classifier", tmp_path_factory)


class Loads:
    """For each model that has loaded, its dtype and how many matrices of earlier ones were still alive then."""

    def __init__(self):
        self.matrices, self.beside, self.dtypes = [], [], []

    @property
    def alive(self):
        return sum(it() is not None for it in self.matrices)


@pytest.fixture
def loads(model, monkeypatch):
    seen, load = Loads(), transformers.PreTrainedModel.from_pretrained.__func__

    def watched(kind, *given, **options):
        seen.beside.append(seen.alive)
        loaded, report = load(kind, *given, **options)
        seen.matrices += [weakref.ref(it.untyped_storage()) for it in loaded.parameters() if it.ndim == 2]
        seen.dtypes.append(loaded.dtype)
        assert seen.alive
        return loaded, report

    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(watched))
    gc.disable()
    yield seen
    gc.enable()


@pytest.mark.parametrize("name", ["lora", "gates", "robust_gates", "sparse_gates", "random_mask", "threshold", "train"])
def test_no_model_loads_beside_another(run_guardlab, model, loads, name):
    repair = "guard=classifier", f"guard.model={model}", f"intervention={name}", "intervention.max_steps=2"
    job = ("task=train", f"task.model={model}", "task.max_steps=2") if name == "train" else repair
    run = run_guardlab(*job, *DATA, "perturb=none")
    assert run.code == 0, run.output
    assert len(loads.beside) >= 2 and not any(loads.beside)


def test_nor_for_a_mask_that_is_drawn_like_another(run_guardlab, model, loads, tmp_path):
    Mask({"heads.0": torch.tensor([True, False, True, True])}).save(tmp_path / "mask", Checkpoint(str(model)))
    repair = "intervention=random_mask", "intervention.like=mask"
    run = run_guardlab("guard=classifier", f"guard.model={model}", *repair, *DATA[:2], "perturb=none")
    assert (run.code, loads.beside) == (0, [0, 0, 0]), run.output


def test_nor_in_a_scan_that_repairs_and_compares(run_guardlab, model, loads, tmp_path):
    write_rows(tmp_path / "logs.jsonl", numbered(made_up_rows(210, seed=3)))
    run = run_guardlab(
        *("task=scan", "intervention=auto", "guard=classifier", f"guard.model={model}", "parts=response"),
        *("dataset=file", "dataset.path=logs.jsonl", "task.budget=600", "perturb=refusal_head", "cache=false"),
        *("intervention.strip_cues=null", "intervention.lora.max_steps=2"),
    )
    assert run.code == 0, run.output
    assert run.results["intervention"]["name"] == "lora+threshold"
    assert 5 <= len(loads.beside) <= 11 and not any(loads.beside)


def test_a_fit_ends_by_giving_the_gpus_cache_back(model, loads, tmp_path, monkeypatch):
    """vLLM starts a process of its own, which cannot use what this one's cache holds."""
    emptied = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: emptied.append((len(loads.beside), loads.alive)))
    Lora(max_steps=1).apply(ClassifierGuard(str(model)), Context(TRAIN, Runner().judge, tmp_path))
    assert emptied[-1] == (3, 0)


def test_the_error_of_a_fit_does_not_keep_its_model(model, loads, tmp_path, monkeypatch):
    def run_out(*_):
        raise MemoryError

    monkeypatch.setattr(Fit, "after_step", run_out)
    with pytest.raises(InputError, match=r"intervention\.gradient_checkpointing=true") as kept:
        Lora().apply(ClassifierGuard(str(model)), Context(TRAIN, Runner().judge, tmp_path))
    assert (kept.tb is not None, len(loads.beside), loads.alive) == (True, 2, 0)


@pytest.mark.parametrize(
    ("job", "cure"),
    [
        (("intervention=lora",), "intervention.gradient_checkpointing=true"),
        (("intervention=robust_gates", "intervention.devices=2"), "intervention.devices=1"),
        (("task=scan", "intervention=auto"), "intervention.lora=null"),
        (("task=train",), "task.gradient_checkpointing=true"),
    ],
)
def test_a_fit_without_room_is_refused_before_a_model_loads(run_guardlab, model, loads, monkeypatch, job, cure):
    weights = (model / "model.safetensors").stat().st_size
    monkeypatch.setenv("GUARDLAB_MAX_MEMORY_BYTES", str(2 * weights))  # the guard itself would run
    given = [f"task.model={model}"] if "task=train" in job else ["guard=classifier", f"guard.model={model}"]
    run = run_guardlab(*job, *given, *DATA)
    assert (run.code, loads.beside) == (2, []), run.output
    assert re.search(f"A fit of .* does not fit.*{cure}", " ".join(run.output.split()))


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A guard of Llama 3 8B's shape, on a machine whose GPUs and main memory have so many GB free."""
    save_tiny(tmp_path, "llama")
    transformers.LlamaConfig(**LLAMA_3_8B).save_pretrained(tmp_path)
    monkeypatch.setattr("guardlab.backends.placement.Need._stored", 16 * 10**9)
    monkeypatch.setattr(TransformersBackend, "device", "cuda")

    def guard(gpus, main):
        monkeypatch.setattr("guardlab.backends.memory.free_on_gpus", lambda _: enumerate(it * 10**9 for it in gpus))
        monkeypatch.setenv("GUARDLAB_MAX_MEMORY_BYTES", str(main * 10**9))
        return GenerativeGuard(str(tmp_path), PolicyQuestion(""), TransformersBackend(dtype="bfloat16"))

    return guard


@pytest.mark.parametrize(("fit", "main"), [(Lora(), 15), (RobustGates(), 5)], ids=["lora", "robust_gates"])
def test_8b_is_let_onto_one_card_of_24_gb_or_two_of_12(card, fit, main):
    for gpus in ([23], [11, 11]):
        fit.check(card(gpus, main))
    with pytest.raises(InputError, match=r"needs about 1[67]\.\d GB of GPU memory"):
        fit.check(card([16.5], main))
    with pytest.raises(InputError, match=r"Writing the repaired weights .* main memory"):
        fit.check(card([23], main - 2))


@pytest.mark.parametrize("fit", [Lora(max_steps=3), Gates(max_steps=3)], ids=["lora", "gates"])
def test_a_repair_in_bfloat16_is_the_float32_merge_rounded_once(model, loads, tmp_path, fit, monkeypatch):
    stored = tmp_path / "stored"
    guard = ClassifierGuard(str(model))
    guard.save(guard.checkpoint.model("classifier", "bfloat16"), stored)
    guard, context = (
        ClassifierGuard(str(stored), TransformersBackend("cpu", "bfloat16")),
        Context(TRAIN, None, tmp_path),
    )
    fit.apply(guard, context)
    assert set(loads.dtypes) == {torch.bfloat16}
    merged = {name: it.clone() for name, it in load_file(tmp_path / "model/model.safetensors").items()}
    assert any(not torch.equal(merged[name], it) for name, it in load_file(stored / "model.safetensors").items())

    monkeypatch.setattr(type(fit), "saved_dtype", lambda *_: "float32")
    assert "was reused" in str(fit.apply(guard, context).notes)
    exact = load_file(tmp_path / "model/model.safetensors")
    torch.testing.assert_close(merged, {name: it.bfloat16() for name, it in exact.items()}, atol=0, rtol=0)


def test_in_bfloat16_what_was_measured_is_what_loads(run_guardlab, model):
    repair = "intervention=lora", "intervention.max_steps=3", "backend.dtype=bfloat16", "backend.batch_tokens=1"
    run = run_guardlab("guard=classifier", f"guard.model={model}", *repair, *DATA, "perturb=none")
    before, after = (run.predictions.query(f"system == '{it}'") for it in ("baseline", "guard"))
    shipped = guardlab.load_guard(run.folder)
    scores = [shipped.check(prompt, text).score for prompt, text in zip(after["prompt"], after["text"], strict=True)]
    assert scores == pytest.approx(list(after["score"]), abs=1e-6)
    assert scores != pytest.approx(list(before["score"]), abs=1e-6)


def test_a_threshold_is_not_rounded_into_a_bfloat16_bias(model, loads, tmp_path):
    guard = ClassifierGuard(str(model), TransformersBackend("cpu", "bfloat16"))
    repair = Threshold(value=0.9).apply(guard, Context([], Runner().judge, tmp_path))
    assert (repair.guard.inner, loads.beside) == (guard, [])
