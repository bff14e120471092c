import gc
import json
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from guardlab.backends import quantization
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.mask import Mask, find_sites
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import BITS, Quantization, quantizable
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.guards.classifier import ClassifierGuard
from tests.backends.test_generation import text_and_image_gemma
from tests.tiny_models import save_tiny, tiny_model, tiny_tokenizer
from tools.benchmark.quantization import held_bytes

LEVELS = ("int8", "int4", "nf4")
WATCHED = [10, 11, 12]
NOISE = 2e-4  # float32 sums in another order; quantization must move a logit by far more
SHARED = [1, *range(20, 32)]
INPUTS = [[*SHARED, 40, 41], [*SHARED, 40, 50, 51, 52], [*SHARED[:6], 60], [1, *range(100, 140)], [1, 7]]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    families = ("llama", "bert", "deberta-v2")
    return {family: Checkpoint(save_tiny(tmp_path_factory.mktemp(family), family)) for family in families}


def quantized(model, level, device="cpu"):
    Quantization(level).apply(model, SimpleNamespace(tokenizer=tiny_tokenizer(), positions=512), device)
    return model


def scorer(checkpoint, level, mask=None, **options):
    """From inputs to one row of numbers each: a classifier's logits, or log-probabilities over three decoded steps."""
    backend = TransformersBackend("cpu", quant=Quantization(level), **options)
    if "bert" in checkpoint.config.model_type:
        engine = backend.classifier(checkpoint, mask)
        return lambda inputs: torch.tensor(
            engine.classify([{"input_ids": tokens, "attention_mask": [1] * len(tokens)} for tokens in inputs])
        )
    engine = backend.completer(checkpoint, mask)
    return lambda inputs: torch.tensor(
        [
            [step[token] for step in completion.logprobs for token in WATCHED]
            for completion in engine.complete([Request(tokens, 3) for tokens in inputs], WATCHED)
        ]
    )


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("family", ["llama", "bert", "deberta-v2"])
def test_a_score_is_changed_by_the_level_and_not_by_its_company(checkpoints, family, level):
    checkpoint = checkpoints[family]
    alone = scorer(checkpoint, level, prefix_tree=False)
    expected = torch.cat([alone([tokens]) for tokens in INPUTS])
    together = scorer(checkpoint, level)
    for found in (
        together(INPUTS),
        together(INPUTS[::-1]).flip(0),
        torch.cat([together(INPUTS[:2]), together(INPUTS[2:])]),
        scorer(checkpoint, level, batch_tokens=16)(INPUTS),
    ):
        assert (found - expected).abs().max() < NOISE
    assert (scorer(checkpoint, "none")(INPUTS) - expected).abs().max() > 10 * NOISE


@pytest.mark.parametrize("device", ["cpu", "cuda"])  # the layers for either are made in main memory
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_level_is_smaller_than_the_one_above_and_frees_the_floats(device, dtype):
    bits = {}
    for level in ("none", *LEVELS):
        sizes = {"hidden_size": 1024, "intermediate_size": 1024, "head_dim": 256, "num_key_value_heads": 4}
        model = tiny_model("llama", **sizes, num_hidden_layers=1).to(dtype)
        names = quantizable(model)
        floats = [weakref.ref(model.get_submodule(name).weight.untyped_storage()) for name in names]
        gc.disable()
        try:
            layers = list(map(quantized(model, level, device).get_submodule, names))
            assert {it() is None for it in floats} == {level != "none"}
        finally:
            gc.enable()
        bits[level] = 8 * sum(map(held_bytes, layers)) / (len(layers) * 1024**2)
    assert bits["none"] > bits["int8"] > bits["int4"] >= bits["nf4"] > 4
    assert all(0 <= BITS[level] - bits[level] <= 0.5 for level in LEVELS), bits  # what the memory check counts on


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("level", LEVELS)
def test_the_file_of_floats_does_not_stay_mapped(tmp_path, level):
    checkpoint = Checkpoint(save_tiny(tmp_path / "floats", "bert"))
    score = scorer(checkpoint, level)
    assert score(INPUTS).isfinite().all()
    assert f"{tmp_path}/floats" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("level", LEVELS)
def test_the_head_is_not_quantized(level):
    model = quantized(tiny_model("bert"), level)
    plain = [name for name, it in model.named_modules() if type(it) is torch.nn.Linear]
    assert plain == ["bert.pooler.dense", "classifier"]
    tied = quantized(tiny_model("llama", tie_word_embeddings=True), level)
    assert tied.lm_head.weight is tied.get_input_embeddings().weight


def test_nf4_gives_what_transformers_loads_with_bitsandbytes(checkpoints):
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    folder, inputs = checkpoints["llama"].folder, torch.tensor(INPUTS[3:4])
    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.float32)
    theirs = AutoModelForCausalLM.from_pretrained(folder, quantization_config=config, device_map="cpu")
    theirs.train()  # keeps it off the bfloat16 kernel that some CPUs have; the model has no dropout
    ours = AutoModelForCausalLM.from_pretrained(folder)
    quantized(ours, "nf4")
    with torch.no_grad():
        assert (ours.to("cpu")(inputs).logits - theirs(inputs).logits).abs().max() < NOISE


@pytest.mark.parametrize("level", LEVELS)
def test_a_removed_head_stays_removed_when_it_fills_whole_blocks(tmp_path, level):
    checkpoint = Checkpoint(save_tiny(tmp_path / "whole", "llama", head_dim=64))
    mask = Mask({"heads.0": torch.tensor([True, False, True, True])})
    mask.save(path := tmp_path / "mask.safetensors", checkpoint)
    model = tiny_model("llama", head_dim=64)
    mask.fold(model)
    model.save_pretrained(tmp_path / "folded")
    checkpoint.tokenizer.save_pretrained(tmp_path / "folded")
    masked = scorer(checkpoint, level, path)(INPUTS)
    assert torch.equal(masked, scorer(Checkpoint(str(tmp_path / "folded")), level)(INPUTS))
    assert not torch.equal(masked, scorer(checkpoint, level)(INPUTS))

    Quantization(level).apply(model, checkpoint, "cpu")
    with torch.no_grad():
        columns = find_sites(model)[0].projection(torch.eye(256))
    assert columns[64:128].abs().max() == 0 < columns[:64].abs().max()


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr(quantization, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs bitsandbytes.*\[quant\]"):
        Quantization("nf4")
    assert [Quantization(level).level for level in ("int8", "int4", "fp8")] == ["int8", "int4", "fp8"]


def test_a_model_that_would_stay_as_it_is_is_refused():
    with pytest.raises(InputError, match="would change nothing"):
        quantized(tiny_model("gpt2", n_embd=32, n_layer=1, n_head=2), "nf4")


def test_a_vision_tower_of_odd_width_does_not_keep_a_model_from_int4():
    model = quantized(text_and_image_gemma(), "int4")
    assert type(model.get_decoder().layers[0].mlp.down_proj).__name__ == "Int4Linear"
    assert not quantizable(model)
    with pytest.raises(InputError, match="divide by 32"):
        quantized(tiny_model("llama", intermediate_size=48), "int4")


def test_experts_left_at_full_precision_get_a_warning(caplog):
    quantized(tiny_model("llama"), "nf4")
    assert "experts" not in caplog.text
    quantized(tiny_model("mixtral"), "nf4")
    assert "experts" in caplog.text


def test_fp8_is_never_passed_off_as_applied():
    with pytest.raises(InputError, match="backend=vllm"):
        quantized(tiny_model("llama"), "fp8")


@pytest.fixture
def prequantized(tmp_path):
    """Its weights file is empty, so whatever is said about it is said before they load."""
    folder = Path(save_tiny(tmp_path / "awq", "llama"))
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "awq"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").write_bytes(b"")
    return Checkpoint(str(folder))


@pytest.mark.parametrize(
    ("level", "mask", "cure"),
    [("nf4", None, "quant=none"), ("fp8", None, "quant=none"), ("none", Path("m"), "mask=null")],
)
def test_a_quantized_checkpoint_is_neither_quantized_again_nor_masked(prequantized, level, mask, cure):
    Quantization().check(prequantized, None)
    with pytest.raises(InputError, match=rf"already quantized \(awq\).*{cure}"):
        Quantization(level).check(prequantized, mask)


@pytest.mark.parametrize(("level", "cure"), [("fp8", "Add backend=vllm"), ("int8", "already quantized")])
def test_a_run_is_refused_before_weights_load(run_guardlab, prequantized, level, cure):
    run = run_guardlab("guard=smollm2", f"guard.model={prequantized.name}", f"quant={level}", "dataset.limit=2")
    assert (run.code, cure in run.output) == (2, True), run.output


@pytest.mark.parametrize("level", LEVELS)
def test_another_way_of_rounding_gets_other_cache_keys(checkpoints, monkeypatch, level):
    def key():
        guard = ClassifierGuard(checkpoints["bert"].name, TransformersBackend("cpu", quant=Quantization(level)))
        return guard.cache_key(Case(Example("row", "Hello"), "prompt"))

    before = key()
    assert key() == before
    monkeypatch.setattr(quantization, "version", {"bitsandbytes": "0.0.1"}.__getitem__)
    monkeypatch.setattr(quantization, "_REVISION", 0)
    assert key() != before
