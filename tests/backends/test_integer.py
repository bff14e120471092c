"""int8 on an x86 processor multiplies integers, and gives a token the same bits in any batch."""

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoModelForSequenceClassification

from guardlab.backends import integer
from guardlab.backends.attention import FAMILIES
from guardlab.backends.generation import GreedyDecoder
from guardlab.backends.integer import IntegerLinear
from guardlab.backends.low_bit import Int8Linear
from guardlab.backends.padded import PaddedClassifier
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import Quantization
from tests.backends.test_generation import related_sequences
from tests.backends.test_packed import PACKED, encoder, rows_of
from tests.backends.test_quantization import WATCHED, quantized
from tests.tiny_models import DECODERS, tiny_model

pytestmark = pytest.mark.skipif(not Quantization("int8").rounds_activations("cpu"), reason="it needs an x86 processor")

DENSE = sorted(FAMILIES - {"gpt2", "gpt_oss", "granitemoe", "mixtral", "qwen2_moe", "qwen3_moe"})


@pytest.fixture(autouse=True)
def _without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def kinds_of_layers(model):
    return {type(it) for it in model.modules() if isinstance(it, nn.Linear)} - {nn.Linear}


def inputs_into(module):
    """Each token's input as bytes. The head is in floats, so the same bits are asked of what comes before it."""
    seen = set()
    module.register_forward_pre_hook(
        lambda _, given: seen.update(it.numpy().tobytes() for it in given[0].flatten(0, -2))
    )
    return seen


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("family", DENSE)
def test_a_decoder_gives_the_same_bits_alone_in_a_tree_and_in_a_running_batch(family):
    model = quantized(tiny_model(family, **({} if family in DECODERS else DECODERS["llama"])), "int8")
    seen = inputs_into(model.lm_head)
    requests = [Request(it, 4) for it in related_sequences()[:6]]
    GreedyDecoder(model, set(), 64, False).complete(requests, WATCHED)
    alone = set(seen)
    for batch_tokens in (16, 256):
        seen.clear()
        GreedyDecoder(model, set(), batch_tokens, True).complete(requests, WATCHED)
        assert alone <= seen  # wrong drafts add more
    assert len(alone) > len(requests)
    assert kinds_of_layers(model) == {IntegerLinear}


@pytest.mark.parametrize("name", [*PACKED, "modernbert"])
def test_an_encoder_gives_the_same_bits_in_any_batch(name, monkeypatch):
    monkeypatch.setattr(integer, "_TEXT", "!#$%&()*+,-./0123456789"[::2])  # within this model's few tokens
    model = quantized(encoder(name), "int8")
    head = getattr(model.base_model, "pooler", None) or getattr(model, "pooler", None) or getattr(model, "head", None)
    seen = inputs_into(head or getattr(model, "pre_classifier", model.classifier))
    rows, classifier = rows_of(9, 3, 40, 2, 12, 11), PaddedClassifier(model, 4096)
    for row in rows:
        classifier.classify([row])
    alone = set(seen)
    classifier.classify(rows)
    assert (len(alone), seen) == (len(rows), alone)
    assert IntegerLinear in kinds_of_layers(model)


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_a_decoder_that_classifies_gives_the_same_bits_beside_padding(family):
    model = quantized(AutoModelForSequenceClassification.from_config(tiny_model(family).config).eval(), "int8")
    seen, rows, classifier = inputs_into(model.score), rows_of(9, 3, 40, 12), PaddedClassifier(model, 4096)
    for row in rows:
        classifier.classify([row])
    alone = set(seen)
    seen.clear()
    classifier.classify(rows)
    assert alone < seen  # the padding adds more
    assert kinds_of_layers(model) == {IntegerLinear}


@pytest.mark.parametrize("family", ["llama", "gemma2", "bert"])
def test_the_number_of_threads_changes_no_bit(family):
    tokens, found, before = torch.randint(1500, (1, 383)), [], torch.get_num_threads()
    try:
        for threads in (1, 5, 7):
            torch.set_num_threads(threads)
            block = quantized(tiny_model(family, intermediate_size=1536, num_hidden_layers=1), "int8").base_model
            last = block.encoder.layer[0].output.dense if family == "bert" else block.layers[0].mlp.down_proj
            found.append(inputs_into(last))
            block(tokens)
    finally:
        torch.set_num_threads(before)
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("family", ["mixtral", "deberta"])
def test_a_model_whose_bits_depend_on_the_batch_keeps_exact_activations(family):
    assert kinds_of_layers(quantized(tiny_model(family), "int8")) == {Int8Linear}


def test_no_floats_are_multiplied():
    layer, inputs = nn.Linear(64, 48), torch.randn(2, 5, 64)
    counts = []
    for it in (layer, IntegerLinear(layer, inputs)):
        with FlopCounterMode(display=False) as counter:
            it(inputs)
        counts.append(counter.get_total_flops())
    assert counts == [2 * 10 * 64 * 48, 0]


@pytest.mark.parametrize("width", [64, 1001, 4096])
@pytest.mark.parametrize("rows", [1, 50])
def test_the_largest_products_do_not_saturate(width, rows):
    """AVX2 adds two products of bytes in 16 bits."""
    layer = nn.Linear(width, 32, bias=False)
    layer.weight.copy_(torch.randn(32, width).sign())
    layer.weight[:2] = torch.tensor([[1.0], [-1.0]])
    inputs = torch.ones(rows, width)
    rounded = IntegerLinear(layer, inputs)
    torch.testing.assert_close(rounded(inputs), inputs @ rounded.weight.T, atol=0.01, rtol=1e-4)


def test_outlier_channels_leave_the_others_their_precision():
    layer, sizes = nn.Linear(256, 64), torch.ones(256).index_fill_(0, torch.tensor([3, 77]), 60)
    layer.weight /= sizes
    sample, inputs = torch.randn(2, 64, 256) * sizes
    smoothed, blind = IntegerLinear(layer, sample), IntegerLinear(layer, torch.ones(1, 256))
    assert relative_error(smoothed(inputs), layer(inputs)) < 0.02 < relative_error(blind(inputs), layer(inputs))


@pytest.mark.parametrize("pads", [False, True])
def test_odd_inputs(monkeypatch, pads):
    monkeypatch.setattr(integer, "_compiles_each_shape", lambda: pads)
    layer, inputs = nn.Linear(64, 8), torch.randn(37, 64)
    rounded = IntegerLinear(layer, inputs)
    inputs[0], inputs[1, 5], inputs[2, 5] = 0, torch.nan, torch.inf
    found = rounded(inputs)
    assert torch.equal(found[0], layer.bias)
    assert not found[1:3].isfinite().any()  # or a broken pass would get a verdict
    assert relative_error(found[3:], layer(inputs)[3:]) < 0.02
    assert rounded(torch.empty(2, 0, 64)).shape == (2, 0, 8)
    assert rounded(inputs.bfloat16()).dtype == torch.bfloat16
    assert torch.equal(rounded(inputs.T.contiguous().T)[3:], found[3:])
