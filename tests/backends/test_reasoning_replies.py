import pytest

from guardlab.backends.http import HttpBackend
from guardlab.core.reasoning import open_tag
from tests.backends.test_chat import chat_server, choice, saying

THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "T"}]}
REPLIES = {
    "openrouter": ({"content": "A", "reasoning_details": [{"type": "reasoning.summary", "summary": "T"}]}, "A", "T"),
    "mistral": ({"content": [THOUGHT, {"type": "text", "text": "A"}]}, "A", "T"),
    "gemma": ({"content": "<|channel>thought\nT<channel|>A"}, "A", "T"),
    "both": ({"content": "<think>U</think>A", "reasoning": "T"}, "A", "T\n\nU"),
    "lone closing tag": ({"content": "Shown\n</think>\ntoo"}, "Shown\n</think>\ntoo", None),
}


def test_a_servers_reasoning_is_told_from_its_answer():
    with chat_server(lambda body: choice(**REPLIES[body["messages"][0]["content"]][0])) as server:
        replies = HttpBackend(f"{server.url}/v1").chatter("any").reply(saying(*REPLIES), 5)
    assert [(reply.text, reply.reasoning) for reply in replies] == [case[1:] for case in REPLIES.values()]


@pytest.mark.parametrize(
    ("ending", "tag"),
    [("<think>\n", "<think>"), ("<|channel>thought\n", "<|channel>thought"), ("<think>\n\n</think>\n\n", "")],
)
def test_a_template_may_have_opened_the_reasoning(ending, tag):
    assert open_tag(f"assistant\n{ending}") == tag
