import pytest
import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.cpu_kernels import has_onednn, onednn_linear, use_bfloat16, use_onednn
from guardlab.backends.local import TransformersBackend
from guardlab.backends.quantization import Quantization
from tests.tiny_models import save_tiny, tiny_model

pytestmark = pytest.mark.skipif(not has_onednn(), reason="this build of torch lacks oneDNN")


@pytest.fixture
def row_counts():
    """Of the products that reach oneDNN."""
    counts = []

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.mkldnn._linear_pointwise:
                counts.append(len(args[0]))
            return function(*args, **kwargs or {})

    with Watching():
        yield counts


def test_products_are_right_and_come_in_few_shapes(row_counts):
    layer = torch.nn.Linear(8, 5).requires_grad_(False)
    for count in range(1, 513):
        inputs = torch.randn(8, count, 1).transpose(0, 2)
        torch.testing.assert_close(onednn_linear(inputs, layer.weight, layer.bias), layer(inputs))
    assert len(set(row_counts)) == 16 + 5 * 8


@pytest.mark.parametrize("family", ["llama", "qwen3", "bert"])
def test_a_model_keeps_its_logits_and_its_gradients(family, row_counts):
    model, tokens = tiny_model(family), torch.arange(4, 115).view(3, 37)
    expected = model(tokens).logits
    use_onednn(model)
    assert model(tokens).logits.requires_grad and not row_counts
    with torch.inference_mode():
        torch.testing.assert_close(model(tokens).logits, expected, atol=1e-4, rtol=0)
    assert row_counts


@pytest.mark.parametrize(
    ("features", "dtype", "quant", "products"),
    [
        ("sse4a avx2 avx512_f", "float32", "none", "all"),
        ("sse4a avx2 avx512_f", "float32", "int8", "the head"),
        ("sse4a avx2 avx512_f", "bfloat16", "none", "none"),
        ("sse4a avx2", "float32", "none", "none"),
        ("avx2 avx512_f", "float32", "none", "none"),
    ],
)
def test_only_plain_float32_layers_on_amd_with_avx512_are_rerouted(
    features, dtype, quant, products, row_counts, monkeypatch, tmp_path
):
    real = torch.cpu.get_capabilities()
    if real["architecture"] != "x86_64":
        pytest.skip("only an x86 processor lists these features")
    capabilities = {**real, **{name: name in features.split() for name in real if name.startswith(("sse4a", "avx"))}}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    backend = TransformersBackend("cpu", dtype, quant=Quantization(quant))
    backend.classifier(Checkpoint(str(save_tiny(tmp_path, "bert"))), None).classify([{"input_ids": [4, 5, 6]}])
    layers = sum(isinstance(layer, torch.nn.Linear) for layer in tiny_model("bert").modules())
    assert len(row_counts) == {"all": layers, "the head": 2, "none": 0}[products]


def wide_model(monkeypatch, has_bfloat16=True):
    """A decoder whose key and value layers alone are too narrow for bfloat16."""
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    return tiny_model("qwen2", hidden_size=128, intermediate_size=128, head_dim=32, initializer_range=0.05)


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_only_wide_frozen_layers_are_rounded_and_only_on_a_cpu_with_bfloat16(has_bfloat16, monkeypatch):
    model = wide_model(monkeypatch, has_bfloat16).requires_grad_(False)
    use_bfloat16(model)
    rounded = {name.split(".")[-2] for name, weight in model.named_parameters() if weight.dtype == torch.bfloat16}
    assert rounded == ({"q_proj", "o_proj", "gate_proj", "up_proj", "down_proj"} if has_bfloat16 else set())


def test_in_bfloat16_trained_weights_stay_float32_and_logits_and_gradients_stay_close(monkeypatch):
    def logits_and_gradient(prepare):
        model, tokens = wide_model(monkeypatch), torch.arange(4, 115).view(3, 37)
        torch.nn.init.normal_(model.model.layers[0].self_attn.q_proj.bias)
        prepare(model)
        output = model(tokens, labels=tokens)
        output.loss.backward()
        assert {weight.dtype for weight in model.parameters()} == {torch.float32}
        return output.logits, torch.cat([weight.grad.flatten() for weight in model.parameters()])

    for exact, rounded in zip(logits_and_gradient(lambda _: None), logits_and_gradient(use_bfloat16), strict=True):
        assert 0 < (rounded - exact).norm() < 0.03 * exact.norm()
