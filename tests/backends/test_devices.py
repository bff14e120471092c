"""What a GPU changes: bfloat16, tensors that must share a device, and memory that runs out.

The cases on cuda skip where there is none. The same cases on the CPU keep them in working order.
"""

import pytest
import torch

from guardlab.backends.generation import GreedyDecoder
from guardlab.backends.local import TransformersBackend
from guardlab.backends.mask import find_sites
from guardlab.backends.padded import PaddedClassifier, classifier_logits
from guardlab.backends.prefix_tree import TreeState, last_logits
from guardlab.backends.protocols import Request
from guardlab.training.gates import Gates
from tests.backends.test_generation import WATCH, assert_plain, related_sequences
from tests.tiny_models import save_tiny, tiny_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def encodings(sequences):
    return [{"input_ids": sequence, "attention_mask": [1] * len(sequence)} for sequence in sequences]


def first_logprobs(model, sequences):
    completions = GreedyDecoder(model, set(), 32, True).complete([Request(it, 1) for it in sequences], WATCH)
    return [[completion.logprobs[0][token] for token in WATCH] for completion in completions]


def run_out_above(model, tokens, message="CUDA out of memory. Tried to allocate 2.00 GiB"):
    """Fail within the first layer, as a device does: with part of the pass done."""

    def check(_, inputs):
        if inputs[0].shape[:-1].numel() > tokens:
            raise torch.OutOfMemoryError(message)

    find_sites(model)[0].projection.register_forward_pre_hook(check)


@devices
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.15)])
@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_the_tree_gives_the_scores_of_float32_on_the_cpu(family, dtype, tolerance, device):
    sequences = related_sequences()
    with torch.no_grad():
        plain = [tiny_model(family)(torch.tensor([it])).logits[0, -1].log_softmax(-1)[WATCH] for it in sequences]
    found = first_logprobs(tiny_model(family).to(device, dtype), sequences)
    torch.testing.assert_close(torch.tensor(found), torch.stack(plain), atol=tolerance, rtol=0)


@devices
def test_gates_get_float32_gradients_through_a_bfloat16_model(device):
    gradients = []
    for place, dtype in (("cpu", torch.float32), (device, torch.bfloat16)):
        model = tiny_model("llama").to(place, dtype).requires_grad_(False)
        gates = Gates(find_sites(model), 1.0).to(place)
        with gates.applied():
            torch.cat(last_logits(model, related_sequences(), [1] * 12, 40)).log_softmax(-1)[:, 5].mean().backward()
        gradients.append(gates.weight.grad.cpu())
    assert gradients[1].dtype == torch.float32
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


@devices
def test_a_run_uses_the_devices_own_precision(device, run_guardlab, tmp_path):
    model = save_tiny(tmp_path / "bert", "bert")
    run = run_guardlab("guard=classifier", f"guard.model={model}", f"backend.device={device}", "dataset.limit=8")
    used = run.results["provenance"]["guard"]["backend"]
    assert (run.code, used["device"], used["dtype"]) == (0, device, TransformersBackend(device).dtype)


def test_every_input_is_made_on_the_models_device():
    """The meta device computes nothing, but refuses to mix with the CPU as a GPU does."""
    model, sequences = tiny_model("llama").to("meta", torch.bfloat16), related_sequences()
    seen = set()
    model.register_forward_pre_hook(
        lambda _, __, given: seen.update(it.device.type for it in given.values() if torch.is_tensor(it)),
        with_kwargs=True,
    )
    state = TreeState(model)
    tips = {state.tree.add(sequence)[-1] for sequence in sequences}
    assert sum(len(logits) for _, logits in state.advance(tips, 16)) == len(tips)
    state = state.pruned(sequences).continued([sequences[0][:6]])
    assert len(list(state.advance({state.tree.add(sequences[0])[-1]}, 16))) >= 1
    assert {logits.dtype for logits in last_logits(model, sequences, [1] * len(sequences), 40)} == {torch.float32}
    assert seen == {"meta"}


def test_a_decoder_halves_its_batches_until_they_fit_and_keeps_them_so(caplog):
    model, sequences = tiny_model("llama"), related_sequences()
    run_out_above(model, 40)
    decoder = GreedyDecoder(model, set(), 256, True)
    for _ in range(2):
        assert_plain(model, sequences, decoder.complete([Request(it, 3) for it in sequences], WATCH), 3)
    assert [record.args[0] for record in caplog.records] == [128, 64, 32]


@pytest.mark.parametrize("message", ["MPS backend out of memory", "Invalid buffer size: 14.41 GiB"])
def test_a_classifier_halves_its_batches_until_they_fit(message):
    model, inputs = tiny_model("bert"), encodings(related_sequences())
    expected = classifier_logits(model, inputs, 4096).tolist()
    run_out_above(model, 64, message)
    torch.testing.assert_close(PaddedClassifier(model, 4096).classify(inputs), expected, atol=1e-4, rtol=0)


def test_halving_ends_when_nothing_fits():
    model = tiny_model("bert")
    run_out_above(model, 1)
    with pytest.raises(torch.OutOfMemoryError):
        PaddedClassifier(model, 4096).classify(encodings(related_sequences()))


@needs_gpu
def test_a_gpu_that_really_runs_out_is_given_smaller_batches(caplog):
    model = tiny_model("llama", intermediate_size=2**15).cuda()
    sequences = [[first, *range(4, 260)] for first in range(300, 316)]
    expected = first_logprobs(model, sequences)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**29 / torch.cuda.get_device_properties(0).total_memory)
    try:
        completions = GreedyDecoder(model, set(), 4096, True).complete([Request(it, 1) for it in sequences], WATCH)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "memory ran out" in caplog.text
    found = [[completion.logprobs[0][token] for token in WATCH] for completion in completions]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
