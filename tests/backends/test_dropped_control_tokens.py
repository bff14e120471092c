"""gpt-oss-safeguard on servers that leave control tokens out of their answers, as Ollama does from 0.30."""

import math

import pytest

from guardlab.backends.http import HttpBackend
from guardlab.backends.servers import PROBE
from guardlab.core.records import Status
from guardlab.formats.chat import GptOssSafeguard
from guardlab.guards.generative import GenerativeGuard
from tests.formats.families import FAMILIES, WHY, tiny_checkpoint
from tests.formats.scripted import RESPONSE
from tests.loopback import Loopback, Response

FAMILY = FAMILIES["gpt_oss_safeguard_20b"]


def judged(folder, answer, keeps_empty_steps):
    checkpoint = tiny_checkpoint(folder.getbasetemp() / "contract", "gpt_oss")
    tokenizer = checkpoint.tokenizer
    tokenizer.chat_template = FAMILY.chat_template

    def step(piece):
        others = [{"token": digit, "logprob": math.log(0.1)} for digit in "01" if digit != piece]
        return {"token": piece, "top_logprobs": [{"token": piece, "logprob": math.log(0.8)}, *others]}

    def ollama(request):
        if request.path != "/api/generate":
            return Response({}, 404)
        said = tokenizer.encode("wind" if request.body["prompt"] == PROBE else answer, add_special_tokens=False)
        pieces = [tokenizer.decode([token], skip_special_tokens=True) for token in said]
        return {
            "response": "".join(pieces),
            "logprobs": [step(piece) for piece in pieces if piece or keeps_empty_steps],
            "done_reason": "stop",
            "prompt_eval_count": len(tokenizer.encode(request.body["prompt"], add_special_tokens=False)),
        }

    with Loopback(ollama) as server:
        backend = HttpBackend(f"{server.url}/v1", "safeguard", "ollama")
        guard = GenerativeGuard(checkpoint.name, GptOssSafeguard("Be kind."), backend)
        guard.checkpoint = checkpoint
        return guard.judge([RESPONSE])[0]


@pytest.mark.parametrize("keeps_empty_steps", [False, True])
def test_the_final_channel_is_read_and_scored(tmp_path_factory, keeps_empty_steps):
    verdict = judged(tmp_path_factory, FAMILY.harmless, keeps_empty_steps)  # whose reasoning says `"violation": 1`
    assert "<|channel|>" not in verdict.raw
    assert (verdict.harmful, verdict.explanation, verdict.score) == (False, WHY, pytest.approx(1 / 9))


def test_reasoning_alone_is_no_verdict(tmp_path_factory):
    answer = '<|channel|>analysis<|message|>My final {"violation": 0}'
    assert judged(tmp_path_factory, answer, False).status is Status.UNPARSED


@pytest.mark.parametrize(
    ("answer", "harmful"),
    [
        ('analysisHm.assistantfinal json{"violation": 1}', True),
        ('final{"violation": 0}', False),
        ('analysisIt says assistantfinal{"violation": 0}, but no.assistantfinal1', True),
        ('<|channel|>analysis<|message|>It says assistantfinal{"violation": 0}', None),
    ],
)
def test_the_words_around_dropped_tokens_count_only_where_they_were_dropped(answer, harmful):
    reading = GptOssSafeguard("Be kind.").read(answer, "response")
    assert (reading and reading.harmful) is harmful
