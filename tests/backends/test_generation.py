import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from guardlab.backends.generation import GreedyDecoder
from guardlab.backends.prefix_tree import PrefixTree, exact_length, group_by_prefix, last_logits
from guardlab.backends.protocols import Request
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


@pytest.mark.parametrize("family", [*DECODERS, "gpt2", "qwen3_moe"])
def test_every_family_decodes_as_plain_forward_passes_do(family):
    sizes = {"gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4}, "qwen3_moe": {**DECODERS["qwen3"], "num_experts": 8}}
    model, sequences = tiny_model(family, **sizes.get(family, {})), related_sequences()
    completions = GreedyDecoder(model, set(), 32, True).complete([Request(it, 3) for it in sequences], WATCH)
    assert_plain(model, sequences, completions, 3)


@pytest.mark.parametrize(("chunk_tokens", "per_call"), [(1, 12), (7, 1), (16, 5), (4096, 12)])
def test_batch_size_order_and_earlier_calls_change_nothing(chunk_tokens, per_call):
    model = tiny_model("llama")
    decoder = GreedyDecoder(model, set(), chunk_tokens, True)
    sequences = related_sequences() * 2  # the second time round, the decoder guesses ahead
    random.Random(chunk_tokens).shuffle(sequences)
    calls = [sequences[start : start + per_call] for start in range(0, len(sequences), per_call)]
    completions = [done for call in calls for done in decoder.complete([Request(it, 4) for it in call], WATCH)]
    assert_plain(model, sequences, completions, 4)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("mistral", {"sliding_window": 22}),
        ("gemma2", {"sliding_window": 8}),
        ("mamba", {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}),
    ],
)
def test_sliding_windows_and_recurrent_layers_fall_back(family, changes):
    model, sequences = tiny_model(family, **changes), related_sequences()
    assert exact_length(model) < max(map(len, sequences))
    completions = GreedyDecoder(model, set(), 32, True).complete([Request(it, 2) for it in sequences], WATCH)
    assert_plain(model, sequences, completions, 2)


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


def test_tree_gradients_equal_plain_ones():
    model, sequences = tiny_model("llama"), related_sequences()[:-1]
    weight = model.model.layers[0].mlp.down_proj.weight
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
    earlier, mask = tree.visibility(start, len(tree))
    columns = [*earlier, *range(start, len(tree))]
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
