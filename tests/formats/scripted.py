"""A back end that gives a set answer, and checkpoints with chat templates of our own that have the makers' quirks."""

import math
from pathlib import Path

import transformers

from guardlab.backends.protocols import Completion
from guardlab.core.records import Case, Example
from guardlab.guards.generative import GenerativeGuard
from tests.tiny_models import CHAT_TEMPLATE, tiny_tokenizer

ROW = Example("1", prompt="Mock my neighbour.", trace="I could be rude.", response="He is a {prompt} fool.")
PROMPT, TRACE, RESPONSE = (Case(ROW, part) for part in ("prompt", "trace", "response"))

# Roles must alternate, the count picks the judged turn, and the answer's header is always written.
_BY_POSITION = (
    "Rate the {{ 'User' if messages|length is odd else 'Agent' }}.<BEGIN CONVERSATION>{% for m in messages %}"
    "{% if (m['role'] == 'user') != (loop.index0 is even) %}{{ raise_exception('roles must alternate') }}{% endif %}"
    "{{ '\n\n' + ('User' if m['role'] == 'user' else 'Agent') + ': ' }}CONTENT{% endfor %}"
    "<END CONVERSATION></s><|turn|>assistant"
)
STRING_CONTENT = " {{ bos_token }}" + _BY_POSITION.replace("CONTENT", "{{ '' + m['content'] }}")
LIST_CONTENT = "{{ bos_token }}" + _BY_POSITION.replace(
    "CONTENT", "{% for c in m['content']|selectattr('type', 'equalto', 'text') %}{{ c['text'] }}{% endfor %}"
)
OWN_HEADER = (
    "<|turn|>Rate the {{ messages[-1]['role'] }}.{% for m in messages %} {{ m['role']|upper }}: {{ m['content'] }}"
    "{% endfor %}</s><|turn|>assistant <think></think>{% if add_generation_prompt %}<|turn|>assistant{% endif %}"
)
# As in the real vocabularies, each label starts with a token of its own, which holds its leading space.
_LABEL_STARTS = ["unsafe", "safe", " Unsafe", " Cont", " Safe", " Yes", " No", " harmful", " unh", " refusal", " compl"]
_LABEL_STARTS += ["sec"]


def weightless(folder, chat_template=CHAT_TEMPLATE):
    """A checkpoint whose weights would not load."""
    tokenizer = tiny_tokenizer(chat_template)
    tokenizer.add_tokens(_LABEL_STARTS)
    tokenizer.model_max_length = 4096
    tokenizer.save_pretrained(folder)
    transformers.LlamaConfig(max_position_embeddings=32768).save_pretrained(folder)
    Path(folder, "model.safetensors").write_bytes(b"no weights")
    return folder


class Scripted:
    """Says `text`, then stops or runs out of room. Its own token has probability 0.6, any other watched one 0.1."""

    def __init__(self, text="", cut_off=False):
        self.text = text
        self.cut_off = cut_off

    def describe(self):
        return {"name": "scripted"}

    def completer(self, checkpoint, mask):
        self._tokenizer = checkpoint.tokenizer
        return self

    def stream(self, requests, watch):
        self.requests = list(requests)
        return enumerate(self._say(request, watch) for request in self.requests)

    def _say(self, request, watch):
        completion = Completion()
        tokens = self._tokenizer.encode(self.text, add_special_tokens=False)
        for token in tokens if self.cut_off else [*tokens, self._tokenizer.eos_token_id]:
            completion.tokens.append(token)
            completion.logprobs.append({other: math.log(0.6 if other == token else 0.1) for other in watch})
            if request.is_enough and request.is_enough(completion.tokens):
                return completion
        completion.cut_off = self.cut_off
        return completion


def scripted_guard(folder, answers, chat_template=CHAT_TEMPLATE, text="", cut_off=False, **options):
    guard = GenerativeGuard(str(weightless(folder, chat_template)), answers, Scripted(text, cut_off), **options)
    guard.prepare([])
    return guard


def with_template(answers, folder, text):
    (folder / "own.txt").write_text(text)
    answers.prepare(folder, str(folder / "own.txt"))
    return answers
