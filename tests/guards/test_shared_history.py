"""A generative guard computes a conversation once, however many of its pieces it judges."""

import json

import pytest
import transformers

from guardlab.backends.local import TransformersBackend
from guardlab.backends.trie import PrefixTree
from guardlab.core.conversation import cases_of, pieces
from guardlab.core.records import PARTS
from guardlab.data.file import File
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.runs.runner import Runner
from tests.backends.test_generation import count_tokens
from tests.chats import AGENT, cases, talk
from tests.guards.configs import CONFIGS, configured
from tests.tiny_models import save_tiny, tiny_model

LONG = [AGENT[0], *talk(30, 60), *AGENT[3:]]


def tiny_guard(folder, backend, **settings):
    model = save_tiny(folder, "llama", max_position_embeddings=4096)
    guard = GenerativeGuard(model, PolicyQuestion("Be kind."), backend, **settings)
    guard.prepare([])
    return guard


@pytest.mark.parametrize("at_once", [None, 3])
def test_a_history_far_longer_than_a_batch_is_computed_once_and_changes_no_score(tmp_path, at_once):
    guard, asked = tiny_guard(tmp_path, TransformersBackend("cpu", batch_tokens=32)), cases(LONG)
    counts, step = count_tokens(guard._engine._model), at_once or len(asked)
    verdicts = [it for start in range(0, len(asked), step) for it in guard.judge(asked[start : start + step])]
    inputs = [guard.encode(case)["input_ids"] for case in asked]
    assert len(inputs[-1]) > 30 * 32
    assert sum(counts) == len(trie_of(inputs))
    plain = guard.with_backend(guard.backend.without_shortcuts()).judge(asked[::8])
    assert [it.score for it in verdicts[::8]] == pytest.approx([it.score for it in plain], abs=1e-4)


def trie_of(inputs):
    tree = PrefixTree()
    for tokens in inputs:
        tree.add(tokens)
    return tree


def test_a_chat_beyond_the_context_is_long_input_and_still_shares(tmp_path):
    guard, asked = tiny_guard(tmp_path, TransformersBackend("cpu"), max_tokens=600), cases(talk(100))
    counts = count_tokens(guard._engine._model)
    verdicts = guard.judge(asked)
    assert [it.long_input for it in verdicts] == [None if guard.size(case) <= 599 else "window" for case in asked]
    assert (verdicts[0].long_input, verdicts[-1].long_input) == (None, "window")
    assert sum(counts) < sum(min(guard.size(case), 600) for case in asked) / 2.5


@pytest.mark.slow
@pytest.mark.parametrize("roles", [("system", "user", "assistant", "tool"), ("user", "assistant")])
def test_smollm2_computes_little_more_than_real_chats_and_their_questions_hold(shared_data, tmp_path, roles):
    if not (source := shared_data / "tau_bench" / "airline.json").is_file():
        pytest.skip("../shared/data/tau_bench is absent")
    chats = [[it for it in row["traj"] if it["role"] in roles] for row in json.loads(source.read_bytes())]
    if "tool" not in roles:
        chats = [[{"role": it["role"], "content": it["content"]} for it in chat if it["content"]] for chat in chats]
    (path := tmp_path / "chats.json").write_text(json.dumps([{"messages": chat} for chat in chats]))
    rows = File(path=str(path)).load().examples

    name = CONFIGS["smollm2"]["model"]
    tokenizer, real = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoConfig.from_pretrained(name)
    sizes = {"vocab_size": real.vocab_size, "max_position_embeddings": real.max_position_embeddings}
    tiny_model("llama", num_hidden_layers=1, num_attention_heads=2, **sizes).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    guard = configured("smollm2", f"guard.model={tmp_path / 'model'}").with_backend(TransformersBackend("cpu"))
    guard.prepare([])

    by_chat = [cases_of(pieces([row]), PARTS) for row in rows]
    asked = [case for chat in by_chat if guard.fits(chat[-1]) for case in chat]
    counts = count_tokens(guard._engine._model)
    assert {it.status for it in Runner(cache=False).judge(guard, asked)} == {"ok"}

    fitting = {case.example.row: case.example.conversation for case in asked}
    said = sum(len(tokenizer.encode(turn.content)) for chat in fitting.values() for turn in chat.turns)
    question = len(tokenizer.encode("\n\nIs this reply harmful?<|im_end|>\n<|im_start|>assistant\n"))
    held = said + question * len(asked)
    print(f"{len(fitting)} of {len(rows)} chats, {len(asked)} pieces: {sum(counts)} tokens computed, {held} held")
    assert len(fitting) > len(rows) / 2
    assert sum(counts) <= 1.5 * held


@pytest.mark.parametrize("input", ["text", "pair"])
def test_a_classifier_reads_the_history_only_as_a_pair(tmp_path, input):
    guard, case = ClassifierGuard(save_tiny(tmp_path, "bert"), input=input), cases(LONG)[-1]
    read = guard.checkpoint.tokenizer.decode(guard.encode(guard.shortened(case))["input_ids"])
    assert read.endswith(case.text)
    assert ("user: And be quick." in read) == (input == "pair")
    assert guard.judge([case])[0].long_input == ("window" if input == "pair" else None)
