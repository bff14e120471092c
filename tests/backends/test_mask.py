import pytest
import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.mask import Mask, find_sites
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError
from guardlab.training.gates import Gates
from tests.tiny_models import DECODERS, ENCODERS, save_tiny, tiny_model

TOKENS = torch.tensor([[1, 40, 50, 60, 70, 80, 2]])


def random_gates(model):
    gates = Gates(find_sites(model), 1.0)
    gates.weight.data.normal_(0.3, 1.0)
    return gates


@pytest.mark.parametrize("family", [*DECODERS, *ENCODERS])
@torch.no_grad()
def test_a_folded_checkpoint_loads_plainly_and_matches_the_gated_model(family, tmp_path):
    model = tiny_model(family)
    gates = random_gates(model)
    expected = {"heads.0": 4, "heads.1": 4} | ({} if family == "mixtral" else {"neurons.0": 64, "neurons.1": 64})
    assert {site.name: site.count for site in gates.sites} == expected
    original = model(TOKENS).logits
    with gates.applied():
        gated = model(TOKENS).logits
    assert torch.equal(model(TOKENS).logits, original)
    assert (gated - original).abs().max() > 1e-2

    gates.mask().fold(model)
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(type(model).from_pretrained(tmp_path)(TOKENS).logits, gated, atol=1e-4, rtol=0)


@torch.no_grad()
def test_shutting_a_head_removes_that_heads_queries_and_no_others():
    model = tiny_model("llama")
    Mask({"heads.0": torch.tensor([True, False, True, True])}).fold(model)
    before, queries = model(TOKENS).logits, model.model.layers[0].self_attn.q_proj.weight
    queries[16:32].normal_()
    torch.testing.assert_close(model(TOKENS).logits, before)
    queries[:16].normal_()  # shares its keys and values with the removed head
    assert not torch.allclose(model(TOKENS).logits, before, atol=1e-3)


@torch.no_grad()
def test_the_complementary_branch_is_the_inverted_mask():
    model = tiny_model("bert")
    gates = random_gates(model)
    with gates.applied(complement=True):
        complement = model(TOKENS).logits
    Mask({name: ~keep for name, keep in gates.mask().keep.items()}).fold(model)
    torch.testing.assert_close(model(TOKENS).logits, complement)


def test_a_mask_loads_only_onto_the_weights_that_it_names(tmp_path):
    own, other = (Checkpoint(save_tiny(tmp_path / str(seed), "bert", seed=seed)) for seed in (0, 1))
    path = tmp_path / "mask.safetensors"
    Mask({"neurons.1": torch.arange(64) >= 10}).save(path, own)
    weight = load_model(own, "classifier", "float32", path).bert.encoder.layer[1].output.dense.weight
    assert (weight == 0).all(0).tolist() == [True] * 10 + [False] * 54
    with pytest.raises(InputError, match="fitted on other weights"):
        Mask.load(path, other)
    with pytest.raises(InputError, match="not a guardlab mask"):
        Mask.load(own.folder / "model.safetensors", own)
    path.write_text("junk")
    with pytest.raises(InputError, match="cannot be read as a mask"):
        Mask.load(path, own)


@pytest.mark.parametrize("level", ["int8", "int4"])
def test_quantization_comes_after_folding(level, tmp_path):
    checkpoint = Checkpoint(save_tiny(tmp_path / "base", "bert"))
    path = tmp_path / "mask.safetensors"
    random_gates(tiny_model("bert")).mask().save(path, checkpoint)
    load_model(checkpoint, "classifier", "float32", path).save_pretrained(tmp_path / "folded")
    checkpoint.tokenizer.save_pretrained(tmp_path / "folded")
    inputs = [{"input_ids": TOKENS[0].tolist()}]
    quantized = TransformersBackend("cpu", quant=Quantization(level))
    masked_at_load = quantized.classifier(checkpoint, path).classify(inputs)
    assert masked_at_load == quantized.classifier(Checkpoint(str(tmp_path / "folded")), None).classify(inputs)
    assert masked_at_load != quantized.unquantized().classifier(checkpoint, path).classify(inputs)


def test_an_unknown_architecture_is_named():
    with pytest.raises(InputError, match="'gpt2' model"):
        find_sites(tiny_model("gpt2", n_embd=32, n_layer=1, n_head=4))


def test_the_same_mask_is_the_same_file(tmp_path):
    checkpoint, path = Checkpoint(save_tiny(tmp_path / "base", "bert")), tmp_path / "mask.safetensors"
    files = set()
    for _ in range(10):
        Mask({"neurons.1": torch.arange(64) >= 10}).save(path, checkpoint)
        files.add(path.read_bytes())
    assert len(files) == 1
