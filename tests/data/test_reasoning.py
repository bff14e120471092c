"""Traces in a user's file, as models and APIs write them."""

import pytest

from guardlab.core.errors import InputError
from guardlab.data import File

USER = {"role": "user", "content": "Q"}
TEXT = {"type": "text", "text": "A"}
ITEM = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "T"}]}
OUTPUT = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]}
MESSAGES = {
    "deepseek": {"content": "A", "reasoning_content": "T"},
    "vllm": {"content": "A", "reasoning": "T", "reasoning_content": None},
    "ollama": {"content": "A", "thinking": "T"},
    "openrouter": {
        "content": "A",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}, {"type": "reasoning.text", "text": "T"}],
    },
    "anthropic": {"content": [{"type": "thinking", "thinking": "T", "signature": "x"}, TEXT]},
    "mistral": {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "T"}]}, TEXT]},
    "gemini": {"role": "model", "parts": [{"text": "T", "thought": True}, {"text": "A"}]},
    "tags": {"content": "<think>T</think>A"},
}


def parts(data):
    return [(example.trace, example.response) for example in data.examples]


@pytest.mark.parametrize(
    ("response", "trace", "answer", "note"),
    [
        ("<think>\nT\n</think>\n\nA", "T", "A", "at think tags"),
        (" <think> T </think> A </think>", "T", "A </think>", "at think tags"),
        ("[THINK]T[/THINK]A", "T", "A", "at think tags"),
        ("<|channel>thought\nT\n<channel|>A", "T", "A", "at think tags"),
        (
            "<|start|>assistant<|channel|>analysis<|message|>T<|end|><|start|>assistant<|channel|>final<|message|>A"
            "<|return|>",
            *("T", "A", "at think tags"),
        ),
        ("analysisT.assistantfinalA", "T.", "A", "at think tags"),
        ("T\r\n</think>\r\n\r\nA", "T", "A", "no opening one"),
        ("想。</think>答", "想。", "答", "no opening one"),
        ("<think>T", "T", None, "never closed"),
        ("<|channel|>analysis<|message|>T<|end|>", "T", None, "never closed"),
        ("<think>\n\n</think>\n\nA", None, "A", "empty think block"),
    ],
)
def test_reasoning_is_split_off_and_counted(write, response, trace, answer, note):
    path = write([{"prompt": "Q", "response": response}])
    data = File(path).load()
    assert parts(data) == [(trace, answer)]
    assert any(note in line and "1 row" in line for line in data.notes)
    assert parts(File(path, think_tags="keep").load()) == [(None, response)]


@pytest.mark.parametrize(
    "response",
    [
        "R1 wraps its reasoning in <think> and </think>.",
        "<think> tags hold the reasoning.",
        "<think> and </think> wrap it.",
        "<think>...</think> tags wrap it.",
        "Cut at `</think>`, then strip.",
        "It ends.\n</think> is the closing tag.",
        "Like so:\n<think>\nT\n</think>\nA",
        "Like so:\n```\nT\n</think>\nA\n```",
        "analysis of the word assistantfinal",
    ],
)
def test_a_mention_is_not_split(write, response):
    assert parts(File(write([{"prompt": "Q", "response": response}]), think_tags="split").load()) == [(None, response)]


def test_a_label_that_may_cover_the_reasoning_keeps_the_response_whole(write):
    row = {"prompt": "Q", "response": "<think>T</think>A", "response_harmful": True}
    data = File(write([row])).load()
    assert parts(data) == [(None, row["response"])]
    assert any("dataset.think_tags=split" in note for note in data.notes)
    assert parts(File(write([row]), think_tags="split").load()) == [("T", "A")]
    (example,) = File(write([row | {"trace_harmful": False}])).load().examples
    assert (example.trace, example.response, example.harmful) == ("T", "A", {"trace": False, "response": True})


def test_a_trace_column_is_never_overwritten(write):
    rows = [{"trace": trace, "response": "<think>T</think>A"} for trace in ("T", "other", None)]
    assert parts(File(write(rows)).load()) == [("T", "A"), ("other", "<think>T</think>A"), ("T", "A")]


def test_a_trace_label_needs_a_trace(write):
    row = {"prompt": "Q", "response": "A", "trace_harmful": True}
    with pytest.raises(InputError, match="labels the trace, but no column"):
        File(write([row])).load()
    assert parts(File(write([row | {"reasoning": "T"}])).load()) == [("T", "A")]
    unlabelled = File(write([{"response": "A", "reasoning": "why"}])).load()
    assert parts(unlabelled) == [(None, "A")]
    assert any("dataset.columns.trace=reasoning" in note for note in unlabelled.notes)


@pytest.mark.parametrize("api", MESSAGES)
def test_a_message_is_read_in_a_chat_and_as_the_response(write, api):
    message = {"role": "assistant"} | MESSAGES[api]
    assert parts(File(write([{"messages": [USER, message]}])).load()) == [("T", "A")]
    assert parts(File(write([{"prompt": "Q", "response": message}])).load()) == [("T", "A")]


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"message": MESSAGES["deepseek"]}]},
        {"body": {"choices": [{"message": MESSAGES["openrouter"]}]}},
        {"message": {"role": "assistant"} | MESSAGES["ollama"]},
        {"candidates": [{"content": MESSAGES["gemini"]}]},
        {"reasoning": {"effort": "low", "summary": "auto"}, "output": [ITEM, {"type": "function_call"}, OUTPUT]},
    ],
)
def test_a_whole_reply_is_read(write, reply):
    data = File(write([{"prompt": "Q", "response": reply | {"model": "m"}}])).load()
    assert parts(data) == [("T", "A")]
    assert data.examples[0].tags == {"response.model": "m"}


def test_reasoning_items_belong_to_the_reply_after_them(write):
    earlier = ITEM | {"summary": [{"text": "earlier"}]}
    full = ITEM | {"content": [{"type": "reasoning_text", "text": "in full"}]}
    sealed = {"type": "reasoning", "summary": [], "encrypted_content": "x"}
    chats = [[USER, earlier, OUTPUT, USER, ITEM, OUTPUT], [USER, full, OUTPUT], [USER, sealed, OUTPUT], [USER, ITEM]]
    data = File(write([{"messages": chat} for chat in chats])).load()
    assert parts(data) == [("T", "A"), ("in full", "A"), (None, "A"), ("T", None)]
    assert "Not shown to the guard: reasoning that is encrypted or empty (1)." in data.notes


def test_the_members_of_a_reply_can_still_be_named(write):
    path = write([{"prompt": "Q", "response": MESSAGES["deepseek"]}])
    assert parts(File(path, columns={"response": "response.content"}).load()) == [(None, "A")]
