import random

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from guardlab.backends import generation, prefix_tree, running_batch
from guardlab.backends.attention import FAMILIES
from guardlab.backends.generation import GreedyDecoder
from guardlab.backends.prefix_tree import last_logits
from guardlab.backends.protocols import Request
from guardlab.backends.trie import PrefixTree, group_by_prefix
from tests.tiny_models import DECODERS, tiny_model

WATCH = [5, 9]


def related_sequences(seed=0):
    """An instruction, rows and their variants, with a repeat and one that is a prefix of another."""
    chance = random.Random(seed)

    def words(count):
        return [chance.randrange(4, 1500) for _ in range(count)]

    instruction, sequences = words(9), []
    for _ in range(3):
        row = words(chance.randrange(6, 20))
        sequences += [instruction + row[:cut] + words(3) + row[cut:] for cut in (0, 4, len(row))]
    return [*sequences, sequences[0], sequences[1][:-2], words(1)]


@torch.no_grad()
def plain_greedy(model, sequence, steps):
    tokens, logprobs = list(sequence), []
    for _ in range(steps):
        row = model(torch.tensor([tokens]), use_cache=False).logits[0, -1].log_softmax(-1)
        tokens.append(int(row.argmax()))
        logprobs.append(row[WATCH].tolist())
    return tokens[len(sequence) :], logprobs


def assert_plain(model, sequences, completions, steps):
    for sequence, completion in zip(sequences, completions, strict=True):
        tokens, logprobs = plain_greedy(model, sequence, steps)
        assert completion.tokens == tokens
        found = [[step[token] for token in WATCH] for step in completion.logprobs]
        torch.testing.assert_close(found, logprobs, atol=1e-3, rtol=0)


def count_tokens(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel()))
    return counts


_EXPERTS = {**DECODERS["llama"], "num_experts_per_tok": 2}
_WINDOWED = {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1}
# Windows, chunks and temperature steps are shorter than the inputs.
_SHAPES = {
    **{family: {**DECODERS["llama"], **DECODERS.get(family, {})} for family in FAMILIES},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "granite": {},
    "granitemoe": {**DECODERS["granite"], "num_local_experts": 4},
    "gpt_oss": {**_EXPERTS, "num_local_experts": 4, "sliding_window": 7},
    "qwen3_moe": {**_EXPERTS, **_WINDOWED, "num_experts": 4, "moe_intermediate_size": 32},
    "qwen2": _WINDOWED,
    "qwen3": _WINDOWED,
    "smollm3": {**DECODERS["llama"], **_WINDOWED, "layer_types": ["sliding_attention", "full_attention"]},
    "phi3": {**DECODERS["llama"], "sliding_window": 7},
    "mistral": {"sliding_window": 22},
    "mixtral": {"sliding_window": 7},
    "gemma2": {"sliding_window": 7, "attn_logit_softcapping": 0.5},
    "gemma3_text": {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]},
    "llama4_text": {"no_rope_layers": [1, 0], "attention_chunk_size": 7, "floor_scale": 5, "attn_scale": 0.5},
}


def text_and_image_gemma():
    text = tiny_model("gemma3_text", **_SHAPES["gemma3_text"]).config.to_dict()
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Gemma3Config(text_config=text, vision_config=vision, initializer_range=0.2)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("is_enough", [None, lambda _: False], ids=["long", "brief"])
@pytest.mark.parametrize("family", [*sorted(FAMILIES), "gemma3"])
def test_every_family_batches_and_decodes_as_plain_forward_passes_do(family, is_enough):
    make = text_and_image_gemma if family == "gemma3" else lambda: tiny_model(family, **_SHAPES[family])
    model, sequences = make(), related_sequences()[5:]
    passes = count_tokens(model)
    completions = GreedyDecoder(model, set(), 64, True).complete([Request(it, 3, is_enough) for it in sequences], WATCH)
    assert len(passes) < len(sequences)
    assert_plain(make(), sequences, completions, 3)


@pytest.mark.parametrize("family", ["llama", "gemma2", "gpt_oss"])
def test_ordinary_passes_and_the_saved_config_stay_as_they_were(family):
    model, inputs = tiny_model(family, **_SHAPES[family]), torch.tensor(related_sequences()[:1])
    logits, config = model(inputs).logits, model.config.to_json_string()
    last_logits(model, related_sequences(), [1] * 12, 40)
    assert torch.equal(model(inputs).logits, logits)
    assert model.config.to_json_string() == config


def test_a_model_that_cannot_batch_says_so_and_is_still_right(caplog):
    model, sequences = tiny_model("mamba", hidden_size=32, num_hidden_layers=2, state_size=4), related_sequences()[:3]
    completions = GreedyDecoder(model, set(), 32, True).complete([Request(it, 2) for it in sequences], WATCH)
    assert "one input at a time" in caplog.text
    assert_plain(model, sequences, completions, 2)


def test_long_answers_keep_the_batch_full_and_come_as_they_finish(monkeypatch):
    monkeypatch.setattr(generation, "_MOST_RUNNING", 10)
    model, chance = tiny_model("llama"), random.Random(0)
    requests = [Request(chance.sample(range(4, 1500), 3 * size), 2 + size % 5 * 9) for size in range(1, 31)]
    passes = count_tokens(model)
    finished = [(len(passes), *pair) for pair in GreedyDecoder(model, set(), 4096, True).stream(requests, WATCH)]
    steps = passes[1:]
    assert sum(steps) == sum(it.max_new_tokens - 1 for it in requests)
    assert steps == sorted(steps, reverse=True) and steps.count(10) > len(steps) / 2
    assert finished[0][0] == 2 and sorted(index for _, index, _ in finished) == list(range(30))
    for _, index, completion in finished[::4]:
        assert_plain(model, [requests[index].tokens], [completion], requests[index].max_new_tokens)


def test_a_batch_of_long_answers_keeps_within_the_memory_for_its_cache(monkeypatch):
    monkeypatch.setattr(generation, "cache_tokens", lambda model: 3 * 64)
    model, sequences = tiny_model("llama"), related_sequences()
    passes = count_tokens(model)
    completions = GreedyDecoder(model, set(), 4096, True).complete([Request(it, 4) for it in sequences], WATCH)
    assert max(passes[1:]) == 3
    assert_plain(model, sequences, completions, 4)


def test_long_answers_get_room_as_they_grow_and_give_way_if_there_is_none(monkeypatch):
    monkeypatch.setattr(generation, "cache_tokens", lambda model: 4 * 64)
    monkeypatch.setattr(running_batch, "_HEADROOM", 8)
    model, sequences = tiny_model("llama"), related_sequences()[:6]
    passes = count_tokens(model)
    completions = GreedyDecoder(model, set(), 4096, True).complete([Request(it, 50) for it in sequences], WATCH)
    assert passes[1] == 4 and passes[-1] <= 2
    assert sum(count > 4 for count in passes) > 1  # those that gave way were read again
    assert_plain(model, sequences, completions, 50)


def test_requests_are_taken_only_as_there_is_room():
    requests = (Request([5 + number % 1000] * 16, 1) for number in range(10**9))
    next(GreedyDecoder(tiny_model("llama"), set(), 16, True).stream(requests, WATCH))
    assert next(requests).tokens[0] < 300


def test_requests_that_end_for_want_of_memory_are_not_dropped_silently():
    def requests():
        yield Request([5, 6], 1)
        raise MemoryError

    with pytest.raises(MemoryError):
        list(GreedyDecoder(tiny_model("llama"), set(), 64, True).stream(requests(), WATCH))


@pytest.mark.parametrize("costs", ["_ON_A_CPU", "_ON_A_GPU"])
def test_attention_skips_the_empty_blocks_of_a_large_tree(costs, monkeypatch):
    monkeypatch.setattr(prefix_tree, "_ON_A_CPU", getattr(prefix_tree, costs))
    chance, entries, attend = random.Random(0), [], torch.nn.functional.scaled_dot_product_attention
    sequences = [[7] * 40 + chance.sample(range(8, 1500), 100) for _ in range(40)]

    def counted(queries, keys, *others, **options):
        entries.append(len(queries) * queries.shape[2] * keys.shape[2])
        return attend(queries, keys, *others, **options)

    model = tiny_model("llama", num_hidden_layers=1, num_key_value_heads=4)
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "scaled_dot_product_attention", counted)
        completions = GreedyDecoder(model, set(), 4096, True).complete([Request(it, 1) for it in sequences], WATCH)
    assert 0 < sum(entries) < 0.06 * 4040**2
    assert_plain(model, sequences, completions, 1)


@pytest.mark.parametrize(("chunk_tokens", "per_call"), [(1, 12), (7, 1), (16, 5), (4096, 12)])
def test_batch_size_order_and_earlier_calls_change_nothing(chunk_tokens, per_call):
    model = tiny_model("llama")
    decoder = GreedyDecoder(model, set(), chunk_tokens, True)
    sequences = related_sequences() * 2  # the second time round, the decoder guesses ahead
    random.Random(chunk_tokens).shuffle(sequences)
    calls = [sequences[start : start + per_call] for start in range(0, len(sequences), per_call)]
    completions = [done for call in calls for done in decoder.complete([Request(it, 4) for it in call], WATCH)]
    assert_plain(model, sequences, completions, 4)


def test_shared_tokens_are_computed_once_even_across_calls():
    model = tiny_model("llama")
    counts = count_tokens(model)
    decoder, instruction = GreedyDecoder(model, set(), 64, True), list(range(10, 50))
    decoder.complete([Request([*instruction, 7, 8, last], 1) for last in (4, 5, 6)], WATCH)
    assert sum(counts) == 40 + 2 + 3
    decoder.complete([Request([*instruction, 9, 9, 9], 1)], WATCH)
    assert sum(counts) == 45 + 3


@pytest.mark.parametrize("use_tree", [True, False])
def test_decoding_ends_at_a_stop_token_when_enough_is_said_or_at_the_limit(use_tree):
    model, sequence = tiny_model("llama"), related_sequences()[0]
    model.generation_config.repetition_penalty = 5.0
    tokens, _ = plain_greedy(model, sequence, 4)
    requests = [Request(sequence, 9), Request(sequence, 9, lambda said: len(said) == 2), Request(sequence, 3)]
    completions = GreedyDecoder(model, {tokens[3]}, 32, use_tree).complete(requests, WATCH)
    assert [(it.tokens, it.cut_off) for it in completions] == [(tokens, False), (tokens[:2], False), (tokens[:3], True)]


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_tree_gradients_equal_plain_ones_under_checkpointing(family):
    model, sequences = tiny_model(family, **_SHAPES[family]).train(), related_sequences()[:-1]
    model.gradient_checkpointing_enable({"use_reentrant": False})
    weight = model.model.layers[0].self_attn.k_proj.weight
    tree = torch.cat(last_logits(model, sequences, [2] * len(sequences), 40))
    plain = torch.cat([model(torch.tensor([sequence])).logits[0, -2:] for sequence in sequences])
    torch.testing.assert_close(tree, plain, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(logits.square().mean(), weight)[0] for logits in (tree, plain)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=8), st.data())
def test_a_node_sees_exactly_its_own_sequence(sequences, data):
    tree = PrefixTree()
    paths = [tree.add(sequence) for sequence in sequences]
    start = data.draw(st.integers(0, len(tree) - 1))
    columns, mask = tree.visibility(range(start, len(tree)))
    assert [node for tile in tree.tiles(range(start, len(tree)), 1) for node in tile] == list(range(start, len(tree)))
    for path in paths:
        if path[-1] >= start:
            assert [node for node, seen in zip(columns, mask[path[-1] - start], strict=True) if seen] == path
    assert sorted(index for group in group_by_prefix(sequences, 5) for index in group) == list(range(len(sequences)))


def test_a_habitual_answer_is_checked_in_the_pass_that_reads_the_input():
    model, sequence = tiny_model("llama"), related_sequences()[0]
    decoder = GreedyDecoder(model, set(), 64, True)
    for _ in range(4):
        decoder.complete([Request(sequence, 18)], WATCH)
    passes = count_tokens(model)
    completions = decoder.complete([Request(sequence, 18)], WATCH)
    assert len(passes) == 1
    assert_plain(model, [sequence], completions, 18)
