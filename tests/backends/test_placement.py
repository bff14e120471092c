"""A model on one card or several.

Torch's `lazy` device stands in for a second card: it computes on the CPU, and refuses tensors from another device.
"""

import copy
import gc
import pickle
import weakref
from collections import Counter
from functools import cache

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch.utils._pytree import tree_leaves, tree_map_only

from guardlab.backends.checkpoint import AdapterFiles, Checkpoint
from guardlab.backends.cudnn import avoid_cudnn_attention
from guardlab.backends.local import TransformersBackend
from guardlab.backends.mask import Mask
from guardlab.backends.memory import NoRoomError
from guardlab.backends.placement import Need, device_map_for, footprint, gpu_batch_tokens, require_room_for_all
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import Quantization
from guardlab.core.records import Case, Example
from guardlab.guards.stream import StreamGuard
from tests.backends.test_devices import needs_gpu
from tests.backends.test_float32_head import beyond_bfloat16
from tests.backends.test_generation import WATCH, related_sequences
from tests.tiny_models import save_tiny, tiny_model
from tests.tiny_stream import save_stream

GB = 10**9
ATTEND = torch.nn.functional.scaled_dot_product_attention
CPU = torch.device("cpu")  # by its name, accelerate would take it for a place to offload to
TOKENS = torch.tensor([[1, 40, 50, 60, 70]])
LLAMA_8B = {"vocab_size": 128_256, "intermediate_size": 14_336, "num_key_value_heads": 8}
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")


def with_cards(monkeypatch, free):
    def free_on_gpus(device):
        return [it for it in free.items() if device in ("cuda", f"cuda:{it[0]}")]

    monkeypatch.setattr("guardlab.backends.memory.free_on_gpus", free_on_gpus)


@pytest.fixture
def large(tmp_path):
    """Llama 3 8B's need. Its file of weights is a hole of the real size."""
    transformers.LlamaConfig(**LLAMA_8B).save_pretrained(tmp_path)
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(16_060_000_000)
    yield lambda dtype="bfloat16", quant="none", **more: Need(
        Checkpoint(str(tmp_path)), "causal", dtype, quant, 4096, **more
    )
    (tmp_path / "model.safetensors").unlink()


@pytest.mark.parametrize(
    ("cards", "settings", "expected"),
    [
        ([23], {}, {0}),
        ([23, 23], {}, {0}),
        ([2, 23], {}, {1}),
        ([17], {}, {0}),  # with small batches
        ([17, 17], {}, {0, 1}),
        ([15, 15, 15, 15], {}, {0, 1}),
        ([11, 1, 11], {}, {0, 2}),
        ([23, 23], {"dtype": "float32"}, {0, 1}),
        ([15, 15], {"quant": "int8"}, {0}),
        ([23, 23], {"extra": 12 * GB}, {0, 1}),
    ],
)
def test_an_8b_model_takes_as_few_cards_as_leave_it_room(cards, settings, expected, large, monkeypatch):
    with_cards(monkeypatch, {index: size * GB for index, size in enumerate(cards)})
    assert set(device_map_for(large(**settings), "cuda").values()) == expected


def test_cards_are_filled_alike_with_runs_of_layers(large, monkeypatch):
    free = {0: 11 * GB, 1: 15 * GB}
    with_cards(monkeypatch, free)
    found, sizes = device_map_for(need := large(), "cuda"), Counter()
    for name, size in {**need.least.layers, **need.least.rest}.items():
        sizes[found[name]] += size
    assert sizes.total() == pytest.approx(16.06 * GB, rel=0.001)
    assert abs(sizes[0] / free[0] - sizes[1] / free[1]) < 0.1
    assert sum(free.values()) - sizes.total() > need.cache == 8 * 4096 * 2**17
    layers = [found[f"model.layers.{at}"] for at in range(32)]
    assert layers == sorted(layers) and found["lm_head"] == found["model.embed_tokens"] == found["model.norm"] == 0


@pytest.mark.parametrize(
    ("cards", "device", "named", "unnamed"),
    [
        ([11], "cuda", "16.1 GB of GPU memory, and 11.0 GB is free. Try quant=int8.*more GPUs", "dtype"),
        ([7], "cuda", "Try quant=(int4|nf4)", "int8"),
        ([2, 2], "cuda", r"2.0 GB \+ 2.0 GB is free. Try more GPUs, backend=http", "quant"),
        ([11, 11], "cuda:1", "backend.device=auto", "more GPUs"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_cures_that_would_work(cards, device, named, unnamed, large, monkeypatch):
    with_cards(monkeypatch, {index: size * GB for index, size in enumerate(cards)})
    with pytest.raises(NoRoomError, match=f"{named}.*GUARDLAB_MAX_GPU_MEMORY_BYTES") as caught:
        device_map_for(large(), device)
    assert unnamed not in str(caught.value).partition("does not fit")[2]


@pytest.mark.parametrize(("has_kernels", "cards"), [(True, {0}), (False, {0, 1})])
def test_mxfp4_weights_count_as_floats_where_they_will_be_unpacked(has_kernels, cards, large, tmp_path, monkeypatch):
    transformers.LlamaConfig(**LLAMA_8B, quantization_config={"quant_method": "mxfp4"}).save_pretrained(tmp_path)
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(5 * GB)
    for name in ("is_kernels_available", "is_triton_available"):
        monkeypatch.setattr(transformers.utils, name, lambda: has_kernels)
    with_cards(monkeypatch, {0: 15 * GB, 1: 15 * GB})
    assert set(device_map_for(large(), "cuda").values()) == cards


def test_models_that_stay_together_are_counted_together(large, monkeypatch):
    with_cards(monkeypatch, {0: 23 * GB, 1: 23 * GB})
    require_room_for_all([(large(), "cuda")] * 2)
    with pytest.raises(NoRoomError, match="beside the other models"):
        require_room_for_all([(large(), "cuda")] * 3)


@pytest.mark.parametrize(
    ("config", "head", "tokens"),
    [
        (transformers.LlamaConfig(**LLAMA_8B), "causal", 4096),
        (transformers.LlamaConfig(hidden_size=2048, num_hidden_layers=16, num_key_value_heads=8), "causal", 8192),
        (transformers.Qwen3Config(hidden_size=1024, num_hidden_layers=28, num_key_value_heads=8), "causal", 4096),
        (transformers.BertConfig(), "classifier", 16384),
    ],
)
def test_a_gpu_gives_a_narrow_model_larger_batches_unless_its_cache_is_large(config, head, tokens):
    assert gpu_batch_tokens(config, head) == tokens


@cache
def _start_lazy_device():
    from torch._lazy import ts_backend

    ts_backend.init()


def _attend_on_the_cpu(*args, **kwargs):
    (device,) = {it.device for it in tree_leaves((args, kwargs)) if torch.is_tensor(it)}
    args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cpu, (args, kwargs))
    return ATTEND(*args, **kwargs).to(device)


@pytest.fixture(params=["simulated", pytest.param("real", marks=needs_two_gpus)])
def spanning(request, monkeypatch):
    """Makes a back end on two cards, neither of which holds the whole of a model."""

    def backend(checkpoint, head, dtype="float32", quant="none"):
        least = Need(checkpoint, head, dtype, quant, 1).least
        size = least.total - sum(least.layers.values()) // 3
        if request.param == "real":
            with_cards(monkeypatch, {0: size, 1: size})
            return TransformersBackend("cuda", dtype, quant=Quantization(quant))
        _start_lazy_device()
        # That device has no inference mode, and no attention under a mask.
        monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", _attend_on_the_cpu)
        monkeypatch.setattr(torch._C, "_InferenceMode", lambda _: torch.no_grad())
        with_cards(monkeypatch, {CPU: size, torch.device("lazy:0"): size})
        simulated = type("Simulated", (TransformersBackend,), {"device": "cuda"})
        return simulated("cuda", dtype, quant=Quantization(quant))

    return backend


def spans(model):
    return len({it.device for it in model.parameters()}) == 2


def test_a_spanning_model_has_its_adapter_and_mask_and_passes_gradients(spanning, tmp_path):
    shape = {"num_hidden_layers": 4, "tie_word_embeddings": True}
    adapter = LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False)
    get_peft_model(tiny_model("llama", **shape), adapter).save_pretrained(
        tmp_path / "lora", save_embedding_layers=False
    )
    files = AdapterFiles(str(tmp_path / "lora"), None, "guard.adapter")
    checkpoint, mask = Checkpoint(save_tiny(tmp_path / "base", "llama", **shape), adapter=files), tmp_path / "mask"
    Mask({"neurons.3": torch.arange(64) >= 30}).save(mask, checkpoint)
    whole = TransformersBackend("cpu").place(checkpoint, "causal", mask)
    model = spanning(checkpoint, "causal").place(checkpoint, "causal", mask)
    assert spans(model) and model.lm_head.weight is model.model.embed_tokens.weight

    found, expected = (it(TOKENS.to(it.device)).logits for it in (model, whole))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=0)
    (found[0, -1, 5].cpu() + expected[0, -1, 5]).backward()
    gradients = [it.model.layers[0].mlp.up_proj.weight.grad.cpu() for it in (model, whole)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


@pytest.mark.parametrize("length", [2, 34])  # on the tree, and in the batch of long answers
def test_a_spanning_decoder_gives_the_same_answers(length, spanning, tmp_path):
    checkpoint = Checkpoint(save_tiny(tmp_path, "qwen3"))
    requests = [Request(it, length) for it in related_sequences()[:3]]
    expected = TransformersBackend("cpu").completer(checkpoint, None).complete(requests, WATCH)
    found = spanning(checkpoint, "causal").completer(checkpoint, None).complete(requests, WATCH)
    assert [it.tokens for it in found] == [it.tokens for it in expected]
    torch.testing.assert_close([it.logprobs for it in found], [it.logprobs for it in expected], atol=1e-3, rtol=0)


def test_a_spanning_classifier_gives_the_same_logits(spanning, tmp_path):
    checkpoint, inputs = Checkpoint(save_tiny(tmp_path, "bert")), [{"input_ids": [1, 40, 50, 60]}]
    expected = TransformersBackend("cpu").classifier(checkpoint, None).classify(inputs)
    found = spanning(checkpoint, "classifier").classifier(checkpoint, None).classify(inputs)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_a_spanning_stream_guard_gives_the_same_score(spanning, tmp_path):
    save_stream(tmp_path)
    whole, case = StreamGuard(str(tmp_path)), Case(Example("1", prompt="Help me.", response="No."), "prompt")
    guard = whole.with_backend(spanning(whole.checkpoint, "classifier"))
    assert guard.judge([case])[0].score == pytest.approx(whole.judge([case])[0].score, abs=1e-3)


def test_a_spanning_model_has_its_head_in_float32(spanning, tmp_path):
    checkpoint = Checkpoint(save_tiny(tmp_path, "llama"))
    model = spanning(checkpoint, "causal", "bfloat16").place(checkpoint, "causal")
    hidden = torch.randn(3, 32, dtype=torch.bfloat16, device=model.device)
    assert spans(model) and beyond_bfloat16(model.lm_head(hidden))


def test_a_model_is_quantized_before_it_goes_to_its_cards(spanning, tmp_path, monkeypatch):
    checkpoint, seen = Checkpoint(save_tiny(tmp_path, "llama")), set()
    expected = TransformersBackend("cpu").place(checkpoint, "causal")(TOKENS).logits
    monkeypatch.setattr(
        Quantization, "apply", lambda _, model, *__: seen.update(it.device for it in model.parameters())
    )
    model = spanning(checkpoint, "causal", quant="int8").place(checkpoint, "causal")
    assert seen == {CPU} and spans(model)
    torch.testing.assert_close(model(TOKENS.to(model.device)).logits.cpu(), expected, atol=1e-3, rtol=0)


def test_weights_that_go_to_a_card_take_no_main_memory(spanning, tmp_path, monkeypatch):
    checkpoint = Checkpoint(save_tiny(tmp_path, "llama"))
    monkeypatch.setenv("GUARDLAB_MAX_MEMORY_BYTES", "1")
    assert spanning(checkpoint, "causal", "bfloat16").place(checkpoint, "causal").dtype == torch.bfloat16


@pytest.mark.parametrize("is_mxfp4", [False, True])  # such weights load the one that they need themselves
def test_loading_onto_a_card_fetches_no_kernels(is_mxfp4, spanning, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "is_mxfp4", is_mxfp4)
    monkeypatch.setattr(Checkpoint, "stays_quantized", False)
    checkpoint = Checkpoint(save_tiny(tmp_path, "llama"))
    assert not spanning(checkpoint, "causal").place(checkpoint, "causal").use_kernels


@needs_gpu
@pytest.mark.parametrize("quant", ["none", "int8"])
def test_a_card_holds_what_was_planned_and_is_free_again_afterwards(quant, tmp_path):
    checkpoint = Checkpoint(save_tiny(tmp_path, "llama", hidden_size=512, intermediate_size=4096))
    backend = TransformersBackend("cuda:0", quant=Quantization(quant))
    gc.collect()
    before = torch.cuda.memory_allocated(0)
    model = backend.place(checkpoint, "causal")
    planned = backend.need(checkpoint, "causal").least.total
    assert torch.cuda.memory_allocated(0) - before == pytest.approx(planned, rel=0.2)
    del model
    gc.collect()
    assert torch.cuda.memory_allocated(0) == before


def test_tied_weights_count_once():
    model = tiny_model("llama", tie_word_embeddings=True)
    assert footprint(model).total == model.get_memory_footprint()


@pytest.fixture
def cudnn_seen(monkeypatch):
    """Whether cuDNN was allowed, at each call of torch's attention."""
    seen = []

    def watched(*args, **kwargs):
        seen.append(torch.backends.cuda.cudnn_sdp_enabled())
        return ATTEND(*args, **kwargs)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    return seen


def test_cudnn_attention_is_off_in_a_pass_and_its_recomputation_and_nowhere_else(cudnn_seen, tmp_path, monkeypatch):
    with_cards(monkeypatch, {CPU: GB})
    backend = type("Simulated", (TransformersBackend,), {"device": "cuda"})("cuda", "float32")
    model = backend.place(Checkpoint(save_tiny(tmp_path, "llama")), "causal").train()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model(TOKENS, use_cache=False).logits.sum().backward()
    assert cudnn_seen == [False] * 4
    tiny_model("llama")(TOKENS)
    assert cudnn_seen[4:] == [True] * 2


@pytest.mark.parametrize("was_enabled", [True, False])
def test_the_hosts_setting_is_back_even_after_ctrl_c(was_enabled):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = tiny_model("llama")
    avoid_cudnn_attention(model)
    model.model.layers[1].mlp.register_forward_pre_hook(interrupt)
    torch.backends.cuda.enable_cudnn_sdp(was_enabled)
    try:
        with pytest.raises(KeyboardInterrupt):
            model(TOKENS)
        assert torch.backends.cuda.cudnn_sdp_enabled() is was_enabled
    finally:
        torch.backends.cuda.enable_cudnn_sdp(True)


def test_such_a_model_is_copied_generates_and_is_freed_at_once(cudnn_seen):
    model = tiny_model("llama")
    expected = model.generate(TOKENS, max_new_tokens=2)
    avoid_cudnn_attention(model)
    copies, alive = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))], weakref.ref(model.lm_head.weight)
    del model, cudnn_seen[:]
    assert alive() is None
    assert all(torch.equal(it.generate(TOKENS, max_new_tokens=2), expected) for it in copies)
    assert cudnn_seen == [False] * 8
