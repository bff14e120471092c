"""Classifiers skip work that cannot change their answer."""

import copy

import pytest
import torch
import transformers

from guardlab.backends import packed
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.mask import find_sites
from guardlab.backends.padded import classifier_logits, length_batches
from guardlab.training.gates import RealGates
from guardlab.training.loop import set_gradient_checkpointing
from tests.backends.test_devices import devices, encodings
from tests.tiny_models import ENCODERS, save_tiny

# Few buckets, so that the rows here reach the logarithmic ones and the ends of the table.
_RELATIVE = {"relative_attention": True, "position_buckets": 8, "max_relative_positions": 24, "type_vocab_size": 0}
_V3 = {**_RELATIVE, "pos_att_type": ["p2c", "c2p"], "share_att_key": True, "norm_rel_ebd": "layer_norm"}
PACKED = {
    **{family: (family, {}) for family in ("bert", "roberta", "xlm-roberta", "camembert", "deberta-v2")},
    "electra": ("electra", {"embedding_size": 16}),
    "distilbert": ("distilbert", {"hidden_dim": 64}),
    "deberta-v3": ("deberta-v2", {**_V3, "position_biased_input": False}),
    "deberta with its own keys of distances": ("deberta-v2", {**_V3, "share_att_key": False}),
    "deberta with one term": ("deberta-v2", {**_RELATIVE, "pos_att_type": ["p2c"], "position_buckets": -1}),
}
PADDED = {
    "deberta": ("deberta", {}),
    "modernbert": ("modernbert", {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2}),
    "deberta with a convolution": ("deberta-v2", {**_V3, "conv_kernel_size": 3}),
    "causal bert": ("bert", {"is_decoder": True}),
}
LENGTHS = (9, 3, 40, 1, 12, 11)


def encoder(name):
    family, changes = (PACKED | PADDED)[name]
    tokens = {"vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **ENCODERS["bert"], **tokens, initializer_range=0.2, **changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    for weight in model.parameters():
        if weight.ndim == 1:  # biases start at zero, and would then not be missed
            weight.data += 0.1 * torch.randn_like(weight)
    return model


def rows_of(*lengths):
    return encodings([[4 + (row + at) % 90 for at in range(length)] for row, length in enumerate(lengths)])


def one_at_a_time(model, rows):
    return torch.cat([model(**{name: torch.tensor([it]) for name, it in row.items()}).logits for row in rows])


def shapes_into(module):
    shapes = []
    module.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape[:-1])))
    return shapes


def assert_same_with_gradients(logits, weights, expected, expected_weights):
    torch.testing.assert_close(logits.cpu(), expected, atol=1e-5, rtol=0)
    ours, theirs = (
        torch.autograd.grad(outputs[:, 1].sum(), [it for it in own if it.requires_grad], materialize_grads=True)
        for outputs, own in ((logits, weights), (expected, expected_weights))
    )
    assert any(it.any() for it in theirs)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4, check_device=False)


@pytest.fixture(params=["text by text", "in a grid, as on a GPU"])
def either_attention(request, monkeypatch):
    monkeypatch.setattr(packed, "_attends_text_by_text", lambda _: request.param == "text by text")


@devices
@pytest.mark.usefixtures("either_attention")
@pytest.mark.parametrize("name", PACKED | PADDED)
def test_logits_and_gradients_are_those_of_the_plain_model_on_one_row_at_a_time(name, device):
    plain, model, rows = encoder(name), encoder(name).to(device), rows_of(*LENGTHS)
    assert packed.can_pack(model) == (name in PACKED)
    logits = classifier_logits(model, rows, 384)
    assert_same_with_gradients(logits, model.parameters(), one_at_a_time(plain, rows), plain.parameters())


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bert", {"token_type_ids": [0, 0, 1, 1]}),
        ("distilbert", {"token_type_ids": [0, 0, 1, 1]}),  # its tokenizer may give them, and it has no use for them
        ("roberta", {"input_ids": [5, 0, 6, 7]}),  # a padding token in a text takes no position
        ("bert", {"attention_mask": [1, 0, 1, 1]}),
    ],
)
def test_the_rest_of_an_encoding_is_read_as_the_model_reads_it(name, changes):
    model, rows = encoder(name), [row | changes for row in rows_of(4, 4)]
    torch.testing.assert_close(classifier_logits(model, rows, 384), one_at_a_time(model, rows), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["bert", "roberta", "electra", "distilbert", "deberta-v2"])
def test_linear_layers_see_no_padding_and_the_last_layer_needs_other_tokens_only_as_keys_and_values(name):
    model = encoder(name)
    seen = {key: shapes_into(it) for key, it in model.named_modules() if isinstance(it, torch.nn.Linear)}
    classifier_logits(model, rows_of(*LENGTHS), 384)
    for key, (shape,) in seen.items():
        is_key_or_value = any(word in key for word in ("key", "value", "k_lin", "v_lin"))
        sees_all = ".layer.0." in key or "embeddings" in key or is_key_or_value
        assert torch.Size(shape).numel() == (sum(LENGTHS) if sees_all else len(LENGTHS)), key


def test_deberta_projects_only_the_distances_that_occur():
    model = encoder("deberta-v3")
    shapes = shapes_into(model.deberta.encoder.layer[0].attention.self.key_proj)
    classifier_logits(model, rows_of(3, 2, 2), 384)
    assert shapes == [(1, 7), (1, 5)]


@pytest.mark.usefixtures("either_attention")
@pytest.mark.parametrize("name", ["bert", "deberta-v3"])
def test_gates_and_adapters_get_their_gradients_through_checkpointed_passes(name):
    from peft import LoraConfig, get_peft_model

    base, rows = encoder(name), rows_of(*LENGTHS)
    gates = RealGates(find_sites(base))
    gates.weight.data.uniform_()
    model = get_peft_model(base, LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    weights = [gates.weight, *model.parameters()]
    plain, plain_gates = copy.deepcopy((model, gates))
    set_gradient_checkpointing(model, True)
    shapes = shapes_into(base.base_model.encoder.layer[0].intermediate)
    with gates.applied(), plain_gates.applied():
        logits, expected = classifier_logits(model, rows, 40), one_at_a_time(plain, rows)
        assert_same_with_gradients(logits, weights, expected, [plain_gates.weight, *plain.parameters()])
    assert sorted(shapes) == [(1, 36), (1, 36), (1, 40), (1, 40)]  # each pass is run again for its gradients


def test_attention_drops_out_only_in_training():
    model, rows = encoder("bert"), rows_of(*LENGTHS)
    model.bert.encoder.layer[0].attention.self.train()
    assert not torch.equal(classifier_logits(model, rows, 384), classifier_logits(model, rows, 384))
    assert torch.equal(classifier_logits(model.eval(), rows, 384), classifier_logits(model, rows, 384))


@pytest.mark.parametrize("name", ["roberta", "deberta-v3"])
def test_on_a_gpu_a_layer_attends_in_one_call_without_cudnn_and_nothing_is_read_back(name, monkeypatch):
    """The meta device holds no values, and refuses to mix with the CPU as a GPU does."""
    with_cudnn, attend = [], torch.nn.functional.scaled_dot_product_attention

    def watched(*arguments, **options):
        with_cudnn.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    logits = classifier_logits(encoder(name).to("meta", torch.bfloat16), rows_of(*LENGTHS), 384)
    assert (logits.shape, logits.dtype, with_cudnn) == ((len(LENGTHS), 2), torch.float32, [False, False])


def test_packed_passes_are_filled_with_text_unless_a_gpus_grid_would_be_mostly_padding():
    assert list(length_batches([60, 10, 30, 101, 5], 100, is_packed=True)) == [[4, 1, 2], [0], [3]]
    assert list(length_batches([2, 2, 2, 50], 100, is_packed=True)) == [[0, 1, 2], [3]]


@pytest.mark.parametrize(("batch_tokens", "passes"), [(None, [1000, 200]), (400, [400, 400, 400])])
def test_a_cpus_classifier_takes_larger_batches_unless_their_size_is_given(batch_tokens, passes, tmp_path):
    backend = TransformersBackend("cpu", batch_tokens=batch_tokens)
    classifier = backend.classifier(Checkpoint(save_tiny(tmp_path, "bert")), None)
    shapes = shapes_into(classifier._model.bert.encoder.layer[0].intermediate)
    classifier.classify(rows_of(*[100] * 12))
    assert shapes == [(1, tokens) for tokens in passes]


def test_in_other_families_short_rows_are_not_padded_to_a_much_longer_one():
    model = encoder("deberta")
    batches = shapes_into(model.deberta.encoder.layer[0].intermediate)
    classifier_logits(model, rows_of(10, 60, 11, 12, 10, 62), 384)
    assert batches == [(4, 12), (2, 62)]
