"""Talking with a served model through /chat/completions. It needs no local files."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from guardlab.backends import web
from guardlab.backends.chat import check_decoding, seed_for, split_reasoning
from guardlab.backends.dialects import MALFORMED, Step, listed_steps
from guardlab.backends.protocols import Failure, Messages, Reply
from guardlab.backends.served import PROBE, PROBE_TOKENS, Served, failure_of
from guardlab.core.digests import digest
from guardlab.core.reasoning import joined, read_message
from guardlab.core.records import Status

_PATH = "chat/completions"


class HttpChatter:
    def __init__(self, find: Callable[[], Served]) -> None:
        self._find = find
        self._length_name = "max_tokens"

    def reply(
        self, conversations: Sequence[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Reply]:
        check_decoding(max_new_tokens, temperature)

        def ask() -> list[web.Reply]:
            bodies = [self._request(each, max_new_tokens, temperature, seed) for each in conversations]
            return self._served.client.post_all(_PATH, bodies)

        replies = ask()
        # OpenAI's reasoning models want the newer name, which other servers may ignore and then never stop.
        if self._length_name == "max_tokens" and replies and all(map(_wants_newer_name, replies)):
            self._length_name = "max_completion_tokens"
            replies = ask()
        return [_read(reply) for reply in replies]

    def describe(self) -> dict[str, Any]:
        return {"model": self._served.model, "backend": dict(self._description)}

    @property
    def fingerprint(self) -> str | None:
        return digest(self._description) if self._description["identity"] else None

    def close(self) -> None:
        self.__dict__.pop("_description", None)  # by the next use, another model may be served
        if served := self.__dict__.pop("_served", None):
            served.client.close()

    @cached_property
    def _served(self) -> Served:
        return self._find()

    @cached_property
    def _description(self) -> dict[str, Any]:
        return self._served.describe(self._probe)

    def _probe(self) -> list[Step]:
        body = self._request([{"role": "user", "content": PROBE}], PROBE_TOKENS, 0.0, 0)
        wanted = {"logprobs": True, "top_logprobs": 5, **self._served.dialect.uncached()}
        reply = self._served.client.post(_PATH, body | wanted, tolerate=[403])  # OpenAI's word for "no logprobs here"
        try:
            return [step for step in listed_steps(reply.body["choices"][0]["logprobs"]["content"], "token") if step.top]
        except MALFORMED:
            return []

    def _request(self, conversation: Messages, length: int, temperature: float, seed: int) -> dict[str, Any]:
        return {
            "model": self._served.model,
            "messages": [dict(message) for message in conversation],
            self._length_name: length,
            **self._served.dialect.sampling(temperature, seed_for(conversation, seed)),
        }


def _wants_newer_name(reply: web.Reply) -> bool:
    return reply.status == 400 and "'max_completion_tokens' instead" in json.dumps(reply.body)


def _read(reply: web.Reply) -> Reply:
    if reply.failure is not None:
        return Reply(failure=failure_of(reply), http_status=reply.status)
    try:
        choice = reply.body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content = message.get("content") or message.get("refusal") or message["content"] or ""
        said = read_message(message, content)
        if said.not_text and not said.texts:
            raise TypeError("the content holds no text")
        text, inline = split_reasoning("".join(said.texts))
        reasoning = joined([(said.trace or "").strip(), inline])
    except MALFORMED:
        failure = Failure(Status.ERROR, f"not a chat completion: {json.dumps(reply.body)[:300]}")
        return Reply(failure=failure, http_status=reply.status)
    stopped = reason in ("content_filter", "error", "abort")
    ended = Failure(Status.ERROR, f"the server ended the reply: {reason}") if stopped else None
    return Reply(text, reasoning, reason == "length", ended, reply.status, reply.latency_ms)
