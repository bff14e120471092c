import hashlib

import pytest

from guardlab.core.errors import InputError
from guardlab.formats.templates import GuardrailsPrompt, MakerText
from tests.loopback import Loopback, Response, in_turn


@pytest.fixture
def maker(monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Loopback(None) as server:
        yield server


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_makers_text_is_checked_and_then_cached(maker):
    maker.script = in_turn(Response(b"import absent\nPROMPT = '''Rate {prompt}\n'''\n"))
    with pytest.raises(InputError, match="not the one that guardlab expects"):
        MakerText(maker.url, "PROMPT", "0" * 64).fetch()
    text = MakerText(maker.url, "PROMPT", sha256("Rate {prompt}\n"))
    assert text.fetch() == text.fetch() == "Rate {prompt}\n"
    assert len(maker.requests) == 2


def test_a_makers_text_may_be_an_entry_of_a_dictionary(maker):
    maker.script = in_turn(Response(b"TEXTS = {'a': 'one', 'b': 'two'}"))
    assert MakerText(maker.url, "TEXTS['b']", sha256("two")).fetch() == "two"


def test_a_guardrails_prompt_is_found_by_its_task_and_gets_our_placeholders(maker):
    prompts = (
        b"prompts:\n  - task: ask $model=m\n    content: other\n"
        b"  - task: tell $model=m\n    content: |\n      {{ user_input }}\n      {{ bot_response }}\n"
    )
    maker.script, checksum = in_turn(Response(prompts)), sha256("{{ user_input }}\n{{ bot_response }}\n")
    for task, complaint in (("ask", "not the one that guardlab expects"), ("sing", "does not define sing")):
        with pytest.raises(InputError, match=complaint):
            GuardrailsPrompt(maker.url, task, checksum).template()
    assert GuardrailsPrompt(maker.url, "tell", checksum).template() == "{prompt}\n{response}\n"
