"""The head is computed in float32, whatever the dtype of the weights."""

import copy

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.float32_head import Float32Linear, use_float32_head
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Request
from tests.backends.test_devices import devices
from tests.tiny_models import save_tiny, tiny_model, tiny_tokenizer

ROWS = [[1, *range(10 + 7 * row, 18 + 7 * row)] for row in range(32)]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}


def beyond_bfloat16(logits):
    """Whether nearly all of these numbers need more digits than bfloat16 has."""
    logits = torch.as_tensor(logits).cpu()
    return logits.dtype == torch.float32 and (logits != logits.bfloat16().float()).float().mean() > 0.9


@devices
def test_a_guard_in_bfloat16_tells_rows_apart_that_score_alike(device, tmp_path):
    """Both labels have large logits and a small gap, as in a trained guard."""
    model = tiny_model("llama")
    with torch.no_grad():
        model.lm_head.weight[5] *= 30
        model.lm_head.weight[6] = model.lm_head.weight[5] + 0.1 * model.lm_head.weight[6]
    model.bfloat16().save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)

    def margins(device, dtype):
        completer = TransformersBackend(device, dtype).completer(Checkpoint(str(tmp_path)), None)
        steps = [it.logprobs[0] for it in completer.complete([Request(row, 1) for row in ROWS], [5, 6])]
        return torch.tensor([step[5] - step[6] for step in steps])

    found = margins(device, "bfloat16")
    assert len(set(found.round(decimals=4).tolist())) == len(ROWS)
    torch.testing.assert_close(found, margins("cpu", "float32"), atol=0.02, rtol=0)


@devices
@pytest.mark.parametrize(
    ("family", "changes", "after"),
    [
        ("qwen3", {"tie_word_embeddings": True}, lambda logits: logits),
        ("gemma2", {"final_logit_softcapping": 3.0}, lambda logits: 3 * torch.tanh(logits / 3)),
        ("granite", {"logits_scaling": 7.0}, lambda logits: logits / 7),
    ],
)
def test_capping_and_scaling_follow_in_float32(family, changes, after, device):
    model, tokens = tiny_model(family, **changes).to(device, torch.bfloat16), torch.tensor(ROWS[:2], device=device)
    use_float32_head(model)
    hidden = model.base_model(tokens).last_hidden_state
    expected = after(hidden.float() @ model.lm_head.weight.float().T)
    torch.testing.assert_close(model(tokens).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "modernbert", "qwen3"])
def test_a_classifiers_pooler_and_head_are_in_float32(family, tmp_path):
    config = transformers.AutoConfig.for_model(family, **SIZES, num_key_value_heads=4, vocab_size=300, pad_token_id=0)
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    model = TransformersBackend("cpu", "bfloat16").place(Checkpoint(str(tmp_path)), "classifier")
    outputs = []
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear) and ".layer" not in name:
            layer.register_forward_hook(lambda _, __, output: outputs.append(output))
    logits = model(torch.tensor(ROWS)).logits
    assert outputs and all(map(beyond_bfloat16, [*outputs, logits]))


@devices
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_flow_and_autocast_changes_nothing(dtype, device):
    torch.manual_seed(0)
    ours = Float32Linear(32, 50).to(device, dtype)
    plain = torch.nn.Linear(32, 50).to(device)
    plain.load_state_dict(ours.state_dict())
    hidden = torch.randn(2, 3, 32, device=device).bfloat16().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        logits = ours(hidden)
    expected = plain(hidden.float())
    torch.testing.assert_close(logits, expected)
    for found, wanted in zip(
        torch.autograd.grad(logits.square().sum(), [hidden, *ours.parameters()]),
        torch.autograd.grad(expected.square().sum(), [hidden, *plain.parameters()]),
        strict=True,
    ):
        assert torch.cosine_similarity(found.flatten().float(), wanted.flatten().float(), dim=0) > 0.999
        assert found.float().norm().item() == pytest.approx(wanted.float().norm().item(), rel=0.02)


def test_no_float32_copy_of_a_large_head_is_made_or_kept():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            if result.dtype == torch.float32:
                self.size = max(self.size, result.nbytes)
            return result

    head = Float32Linear(4096, 128_256, bias=False, device="meta", dtype=torch.bfloat16)
    hidden = torch.empty(8, 4096, device="meta", dtype=torch.bfloat16, requires_grad=True)
    kept = []
    with (
        Largest() as largest,
        torch.autograd.graph.saved_tensors_hooks(lambda it: kept.append(it) or it, lambda it: it),
    ):
        head(hidden).sum().backward()
    assert 0 < largest.size <= 2**24
    assert {it.dtype for it in kept} == {torch.bfloat16}


def test_the_model_is_saved_copied_and_adapted_as_an_ordinary_one(tmp_path):
    from peft import LoraConfig, get_peft_model

    checkpoint = Checkpoint(save_tiny(tmp_path / "base", "llama", tie_word_embeddings=True))
    model = TransformersBackend("cpu", "bfloat16").place(checkpoint, "causal")
    assert model.lm_head.weight is model.get_input_embeddings().weight
    merged = get_peft_model(copy.deepcopy(model), LoraConfig(r=2, target_modules="all-linear")).merge_and_unload()
    assert beyond_bfloat16(merged(torch.tensor(ROWS[:1])).logits)
    merged.save_pretrained(tmp_path / "saved")
    saved, base = (load_file(tmp_path / name / "model.safetensors") for name in ("saved", "base"))
    torch.testing.assert_close(saved, {name: weight.bfloat16() for name, weight in base.items()}, atol=0, rtol=0)
